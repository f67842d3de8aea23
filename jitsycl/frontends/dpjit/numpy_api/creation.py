"""The functions that make an array. It gets memory only if a kernel has to store it."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from jitsycl.errors import InvalidValueError
from jitsycl.frontends.dpjit.call import Call, device_can_hold, is_array, leaves, mapped
from jitsycl.frontends.dpjit.deferred import plain
from jitsycl.fusion import elementwise, methods, views
from jitsycl.fusion.elementwise import apply, as_value, converted, positions
from jitsycl.fusion.trace import Value
from jitsycl.lang.dtypes import as_shape


def _dtype(call: Call, dtype: Any, default: Any = float) -> Any:
    return methods.dtype_for(call, default if dtype is None else dtype)


def empty(call: Call, shape: Any, dtype: Any = None, order: str = "C") -> Value:
    if methods.is_fortran(order):
        return views.changed_by(call, empty(call, as_shape(shape)[::-1], dtype), np.transpose)
    return call.empty(as_shape(shape), _dtype(call, dtype))


def full(call: Call, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Value:
    shape = as_shape(shape)
    fill: Any = call.operand(fill_value)
    dtype = _dtype(call, dtype, elementwise.result_type(call, fill))
    elementwise.check_fits(elementwise.shape_of(fill), shape)
    if not isinstance(fill, Value):
        fill = np.full((), fill_value, dtype)[()]  # which wraps where a conversion would raise
    if not methods.is_fortran(order) and not dtype.names:
        return converted(call, fill, dtype, shape)
    made = empty(call, shape, dtype, order)
    elementwise.store(call, made, fill if isinstance(fill, Value) else call.uploaded(np.asarray(fill)))
    return made


def zeros(call: Call, shape: Any, dtype: Any = None, order: str = "C") -> Value:
    return full(call, shape, 0, _dtype(call, dtype), order)


def ones(call: Call, shape: Any, dtype: Any = None, order: str = "C") -> Value:
    return full(call, shape, 1, _dtype(call, dtype), order)


def _like(call: Call, a: Any, dtype: Any, order: str, shape: Any) -> dict[str, Any]:
    model = as_value(call, a)
    return {
        "shape": model.shape if shape is None else shape,
        "dtype": _dtype(call, dtype, model.dtype),
        "order": "F" if order == "F" else "C",
    }


def _like_form(make: Any) -> Any:
    def like(
        call: Call, a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
    ) -> Any:
        return make(call, **_like(call, a, dtype, order, shape))

    return like


def full_like(
    call: Call,
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Value:
    return full(call, fill_value=fill_value, **_like(call, a, dtype, order, shape))


def arange(call: Call, start: Any = 0, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop, step = map(plain, (0, start, step) if stop is None else (start, stop, step))
    step = 1 if step is None else step
    dtype = _dtype(call, dtype, call.floats.nearest(np.arange(start, start, step + 0 * stop).dtype))
    if dtype.kind not in "iuf" or not step:
        return call.uploaded(np.arange(start, stop, step, dtype=dtype))
    are_whole = all(isinstance(each, int | np.integer) for each in (start, stop, step))
    count = len(range(start, stop, step)) if are_whole else max(0, math.ceil((stop - start) / step))
    # NumPy takes its step from the first two elements.
    first, second = np.array([start, start + step * (count > 1)]).astype(dtype)
    index = converted(call, positions(call, (count,)), dtype)
    return apply(call, np.add, apply(call, np.multiply, index, np.subtract(second, first)), first)


def linspace(
    call: Call,
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
) -> Any:
    start, stop, num = plain(start), plain(stop), operator.index(num)
    if is_array(start) or is_array(stop) or np.ndim(start) or np.ndim(stop):
        return NotImplemented
    if num < 2 or not call.floats.fp64:  # NumPy's values take float64 arithmetic
        made, step = np.linspace(start, stop, num, endpoint, retstep=True, dtype=dtype)
        values = call.uploaded(made.astype(_dtype(call, dtype, call.floats.nearest(made.dtype))))
    else:
        step = np.linspace(start, stop, 2).dtype.type(np.subtract(stop, start) / (num - endpoint))
        index: Any = positions(call, (num,))
        values = converted(call, index, step.dtype) * step + start
        values = (
            elementwise.where(call, index == num - 1, step.dtype.type(stop), values) if endpoint else values
        )
        dtype = _dtype(call, dtype, values.dtype)
        values = converted(call, apply(call, np.floor, values) if dtype.kind in "iu" else values, dtype)
    return (values, step) if retstep else values


def diagonals(call: Call, shape: tuple[int, ...]) -> Any:
    """The number of each element's diagonal."""
    return positions(call, shape, (-1, 1))


def eye(call: Call, N: int, M: int | None = None, k: int = 0, dtype: Any = float) -> Value:
    return converted(call, diagonals(call, as_shape((N, N if M is None else M))) == k, _dtype(call, dtype))


def identity(call: Call, n: int, dtype: Any = None) -> Value:
    return eye(call, n, dtype=dtype)


def array(
    call: Call,
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
) -> Any:
    if not any(is_array(call.take(each)) for each in leaves([object])):
        given = mapped(plain, call.seen(object))
        host = np.array(given, dtype, ndmin=ndmin)
        if not device_can_hold(host.dtype):
            return host
        may_be_a_buffer = not isinstance(given, list | tuple) and not hasattr(object, "dtype")
        if may_be_a_buffer and not copy and (viewed := np.asarray(given)).base is not None:
            return array(call, viewed, dtype, copy=copy, order=order, ndmin=ndmin)
        wanted = _dtype(
            call, dtype, host.dtype if hasattr(object, "dtype") else call.floats.nearest(host.dtype)
        )
        object, copy = call.uploaded(host.astype(wanted, copy=False)), None
    value = as_value(call, object)
    dtype = _dtype(call, dtype, value.dtype)
    if order == "F":
        flipped = array(call, views.changed_by(call, value, np.transpose), dtype, copy=copy, order="C")
        value, copy = views.changed_by(call, flipped, np.transpose), None
    is_unfit = dtype != value.dtype or (
        order == "C" and value.stored and not value.stored.layout.is_contiguous
    )
    if is_unfit and copy is False:
        raise InvalidValueError("such an array cannot be made without a copy")
    value = converted(call, value, dtype) if copy or is_unfit else value
    return views.reshaped(call, value, (1,) * (ndmin - len(value.shape)) + value.shape)


def asarray(
    call: Call, a: Any, dtype: Any = None, order: str | None = None, *, copy: bool | None = None
) -> Any:
    return array(call, a, dtype, copy=copy, order=order)


def copy(call: Call, a: Any, order: str = "K") -> Any:
    return a if isinstance(a, Value) and a.is_number else array(call, a, order=order)


FUNCTIONS: dict[object, Any] = {
    **{getattr(np, f.__name__): f for f in (empty, zeros, ones, full, full_like, arange, linspace, eye)},
    **{getattr(np, f.__name__): f for f in (identity, array, asarray, copy)},
    **{getattr(np, f"{make.__name__}_like"): _like_form(make) for make in (empty, zeros, ones)},
    np.ndarray: empty,
    np.asanyarray: asarray,
    np.ascontiguousarray: functools.partial(asarray, order="C"),
    np.asfortranarray: functools.partial(asarray, order="F"),
}
