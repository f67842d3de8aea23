"""Prefix scans, and stream compaction on top of them.

A scan reduces each chunk, scans those totals, and then scans each chunk from its total. No
work-group ever waits for another, so it needs no promise of forward progress.
"""

from typing import Any

import numpy as np

from jitsycl.algorithms import common, operations, reductions
from jitsycl.algorithms.operations import Combine
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang import groups
from jitsycl.lang.atomics import group_barrier
from jitsycl.lang.dtypes import ArrayLike, DTypeLike
from jitsycl.lang.memory import Const, LocalAccessor
from jitsycl.lang.ranges import NdRange
from jitsycl.runtime.transfers.fills import fill_async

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
def _scan_in_tiles(item: Any, x: Any, out: Any, before: Any, size: int, combine: Any, width: Const) -> None:
    group, member = item.get_group(), item.get_local_id(0)
    chunk, tile = group.get_group_id(0), LocalAccessor(width * _RUN, out.dtype)
    ends, stop = LocalAccessor(width, out.dtype), min(len(x), (chunk + 1) * size)
    carry = before[chunk - 1] if chunk else out.dtype.type(x[0])
    for start in range(chunk * size, stop, width * _RUN):
        for k in range(_RUN):  # past the end, copies of the last element do no harm
            tile[k * width + member] = x[min(start + k * width + member, stop - 1)]
        group_barrier(group)
        own = tile[member * _RUN :]
        if member == 0 and start:
            own[0] = combine(carry, own[0])
        total = own[0]
        for k in range(1, _RUN):
            total = combine(total, own[k])
        ends[member] = groups.inclusive_scan_over_group(group, out.dtype.type(total), combine)
        group_barrier(group)
        running = combine(ends[member - 1], own[0]) if member else own[0]
        own[0] = running
        for k in range(1, _RUN):
            running = combine(running, own[k])
            own[k] = running
        group_barrier(group)
        carry = tile[width * _RUN - 1]
        for k in range(_RUN):
            if start + k * width + member < stop:
                out[start + k * width + member] = tile[k * width + member]
        group_barrier(group)


def inclusive(x: Array, out: Array, combine: Combine, commutes: bool) -> None:
    cut = common.chunks(x, vector_width=16, least_each=2 * _RUN)
    before = out
    if cut.count > 1:
        (totals,) = reductions.chunk_totals((x,), [out.dtype], cut, reductions.element, combine, commutes)
        before = common.beside(x, cut.count, out.dtype)
        inclusive(totals, before, combine, commutes)
    if common.takes_long_runs(x):
        _scan_serially[NdRange(cut.count, 1)](x, out, before, cut.size, combine)
    else:
        _scan_in_tiles[cut.space](x, out, before, cut.size, combine, cut.width)


def scan(
    values: ArrayLike,
    op: str | Combine = "add",
    *,
    exclusive: bool = False,
    init: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Compute running results over an array, as `np.cumsum` does for sums.

    Args:
        values: Any array or list. It is flattened.
        op: "add", "mul", "min", "max", "and", "or", "xor", a NumPy ufunc, or an associative function of two
            values that a kernel can call.
        exclusive: Whether each result leaves its own element out. The first is then `init`, or the identity.
        init: A value that goes in front of the elements.
        dtype: The type to work in. By default NumPy's, so sums of bools and small integers have 64 bits.

    Returns:
        A 1-D `Array` of the same size.

    Raises:
        InvalidValueError: `op` is known not to be associative, or is a function of yours in an exclusive
            scan with no `init`.

    Example:
        >>> js.algorithms.scan([3, 1, 4], exclusive=True).tolist()
        [0, 3, 4]
    """
    x, exclusive = common.flat(values), bool(exclusive)
    operation = operations.resolve(op, x, init, dtype)
    combine, result, init = operation
    if exclusive and init is None and operation.neutral is None:
        raise InvalidValueError("an exclusive scan with this function needs a first value: pass init=")
    out = common.beside(x, x.size + (init is not None), result)
    if init is not None:
        fill_async(out[:1], init)
        if x.size:
            _convert[x.size](x, out[1:])
        inclusive(out.copy(), out, combine, operation.commutes)
        return out[:-1] if exclusive else out[1:]
    if exclusive and x.size:
        fill_async(out[:1], operation.neutral)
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
    run, width = (
        (common.chunks(x, vector_width=1).size, 1)
        if common.takes_long_runs(x)
        else (gpu_run, common.group_size(x))
    )
    count = -(-x.size // run)
    return run, count, NdRange(-(-count // width) * width, width)


def compact(values: ArrayLike, keep: Combine | ArrayLike) -> Array:
    """Keep some of the elements of an array, as `a[mask]` does.

    Args:
        values: Any array or list. It is flattened.
        keep: A mask of the same size, or a function of one element that a kernel can call.

    Returns:
        A 1-D `Array` of those for which `keep` is true, in their order.

    Raises:
        InvalidValueError: The mask has another size.

    Example:
        >>> js.algorithms.compact([3, -1, 4], lambda x: x > 0).tolist()
        [3, 4]
    """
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
