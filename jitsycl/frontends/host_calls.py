"""Runs an operation for a caller on the host, in a trace of its own, with arrays of any library."""

from collections.abc import Callable, Sequence

import numpy as np

from jitsycl.arrays import eager
from jitsycl.errors import InvalidTypeError
from jitsycl.frontends import kinds, operands
from jitsycl.fusion import elementwise
from jitsycl.fusion.trace import Trace, Value
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import queue_for

#: It takes the trace, the inputs, and the array on the device that takes the result, if there is one.
Operation = Callable[[Trace, Sequence[object], object], Value]


def unrecordable(name: str) -> InvalidTypeError:
    return InvalidTypeError(
        f"in a js.Graph, {name}() takes device arrays and numbers, and cannot read or give a host array. "
        "For a result in another library's array, pass out=."
    )


def call(name: str, operation: Operation, inputs: Sequence[object], out: object) -> object:
    """Among a trace's values, as in `dpjit`, it only joins that trace."""
    for thing in *inputs, out:
        if isinstance(thing, Value):
            return operation(thing.trace, inputs, out)
    target = None if out is None else copies.writable(out)
    views, model = [kinds.device_view(thing) for thing in inputs], kinds.model_of(inputs)
    on_host = isinstance(target, np.ndarray)
    if current_recording.get() is not None and (on_host or (out is None and not kinds.is_ours(model))):
        raise unrecordable(name)
    found = [view for view in (*views, target) if view is not None and not isinstance(view, np.ndarray)]
    trace = Trace(queue_for(found, None))
    given = [thing if view is None else trace.stored(view) for thing, view in zip(inputs, views, strict=True)]
    if target is None:
        return kinds.like(model, trace.result(operation(trace, given, None)))
    if isinstance(target, np.ndarray):
        dtype = trace.floats.nearest(operands.device_dtype(target))
        operands.write_back(target, trace.result(operation(trace, given, trace.empty(target.shape, dtype))))
    else:
        operation(trace, given, trace.stored(target))
        trace.flush()
        eager.finish(target)
    return out


def into(trace: Trace, result: Value, out: object) -> Value:
    """For `out=`, to whose shape `result` may be broadcast."""
    if out is None:
        return result
    # The trace would take a host array too, but write to its own copy of it.
    target = trace.operand(out) if isinstance(out, Value) or kinds.device_view(out) is not None else None
    if not isinstance(target, Value) or target.is_number:
        raise InvalidTypeError(f"expected an array on the device as out=, got {type(out).__name__}")
    elementwise.store(trace, target, result, "same_kind")
    return target
