"""Makes arrays."""

import math

import numpy as np

from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang import dtypes
from jitsycl.lang.dtypes import ArrayLike, DTypeLike, ShapeLike
from jitsycl.runtime.devices.queue import Queue, as_queue
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.memory.layout import contiguous_strides
from jitsycl.runtime.transfers import copies, fills
from jitsycl.runtime.view import allocate, default_queue, supported_dtype

_PITCH = 32


def empty(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, usm: str = "device", queue: Queue | None = None
) -> Array:
    """Make an array whose contents are undefined.

    Args:
        shape: A length, or a tuple of lengths.
        dtype: By default float64, or float32 on a device that lacks it.
        usm: The kind of memory: "device", or "shared" or "host" for memory that the host can read too.
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        The `Array`.

    Raises:
        OutOfMemoryError: There is no room for it.
        InvalidTypeError: A device cannot hold `dtype`.

    Example:
        >>> js.empty((2, 3), "float32").nbytes
        24
    """
    chosen = supported_dtype(np.dtype(float), queue) if dtype is None else dtypes.as_dtype(dtype)
    return Array(allocate(dtypes.as_shape(shape), chosen, usm, as_queue(queue)))


def full(
    shape: ShapeLike,
    fill_value: object,
    dtype: DTypeLike | None = None,
    *,
    usm: str = "device",
    queue: Queue | None = None,
) -> Array:
    """Make an array with one value in every element.

    Args:
        shape: A length, or a tuple of lengths.
        fill_value: The value.
        dtype: By default, that of the value. A Python float is float32 on a device without float64.
        usm: The kind of memory: "device", "shared" or "host".
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        The `Array`.

    Raises:
        OutOfMemoryError: There is no room for it.
        InvalidValueError: `dtype` cannot hold the value.
    """
    if dtype is None:
        dtype = getattr(fill_value, "dtype", None) or supported_dtype(np.asarray(fill_value).dtype, queue)
    array = empty(shape, dtype, usm=usm, queue=queue)
    fills.fill_async(array, fill_value)
    return array


def zeros(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, usm: str = "device", queue: Queue | None = None
) -> Array:
    """Make an array of zeros.

    Args:
        shape: A length, or a tuple of lengths.
        dtype: By default float64, or float32 on a device that lacks it.
        usm: The kind of memory: "device", "shared" or "host".
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        The `Array`.

    Raises:
        OutOfMemoryError: There is no room for it.

    Example:
        >>> js.zeros(3, "int32").tolist()
        [0, 0, 0]
    """
    array = empty(shape, dtype, usm=usm, queue=queue)
    fills.memset_async(array, 0)
    return array


def ones(
    shape: ShapeLike, dtype: DTypeLike | None = None, *, usm: str = "device", queue: Queue | None = None
) -> Array:
    """Make an array of ones.

    Args:
        shape: A length, or a tuple of lengths.
        dtype: By default float64, or float32 on a device that lacks it.
        usm: The kind of memory: "device", "shared" or "host".
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        The `Array`.

    Raises:
        OutOfMemoryError: There is no room for it.
    """
    return full(shape, 1.0 if dtype is None else 1, dtype, usm=usm, queue=queue)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    usm: str = "device",
    queue: Queue | None = None,
) -> Array:
    """Make an array of evenly spaced values, as `np.arange` does.

    Args:
        start: The first value. Given alone it is `stop`, and the values start at 0.
        stop: The bound, which is left out.
        step: The distance between two values.
        dtype: By default int64 or float64, as the arguments are. A device without float64 gets float32.
        usm: The kind of memory: "device", "shared" or "host".
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        A 1-D `Array`.

    Raises:
        OutOfMemoryError: There is no room for it.
    """
    start, stop = (0, start) if stop is None else (start, stop)
    values = np.arange(start, stop, step, dtype=dtype)  # type: ignore[arg-type]
    return asarray(
        values, supported_dtype(values.dtype, queue) if dtype is None else None, usm=usm, queue=queue
    )


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    usm: str = "device",
    queue: Queue | None = None,
) -> Array:
    """Make an array of a given number of evenly spaced values, equal to those of `np.linspace`.

    Args:
        start: The first value, or an array of them.
        stop: The last value, or an array of them.
        num: How many values.
        endpoint: Whether `stop` is among them. If not, it is where the next would be.
        dtype: By default NumPy's, which is float64 for Python's reals. A device without float64 gets float32.
        usm: The kind of memory: "device", "shared" or "host".
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        An `Array` with `num` values along its first axis.

    Raises:
        InvalidTypeError: `num` is not an integer, or an end is not a number.
        InvalidValueError: `num` is negative, or the ends' shapes do not broadcast.
        OutOfMemoryError: There is no room for it.

    Example:
        >>> js.linspace(0, 1, 5).tolist()
        [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    try:
        # On the host, since NumPy's values take float64 arithmetic, even where they end as float32.
        values = np.linspace(start, stop, num, endpoint, dtype=wanted)  # type: ignore[call-overload]
    except (TypeError, ValueError) as error:
        kind = InvalidTypeError if isinstance(error, TypeError) else InvalidValueError
        raise kind(f"cannot space {num!r} values from {start!r} to {stop!r}: {error}") from None
    return asarray(
        values, supported_dtype(values.dtype, queue) if dtype is None else None, usm=usm, queue=queue
    )


def asarray(
    values: ArrayLike, dtype: DTypeLike | None = None, *, usm: str | None = None, queue: Queue | None = None
) -> Array:
    """Copy host data to a device. An array that is on it already is shared, unless it has to move or change.

    Args:
        values: A number, a list, or an array of NumPy, dpnp, CuPy, PyTorch or jitsycl.
        dtype: By default, that of `values`. Python floats are float32 on a device without float64.
        usm: The kind of memory: "device", "shared" or "host". By default a device array's own, or "device".
        queue: Chooses the context and device. By default that of a `with` block, or else a device array's
            own, or else the current queue.

    Returns:
        The `Array`.

    Raises:
        InvalidTypeError: A device cannot hold such elements, as with text.
        InvalidValueError: `values` cannot be made an array of `dtype`.
        OutOfMemoryError: There is no room for it.

    Example:
        >>> a = js.asarray(np.linspace(0, 1, 3), "float32")
        >>> a.numpy()
        array([0. , 0.5, 1. ], dtype=float32)
    """
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    if (view := view_of(values)) is not None:
        view.check_usable()
        queue = default_queue([view], queue)
        is_there = queue.context is view.context and queue.device is view.device
        if is_there and (wanted is None or wanted == view.dtype):
            if usm is None or usm == view.memory.kind:
                return values if isinstance(values, Array) else Array(view)
            return Array(copies.packed_copy(view, usm or "device", queue))
        values, usm = copies.to_host(view), usm or view.memory.kind
    host = host_array(values, wanted)
    if dtype is None and not hasattr(values, "dtype"):
        host = host.astype(supported_dtype(host.dtype, queue), copy=False)
    return Array(copies.from_host(host, usm or "device", as_queue(queue)))


def from_dlpack(source: ArrayLike, *, copy: bool | None = None) -> Array:
    """Take another library's array. One on a device is shared, and one in ordinary memory is copied.

    Args:
        source: Anything with `__dlpack__`.
        copy: True always copies, and False never does.

    Returns:
        The `Array`.

    Raises:
        InvalidTypeError: `source` has no `__dlpack__`.
        BufferError: `copy` is False, and `source` is in ordinary memory.
    """
    if not hasattr(source, "__dlpack__"):
        raise InvalidTypeError(f"expected an array with __dlpack__, got {type(source).__name__}")
    if (view := view_of(source)) is not None:
        shared = source if isinstance(source, Array) else Array(view)
        return shared.copy() if copy else shared
    if copy is False:
        raise BufferError("a device cannot use ordinary memory without a copy")
    return asarray(np.from_dlpack(source))


def malloc(nbytes: int, *, queue: Queue | None = None) -> Array:
    """Allocate bytes of device memory, as SYCL's `malloc_device` does.

    Args:
        nbytes: How many.
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        A 1-D `Array` of uint8. Its `view` gives it another dtype.

    Raises:
        OutOfMemoryError: There is no room for it.
    """
    return empty((nbytes,), np.uint8, queue=queue)


def malloc_host(nbytes: int, *, queue: Queue | None = None) -> Array:
    """Allocate bytes of the host's memory that the device can reach too.

    Args:
        nbytes: How many.
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        A 1-D `Array` of uint8.

    Raises:
        OutOfMemoryError: There is no room for it.
        UnsupportedError: The device has no such memory.
    """
    return empty((nbytes,), np.uint8, usm="host", queue=queue)


def malloc_shared(nbytes: int, *, queue: Queue | None = None) -> Array:
    """Allocate bytes that move between the host and the device as either uses them.

    Args:
        nbytes: How many.
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        A 1-D `Array` of uint8.

    Raises:
        OutOfMemoryError: There is no room for it.
        UnsupportedError: The device has no such memory.
    """
    return empty((nbytes,), np.uint8, usm="shared", queue=queue)


def malloc_pitched(
    shape: ShapeLike, dtype: DTypeLike = np.uint8, *, usm: str = "device", queue: Queue | None = None
) -> Array:
    """Make an array whose rows are padded, so that they start a multiple of 32 bytes apart.

    Args:
        shape: Two or three lengths.
        dtype: That of its elements.
        usm: The kind of memory: "device", "shared" or "host".
        queue: Chooses the context and device. By default, the current queue.

    Returns:
        The `Array`, with undefined contents. Its `strides[-2]` is the pitch.

    Raises:
        InvalidValueError: `shape` has another number of dimensions.
        OutOfMemoryError: There is no room for it.
    """
    sizes, element = dtypes.as_shape(shape), dtypes.as_dtype(dtype)
    if len(sizes) not in (2, 3):
        raise InvalidValueError(f"a pitched array has 2 or 3 dimensions, got shape {sizes}")
    unit = math.lcm(_PITCH, element.itemsize) // element.itemsize
    padded = (*sizes[:-1], -(-sizes[-1] // unit) * unit)
    whole = allocate(padded, element, usm, as_queue(queue))
    return Array(whole.at(whole.address, element, sizes, contiguous_strides(padded, element.itemsize)))
