"""SciPy's special functions, as ordinary kernel code on scalars.

Each takes float32 or float64, and computes in that type whatever the kernel's real type is. So a constant
is an integer or goes through `x.dtype.type`, and NumPy's functions stand in for `math`'s where there are any.
"""

from collections.abc import Callable
from typing import Any

from jitsycl.lang.special.bessel import j0, j1, y0, y1
from jitsycl.lang.special.error_functions import erf, erfc, erfinv
from jitsycl.lang.special.gamma_functions import digamma, gamma, gammaln
from jitsycl.lang.special.logistic import expit, logit, xlogy
from jitsycl.lang.special.modified_bessel import i0, i1, k0, k1

#: By their names in `scipy.special`.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for family in (
        (erf, erfc, erfinv),
        (gamma, gammaln, digamma),
        (expit, logit, xlogy),
        (j0, j1, y0, y1),
        (i0, i1, k0, k1),
    )
    for function in family
}
