"""Indexing by arrays of integers and by masks. Both come to offsets into the span of the indexed array."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from jitsycl.errors import InvalidIndexError, InvalidTypeError
from jitsycl.fusion import elements, elementwise, reductions, views
from jitsycl.fusion import instructions as op
from jitsycl.fusion.elementwise import BOOL, INDEX, apply, as_value, call, converted, positions
from jitsycl.fusion.instructions import Function
from jitsycl.fusion.trace import Trace, Value
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View

_BASIC = frozenset([int, type(None), type(...)])


class _Selection(NamedTuple):
    #: All that the array spans, as one axis, and where in it each selected element is.
    span: View
    offsets: Value
    #: Which combination of the arrays' indices each has, of how many. None if none can be there twice.
    choices: tuple[Value, int] | None


class _HostIndex(Value):
    """Integers that came from the host, so that their bounds can be checked before anything is written."""

    __slots__ = ("least_length",)
    least_length: int


def _bound(bound: Any) -> int | None:  # noqa: ANN401
    return bound if bound is None else operator.index(bound)


def _parts(trace: Trace, index: object, ndim: int) -> tuple[tuple[Any, ...], bool]:
    """With plain integers, and a `Value` for each array. The flag says that there is none of those."""
    parts: list[Any] = list(index) if isinstance(index, tuple) else [index]
    is_basic = True
    for n, part in enumerate(parts):
        if type(part) is slice:
            if not {type(part.start), type(part.stop), type(part.step)} <= _BASIC:
                parts[n] = slice(_bound(part.start), _bound(part.stop), _bound(part.step))
        elif type(part) not in _BASIC:
            parts[n] = _part(trace, part)
            is_basic &= not isinstance(parts[n], Value)
    if is_basic:
        return tuple(parts), True
    numbers = [isinstance(p, Value) and p.is_number and p.dtype.kind in "iu" for p in parts]
    is_element = len(parts) == ndim and all(
        number or type(p) is int for number, p in zip(numbers, parts, strict=True)
    )
    if not is_element:  # the result may be a view, whose address the host must know
        parts = [int(trace.read(p)) if number else p for number, p in zip(numbers, parts, strict=True)]
    return tuple(parts), not any(isinstance(part, Value) for part in parts)


def _part(trace: Trace, part: object) -> int | Value:
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return int(part)
    if isinstance(part, list | tuple | range) and not len(part):
        part = np.empty(0, INDEX)
    if isinstance(part, list | tuple | range | np.ndarray):
        part = host = host_array(list(part) if isinstance(part, range) else part)
        if host.ndim and host.size and host.dtype.kind in "iu":
            view = trace.view(as_value(trace, host))
            index = _HostIndex(trace, view.shape, view.dtype, -1, view)
            index.least_length = max(int(host.max()) + 1, -int(host.min()))
            return index
    value = as_value(trace, part)
    if value.dtype.kind not in "biu":
        raise InvalidIndexError(
            f"expected integers, slices, None, ... or a mask as an index, got {value.dtype}"
        )
    return int(value.known) if value.known is not None and value.dtype != BOOL else value


def _scatter(
    trace: Trace,
    span: View,
    offsets: Value,
    values: object,
    update: Function | None = None,
    *condition: Value,
) -> None:
    at, source, *conditions = trace.ready(offsets, values, *condition)
    elementwise.writable(trace, span)
    if math.prod(offsets.shape):
        slots = [elementwise.slot_as(trace, each, span.dtype) for each in (at, source, *conditions)]
        trace.write((op.SCATTER, trace.number_of(span), update, offsets.shape, *slots))


def _gather(trace: Trace, span: View, offsets: Value) -> Value:
    trace.ready()
    slot = trace.slot_of(offsets)
    return trace.computed(offsets.shape, span.dtype, trace.emit((op.GATHER, trace.number_of(span), slot)))


def flat_nonzero(trace: Trace, value: Value) -> Value:
    """This waits, to learn how many there are."""
    mask = views.reshaped(trace, value if value.dtype == BOOL else converted(trace, value, BOOL), -1)
    ends = reductions.accumulate(trace, np.add, mask, 0, INDEX)
    count = int(trace.read(get(trace, ends, -1))) if mask.shape[0] else 0
    found = trace.empty((count,), INDEX)
    if count:
        places = apply(trace, np.subtract, ends, 1)
        _scatter(trace, trace.view(found), places, positions(trace, mask.shape), None, mask)
    return found


def nonzero(trace: Trace, value: Value) -> list[Value]:
    flat, found = flat_nonzero(trace, value), []
    for size in value.shape[:0:-1]:
        found.append(apply(trace, np.remainder, flat, size))
        flat = apply(trace, np.floor_divide, flat, size)
    return [flat, *reversed(found)]


def _is_mask(part: object) -> bool:
    return isinstance(part, Value) and part.dtype == BOOL


def _checked(trace: Trace, index: Value, length: int) -> Value:
    if not length and 0 not in index.shape:
        raise InvalidIndexError("an index is out of bounds for an axis of size 0")
    index = call(trace, elements.wrapped, [INDEX] * 3, index, length)
    is_valid = call(trace, elements.is_within, [INDEX, INDEX, BOOL], index, length)
    return elementwise.required(trace, is_valid, index, IndexError, "an index is out of bounds")


def _per_axis(trace: Trace, view: View, parts: tuple[Any, ...]) -> tuple[View, dict[int, Value], list[int]]:
    """What the slices leave, the index of each other axis, and those of the axes that no mask indexes."""
    widths = [len(p.shape) if _is_mask(p) else int(p is not None and p is not ...) for p in parts]
    basic: list[object] = []
    masks, indices, axis = dict[int, Value](), dict[int, Value](), 0
    for part, width in zip(parts, widths, strict=True):
        if _is_mask(part):
            masks[axis] = part
            basic += [slice(None) if width else None] * max(1, width)
        elif type(part) is int:
            basic.append(slice(part, part + 1 or None))
            indices[axis] = converted(trace, 0, INDEX)
        elif isinstance(part, Value):
            indices[axis] = part
            basic.append(slice(None))
        else:
            basic.append(part)
        axis += len(view.shape) - sum(widths) if part is ... else max(1, width)
    left, unchecked = views.sliced(view, tuple(basic)), list(indices)
    for axis, index in indices.items():
        if isinstance(index, _HostIndex) and index.least_length > left.shape[axis]:
            raise InvalidIndexError(f"an index is out of bounds for an axis of size {left.shape[axis]}")
    for first, mask in masks.items():
        if mask.shape != (expected := left.shape[first : first + len(mask.shape)]):
            raise InvalidIndexError(f"expected a mask of shape {expected}, got {mask.shape}")
        indices |= dict(enumerate(nonzero(trace, mask), first))
    return left, indices, unchecked


def _selection(trace: Trace, view: View, parts: tuple[Any, ...]) -> _Selection:
    left, indices, unchecked = _per_axis(trace, view, parts)
    try:
        chosen = np.broadcast_shapes(*(index.shape for index in indices.values()))
    except ValueError:
        listed = " ".join(str(index.shape) for index in indices.values())
        raise InvalidIndexError(
            f"indexing arrays could not be broadcast together with shapes {listed}"
        ) from None
    places = [n for n, part in enumerate(parts) if type(part) is int or isinstance(part, Value)]
    # As in NumPy, their axes stay where they were, unless something else stands between two of them.
    at = min(indices) if places[-1] - places[0] == len(places) - 1 else 0
    steps = left.layout.values[len(left.shape) :]
    others = [(size, steps[n]) for n, size in enumerate(left.shape) if n not in indices]
    axes = [*others[:at], *((size, 0) for size in chosen), *others[at:]]
    shape, trailing = tuple(size for size, _ in axes), (None,) * (len(others) - at)
    reaches = [(size - 1) * step for size, step in zip(left.shape, steps, strict=True) if size]
    low = sum(reach for reach in reaches if reach < 0)
    offsets = apply(trace, np.subtract, positions(trace, shape, tuple(step for _, step in axes)), low)
    choice, count = converted(trace, 0, INDEX), 1
    for axis, index in indices.items():
        if trailing and index.shape:
            index = trace.stored(views.sliced(trace.view(index), (..., *trailing)))
        if axis in unchecked:
            index = _checked(trace, index, left.shape[axis])
        offsets = apply(trace, np.add, offsets, apply(trace, np.multiply, index, steps[axis]))
        choice = apply(trace, np.add, apply(trace, np.multiply, choice, left.shape[axis]), index)
        count *= left.shape[axis]
    span = left.at(left.address + low * left.dtype.itemsize, left.dtype, (sum(map(abs, reaches)) + 1,))
    can_repeat = math.prod(chosen) > 1 and not any(
        _is_mask(p) and p.shape for p in parts[:1] * (len(places) == 1)
    )
    return _Selection(span, offsets, (choice, count) if can_repeat else None)


def get(trace: Trace, value: Value, index: object) -> Value:
    parts, is_basic = _parts(trace, index, len(value.shape))
    if is_basic:
        result = trace.stored(views.sliced_again(trace.view(value), parts))
        if result.shape or ... in parts:
            return result
        result = converted(trace, result)  # a number stays as it is when the array changes
    else:
        span, offsets, _ = _selection(trace, trace.view(trace.ready(value)[0]), parts)  # type: ignore[arg-type]
        result = _gather(trace, span, offsets)
    result.is_number = not result.shape
    return result


def _without_extra_axes(trace: Trace, thing: object, target: Shape, dtype: np.dtype) -> object:
    """An assignment, unlike a ufunc, drops leading axes of length 1."""
    source = trace.operand(np.array(thing, dtype) if isinstance(thing, tuple) and dtype.names else thing)
    if isinstance(source, Value):
        if (extra := len(source.shape) - len(target)) > 0 and set(source.shape[:extra]) == {1}:
            source = views.reshaped(trace, source, source.shape[extra:])
        elementwise.check_fits(source.shape, target)
        elementwise.check_cast(source.dtype, dtype, "unsafe")
    return source


def _is_last(trace: Trace, choice: Value, count: int) -> Value:
    """Of elements that go to one place, NumPy keeps the last."""
    latest, order = trace.view(trace.empty((count,), INDEX)), positions(trace, choice.shape)
    _scatter(trace, latest, choice, 0, elements.atomic_store)
    _scatter(trace, latest, choice, order, elements.atomic_maximum)
    return apply(trace, np.equal, _gather(trace, latest, choice), order)


def put(trace: Trace, target: Value, index: object, thing: object, update: Function | None = None) -> None:
    """`target[index] = thing`. With `update`, an atomic function, every element counts."""
    parts, is_basic = _parts(trace, index, len(target.shape))
    view = trace.view(target)
    if is_basic:
        part = views.sliced_again(view, parts)
        same = thing.stored if isinstance(thing, Value) else None
        # Python ends `a[1:] += 1` by assigning the view to itself.
        if same is None or same.address != part.address or same.layout is not part.layout or part.read_only:
            source = _without_extra_axes(trace, thing, part.shape, part.dtype)
            elementwise.store(trace, trace.stored(part), source)
        return
    copies.writable(view)
    if view.values is None:
        put(trace, aligned := converted(trace, target), parts, thing, update)
        return elementwise.store(trace, target, aligned)
    if view.dtype.names is None and isinstance(thing, str | bytes | type(None)):
        raise InvalidTypeError(f"cannot assign {thing!r} to {view.dtype}")
    thing = thing if view.dtype.names else trace.operand(thing)
    is_uniform = not getattr(thing, "shape", ())
    if (
        is_uniform
        and not update
        and not view.dtype.names
        and len(parts) == 1
        and parts[0].shape == view.shape
    ):
        if _is_mask(parts[0]):  # this needs no count, and so no wait
            value = converted(trace, thing, view.dtype)
            return elementwise.store(trace, target, elementwise.where(trace, parts[0], value, target))
    span, offsets, choices = _selection(trace, view, parts)
    source = _without_extra_axes(trace, thing, offsets.shape, view.dtype)
    if choices is None or update or 0 in offsets.shape:
        _scatter(trace, span, offsets, source, update)
    elif is_uniform and view.dtype.kind in "iuf" and view.dtype.itemsize >= 4:
        _scatter(trace, span, offsets, source, elements.atomic_store)
    else:
        _scatter(trace, span, offsets, source, None, _is_last(trace, *choices))
