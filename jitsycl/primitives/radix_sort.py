"""A stable sort of many lines at once, one digit at a time from the lowest.

Each line is cut into chunks. For each digit, one launch counts every chunk's values of it, a scan of the
counts gives their places, and another launch moves the keys there. So no work-group waits for another.

On a CPU, or without sub-groups that suit, a chunk belongs to one item. Otherwise it belongs to a work-group,
which orders a tile at a time in local memory, so that neighbouring items write to neighbouring places. A
digit there has as many values as the group has items, and each item keeps the books for one.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitsycl.kernels.kernel import kernel
from jitsycl.lang import groups
from jitsycl.lang.atomics import AtomicRef, group_barrier
from jitsycl.lang.memory import Const, LocalAccessor, PrivateArray
from jitsycl.primitives import cutting
from jitsycl.primitives.keys import move, ordered
from jitsycl.primitives.scanning import scan_along
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.view import View, allocate

_RUN_BITS = 8
#: Of the keys that a GPU's item holds in its registers, for a long line and for a short one.
_HELD_BYTES, _FEW_KEYS = 64, 2
#: More tiles in a chunk make fewer counts. With fewer, groups that run together write closer together.
_MOST_TILES = 2


def _digit(key: Any, shift: Any, bits: int, unsigned: Any) -> Any:
    return np.uint32(ordered(key, unsigned) >> unsigned(shift & 8 * key.dtype.itemsize - 1)) & (1 << bits) - 1


def _chunk(number: int, counts: Any, length: int, size: int) -> tuple[int, int, int, int]:
    """Its line, its number there, its first key and how many it has."""
    line, chunk = divmod(number, counts.shape[2])
    return line, chunk, line * length + chunk * size, min(size, length - chunk * size)


@kernel(wraparound=False)
def _pass_in_runs(
    item: Any, source: Any, target: Any, tables: Any, cut: Any, shift: int, unsigned: Any
) -> None:
    """With no `target`, count. Otherwise move each key to its place."""
    (counts, ends), (length, size), keys = tables, cut, source[0]
    line, chunk, first, count = _chunk(item.get_global_id(0), counts, length, size)
    if line >= len(counts):
        return
    own = PrivateArray(1 << _RUN_BITS, counts.dtype)
    for digit in range(1 << _RUN_BITS):
        own[digit] = 0 if target is None else ends[line, digit, chunk] - counts[line, digit, chunk]
    for i in range(first, first + count):
        digit = _digit(keys[i], shift, _RUN_BITS, unsigned)
        place = own[digit]
        own[digit] += 1
        if target is not None:
            move(source, i, line * length, target, place)
    if target is None:
        for digit in range(1 << _RUN_BITS):
            counts[line, digit, chunk] = own[digit]


def _count_in_tiles(
    item: Any, keys: Any, counts: Any, cut: Any, shift: int, unsigned: Any, bits: Const, each: Const
) -> None:
    group, member, width = item.get_group(), item.get_local_id(0), 1 << bits
    line, chunk, first, count = _chunk(group.get_group_id(0), counts, cut[0], cut[1])
    tally, held = LocalAccessor(width, np.uint32), PrivateArray(each, keys.dtype)
    tally[member] = 0
    group_barrier(group)
    for start in range(0, count, each * width):
        left = np.int32(min(count - start, each * width) - member)
        for k in range(each):  # all the loads start before the first atomic
            held[k] = keys[first + start + member + k * width] if k * width < left else keys.dtype.type(0)
        for k in range(each):
            if k * width < left:
                AtomicRef(tally, _digit(held[k], shift, bits, unsigned)).fetch_add(np.uint32(1))
    group_barrier(group)
    counts[line, member, chunk] = tally[member]


def _rank(sub_group: Any, seen: Any, digit: Any, bits: int, lanes: int) -> Any:
    """How many keys with this digit the sub-group has had before this item's. `seen` counts them."""
    others = np.uint32(0)
    for bit in range(bits):
        is_clear = digit & np.uint32(1 << bit) == 0
        votes = np.uint32(groups.group_ballot(sub_group, is_clear))
        others |= ~votes if is_clear else votes
    peers = ~others & (1 << lanes) - 1
    ahead = peers & (np.uint32(1) << np.uint32(sub_group.get_local_id())) - 1
    earlier = seen[digit]
    group_barrier(sub_group)
    if not ahead:
        seen[digit] = earlier + np.uint32(peers.bit_count())
    group_barrier(sub_group)
    return earlier + np.uint32(ahead.bit_count())


def _move_in_tiles(
    item: Any,
    source: Any,
    target: Any,
    tables: Any,
    cut: Any,
    shift: int,
    unsigned: Any,
    largest: Any,
    bits: Const,
    each: Const,
    lanes: Const,
) -> None:
    """A sub-group ranks consecutive keys. A short tile is filled up with the `largest`, which stay last."""
    group, sub_group, member, width = item.get_group(), item.get_sub_group(), item.get_local_id(0), 1 << bits
    (counts, ends), keys, index = tables, source[0], tables[0].dtype.type
    line, chunk, first, count = _chunk(group.get_group_id(0), counts, cut[0], cut[1])
    seen, gaps = LocalAccessor((width // lanes, width), np.uint32), LocalAccessor(width, counts.dtype)
    tile = LocalAccessor(each * width, keys.dtype)
    origins = LocalAccessor(each * width if len(target) == 2 else 1, np.uint16)
    held, ranks = PrivateArray(each, keys.dtype), PrivateArray(each, np.uint32)
    own, place = seen[sub_group.get_group_id()], ends[line, member, chunk] - counts[line, member, chunk]
    mine = sub_group.get_group_id() * each * lanes + sub_group.get_local_id()
    for start in range(first, first + count, each * width):
        filled = np.int32(min(first + count - start, each * width))
        for k in range(each):
            held[k] = keys[start + mine + k * lanes] if k * lanes < filled - np.int32(mine) else largest
        for row in range(width // lanes):
            seen[row, member] = 0
        group_barrier(group)
        for k in range(each):
            ranks[k] = _rank(sub_group, own, _digit(held[k], shift, bits, unsigned), bits, lanes)
        group_barrier(group)

        # From how many of this item's digit each sub-group has, to where in the tile they start.
        total = np.uint32(0)
        for row in range(width // lanes):
            total += seen[row, member]
        position = groups.exclusive_scan_over_group(group, total)
        gaps[member] = place - index(position)
        place += index(total)
        for row in range(width // lanes):
            seen[row, member], position = position, position + seen[row, member]
        group_barrier(group)

        for k in range(each):
            slot = own[_digit(held[k], shift, bits, unsigned)] + ranks[k]
            tile[slot] = held[k]
            if len(target) == 2:
                origins[slot] = mine + k * lanes
        group_barrier(group)
        for k in range(each):
            key = tile[member + k * width]
            to = gaps[_digit(key, shift, bits, unsigned)] + index(member + k * width)
            if k * width < filled - np.int32(member):
                target[0][to] = key
                if len(target) == 2:
                    origin = start + origins[member + k * width]
                    target[1][to] = source[1][origin] if len(source) == 2 else origin - line * cut[0]


class _Plan(NamedTuple):
    bits: int
    #: In each line.
    chunks: int
    #: Both take the source, the tables and the shift. The second takes the target too.
    count_digits: Callable[..., object]
    move_keys: Callable[..., object]


def _plan_in_runs(queue: Queue, keys: View, length: int, unsigned: type) -> _Plan:
    size = cutting.chunks(queue.device, keys.size, vector_width=1).size
    chunks = -(-length // size)
    launch = _pass_in_runs[cutting.covering(queue.device, keys.size // length * chunks)].on(queue)

    def run(source: object, tables: object, shift: int, target: object = None) -> None:
        launch(source, target, tables, (length, size), shift, unsigned)

    return _Plan(_RUN_BITS, chunks, run, run)


def _keys_each(device: Device, dtype: np.dtype, length: int) -> int:
    most = _HELD_BYTES // max(4, dtype.itemsize)
    return most if 4 * length > most * cutting.group_size(device) else _FEW_KEYS


@functools.cache
def _largest(dtype: np.dtype) -> np.generic:
    return dtype.type(np.nan if dtype.kind == "f" else dtype.kind == "b" or np.iinfo(dtype).max)


def _plan_in_tiles(queue: Queue, keys: View, length: int, unsigned: type) -> _Plan:
    device = queue.device
    bits, lanes = cutting.group_size(device).bit_length() - 1, cutting.sub_group_size(device)
    each = _keys_each(device, keys.dtype, length)
    tile = each << bits
    size = tile * min(_MOST_TILES, -(-keys.size // (tile * cutting.busy_groups(device))))
    chunks = -(-length // size)
    space = cutting.Chunks(keys.size // length * chunks, 1 << bits, size).space
    counter, mover = (
        cutting.with_sub_groups(function, lanes)[space].on(queue)
        for function in (_count_in_tiles, _move_in_tiles)
    )
    cut, largest = (length, size), _largest(keys.dtype)
    return _Plan(
        bits,
        chunks,
        lambda source, tables, shift: counter(source[0], tables[0], cut, shift, unsigned, bits, each),
        lambda source, tables, shift, target: mover(
            source, target, tables, cut, shift, unsigned, largest, bits, each, lanes
        ),
    )


def sort(
    source: tuple[View, ...], target: tuple[View, ...], length: int, unsigned: type, queue: Queue
) -> None:
    """See `ordering.sort_lines`."""
    keys = source[0]
    plan_for = _plan_in_tiles if cutting.sub_group_size(queue.device) else _plan_in_runs
    plan = plan_for(queue, keys, length, unsigned)
    # In this order, one running sum over all the counts gives each chunk's places in the whole array.
    shape = keys.size // length, 1 << plan.bits, plan.chunks
    index = np.dtype("u4" if keys.size < 2**32 else "u8")
    tables = tuple(allocate(shape, index, "device", queue) for _ in range(2))
    counts, ends = (table.at(table.address, index, (table.size,)) for table in tables)
    shifts = range(0, 8 * keys.dtype.itemsize, plan.bits)
    spare = tuple(allocate(view.shape, view.dtype, "device", queue) for view in target if len(shifts) > 1)
    for done, shift in enumerate(shifts):
        plan.count_digits(source[:1], tables, shift)
        scan_along(counts, ends, 0, np.add, True)
        moved = target if (len(shifts) - done) % 2 else spare
        plan.move_keys(source, tables, shift, moved)
        source = moved
