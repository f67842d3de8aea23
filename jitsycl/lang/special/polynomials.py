"""Polynomials with a list of coefficients for each float type."""

from typing import Any

import numpy as np


def fitted(centre: float, single: tuple[float, ...], double: tuple[float, ...]) -> Any:
    """A polynomial in `x - centre`, highest power first. Python floats would take the kernel's real type."""
    return np.float32(centre), tuple(map(np.float32, single)), tuple(map(np.float64, double))


def evaluate(polynomial: Any, x: Any) -> Any:
    coefficients = polynomial[1] if x.dtype.itemsize == 4 else polynomial[2]
    offset, total = x - polynomial[0], coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * offset + coefficient
    return total
