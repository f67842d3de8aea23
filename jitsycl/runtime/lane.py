"""An in-order stream of commands, on one of the driver's queues.

Most commands go straight to the driver. A host task cannot, nor can anything that has to follow
one, so those wait in a backlog that a helper thread works through.
"""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jitsycl.abi import driver
from jitsycl.errors import DeviceError, Error, InvalidStateError
from jitsycl.runtime import process
from jitsycl.runtime.event import Event

if TYPE_CHECKING:
    from jitsycl.runtime.schedule import Schedule

#: The driver spends 4 KB on each waiting command, and takes quadratic time to drain very many.
MAX_IN_FLIGHT = 1024
_SWEEP_EVERY = 32

#: Given the driver's queue and the driver's events to follow. A host task gives None.
Command = Callable[[Any, Sequence[Any]], "driver.Event | None"]


class _Held(NamedTuple):
    event: Event
    command: Command
    after: list[Event]
    on_host: bool


class Lane:
    def __init__(
        self,
        schedule: Schedule,
        device: driver.Device,
        native: driver.Queue,
        profiling: bool,
        dedicated: bool,
        suspends: bool,
    ) -> None:
        self.schedule, self.device, self.native, self.profiling = schedule, device, native, profiling
        #: To a kernel that uses pipes, and to one that suspends.
        self.dedicated, self.suspends = dedicated, suspends
        #: Kernels with pipes that its work waits for, each with the last event here that does not.
        self.gates: dict[Event, Event | None] = {}
        #: Where its commands run while a profile is open.
        self.timed: driver.Queue | None = native if profiling else None
        self.in_flight: collections.deque[Event] = collections.deque()
        self.backlog: collections.deque[_Held] = collections.deque()
        self._worker: threading.Thread | None = None
        self.sweep_at = _SWEEP_EVERY

    def submit(
        self, command: Command, after: Sequence[Event], on_host: bool = False, hold: bool = False
    ) -> Event:
        """The caller holds the schedule's lock."""
        event = Event(self)
        natives: list[Any] = []
        if after:
            after = list({e for e in after if not e._finished and e._lane is not self})
            natives = [e._native for e in after if e._lane.schedule is self.schedule and e._native]
            hold = hold or len(natives) < len(after)
            self._note_gates(after)
        if hold or on_host or self.backlog:
            event._issued, event._thread = threading.Event(), threading.current_thread()
            previous = [self.in_flight[-1]] if on_host and self.in_flight else []
            self.backlog.append(_Held(event, command, [*after, *previous], on_host))
            if self._worker is None:
                self._worker = process.HelperThread(self._work)
        else:
            event._native = command(self.native, natives)
        if not self.in_flight:
            self.schedule.active.add(self)
        self.in_flight.append(event)
        return event

    def _note_gates(self, after: Sequence[Event]) -> None:
        kernels = [k for event in after for k in ([event] if event._lane.dedicated else event._lane.gates)]
        if kernels or self.gates:
            gates = dict(self.gates)  # replaced and never changed, as other contexts read it unlocked
            for kernel in kernels:
                gates.setdefault(kernel, self.in_flight[-1] if self.in_flight else None)
            self.gates = {kernel: before for kernel, before in gates.items() if not kernel._finished}

    def make_room(self, limit: int = MAX_IN_FLIGHT) -> None:
        """Let go of finished work now and then, and hold back a caller who is far ahead."""
        if len(self.in_flight) < min(limit, self.sweep_at):
            return
        with self.schedule.lock:
            self.sweep()
            halfway = self.in_flight[limit // 2] if len(self.in_flight) >= limit else None
        if halfway is not None and threading.current_thread() is not self._worker:
            self.schedule.join([halfway], poll=False)  # the device has the other half to go on with
        self.sweep_at = min(MAX_IN_FLIGHT, len(self.in_flight) + _SWEEP_EVERY)

    def sweep(self) -> None:
        """Retire what has finished, with few questions to the driver."""
        with self.schedule.lock:
            count = len(self.in_flight)
            while count and not self.in_flight[count - 1]._poll():
                count //= 2
            if count:
                self.retire(self.in_flight[count - 1])

    def retire(self, last: Event) -> None:
        """Conclude `last`, which is over, and everything before it."""
        with self.schedule.lock:
            in_flight = self.in_flight
            while not last._finished:
                event = in_flight[0]
                native = event._native
                if native is None or native.error or event._conclude or event._error:
                    self._conclude(event)
                event._finished = True
                in_flight.popleft()
                event._keep = None
            if not in_flight:
                self.schedule.active.discard(self)

    def _conclude(self, event: Event) -> None:
        conclude, event._conclude = event._conclude, None
        if event._native is not None and event._native.error is not None:
            event._error, event._native.error = event._native.error, None  # type: ignore[misc]
        if conclude is not None:
            event._error = conclude() or event._error
        if event._error is not None:
            self.schedule.errors.append(event)

    def refuse_self_wait(self) -> None:
        if threading.current_thread() is self._worker:
            raise InvalidStateError(
                "a host task cannot wait for work on its own queue, which waits for the task"
            )

    def _work(self) -> None:
        with self.schedule.lock:  # until the submitter has finished describing the event
            more = True
        while more:
            event = self._issue(*self.backlog[0])
            with self.schedule.lock:
                held = self.backlog.popleft()
                more = bool(self.backlog)
                if not more:
                    self._worker = None
                assert event._issued is not None
                event._issued.set()
            del held
            if event._release is not None:  # its pipes' other ends must hear at once how it ended
                event._join()

    def _issue(self, event: Event, command: Command, after: list[Event], on_host: bool) -> Event:
        natives = []
        for earlier in after:
            if earlier._issued is not None:
                earlier._issued.wait()
            if on_host or earlier._native is None or earlier._lane.schedule is not self.schedule:
                earlier._join()
            else:
                natives.append(earlier._native)
        started = time.perf_counter()
        try:
            event._native = command(self.native, natives)
        except Error as error:
            event._error = error
        except Exception as error:  # nobody else would see it, and waiters would hang
            event._error = DeviceError(f"a command could not be submitted: {error!r}")
            event._error.__cause__ = error
        if on_host:
            event._host_seconds = time.perf_counter() - started
        elif event._native is None:
            event._native = self.native.marker(())  # keeps the lane's events in order
        return event
