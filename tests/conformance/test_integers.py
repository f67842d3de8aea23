"""Integers beyond 64 bits, Numba's integers, and the warnings where one wraps or loses digits."""

import itertools
import math
import operator
import warnings

import numba
import numpy as np
import pytest

import jitsycl as js
from tests.support.aspects import real
from tests.support.kernels import each, ids, tabulate

LARGE = [0, 1, 100, 200, 2**32, 2**63 - 1, 2**63, 2**63 + 12345, 0xDEADBEEFCAFEF00D, 2**64 - 1]


def best_so_far(x, y):
    best = -1
    for value in (x, y):
        if value > best and value % 2:
            best = value
    return best < 0


def endless(x, y):
    for n in range(2**64):
        if n >= int(x) % 7:
            return n


def upper_half(x, y):
    """As a hash would write it for itself, which LLVM recognizes."""
    mask, half = np.uint64(2**32 - 1), np.uint64(32)
    first = (x >> half) * (y & mask) + ((x & mask) * (y & mask) >> half)
    second = (x & mask) * (y >> half) + (first & mask)
    return (x >> half) * (y >> half) + (first >> half) + (second >> half)


EXACT = [
    lambda x, y: (int(x) - int(y)) // 4,
    lambda x, y: (int(x) - int(y)) % 1000,
    lambda x, y: int(x) >> 33,
    lambda x, y: (int(x) + int(y)) >> 1,
    lambda x, y: (int(x) * 6364136223846793005 + 1442695040888963407) % 2**64,
    lambda x, y: int(x) * (int(y) >> 1) >> 64,
    lambda x, y: int(x) * (int(y) >> 1) % (2**61 - 1),
    lambda x, y: (int(x) << 40 | int(y)) // (int(y) + 1) & (2**64 - 1),
    lambda x, y: -int(x) // (int(y) + 1) + ~int(x) % -(int(y) + 1),
    lambda x, y: (int(x) - int(y) < 0) + 2 * (int(x) < 2**64) + 4 * (int(x) == -1) + 8 * (x > -(2**70)),
    lambda x, y: abs(int(x) - int(y)) + max(int(x) - int(y), -5) + min(int(x), 2**65),
    lambda x, y: pow(int(x), int(y), 2**64 - 59) ^ (int(x) >> 40) ** 5 >> 60,
    lambda x, y: math.isqrt(int(x) << 30) + math.gcd(int(x), int(y)) + divmod(int(x), 10)[1],
    lambda x, y: (int(x) << 9).bit_length() + (int(x) * 3).bit_count() + operator.index(x) // 3,
    lambda x, y: int(np.int64(x >> np.uint64(1))) % 2**64 + -3 % 2**64,
    lambda x, y: float(int(x) - int(y)) < 0,
    best_so_far,
    endless,
    upper_half,
]


def test_int_of_a_uint64_and_huge_constants_are_pythons():
    xs, ys = np.array(list(itertools.product(LARGE, repeat=2)), "u8").T
    for function, row in zip(EXACT, tabulate(EXACT, xs, ys), strict=True):
        wanted = [int(function(x, y)) % 2**64 for x, y in zip(xs, ys, strict=True)]
        assert row.tolist() == wanted, function.__code__.co_firstlineno


def test_a_large_integer_is_printed_and_shared_whole(capsys):
    @js.kernel
    def show(item, a):
        group, own = item.get_group(), -int(a[item.get_local_id(0)])
        total, last = js.reduce_over_group(group, own), js.group_broadcast(group, own * 4, 1)
        if group.leader:
            print(total, last)

    show[js.NdRange(2, 2)](np.uint64([2**64 - 1, 2**63]))
    assert capsys.readouterr().out == f"{1 - 2**64 - 2**63} {-(2**65)}\n"


def test_the_sign_of_a_power_goes_by_the_whole_exponent():
    assert each(lambda n: (-1.0) ** n, np.int64([2**24 + 1, 2**24, -(2**60) - 1]), dtype="f4").tolist() == [
        -1,
        1,
        -1,
    ]


def test_round_goes_by_the_floats_exact_value():
    values = np.array([2.675, 0.125, 0.375, 2.5, -1.005, 1e15 + 0.25, 1234.5], real())
    for digits in (2, 0, -1):
        wanted = np.array([round(float(x), digits) for x in values], real())
        assert each(lambda x, digits=digits: round(float(x), digits), values).tolist() == wanted.tolist()


ARITHMETIC = [
    lambda a, b: a + b,
    lambda a, b: a - b < 0,
    lambda a, b: a * b * b,
    lambda a, b: (a + b) // 2,
    lambda a, b: a % b + (a << 9) + (b >> 1),
    lambda a, b: (a & b) * 300 + (a | b),
    lambda a, b: a**2,
    lambda a, b: (a > 0) + (b > 0),
    lambda a, b: (a - b) // 2,
    lambda a, b: abs((a + b) - 256),
    lambda a, b: (a & 1) - 2 < 0,
    lambda a, b: -a // 2 + ~b // 2,
]


@pytest.mark.parametrize("dtypes", ["u1 u1", "i1 i1", "u1 i2", "i4 i4", "u4 i1", "u8 u1"])
def test_an_njit_helper_has_numbas_integers(dtypes):
    helpers = [numba.njit(function) for function in ARITHMETIC]
    xs, ys = (np.array([np.iinfo(dtype).max, 3, np.iinfo(dtype).max - 5], dtype) for dtype in dtypes.split())
    for helper, row in zip(helpers, tabulate(helpers, xs, ys[::-1].copy(), dtype="i8"), strict=True):
        wanted = [(int(helper(x, y)) + 2**63) % 2**64 - 2**63 for x, y in zip(xs, ys[::-1], strict=True)]
        assert row.tolist() == wanted, helper.py_func.__code__.co_firstlineno


def test_int_of_a_uint64_stays_one_in_an_njit_helper():
    helper, xs = numba.njit(lambda a, b: int(a) * int(b) >> 3), np.uint64([2**64 - 3, 2**63 + 11])
    assert tabulate([helper], xs, xs, dtype="u8")[0].tolist() == [helper(x, x) for x in xs]


def test_an_njit_helpers_integers_come_back_as_pythons():
    both = numba.njit(lambda a, b: (a + b, a * b))
    xs = np.uint8([200, 3])
    (row,) = tabulate([lambda a, b: (both(a, b)[0] - 500) // 7], xs, xs, dtype="i8")
    assert row.tolist() == [(both(x, x)[0] - 500) // 7 for x in xs]


@pytest.mark.parametrize(
    "function", [lambda i: i - 10**19 < 0, lambda i: (i - 5) % (2**64 - 59) // 2**40, lambda i: -i // 2**63]
)
def test_a_python_int_keeps_its_sign_with_a_constant_from_2_to_the_63(function):
    assert ids(lambda i: function(int(i)), 8) == list(map(function, range(8)))


def test_an_njit_helper_keeps_its_signature():
    @numba.njit
    def mean(row):
        total = 0
        for value in row:
            total += value
        return total / len(row) + sum(row)

    product = numba.njit("f8(f8, f8)")(lambda a, b: a * b)
    narrow = numba.njit(["i1(i4)", "f4(f4)"])(lambda a: a + 1)

    @js.kernel
    def use(item, pixels, n, out):
        out[0], out[1], out[2], out[3] = mean(pixels), product(n[0], n[0]), narrow(n[1]), narrow(out[3])

    out = np.full(4, 200.5, "f4")
    use[1](np.uint8([200, 210, 220]), np.int32([100_000, 200]), out)
    assert out.tolist() == [840, 1e10, -55, 201.5]


def summed(row):
    total = 0
    for value in row:
        total += value
    return total


WRAPS, ROUNDS = "wrapped round", "lost digits"


@pytest.mark.parametrize(
    ("function", "dtype", "harmless", "surprising", "words"),
    [
        (lambda x: summed((x, x)), "u1", 127, 128, f"{WRAPS}, as uint8"),
        (lambda x: sum((x, x)), "i2", -(2**14), 2**14, f"{WRAPS}, as int16"),
        (lambda x: max(x, 100) * 2, "u1", 1, 200, WRAPS),
        (lambda x: x - 1, "u4", 1, 0, WRAPS),
        (lambda x: int(x) * int(x), "i8", 2**31, 2**32, f"{WRAPS}, as int64"),
        (lambda x: int(x) ** 3, "i8", -(2**21), 2**21, WRAPS),
        (lambda x: 1 << int(x), "i8", 62, 63, WRAPS),
        (lambda x: abs(x), "i1", -127, -128, WRAPS),
        (lambda x: x // -1, "i4", 5, -(2**31), WRAPS),
        (lambda x: np.add(x, x), "i1", 63, 64, WRAPS),
        (lambda x: np.square(x), "u1", 15, 16, WRAPS),
        (lambda x: int(x) * int(x), "u8", 2**63, 2**64 - 1, WRAPS),
        (lambda x: math.ceil(x / 3), "i8", 2**40, 10**12 + 1, f"{ROUNDS} on its way to float32"),
        (lambda x: int(math.sqrt(x)), "i8", 2**24, 2**24 + 1, ROUNDS),
        (lambda x: x * 0.5 > 1, "i4", -(2**31), 2**31 - 1, ROUNDS),
        (lambda x: x == 1.0, "u8", 2**63, 2**63 + 1, ROUNDS),
    ],
)
def test_a_surprise_warns_once_with_its_line(function, dtype, harmless, surprising, words):
    @js.kernel(check=True, real="float32")
    def apply(item, x, out):
        out[item.get_id(0)] = function(x[item.get_id(0)]) != 0

    out = np.zeros(3, "?")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        apply[3](np.full(3, harmless, dtype), out)
        assert not caught
        for _ in range(2):
            apply[3](np.full(3, surprising, dtype), out)
    (warning,) = caught
    code = (summed if "summed" in function.__code__.co_names else function).__code__
    assert warning.category is RuntimeWarning and words in str(warning.message)
    assert (warning.filename, warning.lineno) == (
        __file__,
        code.co_firstlineno + 3 * (code is summed.__code__),
    )


def assigns_a_row(item, out, x):
    out[:] = x


def assigns_a_tuple(item, out, x):
    out[:] = x[0], x[1]


def adds_atomically(item, out, x):
    js.AtomicRef(out, 0).fetch_add(x[1])


@pytest.mark.parametrize("function", [assigns_a_row, assigns_a_tuple, adds_atomically])
def test_other_stores_that_wrap_warn_too(function):
    store = js.kernel(function, check=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        store[1](np.zeros(2, "i4"), np.int64([1, 2**31 - 1]))
        assert not caught
        store[1](np.zeros(2, "i4"), np.int64([1, 2**31]))
    assert [(WRAPS in str(w.message), w.lineno) for w in caught] == [
        (True, function.__code__.co_firstlineno + 1)
    ]


@pytest.mark.filterwarnings("error")
def test_what_is_meant_does_not_warn():
    def meant(i):
        hashed = np.uint64(i + 5) * np.uint64(2**63 + 9) + np.uint64(2**63)
        drawn = js.random.generator(1, i).integers(0, 5)
        return np.int8(hashed) == np.uint8(i + 300) << 7 or np.float32(i + 2**30 + 1) < drawn

    assert ids(meant, 2, check=True) == [0, 0]


@pytest.mark.filterwarnings("error")
def test_a_store_that_wraps_warns_and_a_filter_can_make_that_an_error():
    out = js.zeros(1, "u1")
    with pytest.raises(RuntimeWarning, match="uint8"):
        js.kernel(lambda item, out, n: out.fill(n), check=True)[1](out, 300).wait()
    assert out.item() == 44


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
def test_a_product_is_divided_to_see_whether_it_wrapped(dtype):
    @js.kernel
    def run(item, out, x):
        a, b = x[item.get_id(0)], x[item.get_id(1)]
        out[item.get_id(0), item.get_id(1)] = a != 0 and a * b // a != b

    top = int(np.iinfo(dtype).max)
    values = [0, 1, 2, 3, top // 3, top // 3 + 1, top // 2, top // 2 + 1, top]
    run[9, 9](out := np.zeros((9, 9), bool), np.array(values, dtype))
    assert out.tolist() == [[a * b > top for b in values] for a in values]
