"""Matrix products, as a sum over a broadcast product. Each is one kernel."""

import numpy as np

from jitsycl.errors import InvalidValueError
from jitsycl.fusion import views
from jitsycl.fusion.elementwise import apply, broadcast
from jitsycl.fusion.reductions import reduce
from jitsycl.fusion.trace import Trace, Value

_ALL = slice(None)


def _with_axes(trace: Trace, value: Value, *parts: object) -> Value:
    return trace.stored(views.sliced(trace.view(value), parts))


def _sum_of_products(trace: Trace, left: Value, right: Value, axis: int) -> Value:
    terms = apply(trace, np.multiply, left, right)
    return reduce(trace, np.add, terms, axis, terms.dtype)


def _check(left: Value, right: Value) -> None:
    if not left.shape or not right.shape or left.shape[-1] != right.shape[-2:][0]:
        raise InvalidValueError(f"shapes {left.shape} and {right.shape} are not aligned for a matrix product")


def matmul(trace: Trace, left: Value, right: Value) -> Value:
    _check(left, right)
    if len(right.shape) == 1:
        return _sum_of_products(trace, left, right, -1)
    if len(left.shape) == 1:
        return _sum_of_products(trace, _with_axes(trace, left, _ALL, None), right, -2)
    broadcast(left.shape[:-2], right.shape[:-2])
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
