"""What a kernel is compiled for: the kinds of its arguments and of its launch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import NamedTuple, TypeVar

import numpy as np

from jitsycl.lang.dtypes import NUMBERS, float_bits

#: Ids, and the extents of ordinary arrays, are below this. The compiler relies on it to prove
#: that indices are not negative. SYCL refuses larger ranges, too.
INDEX_LIMIT = 2**31
#: In an array that spans fewer bytes than `NARROW_SPAN`, an offset fits 32 bits even without a
#: constant part of less than `NARROW_MARGIN`.
NARROW_MARGIN = 2**20
NARROW_SPAN = 2**31 - NARROW_MARGIN

#: A number that a launch gives its kernel: a scalar, an address, a size or a stride.
Value = int | float
Values = Sequence[Value]
Names = tuple[str, ...]
T = TypeVar("T")


class ScalarArg(NamedTuple):
    """Its values are the value, or the real and imaginary parts."""

    dtype: np.dtype
    python: bool  # a bool, int, float or complex rather than a NumPy scalar


class ArrayArg(NamedTuple):
    """Its values are the address, the shape, and the strides in elements."""

    dtype: np.dtype
    ndim: int
    layout: str  # "C" contiguous, "R" contiguous along the last axis only, "A" anything
    huge: bool  # some extent reaches INDEX_LIMIT


class LocalArg(NamedTuple):
    """Its values are the size in bytes, and the shape."""

    dtype: np.dtype
    ndim: int
    shape: tuple[int, ...] | None  # None: known only at the launch


class TupleArg(NamedTuple):
    """A tuple, a record, or an object's attributes. Its values are those of its items."""

    items: tuple[Arg, ...]
    fields: tuple[str, ...] | None
    cls: type | None = None  # None for a plain tuple and for a record

    @property
    def is_object(self) -> bool:
        return self.cls is not None and not issubclass(self.cls, tuple | list)

    def labels(self, name: str) -> list[str]:
        """What to call its items in messages."""
        return [f"{name}.{field}" for field in self.fields or ()] or [
            f"{name}[{n}]" for n in range(len(self.items))
        ]


class ConstArg:
    """A value that is compiled in. It has no values."""

    __slots__ = ("_key", "value")  # pickles hold these names

    def __init__(self, value: object) -> None:
        self.value = value
        self._key = constant_key(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConstArg) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"Const[{getattr(self.value, '__name__', None) or repr(self.value)}]"


_EXACT = frozenset([bool, int, str, bytes, type(None), type(...), type(NotImplemented)])
_INEXACT = frozenset([float, complex, range, np.longlong, np.ulonglong, *(dtype.type for dtype in NUMBERS)])


def is_value(thing: object) -> bool:
    """Whether it is of a built-in class, cannot change, and holds no other object."""
    return type(thing) in _EXACT or type(thing) in _INEXACT or isinstance(thing, np.dtype)


def constant_key(value: object) -> object:
    """Equal for constants that compile alike. Python's `==` confuses 1, 1.0 and True, and ±0."""
    kind = type(value)
    if kind is FunctionType:
        return id(value)
    if kind in _EXACT or isinstance(value, np.dtype):
        return kind, value
    if kind in _INEXACT:
        return kind, repr(value), type(value) is float and math.copysign(1, value)
    if isinstance(value, tuple):
        return kind, *map(constant_key, tuple.__iter__(value))
    if type(value) is slice:
        return kind, *map(constant_key, (value.start, value.stop, value.step))
    if type(value) is frozenset:
        return kind, frozenset(map(constant_key, value))
    return (id(value.__func__), constant_key(value.__self__)) if type(value) is MethodType else id(value)


Arg = ScalarArg | ArrayArg | LocalArg | TupleArg | ConstArg


class Leaf(NamedTuple):
    """An argument, or a part of one, that is no tuple."""

    name: str  # for messages, such as "state.mass"
    type: Arg
    position: int  # of its first value


def rebuild(
    args: Sequence[Arg],
    leaf: Callable[[Leaf], T],
    branch: Callable[[TupleArg, tuple[T, ...]], T],
    names: Sequence[str] = (),
    start: int = 0,
) -> tuple[T, ...]:
    """Make something of each argument, from its leaves up."""
    positions = itertools.accumulate(map(value_count, args), initial=start)
    return tuple(
        branch(arg, rebuild(arg.items, leaf, branch, arg.labels(name), position))
        if isinstance(arg, TupleArg)
        else leaf(Leaf(name, arg, position))
        for arg, name, position in zip(args, names or itertools.repeat(""), positions, strict=False)
    )


def leaves(args: Sequence[Arg], names: Sequence[str] = ()) -> list[Leaf]:
    found: list[Leaf] = []
    rebuild(args, found.append, lambda *_: None, names)
    return found


def value_count(arg: Arg) -> int:
    """How many numbers a launch supplies for `arg`. The kernel takes only those that it uses."""
    if isinstance(arg, ScalarArg):
        return 2 if arg.dtype.kind == "c" else 1
    if isinstance(arg, ArrayArg):
        return 1 + 2 * arg.ndim
    if isinstance(arg, LocalArg):
        return 1 + arg.ndim
    return sum(map(value_count, arg.items)) if isinstance(arg, TupleArg) else 0


def describe(arg: Arg) -> str:
    """For people to read."""
    if isinstance(arg, ScalarArg):
        return type(arg.dtype.type(0).item()).__name__ if arg.python else str(arg.dtype)
    if isinstance(arg, ArrayArg):
        layout = {"C": "", "R": " with gaps between rows", "A": " strided"}[arg.layout]
        return f"{arg.dtype}[{', '.join(':' * arg.ndim)}]{layout}"
    if isinstance(arg, LocalArg):
        return f"local {arg.dtype}[{', '.join(map(str, arg.shape or ':' * arg.ndim))}]"
    if isinstance(arg, TupleArg) and arg.cls and arg.is_object:
        pairs = zip(arg.fields or (), map(describe, arg.items), strict=True)
        return f"{arg.cls.__name__}({', '.join(f'{name}: {kind}' for name, kind in pairs)})"
    return f"({', '.join(map(describe, arg.items))})" if isinstance(arg, TupleArg) else repr(arg)


class Options(NamedTuple):
    """The options of `@kernel`."""

    check: bool = False
    #: Whether all fast-math flags are on.
    fastmath: bool = False
    wraparound: bool = True
    real: str | None = None
    sub_group_size: int | None = None
    #: Those that are on, if only some are.
    fastmath_flags: tuple[str, ...] = ()
    #: Whether integers widen throughout, as they do in an `@njit` helper.
    numba_integers: bool = False
    #: Whether the first parameter is the work-item.
    takes_item: bool = True
    #: Whether it may have variants only for speed. `dpjit` and ufuncs compile nothing for new sizes.
    speculates: bool = True

    def allows(self, flag: str) -> bool:
        """Whether one of LLVM's fast-math flags is on."""
        return self.fastmath or flag in self.fastmath_flags


#: In bytes. It lets one instruction of a GPU load several elements.
VECTOR_ALIGNMENT = 16


class Traits(NamedTuple):
    """What the device, and the sizes of a launch's arrays, decide about the code."""

    target: str
    fp64: bool
    #: Indices are computed in 32 bits, as no array argument reaches `NARROW_SPAN`.
    narrow: bool = False
    #: An item that would wait on a pipe saves its state and ends, to be launched again.
    suspends: bool = False
    #: Arguments share memory, where the usual image takes them to be `apart`.
    overlapping: bool = False
    #: The device runs the Python function itself, and the compiler only checks it.
    interpreted: bool = False
    #: The code will not run on Intel's CPU runtime, whose workarounds can mislead another compiler.
    skips_cpu_workarounds: bool = False


class Signature(NamedTuple):
    ndim: int
    grouped: bool  # launched over an NdRange
    local_size: tuple[int, ...] | None  # compiled in, if not None
    takes_item: bool
    args: tuple[Arg, ...]

    def describe(self, names: tuple[str, ...]) -> str:
        """`names` are those of all the function's parameters."""
        groups = f" in groups of {self.local_size or 'any size'}" if self.grouped else ""
        pairs = zip(names[self.takes_item :], map(describe, self.args), strict=True)
        return f"[{self.ndim}-D{groups}]({', '.join(f'{name}: {kind}' for name, kind in pairs)})"

    def float_bits(self) -> int:
        """The widest float among the arrays and NumPy scalars."""
        typed = [
            leaf.dtype
            for _, leaf, _ in leaves(self.args)
            if isinstance(leaf, ArrayArg | LocalArg) or (isinstance(leaf, ScalarArg) and not leaf.python)
        ]
        return max(map(float_bits, typed), default=0)
