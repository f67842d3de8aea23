"""The work-group shape for a plain range, which is then rounded up to whole groups.

A driver left to itself takes a divisor of the range, so a prime one would run one item at a time.
Sizes are in the kernel's order, where the last axis moves fastest.
"""

from __future__ import annotations

import itertools
import math

from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.lang.dtypes import Shape

#: Items that a GPU runs in one instruction: a warp, or Intel's widest SIMD.
_GPU_LANES = 32
#: Small groups spread a small launch over the GPU.
_GPU_GROUP, _SMALL_GPU_GROUP, _SMALL_LAUNCH = 256, 64, 64 * 1024
_DEEPEST = 64  # CUDA's limit along the third axis
#: Groups whose sides are powers of two keep accesses aligned, which is worth this many idle lanes.
_TOLERATED_WASTE = 1.1
_CPU_LANES, _CPU_GROUP = 16, 4096
#: The shortest row, and the narrowest group, that gain from groups for the row's ends.
_SPLIT_ROW, _SPLIT_GROUP = 64, 32
#: The rows that such a group takes, if that leaves enough groups.
_SPLIT_ROWS = 16


def rounded_up(size: Shape, group: Shape) -> Shape:
    return tuple([-(-count // step) * step for count, step in zip(size, group, strict=True)])


def _floor_power(count: int) -> int:
    return 1 << max(1, count).bit_length() - 1


def _in_powers_of_two(size: Shape, room: int, limits: Shape) -> Shape:
    """A group of at most `room` items, with rows as long as they can be."""
    group: list[int] = []
    for count, limit in zip(reversed(size), limits, strict=False):
        group.insert(0, min(room, limit, 1 << (count - 1).bit_length()))
        room //= group[0]
    return tuple(group)


def lanes_for_each_item(size: Shape, group: Shape) -> float:
    """How many of a GPU's lanes are dispatched for each item of the range."""
    items = math.prod(group)
    groups = math.prod(rounded_up(size, group)) // items
    return groups * -(-items // _GPU_LANES) * _GPU_LANES / math.prod(size)


def _sides(count: int, limit: int) -> set[int]:
    """Those worth trying along one axis: powers of two, and near divisors of a short axis."""
    powers = (1 << n for n in range((count - 1).bit_length() + 1))
    return {side for side in (*powers, *(-(-count // parts) for parts in range(1, 9))) if side <= limit}


def for_gpu(size: Shape, limit: int = _GPU_GROUP) -> Shape:
    """`limit` is the most items that a group of this kernel may have."""
    room = min(_floor_power(limit), _GPU_GROUP if math.prod(size) >= _SMALL_LAUNCH else _SMALL_GPU_GROUP)
    limits = _GPU_GROUP if len(size) == 1 else _GPU_GROUP // 2, _GPU_GROUP, _DEEPEST
    usual = _in_powers_of_two(size, room, limits)
    if math.prod(size) <= room or lanes_for_each_item(size, usual) <= _TOLERATED_WASTE:
        return usual

    def cost(group: Shape) -> float:
        # Among shapes that waste about as much, larger groups and longer rows are better.
        return lanes_for_each_item(size, group) + 4 / math.prod(group) + 0.5 / group[-1]

    inner = itertools.product(*(_sides(count, room) for count in size[1:]))
    tallest = min(size[0], limits[len(size) - 1])
    shapes = [
        (rows, *rest)
        for rest in inner
        for rows in {*_sides(size[0], tallest), min(tallest, room // math.prod(rest))}
        if 0 < rows * math.prod(rest) <= room
    ]
    return min([usual, *sorted(shapes)], key=cost)


def for_cpu(size: Shape, limit: int, cores: int) -> Shape:
    """A thread runs a group as nested loops, which it cuts short at the range's end.

    Groups are many, so that uneven items are shared out, and large, so that starting one costs little.
    """
    items = math.prod(size)
    room = max(min(_CPU_LANES, items // (2 * cores)), math.isqrt(items) // 2, items // (256 * cores))
    return _in_powers_of_two(size, _floor_power(min(room, limit, _CPU_GROUP)), (_CPU_GROUP,) * 3)


def with_edge_groups(size: Shape, group: Shape, limit: int, cores: int) -> tuple[Shape, Shape]:
    """The rounded range and its groups, for an image that `has_edge_groups`.

    Those have little to do for a row, so the groups take more rows.
    """
    if size[-1] < _SPLIT_ROW or group[-1] < _SPLIT_GROUP:
        return rounded_up(size, group), group
    taller = group
    if len(size) > 1:
        most = min(limit, math.prod(size) // (32 * cores)) // math.prod(group)
        factor = _floor_power(min(most, _SPLIT_ROWS // group[-2], size[-2] // group[-2]))
        taller = *group[:-2], group[-2] * factor, group[-1]
    padded = rounded_up((*size[:-1], size[-1] + 2 * group[-1]), taller)
    return (padded, taller) if math.prod(padded) < INDEX_LIMIT else (rounded_up(size, group), group)
