"""`reduce` and `accumulate` of a vectorized function. Each takes the trace first, as in `fusion.methods`."""

from __future__ import annotations

import math
from typing import Any, Protocol

import numpy as np

from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.abi.ufuncs import Operand
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.fusion import elementwise, reductions, views
from jitsycl.fusion.trace import Trace, Value
from jitsycl.kernels.kernel import kernel
from jitsycl.primitives import lines
from jitsycl.primitives.scanning import scan_along


class Foldable(Protocol):
    __name__: str
    nin: int
    identity: complex | None
    reorderable: bool

    def loop(self, operands: tuple[Operand, ...], fp64: bool) -> tuple[np.dtype, ...]: ...

    def __call__(self, *args: object) -> object: ...


@kernel(wraparound=False)
def _in_order(item: Any, running: Any, combine: Any) -> None:
    outer, length, inner = running.shape
    for line in range(item.get_id(0), outer * inner, item.get_range(0)):
        i, j = divmod(line, inner)
        total = running[i, 0, j]
        for k in range(1, length):
            running[i, k, j] = total = running.dtype.type(combine(total, running[i, k, j]))


def _running_dtype(trace: Trace, function: Foldable, given: np.dtype) -> np.dtype:
    """The one that the function both takes and gives."""
    if function.nin != 2:
        raise InvalidValueError(f"{function.__name__}() must have 2 inputs to reduce, and has {function.nin}")
    while True:
        *inputs, result = function.loop((given, given), trace.floats.fp64)
        wider = trace.floats.nearest(np.result_type(*inputs, result))
        if inputs == [result, result]:
            return result
        if wider == given:
            raise InvalidTypeError(
                f"{function.__name__}() cannot reduce, as it takes {inputs[0]} and {inputs[1]} "
                f"but gives {result}"
            )
        given = wider


def _axes(value: Value, axis: reductions.Axes) -> tuple[int, ...]:
    try:
        return reductions.axes_of(axis, len(value.shape))
    except ValueError as error:
        raise InvalidValueError(str(error)) from None


def _running(trace: Trace, function: Foldable, value: Value, axis: int, dtype: np.dtype) -> Value:
    if not math.prod(value.shape):
        return trace.empty(value.shape, dtype)
    if function.reorderable:
        (source,), result = trace.ready(value), trace.empty(value.shape, dtype)
        assert isinstance(source, Value)
        scan_along(trace.result(source), trace.view(result), axis, function, False)
        return result
    result = elementwise.converted(trace, value, dtype)
    view, shape = trace.result(result), lines.around(value.shape, axis)
    count = min(shape[0] * shape[2], INDEX_LIMIT // 2)
    _in_order[count].on(trace.queue)(view.at(view.address, dtype, shape), function)
    return result


def accumulate(trace: Trace, function: Foldable, array: object, axis: int = 0) -> Value:
    value = elementwise.as_value(trace, array)
    if len(axes := _axes(value, axis)) != 1:
        raise InvalidValueError(f"accumulate takes one axis, got {axis}")
    return _running(trace, function, value, axes[0], _running_dtype(trace, function, value.dtype))


def reduce(
    trace: Trace, function: Foldable, array: object, axis: reductions.Axes = 0, keepdims: bool = False
) -> Value:
    value, name = elementwise.as_value(trace, array), function.__name__
    axes, dtype = _axes(value, axis), _running_dtype(trace, function, value.dtype)
    if len(axes) > 1 and not function.reorderable:
        raise InvalidValueError(f"{name}() has no identity=, so it is not reorderable, and reduces one axis")
    shape = tuple(1 if n in axes else size for n, size in enumerate(value.shape) if keepdims or n not in axes)
    start = None if function.identity is None else np.asarray(function.identity).astype(dtype)[()]
    if not reductions.count_of(value, axes):
        if start is None:
            raise InvalidValueError(f"{name}() has no identity, so it cannot reduce no elements")
        return reductions.as_result(trace, elementwise.converted(trace, start, dtype, shape), dtype)
    for each in axes:
        running = trace.view(_running(trace, function, value, each, dtype))
        value = trace.stored(views.sliced(running, (*[slice(None)] * each, slice(-1, None))))
    value = views.reshaped(trace, value, shape)
    if start is not None:  # NumPy begins with it
        return elementwise.call(trace, function, [dtype] * 3, start, value)
    # A copy, as a view would keep all the running values alive.
    return reductions.as_result(trace, elementwise.converted(trace, value, dtype), dtype)
