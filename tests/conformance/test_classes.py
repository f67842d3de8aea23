"""Operators, built-ins and patterns go by the operand's class. CPython gives the answers."""

import collections
import dataclasses
import enum
import fractions
import math
import types
from typing import NamedTuple

import numpy as np
import pytest

import jitsycl as js
from tests.support.kernels import ids, tabulate


class V(NamedTuple):
    x: int
    y: int

    def __add__(self, other):
        return V(self.x + other.x, self.y + other.y) if isinstance(other, V) else NotImplemented

    def __radd__(self, other):
        return V(self.x + other, self.y - other)

    def __mul__(self, k):
        return V(self.x * k, self.y * k)

    __rmul__ = __mul__

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __neg__(self):
        return V(-self.y, -self.x)

    def __abs__(self):
        return abs(self.x) + abs(self.y)

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __eq__(self, other):
        return self.x % 3 == other.x % 3

    def __len__(self):
        return 7

    def __bool__(self):
        return self.x > 2

    def __contains__(self, n):
        return self.x <= n <= self.y

    def __call__(self, t, scale=1):
        return (self.x + t * self.y) * scale

    def __float__(self):
        return self.x / 2

    def __int__(self):
        return self.y

    def __round__(self, digits=0):
        return self.x + digits

    def __floor__(self):
        return self.x - 1

    def total(self):
        return self.x + self.y

    @classmethod
    def diagonal(cls, n):
        return cls(n, n)

    @staticmethod
    def unit():
        return 1


class Ring(NamedTuple):
    first: int
    second: int

    def __getitem__(self, n):
        return self.first if n % 2 == 0 else self.second

    def __iadd__(self, n):
        return Ring(self.second, self.first + n)


class Sorted(collections.namedtuple("Sorted", "low high")):
    SCALE = 10

    def __new__(cls, a, b=3):
        return super().__new__(cls, min(a, b), max(a, b))

    def width(self):
        return (self.high - self.low) * self.SCALE


class Padded(Sorted):
    SCALE = 100

    def width(self):
        return super().width() + 1


class Pair(tuple):
    def __new__(cls, n):
        return tuple.__new__(cls, (n, n + 1))

    def __sub__(self, other):
        return self[1] * other[0]


@dataclasses.dataclass(frozen=True)
class Material:
    density: int

    def mass(self, volume):
        return self.density * volume

    def __mul__(self, n):
        return self.density * n + 1

    def __call__(self, n):
        return n - self.density


class Metres(float):
    def __mul__(self, other):
        return 1000 * float(self) * other


class Phase(enum.Enum):
    SOLID = 1
    GAS = 5

    def scaled(self, n):
        return self.value * n


class Side(enum.IntFlag):
    LEFT = 1
    TOP = 4


STEEL, IRON, WOOD, TWO = Material(8), Material(8), Material(1), Metres(2)
THIRD, GAINS = fractions.Fraction(1, 3), types.MappingProxyType({"low": 2})
ORIGIN, PRIMES, PART = V(3, 4), [2, 3, 5, 7], slice(1, 3)
SETTINGS = np.array([(3, 4)], [("gain", "i4"), ("not a name", "i2")])[0]


def accumulated(i):
    v, ring = V(0, 1), Ring(1, 2)
    for n in range(i):
        v += V(n, 2)
        ring += n
    return v.x * 1000 + v.y * 100 + ring.first * 10 + ring.second


def matched(i):
    match Padded(i):
        case V(x, _):
            return x
        case Sorted(low=3, high=high):
            return 100 + high
        case Sorted(low, _):
            return low


FUNCTIONS = [
    accumulated,
    matched,
    lambda i: (V(i, 2) + V(10, 20)).total(),
    lambda i: (i + ORIGIN).y + (2 * V(i, 1) * 3).x,
    lambda i: V(i, 2) @ ORIGIN + (-V(i, 1)).y + abs(V(-i, 1)),
    lambda i: sum((V(i, 1), ORIGIN, V(1, i))).y,
    lambda i: (V(i, 0) < V(0, 3)) + 2 * (V(i, 0) == ORIGIN) + 4 * (V(i, 4) != ORIGIN),
    lambda i: min(V(i, 0), V(-2, 1)).x + 10 * (V(i, 9) in (ORIGIN, V(1, 1))),
    lambda i: ((V(i, 0), 1) == (ORIGIN, 1)) + 2 * ((V(i, 0), 1) < (V(1, -3), 0)),
    lambda i: len(V(i, i)) + (10 if V(i, 0) else 20) + 100 * (not V(i, 0)) + 1000 * any((V(i, 0),)),
    lambda i: (i in V(2, 4)) + V(1, i)(2, scale=3),
    lambda i: float(V(i, 0)) * 2 + int(V(0, i)) + round(V(i, 0), 2) + math.floor(V(i, 0)),
    lambda i: (
        V.diagonal(i).total() + ORIGIN.diagonal(2).x + ORIGIN.unit() + Ring(i, 0)._replace(second=3).first
    ),
    lambda i: Ring(4, 9)[i + 5],
    lambda i: Sorted(i).width() + Padded(b=i, a=2).width() + Sorted(5, i)[0],
    lambda i: Pair(i) - Pair(3),
    lambda i: isinstance(Padded(i), Sorted) + 2 * isinstance(Sorted(i), Padded) + 4 * (type(ORIGIN) is V),
    lambda i: STEEL.mass(i) + STEEL * i + WOOD(i),
    lambda i: (STEEL == IRON) + 2 * (STEEL == WOOD) + 4 * (STEEL is IRON) + 8 * (STEEL != IRON),
    lambda i: isinstance(STEEL, Material) + 2 * isinstance(STEEL, (V, int)) + 4 * (type(WOOD) is Material),
    lambda i: TWO * i + (TWO + i),
    lambda i: Phase.GAS.scaled(i) + len(Phase) + 100 * (Phase.GAS in (Phase.SOLID,)),
    lambda i: (Side.LEFT | i) + (i & Side.TOP) + (Side.LEFT | Side.TOP) + Side.TOP.value,
    lambda i: float(THIRD * 3) + GAINS["low"],
    lambda i: (
        PRIMES[i % 4] + sum(PRIMES[PART]) + len(PRIMES) + 100 * (i in PRIMES) + (PRIMES == (2, 3, 5, 7))
    ),
    lambda i: SETTINGS["gain"] * i + SETTINGS["not a name"] + SETTINGS[0],
]


def test_a_class_has_its_own_operators():
    results = tabulate(FUNCTIONS, np.arange(6))
    for function, row in zip(FUNCTIONS, results, strict=True):
        assert row.tolist() == [function(i) for i in range(6)], function.__code__.co_firstlineno


def described(value):
    match value:
        case V(x, y):
            return (value + value).total() + x * y
        case Padded():
            return value.width()
        case Phase.GAS:
            return value.scaled(3)
        case (first, second):
            return -first - isinstance(second, V)
    return value * 2 if isinstance(value, float) else -1


@pytest.mark.parametrize(
    "values",
    [(V(2, 3), Ring(2, 3), (2, 3), (1, V(0, 0))), (Padded(1), Sorted(1), Phase.GAS, Phase.SOLID, TWO)],
)
def test_an_argument_keeps_its_class(values):
    kernel, out = js.kernel(lambda item, out, value: out.fill(described(value))), np.zeros(1, "i8")
    for value in values * 2:
        kernel[1](out, value)
        assert out[0] == described(value)


def test_a_record_by_value_has_its_fields_by_name():
    out = np.zeros(1, "i8")
    js.kernel(lambda item, out, s: out.fill(s["gain"] * 10 + s["not a name"] + s.gain))[1](out, SETTINGS)
    assert out[0] == 37


def test_a_group_combines_by_the_classes_own_operator():
    @js.kernel
    def total(item, out):
        i = item.get_local_id(0)
        out[i] = js.reduce_over_group(item.get_group(), V(i, 1)).total()

    out = np.zeros(8, "i8")
    total[js.NdRange(8, 8)](out)
    assert out.tolist() == [36] * 8


def test_print_uses_a_classes_own_text(capsys):
    class Named(NamedTuple):
        n: int

        def __repr__(self):
            return f"<{self.n}>"

    js.kernel(lambda item: print(Named(item.get_id(0)), (Named(2), ORIGIN), Phase.GAS, STEEL))[1]().wait()
    assert capsys.readouterr().out == "<0> (<2>, V(x=3, y=4)) Phase.GAS Material(density=8)\n"


class Backwards(NamedTuple):
    a: int
    b: int

    def __iter__(self):
        yield from (self.b, self.a)


class Initialized(tuple):
    def __init__(self, items):
        self.count = 3


def unpacked(i):
    first, _ = Backwards(i, 2)
    return first


class Scaled(V):
    scale = 1


class OneBased(np.ndarray):
    def __getitem__(self, index):
        return super().__getitem__(index - 1)


class Doubling(float):
    def __float__(self):
        return self.real * 2.0


SHADOWING, ONE_BASED, DOUBLING = Scaled(1, 2), np.arange(4).view(OneBased), Doubling(4)
SHADOWING.scale = 3
ROWS, SQUARE, MASKED = [0, 1], np.eye(2), np.ma.masked_less([1, 2], 2)
Access, Rank = enum.IntFlag("Access", "READ WRITE RUN"), enum.IntEnum("Rank", "LOW HIGH")
ACCESSES = tuple(Access)


def test_a_conversion_of_its_own_is_called_once():
    assert ids(lambda i: float(DOUBLING) + DOUBLING * i, 2) == [8, 12]


def test_flags_are_picked_while_running_and_inverted_as_arguments():
    assert ids(lambda i: ACCESSES[i] & (Access.READ if i else Access.WRITE | Access.READ), 2) == [1, 0]
    out = np.zeros(1, "i8")
    js.kernel(lambda item, out, flag: out.fill(~flag))[1](out, Access.READ)
    assert out[0] == ~Access.READ


@pytest.mark.parametrize(("value", "words"), [(SHADOWING, "own 'scale'"), (ONE_BASED, "__getitem__")])
def test_an_argument_that_would_lose_its_behaviour_is_refused(value, words):
    with pytest.raises(js.LaunchError, match=words):
        js.kernel(lambda item, value: None)[1](value)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda i: SHADOWING.scale, "own 'scale'"),
        (lambda i: ONE_BASED[i + 1], "__getitem__"),
        (lambda i: (TWO, 3.0)[i] * i, "Metres"),
        (lambda i: isinstance((Rank.LOW, Rank.HIGH)[i], Rank), "lost any class"),
        (lambda i: MASKED[i], "lose its mask"),
        (lambda i: SQUARE[ROWS].ndim, "list as an index"),
        (unpacked, "__iter__"),
        (lambda i: sum(Backwards(i, 2)), "__iter__"),
        (lambda i: max(*Backwards(i, 2)), "__iter__"),
        (lambda i: Initialized((i, 1))[0], "__init__"),
        (lambda i: (V(i, 1) + (1, 2))[0], "NotImplemented"),  # noqa: RUF005
        (lambda i: THIRD * i, "Fraction|fractions"),
        (lambda i: (TWO if i else 3.0) * i + i * i + i, "Metres"),
    ],
)
def test_a_special_method_that_cannot_be_called_is_refused(function, words):
    with pytest.raises(js.CompileError, match=words):
        ids(function, 2)
