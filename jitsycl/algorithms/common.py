"""What the algorithms share: their inputs and their results."""

import operator

import numpy as np

from jitsycl.arrays import creation
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang.dtypes import ArrayLike, DTypeLike, Shape, ShapeLike
from jitsycl.primitives import lines
from jitsycl.runtime.devices.device import entered_queues
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, queue_for


def view(array: Array) -> View:
    return array._view  # noqa: SLF001


def on_device(values: ArrayLike, beside: Array | None = None) -> Array:
    """Host data goes where `beside` is."""
    is_host = not hasattr(values, "__dlpack_device__") or isinstance(values, np.ndarray)
    return creation.asarray(values, queue=beside.queue if beside is not None and is_host else None)


def ready(values: ArrayLike) -> View | None:
    """An array that needs no copy and no special case, so that a call with it can be `replayed` whole."""
    if type(values) is not Array or entered_queues.get():
        return None
    found = view(values)
    is_usual = found.size > 1 and found.layout.is_contiguous and found.dtype.char != "e"
    return found if is_usual and found.values and not found.memory.freed else None


def reshaped(array: Array, shape: Shape) -> Array:
    """Its elements in C order, in a form that a kernel takes."""
    if array.shape == shape and view(array).values is not None:
        return array
    return Array(lines.reshaped(view(array), shape, array.queue))


def flat(values: ArrayLike, beside: Array | None = None) -> Array:
    """All the elements in C order, on the device."""
    array = on_device(values, beside)
    return reshaped(array, (array.size,))


def beside(array: Array, shape: ShapeLike, dtype: DTypeLike) -> Array:
    return creation.empty(shape, dtype, queue=array.queue)


def along(x: Array, axis: int | None) -> tuple[Array, int]:
    """The array to work on, which is flat for None, and the axis as a number from 0."""
    if axis is None:
        return reshaped(x, (x.size,)), 0
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise InvalidTypeError(f"expected an integer or None as axis, got {axis!r}")
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise InvalidValueError(f"an array of shape {x.shape} has no axis {axis}")
    return x, operator.index(axis) % x.ndim


def as_out(out: ArrayLike | None) -> Array | None:
    """What the caller gave as `out=`, if it is a device array whose elements can be set."""
    if out is None:
        return None
    if isinstance(out, np.ndarray) or (found := view_of(out)) is None:
        raise InvalidTypeError(
            f"expected a device array as out, got {type(out).__name__}: make one with js.empty"
        )
    found.check_usable()
    copies.writable(found)
    return out if isinstance(out, Array) else Array(found)


def check_out(out: Array | None, shape: Shape, dtype: np.dtype, x: Array) -> None:
    if out is None:
        return
    if out.shape != shape:
        raise InvalidValueError(f"expected an out of shape {shape}, got {out.shape}")
    if out.dtype != dtype:
        raise InvalidTypeError(f"expected an out of dtype {dtype}, got {out.dtype}")
    queue_for([view(x), view(out)], None)


def workspace(out: Array | None, shape: Shape, dtype: np.dtype, *inputs: Array) -> Array:
    """Where kernels write a result: a contiguous array apart from the inputs, which is `out` if it can be."""
    if out is not None and out.is_contiguous and view(out).values is not None:
        if not any(view(out).may_overlap(view(array)) for array in inputs):
            return out
    return beside(inputs[0], shape, dtype)


def deliver(result: Array, out: Array | None) -> Array:
    if out is None or out is result:
        return result
    copies.memcpy_async(out, result)
    return out
