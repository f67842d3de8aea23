"""Operations that all items of a work-group or a sub-group carry out together."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitsycl.errors import InvalidStateError
from jitsycl.lang.items import Group, SubGroup

OPERATIONS: dict[str, Any] = {
    "add": operator.add,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def identity(op: str, dtype: np.dtype) -> Any:
    """What an exclusive scan gives the first item."""
    if op in ("min", "max"):
        if dtype.kind == "f":
            return dtype.type(np.inf if op == "min" else -np.inf)
        return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)
    return ~dtype.type(0) if op == "and" else dtype.type(op == "mul")


def _device_only(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def refuse(*args: Any, **keywords: Any) -> None:
        raise InvalidStateError(f"{function.__name__} can only be called inside a kernel")

    return refuse


@_device_only
def reduce_over_group(group: Group | SubGroup, x: Any, op: Any = "add") -> Any:
    """Combine one value from each item of a group.

    Args:
        group: `item.get_group()` or `item.get_sub_group()`, all of whose items must make this call.
        x: This item's number, or a tuple of numbers.
        op: "add", "mul", "min", "max", "and", "or", "xor", or an associative function of two values.

    Returns:
        The same result, in every item.

    Raises:
        InvalidStateError: It is called on the host.

    Example:
        >>> @js.kernel
        ... def sum_groups(item, a):
        ...     i = item.get_global_id(0)
        ...     a[i] = js.reduce_over_group(item.get_group(), a[i])
        >>> event = sum_groups[js.NdRange(4, 2)](a := np.arange(4))
        >>> a
        array([1, 1, 5, 5])
    """


@_device_only
def inclusive_scan_over_group(group: Group | SubGroup, x: Any, op: Any = "add") -> Any:
    """Compute running results across the items of a group.

    Args:
        group: `item.get_group()` or `item.get_sub_group()`, all of whose items must make this call.
        x: This item's number, or a tuple of numbers.
        op: "add", "mul", "min", "max", "and", "or", "xor", or an associative function of two values.

    Returns:
        The `x` of the items up to this one, combined in order.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def exclusive_scan_over_group(group: Group | SubGroup, x: Any, op: Any = "add", init: Any = None) -> Any:
    """Compute running results across the items of a group, each without its own value.

    Args:
        group: `item.get_group()` or `item.get_sub_group()`, all of whose items must make this call.
        x: This item's number, or a tuple of numbers.
        op: "add", "mul", "min", "max", "and", "or", "xor", or an associative function of two values.
        init: What the first item gets. By default the identity of a named `op`. A function needs one.

    Returns:
        `init` and the `x` of the items before this one, combined in order.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def group_broadcast(group: Group | SubGroup, x: Any, local_linear_id: int = 0) -> Any:
    """Give all the items of a group the value of one.

    Args:
        group: `item.get_group()` or `item.get_sub_group()`, all of whose items must make this call.
        x: This item's number, or a tuple of numbers.
        local_linear_id: Which item's to take. All must name the same.

    Returns:
        That item's `x`.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def any_of_group(group: Group | SubGroup, predicate: Any) -> Any:
    """Take a vote among the items of a group.

    Args:
        group: `item.get_group()` or `item.get_sub_group()`, all of whose items must make this call.
        predicate: This item's truth value.

    Returns:
        Whether any item's predicate is true.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def all_of_group(group: Group | SubGroup, predicate: Any) -> Any:
    """Take a vote among the items of a group.

    Args:
        group: `item.get_group()` or `item.get_sub_group()`, all of whose items must make this call.
        predicate: This item's truth value.

    Returns:
        Whether every item's predicate is true.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def none_of_group(group: Group | SubGroup, predicate: Any) -> Any:
    """Take a vote among the items of a group.

    Args:
        group: `item.get_group()` or `item.get_sub_group()`, all of whose items must make this call.
        predicate: This item's truth value.

    Returns:
        Whether no item's predicate is true.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def group_ballot(sub_group: SubGroup, predicate: Any) -> Any:
    """Collect the vote of each item of a sub-group.

    Args:
        sub_group: `item.get_sub_group()`, all of whose items must make this call.
        predicate: This item's truth value.

    Returns:
        The same uint64 in every item. Its bit `n` is set if the predicate is true in the sub-group's
        item `n`. Items that have returned, or do not exist, give 0.

    Raises:
        InvalidStateError: It is called on the host.
        KernelError: The sub-group has more than 64 items, as it may on PoCL.

    Example:
        >>> @js.kernel
        ... def find_odd(item, a):
        ...     i = item.get_global_id(0)
        ...     a[i] = js.group_ballot(item.get_sub_group(), a[i] % 2).bit_count()
        >>> event = find_odd[js.NdRange(1, 1)](a := np.array([7]))
        >>> a
        array([1])
    """


@_device_only
def select_from_group(sub_group: SubGroup, x: Any, remote_local_id: int) -> Any:
    """Take a value from another item of the sub-group.

    Args:
        sub_group: `item.get_sub_group()`, all of whose items must make this call.
        x: This item's number, or a tuple of numbers.
        remote_local_id: That item's index in the sub-group. Each item may name another.

    Returns:
        That item's `x`. If there is no such item, its own.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def shift_group_left(sub_group: SubGroup, x: Any, delta: int = 1) -> Any:
    """Take a value from a later item of the sub-group.

    Args:
        sub_group: `item.get_sub_group()`, all of whose items must make this call.
        x: This item's number, or a tuple of numbers.
        delta: How many places later.

    Returns:
        That item's `x`. If there is no such item, its own.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def shift_group_right(sub_group: SubGroup, x: Any, delta: int = 1) -> Any:
    """Take a value from an earlier item of the sub-group.

    Args:
        sub_group: `item.get_sub_group()`, all of whose items must make this call.
        x: This item's number, or a tuple of numbers.
        delta: How many places earlier.

    Returns:
        That item's `x`. If there is no such item, its own.

    Raises:
        InvalidStateError: It is called on the host.
    """


@_device_only
def permute_group_by_xor(sub_group: SubGroup, x: Any, mask: int) -> Any:
    """Swap values between pairs of items in the sub-group.

    Args:
        sub_group: `item.get_sub_group()`, all of whose items must make this call.
        x: This item's number, or a tuple of numbers.
        mask: The bits in which the indices of a pair differ.

    Returns:
        The `x` of the item whose index is this one's xor `mask`. If there is no such item, its own.

    Raises:
        InvalidStateError: It is called on the host.
    """
