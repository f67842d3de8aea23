"""Orders a context's work by the memory that it uses, and sees that its errors are heard."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from jitsycl.errors import Error, InvalidStateError
from jitsycl.runtime import process
from jitsycl.runtime.event import Event, deadline_after
from jitsycl.runtime.lane import Command, Lane

if TYPE_CHECKING:
    from jitsycl.runtime.memory import Memory


class Schedule:
    def __init__(self, handler: Callable[[Error], object] | None) -> None:
        self.lock = threading.RLock()
        self.handler = handler
        self.closed = False
        #: Lanes with work in flight, and finished events whose errors nobody has heard yet.
        self.active: set[Lane] = set()
        self.errors: list[Event] = []
        #: Run after every wait.
        self.housekeeping: Callable[[], None] | None = None
        process.busy.add(self)

    def check_open(self) -> None:
        process.refuse_after_fork()
        if self.closed:
            raise InvalidStateError("this context is closed")

    def submit(
        self,
        lane: Lane,
        command: Command,
        after: Sequence[Event],
        reads: Sequence[Memory],
        writes: Sequence[Memory],
        on_host: bool = False,
    ) -> Event:
        """Queue a command behind `after`, and behind earlier work on its memory, on any lane.

        The caller holds `lock`.
        """
        if self.closed:
            self.check_open()
        foreign = []
        for memory in (*reads, *writes):
            if memory.lane is not lane:  # else every use so far is already ahead of us
                after = [*after, *memory.hazards(memory in writes)]
                if memory.foreign is not None:
                    foreign.append(memory)
        if foreign:
            theirs = [event for memory in foreign if memory.foreign for event in memory.foreign.pending()]
            if theirs:
                lane.submit(lambda queue, _: queue.marker(theirs), ())
        event = lane.submit(command, after, on_host)
        for memory in reads:
            memory.note_read(event)
        for memory in writes:
            memory.note_write(event)
        event._keep = foreign
        return event

    def publish(self, event: Event, memories: Iterable[Memory]) -> None:
        """Make other libraries' later work on their `memories` follow `event`. Call it unlocked."""
        for memory in memories:
            if memory.foreign is not None:
                if event._issued is not None and not event._issued.is_set():
                    event._lane.refuse_self_wait()
                    event._issued.wait()  # they can only be told of an event that the driver knows
                if event._native is not None:
                    memory.foreign.follow(event._native)

    def in_flight(self, lanes: Iterable[Lane] | None = None) -> list[Event]:
        """The last event of each lane that has work."""
        with self.lock:
            return [
                lane.in_flight[-1] for lane in (self.active if lanes is None else lanes) if lane.in_flight
            ]

    def release_waiting_kernels(self) -> None:
        for event in self.in_flight():
            event.cancel()

    def join(self, events: Iterable[Event], deadline: float | None = None, poll: bool = True) -> bool:
        if process.forked:
            process.refuse_after_fork()
        try:
            for event in events:  # noqa: SIM110 - a generator would slow a blocking launch
                if not event._join(deadline, poll):
                    return False
            return True
        except KeyboardInterrupt:
            self.release_waiting_kernels()
            raise

    def wait(
        self, events: Sequence[Event], deadline: float | None = None, lanes: Iterable[Lane] = ()
    ) -> bool:
        """Join `events`, then raise or hand over the errors that this wait should hear."""
        if not self.join(events, deadline):
            return False
        if self.active:
            with self.lock:
                for lane in list(self.active):
                    lane.sweep()
        if self.housekeeping is not None:
            self.housekeeping()
        if self.errors:
            self.deliver({*lanes, *(event._lane for event in events)})
        return True

    def _take_errors(self, lanes: set[Lane] | None) -> list[Error]:
        """All but those that another running thread caused on another queue, and will hear itself."""

        def for_us(event: Event) -> bool:
            thread = event._thread
            elsewhere = thread is not None and thread.is_alive() and thread is not threading.current_thread()
            return lanes is None or event._lane in lanes or not elsewhere

        if isinstance(threading.current_thread(), process.HelperThread) and lanes is not None:
            return []
        with self.lock:
            taken = [event for event in self.errors if for_us(event)]
            heard = set(taken)
            self.errors = [event for event in self.errors if event not in heard]
        errors = [event._error for event in taken if event._error is not None]
        for event in taken:
            event._error = None  # its traceback will hold the caller's frames
        return errors

    def deliver(self, lanes: set[Lane] | None = None) -> None:
        errors = self._take_errors(lanes)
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
        """Release kernels that wait on pipes, and wait for everything else."""
        while events := self.in_flight():
            self.release_waiting_kernels()
            if not self.join(events, deadline):
                return False
        return True

    def settle(self, timeout: float | None) -> bool:
        """For when nobody is left to raise an error to."""
        drained = self.drain(deadline_after(timeout))
        try:
            self.deliver()
        except Exception as first:
            for error in (first, *getattr(first, "others", ())):
                print(f"jitsycl: nobody waited for work that failed: {error}", file=sys.stderr)
        return drained
