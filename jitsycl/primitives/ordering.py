"""Stable sorts of many lines at once: short ones by counting, and long ones by radix or by `sample_sort`."""

from typing import Any

import numpy as np

from jitsycl.kernels.kernel import kernel
from jitsycl.lang.memory import Const, PrivateArray
from jitsycl.primitives import cutting, sample_sort
from jitsycl.primitives.keys import move, ordered
from jitsycl.primitives.scanning import scan_along
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.view import View, allocate, queue_for, viewed

#: Up to this length, comparing each key with all of its line costs less than the digits' counters do.
_SHORT = 128


@kernel(wraparound=False)
def _place_by_rank(item: Any, source: Any, target: Any, length: int, first: int, unsigned: Any) -> None:
    i, keys = first + item.get_id(0), source[0]
    start, own, rank = i - i % length, ordered(keys[i], unsigned), np.int32(0)
    for k in range(length):
        other = ordered(keys[start + k], unsigned)
        rank += np.int32((other < own) | ((other == own) & (start + k < i)))
    move(source, i, start, target, start + rank)


@kernel(wraparound=False)
def _radix_pass(
    item: Any, source: Any, target: Any, tables: Any, cut: Any, shift: int, bits: Const, unsigned: Any
) -> None:
    """With no `target`, count each run's digits. Otherwise move each key to its place."""
    (counts, ends), (length, run), keys = tables, cut, source[0]
    line, number = divmod(item.get_global_id(0), counts.shape[2])
    if line < len(counts):
        own, start = PrivateArray(1 << bits, counts.dtype), line * length
        for digit in range(1 << bits):
            own[digit] = 0 if target is None else ends[line, digit, number] - counts[line, digit, number]
        for i in range(start + number * run, start + min(length, (number + 1) * run)):
            digit = np.int32((ordered(keys[i], unsigned) >> unsigned(shift)) & ((1 << bits) - 1))  # type: ignore[assignment]
            place = own[digit]
            own[digit] += 1
            if target is not None:
                move(source, i, start, target, place)
        if target is None:
            for digit in range(1 << bits):
                counts[line, digit, number] = own[digit]


def _sort_by_radix(
    source: tuple[View, ...], target: tuple[View, ...], length: int, unsigned: type, queue: Queue
) -> None:
    keys, device = source[0], queue.device
    # A GPU item has few registers for its counters, so it takes smaller digits.
    bits, run = 8 if cutting.takes_long_runs(device) else 4, cutting.runs(device, keys.size, gpu_run=32)[0]
    # In this order, one running sum over all the counts gives each run's places in the whole array.
    shape = keys.size // length, 1 << bits, -(-length // run)
    index = np.dtype("u4" if keys.size < 2**32 else "u8")
    tables = tuple(allocate(shape, index, "device", queue) for _ in range(2))
    counts, ends = (table.at(table.address, index, (table.size,)) for table in tables)
    launch = _radix_pass[cutting.covering(device, shape[0] * shape[2])].on(queue)
    shifts = range(0, 8 * keys.dtype.itemsize, bits)
    spare = tuple(allocate(view.shape, view.dtype, "device", queue) for view in target if len(shifts) > 1)
    for done, shift in enumerate(shifts):
        launch(source[:1], None, tables, (length, run), shift, bits, unsigned)
        scan_along(counts, ends, 0, np.add, True)
        moved = target if (len(shifts) - done) % 2 else spare
        launch(source, moved, tables, (length, run), shift, bits, unsigned)
        source = moved


def _line(views: tuple[View, ...], start: int, length: int) -> tuple[View, ...]:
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
            sample_sort.sort(_line(source, start, length), _line(target, start, length), unsigned, queue)
    elif keys.size:
        _sort_by_radix(source, target, length, unsigned, queue)


@kernel(wraparound=False)
def _take_rows(item: Any, rows: Any, order: Any, out: Any, length: int, first: int) -> None:
    i, column = first + item.get_id(0), item.get_id(1)
    out[i, column] = rows[i - i % length + order[i], column]


def take_rows(rows: View, order: View, out: View, length: int) -> None:
    """Start copying a matrix's rows to `out`, in the `order` that `sort_lines` found for each `length`."""
    if out.size:
        for first, count in cutting.launches(*out.shape):
            _take_rows[count, out.shape[1]](rows, order, out, length, first)
