"""NumPy's ways to make an array. Without a dtype, floats have the kernel's real type."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar, Size
from jitsycl.compiler.core.values import Value, apply, bundle, compilation, wrap
from jitsycl.compiler.rules import calls, messages, sequences
from jitsycl.compiler.rules.conversion import as_int, common_type, convert, require_numbers
from jitsycl.compiler.rules.ndarrays import broadcasting, elements, expressions
from jitsycl.compiler.rules.ndarrays.elements import Axis, Reader
from jitsycl.compiler.rules.ndarrays.expressions import array_rule, deferred, dtype_of, operand, reader


def given_dtype(dtype: Value | None) -> np.dtype | None:
    return None if dtype is None or dtype.is_none else calls.constant_dtype(dtype)


def axis_of(count: Value) -> Axis:
    """One whose length the kernel gives."""
    require_numbers("a shape", [count], "iu")
    if count.is_constant:
        if count.type.value < 0:
            raise Refusal(f"an array cannot have a length of {count.type.value}")
        return elements.fixed(int(count.type.value))[0]
    extent = count.type.extent if isinstance(count.type, Size) else None
    compilation().compile_in_if_short(extent)
    axis = elements.axis(as_int(count), extent)
    messages.fail_if(axis.size < 0, ValueError, "negative dimensions are not allowed")
    return axis


def _axes(shape: Value) -> list[Axis]:
    return list(map(axis_of, shape.parts if shape.kind == "tuple" else [shape]))


def _cast(value: Value, dtype: np.dtype) -> Value:
    if dtype.names and dtype_of(value) != dtype:
        raise Refusal("kernels cannot convert an array to records", "Use np.zeros(n, dtype), and assign.")
    return value if dtype.names else convert(value, Scalar(dtype))


def _copy(dtype: np.dtype, source: Value) -> Reader:
    axes, at = reader(source)
    return Reader(axes, lambda index: _cast(at(index), dtype))


def converted(source: Value, dtype: np.dtype | None) -> Value:
    """A new array."""
    if source.kind in ("tuple", "range"):
        return expressions.from_sequence(source, dtype)
    source = operand(source)
    dtype = dtype or dtype_of(source)
    return deferred(_copy, (dtype,), source) if source.is_array else expressions.copied(source, dtype)


@array_rule(np.array)
def _array(object: Value, dtype: Value | None = None) -> Value:
    return converted(object, given_dtype(dtype))


@array_rule(np.asarray)
def _as_array(a: Value, dtype: Value | None = None) -> Value:
    own = a.part(1) if a.kind == "either" else a
    wanted = given_dtype(dtype)
    if own.kind in ("array", "expression") and (wanted is None or wanted == dtype_of(own)):
        return a
    return converted(a, wanted)


array_rule(np.copy, methods="copy")(lambda a: converted(a, None))


@array_rule(np.astype, methods="astype")
def _astype(x: Value, dtype: Value) -> Value:
    wanted = calls.constant_dtype(dtype)
    return converted(x, wanted) if x.is_array else convert(x, Scalar(wanted))


def _filling(dtype: np.dtype, shape: Value, value: Value) -> Reader:
    source = reader(value)
    axes = broadcasting.fitted(_axes(shape), source.axes, True)
    at = broadcasting.stretched(source, axes).at
    return Reader(axes, lambda index: _cast(at(index), dtype))


def _filled(shape: Value, value: Value | None, dtype: np.dtype) -> Value:
    """With no `value`, its contents are undefined."""
    if value is None:
        return elements.fresh(expressions.shape_of(_axes(shape)), dtype)
    if dtype.names or (shape.kind == "tuple" and not shape.type.parts):
        return elements.filled(_filled(shape, None, dtype), lambda index: value)
    if value.is_constant:  # refuses one that does not fit
        with compilation().scratch_frame():
            elements.filled(elements.fresh((), dtype), lambda index: value)
    return deferred(_filling, (dtype,), shape, value)


def _shape(a: Value) -> Value:
    return bundle("tuple", [Value(Size(each.extent), as_int(each.size).ir) for each in reader(a).axes])


def _define(plain: Callable[..., Any], like: Callable[..., Any], content: int | None) -> None:
    value = None if content is None else wrap(content)

    @array_rule(plain)
    def _plain(shape: Value, dtype: Value | None = None) -> Value:
        return _filled(shape, value, given_dtype(dtype) or compilation().real)

    @array_rule(like)
    def _like(a: Value, dtype: Value | None = None) -> Value:
        a = operand(a)
        return _filled(_shape(a), value, given_dtype(dtype) or dtype_of(a))


_define(np.empty, np.empty_like, None)
_define(np.zeros, np.zeros_like, 0)
_define(np.ones, np.ones_like, 1)


@array_rule(np.full)
def _full(shape: Value, fill_value: Value, dtype: Value | None = None) -> Value:
    value = operand(fill_value)
    return _filled(shape, value, given_dtype(dtype) or dtype_of(value))


@array_rule(np.full_like)
def _full_like(a: Value, fill_value: Value, dtype: Value | None = None) -> Value:
    a = operand(a)
    return _filled(_shape(a), operand(fill_value), given_dtype(dtype) or dtype_of(a))


def _diagonal_ones(dtype: np.dtype, shape: Value, k: Value) -> Reader:
    return Reader(_axes(shape), lambda index: _cast((index[1] - index[0]).equals(k), dtype))


@array_rule(np.eye)
def _eye(N: Value, M: Any = None, k: Any = 0, dtype: Value | None = None) -> Value:
    require_numbers("np.eye()", [wrap(k)], "iu")
    shape = wrap((N, N if wrap(M).is_none else M))
    return deferred(_diagonal_ones, (given_dtype(dtype) or compilation().real,), shape, wrap(k))


array_rule(np.identity)(lambda n, dtype=None: _eye(n, dtype=dtype))


def _progression(dtype: np.dtype, count: Value, start: Value, step: Value) -> Reader:
    """As NumPy's, which takes its step from its first two elements."""
    first = convert(start, Scalar(dtype))
    rise = convert(start + step, first.type) - first
    return Reader([axis_of(count)], lambda index: first + convert(index[0], first.type) * rise)


@array_rule(np.arange)
def _arange(start: Value, stop: Any = None, step: Any = 1, dtype: Value | None = None) -> Value:
    bounds = list(map(wrap, (0, start, step) if wrap(stop).is_none else (start, stop, step)))
    require_numbers("np.arange()", bounds, "iuf")
    type_ = common_type([bound.type for bound in bounds])
    if bounds[2].is_constant and not bounds[2].type.value:
        raise Refusal("np.arange() needs a step other than 0")
    messages.fail_if(bounds[2].equals(0), ValueError, "np.arange() needs a step other than 0")
    if type_.kind == "f":
        count = apply(max, apply(math.ceil, (bounds[1] - bounds[0]) / bounds[2]), 0)
    else:
        count = sequences.length(apply(range, *bounds))
    usual = type_.dtype if type_.kind == "f" else np.dtype("i8")
    return deferred(_progression, (given_dtype(dtype) or usual,), count, bounds[0], bounds[2])
