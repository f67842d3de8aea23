"""Modified Bessel functions of the first and second kinds, of orders 0 and 1."""

import math
from typing import Any

import numpy as np

from jitsycl.lang.special.coefficients import (
    I0_FAR,
    I0_NEAR,
    I1_FAR,
    I1_NEAR,
    K0_FAR,
    K0_NEAR,
    K1_FAR,
    K1_NEAR,
)
from jitsycl.lang.special.polynomials import evaluate


def _i0_near(x: Any) -> Any:
    return 1 + x * x * evaluate(I0_NEAR, x * x)


def _i1_near(x: Any) -> Any:
    return x * (x.dtype.type(0.5) + x * x * evaluate(I1_NEAR, x * x))


def _growing(polynomial: Any, x: Any) -> Any:
    """As in SciPy, a float64 overflows with exp(x), a float32 only with the result, and inf gives nan."""
    scaled = evaluate(polynomial, 1 / x) / np.sqrt(x)
    if x.dtype.itemsize == 8:
        return np.exp(x) * scaled
    # exp(x) would overflow first. The subtraction is exact.
    shift = x > 64
    return np.exp(x - 32 if shift else x) * scaled * (np.float32(math.exp(32)) if shift else np.float32(1))


def _decaying(polynomial: Any, x: Any) -> Any:
    return np.exp(-x) * (evaluate(polynomial, 1 / (x + 1)) / np.sqrt(x))


def i0(x: Any) -> Any:
    return _i0_near(x) if abs(x) < 8 else _growing(I0_FAR, abs(x))


def i1(x: Any) -> Any:
    if x == 0:
        return abs(x)  # SciPy drops the sign
    return _i1_near(x) if abs(x) < 8 else np.copysign(_growing(I1_FAR, abs(x)), x)


def k0(x: Any) -> Any:
    if x < 1:
        return evaluate(K0_NEAR, x * x) - np.log(x) * _i0_near(x)
    return _decaying(K0_FAR, x)


def k1(x: Any) -> Any:
    if x == 0:
        return x.dtype.type(math.inf)
    if x < 1:
        return np.log(x) * _i1_near(x) + x * evaluate(K1_NEAR, x * x) + 1 / x
    return _decaying(K1_FAR, x)
