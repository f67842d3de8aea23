"""Stable sorts, of a whole array or along an axis."""

import math

import numpy as np

from jitsycl.algorithms import common
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang.dtypes import ArrayLike, Shape
from jitsycl.primitives import ordering
from jitsycl.runtime.view import View, viewed

_INDEX = np.dtype("i8")


def _keys(keys: ArrayLike, out: Array | None) -> Array:
    x = common.on_device(keys, out)
    if x.dtype.kind not in "biuf":
        raise InvalidTypeError(f"expected keys that are real numbers, got {x.dtype}")
    return x


def _values(values: Array, keys: Shape, flattens: bool) -> Array:
    """With the shape that the keys are sorted in, followed by that of a row."""
    count = math.prod(keys)
    if flattens and values.size == count:
        return common.reshaped(values, (count,))
    if values.shape[: len(keys)] == keys:
        return common.reshaped(values, (count, *values.shape[len(keys) :])) if flattens else values
    if flattens and values.shape[:1] == (count,):
        return values
    raise InvalidValueError(
        f"expected a value or a row for each of the {count} keys of shape {keys}, got shape {values.shape}"
    )


def _pair(out: object) -> tuple[Array | None, Array | None]:
    if out is None:
        return None, None
    if not isinstance(out, tuple | list) or len(out) != 2:
        raise InvalidTypeError(
            "with values, expected a pair as out: one array for the keys, and one for them"
        )
    first, second = map(common.as_out, out)
    if first is not None and second is not None:
        # An exact test, as two columns of one table are a fine pair.
        if np.shares_memory(common.view(first).as_numpy(), common.view(second).as_numpy()):
            raise InvalidValueError("the two arrays of out share memory")
    return first, second


def _moved(array: Array, axis: int, to: int) -> Array:
    return array if axis == to else Array(viewed(common.view(array), lambda a: np.moveaxis(a, axis, to)))


def _flat(array: Array) -> View:
    return common.view(common.reshaped(array, (array.size,)))


class _Lines:
    """The keys, and arrays whose shapes start with theirs, with the sorted axis as the keys' last."""

    def __init__(self, axis: int, *inputs: Array) -> None:
        self._axis, self._last, self._inputs = axis, inputs[0].ndim - 1, inputs
        self.length = inputs[0].shape[axis]

    def of(self, array: Array) -> Array:
        return _moved(array, self._axis, self._last)

    def workspace(self, like: Array, dtype: np.dtype, out: Array | None = None) -> Array:
        direct = out if self._axis == self._last else None
        return common.workspace(direct, self.of(like).shape, dtype, *self._inputs)

    def deliver(self, lines: Array, out: Array | None) -> Array:
        result = _moved(lines, self._last, self._axis)
        return result.copy() if out is None and not result.is_contiguous else common.deliver(result, out)


def sort(
    keys: ArrayLike,
    values: ArrayLike | None = None,
    *,
    axis: int | None = None,
    out: ArrayLike | tuple[ArrayLike | None, ArrayLike | None] | None = None,
) -> Array | tuple[Array, ...]:
    """Sort an array into rising order. Equal keys keep their order, and nan comes last.

    Args:
        keys: Any array or list of real numbers. It is left as it is.
        values: What is moved with the keys: an element for each, or a row, as with shape (n, 3) for n keys.
            With no `axis`, an array of the keys' size is flattened. With one, its shape starts with theirs.
        axis: Sort each line along this axis. By default the keys are flattened, unlike in `np.sort`.
        out: A device array of the result's shape and dtype, which may be `keys`. With `values`, a pair.

    Returns:
        The sorted `Array`. With `values`, a pair: the keys and the values.

    Raises:
        InvalidTypeError: The keys are complex numbers or records, or `out` has another dtype.
        InvalidValueError: `values` or `out` has another shape, or there is no such axis.

    Example:
        >>> keys, rows = js.algorithms.sort([30, 10, 20], [[3, 3], [1, 1], [2, 2]])
        >>> keys.tolist(), rows.tolist()
        ([10, 20, 30], [[1, 1], [2, 2], [3, 3]])
    """
    outs = (common.as_out(out),) if values is None else _pair(out)
    given = _keys(keys, outs[-1] if outs[0] is None else outs[0])
    x, number = common.along(given, axis)
    inputs = [x] if values is None else [x, _values(common.on_device(values, x), given.shape, axis is None)]
    for array, wanted in zip(inputs, outs, strict=True):
        common.check_out(wanted, array.shape, array.dtype, x)
    lines = _Lines(number, *inputs)
    results = [lines.workspace(a, a.dtype, wanted) for a, wanted in zip(inputs, outs, strict=True)]
    if inputs[-1].size == x.size:
        source = tuple(_flat(lines.of(array)) for array in inputs)
        ordering.sort_lines(source, tuple(map(_flat, results)), lines.length)
    else:  # a row moves once, and not with every digit
        order, matrix = _flat(lines.workspace(x, _INDEX)), (x.size, math.prod(inputs[1].shape[x.ndim :]))
        ordering.sort_lines((_flat(lines.of(x)),), (_flat(results[0]), order), lines.length)
        rows, moved = (common.view(common.reshaped(a, matrix)) for a in (lines.of(inputs[1]), results[1]))
        ordering.take_rows(rows, order, moved, lines.length)
    delivered = tuple(map(lines.deliver, results, outs))
    return delivered[0] if values is None else delivered


def argsort(keys: ArrayLike, *, axis: int | None = None, out: ArrayLike | None = None) -> Array:
    """Find the indices that would sort an array. Equal keys keep their order, and nan comes last.

    Args:
        keys: Any array or list of real numbers.
        axis: Sort each line along this axis. By default the keys are flattened, unlike in `np.argsort`.
        out: An int64 device array of the result's shape.

    Returns:
        An int64 `Array`, equal to `np.argsort(keys, axis, kind="stable")`.

    Raises:
        InvalidTypeError: The keys are complex numbers or records, or `out` has another dtype.
        InvalidValueError: `out` has another shape, or there is no such axis.

    Example:
        >>> js.algorithms.argsort([[30, 10, 20], [5, 5, 4]], axis=1).tolist()
        [[1, 2, 0], [2, 0, 1]]
    """
    wanted = common.as_out(out)
    x, number = common.along(_keys(keys, wanted), axis)
    common.check_out(wanted, x.shape, _INDEX, x)
    lines = _Lines(number, x)
    order = lines.workspace(x, _INDEX, wanted)
    target = _flat(lines.workspace(x, x.dtype)), _flat(order)
    ordering.sort_lines((_flat(lines.of(x)),), target, lines.length)
    return lines.deliver(order, wanted)
