"""NumPy's methods, with its parameters. Each takes the trace first, and then any array for `a`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.fusion import elementwise, products, reductions, views
from jitsycl.fusion.elementwise import Casting, apply, as_value, converted
from jitsycl.fusion.reductions import Axes, as_result
from jitsycl.fusion.trace import Trace, Value
from jitsycl.lang.dtypes import DTypeLike, as_dtype

Method = Callable[..., Value]


def dtype_for(trace: Trace, dtype: DTypeLike | None) -> np.dtype | None:
    """Python's `float` is the widest that the device has."""
    if dtype is float or dtype is complex:
        return trace.floats.nearest(np.dtype(dtype))
    return None if dtype is None else as_dtype(dtype)


def target_of(trace: Trace, out: object) -> Value:
    target = trace.operand(out) if isinstance(out, Value) or hasattr(out, "shape") else None
    if not isinstance(target, Value) or target.is_number:
        raise InvalidTypeError(f"expected an array on the device as out=, got {type(out).__name__}")
    return target


def into(trace: Trace, result: Value, out: object, casting: Casting = "same_kind") -> Value:
    """For `out=` of a result that is not broadcast."""
    if out is None:
        return result
    if (target := target_of(trace, out)).shape != result.shape:
        raise InvalidValueError(f"expected out= of shape {result.shape}, got {target.shape}")
    elementwise.store(trace, target, result, casting)
    return target


def reduction(ufunc: np.ufunc) -> Method:
    def method(
        trace: Trace,
        a: object,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: object = None,
        keepdims: bool = False,
        initial: object = None,
        where: object = True,
    ) -> Value:
        value, wanted = as_value(trace, a), dtype_for(trace, dtype)
        if wanted is None and out is not None and ufunc in (np.add, np.multiply):
            wanted = np.promote_types(value.dtype, target_of(trace, out).dtype)
        total = reductions.reduce(trace, ufunc, value, axis, wanted, keepdims, initial, where)
        return into(trace, total, out, "unsafe")

    return method


def _without_dtype(ufunc: np.ufunc) -> Method:
    general = reduction(ufunc)

    def method(trace: Trace, a: object, axis: Axes = None, *args: object, **keywords: object) -> Value:
        return general(trace, a, axis, None, *args, **keywords)

    return method


def _position(is_max: bool) -> Method:
    def method(
        trace: Trace, a: object, axis: int | None = None, out: object = None, *, keepdims: bool = False
    ) -> Value:
        return into(
            trace, reductions.position_of_extreme(trace, is_max, as_value(trace, a), axis, keepdims), out
        )

    return method


def accumulation(ufunc: np.ufunc) -> Method:
    def method(
        trace: Trace, a: object, axis: int | None = None, dtype: DTypeLike | None = None, out: object = None
    ) -> Value:
        running = reductions.accumulate(trace, ufunc, as_value(trace, a), axis, dtype_for(trace, dtype))
        return into(trace, running, out, "unsafe")

    return method


def mean(
    trace: Trace,
    a: object,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: object = None,
    keepdims: bool = False,
) -> Value:
    return into(
        trace, reductions.mean(trace, as_value(trace, a), axis, dtype_for(trace, dtype), keepdims), out
    )


def _spread(is_root: bool) -> Method:
    def method(
        trace: Trace,
        a: object,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: object = None,
        ddof: float = 0,
        keepdims: bool = False,
    ) -> Value:
        found = reductions.variance(trace, as_value(trace, a), axis, dtype_for(trace, dtype), keepdims, ddof)
        return into(trace, apply(trace, np.sqrt, found) if is_root else found, out)

    return method


def astype(
    trace: Trace,
    a: object,
    dtype: DTypeLike,
    order: str = "K",
    casting: Casting = "unsafe",
    copy: bool = True,
) -> Value:
    value = as_value(trace, a)
    wanted = dtype_for(trace, float if dtype is None else dtype) or value.dtype
    if not np.can_cast(value.dtype, wanted, casting):
        raise InvalidTypeError(f"cannot cast {value.dtype} to {wanted} with the casting rule {casting!r}")
    if wanted == value.dtype and not copy:
        return value
    result = converted(trace, value, wanted)
    result.is_number = value.is_number
    return result


def ravel(trace: Trace, a: object, order: str = "C") -> Value:
    value = as_value(trace, a)
    return views.raveled(trace, views.changed_by(trace, value, np.transpose) if is_fortran(order) else value)


def is_fortran(order: str | None) -> bool:
    if order not in ("C", "F", None):
        raise InvalidValueError(
            f'expected the order "C" or "F", as results do not take after their operands, got {order!r}'
        )
    return order == "F"


def flatten(trace: Trace, a: object, order: str = "C") -> Value:
    return converted(trace, ravel(trace, a, order))


def clip(
    trace: Trace,
    a: object,
    a_min: object = None,
    a_max: object = None,
    out: object = None,
    *,
    min: object = None,
    max: object = None,
) -> Value:
    value = as_value(trace, a)
    limits = np.iinfo(value.dtype) if value.dtype.kind in "iu" else None
    result = as_result(trace, converted(trace, value), value.dtype)
    for ufunc, limit in (np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max):
        is_void = (
            limits
            and type(limit) is int
            and (limit < limits.min if ufunc is np.maximum else limit > limits.max)
        )
        if limit is not None and not is_void:
            result = apply(trace, ufunc, result, limit)
    return into(trace, result, out)


def round_to(trace: Trace, a: object, decimals: int = 0, out: object = None) -> Value:
    value = as_value(trace, a)
    if value.dtype.kind in "biu" and decimals >= 0:
        return into(trace, astype(trace, value, value.dtype), out)
    there, back = (np.multiply, np.divide) if decimals >= 0 else (np.divide, np.multiply)
    unit = 10.0 ** abs(decimals)
    rounded = apply(trace, back, apply(trace, np.rint, apply(trace, there, value, unit)), unit)
    return into(trace, as_result(trace, rounded, value.dtype), out)


def dot(trace: Trace, a: object, b: object, out: object = None) -> Value:
    return into(trace, products.dot(trace, as_value(trace, a), as_value(trace, b)), out)


def matmul(trace: Trace, a: object, b: object, out: object = None) -> Value:
    return into(trace, products.matmul(trace, as_value(trace, a), as_value(trace, b)), out)


REDUCTIONS: dict[str, Method] = {
    "sum": reduction(np.add),
    "prod": reduction(np.multiply),
    "min": _without_dtype(np.minimum),
    "max": _without_dtype(np.maximum),
    "any": _without_dtype(np.logical_or),
    "all": _without_dtype(np.logical_and),
    "argmin": _position(False),
    "argmax": _position(True),
    "mean": mean,
    "var": _spread(False),
    "std": _spread(True),
    "cumsum": accumulation(np.add),
    "cumprod": accumulation(np.multiply),
}
