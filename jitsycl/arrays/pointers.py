"""An array's memory as such: where it lies, and giving it back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidStateError, InvalidTypeError
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.context import Context
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.queue import After, Queue, as_tasks, commands_of
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.scheduling.event import Event, event_for
from jitsycl.runtime.view import queue_for


def free_async(
    arrays: Array | Sequence[Array] | None, *, after: After = None, queue: Queue | None = None
) -> Event:
    """Start a `free`, and do not wait. The arrays cannot be used from now on.

    Args:
        arrays: An array, or a list of them.
        after: An event, or several, that must be over before the memory is used again.
        queue: By default that of a `with` block, or else the first array's.

    Returns:
        An event that is done when no work uses the memory.

    Raises:
        InvalidTypeError: The memory is another library's.
        InvalidStateError: It has been freed already.
    """
    views = []
    for array in [] if arrays is None else arrays if isinstance(arrays, list | tuple) else [arrays]:
        view = view_of(array) if isinstance(array, Array) else None
        if view is None or (view.memory.allocator is None and not view.memory.freed):
            raise InvalidTypeError(
                f"only memory that jitsycl allocated can be freed, got {type(array).__name__}"
            )
        views.append(view)
    if current_recording.get() is not None:
        raise InvalidStateError("memory cannot be freed in a js.Graph, which may be replayed")
    commands, memories = commands_of(queue_for(views, queue)), list({view.memory for view in views})
    task = commands.marker(as_tasks(after), memories)
    with commands.scheduler.lock:
        for memory in memories:
            memory.release()
    return event_for(task)


def free(arrays: Array | Sequence[Array] | None, *, queue: Queue | None = None) -> None:
    """Give memory back to its pool now, with all views of it. Otherwise that happens when it is collected.

    This waits for the work that uses it.

    Args:
        arrays: An array, or a list of them.
        queue: By default that of a `with` block, or else the first array's.

    Raises:
        InvalidTypeError: The memory is another library's.
        InvalidStateError: It has been freed already.
    """
    free_async(arrays, queue=queue).wait()


class PointerAttributes(NamedTuple):
    kind: str  # "device", "shared", "host", or "unknown" for ordinary host memory
    device: Device | None
    context: Context | None


def pointer_attributes(array: ArrayLike) -> PointerAttributes:
    """Find out where an array's memory lies.

    Args:
        array: A `js.Array`, or an array of NumPy or another library.

    Returns:
        Its `kind`, `device` and `context`. The kind is "device", "shared" or "host". For a NumPy array it is
        "unknown", and the others are None.

    Raises:
        InvalidTypeError: `array` is no array.
        InvalidStateError: It has been freed.
    """
    if (view := view_of(array)) is not None:
        view.check_usable()
        return PointerAttributes(view.memory.kind, view.device, view.context)
    if not isinstance(array, np.ndarray):
        raise InvalidTypeError(f"expected an array, got {type(array).__name__}")
    return PointerAttributes("unknown", None, None)
