"""Tells the driver where shared memory is going to be used."""

from numpy.lib.array_utils import byte_bounds

from jitsycl.errors import InvalidValueError
from jitsycl.runtime.devices.queue import After, Queue, as_tasks, commands_of
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.scheduling.event import Event, event_for
from jitsycl.runtime.view import queue_for


def _hint(array: object, after: After, queue: Queue | None, name: str, *args: int) -> Event:
    view = view_of(array)
    if view is None or view.memory.kind != "shared":
        raise InvalidValueError(f'{name} applies to arrays made with usm="shared"')
    commands, tasks = commands_of(queue_for([view], queue)), as_tasks(after)
    if not view.size:
        return event_for(commands.marker(tasks))
    start, end = byte_bounds(view.as_numpy())
    return event_for(
        commands.submit(
            lambda native, natives: getattr(native, name)(start, end - start, *args, natives),
            tasks,
            [view.memory],
        )
    )


def prefetch(array: object, *, after: After = None, queue: Queue | None = None) -> Event:
    """Start moving shared memory to a device, ahead of the kernel that will use it. It is only a hint.

    Args:
        array: One that was made with `usm="shared"`.
        after: An event, or several, that it must follow.
        queue: One of that device. By default that of a `with` block, or else the array's.

    Returns:
        Its event.

    Raises:
        InvalidValueError: The array is not in shared memory.
    """
    return _hint(array, after, queue, "prefetch")


def advise(array: object, advice: int = 0, *, after: After = None, queue: Queue | None = None) -> Event:
    """Tell the driver how shared memory will be used, such as that it is mostly read.

    Args:
        array: One that was made with `usm="shared"`.
        advice: One of the back end's own codes. On every back end, 0 restores the default.
        after: An event, or several, that it must follow.
        queue: By default that of a `with` block, or else the array's.

    Returns:
        Its event.

    Raises:
        InvalidValueError: The array is not in shared memory, or `advice` is negative or no integer.
    """
    if not isinstance(advice, int) or not 0 <= advice < 2**31:
        raise InvalidValueError(f"advice must be one of the back end's integer codes, got {advice!r}")
    return _hint(array, after, queue, "advise", advice)
