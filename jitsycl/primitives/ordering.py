"""Stable sorts of many lines: short ones by counting, and long ones by `radix_sort` or `sample_sort`."""

from typing import Any

import numpy as np

from jitsycl.kernels.kernel import kernel
from jitsycl.primitives import cutting, radix_sort, sample_sort
from jitsycl.primitives.keys import move, ordered
from jitsycl.runtime.view import View, queue_for, viewed

#: Up to this length, comparing each key with all of its line costs less than the digits' counters do.
_SHORT = 128
#: In one radix sort. However short a line is, it takes a work-group and 2 KiB of counters.
_MOST_LINES = 1 << 16


@kernel(wraparound=False)
def _place_by_rank(item: Any, source: Any, target: Any, length: int, first: int, unsigned: Any) -> None:
    i, keys = first + item.get_id(0), source[0]
    start, own, rank = i - i % length, ordered(keys[i], unsigned), np.int32(0)
    for k in range(length):
        other = ordered(keys[start + k], unsigned)
        rank += np.int32((other < own) | ((other == own) & (start + k < i)))
    move(source, i, start, target, start + rank)


def _part(views: tuple[View, ...], start: int, length: int) -> tuple[View, ...]:
    return tuple(viewed(view, lambda array: array[start : start + length]) for view in views)


def sort_lines(source: tuple[View, ...], target: tuple[View, ...], length: int) -> None:
    """Start sorting each `length` consecutive keys of `source[0]` into `target[0]`.

    All are 1-D, and no target overlaps another array. A second target gets the elements of the second
    source or, if there is none, the place that each key had in its line.
    """
    queue, keys = queue_for([*source, *target], None), source[0]
    unsigned = np.dtype(f"u{keys.dtype.itemsize}").type
    if length <= _SHORT:
        for first, count in cutting.launches(keys.size):
            _place_by_rank[count].on(queue)(source, target, length, first, unsigned)
    elif cutting.takes_long_runs(queue.device) and length in sample_sort.LENGTHS and keys.dtype.itemsize >= 4:
        for start in range(0, keys.size, length):
            sample_sort.sort(_part(source, start, length), _part(target, start, length), unsigned, queue)
    else:
        for start in range(0, keys.size, most := _MOST_LINES * length):
            radix_sort.sort(_part(source, start, most), _part(target, start, most), length, unsigned, queue)


@kernel(wraparound=False)
def _take_rows(item: Any, rows: Any, order: Any, out: Any, length: int, first: int) -> None:
    i, column = first + item.get_id(0), item.get_id(1)
    out[i, column] = rows[i - i % length + order[i], column]


def take_rows(rows: View, order: View, out: View, length: int) -> None:
    """Start copying a matrix's rows to `out`, in the `order` that `sort_lines` found for each `length`."""
    if out.size:
        for first, count in cutting.launches(*out.shape):
            _take_rows[count, out.shape[1]](rows, order, out, length, first)
