"""Runs one operation on arrays at once, as a trace of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.fusion import elementwise
from jitsycl.fusion.trace import Trace, Value
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.memory.host import BYTE, host_array
from jitsycl.runtime.transfers import copies, fills
from jitsycl.runtime.view import HasView, View, queue_for, viewed

_USUAL_PARTS = frozenset((int, slice))


def basic_index(index: object) -> tuple[Any, ...] | None:
    """Its parts, if it gives a view."""
    parts = index if isinstance(index, tuple) else (index,)
    if _USUAL_PARTS.issuperset(map(type, parts)):
        return parts
    for part in parts:
        is_integer = isinstance(part, int | np.integer) and not isinstance(part, bool)
        if not (is_integer or part is None or part is ... or isinstance(part, slice)):
            if isinstance(part, list | tuple | range | bool) or hasattr(part, "__dlpack__"):
                return None
            raise InvalidTypeError(
                "an Array takes integers, slices, None, ..., masks and arrays of integers as indices, got "
                f"{type(part).__name__}"
            )
    return parts


def finish(target: View) -> None:
    """As after an assignment, a `host_view()` shows the result at once."""
    if target.memory.kind != "device" and current_recording.get() is None:
        target.wait(writing=True)


def evaluate(function: Callable[..., Value], array: HasView, *args: object, **keywords: object) -> View:
    """One of the functions of `fusion`, which take a trace and then an array."""
    view = array._view  # noqa: SLF001
    if isinstance(keywords.get("out"), np.ndarray):
        raise InvalidTypeError("expected an array on the device as out=, got one of NumPy's")
    trace = Trace(queue_for([view], None))
    result = trace.result(function(trace, trace.stored(view), *args, **keywords))
    finish(result)
    return result


def change(function: Callable[..., object], target: View, *args: object) -> None:
    trace = Trace(queue_for([target], None))
    function(trace, trace.stored(target), *args)
    trace.flush()
    finish(target)


def assign(target: View, values: ArrayLike) -> None:
    """`target[...] = values`, which converts and broadcasts as NumPy does."""
    source = view_of(values) or host_array(values, target.dtype)
    if not isinstance(source, View) and not source.ndim:
        return fills.fill(target, source)
    if isinstance(source, View) and (source.shape, source.dtype) == (target.shape, target.dtype):
        # The host cannot look at these, and so need not wait.
        if (
            target.size
            and target.memory.kind == source.memory.kind == "device"
            and target.address != source.address
        ):
            return copies.start_between(target, source)
    while len(source.shape) > len(target.shape) and source.shape[0] == 1:
        source = viewed(source, lambda array: array[0, ...])
    try:
        spread = copies.broadcast(source, target.shape)
    except InvalidValueError:
        is_bytes = any(len(array.shape) == 1 and array.dtype == BYTE for array in (target, source))
        if isinstance(source, View) and is_bytes and source.nbytes == target.nbytes:
            return copies.memcpy(target, source)
        raise InvalidValueError(f"cannot assign shape {source.shape} to shape {target.shape}") from None
    if isinstance(source, View) and source.dtype != target.dtype:
        return change(elementwise.store, target, source)
    # Python ends `a[1:] += 1` by assigning the view to itself.
    if not (isinstance(spread, View) and target.is_same_as(spread) and not spread.read_only):
        copies.memcpy(target, spread)
