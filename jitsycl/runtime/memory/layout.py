"""What follows from an array's dtype, shape and strides. It is worked out once, as a launch needs it all."""

import functools
import math
import sys
from typing import NamedTuple

import numpy as np

from jitsycl.abi.signature import INDEX_LIMIT, NARROW_SPAN, ArrayArg
from jitsycl.lang import dtypes
from jitsycl.lang.dtypes import Shape

WIDEST_ALIGNMENT = 16


class Layout(NamedTuple):
    strides: Shape
    size: int
    is_contiguous: bool
    #: Whether 32-bit offsets reach all of it.
    is_narrow: bool
    #: Its type in a launch, or None if a kernel cannot take it, and the values after its address.
    argument: ArrayArg | None
    values: Shape
    #: Equal for arrays that a launch checks alike, and quick to hash.
    kind: str


def contiguous_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(itemsize * math.prod(max(1, n) for n in shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=1024)
def layout_of(
    dtype: np.dtype, shape: Shape, strides: Shape | None, skew: int, read_only: bool, usm: str
) -> Layout:
    """`skew` is the address modulo `WIDEST_ALIGNMENT`."""
    itemsize, is_empty = dtype.itemsize, 0 in shape
    packed = contiguous_strides(shape, itemsize)
    strides = packed if strides is None else strides
    is_contiguous = is_empty or all(n == 1 or a == b for n, a, b in zip(shape, strides, packed, strict=True))
    steps = [stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
    order = "C" if is_contiguous else "R" if steps[-1] == itemsize else "A"
    argument: ArrayArg | None = ArrayArg(dtype, len(shape), order, max(shape, default=0) >= INDEX_LIMIT)
    if not is_empty and (skew % dtypes.alignment(dtype) or any(step % itemsize for step in steps)):
        argument = None
    span = itemsize + sum((size - 1) * abs(step) for size, step in zip(shape, steps, strict=True))
    is_narrow = span < NARROW_SPAN and max(shape, default=0) < INDEX_LIMIT
    values = (*shape, *(step // itemsize for step in steps))
    kind = sys.intern(f"{argument}{read_only}{is_narrow}{usm}")
    return Layout(strides, math.prod(shape), is_contiguous, is_narrow, argument, values, kind)
