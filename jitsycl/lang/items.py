"""A work-item's place in the launch.

Compiled kernels read these from the device. The Python bodies say what each method means, and
serve helpers that are called on the host.
"""

import math
from collections.abc import Sequence
from typing import Any

from jitsycl.errors import InvalidIndexError, InvalidStateError


def _linear(index: Sequence[int], extent: Sequence[int]) -> int:
    position = 0
    for coordinate, size in zip(index, extent, strict=True):
        position = position * size + coordinate
    return position


def _along(values: Sequence[int], dim: int | None) -> Any:
    if dim is None:
        return tuple(values)
    if not 0 <= dim < len(values):
        raise InvalidIndexError(f"dimension {dim} does not exist in a {len(values)}-D launch")
    return values[dim]


class Item:
    """The first argument of a kernel that is launched over a plain range. It tells a work-item where it is.

    A launch makes these. Make one yourself only to call a kernel's function on the host.

    Args:
        extent: The range.
        index: The item's place in it.
    """

    def __init__(self, extent: Sequence[int], index: Sequence[int]) -> None:
        self._extent, self._index = extent, index

    def get_id(self, idx: int | None = None) -> Any:
        """Find this item's place in the range.

        Args:
            idx: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            Its index along that axis.
        """
        return _along(self._index, idx)

    def get_range(self, idx: int | None = None) -> Any:
        """Read the size of the range.

        Args:
            idx: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            The number of items along that axis.
        """
        return _along(self._extent, idx)

    def get_linear_id(self) -> int:
        """Number this item.

        Returns:
            Its index in C order, where the last axis moves fastest.
        """
        return _linear(self._index, self._extent)

    def get_linear_range(self) -> int:
        """Count the items.

        Returns:
            The product of the range's sizes.
        """
        return math.prod(self._extent)

    @property
    def dimensions(self) -> int:
        """How many axes the range has."""
        return len(self._extent)


class Group:
    """A work-group, as one of its items sees it. Get it from `item.get_group()`.

    Its items can share local memory, and wait for each other.
    """

    def __init__(
        self,
        global_range: Sequence[int],
        local_range: Sequence[int],
        group_range: Sequence[int],
        index: Sequence[int],
    ) -> None:
        self._among_groups = Item(group_range, index)
        self.local_item = Item(local_range, [0] * len(global_range))

    def get_group_id(self, dim: int | None = None) -> Any:
        """Find this group's place among the groups.

        Args:
            dim: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            Its index along that axis.
        """
        return self._among_groups.get_id(dim)

    def get_group_range(self, dim: int | None = None) -> Any:
        """Count the groups along an axis.

        Args:
            dim: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            The global size over the local size.
        """
        return self._among_groups.get_range(dim)

    def get_group_linear_id(self) -> int:
        """Number this group.

        Returns:
            Its index among the groups, in C order.
        """
        return self._among_groups.get_linear_id()

    def get_group_linear_range(self) -> int:
        """Count the groups.

        Returns:
            How many the launch has.
        """
        return self._among_groups.get_linear_range()

    def get_local_id(self, dim: int | None = None) -> Any:
        """Find this item's place in its group.

        Args:
            dim: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            Its index along that axis.
        """
        return self.local_item.get_id(dim)

    def get_local_range(self, dim: int | None = None) -> Any:
        """Read the size of a group.

        Args:
            dim: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            The number of its items along that axis.
        """
        return self.local_item.get_range(dim)

    def get_local_linear_id(self) -> int:
        """Number this item within its group.

        Returns:
            Its index there, in C order.
        """
        return self.local_item.get_linear_id()

    def get_local_linear_range(self) -> int:
        """Count the items of a group.

        Returns:
            The product of the local size.
        """
        return self.local_item.get_linear_range()

    @property
    def leader(self) -> bool:
        """True in the group's first item."""
        return self.get_local_linear_id() == 0

    @property
    def dimensions(self) -> int:
        """How many axes the range has."""
        return self.local_item.dimensions


class NdItem:
    """The first argument of a kernel that is launched over an `NdRange`. It has an `Item`'s methods too.

    In a kernel, `item.get_sub_group()` also gives its `SubGroup`.
    """

    def __init__(self, global_item: Item, local_item: Item, group: Group) -> None:
        self._global, self._group = global_item, group
        group.local_item = local_item

    def get_global_id(self, idx: int | None = None) -> Any:
        """Find this item's place in the whole range.

        Args:
            idx: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            Its index along that axis.
        """
        return self._global.get_id(idx)

    def get_global_range(self, idx: int | None = None) -> Any:
        """Read the size of the whole range.

        Args:
            idx: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            The number of items along that axis.
        """
        return self._global.get_range(idx)

    def get_global_linear_id(self) -> int:
        """Number this item within the whole range.

        Returns:
            Its index there, in C order.
        """
        return self._global.get_linear_id()

    def get_global_linear_range(self) -> int:
        """Count all the items.

        Returns:
            The product of the global size.
        """
        return self._global.get_linear_range()

    def get_local_id(self, idx: int | None = None) -> Any:
        """Find this item's place in its group.

        Args:
            idx: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            Its index along that axis.
        """
        return self._group.get_local_id(idx)

    def get_local_range(self, idx: int | None = None) -> Any:
        """Read the size of a group.

        Args:
            idx: The axis, from 0. Without it, the result is a tuple for all axes.

        Returns:
            The number of its items along that axis.
        """
        return self._group.get_local_range(idx)

    def get_local_linear_id(self) -> int:
        """Number this item within its group.

        Returns:
            Its index there, in C order.
        """
        return self._group.get_local_linear_id()

    def get_local_linear_range(self) -> int:
        """Count the items of a group.

        Returns:
            The product of the local size.
        """
        return self._group.get_local_linear_range()

    def get_group(self) -> Group:
        """Get this item's work-group, for barriers and group operations.

        Returns:
            The `Group`.
        """
        return self._group

    @property
    def dimensions(self) -> int:
        """How many axes the range has."""
        return self._global.dimensions

    # A kernel written for a plain range also runs over an NdRange.
    get_id = get_global_id
    get_range = get_global_range
    get_linear_id = get_global_linear_id
    get_linear_range = get_global_linear_range


class SubGroup:
    """The items of a work-group that the hardware runs in step, which CUDA calls a warp.

    Get it from `item.get_sub_group()`. It has one dimension.
    """

    dimensions = 1

    def __init__(self, position: int, group_size: int, size: int) -> None:
        self._number, self._id = divmod(position, size)
        self._count, self._max_size = -(-group_size // size), size
        self._size = min(size, group_size - self._number * size)

    def get_local_id(self, dim: int = 0) -> int:
        """Find this item's place in its sub-group.

        Args:
            dim: The axis, which can only be 0.

        Returns:
            Its index there.
        """
        return _along([self._id], dim)

    def get_local_range(self, dim: int = 0) -> int:
        """Count the items of this sub-group.

        Args:
            dim: The axis, which can only be 0.

        Returns:
            `get_max_local_range()`, or fewer in a work-group's last sub-group.
        """
        return _along([self._size], dim)

    def get_max_local_range(self, dim: int = 0) -> int:
        """Read the size of a full sub-group.

        Args:
            dim: The axis, which can only be 0.

        Returns:
            One of `device.info.sub_group_sizes`.
        """
        return _along([self._max_size], dim)

    def get_group_id(self, dim: int = 0) -> int:
        """Find this sub-group's place in its work-group.

        Args:
            dim: The axis, which can only be 0.

        Returns:
            Its index there.
        """
        return _along([self._number], dim)

    def get_group_range(self, dim: int = 0) -> int:
        """Count the sub-groups of the work-group.

        Args:
            dim: The axis, which can only be 0.

        Returns:
            How many there are.
        """
        return _along([self._count], dim)

    @property
    def leader(self) -> bool:
        """True in the sub-group's first item."""
        return self._id == 0

    get_local_linear_id, get_local_linear_range = get_local_id, get_local_range
    get_group_linear_id, get_group_linear_range = get_group_id, get_group_range


def current_item() -> Any:
    """The running `Item` or `NdItem`, for code that is not handed it."""
    raise InvalidStateError("ids, sizes and barriers exist only inside a kernel")
