"""Copies and fills, in every direction and for any strides."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang import dtypes
from jitsycl.runtime import boxes, interop, registry
from jitsycl.runtime.array import Array, address_of
from jitsycl.runtime.event import Event
from jitsycl.runtime.queue import After, Queue, as_events, as_queue, recording, refuse_while_recording
from jitsycl.runtime.storage import allocate

Host = np.ndarray[Any, Any]
_BYTE = np.dtype("u1")
#: A strided view is read back whole, gaps and all, if that is at most this much more.
_SPARE_FACTOR, _SPARE_BYTES = 4, 1 << 16


def reaches(queue: Queue, array: Array) -> bool:
    """Whether the queue's device can address the array, given that they share a context."""

    def root(device: Any) -> Any:
        above = device.parent or device.composite
        return root(above) if above else device

    return array.device is queue.device or array.usm != "device" or root(array.device) is root(queue.device)


def queue_for(arrays: Sequence[Array], queue: Queue | None) -> Queue:
    """The one given, or that of a `with` block, or the first array's."""
    for array in arrays:
        array._check_usable()
    queue = (
        arrays[0].queue if queue is None and arrays and not registry.entered_queues.get() else as_queue(queue)
    )
    for array in arrays:
        if array.context is not queue.context or not reaches(queue, array):
            raise InvalidValueError(
                f"{array!r} belongs to another context or device than {queue}: move "
                "it with js.asarray(a, queue=...)"
            )
    return queue


def unwrapped(values: Any) -> Any:
    """NumPy's view of host memory that offers only DLPack. Anything else is left as it is."""
    if hasattr(values, "__array__") or not hasattr(values, "__dlpack__"):
        return values
    try:
        return np.from_dlpack(values)
    except (BufferError, RuntimeError) as error:
        raise InvalidValueError(f"cannot reach the memory of this {type(values).__name__}: {error}") from None


def host_array(values: Any, dtype: np.dtype[Any] | None = None) -> Host:
    values = unwrapped(values)
    if "numpy.ma" in sys.modules and isinstance(values, np.ma.MaskedArray):  # it is slow to import
        raise InvalidTypeError("a masked array would lose its mask: pass .filled() or .data")
    try:
        host = np.asarray(values, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidValueError(f"cannot make an array of this {type(values).__name__}: {error}") from None
    dtypes.as_dtype(host.dtype.newbyteorder("="))
    return host


def writable(array: Any) -> Array | Host:
    """`array` as a destination, if each of its elements can be set."""
    found = array if isinstance(array, np.ndarray) else interop.device_array(array)
    if found is None:
        raise InvalidTypeError(f"the destination must be an array, got {type(array).__name__}")
    if found.read_only if isinstance(found, Array) else not found.flags.writeable:
        raise InvalidValueError("the destination is read-only")
    sizes = zip(found.shape, found.strides, strict=True)
    if found.size and any(size > 1 and stride == 0 for size, stride in sizes):
        raise InvalidValueError("the destination is broadcast, so its elements share memory")
    return found


def may_overlap(first: Array, second: Array) -> bool:
    """Whether the ranges of addresses that they span meet."""
    return np.may_share_memory(first._as_numpy(), second._as_numpy())


def is_view_of(host: Host, array: Array) -> bool:
    """Whether NumPy's array lies in the allocation of ours, and may have elements in common with it."""
    return array.usm != "device" and np.may_share_memory(host, array._as_numpy())


def are_same_elements(first: Array, second: Array) -> bool:
    return first._as_numpy().__array_interface__ == second._as_numpy().__array_interface__


def broadcast(source: Any, shape: tuple[int, ...]) -> Any:
    """A view of an array, NumPy's or ours, that repeats it to fill `shape`."""
    try:
        view = np.broadcast_to(source._as_numpy() if isinstance(source, Array) else source, shape)
    except ValueError:
        raise InvalidValueError(f"cannot broadcast shape {source.shape} to shape {shape}") from None
    return source._with_layout_of(view) if isinstance(source, Array) else view


def _is_contiguous(array: Array | Host) -> bool:
    return array.is_contiguous if isinstance(array, Array) else array.flags.c_contiguous


def _matched(destination: Any, source: Any) -> tuple[Any, Any]:
    """Both with one shape and dtype. A 1-D byte array matches anything of its size."""
    if (destination.shape, destination.dtype.newbyteorder("=")) == (
        source.shape,
        source.dtype.newbyteorder("="),
    ):
        return destination, source
    if destination.nbytes == source.nbytes:
        if (
            destination.ndim == 1
            and destination.dtype == _BYTE
            and _is_contiguous(destination)
            and source.dtype.isnative
        ):
            return destination.view(source.dtype).reshape(source.shape), source
        if (
            source.ndim == 1
            and source.dtype == _BYTE
            and _is_contiguous(source)
            and destination.dtype.isnative
        ):
            return destination, source.view(destination.dtype).reshape(destination.shape)
    raise InvalidValueError(
        f"cannot copy {source.dtype} of shape {source.shape} into {destination.dtype} "
        f"of shape {destination.shape}"
    )


def _on_host(queue: Queue, after: Sequence[Event], action: Any, *args: Any) -> Event:
    return queue._submit(lambda *_: action(*args), after, on_host=True)


def _following(first: Event, last: Event) -> Event:
    if last._lane.profiling:
        last._first = first
    return last


def _upload(queue: Queue, destination: Array, source: Host, after: Sequence[Event], blocking: bool) -> Event:
    if not source.flags.c_contiguous or source.dtype != destination.dtype:
        packed = np.empty(source.shape, destination.dtype)
        if blocking and not queue._schedule.active:
            np.copyto(packed, source)
        else:  # earlier work may still be filling the source
            after = [_on_host(queue, after, np.copyto, packed, source)]
        source = packed
    staged = (
        destination if destination.is_contiguous else allocate(source.shape, source.dtype, "device", queue)
    )
    to, origin, nbytes = staged._address, address_of(source), source.nbytes
    sent = queue._submit(
        lambda native, natives: native.copy(to, origin, nbytes, natives), after, (), [staged._memory], source
    )
    return sent if staged is destination else _following(sent, boxes.copy(queue, destination, staged, [sent]))


def _download(queue: Queue, destination: Host, source: Array, after: Sequence[Event]) -> Event:
    low, high = byte_bounds(source._as_numpy())
    if high - low > max(_SPARE_FACTOR * source.nbytes, _SPARE_BYTES):
        packed = allocate(source.shape, source.dtype, "device", queue)
        gathered = boxes.copy(queue, packed, source, after)
        return _following(gathered, _download(queue, destination, packed, [gathered]))
    direct = source.is_contiguous and destination.flags.c_contiguous and destination.dtype == source.dtype
    landing = destination if direct else np.empty(high - low, _BYTE)
    to = address_of(landing)
    fetched = queue._submit(
        lambda native, natives: native.copy(to, low, high - low, natives),
        after,
        [source._memory],
        (),
        landing,
    )
    if direct:
        return fetched
    view = np.ndarray(source.shape, source.dtype, landing, source._address - low, source.strides)
    return _following(fetched, _on_host(queue, [fetched], np.copyto, destination, view))


def _within_devices(queue: Queue, destination: Array, source: Array, after: Sequence[Event]) -> Event:
    if may_overlap(destination, source):  # as NumPy does, act as if the source had been read first
        spare = allocate(source.shape, source.dtype, "device", queue)
        saved = boxes.copy(queue, spare, source, after)
        return _following(saved, boxes.copy(queue, destination, spare, [saved]))
    return boxes.copy(queue, destination, source, after)


def _as_view_of(array: Array | Host, other: Array | Host) -> Array | Host:
    """A driver's copy must not overlap, and a `host_view()` would hide that it does."""
    if isinstance(array, np.ndarray) and isinstance(other, Array) and array.dtype == other.dtype:
        return other._with_layout_of(array) if is_view_of(array, other) else array
    return array


def _marker(queue: Queue, after: Sequence[Event]) -> Event:
    return queue._submit(lambda native, natives: native.marker(natives), after)


def _copy(destination: Any, source: Any, after: After, queue: Queue | None, blocking: bool) -> Event:
    to = writable(destination)
    origin = source if type(source) is np.ndarray else interop.device_array(source)
    if origin is None:
        typed = hasattr(source, "dtype")
        is_buffer = isinstance(source, bytes | bytearray | memoryview)
        origin = (
            np.frombuffer(source, _BYTE) if is_buffer else host_array(source, None if typed else to.dtype)
        )
    to, origin = _matched(to, origin)
    to, origin = _as_view_of(to, origin), _as_view_of(origin, to)
    on_devices = [array for array in (to, origin) if isinstance(array, Array)]
    queue, events = queue_for(on_devices, queue), as_events(after)
    if blocking:  # Wait here and not in the queue, where an interrupted copy would block other work.
        for array in on_devices:
            if array._memory.lane is not queue._lanes[0]:
                array._wait(writing=array is to)
    if not to.size:
        return _marker(queue, events)
    if isinstance(to, Array):
        if isinstance(origin, Array):
            return _within_devices(queue, to, origin, events)
        return _upload(queue, to, origin, events, blocking)
    if isinstance(origin, Array):
        return _download(queue, to, origin, events)
    return _on_host(queue, events, np.copyto, to, origin)


def _finish(event: Event, destination: Any) -> None:
    """A recording graph keeps the order by itself. The host, though, cannot be given its results yet."""
    if recording.get() is None:
        event.wait()
    elif isinstance(destination, np.ndarray):
        refuse_while_recording()


def memcpy_async(destination: Any, source: Any, *, after: After = None, queue: Queue | None = None) -> Event:
    """Start a copy. Leave a NumPy array alone until the event is done."""
    return _copy(destination, source, after, queue, blocking=False)


def memcpy(destination: Any, source: Any, *, queue: Queue | None = None) -> None:
    """Copy between arrays or views of one shape and dtype, on the device or in NumPy."""
    _finish(_copy(destination, source, None, queue, blocking=recording.get() is None), destination)


def _fill(to: Array | Host, element: Host, after: After, queue: Queue | None) -> Event:
    events = as_events(after)
    if not isinstance(to, Array):
        return _on_host(as_queue(queue), events, np.copyto, to, element)
    queue = queue_for([to], queue)
    if not to.size:
        return _marker(queue, events)
    pattern = element.tobytes()
    while len(pattern) % 2 == 0 and pattern[: len(pattern) // 2] * 2 == pattern:
        pattern = pattern[: len(pattern) // 2]
    pattern = pattern[:1] if len(set(pattern)) == 1 else pattern
    start, end = byte_bounds(to._as_numpy())
    if (
        end - start == to.nbytes
        and len(pattern) in queue.device._native.fill_widths
        and start % len(pattern) == 0
    ):
        count = to.nbytes // len(pattern)
        return queue._submit(
            lambda native, natives: native.fill(start, pattern, count, natives), events, (), [to._memory]
        )
    single = allocate((), to.dtype, "device", queue)
    sent = _upload(queue, single, element, events, blocking=False)
    return boxes.copy(queue, to, single._like(single._address, to.dtype, to.shape, (0,) * to.ndim), [sent])


def fill_async(destination: Any, value: Any, *, after: After = None, queue: Queue | None = None) -> Event:
    to = writable(destination)
    element = np.array(host_array(value, to.dtype))
    if element.ndim:
        raise InvalidValueError(f"fill takes one value, got shape {element.shape}")
    return _fill(to, element, after, queue)


def fill(destination: Any, value: Any, *, queue: Queue | None = None) -> None:
    """Set every element to `value`."""
    _finish(fill_async(destination, value, queue=queue), destination)


def memset_async(
    destination: Any, value: int, width: int = 1, *, after: After = None, queue: Queue | None = None
) -> Event:
    to = writable(destination)
    if width not in (1, 2, 4):
        raise InvalidValueError(f"width is in bytes and must be 1, 2 or 4, got {width!r}")
    if not hasattr(value, "__index__"):
        raise InvalidTypeError(f"memset takes an integer, got {value!r}: use js.fill for other values")
    if not -(1 << 8 * width - 1) <= operator.index(value) < 1 << 8 * width:
        raise InvalidValueError(f"{value} does not fit {width} bytes")
    pattern = (operator.index(value) % (1 << 8 * width)).to_bytes(width, "little")
    if to.itemsize % width:
        try:
            to = (to.reshape(-1) if _is_contiguous(to) else to).view(f"u{width}")
        except ValueError:
            raise InvalidValueError(
                f"the rows of {to.dtype} of shape {to.shape} are not whole {width}-byte units"
            ) from None
    return _fill(to, np.frombuffer(pattern * (to.itemsize // width), to.dtype).reshape(()), after, queue)


def memset(destination: Any, value: int, width: int = 1, *, queue: Queue | None = None) -> None:
    """Set the array's bytes to an integer of `width` bytes, over and over."""
    _finish(memset_async(destination, value, width, queue=queue), destination)


def assign(destination: Array, values: Any) -> None:
    """`destination[...] = values`, which converts and broadcasts as NumPy does."""
    source: Any = interop.device_array(values)
    if source is None:
        source = host_array(values, destination.dtype)
        if not source.ndim:
            return fill(destination, source)
    while source.ndim > destination.ndim and len(source) == 1:
        source = source[0, ...]
    try:
        spread = broadcast(source, destination.shape)
    except InvalidValueError:
        is_bytes = any(array.ndim == 1 and array.dtype == _BYTE for array in (destination, source))
        if isinstance(source, Array) and is_bytes and source.nbytes == destination.nbytes:
            return memcpy(destination, source)
        raise InvalidValueError(f"cannot assign shape {source.shape} to shape {destination.shape}") from None
    if source.dtype != destination.dtype:
        writable(destination)
        return Array._convert(destination, source)
    # Python ends `a[1:] += 1` by assigning the view to itself.
    if not (isinstance(spread, Array) and are_same_elements(destination, spread) and not spread.read_only):
        memcpy(destination, spread)


def _hint(array: Any, after: After, queue: Queue | None, name: str, *args: int) -> Event:
    ours = interop.device_array(array)
    if ours is None or ours.usm != "shared":
        raise InvalidValueError(f'{name} applies to arrays made with usm="shared"')
    queue = queue_for([ours], queue)
    if not ours.size:
        return _marker(queue, as_events(after))
    start, end = byte_bounds(ours._as_numpy())
    return queue._submit(
        lambda native, natives: getattr(native, name)(start, end - start, *args, natives),
        as_events(after),
        [ours._memory],
    )


def prefetch(array: Any, *, after: After = None, queue: Queue | None = None) -> Event:
    """Hint that shared memory is about to be used on the queue's device."""
    return _hint(array, after, queue, "prefetch")


def advise(array: Any, advice: int = 0, *, after: After = None, queue: Queue | None = None) -> Event:
    """Pass one of the back end's advice codes for shared memory. 0 restores its default."""
    if not isinstance(advice, int) or not 0 <= advice < 2**31:
        raise InvalidValueError(f"advice must be one of the back end's integer codes, got {advice!r}")
    return _hint(array, after, queue, "advise", advice)
