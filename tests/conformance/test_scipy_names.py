"""The functions of `lang/special` and `lang/numerics.py`, called by their names in SciPy and NumPy."""

import math

import numpy as np
import pytest
from scipy import special
from scipy.special import erf, erfc

import jitsycl as js
from jitsycl.lang.special import FUNCTIONS
from tests.support.aspects import real
from tests.support.kernels import agree, each

KNOTS = np.array([0, 1, 3, 4], "f4")


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_name(name):
    function, x = getattr(special, name), np.linspace(0.1, 0.9, 6, dtype=real())
    inputs = [x] * function.nin
    np.testing.assert_allclose(each(function, *inputs), function(*inputs), rtol=1e-5)


def test_numbers_and_arrays():
    functions = [
        lambda a: (erf(a), erfc(a[0]), special.xlogy(a[:, None], a + 1), special.psi(a[1] + 1), np.sinc(a)),
        lambda a: (np.polyval(a, a[0]), np.polyval((1, 2, 3), a), np.polyval(a * 2, a), np.sinc(a[0])),
        lambda a: (np.searchsorted(KNOTS, a), KNOTS.searchsorted(a[0], side="right")),
        lambda a: (
            np.interp(a, KNOTS, KNOTS**2, left=-1).astype(a.dtype),
            np.interp(a[0], [0, 9], a[1:]).astype(a.dtype),
        ),
    ]
    agree(functions, np.random.default_rng(0).uniform(0, 4, (4, 3)).astype(real()))


def test_integers_become_the_real_type():
    np.testing.assert_allclose(each(special.gamma, np.arange(1, 5), dtype=real()), [1, 1, 2, 6], rtol=1e-6)


def test_functions_are_told_apart_when_they_are_rebound():
    function = erf

    @js.kernel
    def kernel(item, out):
        out[0] = function(out[1])

    for function in erf, erfc:
        kernel[1](out := np.array([0, 0.25], "f4"))
        assert out[0] == pytest.approx(function(0.25))


def test_fma_rounds_once_on_every_python():
    near = np.array([1 + 2.0**-12], "f4")
    assert each(lambda x: math.fma(x, x, -(x * x)), near).tolist() == [2.0**-24]
