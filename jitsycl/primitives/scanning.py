"""Prefix scans along one axis.

Where there are too few lines to keep the device busy, each is cut into chunks. A scan then reduces each
chunk, scans those totals, and scans each chunk from its total. No work-group ever waits for another, so it
needs no promise of forward progress.

The kernels take arrays of shape (outer, length, inner), and scan the middle axis. With `totals`, they write
only each chunk's last result, to `out[:, chunk]`. Otherwise `before[:, chunk - 1]` is what a chunk starts
from.
"""

from typing import Any

import numpy as np

from jitsycl.kernels.kernel import Kernel, kernel
from jitsycl.lang import groups
from jitsycl.lang.atomics import group_barrier
from jitsycl.lang.memory import Const, LocalAccessor
from jitsycl.lang.ranges import NdRange
from jitsycl.primitives import cutting, lines, reducing
from jitsycl.primitives.reducing import Combine
from jitsycl.primitives.replaying import Steps, Views, replayed
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, queue_for

#: Elements that an item scans alone in a tile. An odd number spreads them over local memory's banks.
_RUN = 7
#: For long lines of elements of up to 4 bytes: a longer run, in a narrower group, whose barriers cost less.
_LONG_RUN, _NARROW = 15, 128
#: Tiles in a chunk of a long line. With more, too few groups are left to keep the device busy to the end.
#: A line of only this many is one chunk, as it takes less time than the two launches that chunks add.
_TILES = 8
#: A GPU's item scans a row up to this long alone, as it spans few cache lines. Rows of a few tiles of this
#: width get groups of this width.
_SHORT = 32
#: A CPU's item takes up to this many columns, so that the row before is still in its cache.
_COLUMNS = 1024
#: Fewer elements than this are not worth a work-group on a CPU.
_LEAST_ON_CPU = 2**14
#: Beyond this many items or groups, each takes several pieces, as a range's size is limited.
_MOST_PIECES = 2**22


@kernel(wraparound=False)
def _scan_serially(
    item: Any, x: Any, out: Any, before: Any, size: int, combine: Any, totals: Const, each: int
) -> None:
    """An item takes `each` chunks. Neighbouring items take neighbouring columns."""
    outer, length, inner = x.shape
    chunks, first = (length + size - 1) // size, item.get_global_id(0) * each
    row, chunk, column = first // (inner * chunks), first // inner % chunks, first % inner
    for _ in range(min(each, outer * chunks * inner - first)):
        total = out.dtype.type(x[row, chunk * size, column])
        if not totals:
            if chunk:
                total = combine(before[row, chunk - 1, column], total)
            out[row, chunk * size, column] = total
        for i in range(chunk * size + 1, min(length, (chunk + 1) * size)):
            total = combine(total, out.dtype.type(x[row, i, column]))
            if not totals:
                out[row, i, column] = total
        if totals:
            out[row, chunk, column] = total
        # Counting spares a short row the divisions.
        column += 1
        if column == inner:
            column, chunk = 0, chunk + 1
            if chunk == chunks:
                chunk, row = 0, row + 1


@kernel(wraparound=False)
def _scan_columns(
    item: Any, x: Any, out: Any, before: Any, size: int, combine: Any, totals: Const, each: int
) -> None:
    """An item takes `each` chunks of many columns, and goes through them in the order of memory."""
    outer, length, inner = x.shape
    chunks, bands = (length + size - 1) // size, (inner + _COLUMNS - 1) // _COLUMNS
    first = item.get_global_id(0) * each
    for piece in range(first, min(first + each, outer * chunks * bands)):
        row, chunk, left = piece // (bands * chunks), piece // bands % chunks, piece % bands * _COLUMNS
        start, right = chunk * size, min(inner, left + _COLUMNS)
        for column in range(left, right):
            total = out.dtype.type(x[row, start, column])
            if not totals and chunk:
                total = combine(before[row, chunk - 1, column], total)
            out[row, chunk if totals else start, column] = total
        for i in range(start + 1, min(length, start + size)):
            last, this = (chunk, chunk) if totals else (i - 1, i)
            for column in range(left, right):
                out[row, this, column] = combine(out[row, last, column], out.dtype.type(x[row, i, column]))


@kernel(wraparound=False)
def _scan_in_tiles(
    item: Any, x: Any, out: Any, before: Any, size: int, combine: Any, totals: Const, tiling: Const
) -> None:
    """A group takes a chunk of a row. The total of a row's last chunk is wrong, and nothing needs it."""
    group, member, length = item.get_group(), item.get_local_id(0), x.shape[1]
    # From the end, which the reduction has just left in the cache.
    number, (width, run) = group.get_group_range(0) - 1 - group.get_group_id(0), tiling
    row, chunk = divmod(number, (length + size - 1) // size)
    tile, ends = LocalAccessor(width * run, out.dtype), LocalAccessor(width, out.dtype)
    stop, carry = min(length, (chunk + 1) * size), out.dtype.type(x[row, chunk * size, 0])
    if not totals and chunk:
        carry = before[row, chunk - 1, 0]
    for start in range(chunk * size, stop, width * run):
        for k in range(run):  # past the end, copies of the last element do no harm
            tile[k * width + member] = x[row, min(start + k * width + member, stop - 1), 0]
        group_barrier(group)
        own = tile[member * run :]
        if member == 0 and start > (chunk * size if totals else 0):
            own[0] = combine(carry, own[0])
        total = own[0]
        for k in range(1, run):
            total = combine(total, own[k])
        ends[member] = groups.inclusive_scan_over_group(group, out.dtype.type(total), combine)
        group_barrier(group)
        if totals:
            carry = ends[width - 1]
        else:
            running = combine(ends[member - 1], own[0]) if member else own[0]
            own[0] = running
            for k in range(1, run):
                running = combine(running, own[k])
                own[k] = running
            group_barrier(group)
            carry = tile[width * run - 1]
            for k in range(run):
                if start + k * width + member < stop:
                    out[row, start + k * width + member, 0] = tile[k * width + member]
        group_barrier(group)
    if totals and member == 0:
        out[row, chunk, 0] = carry


#: The elements in a chunk, one of the kernels, its range and its last argument.
_Plan = tuple[int, Kernel, NdRange, object]


def _chunk_size(length: int, lines: int, wanted: int, unit: int) -> int:
    """A multiple of `unit` that cuts the lines into about `wanted` chunks, if they are not that many."""
    return -(-length // (max(1, wanted // lines) * unit)) * unit


def _plan_for_cpu(device: Device, outer: int, length: int, inner: int) -> _Plan:
    count, across = outer * -(-inner // _COLUMNS), min(inner, _COLUMNS)
    # Chunks cost a second reading of everything, so they are only for cores that would be idle.
    wanted = cutting.busy_groups(device) if count < device.info.max_compute_units else 1
    size = _chunk_size(length, count, wanted, -(-_LEAST_ON_CPU // across))
    pieces = count * -(-length // size)
    each = max(_LEAST_ON_CPU // (min(size, length) * across), pieces // cutting.busy_groups(device), 1)
    chosen = _scan_serially if inner == 1 else _scan_columns
    return size, chosen, cutting.covering(device, -(-pieces // each)), each


def _plan_for_gpu(device: Device, outer: int, length: int, inner: int, itemsize: int) -> _Plan:
    width, wanted = cutting.group_size(device), cutting.busy_groups(device)
    if inner == 1 and length > _SHORT and outer <= _MOST_PIECES:
        width, run = min(width, _SHORT) if outer > 1 and length <= 4 * _SHORT * _RUN else width, _RUN
        if length <= _TILES * run * width:
            size = length
        elif outer * length < wanted * _TILES * run * width:
            size = _chunk_size(length, outer, wanted, 2 * run * width)
        else:
            width, run = min(width, _NARROW), _LONG_RUN if itemsize <= 4 else _RUN
            size = _chunk_size(length, outer, wanted if outer > 1 else _MOST_PIECES, _TILES * run * width)
        return (
            size,
            _scan_in_tiles,
            cutting.Chunks(outer * -(-length // size), width, size).space,
            (width, run),
        )
    size = _chunk_size(length, outer * inner, wanted * width, _SHORT)
    pieces = outer * inner * -(-length // size)
    each = -(-pieces // (_MOST_PIECES * width))
    return size, _scan_serially, cutting.covering(device, -(-pieces // each)), each


def _scan(steps: Steps, x: View, out: View, combine: Combine, commutes: bool) -> None:
    """Both have three axes."""
    (outer, length, inner), device, before = x.shape, steps.device, out
    on_cpu = cutting.takes_long_runs(device)
    size, chosen, space, last = (
        _plan_for_cpu(device, *x.shape)
        if on_cpu
        else _plan_for_gpu(device, outer, length, inner, out.dtype.itemsize)
    )
    if length > size:
        shape = outer, -(-length // size), inner
        if outer == inner == 1:  # a reduction is quicker, as it may use vectors and any order
            width = cutting.VECTOR_WIDTH if on_cpu else space.local_range[0]
            cut, line = (
                cutting.Chunks(shape[1], width, size),
                x.at(x.address, x.dtype, (length,), x.strides[1:2]),
            )
            (totals,) = reducing.chunk_totals(
                steps, (line,), [out.dtype], cut, reducing.element, combine, commutes
            )
            totals = totals.at(totals.address, totals.dtype, shape)
        else:
            totals = steps.allocate(shape, out.dtype)
            steps.launch(chosen, space, x, totals, totals, size, combine, True, last)
        before = steps.allocate(shape, out.dtype)
        _scan(steps, totals, before, combine, commutes)
    steps.launch(chosen, space, x, out, before, size, combine, False, last)


@replayed
def _scan_lines(steps: Steps, arrays: Views, combine: Combine, commutes: bool) -> None:
    _scan(steps, arrays[0], arrays[1], combine, commutes)


def scan_line(steps: Steps, x: View, dtype: np.dtype, combine: Combine, commutes: bool) -> View:
    """A new 1-D array with the scan of one that is contiguous, and not empty."""
    out = steps.allocate((x.size,), dtype)
    source, target = (view.at(view.address, view.dtype, (1, x.size, 1)) for view in (x, out))
    _scan(steps, source, target, combine, commutes)
    return out


def scan_along(x: View, out: View, axis: int, combine: Combine, commutes: bool) -> None:
    """Start an inclusive scan of `x` along `axis`, with its elements converted to `out.dtype`.

    `x` has any strides, and may overlap `out`, which is contiguous and has its shape.
    """
    queue = queue_for([x, out], None)
    if not x.size:
        return
    if x.may_overlap(out):
        x = copies.packed_copy(x, "device", queue)
    shape = lines.around(x.shape, axis)
    _scan_lines(
        queue, (lines.reshaped(x, shape, queue), out.at(out.address, out.dtype, shape)), combine, commutes
    )
