"""Matrix products, as a sum over a broadcast product that is one kernel, or in tiles where that is faster."""

from collections.abc import Callable

import numpy as np

from jitsycl.errors import InvalidValueError
from jitsycl.fusion import views
from jitsycl.fusion.elementwise import apply, broadcast, converted, result_type
from jitsycl.fusion.reductions import reduce
from jitsycl.fusion.trace import Trace, Value
from jitsycl.lang.dtypes import Shape
from jitsycl.primitives import multiplying
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.view import View

_ALL = slice(None)
#: Starts the product of two stacks of matrices of one dtype, into a third.
Multiply = Callable[[View, View, View, Queue], None]


def _with_axes(trace: Trace, value: Value, *parts: object) -> Value:
    return trace.stored(views.sliced(trace.view(value), parts))


def _sum_of_products(trace: Trace, left: Value, right: Value, axis: int) -> Value:
    terms = apply(trace, np.multiply, left, right)
    return reduce(trace, np.add, terms, axis, terms.dtype)


def _check(left: Value, right: Value) -> None:
    if not left.shape or not right.shape or left.shape[-1] != right.shape[-2:][0]:
        raise InvalidValueError(f"shapes {left.shape} and {right.shape} are not aligned for a matrix product")


def shape_of(left: Value, right: Value) -> Shape:
    _check(left, right)
    columns = right.shape[-1:] if len(right.shape) > 1 else ()
    try:
        stack = broadcast(left.shape[:-2], right.shape[:-2])
    except InvalidValueError:
        raise InvalidValueError(f"cannot broadcast stacks of shapes {left.shape} and {right.shape}") from None
    return *stack, *left.shape[-2:-1], *columns


def _in_memory(trace: Trace, value: Value, dtype: np.dtype) -> View:
    return trace.view(trace.ready(value)[0] if value.dtype == dtype else converted(trace, value, dtype))  # type: ignore[arg-type]


def matmul(
    trace: Trace, left: Value, right: Value, out: View | None = None, multiply: Multiply | None = None
) -> Value:
    """The result may be put in `out`, which is contiguous and apart from the others."""
    shape = shape_of(left, right)
    if len(right.shape) == 1:
        return _sum_of_products(trace, left, right, -1)
    if len(left.shape) == 1:
        return _sum_of_products(trace, _with_axes(trace, left, _ALL, None), right, -2)
    dtype = result_type(trace, left, right)
    if multiply or multiplying.suits(trace.queue.device, dtype, shape, left.shape[-1]):
        a, b = _in_memory(trace, left, dtype), _in_memory(trace, right, dtype)
        result = trace.empty(shape, dtype) if out is None else trace.stored(out)
        trace.flush()
        (multiply or multiplying.multiply)(a, b, trace.view(result), trace.queue)
        return result
    rows, columns = _with_axes(trace, left, ..., None), _with_axes(trace, right, ..., None, _ALL, _ALL)
    return _sum_of_products(trace, rows, columns, -2)


def dot(trace: Trace, left: Value, right: Value) -> Value:
    if not left.shape or not right.shape:
        return apply(trace, np.multiply, left, right)
    _check(left, right)
    if len(right.shape) <= 2 or len(left.shape) == 1:
        return matmul(trace, left, right)
    spread = _with_axes(trace, left, ..., *[None] * (len(right.shape) - 2), _ALL, None)
    return _sum_of_products(trace, spread, right, -2)
