"""Assignment to a view, in the kernel language. Views may overlap, and there is no room for a copy."""

from typing import Any

from jitsycl.lang.memory import PrivateArray

#: Orders in which to assign the elements, as bits.
FORWARDS, BACKWARDS = 1, 2


def byte_bounds(view: Any) -> Any:
    """Stands for where a view's bytes begin and end, counted from its first element."""


def shares_memory(first: Any, second: Any) -> Any:
    """Stands for whether two views' bytes lie within each other's bounds."""


def element(view: Any, n: int) -> Any:
    """Stands for the 0-D view of the `n`th element in C order."""


def store(target: Any, value: Any) -> None:
    """Stands for `target[...] = value`, where the two are known not to overlap harmfully."""


def distance(first: Any, second: Any) -> Any:
    """Stands for how many bytes the start of `second` lies beyond that of `first`."""


def fill(view: Any, value: Any) -> None:
    for n in range(len(view)):
        store(view[n, ...], value)


def assign(view: Any, values: Any) -> None:
    if len(view) != len(values):
        raise ValueError(f"cannot assign {len(values)} values to {len(view)} elements")
    for n in range(len(view)):
        store(view[n, ...], values[n])


def _direction(view: Any, values: Any) -> int:
    """1 or -1 if the elements' addresses rise or fall in step in both views, and otherwise 0."""
    if view.strides != values.strides:
        return 0
    rises, falls, reach = True, True, max(view.itemsize, values.itemsize)
    for size, stride in reversed(tuple(zip(view.shape, view.strides))):  # noqa: B905 - both have its ndim
        if size > 1:
            rises, falls = rises and stride >= reach, falls and -stride >= reach
            reach += (size - 1) * abs(stride)
    return int(rises) - int(falls and not rises)


def _number_at(target: Any, view: Any) -> int:
    """The number, in C order, of the first element of `view` that overlaps `target`, or -1."""
    if not shares_memory(target, view):
        return -1
    if view.ndim == 0:
        return 0
    start, stop, step = 0, len(view), abs(view.strides[0])
    if step:  # only rows within reach of it
        low, high = byte_bounds(view[0, ...])
        low, high = distance(view, target) - high, distance(view, target) + target.itemsize - low
        low, high = (low, high) if view.strides[0] > 0 else (-high, -low)
        start, stop = max(start, low // step + 1), min(stop, -(-high // step))
    if view.ndim == 1:  # as a loop, it would crash Intel's GPU compiler 2.40
        return start if start < stop else -1
    for row in range(start, stop):
        if (found := _number_at(target, view[row, ...])) >= 0:
            return row * view[row, ...].size + found
    return -1


def _overwriter(view: Any, values: Any, n: int) -> int:
    """Which element of `view` lies where the `n`th value does, or -1."""
    return _number_at(element(values, n), view)


def _permute(view: Any, values: Any) -> None:
    """The moves form chains, each done from its free end, and cycles, each done from its lowest number."""
    for n in range(view.size):
        if (m := _overwriter(view, values, n)) >= 0:
            is_whole = view.itemsize == values.itemsize and not distance(element(view, m), element(values, n))
            if not is_whole or _number_at(element(view, m), values) != n:
                raise ValueError("these views overlap in a way that needs a temporary: call .copy()")
    held: Any = PrivateArray(1, values.dtype)
    for first in range(view.size):
        if _number_at(element(view, first), values) >= 0:
            n = _overwriter(view, values, first)
            while n > first:
                n = _overwriter(view, values, n)
            if n != first:
                continue
            store(held[0, ...], element(values, _number_at(element(view, first), values)))
        n = first
        while n >= 0 and (following := _overwriter(view, values, n)) != first:
            store(element(view, n), element(values, n))
            n = following
        if n >= 0:
            store(element(view, n), held[0, ...])


def copy(view: Any, values: Any) -> None:
    if not shares_memory(view, values) or view.shape[view.ndim - values.ndim :] != values.shape:
        store(view, values)
    elif view.ndim > values.ndim:
        if len(view):  # the first row then has what the others need
            copy(view[0, ...], values)
            store(view[1:], view[0, ...])
    elif direction := _direction(view, values):
        backwards = direction * distance(view, values) < 0
        for step in range(view.size):
            n = view.size - 1 - step if backwards else step
            store(element(view, n), element(values, n))
    else:
        _permute(view, values)


def refuse_overlap(view: Any, part: Any) -> None:
    if shares_memory(view, part):
        for n in range(view.size):
            if _number_at(element(view, n), part) >= 0:
                raise ValueError("a tuple of views overlaps what it is assigned to: assign them one by one")


def unsafe_orders(view: Any, values: Any) -> int:
    """Those in which storing to `view` would overwrite an element of `values` that is yet to be read."""
    is_same = distance(view, values) == 0 and view.strides == values.strides
    if (is_same and view.itemsize == values.itemsize) or not shares_memory(view, values):
        return 0
    # Only the first that an element overlaps is found.
    may_be_several = False
    for size, stride in zip(values.shape, values.strides):  # noqa: B905 - both have its ndim
        may_be_several |= size > 1 and abs(stride) < view.itemsize
    unsafe = 0
    for n in range(view.size):
        if (m := _number_at(element(view, n), values)) >= 0:
            unsafe |= FORWARDS * (m > n or may_be_several) | BACKWARDS * (m < n)
    return unsafe
