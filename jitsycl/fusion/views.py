"""Views of a value. They launch nothing, unless the value first has to be given memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from jitsycl.errors import InvalidIndexError, InvalidValueError
from jitsycl.fusion.elementwise import converted
from jitsycl.fusion.trace import Trace, Value
from jitsycl.lang.dtypes import Shape, ShapeLike
from jitsycl.runtime.view import View, viewed

_MAX_KNOWN, _MAX_SLICES = 4096, 32
#: The offset, shape and strides that an index gave. NumPy takes as long to find them as a launch.
_known: dict[Hashable, tuple[int, Shape, Shape]] = {}


def changed_by(trace: Trace, value: Value, change: Callable[[np.ndarray], np.ndarray]) -> Value:
    """What one of NumPy's functions that make a view gives."""
    return trace.stored(viewed(trace.view(value), change))


def sliced(view: View, parts: tuple[Any, ...]) -> View:
    """By integers, slices of integers, None and `...`."""
    key = view.shape, view.strides, *[(p.start, p.stop, p.step) if type(p) is slice else p for p in parts]
    if (found := _known.get(key)) is not None:
        return view.at(view.address + found[0], view.dtype, found[1], found[2])
    try:
        # The ellipsis keeps NumPy from reading a single element.
        made = viewed(view, lambda array: array[parts if ... in parts else (*parts, ...)])
    except IndexError as error:
        raise InvalidIndexError(str(error)) from None
    if len(_known) >= _MAX_KNOWN:
        _known.clear()
    _known[key] = made.address - view.address, made.shape, made.strides
    return made


def sliced_again(view: View, parts: tuple[Any, ...]) -> View:
    """The same object as last time, if it can. Keep it from users, who could have it lend its memory."""
    index = tuple([(p.start, p.stop, p.step) if type(p) is slice else p for p in parts])
    made = view.slices.get(index)
    # Once their queue has closed, each of the two would make a new one for itself.
    if made is None or view.is_gone or made.own_queue is not view.own_queue:
        if not 0 < len(view.slices) < _MAX_SLICES:
            view.slices = {}
        made = view.slices[index] = sliced(view, parts)
    return made


def reshaped(trace: Trace, value: Value, shape: ShapeLike) -> Value:
    """A view if there is one, and otherwise a copy."""
    if shape == value.shape and not value.is_number:
        return value
    try:
        wanted = np.broadcast_to(False, value.shape).reshape(shape).shape
    except ValueError as error:
        raise InvalidValueError(str(error)) from None
    view = trace.view(converted(trace, value) if value.is_number else value)
    try:
        layout = view.as_numpy().reshape(wanted, copy=False)
    except ValueError:
        return reshaped(trace, converted(trace, value), wanted)
    return trace.stored(view.with_layout_of(layout))


def raveled(trace: Trace, value: Value) -> Value:
    """As in NumPy, it is a view only of a contiguous array."""
    is_packed = value.stored is None or value.stored.layout.is_contiguous
    return reshaped(trace, value if is_packed else converted(trace, value), -1)
