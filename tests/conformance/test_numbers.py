"""The number rules."""

import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitsycl as js
from tests.support import generator
from tests.support.aspects import complex_type, fp16, fp64, real, tolerance
from tests.support.kernels import each, ids, tabulate


def twice_incremented(x):
    for _ in range(2):
        x = x + 1
    return x


LCG_OF_2 = (((2 * 6364136223846793005 + 1442695040888963407) % 2**64) >> 11) / 2**53


def lcg(x):
    s = x * 6364136223846793005 + 1442695040888963407
    return (s >> 11) * 2.0**-53


@pytest.mark.parametrize(
    ("function", "given", "dtype", "expected"),
    [
        (lambda x: x**3, np.int64(2000001), "i8", 8000012000006000001),
        (twice_incremented, np.uint64(2**60 + 1), "u8", 2**60 + 3),
        fp64(lcg, np.uint64(2), "f8", LCG_OF_2),
        (lcg, np.uint64(2), "f4", np.float32(LCG_OF_2)),
        (lambda x: (x + 1.0) - x, np.float32(1e8), "f4", 0),
        (lambda x: (x * x) >> 16, np.uint32(4_000_000_000), "u4", 30272),
        (lambda x: x + x, np.int32(2**31 - 1), "i8", -2),
        (lambda x: x << 64, np.int64(1), "i8", 0),
        (lambda x: x + 300, np.int8(100), "i8", 400),
        (lambda x: x + 100, np.int8(100), "i8", -56),
        (lambda x: x + np.int8(-1), np.uint64(2**63 + 1), "u8", 2**63),
        (lambda x: np.int64(-1) < x, np.uint64(2**63), "?", True),
        (lambda x: (x > 0) + (x > 1), np.int32(2), "i8", 1),
        (lambda x: (int(x) > 0) + (int(x) > 1), np.int32(2), "i8", 2),
        fp64(lambda x: int(x) ** -2, np.int32(2), "f8", 0.25),
        (lambda x: int(x) ** -2, np.int32(2), "f4", 0.25),
        (lambda x: np.float32(np.int64(x & 7) // -(2**40)), np.int64(3), "f4", -1),
        fp64(lambda x: x / 2, np.int64(2**40 + 1), "f8", 2**39 + 0.5),
        (lambda x: x / 2, np.int64(2**20 + 1), "f4", 2**19 + 0.5),
        (lambda x: x ** (x % 7), np.int64(2000001), "i8", 2000001**3),
    ],
)
def test_integers_and_literals(function, given, dtype, expected):
    assert each(function, np.array([given]), dtype=dtype)[0] == expected


def test_division_by_zero_does_not_end_the_item():
    @js.kernel
    def divide(item, a, out):
        out[0] = 1 / a[0]
        out[1] = 7

    out = np.zeros(2, real())
    divide[1](np.zeros(1, real()), out)
    assert out.tolist() == [math.inf, 7]


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8", fp16("f2"), "f4", fp64("f8")])
def test_division_and_shifts_at_the_edges(dtype):
    functions = [operator.floordiv, operator.mod, np.fmod]
    if dtype[0] == "f":
        edges = [0.0, -0.0, 1, -1, 7.5, -2.25, np.inf, -np.inf, np.nan]
        functions += [operator.truediv]
    else:
        limits = np.iinfo(dtype)
        edges = [0, 1, 7, limits.bits - 1, limits.bits, limits.max, limits.min] + [-1, -7] * (dtype[0] == "i")
        functions += [operator.lshift, operator.rshift]
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.array(edges, dtype)] * 2))
    with np.errstate(all="ignore"):
        expected = np.array([function(a, b) for function in functions])
    got = tabulate(functions, a, b)
    assert_array_equal(got, expected)
    assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def test_constant_powers_match_pow():
    exponents = [0, 1, 2, 5, -1, -3, 0.5, 1.5, -0.5, -1.5, 2.0, 0.3]
    x = np.array([0.0, -0.0, 0.3, 7.0, -2.0, np.inf, -np.inf, np.nan], real())
    with np.errstate(all="ignore"):
        expected = [np.power(x, np.full_like(x, e)) for e in exponents]
    assert_allclose(tabulate([lambda x, e=e: x**e for e in exponents], x), expected, rtol=tolerance(1e-14))


def test_a_negative_integer_power_raises():
    with pytest.raises(js.KernelError, match="negative integer power"):
        each(lambda x: x**x, np.array([-2]))


def test_without_a_float_argument_the_real_type_is_the_devices_widest():
    assert ids(lambda i: (i + 1e8 + 0.25) * 4, 1) == [400000001 if real() == "f8" else 400000000]


@pytest.mark.needs("fp64")
def test_the_real_type_follows_the_arguments_unless_overridden():
    big = np.array([1e8], "f4")
    assert each(lambda x: (x + 1.0) - x, big, dtype="f8")[0] == 1
    assert each(lambda x: (x + 1.0) - x, big, real="float64")[0] == 1
    assert each(lambda x: (x + np.float64(1)) - x, big)[0] == 1
    assert each(lambda x: (x + np.float64(0.1)) - x, big - big, dtype="f8", real="float32")[0] == 0.1


def test_a_sum_that_starts_from_a_literal_takes_its_terms_type():
    def total(x):
        s = 0
        for _ in range(3):
            s += x
        return s

    assert each(total, np.array([100], "u1"), dtype="i8")[0] == 300 % 256
    assert each(total, np.array([0.5], "f4"))[0] == 1.5


def test_complex_arithmetic():
    huge = 1e200 if real() == "f8" else 1e30  # whose square overflows
    z = np.array([1 + 2j, -3 + 0.5j, complex(huge, huge), -4 + 0j, 0j], complex_type())
    functions = [
        lambda z: z * (2 - 1j),
        lambda z: (1 + 1j) / z,
        lambda z: z**0.5,
        abs,
        lambda z: -z.conjugate(),
        lambda z: z == -4,
    ]
    with np.errstate(all="ignore"):
        expected = [f(z) for f in functions]
    assert_allclose(tabulate(functions, z), expected, tolerance(1e-12), 1e-15 if real() == "f8" else 1e-6)
    small = z[:2].astype("c8")
    assert_allclose(tabulate([lambda z: z**3, lambda z: z**z], small), [small**3, small**small], rtol=1e-5)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
@pytest.mark.slow
def test_negating_the_lowest_integer_wraps(dtype):
    x = np.array([np.iinfo(dtype).min, -5, np.iinfo(dtype).max], dtype)
    functions = [lambda x: -x, abs, lambda x: abs(x) < 0, lambda x: np.int64(-x) // 3, lambda x: -x >> 1]
    top = 8 * x.itemsize - 1
    functions += [lambda x: -x // 3, lambda x: -x % 3, lambda x: -x >> top, lambda x: -np.int64(-x < 0)]
    functions += [lambda x: (1 - x) // 3, lambda x: (1 - x) >> top, lambda x: np.sign(-x), lambda x: -x // 4]
    for function in functions:  # one each, as a value with a single use is optimized differently
        assert_array_equal(each(function, x, dtype="i8"), function(x))
    y = x[::-1].copy()
    for function in (lambda x, y: (x - y) >> top, lambda x, y: np.sign(x - y), lambda x, y: (x - y) // 3):
        assert_array_equal(each(function, x, y), function(x, y))


SEEDS_OF_KNOWN_TRAPS = [75, 82, 261, 759, 1587, 2235, 2689]


@pytest.mark.parametrize("seed", [*range(10_000, 10_025), *SEEDS_OF_KNOWN_TRAPS])
def test_generated_kernels_match_cpython(seed):
    generator.check(seed)
