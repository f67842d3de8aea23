"""Kernel code for `a[index] += x` where other work-items may update the same element."""

from typing import Any

import numpy as np

from jitsycl.fusion import elements
from jitsycl.lang.atomics import AtomicRef


def _subtract(array: Any, index: Any, value: Any) -> None:
    elements.atomic_add(array, index, -array.dtype.type(value))


def _larger(array: Any, index: Any, value: Any) -> None:
    AtomicRef(array, index).fetch_max(array.dtype.type(value))


def _smaller(array: Any, index: Any, value: Any) -> None:
    AtomicRef(array, index).fetch_min(array.dtype.type(value))


_ATOMIC = {
    "add": elements.atomic_add,
    "subtract": _subtract,
    "max": _larger,
    "min": _smaller,
    "maximum": elements.atomic_maximum,
    "minimum": elements.atomic_minimum,
}


def functions(operation: str) -> tuple[Any, Any]:
    """The plain one, and an atomic one if there is one that needs no loop."""
    return {"max": max, "min": min}.get(operation) or getattr(np, operation), _ATOMIC.get(operation)


def _element(how: Any, is_alone: Any, array: Any, index: Any, value: Any) -> None:
    if array.dtype.kind in "iu" and isinstance(value, (float, np.floating)) and value != np.floor(value):
        raise ValueError("fractions are cut off an integer element in no set order. Use floats, or int()")
    if is_alone:
        array[index] = how[0](array[index], value)
    elif how[1] is None:
        elements.atomic_update(array, index, value, how[0])
    else:
        how[1](array, index, value)


def _part(values: Any, ndim: Any, n: Any, length: Any) -> Any:
    """What goes to index `n` of a first axis, with broadcasting."""
    if not isinstance(values, np.ndarray):
        return values
    if values.ndim < ndim:
        return values
    if len(values) != length and len(values) != 1:
        raise ValueError("the shapes do not broadcast")
    return values[n if len(values) > 1 else 0]


def _line(how: Any, is_alone: Any, target: Any, values: Any) -> None:
    for n in range(len(target)):
        _element(how, is_alone, target, n, _part(values, 1, n, len(target)))


def _plane(how: Any, is_alone: Any, target: Any, values: Any) -> None:
    for n in range(len(target)):
        _line(how, is_alone, target[n], _part(values, 2, n, len(target)))


def whole(how: Any, is_alone: Any, target: Any, values: Any) -> None:
    """`how` is what `functions` gives. If `is_alone`, no other item has this array."""
    if target.ndim == 0:
        _element(how, is_alone, target, (), values)
    elif target.ndim == 1:
        _line(how, is_alone, target, values)
    elif target.ndim == 2:
        _plane(how, is_alone, target, values)
    else:
        for n in range(len(target)):
            _plane(how, is_alone, target[n], _part(values, 3, n, len(target)))


def at(how: Any, is_alone: Any, array: Any, index: Any, values: Any) -> None:
    if (len(index) if isinstance(index, tuple) else 1) < array.ndim:
        whole(how, is_alone, array[index], values)
    else:
        _element(how, is_alone, array, index, values)
