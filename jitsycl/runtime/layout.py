"""What follows from an array's dtype, shape and strides. It is worked out once, as a launch needs it all."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi.signature import INDEX_LIMIT, NARROW_SPAN, ArrayArg
from jitsycl.lang import dtypes

WIDEST_ALIGNMENT = 16
Sizes = tuple[int, ...]


class Layout(NamedTuple):
    strides: Sizes
    is_contiguous: bool
    #: Whether 32-bit offsets reach all of it.
    is_narrow: bool
    #: Its type in a launch, or None if a kernel cannot take it, and the words after its address.
    argument: ArrayArg | None
    words: Sizes
    #: Keys that are quick to hash: for all that a launch checks, and for that with the words.
    kind: str
    key: str


def contiguous_strides(shape: Sizes, itemsize: int) -> Sizes:
    return tuple(itemsize * math.prod(max(1, n) for n in shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache(maxsize=1024)
def layout_of(
    dtype: np.dtype[Any], shape: Sizes, strides: Sizes | None, skew: int, read_only: bool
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
    words = (*shape, *(step // itemsize for step in steps))
    kind = sys.intern(f"{argument}{read_only}{is_narrow}")
    return Layout(strides, is_contiguous, is_narrow, argument, words, kind, f"{kind}{words}")
