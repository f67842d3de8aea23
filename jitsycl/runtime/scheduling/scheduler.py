"""Keeps track of a context's streams, waits for them, and sees that each error reaches the user once."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence

from jitsycl.errors import Error, InvalidStateError
from jitsycl.runtime import process
from jitsycl.runtime.scheduling.stream import Stream
from jitsycl.runtime.scheduling.task import Task, deadline_after

ErrorHandler = Callable[[Error], object]

schedulers: weakref.WeakSet[Scheduler] = weakref.WeakSet()


class Scheduler:
    def __init__(self, handler: ErrorHandler | None) -> None:
        self.lock = threading.RLock()
        self.handler = handler
        self.closed = False
        #: Streams with work in flight, and finished tasks whose errors have not been raised yet.
        self.active: set[Stream] = set()
        self.failed: list[Task] = []
        #: Run after every wait.
        self.housekeeping: Callable[[], None] | None = None
        schedulers.add(self)

    def check_open(self) -> None:
        process.refuse_after_fork()
        if self.closed:
            raise InvalidStateError("this context is closed")

    def in_flight(self, streams: Iterable[Stream] | None = None) -> list[Task]:
        """The last task of each stream that has work."""
        with self.lock:
            return [s.in_flight[-1] for s in (self.active if streams is None else streams) if s.in_flight]

    def cancel_pipe_kernels(self, streams: Iterable[Stream] | None = None) -> None:
        for task in self.in_flight(streams):
            task.cancel()

    def join(self, tasks: Iterable[Task], deadline: float | None = None, poll: bool = True) -> bool:
        if process.forked:
            process.refuse_after_fork()
        try:
            for task in tasks:  # noqa: SIM110 - a generator would slow a blocking launch
                if not task.join(deadline, poll):
                    return False
            return True
        except KeyboardInterrupt:
            self.cancel_pipe_kernels()
            raise

    def wait(
        self, tasks: Sequence[Task], deadline: float | None = None, streams: Iterable[Stream] = ()
    ) -> bool:
        """Join `tasks`, and then deliver the errors that concern their streams and `streams`."""
        if not self.join(tasks, deadline):
            return False
        if self.active:
            with self.lock:
                for stream in list(self.active):
                    stream.sweep()
        if self.housekeeping is not None:
            self.housekeeping()
        if self.failed:
            self.deliver({*streams, *(task.stream for task in tasks)})
        return True

    def _take_errors(self, streams: set[Stream] | None) -> list[Error]:
        """All but those that another running thread caused on another queue, and will raise itself."""

        def for_us(task: Task) -> bool:
            thread = task.thread
            elsewhere = thread is not None and thread.is_alive() and thread is not threading.current_thread()
            return streams is None or task.stream in streams or not elsewhere

        if isinstance(threading.current_thread(), process.HelperThread) and streams is not None:
            return []
        with self.lock:
            taken = dict.fromkeys(filter(for_us, self.failed))
            self.failed = [task for task in self.failed if task not in taken]
        errors = [task.error for task in taken if task.error is not None]
        for task in taken:
            task.error = None  # its traceback will hold the caller's frames
        return errors

    def deliver(self, streams: set[Stream] | None = None) -> None:
        """Pass errors to the context's handler, or raise the first with the rest attached."""
        errors = self._take_errors(streams)
        if self.handler is not None:
            raised = []
            for error in errors:
                try:
                    self.handler(error)
                except Exception as handlers_own:
                    raised.append(handlers_own)
            errors = raised  # type: ignore[assignment]
        if errors:
            errors[0].others = tuple(errors[1:])
            if errors[1:]:
                errors[0].add_note(f"{len(errors) - 1} later errors are in this one's .others")
            try:
                raise errors[0]
            finally:
                del errors

    def drain(self, deadline: float | None = None) -> bool:
        """Cancel kernels that use pipes, and wait for everything else."""
        while tasks := self.in_flight():
            self.cancel_pipe_kernels()
            if not self.join(tasks, deadline):
                return False
        return True

    def shut_down(self, timeout: float | None) -> bool:
        """`drain`, for when nobody is left to raise an error to."""
        drained = self.drain(deadline_after(timeout))
        try:
            self.deliver()
        except Exception as first:
            for error in (first, *getattr(first, "others", ())):
                print(f"jitsycl: nobody waited for work that failed: {error}", file=sys.stderr)
        return drained


def shut_down_all() -> None:
    """As the process exits."""
    if process.forked:
        return
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    try:
        if not all([each.shut_down(1.0 if interrupted else None) for each in list(schedulers)]):
            process.die_of_interrupt()
    except KeyboardInterrupt:
        process.die_of_interrupt()
