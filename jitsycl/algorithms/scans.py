"""Prefix scans, and stream compaction on top of them.

A scan reduces each chunk, scans those totals, and then scans each chunk from its total. No
work-group ever waits for another, so it needs no promise of forward progress.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from jitsycl.algorithms import common, operations, reductions
from jitsycl.errors import InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang import groups
from jitsycl.lang.atomics import group_barrier
from jitsycl.lang.memory import Const, LocalAccessor
from jitsycl.lang.ranges import NdRange
from jitsycl.runtime import transfer
from jitsycl.runtime.array import Array

#: Elements that an item scans alone in a tile. An odd number spreads them over local memory's banks.
_RUN = 7


@kernel(wraparound=False)
def _scan_serially(item: Any, x: Any, out: Any, before: Any, size: int, combine: Any) -> None:
    chunk = item.get_global_id(0)
    total = out.dtype.type(x[chunk * size])
    if chunk:
        total = combine(before[chunk - 1], total)
    out[chunk * size] = total
    for i in range(chunk * size + 1, min(len(x), (chunk + 1) * size)):
        total = combine(total, out.dtype.type(x[i]))
        out[i] = total


@kernel(wraparound=False)
def _scan_in_tiles(item: Any, x: Any, out: Any, before: Any, size: int, combine: Any, lanes: Const) -> None:
    group, lane = item.get_group(), item.get_local_id(0)
    chunk, tile = group.get_group_id(0), LocalAccessor(lanes * _RUN, out.dtype)
    ends, stop = LocalAccessor(lanes, out.dtype), min(len(x), (chunk + 1) * size)
    carry = before[chunk - 1] if chunk else out.dtype.type(x[0])
    for start in range(chunk * size, stop, lanes * _RUN):
        for k in range(_RUN):  # past the end, copies of the last element do no harm
            tile[k * lanes + lane] = x[min(start + k * lanes + lane, stop - 1)]
        group_barrier(group)
        own = tile[lane * _RUN :]
        if lane == 0 and start:
            own[0] = combine(carry, own[0])
        total = own[0]
        for k in range(1, _RUN):
            total = combine(total, own[k])
        ends[lane] = groups.inclusive_scan_over_group(group, out.dtype.type(total), combine)
        group_barrier(group)
        running = combine(ends[lane - 1], own[0]) if lane else own[0]
        own[0] = running
        for k in range(1, _RUN):
            running = combine(running, own[k])
            own[k] = running
        group_barrier(group)
        carry = tile[lanes * _RUN - 1]
        for k in range(_RUN):
            if start + k * lanes + lane < stop:
                out[start + k * lanes + lane] = tile[k * lanes + lane]
        group_barrier(group)


def inclusive(x: Array, out: Array, combine: Any, commutes: bool) -> None:
    cut = common.chunks(x, cpu_lanes=16, least_each=2 * _RUN)
    before = out
    if cut.count > 1:
        (totals,) = reductions.chunk_totals((x,), [out.dtype], cut, reductions.element, combine, commutes)
        before = common.beside(x, cut.count, out.dtype)
        inclusive(totals, before, combine, commutes)
    if common.on_cpu(x):
        _scan_serially[NdRange(cut.count, 1)](x, out, before, cut.size, combine)
    else:
        _scan_in_tiles[cut.space](x, out, before, cut.size, combine, cut.lanes)


def scan(
    values: Any, op: Any = "add", *, exclusive: bool = False, init: Any = None, dtype: Any = None
) -> Array:
    """Running results of an associative function or a named operation, over the flattened array.

    `init` goes in front of the elements. An exclusive scan starts with it, or with the identity of a
    named operation or a ufunc, and leaves out the last element.
    """
    x, exclusive = common.flat(values), bool(exclusive)
    operation = operations.resolve(op, x, init, dtype)
    combine, result, init = operation
    if exclusive and init is None and operation.neutral is None:
        raise InvalidValueError("an exclusive scan with this function needs a first value: pass init=")
    out = common.beside(x, x.size + (init is not None), result)
    if init is not None:
        transfer.fill_async(out[:1], init)
        if x.size:
            _convert[x.size](x, out[1:])
        inclusive(out.copy(), out, combine, operation.commutes)
        return out[:-1] if exclusive else out[1:]
    if exclusive and x.size:
        transfer.fill_async(out[:1], operation.neutral)
    if x.size > exclusive:
        inclusive(x[: x.size - exclusive], out[int(exclusive) :], combine, operation.commutes)
    return out


@kernel
def _convert(item: Any, x: Any, out: Any) -> None:
    out[item.get_id(0)] = x[item.get_id(0)]


@kernel(wraparound=False)
def _compact_runs(item: Any, x: Any, tested: Any, keep: Any, run: int, counts: Any, out: Any) -> None:
    """With no `out`, count what each run keeps. Otherwise `counts` has the running totals."""
    number = item.get_global_id(0)
    if number * run < len(x):
        position = counts[number - 1] if out is not None and number else 0
        for i in range(number * run, min(len(x), (number + 1) * run)):
            if keep(tested[i]):
                if out is not None:
                    out[position] = x[i]
                position += 1
        if out is None:
            counts[number] = position


def runs(x: Array, gpu_run: int) -> tuple[int, int, NdRange]:
    """Consecutive elements for each item, how many items that takes, and a range that covers them."""
    run, lanes = (
        (common.chunks(x, cpu_lanes=1).size, 1) if common.on_cpu(x) else (gpu_run, common.group_size(x))
    )
    count = -(-x.size // run)
    return run, count, NdRange(-(-count // lanes) * lanes, lanes)


def compact(values: Any, keep: Any) -> Array:
    """The elements, in order, for which `keep` is true. It is a function of an element, or a mask."""
    x = common.flat(values)
    tested, test = (x, keep) if callable(keep) else (common.flat(keep, x), bool)
    if tested.size != x.size:
        raise InvalidValueError(f"expected a mask of {x.size} elements, got {tested.size}")
    if not x.size:
        return common.beside(x, 0, x.dtype)
    run, count, space = runs(x, gpu_run=8)
    counts = common.beside(x, count, np.int64)
    _compact_runs[space](x, tested, test, run, counts, None)
    ends = scan(counts)
    out = common.beside(x, int(ends[-1]), x.dtype)
    _compact_runs[space](x, tested, test, run, ends, out)
    return out
