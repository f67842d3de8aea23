"""The index spaces that a kernel is launched over."""

from __future__ import annotations

import math
import operator
from typing import Any

from jitsycl.errors import LaunchTypeError, LaunchValueError
from jitsycl.lang.dtypes import Shape, ShapeLike


def extents(sizes: Any, what: str) -> Shape:  # noqa: ANN401 - it finds out what it has been given
    """One to three non-negative Python ints, from an integer or a sequence of integers."""
    if type(sizes) is int and sizes >= 0:
        return (sizes,)
    try:
        listed = tuple(sizes) if getattr(sizes, "ndim", 1) and hasattr(sizes, "__len__") else (sizes,)
        if any(isinstance(size, bool) for size in listed):
            raise TypeError
        result = tuple(map(operator.index, listed))
    except TypeError:
        raise LaunchTypeError(f"{what} must be made of integers, got {sizes!r}") from None
    if not 1 <= len(result) <= 3:
        raise LaunchTypeError(f"{what} must have 1 to 3 dimensions, got {result}")
    if min(result) < 0:
        raise LaunchValueError(f"{what} must not be negative, got {result}")
    return result


class Range(tuple[int, ...]):
    """A range of one to three dimensions, as numba-dpex has it. A plain tuple does as well.

    The last index moves fastest, as in a C-ordered array.

    Args:
        dim0: The number of work-items along the first axis.
        dim1: Along the second, if there is one.
        dim2: Along the third.

    Raises:
        LaunchError: A size is negative, or no integer.
    """

    __slots__ = ()

    def __new__(cls, dim0: int, dim1: int | None = None, dim2: int | None = None) -> Range:
        given = (dim0, dim1, dim2)[: 3 if dim2 is not None else 2 if dim1 is not None else 1]
        return super().__new__(cls, extents(given, "a Range"))

    def __getnewargs__(self) -> tuple[int, ...]:
        return tuple(self)

    def get(self, index: int) -> int:
        """Read one of its sizes.

        Args:
            index: The axis.

        Returns:
            `self[index]`.
        """
        return self[index]

    def size(self) -> int:
        """Count its work-items.

        Returns:
            The product of its sizes.
        """
        return math.prod(self)

    @property
    def ndim(self) -> int:
        """How many axes it has."""
        return len(self)

    @property
    def dim0(self) -> int:
        """The first extent."""
        return self[0]

    @property
    def dim1(self) -> int:
        """The second extent, or -1 if there is none."""
        return self[1] if len(self) > 1 else -1

    @property
    def dim2(self) -> int:
        """The third extent, or -1 if there is none."""
        return self[2] if len(self) > 2 else -1


class NdRange:
    """A range that is cut into work-groups.

    The items of one group can share a `LocalAccessor`, and wait for each other with `js.group_barrier`.

    Args:
        global_size: The number of work-items, or a tuple of up to three numbers.
        local_size: The same for one group. It must divide `global_size`, which the launch checks.

    Raises:
        LaunchError: A size is negative, or no integer.

    Example:
        >>> @js.kernel
        ... def number_groups(item, out):
        ...     out[item.get_global_id(0)] = item.get_group().get_group_id(0)
        >>> event = number_groups[js.NdRange(6, 2)](out := np.zeros(6, int))
        >>> out
        array([0, 0, 1, 1, 2, 2])
    """

    __slots__ = ("global_range", "local_range")

    def __init__(self, global_size: ShapeLike, local_size: ShapeLike) -> None:
        self.global_range = tuple.__new__(Range, extents(global_size, "the global size of an NdRange"))
        self.local_range = tuple.__new__(Range, extents(local_size, "the local size of an NdRange"))

    def get_global_range(self) -> Range:
        """Read the size of the whole launch.

        Returns:
            A `Range`.
        """
        return self.global_range

    def get_local_range(self) -> Range:
        """Read the size of one work-group.

        Returns:
            A `Range`.
        """
        return self.local_range

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, NdRange):
            return NotImplemented
        return (self.global_range, self.local_range) == (other.global_range, other.local_range)

    def __hash__(self) -> int:
        return hash((self.global_range, self.local_range))

    def __repr__(self) -> str:
        return f"NdRange({self.global_range}, {self.local_range})"


#: What a kernel can be launched over.
Space = ShapeLike | NdRange


def prange(*bounds: int) -> range:
    """Mark a `for` loop of a `dpjit` function as one whose iterations may all run at once.

    Args:
        bounds: The stop, or the start, the stop and optionally the step, as for `range`.

    Returns:
        That `range`. Anywhere else, in a kernel too, the loop is an ordinary one.

    Raises:
        TypeError: A bound is not an integer.

    Example:
        >>> @js.dpjit
        ... def count_above(a, limit):
        ...     count = 0
        ...     for i in js.prange(len(a)):
        ...         if a[i] > limit:
        ...             count += 1
        ...     return count
        >>> count_above(js.arange(10), 6)
        3
    """
    return range(*bounds)
