"""Visits an array's elements, and makes the small arrays that hold results."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils

from jitsycl.compiler.core.control import hint_loop
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.extents import Extent
from jitsycl.compiler.core.types import INT, REGISTERS
from jitsycl.compiler.core.values import Value, builder, compilation, frame, wrap
from jitsycl.compiler.rules import arrays, storage
from jitsycl.compiler.rules.conversion import as_int
from jitsycl.lang.memory import AddressSpace

#: What messages call an array that an operation has made.
SMALL = "a small array"
MAX_ELEMENTS = 1024
#: Up to this many elements are emitted one by one. Beyond it, a loop is quicker to emit.
_WRITTEN_OUT = 9
Index = Sequence[Value]


class Axis(NamedTuple):
    #: A constant wherever that is known. Typing may know less than lowering, so no type depends on it.
    size: Value
    extent: Extent


class Reader(NamedTuple):
    """An array, or an expression of arrays, whose shapes have been checked."""

    axes: Sequence[Axis]
    #: Emits the element at an index that is in range.
    at: Callable[[Index], Value]


def axis(size: Value, extent: Extent) -> Axis:
    known = compilation().known(extent)
    return Axis(size if known is None else wrap(known), extent)


def fixed(*shape: int) -> list[Axis]:
    return [Axis(wrap(count), count) for count in shape]


def axes_of(array: Value, speculates: bool = True) -> list[Axis]:
    for extent in array.type.extents if speculates else ():
        compilation().compile_in_if_short(extent)
    return list(map(axis, arrays.shape_of(array), array.type.extents))


def times(a: Value, b: Value) -> Value:
    return a * b if a.is_constant and b.is_constant else arrays.product(a, b)


def size_of(axes: Sequence[Axis]) -> Value:
    return functools.reduce(times, (each.size for each in axes), wrap(1))


def strides_of(array: Value) -> list[Value]:
    if not array.type.packed:
        return arrays.strides_of(array)
    axes = axes_of(array, speculates=False)
    return [size_of(axes[n + 1 :]) for n in range(len(axes))]


def offset_of(index: Index, strides: Sequence[Value]) -> Value:
    terms = list(map(times, index, strides))
    offset = as_int(sum(term.type.value for term in terms if term.is_constant))
    for term in terms:
        offset = offset if term.is_constant else Value(INT, builder().add(term.ir, offset.ir, flags=["nsw"]))
    return offset


def places(array: Value) -> Callable[[Index], Value]:
    """What gives the 0-D view of an element."""
    start, strides, type_ = arrays.address(array), strides_of(array), array.type.view(())
    return lambda index: arrays.make_array(
        type_, builder().gep(start, [offset_of(index, strides).ir], inbounds=True), ()
    )


def read(array: Value, speculates: bool = True) -> Reader:
    axes, place = axes_of(array, speculates), places(array)
    return Reader(axes, lambda index: arrays.load(place(index)))


def known_size(axes: Sequence[Axis]) -> float:
    """Infinite if only the running kernel can tell."""
    return math.prod(each.size.type.value if each.size.is_constant else math.inf for each in axes)


def each(axes: Sequence[Axis], body: Callable[[Index], Any], outer: Index = ()) -> None:
    """Emit `body` for every index, in C order."""
    if frame().scratch:
        body([Value(INT)] * len(axes))
    elif (count := known_size(axes)) <= _WRITTEN_OUT:
        for index in itertools.product(*(range(each.size.type.value) for each in axes)):
            body([*outer, *map(wrap, index)])
    else:
        with cgutils.for_range(builder(), as_int(axes[0].size).ir) as loop:
            each(axes[1:], body, [*outer, Value(INT, loop.index)])
            latch = builder().block
        if count <= REGISTERS:
            hint_loop(latch, ["llvm.loop.unroll.full"])
        else:
            compilation().has_loop = True


def each_lane(array: Value, along: int, body: Callable[[Index, Value], Any]) -> None:
    """`body` gets an index of the other axes, and the 1-D view there."""
    axes, strides, lane = axes_of(array), strides_of(array), arrays.axes_of(array)[along]
    del axes[along], strides[along]
    packed = array.type.packed and along == len(axes)
    each(axes, lambda index: body(index, arrays.view_at(array, offset_of(index, strides), [lane], packed)))


def _require_small(shape: Sequence[int]) -> None:
    if min(shape, default=0) < 0:
        raise Refusal(f"an array cannot have the shape {tuple(shape)}")
    if math.prod(shape) > MAX_ELEMENTS:
        raise Refusal(
            f"a kernel can keep an array of {MAX_ELEMENTS:,} elements, and this one is {tuple(shape)}",
            "Store or reduce the expression in the same statement, which takes any length.",
        )


def fresh(shape: Sequence[int], dtype: np.dtype, read_only: str = "") -> Value:
    _require_small(shape)
    origin = arrays.Origin("private", (id(frame().code), frame().offset), SMALL, read_only)
    return storage.allocate(AddressSpace.PRIVATE, tuple(shape), dtype, origin)


def filled(array: Value, element: Callable[[Index], Any]) -> Value:
    """Gives a fresh array its first contents."""
    place = places(array)
    each(fixed(*array.type.extents), lambda index: arrays.initialize(place(index), wrap(element(index))))
    return array


def indices(shape: Sequence[int]) -> list[Index]:
    _require_small(shape)
    return [list(map(wrap, index)) for index in np.ndindex(*shape)]


def normalized(axis: Value, ndim: int) -> int:
    """The number of the axis that an `axis` argument names."""
    number = axis.constant("an axis")
    if not isinstance(number, int | np.integer) or not -ndim <= number < ndim:
        raise Refusal(f"axis {number} is out of bounds for a {ndim}-D array")
    return int(number) % ndim
