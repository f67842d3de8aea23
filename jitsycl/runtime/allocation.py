"""Making and freeing arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jitsycl.errors import InvalidStateError, InvalidTypeError, InvalidValueError
from jitsycl.lang import dtypes
from jitsycl.runtime import interop, registry, transfer
from jitsycl.runtime.array import Array
from jitsycl.runtime.context import Context
from jitsycl.runtime.device import Device
from jitsycl.runtime.event import Event
from jitsycl.runtime.layout import contiguous_strides
from jitsycl.runtime.queue import After, Queue, as_events, as_queue, recording
from jitsycl.runtime.storage import allocate

_PITCH = 32


def supported_dtype(dtype: np.dtype[Any], queue: Queue | None) -> np.dtype[Any]:
    """For where the caller named no dtype: float64 becomes the widest float that the device has."""
    if dtype.char in "dD" and not as_queue(queue).device.has("fp64"):
        return np.dtype({"d": "f", "D": "F"}[dtype.char])
    return dtype


def empty(shape: Any, dtype: Any = None, *, usm: str = "device", queue: Queue | None = None) -> Array:
    chosen = supported_dtype(np.dtype(float), queue) if dtype is None else dtypes.as_dtype(dtype)
    return allocate(dtypes.as_shape(shape), chosen, usm, queue)


def full(
    shape: Any, fill_value: Any, dtype: Any = None, *, usm: str = "device", queue: Queue | None = None
) -> Array:
    if dtype is None:
        dtype = getattr(fill_value, "dtype", None) or supported_dtype(np.asarray(fill_value).dtype, queue)
    array = empty(shape, dtype, usm=usm, queue=queue)
    transfer.fill_async(array, fill_value)
    return array


def zeros(shape: Any, dtype: Any = None, *, usm: str = "device", queue: Queue | None = None) -> Array:
    array = empty(shape, dtype, usm=usm, queue=queue)
    transfer.memset_async(array, 0)
    return array


def ones(shape: Any, dtype: Any = None, *, usm: str = "device", queue: Queue | None = None) -> Array:
    return full(shape, 1.0 if dtype is None else 1, dtype, usm=usm, queue=queue)


def arange(
    start: Any,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    *,
    usm: str = "device",
    queue: Queue | None = None,
) -> Array:
    values = (
        np.arange(start, stop, step, dtype=dtype)
        if stop is not None
        else np.arange(0, start, step, dtype=dtype)
    )
    return asarray(
        values, supported_dtype(values.dtype, queue) if dtype is None else None, usm=usm, queue=queue
    )


def asarray(values: Any, dtype: Any = None, *, usm: str | None = None, queue: Queue | None = None) -> Array:
    """Copy host data to the device. A device array is copied only if it has to move or change."""
    existing = interop.device_array(values)
    if existing is not None:
        existing._check_usable()
        entered = registry.entered_queues.get()
        queue = as_queue(queue) if queue is not None or entered else existing.queue
        same_dtype = dtype is None or dtypes.as_dtype(dtype) == existing.dtype
        if same_dtype and (queue.context, queue.device) == (existing.context, existing.device):
            if usm in (None, existing.usm):
                return existing
            result = empty(existing.shape, existing.dtype, usm=usm or "device", queue=queue)
            transfer.memcpy_async(result, existing)
            return result
        values, usm = existing.numpy(), usm or existing.usm
    host = transfer.host_array(values, None if dtype is None else dtypes.as_dtype(dtype))
    if dtype is None and not hasattr(values, "dtype"):
        host = host.astype(supported_dtype(host.dtype, queue), copy=False)
    result = empty(host.shape, host.dtype.newbyteorder("="), usm=usm or "device", queue=queue)
    transfer.memcpy(result, host)
    return result


def from_dlpack(source: Any, *, copy: bool | None = None) -> Array:
    """Another library's array. One on a device is shared, and one in ordinary memory is copied."""
    if not hasattr(source, "__dlpack__"):
        raise InvalidTypeError(f"expected an array with __dlpack__, got {type(source).__name__}")
    shared = interop.device_array(source)
    if shared is not None:
        return shared.copy() if copy else shared
    if copy is False:
        raise BufferError("a device cannot use ordinary memory without a copy")
    return asarray(np.from_dlpack(source))


def unpickled(values: np.ndarray[Any, Any], usm: str) -> Array:
    """Pickles name this function, so its name and parameters must stay."""
    has_it = registry.current_device().has(f"usm_{usm}_allocations")
    return asarray(values, usm=usm if has_it else "device")


def malloc(nbytes: int, *, queue: Queue | None = None) -> Array:
    """Bytes of device memory."""
    return empty((nbytes,), np.uint8, queue=queue)


def malloc_host(nbytes: int, *, queue: Queue | None = None) -> Array:
    return empty((nbytes,), np.uint8, usm="host", queue=queue)


def malloc_shared(nbytes: int, *, queue: Queue | None = None) -> Array:
    return empty((nbytes,), np.uint8, usm="shared", queue=queue)


def malloc_pitched(
    shape: Any, dtype: Any = np.uint8, *, usm: str = "device", queue: Queue | None = None
) -> Array:
    """A 2-D or 3-D array whose rows start a multiple of 32 bytes apart: `strides[-2]` is the pitch."""
    sizes, element = dtypes.as_shape(shape), dtypes.as_dtype(dtype)
    if len(sizes) not in (2, 3):
        raise InvalidValueError(f"a pitched array has 2 or 3 dimensions, got shape {sizes}")
    unit = math.lcm(_PITCH, element.itemsize) // element.itemsize
    padded = (*sizes[:-1], -(-sizes[-1] // unit) * unit)
    whole = allocate(padded, element, usm, queue)
    return whole._like(whole._address, element, sizes, contiguous_strides(padded, element.itemsize))


def free_async(
    arrays: Array | Iterable[Array] | None, *, after: After = None, queue: Queue | None = None
) -> Event:
    """Give memory back, with all views of it, once the work that uses it and `after` are over."""
    listed = [] if arrays is None else list(arrays) if isinstance(arrays, list | tuple) else [arrays]
    for array in listed:
        if not isinstance(array, Array) or (array._memory.block is None and not array._memory.freed):
            raise InvalidTypeError(
                f"only memory that jitsycl allocated can be freed, got {type(array).__name__}"
            )
    if recording.get() is not None:
        raise InvalidStateError("memory cannot be freed in a js.Graph, which may be replayed")
    ours: list[Array] = listed  # type: ignore[assignment]
    queue = transfer.queue_for(ours, queue)
    memories = list({array._memory for array in ours})

    def release(_: Event) -> None:
        for memory in memories:
            memory.release()

    return queue._submit(
        lambda native, natives: native.marker(natives), as_events(after), writes=memories, describe=release
    )


def free(arrays: Array | Iterable[Array] | None, *, queue: Queue | None = None) -> None:
    free_async(arrays, queue=queue).wait()


class PointerAttributes(NamedTuple):
    kind: str  # "device", "shared", "host", or "unknown" for ordinary host memory
    device: Device | None
    context: Context | None


def pointer_attributes(array: Any) -> PointerAttributes:
    ours = interop.device_array(array)
    if ours is not None:
        ours._check_usable()
        return PointerAttributes(ours.usm, ours.device, ours.context)
    if not isinstance(array, np.ndarray):
        raise InvalidTypeError(f"expected an array, got {type(array).__name__}")
    return PointerAttributes("unknown", None, None)
