"""Copies, in every direction and for any strides."""

import ctypes
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitsycl.errors import Error, InvalidTypeError, InvalidValueError
from jitsycl.lang.dtypes import Shape, is_native
from jitsycl.runtime.contexts.recording import current_recording, refuse_while_recording
from jitsycl.runtime.devices.queue import After, Queue, as_tasks, commands_of
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.memory.host import BYTE, address_of, host_array
from jitsycl.runtime.scheduling.event import Event, event_for
from jitsycl.runtime.scheduling.task import Task
from jitsycl.runtime.transfers import strided
from jitsycl.runtime.view import AnyArray, View, allocate, default_queue, queue_for, viewed

#: A strided view is read back whole, gaps and all, if that is at most this much more.
_SPARE_FACTOR, _SPARE_BYTES = 4, 1 << 16


def writable(array: object) -> View | np.ndarray:
    """`array` as a destination, if each of its elements can be set."""
    found = array if isinstance(array, np.ndarray) else view_of(array)
    if found is None:
        raise InvalidTypeError(f"the destination must be an array, got {type(array).__name__}")
    if found.read_only if isinstance(found, View) else not found.flags.writeable:
        raise InvalidValueError("the destination is read-only")
    sizes = zip(found.shape, found.strides, strict=True)
    if 0 in found.strides and found.size and any(size > 1 and stride == 0 for size, stride in sizes):
        raise InvalidValueError("the destination is broadcast, so its elements share memory")
    return found


def broadcast(source: AnyArray, shape: Shape) -> AnyArray:
    try:
        return viewed(source, lambda array: np.broadcast_to(array, shape))
    except Error:
        raise
    except ValueError:
        raise InvalidValueError(f"cannot broadcast shape {source.shape} to shape {shape}") from None


def is_contiguous(array: View | np.ndarray) -> bool:
    return array.layout.is_contiguous if isinstance(array, View) else array.flags.c_contiguous


def _as_the_other(array: AnyArray, other: View | np.ndarray) -> AnyArray:
    """A 1-D byte array matches anything of its size."""
    is_bytes = array.dtype == BYTE and array.shape == (other.nbytes,) and is_contiguous(array)
    if is_bytes and is_native(other.dtype) and (other.dtype, other.shape) != (BYTE, array.shape):
        return viewed(array, lambda raw: raw.view(other.dtype).reshape(other.shape))
    return array


def _following(first: Task, last: Task) -> Task:
    if last.stream.profiling:
        last.first = first
    return last


def upload(queue: Queue, to: View, source: np.ndarray, after: Sequence[Task], blocking: bool) -> Task:
    commands = commands_of(queue)
    if not source.flags.c_contiguous or source.dtype != to.dtype:
        packed = np.empty(source.shape, to.dtype)
        if blocking and not commands.scheduler.active:
            np.copyto(packed, source)
        else:  # earlier work may still be filling the source
            after = [commands.on_host(partial(np.copyto, packed, source), after)]
        source = packed
    staged = to if to.layout.is_contiguous else allocate(source.shape, source.dtype, "device", queue)
    sent = commands.copy(
        staged.address, address_of(source), source.nbytes, after, (), [staged.memory], source
    )
    return sent if staged is to else _following(sent, strided.copy(commands, to, staged, [sent]))


def _download(queue: Queue, to: np.ndarray, source: View, after: Sequence[Task]) -> Task:
    commands, (low, high) = commands_of(queue), byte_bounds(source.as_numpy())
    if high - low > max(_SPARE_FACTOR * source.nbytes, _SPARE_BYTES):
        packed = allocate(source.shape, source.dtype, "device", queue)
        gathered = strided.copy(commands, packed, source, after)
        return _following(gathered, _download(queue, to, packed, [gathered]))
    direct = source.layout.is_contiguous and to.flags.c_contiguous and to.dtype == source.dtype
    landing = to if direct else np.empty(high - low, BYTE)
    fetched = commands.copy(address_of(landing), low, high - low, after, [source.memory], (), landing)
    if direct:
        return fetched
    landed = np.ndarray(source.shape, source.dtype, landing, source.address - low, source.strides)
    return _following(fetched, commands.on_host(partial(np.copyto, to, landed), [fetched]))


def _within_devices(queue: Queue, to: View, source: View, after: Sequence[Task]) -> Task:
    """The two have one shape and dtype, and are not empty."""
    commands = commands_of(queue)
    if to.shares_bytes(source):  # as NumPy does, act as if the source had been read first
        spare = allocate(source.shape, source.dtype, "device", queue)
        saved = strided.copy(commands, spare, source, after)
        return _following(saved, strided.copy(commands, to, spare, [saved]))
    return strided.copy(commands, to, source, after)


def start_between(to: View, source: View) -> None:
    """`start_copy`, for two of one shape and dtype that are not empty."""
    if to.read_only or strided.try_copy(commands_of(default_queue([to], None)), to, source) is None:
        writable(to)
        _within_devices(queue_for([to, source], None), to, source, ())


def _as_view_of(array: View | np.ndarray, other: View | np.ndarray) -> View | np.ndarray:
    """A driver's copy must not overlap, and a `host_view()` would hide that it does."""
    if isinstance(array, np.ndarray) and isinstance(other, View) and array.dtype == other.dtype:
        return other.with_layout_of(array) if other.holds(array) else array
    return array


def start_copy(
    destination: object, source: object, after: After, queue: Queue | None, blocking: bool = False
) -> Task:
    to = writable(destination)
    origin = source if type(source) is np.ndarray else view_of(source)
    if origin is None and isinstance(source, bytes | bytearray | memoryview):
        origin = np.frombuffer(source, BYTE)
    elif origin is None:
        origin = host_array(source, None if hasattr(source, "dtype") else to.dtype)
    to = _as_the_other(to, origin)
    origin = _as_the_other(origin, to)
    if (to.shape, to.dtype.newbyteorder("=")) != (origin.shape, origin.dtype.newbyteorder("=")):
        raise InvalidValueError(
            f"cannot copy {origin.dtype} of shape {origin.shape} into {to.dtype} of shape {to.shape}"
        )
    to, origin = _as_view_of(to, origin), _as_view_of(origin, to)
    views = [array for array in (to, origin) if isinstance(array, View)]
    queue, tasks = queue_for(views, queue), as_tasks(after)
    commands = commands_of(queue)
    if blocking:  # Wait here and not in the queue, where an interrupted copy would block other work.
        for view in views:
            if not view.memory.is_only_on(commands.streams[0]):
                view.wait(writing=view is to)
    if not to.size:
        return commands.marker(tasks)
    if isinstance(to, View):
        if isinstance(origin, View):
            return _within_devices(queue, to, origin, tasks)
        return upload(queue, to, origin, tasks, blocking)
    if isinstance(origin, View):
        return _download(queue, to, origin, tasks)
    return commands.on_host(partial(np.copyto, to, origin), tasks)


def finish(event: Event, destination: object) -> None:
    """A recording graph keeps the order by itself. The host, though, cannot be given its results yet."""
    if current_recording.get() is None:
        event.wait()
    elif isinstance(destination, np.ndarray):
        refuse_while_recording()


def memcpy(destination: object, source: object, *, queue: Queue | None = None) -> None:
    """Copy one array into another, and wait. Either may be on a device or in NumPy, with any strides.

    Args:
        destination: A writable array or view.
        source: One of the same shape and dtype, or a list. A 1-D array of bytes matches anything of its size.
        queue: By default that of a `with` block, or else the first device array's.

    Raises:
        InvalidValueError: The shapes or dtypes differ, `destination` is read-only, or the arrays are in
            different contexts.

    Example:
        >>> a = js.zeros((2, 3), "int32")
        >>> js.memcpy(a[:, 1], np.array([5, 6], "int32"))
        >>> a.tolist()
        [[0, 5, 0], [0, 6, 0]]
    """
    finish(
        event_for(start_copy(destination, source, None, queue, current_recording.get() is None)), destination
    )


def memcpy_async(
    destination: object, source: object, *, after: After = None, queue: Queue | None = None
) -> Event:
    """Start a `memcpy`, and do not wait. Leave a NumPy array alone until the event is done.

    Args:
        destination: A writable array or view.
        source: One of the same shape and dtype.
        after: An event, or several, that the copy must follow.
        queue: By default that of a `with` block, or else the first device array's.

    Returns:
        The copy's event.

    Raises:
        InvalidValueError: As for `memcpy`.
    """
    return event_for(start_copy(destination, source, after, queue))


def to_host(view: View) -> np.ndarray:
    values, commands = np.empty(view.shape, view.dtype), commands_of(queue_for([view], None))
    is_plain = view.size and view.layout.is_contiguous and view.memory.is_only_on(commands.streams[0])
    if is_plain and current_recording.get() is None:  # as a loop's test is, where each microsecond shows
        task = commands.copy(values.ctypes.data, view.address, values.nbytes, (), [view.memory], (), values)
        event_for(task).wait()
    else:
        memcpy(values, view)
    return values


def first_element(view: View) -> np.generic:
    """Of a 1-D array, once it is ready."""
    if view.memory.kind == "device":
        return to_host(view.at(view.address, view.dtype, (1,)))[0]
    refuse_while_recording()
    view.wait(writing=False)
    return np.frombuffer(ctypes.string_at(view.address, view.dtype.itemsize), view.dtype)[0]


def packed_copy(view: View, usm: str, queue: Queue) -> View:
    """It belongs to `queue`, and is filled there unless a `with` block has chosen another."""
    start_copy(copy := allocate(view.shape, view.dtype, usm, queue), view, None, None)
    return copy


def from_host(values: np.ndarray, usm: str, queue: Queue) -> View:
    memcpy(view := allocate(values.shape, values.dtype.newbyteorder("="), usm, queue), values)
    return view
