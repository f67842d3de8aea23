"""Sets all of an array to one value, or to one pattern of bytes."""

import operator
from functools import partial

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.runtime.devices.queue import After, Queue, as_queue, as_tasks, commands_of
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.scheduling.event import Event, event_for
from jitsycl.runtime.scheduling.task import Task
from jitsycl.runtime.transfers import copies, strided
from jitsycl.runtime.view import View, allocate, queue_for, viewed


def _fill(to: View | np.ndarray, element: np.ndarray, after: After, queue: Queue | None) -> Task:
    tasks = as_tasks(after)
    if not isinstance(to, View):
        return commands_of(as_queue(queue)).on_host(partial(np.copyto, to, element), tasks)
    queue = queue_for([to], queue)
    commands = commands_of(queue)
    if not to.size:
        return commands.marker(tasks)
    pattern = element.tobytes()
    while len(pattern) % 2 == 0 and pattern[: len(pattern) // 2] * 2 == pattern:
        pattern = pattern[: len(pattern) // 2]
    pattern = pattern[:1] if len(set(pattern)) == 1 else pattern
    start, end = byte_bounds(to.as_numpy())
    if end - start == to.nbytes and len(pattern) in commands.device.fill_widths and start % len(pattern) == 0:
        return commands.fill(start, pattern, to.nbytes // len(pattern), tasks, to.memory)
    single = allocate((), to.dtype, "device", queue)
    sent = copies.upload(queue, single, element, tasks, blocking=False)
    return strided.copy(commands, to, copies.broadcast(single, to.shape), [sent])


def fill(destination: object, value: object, *, queue: Queue | None = None) -> None:
    """Set every element of an array, and wait.

    Args:
        destination: A writable array or view.
        value: One value, which is converted to the array's dtype.
        queue: By default that of a `with` block, or else the array's.

    Raises:
        InvalidValueError: The dtype cannot hold `value`, or the array is read-only.

    Example:
        >>> a = js.zeros(4, "int32")
        >>> js.fill(a[::2], 9)
        >>> a.tolist()
        [9, 0, 9, 0]
    """
    copies.finish(fill_async(destination, value, queue=queue), destination)


def fill_async(
    destination: object, value: object, *, after: After = None, queue: Queue | None = None
) -> Event:
    """Start a `fill`, and do not wait.

    Args:
        destination: A writable array or view.
        value: One value.
        after: An event, or several, that it must follow.
        queue: By default that of a `with` block, or else the array's.

    Returns:
        Its event.

    Raises:
        InvalidValueError: As for `fill`.
    """
    to = copies.writable(destination)
    element = np.array(host_array(value, to.dtype))
    if element.ndim:
        raise InvalidValueError(f"fill takes one value, got shape {element.shape}")
    return event_for(_fill(to, element, after, queue))


def memset(destination: object, value: int, width: int = 1, *, queue: Queue | None = None) -> None:
    """Set an array's bytes to one integer over and over, whatever its dtype, and wait.

    Args:
        destination: A writable array or view.
        value: The integer.
        width: Its size in bytes: 1, 2 or 4.
        queue: By default that of a `with` block, or else the array's.

    Raises:
        InvalidValueError: `value` does not fit `width`, or the array's rows are not a multiple of it.
    """
    copies.finish(memset_async(destination, value, width, queue=queue), destination)


def memset_async(
    destination: object, value: int, width: int = 1, *, after: After = None, queue: Queue | None = None
) -> Event:
    """Start a `memset`, and do not wait.

    Args:
        destination: A writable array or view.
        value: The integer.
        width: Its size in bytes: 1, 2 or 4.
        after: An event, or several, that it must follow.
        queue: By default that of a `with` block, or else the array's.

    Returns:
        Its event.

    Raises:
        InvalidValueError: As for `memset`.
    """
    to = copies.writable(destination)
    if width not in (1, 2, 4):
        raise InvalidValueError(f"width is in bytes and must be 1, 2 or 4, got {width!r}")
    if not hasattr(value, "__index__"):
        raise InvalidTypeError(f"memset takes an integer, got {value!r}: use js.fill for other values")
    if not -(1 << 8 * width - 1) <= operator.index(value) < 1 << 8 * width:
        raise InvalidValueError(f"{value} does not fit {width} bytes")
    pattern = (operator.index(value) % (1 << 8 * width)).to_bytes(width, "little")
    if to.dtype.itemsize % width:
        try:
            to = viewed(to, lambda a: (a.reshape(-1) if a.flags.c_contiguous else a).view(f"u{width}"))
        except ValueError:
            raise InvalidValueError(
                f"the rows of {to.dtype} of shape {to.shape} are not whole {width}-byte units"
            ) from None
    element = np.frombuffer(pattern * (to.dtype.itemsize // width), to.dtype).reshape(())
    return event_for(_fill(to, element, after, queue))
