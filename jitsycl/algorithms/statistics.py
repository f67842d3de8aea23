"""Means and norms."""

from __future__ import annotations

import numbers

import numpy as np

from jitsycl.algorithms.axes import Reduction, is_plain
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.fusion import methods, reductions
from jitsycl.fusion.reductions import Axes
from jitsycl.lang.dtypes import ArrayLike, DTypeLike


def mean(
    values: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    out: ArrayLike | None = None,
) -> np.generic | Array:
    """Compute the mean of the elements of an array.

    Args:
        values: Any array or list.
        dtype: The type to work in. By default its own, or for integers the device's widest float.
        axis: An axis, or a tuple of them. By default, all.
        keepdims: Whether those axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        A NumPy scalar, or with `axis`, `keepdims` or `out` an `Array`. The mean of no elements is nan.

    Raises:
        InvalidTypeError: The elements are records, or `out` has another dtype.
        InvalidValueError: There is no such axis, or `out` has another shape.

    Example:
        >>> js.algorithms.mean([[1, 2], [3, 5]], axis=0).tolist()
        [2.0, 3.5]
    """
    call = Reduction(values, axis, keepdims, out)
    result = call.run(lambda trace, x: methods.mean(trace, x, call.axes, dtype, None, call.keepdims))
    return result.numpy().flat[0] if is_plain(axis, keepdims, out) else result


def norm(
    values: ArrayLike,
    ord: float | None = None,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    out: ArrayLike | None = None,
) -> np.generic | Array:
    """Compute the norm of the elements of an array, as `np.linalg.vector_norm` does.

    Args:
        values: Any array or list. The elements along `axis` count as one vector, never as a matrix.
        ord: Any real number, or plus or minus infinity. By default 2, the Euclidean norm.
        axis: An axis, or a tuple of them. By default, all.
        keepdims: Whether those axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        A real NumPy scalar, or with `axis`, `keepdims` or `out` an `Array`.

    Raises:
        InvalidTypeError: The elements are records, or `out` has another dtype.
        InvalidValueError: `ord` is not a number, there is no such axis, or `out` has another shape.

    Example:
        >>> float(js.algorithms.norm([3, 4]))
        5.0
    """
    if ord is not None and not isinstance(ord, numbers.Real):
        raise InvalidValueError(f"expected a real number as ord, as there are no matrix norms, got {ord!r}")
    call, order = Reduction(values, axis, keepdims, out), None if ord is None else float(ord)
    if call.x.dtype.names:
        raise InvalidTypeError(f"expected an array of numbers, got {call.x.dtype}")
    result = call.run(lambda trace, x: reductions.norm(trace, x, order, call.axes, call.keepdims))
    return result.numpy().flat[0] if is_plain(axis, keepdims, out) else result
