"""Bessel functions of the first and second kinds, of orders 0 and 1.

From 3, j + iy is exp(ix) / sqrt(x) times a function that varies slowly. The constant part of the phase
is in that function, so the sine and cosine get x itself and stay accurate however large it is.
"""

import math
from typing import Any

import numpy as np

from jitsycl.lang.special.coefficients import (
    H0_IMAG,
    H0_REAL,
    H1_IMAG,
    H1_REAL,
    J0_NEAR,
    J1_NEAR,
    Y0_NEAR,
    Y1_NEAR,
)
from jitsycl.lang.special.polynomials import evaluate


def _far(real_part: Any, imaginary_part: Any, x: Any) -> Any:
    """j and y."""
    u = 1 / (x + 2)
    a, b = evaluate(real_part, u), evaluate(imaginary_part, u)
    cosine, sine, root = np.cos(x), np.sin(x), np.sqrt(x)
    return (a * cosine - b * sine) / root, (a * sine + b * cosine) / root


def _j0_near(x: Any) -> Any:
    return 1 + x * x * evaluate(J0_NEAR, x * x)


def _j1_near(x: Any) -> Any:
    return x * (x.dtype.type(0.5) + x * x * evaluate(J1_NEAR, x * x))


def j0(x: Any) -> Any:
    return _j0_near(x) if abs(x) < 3 else _far(H0_REAL, H0_IMAG, abs(x))[0]


def j1(x: Any) -> Any:
    return _j1_near(x) if abs(x) < 3 else np.sign(x) * _far(H1_REAL, H1_IMAG, abs(x))[0]


def y0(x: Any) -> Any:
    if x < 3:
        return x.dtype.type(2 / math.pi) * np.log(x) * _j0_near(x) + evaluate(Y0_NEAR, x * x)
    return _far(H0_REAL, H0_IMAG, x)[1]


def y1(x: Any) -> Any:
    real = x.dtype.type
    if x == 0:
        return real(-math.inf)
    if x < 3:
        factor = real(2 / math.pi)
        return factor * np.log(x) * _j1_near(x) + x * evaluate(Y1_NEAR, x * x) - factor / x
    return _far(H1_REAL, H1_IMAG, x)[1]
