"""The user's handle of a command queue."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from jitsycl.abi import driver
from jitsycl.errors import HostTaskError, InvalidTypeError, InvalidValueError, WaitTimeout
from jitsycl.runtime import process
from jitsycl.runtime.contexts.command_queue import CommandQueue
from jitsycl.runtime.devices import discovery
from jitsycl.runtime.devices.context import Context, member_of, state_of
from jitsycl.runtime.devices.device import (
    Device,
    Selector,
    current_device,
    entered_queues,
    find_device,
    native_of,
)
from jitsycl.runtime.scheduling.event import Event, event_for
from jitsycl.runtime.scheduling.task import Task, deadline_after

if TYPE_CHECKING:
    import dpctl

#: One event or several, which may be dpctl's.
After = Event | Iterable[object] | None


class Queue(process.Local):
    """Runs work on one device. Inside `with queue:`, work goes there unless it names another.

    Work that shares an array is ordered across all queues, so a program needs no events for that.

    Args:
        device: A device or a selector, as `js.select_device` takes. By default, the current device.
        context: By default, the device's own.
        in_order: Whether each command waits for the one before it. If not, unrelated commands may overlap.
        profiling: Whether its events have a `duration`.

    Attributes:
        device: Its `Device`.
        context: Its `Context`.
        in_order: As given.
        profiling: As given.

    Raises:
        InvalidValueError: `device` is not one of the context's.
        InvalidStateError: The context is closed.

    Example:
        >>> with js.Queue(profiling=True) as queue:
        ...     event = js.fill_async(js.empty(1000, "float32"), 1)
        >>> event.duration >= 0
        True
    """

    def __init__(
        self,
        device: Selector = None,
        context: Context | None = None,
        in_order: bool = True,
        profiling: bool = False,
    ) -> None:
        if context is not None and not isinstance(context, Context):
            raise InvalidTypeError(f"expected a js.Context, got {type(context).__name__}")
        self.device: Device = find_device(device) if context is None else member_of(context, device)
        self.context: Context = context or self.device.context
        self.in_order, self.profiling = bool(in_order), bool(profiling)
        state = state_of(self.context)
        state.scheduler.check_open()
        if profiling:
            self.device.require("queue_profiling")
        self._commands = CommandQueue(
            state, native_of(self.device), self.in_order, self.profiling, self.context
        )

    @classmethod
    def from_dpctl(cls, queue: dpctl.SyclQueue) -> Queue:
        """Submit to one of dpctl's queues.

        Args:
            queue: An in-order `dpctl.SyclQueue`.

        Returns:
            A `Queue` whose commands take their turn with that one's.

        Raises:
            InvalidTypeError: `queue` is something else.
            InvalidValueError: It is not in order.
        """
        native = discovery.adopt(queue, driver.Queue, "dpctl.SyclQueue")
        if not queue.is_in_order:
            raise InvalidValueError('expected an in-order dpctl queue: make it with property="in_order"')
        device, context = Device.from_dpctl(queue.sycl_device), Context.from_dpctl(queue.sycl_context)
        adopted = cls(device, context, True, queue.has_enable_profiling)
        commands_of(adopted).streams[0].native = native
        return adopted

    def to_dpctl(self) -> dpctl.SyclQueue:
        """Convert it for dpctl and dpnp.

        Returns:
            A `dpctl.SyclQueue`.

        Raises:
            UnsupportedError: Its device is not a SYCL one.
            InvalidValueError: It is out of order, or closed.
        """
        return self._only_native().to_dpctl()

    @property
    def native_handle(self) -> int:
        """The `cl_command_queue`, Level Zero command list or `CUstream`, valid while this queue exists."""
        return self._only_native().native_handle()

    def _only_native(self) -> driver.Queue:
        self._commands.check_open()
        if not self.in_order:
            raise InvalidValueError("an out-of-order queue is made of several native ones")
        return self._commands.streams[0].native

    @property
    def closed(self) -> bool:
        """Whether it, or its context, has been closed."""
        return self._commands.closed or self._commands.scheduler.closed

    def barrier(self, after: After = None) -> Event:
        """Make later work on this queue follow all earlier work on it. This does not block.

        Args:
            after: An event, or several, that later work must follow too.

        Returns:
            An event that is done when all of those are.
        """
        return event_for(self._commands.barrier(as_tasks(after)))

    def host_task(self, function: Callable[..., object], *args: object, after: After = None) -> Event:
        """Call a Python function on another thread, in this queue's order.

        Args:
            function: What to call. If it raises, the next wait raises a `HostTaskError`.
            args: Its arguments.
            after: An event, or several, that it must also follow.

        Returns:
            An event that is done when it has returned.

        Raises:
            InvalidTypeError: `function` cannot be called.
        """
        if not callable(function):
            raise InvalidTypeError(f"a host task must be callable, got {type(function).__name__}")
        name = getattr(function, "__name__", "") or "a host task"

        def run() -> None:
            try:
                function(*args)
            except BaseException as error:
                raise HostTaskError(f"{name} raised {type(error).__name__}: {error}") from error

        return event_for(self._commands.on_host(run, as_tasks(after), name))

    def wait(self, timeout: float | None = None) -> None:
        """Block until its work is over.

        Args:
            timeout: The most seconds to wait, or None for no limit.

        Raises:
            WaitTimeout: Time ran out. The work goes on.
            KernelError: Some of the work failed. A host task gives a `HostTaskError`.
            InvalidStateError: It is closed.
        """
        self._commands.check_open()
        if not self._commands.wait(deadline_after(timeout)):
            raise WaitTimeout(f"the queue was still busy after {timeout} s")

    def close(self) -> None:
        """End its kernels that wait on pipes, and wait for its other work. Its arrays move to another queue.

        Raises:
            KernelError: Some of the work that it waited for failed.
        """
        if not self.closed:
            self._commands.scheduler.cancel_pipe_kernels(self._commands.pipe_streams)
            try:
                self.wait()
            finally:
                self._commands.closed = True

    def __enter__(self) -> Queue:
        self._commands.check_open()
        entered_queues.set((*entered_queues.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        entered_queues.set(entered_queues.get()[:-1])

    def __repr__(self) -> str:
        traits = (
            ["closed"] * self.closed + ["out-of-order"] * (not self.in_order) + ["profiling"] * self.profiling
        )
        return f"<{' '.join([*traits, 'Queue'])} on {self.device.name}>"


def current_queue() -> Queue:
    """The queue that this thread's work goes to, unless its arrays have another.

    Returns:
        That of the innermost `with queue:` block, or else the current device's default.

    Raises:
        DeviceError: The machine has no device.
    """
    queues = entered_queues.get()
    return queues[-1] if queues else current_device().default_queue


def checked_queue(queue: object) -> Queue:
    if not isinstance(queue, Queue):
        raise InvalidTypeError(f"expected a js.Queue, got {type(queue).__name__}")
    return queue


def as_queue(queue: Queue | None) -> Queue:
    return current_queue() if queue is None else checked_queue(queue)


def commands_of(queue: Queue) -> CommandQueue:
    return queue._commands  # noqa: SLF001


def as_tasks(after: After) -> list[Task]:
    tasks = []
    for event in () if after is None else after if isinstance(after, Iterable) else [after]:
        if type(event).__module__.startswith("dpctl"):
            # Its context is unknown, and SYCL would accept a wrong one without a word.
            theirs = discovery.adopt(event, driver.Event, "js.Event or a dpctl.SyclEvent")
            event = Queue().host_task(theirs.wait)
        if not isinstance(event, Event):
            raise InvalidTypeError(f"after= takes events, got {type(event).__name__}")
        tasks.append(event._task)  # noqa: SLF001
    return tasks
