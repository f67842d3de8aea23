"""The error function, its complement and its inverse."""

import math
import sys
from typing import Any

import numpy as np

from jitsycl.lang.special.coefficients import ERFINV_FAR, ERFINV_LAST, ERFINV_NEAR
from jitsycl.lang.special.polynomials import evaluate

#: SciPy's erfc is 0 from here, where exp(x^2) overflows, although a subnormal could hold it.
_ERFC_END = math.sqrt(math.log(sys.float_info.max))


def erf(x: Any) -> Any:
    return x.dtype.type(math.erf(x))


def erfc(x: Any) -> Any:
    real = x.dtype.type
    return real(0) if x > real(_ERFC_END) else real(math.erfc(x))


def erfinv(x: Any) -> Any:
    real = x.dtype.type
    if not abs(x) < 1:
        return x * real(math.inf) if abs(x) == 1 else real(math.nan)
    if x == 0:
        return real(0)  # SciPy drops the sign
    w = -np.log((1 - x) * (1 + x))
    if w < 4:
        return x * evaluate(ERFINV_NEAR, w)
    if x.dtype.itemsize == 4 or w < 16:  # no float32 is close enough to 1 for more
        return x * evaluate(ERFINV_FAR, np.sqrt(w))
    return x * evaluate(ERFINV_LAST, np.sqrt(w))
