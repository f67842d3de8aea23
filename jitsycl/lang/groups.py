"""Operations that all items of a work-group or a sub-group carry out together.

Every item of the group must make the same call. `op` is "add", "mul", "min", "max", "and", "or",
"xor", or an associative function of two values.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from jitsycl.errors import InvalidStateError

OPERATIONS: dict[str, Any] = {
    "add": operator.add,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def identity(op: str, dtype: np.dtype[Any]) -> Any:
    """What an exclusive scan gives the first item."""
    if op in ("min", "max"):
        if dtype.kind == "f":
            return dtype.type(np.inf if op == "min" else -np.inf)
        return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)
    return ~dtype.type(0) if op == "and" else dtype.type(op == "mul")


def _device_only(function: Any) -> Any:
    @functools.wraps(function)
    def refuse(*args: Any, **keywords: Any) -> None:
        raise InvalidStateError(f"{function.__name__} can only be called inside a kernel")

    return refuse


@_device_only
def reduce_over_group(group: Any, x: Any, op: Any = "add") -> Any:
    """All items' `x`, combined."""


@_device_only
def inclusive_scan_over_group(group: Any, x: Any, op: Any = "add") -> Any:
    """The `x` of the items up to this one, combined."""


@_device_only
def exclusive_scan_over_group(group: Any, x: Any, op: Any = "add", init: Any = None) -> Any:
    """`init` and the `x` of the items before this one, combined. A function as `op` needs an `init`."""


@_device_only
def group_broadcast(group: Any, x: Any, local_linear_id: int = 0) -> Any:
    """The `x` of one item."""


@_device_only
def any_of_group(group: Any, predicate: Any) -> Any:
    """Whether any item's predicate is true."""


@_device_only
def all_of_group(group: Any, predicate: Any) -> Any:
    """Whether every item's predicate is true."""


@_device_only
def none_of_group(group: Any, predicate: Any) -> Any:
    """Whether no item's predicate is true."""


@_device_only
def select_from_group(sub_group: Any, x: Any, remote_local_id: int) -> Any:
    """The `x` of the item named. In all four shuffles, an item that names none gets its own."""


@_device_only
def shift_group_left(sub_group: Any, x: Any, delta: int = 1) -> Any:
    """The `x` of the item `delta` places later."""


@_device_only
def shift_group_right(sub_group: Any, x: Any, delta: int = 1) -> Any:
    """The `x` of the item `delta` places earlier."""


@_device_only
def permute_group_by_xor(sub_group: Any, x: Any, mask: int) -> Any:
    """The `x` of the item whose id is this one's xor `mask`."""
