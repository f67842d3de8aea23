"""A work-item's place in the launch.

Compiled kernels read these from the device. The Python bodies say what each method means, and
serve helpers that are called on the host.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from jitsycl.errors import InvalidIndexError


def _linear(index: Sequence[int], extent: Sequence[int]) -> int:
    position = 0
    for coordinate, size in zip(index, extent, strict=True):
        position = position * size + coordinate
    return position


def _along(values: Sequence[int], dim: int) -> int:
    if not 0 <= dim < len(values):
        raise InvalidIndexError(f"dimension {dim} does not exist in a {len(values)}-D launch")
    return values[dim]


class Item:
    """The first argument of a kernel that is launched over a plain range."""

    def __init__(self, extent: Sequence[int], index: Sequence[int]) -> None:
        self._extent, self._index = extent, index

    def get_id(self, idx: int) -> int:
        return _along(self._index, idx)

    def get_range(self, idx: int) -> int:
        return _along(self._extent, idx)

    def get_linear_id(self) -> int:
        return _linear(self._index, self._extent)

    def get_linear_range(self) -> int:
        return math.prod(self._extent)

    @property
    def dimensions(self) -> int:
        return len(self._extent)


class Group:
    """A work-group, as one of its items sees it."""

    def __init__(
        self,
        global_range: Sequence[int],
        local_range: Sequence[int],
        group_range: Sequence[int],
        index: Sequence[int],
    ) -> None:
        self._among_groups = Item(group_range, index)
        self._local = Item(local_range, [0] * len(global_range))

    def get_group_id(self, dim: int) -> int:
        return self._among_groups.get_id(dim)

    def get_group_range(self, dim: int) -> int:
        return self._among_groups.get_range(dim)

    def get_group_linear_id(self) -> int:
        return self._among_groups.get_linear_id()

    def get_group_linear_range(self) -> int:
        return self._among_groups.get_linear_range()

    def get_local_id(self, dim: int) -> int:
        return self._local.get_id(dim)

    def get_local_range(self, dim: int) -> int:
        return self._local.get_range(dim)

    def get_local_linear_id(self) -> int:
        return self._local.get_linear_id()

    def get_local_linear_range(self) -> int:
        return self._local.get_linear_range()

    @property
    def leader(self) -> bool:
        """True in the group's first item."""
        return self.get_local_linear_id() == 0

    @property
    def dimensions(self) -> int:
        return self._local.dimensions


class NdItem:
    """The first argument of a kernel that is launched over an `NdRange`."""

    def __init__(self, global_item: Item, local_item: Item, group: Group) -> None:
        self._global, self._group = global_item, group
        group._local = local_item

    def get_global_id(self, idx: int) -> int:
        return self._global.get_id(idx)

    def get_global_range(self, idx: int) -> int:
        return self._global.get_range(idx)

    def get_global_linear_id(self) -> int:
        return self._global.get_linear_id()

    def get_global_linear_range(self) -> int:
        return self._global.get_linear_range()

    def get_local_id(self, idx: int) -> int:
        return self._group.get_local_id(idx)

    def get_local_range(self, idx: int) -> int:
        return self._group.get_local_range(idx)

    def get_local_linear_id(self) -> int:
        return self._group.get_local_linear_id()

    def get_local_linear_range(self) -> int:
        return self._group.get_local_linear_range()

    def get_group(self) -> Group:
        return self._group

    @property
    def dimensions(self) -> int:
        return self._global.dimensions

    # A kernel written for a plain range also runs over an NdRange.
    get_id = get_global_id
    get_range = get_global_range
    get_linear_id = get_global_linear_id
    get_linear_range = get_global_linear_range


class SubGroup:
    """The items of a work-group that the hardware runs together. It has one dimension."""

    dimensions = 1

    def __init__(self, position: int, group_size: int, size: int) -> None:
        self._number, self._id = divmod(position, size)
        self._count, self._max_size = -(-group_size // size), size
        self._size = min(size, group_size - self._number * size)

    def get_local_id(self, dim: int = 0) -> int:
        return _along([self._id], dim)

    def get_local_range(self, dim: int = 0) -> int:
        """Less than `get_max_local_range()` only in a group's last sub-group."""
        return _along([self._size], dim)

    def get_max_local_range(self, dim: int = 0) -> int:
        return _along([self._max_size], dim)

    def get_group_id(self, dim: int = 0) -> int:
        return _along([self._number], dim)

    def get_group_range(self, dim: int = 0) -> int:
        return _along([self._count], dim)

    @property
    def leader(self) -> bool:
        return self._id == 0

    get_local_linear_id, get_local_linear_range = get_local_id, get_local_range
    get_group_linear_id, get_group_linear_range = get_group_id, get_group_range
