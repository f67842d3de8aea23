"""Reductions over any axes, each in the kernel of the expression under it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.fusion import elements, views
from jitsycl.fusion import instructions as op
from jitsycl.fusion.elementwise import BOOL, INDEX, apply, converted, positions, where
from jitsycl.fusion.instructions import Function
from jitsycl.fusion.trace import Floats, Trace, Value
from jitsycl.lang.dtypes import Shape
from jitsycl.primitives.scanning import scan_along
from jitsycl.runtime.memory.layout import contiguous_strides

Axes = int | Sequence[int] | None
_SMALLEST, _LARGEST = (np.minimum, np.fmin), (np.maximum, np.fmax)
#: The order of the elements makes no difference to these, rounding apart.
COMMUTATIVE = frozenset(
    getattr(np, name)
    for name in """
        add multiply minimum maximum fmin fmax logical_and logical_or logical_xor bitwise_and bitwise_or
        bitwise_xor hypot logaddexp logaddexp2 gcd lcm
    """.split()
)
_SINGLE = np.dtype("f4")


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    if not ndim and axis in (0, -1):  # as NumPy's reductions allow
        return ()
    return tuple(range(ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, ndim)))


def count_of(value: Value, axis: Axes) -> int:
    return math.prod(value.shape[n] for n in axes_of(axis, len(value.shape)))


def _extreme(dtype: np.dtype, is_highest: bool) -> np.generic:
    limits: tuple[float, float] = (False, True) if dtype == BOOL else (-np.inf, np.inf)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    return dtype.type(limits[is_highest])


@functools.lru_cache(maxsize=1024)
def _types(
    ufunc: np.ufunc, given: np.dtype, wanted: np.dtype | None, floats: Floats
) -> tuple[np.dtype, np.generic]:
    """That of the result, and the neutral element in the type that the kernel works in."""
    try:
        if ufunc not in COMMUTATIVE:
            raise TypeError("it is not associative and commutative, and elements are combined in parallel")
        result = floats.nearest(ufunc.reduce(np.ones(1, given), dtype=wanted).dtype)
        if result.kind == "c" and ufunc in _SMALLEST + _LARGEST:
            raise TypeError("complex numbers have no order")
    except TypeError as error:
        raise InvalidTypeError(f"cannot reduce {given} with {ufunc.__name__}: {error}") from None
    running = _SINGLE if result == "f2" else result
    if ufunc in (np.fmin, np.fmax) and running.kind == "f":
        return result, running.type(np.nan)
    if ufunc in _SMALLEST + _LARGEST:
        return result, _extreme(running, ufunc in _SMALLEST)
    return result, running.type(1) if ufunc is np.lcm else ufunc.reduce(np.empty(0, running), dtype=running)


def _reduce(
    trace: Trace,
    combine: Function,
    values: Sequence[Value],
    starts: Sequence[np.generic],
    axes: tuple[int, ...],
    keepdims: bool,
) -> Value:
    """The last of the results."""
    domain = values[0].shape
    kept = tuple([1 if n in axes else size for n, size in enumerate(domain)])
    shape = kept if keepdims else tuple([size for n, size in enumerate(domain) if n not in axes])
    if 0 in domain:
        result = converted(trace, starts[-1], None, shape)
    else:
        operands, results = trace.ready(*values), [trace.empty(shape, start.dtype) for start in starts]
        targets = [trace.view(each) for each in results]
        arrays = [trace.number_of(t if keepdims else t.at(t.address, t.dtype, kept)) for t in targets]
        slots = tuple(map(trace.slot_of, operands)), tuple(map(trace.scalar, starts))  # type: ignore[arg-type]
        trace.write((op.REDUCE, tuple(arrays), combine, domain, axes, *slots))
        result = results[-1]
    result.is_number = not shape
    return result


def as_result(trace: Trace, value: Value, dtype: np.dtype) -> Value:
    result = value if value.dtype == dtype else converted(trace, value, dtype)
    result.is_number = not result.shape
    return result


def reduce(
    trace: Trace,
    ufunc: np.ufunc,
    value: Value,
    axis: Axes = None,
    dtype: np.dtype | None = None,
    keepdims: bool = False,
    initial: object = None,
    mask: object = True,
) -> Value:
    result, neutral = _types(ufunc, value.dtype, dtype, trace.floats)
    axes = axes_of(axis, len(value.shape))
    if ufunc.identity is None and initial is None and (mask is not True or not count_of(value, axes)):
        raise InvalidValueError(
            f"{ufunc.__name__} has no identity, so it may have nothing to reduce: pass initial="
        )
    value = (
        value if value.dtype == result or value.dtype == neutral.dtype else converted(trace, value, result)
    )
    if mask is not True:
        value = where(trace, converted(trace, mask, BOOL), value, neutral)
    if axes:
        total = _reduce(trace, ufunc, [value], [neutral], axes, keepdims)
    else:
        total = apply(trace, ufunc, neutral, value)
    if initial is not None:
        total = apply(trace, ufunc, converted(trace, initial, neutral.dtype), total)
    return as_result(trace, total, result)


def position_of_extreme(trace: Trace, is_max: bool, value: Value, axis: int | None, keepdims: bool) -> Value:
    """That of the first such element, or of the first nan."""
    ndim = len(value.shape)
    axes = axes_of(None if axis is None else normalize_axis_index(axis, ndim or 1), ndim)
    if value.dtype.kind not in "biuf":
        raise InvalidTypeError(f"expected real numbers, which have an order, got {value.dtype}")
    if not count_of(value, axes):
        raise InvalidValueError("an empty array has no largest or smallest element")
    if not axes:
        return as_result(trace, converted(trace, 0, INDEX), INDEX)
    reduced: Shape = tuple(size if n in axes else 1 for n, size in enumerate(value.shape))
    index = positions(trace, reduced, contiguous_strides(reduced, 1))
    starts = _extreme(value.dtype, not is_max), _extreme(INDEX, True)
    return _reduce(
        trace, elements.first_max if is_max else elements.first_min, [value, index], starts, axes, keepdims
    )


def _inexact(trace: Trace, value: Value, dtype: np.dtype | None) -> tuple[np.dtype, np.dtype]:
    """The type of a mean, and the one that it is worked out in."""
    result = trace.floats.nearest(dtype or (value.dtype if value.dtype.kind in "fc" else np.dtype("f8")))
    return result, _SINGLE if result == "f2" else result


def mean(
    trace: Trace, value: Value, axis: Axes = None, dtype: np.dtype | None = None, keepdims: bool = False
) -> Value:
    result, running = _inexact(trace, value, dtype)
    total = reduce(trace, np.add, value, axis, running, keepdims)
    return as_result(trace, apply(trace, np.divide, total, count_of(value, axis)), result)


def _squared_magnitude(trace: Trace, value: Value) -> Value:
    return apply(trace, np.square, apply(trace, np.absolute, value) if value.dtype.kind == "c" else value)


def variance(
    trace: Trace, value: Value, axis: Axes, dtype: np.dtype | None, keepdims: bool, ddof: float
) -> Value:
    result, running = _inexact(trace, value, dtype)
    deviation = apply(trace, np.subtract, value, mean(trace, value, axis, running, True))
    total = reduce(trace, np.add, _squared_magnitude(trace, deviation), axis, None, keepdims)
    quotient = apply(trace, np.divide, total, max(0, count_of(value, axis) - ddof))
    return as_result(trace, quotient, np.finfo(result).dtype if result.kind == "c" else result)


def norm(trace: Trace, value: Value, order: float | None, axis: Axes, keepdims: bool) -> Value:
    """That of the elements along `axis`, taken as one vector."""
    value = (
        as_result(trace, value, _inexact(trace, value, None)[0]) if value.dtype.kind not in "fc" else value
    )
    if order is None or order == 2:
        return apply(
            trace, np.sqrt, reduce(trace, np.add, _squared_magnitude(trace, value), axis, None, keepdims)
        )
    size = apply(trace, np.absolute, value)
    if math.isinf(order):
        ufunc, initial = (np.maximum, 0) if order > 0 else (np.minimum, None)
        return reduce(trace, ufunc, size, axis, None, keepdims, initial)
    terms = size if order == 1 else apply(trace, np.power if order else np.not_equal, size, order)
    total = reduce(trace, np.add, terms, axis, size.dtype, keepdims)
    return total if order in (0, 1) else apply(trace, np.power, total, 1 / order)


def accumulate(
    trace: Trace, ufunc: np.ufunc, value: Value, axis: int | None, dtype: np.dtype | None
) -> Value:
    if axis is None or not value.shape:
        value, axis = views.reshaped(trace, value, -1), axis or 0
    axis = normalize_axis_index(axis, len(value.shape))
    result = trace.empty(value.shape, _types(ufunc, value.dtype, dtype, trace.floats)[0])
    if math.prod(value.shape):
        scan_along(trace.result(trace.ready(value)[0]), trace.view(result), axis, ufunc, True)  # type: ignore[arg-type]
    return result
