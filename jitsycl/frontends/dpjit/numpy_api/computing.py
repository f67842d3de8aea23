"""The functions that reduce, compare, search and sort."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jitsycl import algorithms
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.frontends.dpjit.call import Call, is_array, mapped
from jitsycl.frontends.dpjit.deferred import plain
from jitsycl.frontends.dpjit.numpy_api import creation
from jitsycl.fusion import elements, elementwise, indexing, methods, reductions
from jitsycl.fusion.elementwise import BOOL, apply, as_value, converted
from jitsycl.fusion.trace import Value

_SUM, _MIN, _MAX = (methods.REDUCTIONS[name] for name in ("sum", "min", "max"))


def _value(call: Call, thing: object) -> Any:
    return as_value(call, thing)


def where(call: Call, condition: Any, *choices: Any) -> Any:
    if not choices:
        return nonzero(call, condition)
    if len(choices) != 2:
        raise InvalidValueError("np.where takes a condition alone, or with two choices")
    chosen = elementwise.where(call, condition, *choices)
    chosen.is_number = False
    return chosen


def nonzero(call: Call, a: Any) -> Any:
    return tuple(indexing.nonzero(call, as_value(call, a)))


def flatnonzero(call: Call, a: Any) -> Any:
    return indexing.flat_nonzero(call, as_value(call, a))


def count_nonzero(call: Call, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _SUM(call, converted(call, a, BOOL), axis, keepdims=keepdims)


def ptp(call: Call, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    ends = (extreme(call, a, axis, keepdims=keepdims) for extreme in (_MAX, _MIN))
    return methods.into(call, apply(call, np.subtract, *ends), out)


def average(call: Call, a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return methods.mean(call, a, axis, keepdims=keepdims)
    value, weights = _value(call, a), _value(call, weights)
    if weights.shape != value.shape:
        return NotImplemented
    kinds = [value, weights, *[np.float64(0)] * (value.dtype.kind in "biu")]
    weights = converted(call, weights, elementwise.result_type(call, *kinds))
    return (value * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


def nansum(call: Call, a: Any, *args: Any, **keywords: Any) -> Any:
    value = _value(call, a)
    return _SUM(call, elementwise.where(call, value == value, value, value.dtype.type(0)), *args, **keywords)


def _ignoring_nan(ufunc: np.ufunc) -> Any:
    general = methods.reduction(ufunc)
    return lambda call, a, axis=None, out=None, keepdims=False: general(call, a, axis, None, out, keepdims)


def norm(call: Call, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    value = _value(call, x)
    count = len(reductions.axes_of(axis, value.ndim))
    is_frobenius = ord == "fro" and count == 2
    if (
        is_frobenius
        or (ord is None and (axis is None or count <= 2))
        or (count == 1 and not isinstance(ord, str))
    ):
        return reductions.norm(call, value, None if is_frobenius else ord, axis, keepdims)
    return NotImplemented


def vdot(call: Call, a: Any, b: Any) -> Any:
    first = methods.ravel(call, a)
    return methods.dot(
        call, apply(call, np.conj, first) if first.dtype.kind == "c" else first, methods.ravel(call, b)
    )


def inner(call: Call, a: Any, b: Any) -> Any:
    second = _value(call, b)
    return call.callee(np.dot)(a, second.mT if second.ndim > 1 else second)


def outer(call: Call, a: Any, b: Any, out: Any = None) -> Any:
    return methods.into(call, _value(call, a).reshape(-1, 1) * _value(call, b).reshape(-1), out)


def trace(call: Call, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return _SUM(call, _value(call, a).diagonal(offset, axis1, axis2), -1, dtype)


def cross(call: Call, a: Any, b: Any) -> Any:
    u, v = _value(call, a), _value(call, b)
    if u.shape[-1:] != (3,) or v.shape[-1:] != (3,):
        return NotImplemented
    parts = [u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return call.callee(np.stack)(parts, -1)


def diff(call: Call, a: Any, n: int = 1, axis: int = -1) -> Any:
    value = _value(call, a)
    ahead = (slice(None),) * normalize_axis_index(axis, value.ndim)
    if n < 0:
        raise InvalidValueError(f"the order of a difference must not be negative, got {n}")
    for _ in range(n):
        value = apply(
            call, np.not_equal if value.dtype == BOOL else np.subtract, value[*ahead, 1:], value[*ahead, :-1]
        )
    return value


def isclose(
    call: Call, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    operands = call.ready(a, b)
    x, y = (
        _value(call, converted(call, each, elementwise.result_type(call, *operands, 1.0)))
        for each in operands
    )
    is_close = (abs(x - y) <= atol + rtol * abs(y)) & apply(call, np.isfinite, y) | (x == y)
    return is_close | ((x != x) & (y != y)) if equal_nan else is_close


def allclose(call: Call, *args: Any, **keywords: Any) -> bool:
    return bool(_value(call, isclose(call, *args, **keywords)).all())


def array_equal(call: Call, a1: Any, a2: Any) -> bool:
    first, second = _value(call, a1), _value(call, a2)
    return first.shape == second.shape and bool(_value(call, first == second).all())


def nan_to_num(call: Call, x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    value = _value(call, x)
    if value.dtype.kind != "f":
        return NotImplemented if value.dtype.kind == "c" else creation.copy(call, value)
    largest, result = np.finfo(value.dtype).max, elementwise.where(call, value != value, nan, value)
    for infinity, given, usual in (np.inf, posinf, largest), (-np.inf, neginf, -largest):
        result = elementwise.where(call, value == infinity, usual if given is None else given, result)
    return result


def copyto(call: Call, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source = methods.target_of(call, dst), call.operand(src)
    given = getattr(source, "dtype", None) or elementwise.result_type(call, target, source)
    elementwise.check_cast(given, target.dtype, casting)
    source = converted(call, source, target.dtype)
    elementwise.store(
        call, target, source if where is True else elementwise.where(call, where, source, target)
    )


def _by_algorithm(call: Call, function: Any, *args: Any, **keywords: Any) -> Any:
    args, keywords = mapped(
        lambda each: Array(call.view(each)) if is_array(each) else plain(each), (args, keywords)
    )
    call.flush()
    call.note("algorithm", f"js.algorithms.{function.__name__}")
    with call.queue:
        return call.stored(function(*args, **keywords)._view)  # noqa: SLF001


def _sorting(function: Any) -> Any:
    def sort(call: Call, a: Any, axis: int | None = -1, kind: object = None, *, stable: object = None) -> Any:
        value = _value(call, a)
        return (
            _by_algorithm(call, function, value, axis=axis) if value.dtype.kind in "biuf" else NotImplemented
        )

    return sort


def median(call: Call, a: Any, axis: int | None = None) -> Any:
    if isinstance(axis, tuple) or not (value := _value(call, a)).size or value.dtype.kind not in "biuf":
        return NotImplemented
    lines = call.callee(np.moveaxis)(_by_algorithm(call, algorithms.sort, value, axis=axis), axis or 0, 0)
    middle = lines[(len(lines) - 1) // 2 : len(lines) // 2 + 1].mean(0)
    last = lines[-1]  # a nan, if there is any
    return reductions.as_result(call, elementwise.where(call, last == last, middle, last), middle.dtype)


def histogram(call: Call, a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if isinstance(bins, str):
        return NotImplemented
    given = _value(call, a), bins, range
    counts = _by_algorithm(call, algorithms.histogram, *given, weights=weights)
    return counts, _by_algorithm(call, algorithms.histogram_bin_edges, *given)


def bincount(call: Call, x: Any, weights: Any = None, minlength: int = 0) -> Any:
    value = _value(call, x)
    if value.ndim != 1 or value.dtype.kind not in "biu":
        raise InvalidTypeError(f"expected a 1-D array of integers, got {value.dtype} of shape {value.shape}")
    value = _value(call, converted(call, value, elementwise.INDEX))
    low, high = value.min(initial=0), value.max(initial=minlength - 1)
    if low < 0:
        raise InvalidValueError("np.bincount takes no negative numbers")
    counts = creation.zeros(call, int(high) + 1, int if weights is None else float)
    indexing.put(call, counts, value, 1 if weights is None else weights, elements.atomic_add)
    return counts


def _on_dtypes(function: Any) -> Any:
    """For one that looks only at the kind of its arguments."""

    def like(value: Any) -> object:
        return (
            value.weak()
            if value.weak
            else value.dtype.type(0)
            if value.is_number
            else np.empty(0, value.dtype)
        )

    return lambda call, *args: function(*(like(a) if isinstance(a, Value) else a for a in args))


FUNCTIONS: dict[object, Any] = {
    **{getattr(np, name): method for name, method in methods.REDUCTIONS.items()},
    **{
        getattr(np, f.__name__): f for f in (where, nonzero, flatnonzero, count_nonzero, ptp, average, nansum)
    },
    **{getattr(np, f.__name__): f for f in (vdot, inner, outer, trace, cross, diff, isclose, allclose)},
    **{getattr(np, f.__name__): f for f in (array_equal, nan_to_num, copyto, median, histogram, bincount)},
    **{f: _on_dtypes(f) for f in (np.result_type, np.iscomplexobj, np.isrealobj, np.isscalar)},
    **{f: methods.round_to for f in (np.round, np.around)},
    np.amin: _MIN,
    np.amax: _MAX,
    np.nanmin: _ignoring_nan(np.fmin),
    np.nanmax: _ignoring_nan(np.fmax),
    np.astype: methods.astype,
    np.clip: methods.clip,
    np.linalg.norm: norm,
    np.sort: _sorting(algorithms.sort),
    np.argsort: _sorting(algorithms.argsort),
    np.argwhere: lambda call, a: call.callee(np.stack)(nonzero(call, a), 1),
    np.angle: lambda call, z: apply(call, np.arctan2, _value(call, z).imag, _value(call, z).real),
}
