"""The scheduler's record of one command. Users hold it through an `Event`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from jitsycl.abi import driver
from jitsycl.errors import Error, InvalidValueError
from jitsycl.runtime import process

if TYPE_CHECKING:
    from jitsycl.runtime.scheduling.stream import Stream

#: Runs once a task is over, and gives its error.
Conclusion = Callable[[], Error | None]


def deadline_after(timeout: float | None) -> float | None:
    if timeout is not None and not timeout >= 0:
        raise InvalidValueError(f"a timeout must be None or at least 0, got {timeout!r}")
    return None if timeout is None else time.monotonic() + timeout


def _remaining(deadline: float | None) -> float:
    return -1 if deadline is None else min(max(0.0, deadline - time.monotonic()), threading.TIMEOUT_MAX)


class Task(process.Local):
    # Class defaults, so that making one on the launch path sets as little as possible.
    native: driver.Event | None = None
    #: For work that waits on the host first: set once it has reached the driver, or has run.
    issued: threading.Event | None = None
    finished = False
    #: What the work uses, which must outlive it.
    keep: object = None
    conclude: Conclusion | None = None
    error: Error | None = None
    #: The thread that submitted it, whose own wait should raise its error.
    thread: threading.Thread | None = None
    #: The first of the commands that make up one operation, if that is timed.
    first: Task | None = None
    host_seconds: float | None = None
    #: For a kernel that uses pipes: how to end it, and the kernels at its pipes' ends.
    stop: Callable[[], None] | None = None
    neighbours: Callable[[], Iterable[Task | None]] = tuple
    cancelled = False
    _blocker: threading.Lock | None = None

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def ends_with(self, conclude: Conclusion) -> None:
        self.conclude, self.thread = conclude, threading.current_thread()

    def poll(self) -> bool:
        """Whether the work is over."""
        if self.finished:
            return True
        if self.issued is not None and not self.issued.is_set():
            return False
        native = self.native
        return native is None or native.done()

    def join(self, deadline: float | None = None, poll: bool = True) -> bool:
        """Wait for the work to be over, without raising its error. False if time ran out."""
        if self.finished:
            return True
        if self.issued is not None and not self.issued.is_set():
            self.stream.refuse_self_wait()
            if not self.issued.wait(None if deadline is None else _remaining(deadline)):
                return False
        native = self.native
        if native is not None and not native.done():
            until = time.monotonic() + poll * self.stream.device.poll_seconds
            until = until if deadline is None else min(until, deadline)
            while not native.done():
                if time.monotonic() >= until:
                    if not self._block(deadline):
                        return False
                    break
        self.stream.retire(self)
        return True

    def _block(self, deadline: float | None) -> bool:
        if deadline is None and threading.current_thread() is not threading.main_thread():
            self._block_natively()
            return True
        blocker = self._blocker = self._blocker or process.Blocker.start(self._block_natively)
        if not blocker.acquire(timeout=_remaining(deadline)):
            return False
        blocker.release()
        return True

    def _block_natively(self) -> None:
        try:
            if self.native is not None:
                self.native.wait()
        except Error as error:
            self.error = error

    def cancel(self) -> bool:
        if self.stop is not None:
            process.refuse_after_fork()
        if self.stop is None or self.poll():
            return False
        self.cancelled = True
        self.stop()
        return True

    def pipeline(self) -> set[Task]:
        """The running kernels that pipes connect to this one, however indirectly."""
        found: set[Task] = set()
        unvisited = list(self.neighbours())
        while unvisited:
            if (kernel := unvisited.pop()) is not None and kernel not in found and not kernel.finished:
                found.add(kernel)
                unvisited += kernel.neighbours()
        return found

    def seconds(self) -> float:
        """How long it took, once it is over on a stream that is timed."""
        own = self.host_seconds or (self.native.duration() if self.native else 0.0)
        return own + (self.first.seconds() if self.first else 0.0)
