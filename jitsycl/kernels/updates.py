"""The kernels that change an `Array`: its in-place operators, and assignment that converts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.memory import Const
from jitsycl.runtime import allocation, boxes, interop, transfer
from jitsycl.runtime.array import Array
from jitsycl.runtime.queue import Queue, recording

_MAX_AXES = 3  # of a range


class _ScalarOverflow(InvalidValueError, OverflowError):
    """NumPy raises the second for a Python integer that the array's dtype cannot hold."""


@kernel(wraparound=False)
def _update(item: Any, target: Any, operand: Any, is_scalar: Const, function: Any, loop: Any) -> None:
    index: Any
    if target.ndim == 1:
        index = (item.get_id(0),)
    elif target.ndim == 2:
        index = item.get_id(0), item.get_id(1)
    else:
        index = item.get_id(0), item.get_id(1), item.get_id(2)
    value = operand if is_scalar else operand[index]
    target[index] = value if function is None else function(loop(target[index]), loop(value))


@kernel(wraparound=False)
def _multiply_matrices(item: Any, left: Any, right: Any, out: Any, loop: Any) -> None:
    batch, row, column = item.get_id(0), item.get_id(1), item.get_id(2)
    total = loop(0)
    for k in range(left.shape[2]):
        total += loop(left[batch, row, k]) * loop(right[batch, k, column])
    out[batch, row, column] = total


#: NumPy's short cuts for these exponents are exact, and a device's `pow` is not.
_POWERS: dict[Any, Any] = {
    1: lambda base, _: base,
    2: lambda base, _: base * base,
    0.5: lambda base, _: np.sqrt(base),
    -1: lambda base, _: 1 / base,
}


def _packed(array: Array, queue: Queue) -> Array:
    copy = allocation.empty(array.shape, array.dtype, queue=queue)
    transfer.memcpy_async(copy, array, queue=queue)
    return copy


def _launch(queue: Queue, target: Array, operand: Any, function: Any, loop: Any) -> None:
    """`operand` is a NumPy scalar, or an array of the target's shape that no other item writes."""
    is_scalar = not isinstance(operand, Array)
    arrays = [target] if is_scalar else [target, operand]
    axes = boxes.simplified(target.shape, target.strides, arrays[-1].strides, itemsize=1)
    shape, *strides = zip(*[axis for axis in axes if axis[0] > 1] or [(1, 0, 0)], strict=True)
    if len(shape) > _MAX_AXES or any(array._layout.argument is None for array in arrays):
        packed = _packed(target, queue)
        _launch(queue, packed, operand if is_scalar else _packed(operand, queue), function, loop)
        transfer.memcpy_async(target, packed, queue=queue)
        return
    target = target._like(target._address, target.dtype, shape, strides[0])
    if not is_scalar:
        operand = operand._like(operand._address, operand.dtype, shape, strides[1])
    if target.size < INDEX_LIMIT:
        _update[shape].on(queue)(target, operand, is_scalar, function, loop)
        return
    middle = max(shape) // 2
    for half in slice(middle), slice(middle, None):
        part = (*[slice(None)] * shape.index(max(shape)), half)
        _launch(queue, target[part], operand if is_scalar else operand[part], function, loop)


def _apply(target: Array, operand: Any, function: Any, loop: Any) -> None:
    queue = transfer.queue_for([target, operand] if isinstance(operand, Array) else [target], None)
    if isinstance(operand, Array):
        spread = transfer.broadcast(operand, target.shape)
        if transfer.may_overlap(target, spread) and not transfer.are_same_elements(target, spread):
            spread = transfer.broadcast(_packed(operand, queue), target.shape)  # NumPy reads it first
        operand = spread
    if target.size:
        _launch(queue, target, operand, function, loop)


def _finish(target: Array) -> None:
    """As after an assignment, a `host_view()` shows the result at once."""
    if target.usm != "device" and recording.get() is None:
        target._wait(writing=True)


def convert(target: Array, source: Array) -> None:
    """`target[...] = source`, for two dtypes."""
    if (
        target.dtype.names
        or source.dtype.names
        or (source.dtype.kind == "c" and target.dtype.kind not in "cb")
    ):
        raise InvalidTypeError(f"cannot assign {source.dtype} to {target.dtype}: it would lose parts")
    _apply(target, source, None, None)
    _finish(target)


def _loop_dtype(ufunc: np.ufunc, symbol: str, target: Array, operand: Any) -> np.dtype[Any]:
    """The type in which NumPy would compute, if its casting rule lets the result into `target`."""
    given = getattr(operand, "dtype", type(operand))
    try:
        loop: np.dtype[Any] = ufunc.resolve_dtypes((target.dtype, given, target.dtype))[0]
    except TypeError as error:
        raise InvalidTypeError(
            f"cannot apply {symbol} to {target.dtype} and {getattr(given, '__name__', given)}: {error}"
        ) from None
    # A float32 array must take an int64 or a np.float64 on a device without fp64, too.
    return loop if target.dtype.char in "dD" else allocation.supported_dtype(loop, target.queue)


def _from_host(operand: Any, dtype: np.dtype[Any], symbol: str, target: Array) -> Any:
    try:
        host = np.asarray(operand, dtype)
    except OverflowError as error:
        raise _ScalarOverflow(f"cannot apply {symbol} to {target.dtype}: {error}") from None
    if symbol == "**=" and dtype.kind == "i" and (host < 0).any():
        raise InvalidValueError("integers cannot be raised to a negative integer power")
    if not host.ndim:
        return host[()]
    if recording.get() is not None:
        raise InvalidTypeError(f"{symbol} in a js.Graph takes a device array or a number, got a host array")
    return allocation.asarray(host, queue=transfer.queue_for([target], None))


def _matmul(target: Array, operand: Any, loop: np.dtype[Any]) -> None:
    if not target.ndim or operand.shape[-2:] != target.shape[-1:] * 2:
        raise InvalidValueError(
            f"@= needs square matrices that keep the shape {target.shape}, got shape {operand.shape}"
        )
    queue, n = transfer.queue_for([target, operand], None), target.shape[-1]
    if operand.ndim > 2:
        operand = transfer.broadcast(operand, (*target.shape[:-2], n, n))
    if target.size:
        batches = math.prod(operand.shape[:-2])
        left, right = (_packed(array, queue).reshape(batches, -1, n) for array in (target, operand))
        out = allocation.empty(left.shape, target.dtype, queue=queue)
        _multiply_matrices[out.shape].on(queue)(left, right, out, np.float32 if loop == "f2" else loop.type)
        transfer.memcpy_async(target, out.reshape(target.shape), queue=queue)


def in_place(ufunc: np.ufunc, symbol: str, target: Array, other: Any) -> None:
    """`ufunc(target, other, out=target)`."""
    transfer.writable(target)
    operand: Any = other  # Python's own numbers adapt to the array's dtype
    if type(other) not in (int, float, complex):
        operand = None if isinstance(other, np.ndarray | np.generic) else interop.device_array(other)
        operand = transfer.host_array(other) if operand is None else operand
    loop = _loop_dtype(ufunc, symbol, target, operand)
    if not isinstance(operand, Array):
        operand = _from_host(operand, loop, symbol, target)
    if ufunc is np.matmul:
        _matmul(target, operand, loop)
    elif ufunc is np.power and loop.kind in "fc" and not isinstance(operand, Array):
        _apply(target, operand, _POWERS.get(operand.item(), ufunc), loop.type)
    else:
        _apply(target, operand, ufunc, loop.type)
    _finish(target)


def attach() -> None:
    """The runtime lies below the kernels, and so cannot import them."""
    Array._update, Array._convert = staticmethod(in_place), staticmethod(convert)
