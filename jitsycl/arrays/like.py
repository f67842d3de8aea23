"""Makes arrays with the shape, dtype and place of another."""

from jitsycl.arrays import creation
from jitsycl.arrays.array import Array
from jitsycl.lang.dtypes import ArrayLike, DTypeLike, ShapeLike
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.transfers import fills
from jitsycl.runtime.view import default_queue, supported_dtype


def empty_like(
    prototype: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    usm: str | None = None,
    queue: Queue | None = None,
) -> Array:
    """Make an array like another, whose contents are undefined.

    Args:
        prototype: A number, a list, or an array of NumPy, dpnp, CuPy, PyTorch or jitsycl.
        dtype: By default, that of `prototype`. Python floats are float32 on a device without float64.
        shape: By default, that of `prototype`.
        usm: The kind of memory: "device", "shared" or "host". By default a device array's own, or "device".
        queue: By default that of a `with` block, or else a device array's own, or else the current queue.

    Returns:
        A contiguous `Array`.

    Raises:
        InvalidTypeError: A device cannot hold such elements.
        OutOfMemoryError: There is no room for it.
    """
    if (view := view_of(prototype)) is not None:
        view.check_usable()
        own_shape, own_dtype, own_usm = view.shape, view.dtype, view.memory.kind
        queue = default_queue([view], queue)
    else:
        host = host_array(prototype)
        own_shape, own_dtype, own_usm = host.shape, host.dtype.newbyteorder("="), "device"
        if not hasattr(prototype, "dtype"):
            own_dtype = supported_dtype(own_dtype, queue)
    return creation.empty(
        own_shape if shape is None else shape,
        own_dtype if dtype is None else dtype,
        usm=own_usm if usm is None else usm,
        queue=queue,
    )


def zeros_like(
    prototype: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    usm: str | None = None,
    queue: Queue | None = None,
) -> Array:
    """Make an array of zeros like another.

    Args:
        prototype: A number, a list, or an array of NumPy, dpnp, CuPy, PyTorch or jitsycl.
        dtype: By default, that of `prototype`. Python floats are float32 on a device without float64.
        shape: By default, that of `prototype`.
        usm: The kind of memory: "device", "shared" or "host". By default a device array's own, or "device".
        queue: By default that of a `with` block, or else a device array's own, or else the current queue.

    Returns:
        A contiguous `Array`.

    Raises:
        InvalidTypeError: A device cannot hold such elements.
        OutOfMemoryError: There is no room for it.

    Example:
        >>> js.zeros_like(js.arange(3)).tolist()
        [0, 0, 0]
    """
    array = empty_like(prototype, dtype, shape=shape, usm=usm, queue=queue)
    fills.memset_async(array, 0)
    return array


def ones_like(
    prototype: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    usm: str | None = None,
    queue: Queue | None = None,
) -> Array:
    """Make an array of ones like another.

    Args:
        prototype: A number, a list, or an array of NumPy, dpnp, CuPy, PyTorch or jitsycl.
        dtype: By default, that of `prototype`. Python floats are float32 on a device without float64.
        shape: By default, that of `prototype`.
        usm: The kind of memory: "device", "shared" or "host". By default a device array's own, or "device".
        queue: By default that of a `with` block, or else a device array's own, or else the current queue.

    Returns:
        A contiguous `Array`.

    Raises:
        InvalidTypeError: A device cannot hold such elements.
        OutOfMemoryError: There is no room for it.
    """
    return full_like(prototype, 1, dtype, shape=shape, usm=usm, queue=queue)


def full_like(
    prototype: ArrayLike,
    fill_value: object,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
    usm: str | None = None,
    queue: Queue | None = None,
) -> Array:
    """Make an array like another, with one value in every element.

    Args:
        prototype: A number, a list, or an array of NumPy, dpnp, CuPy, PyTorch or jitsycl.
        fill_value: The value, which is converted to the dtype.
        dtype: By default, that of `prototype`. Python floats are float32 on a device without float64.
        shape: By default, that of `prototype`.
        usm: The kind of memory: "device", "shared" or "host". By default a device array's own, or "device".
        queue: By default that of a `with` block, or else a device array's own, or else the current queue.

    Returns:
        A contiguous `Array`.

    Raises:
        InvalidTypeError: A device cannot hold such elements.
        InvalidValueError: The dtype cannot hold the value.
        OutOfMemoryError: There is no room for it.
    """
    array = empty_like(prototype, dtype, shape=shape, usm=usm, queue=queue)
    fills.fill_async(array, fill_value)
    return array
