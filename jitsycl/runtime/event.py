"""The handle of one piece of asynchronous work."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitsycl.errors import Error, InvalidValueError, UnsupportedError, WaitTimeout
from jitsycl.runtime import process

if TYPE_CHECKING:
    from jitsycl.abi import driver
    from jitsycl.runtime.lane import Lane

#: How long to poll before sleeping, which costs about 30 µs. A CPU device needs the waiter's core.
_POLL_SECONDS = {"cpu": 60e-6, "gpu": 5e-3}


def deadline_after(timeout: float | None) -> float | None:
    if timeout is not None and not timeout >= 0:
        raise InvalidValueError(f"a timeout must be None or at least 0, got {timeout!r}")
    return None if timeout is None else time.monotonic() + timeout


def _remaining(deadline: float | None) -> float:
    return -1 if deadline is None else min(max(0.0, deadline - time.monotonic()), threading.TIMEOUT_MAX)


class Event(process.Local):
    """Returned by every launch and asynchronous copy."""

    # Class defaults, so that making one on the launch path sets as little as possible.
    _native: driver.Event | None = None
    #: For work that waits on the host first: set once it has reached the driver, or has run.
    _issued: threading.Event | None = None
    _finished = False
    #: What the work uses, and what reads its report when it is over.
    _keep: Any = None
    _conclude: Callable[[], Error | None] | None = None
    _error: Error | None = None
    _thread: threading.Thread | None = None
    _blocker: Any = None
    _release: Callable[[], None] | None = None
    _ends: Any = ()  # of the pipes that a kernel uses
    _first: Event | None = None  # of the commands that make up one operation
    _host_seconds: float | None = None
    cancelled = False

    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def _ends_with(self, conclude: Callable[[], Error | None]) -> None:
        """`conclude` will give its error, which is this thread's to raise."""
        self._conclude, self._thread = conclude, threading.current_thread()

    def _poll(self) -> bool:
        if self._finished:
            return True
        if self._issued is not None and not self._issued.is_set():
            return False
        native = self._native
        return native is None or native.done()

    def _block_natively(self) -> None:
        try:
            if self._native is not None:
                self._native.wait()
        except Error as error:
            self._error = error

    def _join(self, deadline: float | None = None, poll: bool = True) -> bool:
        """Wait for the work to be over, without reporting errors. False if time ran out."""
        if self._finished:
            return True
        if self._issued is not None and not self._issued.is_set():
            self._lane.refuse_self_wait()
            if not self._issued.wait(None if deadline is None else _remaining(deadline)):
                return False
        native = self._native
        if native is not None and not native.done():
            until = time.monotonic() + poll * _POLL_SECONDS.get(self._lane.device.info.kind, 0)
            until = until if deadline is None else min(until, deadline)
            while not native.done():
                if time.monotonic() >= until:
                    if not self._block(deadline):
                        return False
                    break
        self._lane.retire(self)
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

    @property
    def done(self) -> bool:
        process.refuse_after_fork()
        return self._poll()

    def wait(self, timeout: float | None = None) -> None:
        """Block until the work is over, and raise any error of asynchronous work.

        Raises `WaitTimeout` after `timeout` seconds. The work then goes on.
        """
        if not self._lane.schedule.wait((self,), None if timeout is None else deadline_after(timeout)):
            raise WaitTimeout(f"the work was still running after {timeout} s")

    def cancel(self) -> bool:
        """End a kernel that uses pipes, at its next pipe call. False for work that cannot be ended."""
        if self._release is None or self.done:
            return False
        self.cancelled = True
        self._release()
        return True

    @property
    def duration(self) -> float:
        """Seconds that the work took. Waits for it, and needs a queue with `profiling=True`."""
        if not self._lane.profiling:
            raise UnsupportedError("only work on a js.Queue(profiling=True) is timed")
        self.wait()
        own = (
            self._host_seconds or 0.0
            if self._native is None or self._host_seconds
            else self._native.duration()
        )
        return own + (self._first.duration if self._first else 0.0)

    def to_dpctl(self) -> Any:
        """This event as a `dpctl.SyclEvent`. Waits for any host work that comes before it."""
        process.refuse_after_fork()
        if self._issued is not None:
            self._issued.wait()
        return (self._native or self._lane.native.marker(())).to_dpctl()

    def __repr__(self) -> str:
        if not self._finished and (process.forked or not self._poll()):
            return "<Event pending>"
        if not process.forked:
            self._lane.retire(self)
        return (
            "<Event done>" if self._error is None else f"<Event failed: {str(self._error).splitlines()[0]}>"
        )
