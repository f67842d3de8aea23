"""The gamma function, its logarithm, and the derivative of that.

`math` is kept from poles and overflows, where the host raises and devices differ.
"""

import math
import sys
from typing import Any

import numpy as np

from jitsycl.lang.special.coefficients import DIGAMMA_FAR, DIGAMMA_NEAR, DIGAMMA_ROOT
from jitsycl.lang.special.polynomials import evaluate

#: The largest arguments whose results a float64 holds.
_GAMMA_END, _GAMMALN_END = 171.6243769563027, 2.559983327851638e305
#: SciPy reflects a negative argument, and gives 0 where the divisor overflows.
_GAMMA_LEAST = math.pi / sys.float_info.max


def gamma(x: Any) -> Any:
    real = x.dtype.type
    if abs(x) < real(2.0**-60):
        return 1 / x
    if x < 0 and x == np.floor(x):
        return real(math.nan)
    if x > real(_GAMMA_END):
        return real(math.inf)
    result = real(math.gamma(x))
    return result * 0 if x < real(-_GAMMA_END) or abs(result) < real(_GAMMA_LEAST) else result


def gammaln(x: Any) -> Any:
    real = x.dtype.type
    if not np.isfinite(x):
        return x
    if (x <= 0 and x == np.floor(x)) or (x.dtype.itemsize == 8 and x > real(_GAMMALN_END)):
        return real(math.inf)
    return real(math.lgamma(x))


def digamma(x: Any) -> Any:
    real = x.dtype.type
    excess = real(0)
    if x < 0:
        fraction = x - np.rint(x)  # exact, as pi * x would not be
        if fraction == 0:
            return real(math.nan)
        excess = real(math.pi) / np.tan(real(math.pi) * fraction)
        x = 1 - x
    if x < 1:
        excess = 1 / x
        x = x + 1
    if x < 3:
        from_root = x - real(DIGAMMA_ROOT[0]) - real(DIGAMMA_ROOT[1])
        return from_root * evaluate(DIGAMMA_NEAR, x) / x - excess
    u = 1 / x
    return np.log(x) - u * (real(0.5) + u * evaluate(DIGAMMA_FAR, u * u)) - excess
