"""Reductions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from jitsycl.algorithms import common, operations
from jitsycl.algorithms.axes import Reduction, is_plain
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.fusion.elements import first_max, first_min
from jitsycl.fusion.elementwise import apply_all
from jitsycl.fusion.reductions import Axes, as_result, position_of_extreme
from jitsycl.fusion.reductions import reduce as fused_reduce
from jitsycl.fusion.trace import Trace, Value
from jitsycl.lang.dtypes import ArrayLike, DTypeLike
from jitsycl.primitives import reducing
from jitsycl.primitives.reducing import Combine, element, with_index
from jitsycl.primitives.replaying import Steps, Views, replayed_to_host
from jitsycl.runtime.view import View, default_queue


def _product(inputs: Any, outputs: Any, i: int) -> Any:
    return outputs[0].dtype.type(inputs[0][i]) * outputs[0].dtype.type(inputs[1][i])


_total = replayed_to_host(reducing.reduce)


def _reduce(
    arrays: tuple[Array, ...], dtypes: list[np.dtype], load: Combine, combine: Combine, commutes: bool
) -> np.generic:
    inputs = tuple(map(common.view, arrays))
    return _total(default_queue(inputs, None), inputs, load, combine, commutes, *dtypes)


@replayed_to_host
def _reduce_by_name(steps: Steps, given: Views, name: str) -> View:
    x = common.reshaped(Array(given[0]), (given[0].size,))
    combine, dtype, _ = operations.resolve(name, x, None, None)
    return reducing.reduce(steps, (common.view(x),), element, combine, True, dtype)


def reduce(
    values: ArrayLike,
    op: str | Combine = "add",
    init: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    out: ArrayLike | None = None,
) -> np.generic | Array:
    """Combine all the elements of an array, in their order.

    Args:
        values: Any array or list.
        op: "add", "mul", "min", "max", "and", "or", "xor", a NumPy ufunc, or an associative function of two
            values that a kernel can call.
        init: A value that goes in front of the elements.
        dtype: The type to work in. By default NumPy's, so sums of bools and small integers have 64 bits.
        axis: An axis, or a tuple of them. By default, all.
        keepdims: Whether the reduced axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        A NumPy scalar.
        With `axis`, `keepdims` or `out`, an `Array`.

    Raises:
        InvalidValueError: `op` is known not to be associative, or the array is empty and there is neither
            an `init` nor an identity.
        CompileError: A kernel cannot call `op`.

    Example:
        >>> int(js.algorithms.reduce([3, 1, 4], lambda a, b: a if a > b else b))
        4
    """
    if not is_plain(axis, keepdims, out):
        call = Reduction(values, axis, keepdims, out)
        return call.combine(operations.resolve(op, call.x, init, dtype))
    if type(op) is str and init is dtype is None and (view := common.ready(values)):
        return _reduce_by_name(view.queue, (view,), op)
    x = common.flat(values)
    operation = operations.resolve(op, x, init, dtype)
    combine, result, init = operation
    if not x.size:
        if (alone := operation.identity if init is None else operation.init) is None:
            raise InvalidValueError("an empty array has nothing to reduce: pass init=")
        return alone
    if init is None and x.size == 1 and combine in (np.hypot, np.gcd):
        init = operation.identity  # NumPy starts from it, which drops a lone element's sign
    running = np.dtype("f4") if result == "f2" and operation.is_ufunc else result
    total = _reduce((x,), [running], element, combine, operation.commutes)
    if init is not None:
        total = _reduce(
            (common.flat(np.array([init, total], running), x),), [running], element, combine, False
        )
    return result.type(total)


def sum(
    values: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    out: ArrayLike | None = None,
) -> np.generic | Array:
    """Add up all the elements of an array.

    Args:
        values: Any array or list.
        dtype: The type to work in. By default NumPy's, so sums of bools and small integers have 64 bits.
        axis: An axis, or a tuple of them. By default, all.
        keepdims: Whether the reduced axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        A NumPy scalar, which is 0 for an empty array.
        With `axis`, `keepdims` or `out`, an `Array`.

    Raises:
        InvalidTypeError: The elements are records.

    Example:
        >>> int(js.algorithms.sum(js.arange(101)))
        5050
    """
    return reduce(values, "add", dtype=dtype, axis=axis, keepdims=keepdims, out=out)


def min(
    values: ArrayLike, *, axis: Axes = None, keepdims: bool = False, out: ArrayLike | None = None
) -> np.generic | Array:
    """Find the smallest element of an array.

    Args:
        values: Any array or list.
        axis: An axis, or a tuple of them. By default, all.
        keepdims: Whether the reduced axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        A NumPy scalar. It is nan if any element is.
        With `axis`, `keepdims` or `out`, an `Array`.

    Raises:
        InvalidValueError: The array is empty.
        CompileError: The elements are complex numbers, which have no order.
    """
    return reduce(values, "min", axis=axis, keepdims=keepdims, out=out)


def max(
    values: ArrayLike, *, axis: Axes = None, keepdims: bool = False, out: ArrayLike | None = None
) -> np.generic | Array:
    """Find the largest element of an array.

    Args:
        values: Any array or list.
        axis: An axis, or a tuple of them. By default, all.
        keepdims: Whether the reduced axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        A NumPy scalar. It is nan if any element is.
        With `axis`, `keepdims` or `out`, an `Array`.

    Raises:
        InvalidValueError: The array is empty.
        CompileError: The elements are complex numbers, which have no order.
    """
    return reduce(values, "max", axis=axis, keepdims=keepdims, out=out)


def _index_of(
    values: ArrayLike, better: Combine, axis: int | None, keepdims: bool, out: ArrayLike | None
) -> np.generic | Array:
    if not is_plain(axis, keepdims, out):
        call, is_max = Reduction(values, axis, keepdims, out), better is first_max
        number = None if axis is None else common.along(call.x, axis)[1]
        return call.run(lambda trace, x: position_of_extreme(trace, is_max, x, number, call.keepdims))
    x = common.flat(values)
    if not x.size:
        raise InvalidValueError("an empty array has no largest or smallest element")
    return _reduce((x,), [x.dtype, np.dtype("i8")], with_index, better, True)


def argmax(
    values: ArrayLike, *, axis: int | None = None, keepdims: bool = False, out: ArrayLike | None = None
) -> np.generic | Array:
    """Find where the largest element of an array is.

    Args:
        values: Any array or list.
        axis: An axis. By default the array is flattened.
        keepdims: Whether the reduced axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        The flat index of the first such element, or of the first nan.
        With `axis`, `keepdims` or `out`, an `Array`.

    Raises:
        InvalidValueError: The array is empty.
        CompileError: The elements are complex numbers, which have no order.
    """
    return _index_of(values, first_max, axis, keepdims, out)


def argmin(
    values: ArrayLike, *, axis: int | None = None, keepdims: bool = False, out: ArrayLike | None = None
) -> np.generic | Array:
    """Find where the smallest element of an array is.

    Args:
        values: Any array or list.
        axis: An axis. By default the array is flattened.
        keepdims: Whether the reduced axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        The flat index of the first such element, or of the first nan.
        With `axis`, `keepdims` or `out`, an `Array`.

    Raises:
        InvalidValueError: The array is empty.
        CompileError: The elements are complex numbers, which have no order.
    """
    return _index_of(values, first_min, axis, keepdims, out)


def dot(
    first: ArrayLike,
    second: ArrayLike,
    *,
    axis: Axes = None,
    keepdims: bool = False,
    out: ArrayLike | None = None,
) -> np.generic | Array:
    """Add up the products of the elements of two arrays.

    Args:
        first: Any array or list.
        second: Another, of the same size. With an `axis`, it has the same shape.
        axis: An axis, or a tuple of them. By default, all.
        keepdims: Whether the reduced axes stay, with length 1.
        out: A device array of the result's shape and dtype.

    Returns:
        A NumPy scalar. As in `sum`, and unlike in `np.dot`, bools and small integers are widened to 64 bits.
        With `axis`, `keepdims` or `out`, an `Array`.

    Raises:
        InvalidValueError: The sizes differ, or with an `axis` the shapes.
    """
    call = None if is_plain(axis, keepdims, out) else Reduction(first, axis, keepdims, out)
    x = call.x if call else common.flat(first)
    y = common.on_device(second, x)
    if axis is not None and x.shape != y.shape:
        raise InvalidValueError(f"with an axis, expected arrays of one shape, got {x.shape} and {y.shape}")
    if x.size != y.size:
        raise InvalidValueError(f"expected arrays of one size, got {x.size} and {y.size} elements")
    if x.dtype.names or y.dtype.names:
        raise InvalidTypeError(f"expected arrays of numbers, got {x.dtype} and {y.dtype}")
    result = np.promote_types(x.dtype, y.dtype)
    if result.kind in "biu":
        result = np.dtype("u8" if result.kind == "u" else "i8")
    elif result not in (x.dtype, y.dtype):
        result = operations.supported(result, x)
    y, running = common.reshaped(y, x.shape), np.dtype("f4") if result == "f2" else result
    if call:

        def total(trace: Trace, left: Value) -> Value:
            terms = apply_all(trace, np.multiply, [left, y], running)[0]
            return as_result(
                trace, fused_reduce(trace, np.add, terms, call.axes, running, call.keepdims), result
            )

        return call.run(total)
    return result.type(_reduce((x, y), [running], _product, operator.add, True) if x.size else 0)
