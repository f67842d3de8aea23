"""Matrix products on a GPU. A work-group has a tile of the result, and each item a part of it in registers.

The group goes through the inner axis in steps. Two slabs of each operand take turns in local memory, so that
the next is on its way from the device's memory while this one is multiplied.
"""

from __future__ import annotations

import math
import operator
from typing import Any

from jitsycl.kernels.autotune import Config, autotune
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.atomics import group_barrier
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.memory import Const, LocalAccessor, PrivateArray
from jitsycl.lang.numerics import fma
from jitsycl.lang.ranges import NdRange
from jitsycl.primitives import cutting
from jitsycl.runtime.contexts.recording import not_recording
from jitsycl.runtime.devices.context import Context
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.transfers import copies, fills
from jitsycl.runtime.view import View, allocate, viewed

#: An item's rows, and its columns, come in runs of this many, which one instruction reads from local memory.
_RUN = 4
#: Terms in a step.
_STEP = 8
#: An item's part, from the smallest. All give the same bits, as each adds its terms in order.
_PARTS = [{"rows": rows, "columns": columns} for rows, columns in ((4, 4), (8, 4), (8, 8))]
#: A product with fewer multiplications is over before another part could gain what its trials cost.
_WORTH_TUNING = 2**27
#: Trials are no larger than this along the result's axes, and have this inner axis.
_TRIAL_SIDE, _TRIAL_DEPTH = 4096, 256

_parts: dict[tuple[object, ...], Config] = {}


def suits(shape: Shape, depth: int) -> bool:
    """A smaller or thinner product would leave most of each tile idle, or most of the device."""
    return min(shape[-2:]) >= 16 and depth >= _STEP and math.prod(shape) >= max(4096, 8 * depth)


@kernel(wraparound=False)
def _multiply(item: Any, a: Any, b: Any, out: Any, side: Const, rows: Const, columns: Const) -> None:
    """A group is `side` by `side` items. Rows and columns beyond the last repeat it, and are not stored."""
    group, member = item.get_group(), item.get_local_id(0)
    (count, height, width), depth = out.shape, a.shape[2]
    rest, across = divmod(group.get_group_id(0), -(-width // (side * columns)))
    batch, down = divmod(rest, -(-height // (side * rows)))
    if batch >= count:
        return
    left, right = a[batch], b[batch if len(b) > 1 else 0]
    top, first = down * side * rows, across * side * columns
    # The left slab is transposed. Its padding spreads the stores over the banks of local memory.
    lefts = LocalAccessor((2, _STEP, side * rows + _RUN), out.dtype)
    rights = LocalAccessor((2, _STEP, side * columns), out.dtype)
    from_left = PrivateArray(_STEP * rows // side, out.dtype)
    from_right = PrivateArray(_STEP * columns // side, out.dtype)
    sums = PrivateArray((rows, columns), out.dtype, fill_zeros=True)
    # Each 32 neighbours are 4 by 8, so that they read little of either slab.
    y, x = divmod(member, side)
    if side == 16:
        y, x = member // 64 * 4 + member % 4, member // 4 % 16

    def place(own: int, number: int) -> int:
        return (number // _RUN * side + own) * _RUN + number % _RUN

    def in_left(n: int) -> tuple[int, int]:
        return member % _STEP, member // _STEP + n * (side * side // _STEP)

    def in_right(n: int) -> tuple[int, int]:
        return member // (side * columns) + n * side // columns, (member + n * side * side) % (side * columns)

    def fetch(start: int) -> None:
        for n in range(len(from_left)):
            k, row = in_left(n)
            from_left[n] = left[min(top + row, height - 1), start + k] if start + k < depth else 0
        for n in range(len(from_right)):
            k, column = in_right(n)
            from_right[n] = right[start + k, min(first + column, width - 1)] if start + k < depth else 0

    def share(turn: int) -> None:
        for n in range(len(from_left)):
            lefts[turn][in_left(n)] = from_left[n]
        for n in range(len(from_right)):
            rights[turn][in_right(n)] = from_right[n]
        group_barrier(group)

    fetch(0)
    for step in range(-(-depth // _STEP)):
        share(step % 2)
        fetch((step + 1) * _STEP)
        for k in range(_STEP):
            for r in range(rows):
                for c in range(columns):
                    factors = lefts[step % 2, k, place(y, r)], rights[step % 2, k, place(x, c)]
                    sums[r, c] = fma(factors[0], factors[1], sums[r, c])
    for r in range(rows):
        for c in range(columns):
            if top + place(y, r) < height and first + place(x, c) < width:
                out[batch, top + place(y, r), first + place(x, c)] = sums[r, c]


def _space(shape: Shape, side: int, part: Config) -> NdRange:
    count, height, width = shape
    tiles = count * -(-height // (side * part["rows"])) * -(-width // (side * part["columns"]))
    return cutting.Chunks(tiles, side * side, 0).space


def _best_part(device: Device, out: View, side: int) -> Config:
    """Trials on the user's own product could take minutes, and in their context would wait for its work."""
    count, height, width = (min(1 << (extent - 1).bit_length(), _TRIAL_SIDE) for extent in out.shape)
    count = min(count, _TRIAL_SIDE**2 // (height * width))
    if (key := (device.name, out.dtype, count, height, width)) not in _parts:
        with not_recording(), Queue(device, Context(device)) as queue:
            shapes = (count, height, _TRIAL_DEPTH), (1, _TRIAL_DEPTH, width), (count, height, width)
            trial = [allocate(shape, out.dtype, "device", queue) for shape in shapes]
            for operand in trial[:2]:
                fills.fill(operand, 1, queue=queue)
            tuned = autotune(*_PARTS)(_multiply)
            tuned[_space(shapes[2], side, _PARTS[0])].on(queue)(*trial, side)  # the spare groups return
        _parts[key] = dict(tuned.best or {})
    return _parts[key]


def multiply(a: View, b: View, out: View, queue: Queue) -> None:
    if b.strides[-1] != b.dtype.itemsize:
        b = copies.packed_copy(b, "device", queue)
    side = 1 << (cutting.group_size(queue.device).bit_length() - 1) // 2
    is_large = out.size * a.shape[2] >= _WORTH_TUNING
    part = _best_part(queue.device, out, side) if is_large else _PARTS[0]
    (items_each,) = _space((1, *out.shape[1:]), side, part).global_range
    for first, count in cutting.launches(out.shape[0], items_each):
        taken = operator.itemgetter(slice(first, first + count))
        stacks = viewed(a, taken), viewed(b, taken) if b.shape[0] > 1 else b, viewed(out, taken)
        _multiply[_space(stacks[2].shape, side, part)].on(queue)(*stacks, side, part["rows"], part["columns"])
