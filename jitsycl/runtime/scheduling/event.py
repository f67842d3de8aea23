"""The user's handle of a task."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitsycl.errors import InvalidTypeError, UnsupportedError, WaitTimeout
from jitsycl.runtime import process
from jitsycl.runtime.scheduling.task import Task, deadline_after

if TYPE_CHECKING:
    import dpctl


class Event(process.Local):
    """Stands for one piece of asynchronous work. Every launch and asynchronous copy returns one.

    Example:
        >>> a = js.empty(4, "int32")
        >>> event = js.fill_async(a, 7)
        >>> event.wait()
        >>> event.done
        True
    """

    _task: Task

    def __init__(self) -> None:
        raise InvalidTypeError("an Event comes from a launch or an asynchronous copy")

    @property
    def done(self) -> bool:
        """Whether the work is over. This does not wait, and does not raise the work's error."""
        process.refuse_after_fork()
        return self._task.poll()

    def wait(self, timeout: float | None = None) -> None:
        """Block until the work is over.

        Args:
            timeout: The most seconds to wait, or None for no limit.

        Raises:
            WaitTimeout: Time ran out. The work goes on.
            KernelError: This work, or earlier work, failed. A host task gives a `HostTaskError`.
        """
        task = self._task
        if not task.stream.scheduler.wait((task,), None if timeout is None else deadline_after(timeout)):
            raise WaitTimeout(f"the work was still running after {timeout} s")

    def cancel(self) -> bool:
        """End a kernel that uses pipes, at its next pipe call.

        Returns:
            False if the work is over, or is of a kind that cannot be ended.
        """
        return self._task.cancel()

    @property
    def cancelled(self) -> bool:
        """Whether the kernel was told to end early."""
        return self._task.cancelled

    @property
    def duration(self) -> float:
        """The seconds that the work took. This waits for it.

        Raises:
            UnsupportedError: Its queue was not made with `profiling=True`.
        """
        if not self._task.stream.profiling:
            raise UnsupportedError("only work on a js.Queue(profiling=True) is timed")
        self.wait()
        return self._task.seconds()

    def to_dpctl(self) -> dpctl.SyclEvent:
        """Convert it for dpctl. This waits for any host task that comes before it.

        Returns:
            A `dpctl.SyclEvent` for the same work.

        Raises:
            UnsupportedError: The device is not a SYCL one.
        """
        process.refuse_after_fork()
        task = self._task
        if task.issued is not None:
            task.issued.wait()
        return (task.native or task.stream.native.marker(())).to_dpctl()

    def __repr__(self) -> str:
        task = self._task
        if not task.finished and (process.forked or not task.poll()):
            return "<Event pending>"
        if not process.forked:
            task.stream.retire(task)
        return "<Event done>" if task.error is None else f"<Event failed: {str(task.error).splitlines()[0]}>"


def event_for(task: Task) -> Event:
    """A constructor would take a thirtieth of a launch longer."""
    event = object.__new__(Event)
    event._task = task
    return event
