"""The functions that view, join and rearrange arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from jitsycl.errors import InvalidValueError
from jitsycl.frontends.dpjit.call import Call, is_array, mapped
from jitsycl.frontends.dpjit.deferred import plain
from jitsycl.frontends.dpjit.numpy_api import creation
from jitsycl.fusion import elementwise, methods, reductions, views
from jitsycl.fusion.elementwise import as_value, converted, positions
from jitsycl.lang.dtypes import as_shape

#: These read no element, so NumPy's own can work on the layout alone.
_VIEWING = """
    array_split broadcast_to diagonal dsplit expand_dims flip fliplr flipud hsplit matrix_transpose moveaxis
    permute_dims rot90 split squeeze swapaxes transpose vsplit
""".split()


def _array(call: Call, thing: object) -> Any:
    """A number has to be copied, as it must not change."""
    value = as_value(call, thing)
    return converted(call, value) if value.is_number else value


def _viewing(function: Any) -> Any:
    def viewed(call: Call, a: Any, *args: Any, **keywords: Any) -> Any:
        view = call.view(_array(call, a))
        # The sizes and axes may be on the device.
        args = mapped(lambda each: each.on_host() if is_array(each) else plain(each), args)
        made = function(view.as_numpy(), *args, **keywords)
        return mapped(lambda each: call.stored(view.with_layout_of(each, not each.flags.writeable)), made)

    return viewed


def _at_least(function: Any) -> Any:
    viewed = _viewing(function)
    return lambda call, *arrays: (
        viewed(call, *arrays) if len(arrays) == 1 else tuple(viewed(call, a) for a in arrays)
    )


def _part(function: Any) -> Any:
    def part(call: Call, val: Any) -> Any:
        value = as_value(call, val)
        if value.dtype.kind != "c":
            zeros = converted(call, 0, value.dtype, value.shape)
            return value if function is np.real else reductions.as_result(call, zeros, value.dtype)
        if value.is_number:
            return elementwise.call(call, function, [value.dtype, np.finfo(value.dtype).dtype], value)
        return views.changed_by(call, value, function)

    return part


def reshape(call: Call, a: Any, shape: Any, order: str = "C") -> Any:
    shape = tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)
    if methods.is_fortran(order):
        return reshape(call, _array(call, a).T, shape[::-1]).T
    return views.reshaped(call, as_value(call, a), shape)


def _along(axis: int, part: object) -> tuple[object, ...]:
    return *[slice(None)] * axis, part


def concatenate(
    call: Call, arrays: Sequence[Any], axis: int | None = 0, out: Any = None, dtype: Any = None
) -> Any:
    parts = [_array(call, each) if axis is not None else methods.ravel(call, each) for each in arrays]
    if not parts or not parts[0].shape:
        raise InvalidValueError("expected at least one array to join, with at least one axis")
    axis = normalize_axis_index(axis or 0, len(parts[0].shape))
    rests = {(len(p.shape), *p.shape[:axis], *p.shape[axis + 1 :]) for p in parts}
    if len(rests) > 1:
        raise InvalidValueError(
            f"cannot join shapes {' '.join(str(p.shape) for p in parts)} along axis {axis}"
        )
    shape = *parts[0].shape[:axis], sum(p.shape[axis] for p in parts), *parts[0].shape[axis + 1 :]
    joined: Any = call.empty(shape, methods.dtype_for(call, dtype) or elementwise.result_type(call, *parts))
    start = 0
    for part in parts:
        joined[_along(axis, slice(start, start := start + part.shape[axis]))] = part
    return methods.into(call, joined, out)


def stack(call: Call, arrays: Sequence[Any], axis: int = 0, out: Any = None, dtype: Any = None) -> Any:
    parts = [_array(call, each) for each in arrays]
    if len({part.shape for part in parts}) != 1:
        raise InvalidValueError(
            f"expected arrays of one shape to stack, got {[part.shape for part in parts]}"
        )
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    joined: Any = call.empty(
        (*parts[0].shape[:axis], len(parts), *parts[0].shape[axis:]),
        methods.dtype_for(call, dtype) or elementwise.result_type(call, *parts),
    )
    for n, part in enumerate(parts):
        joined[_along(axis, n)] = part
    return methods.into(call, joined, out)


def vstack(call: Call, tup: Sequence[Any]) -> Any:
    return concatenate(call, [FUNCTIONS[np.atleast_2d](call, each) for each in tup])


def hstack(call: Call, tup: Sequence[Any]) -> Any:
    parts = [FUNCTIONS[np.atleast_1d](call, each) for each in tup]
    return concatenate(call, parts, int(bool(parts) and parts[0].ndim > 1))


def column_stack(call: Call, tup: Sequence[Any]) -> Any:
    parts = [_array(call, each) for each in tup]
    return concatenate(call, [part if part.ndim > 1 else part.reshape(-1, 1) for part in parts], 1)


def roll(call: Call, a: Any, shift: Any, axis: Any = None) -> Any:
    value = _array(call, a)
    if axis is None:
        return roll(call, value.reshape(-1), shift, 0).reshape(value.shape)
    for count, each in np.broadcast(mapped(plain, shift), axis):
        number = normalize_axis_index(each, value.ndim)
        cut = -int(count) % max(1, value.shape[number])
        halves = [value[_along(number, part)] for part in (slice(cut, None), slice(cut))]
        value = concatenate(call, halves, number)
    return value


def tile(call: Call, A: Any, reps: Any) -> Any:
    value, reps = _array(call, A), as_shape(reps)
    ndim = max(value.ndim, len(reps))
    pairs = list(zip((1,) * (ndim - len(reps)) + reps, (1,) * (ndim - value.ndim) + value.shape, strict=True))
    spaced = value.reshape([n for _, size in pairs for n in (1, size)])
    whole = converted(call, spaced, None, tuple(n for pair in pairs for n in pair))
    return reshape(call, whole, [math.prod(pair) for pair in pairs])


def repeat(call: Call, a: Any, repeats: Any, axis: int | None = None) -> Any:
    if is_array(repeats) or np.ndim(repeats := plain(repeats)):
        return NotImplemented
    value = _array(call, a).reshape(-1) if axis is None else _array(call, a)
    axis = normalize_axis_index(axis or 0, value.ndim)
    before, size, after = value.shape[:axis], value.shape[axis], value.shape[axis + 1 :]
    whole = converted(call, value[_along(axis + 1, None)], None, as_shape((*before, size, repeats, *after)))
    return reshape(call, whole, (*before, size * repeats, *after))


def pad(call: Call, array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    value = _array(call, array)
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric") or np.ndim(plain(constant_values)):
        return NotImplemented
    widths = np.broadcast_to(pad_width, (value.ndim, 2)).tolist()
    if mode != "constant":
        for axis, width in enumerate(widths):
            value = value[_along(axis, np.pad(np.arange(value.shape[axis]), width, mode))]  # type: ignore[call-overload]
        return value
    ends = [(as_shape(width)[0], size, width[1]) for width, size in zip(widths, value.shape, strict=True)]
    padded: Any = creation.full(call, [sum(parts) for parts in ends], constant_values, value.dtype)
    padded[tuple(slice(before, before + size) for before, size, _ in ends)] = value
    return padded


def meshgrid(call: Call, *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise InvalidValueError(f'expected "xy" or "ij" for indexing, got {indexing!r}')
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [
        reshape(call, x, [-1 if n == at else 1 for n in range(len(xi))])
        for x, at in zip(xi, axes, strict=True)
    ]
    shape = None if sparse else elementwise.broadcast(*(line.shape for line in lines))
    return tuple(converted(call, line, None, shape) for line in lines)


def indices(call: Call, dimensions: Any, dtype: Any = int) -> Any:
    shape = as_shape(dimensions)
    steps = np.identity(len(shape), int).tolist()
    return stack(call, [positions(call, shape, tuple(each)) for each in steps], dtype=dtype)


def take(call: Call, a: Any, indices: Any, axis: int | None = None, out: Any = None) -> Any:
    value = _array(call, a).reshape(-1) if axis is None else _array(call, a)
    if (chosen := as_value(call, indices)).dtype == bool:  # they count as 0 and 1 here
        chosen = converted(call, chosen, elementwise.INDEX)
    taken = value[_along(normalize_axis_index(axis or 0, value.ndim), chosen)]
    return methods.into(call, creation.copy(call, taken), out)


def diag(call: Call, v: Any, k: int = 0) -> Any:
    value = _array(call, v)
    if value.ndim == 2:
        return value.diagonal(k)
    if value.ndim != 1:
        raise InvalidValueError(f"expected a 1-D or 2-D array, got shape {value.shape}")
    matrix: Any = creation.zeros(call, (len(value) + abs(k),) * 2, value.dtype)
    fill_diagonal(call, matrix[max(0, -k) :, max(0, k) :], value)
    return matrix


def fill_diagonal(call: Call, a: Any, val: Any) -> Any:
    if a.ndim != 2 or np.shape(val) not in ((), (min(a.shape),)):
        return NotImplemented
    elementwise.store(call, views.changed_by(call, a, np.diagonal), val)


def _triangle(keeps: Any) -> Any:
    def triangle(call: Call, m: Any, k: int = 0) -> Any:
        value = _array(call, m)
        is_kept = keeps(creation.diagonals(call, (value.shape * 2)[-2:]), k)
        return elementwise.where(call, is_kept, value, value.dtype.type(0))

    return triangle


FUNCTIONS: dict[object, Any] = {
    **{getattr(np, name): _viewing(getattr(np, name)) for name in _VIEWING},
    **{f: _at_least(f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)},
    **{getattr(np, f.__name__): f for f in (reshape, concatenate, stack, vstack, hstack, column_stack, roll)},
    **{getattr(np, f.__name__): f for f in (tile, repeat, pad, meshgrid, take, diag, fill_diagonal)},
    np.lib.stride_tricks.sliding_window_view: _viewing(np.lib.stride_tricks.sliding_window_view),
    np.indices: indices,
    np.real: _part(np.real),
    np.imag: _part(np.imag),
    np.ravel: methods.ravel,
    np.triu: _triangle(operator.ge),
    np.tril: _triangle(operator.le),
    np.shape: lambda call, a: as_value(call, a).shape,
    np.ndim: lambda call, a: len(as_value(call, a).shape),
    np.size: lambda call, a, axis=None: np.size(np.broadcast_to(0, as_value(call, a).shape), axis),
}
