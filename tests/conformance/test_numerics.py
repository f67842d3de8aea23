"""`interp`, `searchsorted`, `polyval` and `sinc`, against NumPy."""

import functools

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import jitsycl as js
from jitsycl.lang.numerics import interp, polyval, searchsorted, sinc
from tests.support.aspects import fp64

floats = pytest.mark.parametrize(
    "dtype", ["f4", pytest.param("f8", marks=[pytest.mark.needs("fp64"), pytest.mark.slow])]
)
pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


def agrees(found, wanted):
    tolerance = 8 * np.finfo(found.dtype).eps
    assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


@functools.cache
def kernel(real):
    @js.kernel(real=real)
    def each(item, function, x, out, args):
        i = item.get_id(0)
        result = function(x[i], *args)
        if not isinstance(result, out.dtype.type):
            raise TypeError("the result has another type")
        out[i] = result

    return each


def applied(function, x, dtype, *args, real=None):
    """`function(x[i], *args)` for each i, whose result must have this dtype."""
    out = np.zeros(len(x), dtype)
    kernel(real)[len(x)](function, x, out, args).wait()
    return out


def both_sides(v, a):
    return searchsorted(a, v) * 100 + searchsorted(a, v, side="right")


def at(x, p):
    return polyval(p, x)


@floats
def test_searchsorted(dtype):
    a = np.array([-inf, -1, -0.0, 0, 2, 2, 2, 5, inf, nan, nan], dtype)
    v = np.array([*a, -3, 1, 9], dtype)
    for some in a, a[:0], a[:1], a[:8], a[::2], (-1, 2.0, 2.0), ():
        assert_array_equal(applied(both_sides, v, "i8", some), wanted_sides(v, some))


def wanted_sides(v, a):
    return np.searchsorted(a, v) * 100 + np.searchsorted(a, v, "right")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a", "v"),
    [
        (np.int64([2**60, 2**60 + 1]), np.int64([2**60, 2**60 + 1, -1])),
        (np.uint8([0, 7, 255]), np.int16([-1, 7, 256])),
        (np.int8([1, 2, 3]), np.float32([1.5, 2, 300, nan])),
        fp64(np.float32([0.1, 0.2]), np.float64([0.1, np.float32(0.1)])),
    ],
)
def test_searchsorted_compares_in_a_common_type(a, v):
    assert_array_equal(applied(both_sides, v, "i8", a), wanted_sides(v, a))


@floats
def test_interp(dtype):
    rng = np.random.default_rng(0)
    x = np.array([nan, inf, -inf, *np.arange(-1, 7, 0.5), *rng.uniform(0, 6, 5)], dtype)
    for xp, fp in [
        (np.sort(rng.uniform(0, 6, 9)), rng.random(9)),
        ([0, 1, 1, 1, 3, 5, 5], [1, 2, 3, 4, 5, 6, 7]),
        ([0, 1, 2, 3, 4, 5, 6], [1, inf, inf, -inf, 2, nan, 3]),
        ([-inf, 1, 2, inf], [1, 2, 3, 4]),
        ([-inf, inf], [2, 2]),
        ([2], [7]),
    ]:
        xp, fp = np.array(xp, dtype), np.array(fp, dtype)
        agrees(applied(interp, x, dtype, xp, fp), np.interp(x, xp, fp))
    strided = np.arange(6, dtype=dtype)[::2], rng.random(6).astype(dtype)[::-2], -5, 0.25
    agrees(applied(interp, x, dtype, *strided), np.interp(x, *strided))


@floats
def test_interp_with_a_period(dtype):
    x = np.array([nan, inf, -1e-30, *np.arange(-9, 9, 0.75)], dtype)
    xp, fp = np.array([7, -2.5, 1, 10, 0.5], dtype), np.array([1, 2, 4, 3, 0], dtype)
    for count, period in (5, 8), (5, -8), (1, 3), (3, 5):
        points = xp[:count], fp[:count], 9, 9, period
        agrees(applied(interp, x, dtype, *points), np.interp(x, *points))


@pytest.mark.slow
@pytest.mark.needs("fp64")
def test_interp_of_integers_and_complex_numbers():
    x, xp = np.arange(-1, 8, dtype="i1"), np.uint8([0, 3, 6])
    for fp in np.uint8([200, 3, 100]), np.array([1j, 2, 3 - 1j]):
        wanted = np.interp(x, xp, fp)
        agrees(applied(interp, x, wanted.dtype, xp, fp), wanted)


@pytest.mark.needs("fp64")
def test_constants_keep_their_digits_in_a_float32_kernel():
    def total(x):
        return interp(x, (0, 0.3, 0.7), (0.1, 1, 0.2), right=0.9) + polyval((0.1, 2, 0.3), x) + sinc(x)

    x = np.array([0.1, 0.3, 0.6, 0.8])
    wanted = np.interp(x, (0, 0.3, 0.7), (0.1, 1, 0.2), right=0.9) + np.polyval((0.1, 2, 0.3), x) + np.sinc(x)
    agrees(applied(total, x, "f8", real="float32"), wanted)


@floats
def test_polyval(dtype):
    x, p = np.array([nan, inf, 0, -1.5, 0.3], dtype), np.random.default_rng(0).random(6).astype(dtype)
    for some in p, p[::-2], p[:0], (1, 0.5, -2), ():
        agrees(applied(at, x, dtype, some), np.polyval(some, x))


@pytest.mark.slow
@pytest.mark.parametrize("p", [np.int8([3, 2, 1]), np.int32([3, 2, 1]), (3, 2, 1), np.complex64([1j, 2])])
def test_polyval_has_numpys_type(p):
    x = np.int8([-3, 0, 5])
    wanted = np.polyval(p, x)
    assert_array_equal(applied(at, x, wanted.dtype, p), wanted)


@floats
def test_sinc(dtype):
    x = np.array([nan, inf, 0, -0.0, 1e-40, 1, -2, 1e30, *np.random.default_rng(0).normal(0, 3, 20)], dtype)
    agrees(applied(sinc, x, dtype), np.sinc(x))


ONES = np.ones(3, "f4")


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        (interp, (ONES, ONES[:2]), "same length"),
        pytest.param(interp, ((1, 2), (1,)), "same length", marks=pytest.mark.slow),
        (interp, (ONES[:0], ONES[:0]), "empty"),
        (interp, ((), ()), "empty"),
        pytest.param(interp, (ONES, ONES, None, None, 0), "non-zero", marks=pytest.mark.slow),
        pytest.param(interp, (ONES[None], ONES[None]), "1-D", marks=pytest.mark.slow),
        (lambda v, a: searchsorted(a, v, "middle"), (ONES,), "side must be"),
    ],
)
def test_bad_arguments_raise(function, args, message):
    with pytest.raises(js.KernelError, match=f"ValueError.*{message}"):
        applied(function, ONES, "f4", *args)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["default"], indirect=True)
def test_float32_needs_no_float64_and_keeps_the_vectorizer():
    @js.kernel
    def every(item, a, b):
        x = a[item.get_id(0)]
        total = interp(x, b, b) + interp(x, (0, 0.5), (1, 2)) + interp(x, b, b, period=3)
        a[item.get_id(0)] = total + polyval(b, x) + sinc(x) + searchsorted(b, x)

    code = every[3].compile(ONES.copy(), ONES, target="spirv", aspects=[]).llvm
    assert "double" not in code and "vec_type_hint" not in code
    assert every[3].compile(ONES.copy(), ONES, target="ptx").code
