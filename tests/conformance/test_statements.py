"""Control flow, tuples, helpers and constants. CPython runs the same function for the answer."""

import enum
import math
import types
from typing import NamedTuple

import numpy as np
import pytest

import jitsycl as js
from tests.support.aspects import real, tolerance
from tests.support.kernels import ids

WEIGHTS = (0.25, 0.5, 2.0)
TABLE = np.arange(12.0).reshape(3, 4) ** 2
SETTINGS = types.SimpleNamespace(gain=3, nested=types.SimpleNamespace(offset=0.5))
N = 3


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 4


class Point(NamedTuple):
    x: float
    y: float = 2.0

    def norm(self):
        return math.hypot(self.x, self.y)

    @property
    def area(self):
        return self.x * self.y


def chain(i):
    if i == 0:
        r = 5
    elif i == 1:
        r = 9
    elif i == 2:
        r = 2
    else:
        r = 77
    return r


def indexed_tuple(i):
    t = (1.0, 2.0, 3.0, 4.0)
    return t[i % 4] + t[-1 - i % 2] + ((1, 2), (3, 4))[i % 2][1] + len(t[1:] + (i,) * 2)


def weighted(i):
    s = 0
    for n, (w, k) in enumerate(zip(WEIGHTS, range(i, 9), strict=False), 1):
        s += w * k + n
    return s


def summed(i):
    s = 0
    for k in range(i * 1000):
        s += k
    return s


def loops(i):
    for k in reversed(range(-3, 20, i + 1)):
        if k % 4 == 0:
            continue
        if k < i:
            break
    else:
        k = 100
    a, b = 0, 1
    while a < 10 * i:
        a, b = b, a + b
    return k + a


def last_of_a_range(i):
    for k in range(1, 9, i + 1):
        last = k
    return last


def fibonacci(i):
    a, b = 0, 1
    while a < 10 * i:
        a, b = b, a + b
    return a


def matched(i):
    match i, i % 2:
        case 0, _:
            return 10
        case (1 | 2, odd):
            return 20 + odd
        case (n, 1) if n > 3:
            return n
    match Point(i, 1.0):
        case Point(x=4):
            return -4
        case Point(x, y):
            return x + y


def matched_values(i):
    match i:
        case Colour.RED:
            return 1
        case 2 | 3:
            return 2
        case _:
            return 3


def named(i):
    p = Point(i * 1.5)
    if i > 2:
        p = p._replace(y=-1)
    x, y = p
    return p.norm() + p.area + p[0] + x * y


def compared(i):
    return (
        (i in (1, 3))
        + 2 * ((i, 1) < (2, i))
        + 4 * (i not in range(2, 9, 2))
        + 8 * (1 < i <= 3)
        + 16 * (i in {0, 5})
    )


def captured(i):
    return (
        TABLE[i % 3, -1] + TABLE.T[1][i % 3] + SETTINGS.gain * SETTINGS.nested.offset + Colour.BLUE + math.pi
    )


def private(i):
    p = js.PrivateArray(N * 2, type(i * 0.5))
    for k in range(len(p)):
        p[k] = k * i
    return sum(p[1::2]) + max(p) + (i in p)


def scaled(x, factor=2, *more, shift=None):
    if shift is not None:
        x += shift
    for extra in more:
        x += extra
    return x * factor


def twice(function, x):
    return function(function(x))


@js.device_func
def decorated(x):
    return x + 1, x * 2


def helpers(i):
    def inner(x):
        return x + i

    return (
        scaled(i) + scaled(i, 3, 1, 2, shift=i) + twice(scaled, i) + twice(inner, 1) + scaled(*decorated(i))
    )


def counter():
    cell = js.PrivateArray(1, np.int64, fill_zeros=True)
    return cell


def separate_storage(i):
    first, second = counter(), counter()
    first[0] += i
    second[0] += 100
    return first[0] - second[0]


@pytest.mark.parametrize(
    "function",
    [
        chain,
        indexed_tuple,
        weighted,
        summed,
        loops,
        last_of_a_range,
        fibonacci,
        matched,
        matched_values,
        named,
        compared,
        captured,
        private,
        helpers,
        separate_storage,
    ],
)
def test_a_kernel_agrees_with_cpython(function, device):
    count = 2 if function is summed and device.backend == "sim" else 6
    assert ids(lambda i: function(int(i)), count, real()) == pytest.approx(
        [function(i) for i in range(count)], rel=tolerance(1e-14)
    )


def test_an_njit_function_is_a_helper():
    numba = pytest.importorskip("numba")
    cube = numba.njit(lambda x: x**3)
    assert ids(lambda i: cube(i) + 1, 3) == [1, 2, 9]


def test_branches_that_cannot_run_are_not_compiled():
    @js.kernel
    def first(item, a, out, weights=None):
        value = a[0, 0] if a.ndim == 2 else a[0]
        out[0] = value if weights is None else value * weights[0]

    out = np.zeros(1, real())
    first[1](np.full((1, 1), 3, real()), out)
    assert out[0] == 3
    first[1](np.full(1, 4, real()), out, weights=np.full(1, 2, real()))
    assert out[0] == 8
