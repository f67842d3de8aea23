"""The kernels that change an `Array`: its in-place operators, and assignment that converts."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.lang.memory import Const
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.memory.host import BYTE, host_array
from jitsycl.runtime.transfers import copies, fills, strided
from jitsycl.runtime.view import View, allocate, queue_for, supported_dtype, viewed

#: What combines an element with its operand, or None to replace it.
Combine = Callable[..., object] | None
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
_POWERS: dict[object, Combine] = {
    1: lambda base, _: base,
    2: lambda base, _: base * base,
    0.5: lambda base, _: np.sqrt(base),
    -1: lambda base, _: 1 / base,
}


def _launch(
    queue: Queue, target: View, operand: View | np.generic, function: Combine, loop: type | None
) -> None:
    """An `operand` that is an array has the target's shape, and no other item writes it."""
    views = [target, operand] if isinstance(operand, View) else [target]
    axes = strided.simplified(target.shape, target.strides, views[-1].strides, itemsize=1)
    shape, *strides = zip(*[axis for axis in axes if axis[0] > 1] or [(1, 0, 0)], strict=True)
    if len(shape) > _MAX_AXES or any(view.values is None for view in views):
        packed = [copies.packed_copy(view, "device", queue) for view in views]
        _launch(queue, packed[0], packed[1] if isinstance(operand, View) else operand, function, loop)
        copies.memcpy_async(target, packed[0], queue=queue)
        return
    target = target.at(target.address, target.dtype, shape, strides[0])
    if isinstance(operand, View):
        operand = operand.at(operand.address, operand.dtype, shape, strides[1])
    if target.size < INDEX_LIMIT:
        _update[shape].on(queue)(target, operand, not isinstance(operand, View), function, loop)
        return
    middle = max(shape) // 2
    for half in slice(middle), slice(middle, None):
        part = operator.itemgetter((*[slice(None)] * shape.index(max(shape)), half))
        piece = viewed(operand, part) if isinstance(operand, View) else operand
        _launch(queue, viewed(target, part), piece, function, loop)


def _apply(target: View, operand: View | np.generic, function: Combine, loop: type | None) -> None:
    queue = queue_for([target, operand] if isinstance(operand, View) else [target], None)
    if isinstance(operand, View):
        spread = copies.broadcast(operand, target.shape)
        if target.may_overlap(spread) and not target.is_same_as(spread):  # NumPy reads it first
            spread = copies.broadcast(copies.packed_copy(operand, "device", queue), target.shape)
        operand = spread
    if target.size:
        _launch(queue, target, operand, function, loop)


def _finish(target: View) -> None:
    """As after an assignment, a `host_view()` shows the result at once."""
    if target.memory.kind != "device" and current_recording.get() is None:
        target.wait(writing=True)


def _convert(target: View, source: View) -> None:
    copies.writable(target)
    if (
        target.dtype.names
        or source.dtype.names
        or (source.dtype.kind == "c" and target.dtype.kind not in "cb")
    ):
        raise InvalidTypeError(f"cannot assign {source.dtype} to {target.dtype}: it would lose parts")
    _apply(target, source, None, None)
    _finish(target)


def assign(target: View, values: ArrayLike) -> None:
    """`target[...] = values`, which converts and broadcasts as NumPy does."""
    source = view_of(values) or host_array(values, target.dtype)
    if not isinstance(source, View) and not source.ndim:
        return fills.fill(target, source)
    while len(source.shape) > len(target.shape) and source.shape[0] == 1:
        source = viewed(source, lambda array: array[0, ...])
    try:
        spread = copies.broadcast(source, target.shape)
    except InvalidValueError:
        is_bytes = any(len(array.shape) == 1 and array.dtype == BYTE for array in (target, source))
        if isinstance(source, View) and is_bytes and source.nbytes == target.nbytes:
            return copies.memcpy(target, source)
        raise InvalidValueError(f"cannot assign shape {source.shape} to shape {target.shape}") from None
    if isinstance(source, View) and source.dtype != target.dtype:
        return _convert(target, source)
    # Python ends `a[1:] += 1` by assigning the view to itself.
    if not (isinstance(spread, View) and target.is_same_as(spread) and not spread.read_only):
        copies.memcpy(target, spread)


def _loop_dtype(ufunc: np.ufunc, symbol: str, target: View, operand: object) -> np.dtype:
    """The type in which NumPy would compute, if its casting rule lets the result into `target`."""
    given = getattr(operand, "dtype", type(operand))
    try:
        loop: np.dtype = ufunc.resolve_dtypes((target.dtype, given, target.dtype))[0]
    except TypeError as error:
        raise InvalidTypeError(
            f"cannot apply {symbol} to {target.dtype} and {getattr(given, '__name__', given)}: {error}"
        ) from None
    # A float32 array must take an int64 or a np.float64 on a device without fp64, too.
    return loop if target.dtype.char in "dD" else supported_dtype(loop, target.queue)


def _from_host(operand: object, dtype: np.dtype, symbol: str, target: View) -> View | np.generic:
    try:
        host = np.asarray(operand, dtype)
    except OverflowError as error:
        raise _ScalarOverflow(f"cannot apply {symbol} to {target.dtype}: {error}") from None
    if symbol == "**=" and dtype.kind == "i" and (host < 0).any():
        raise InvalidValueError("integers cannot be raised to a negative integer power")
    if not host.ndim:
        return host.flat[0]
    if current_recording.get() is not None:
        raise InvalidTypeError(f"{symbol} in a js.Graph takes a device array or a number, got a host array")
    return copies.from_host(host, "device", queue_for([target], None))


def _matmul(target: View, operand: View | np.generic, loop: np.dtype) -> None:
    if not isinstance(operand, View) or not target.shape or operand.shape[-2:] != target.shape[-1:] * 2:
        raise InvalidValueError(
            f"@= needs square matrices that keep the shape {target.shape}, got shape {operand.shape}"
        )
    queue, n = queue_for([target, operand], None), target.shape[-1]
    if len(operand.shape) > 2:
        operand = copies.broadcast(operand, (*target.shape[:-2], n, n))
    if target.size:
        stacked = operator.methodcaller("reshape", math.prod(operand.shape[:-2]), -1, n)
        left, right = (
            viewed(copies.packed_copy(view, "device", queue), stacked) for view in (target, operand)
        )
        out = allocate(target.shape, target.dtype, "device", queue)
        _multiply_matrices[left.shape].on(queue)(
            left, right, viewed(out, stacked), np.float32 if loop == "f2" else loop.type
        )
        copies.memcpy_async(target, out, queue=queue)


def in_place(ufunc: np.ufunc, symbol: str, target: View, other: ArrayLike) -> None:
    """`ufunc(target, other, out=target)`."""
    copies.writable(target)
    if type(other) not in (int, float, complex):  # Python's own numbers adapt to the array's dtype
        other = (None if isinstance(other, np.ndarray | np.generic) else view_of(other)) or host_array(other)
    loop = _loop_dtype(ufunc, symbol, target, other)
    operand = other if isinstance(other, View) else _from_host(other, loop, symbol, target)
    if ufunc is np.matmul:
        _matmul(target, operand, loop)
    elif ufunc is np.power and loop.kind in "fc" and not isinstance(operand, View):
        _apply(target, operand, _POWERS.get(operand.item(), ufunc), loop.type)
    else:
        _apply(target, operand, ufunc, loop.type)
    _finish(target)
