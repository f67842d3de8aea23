"""Queues."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from jitsycl.abi import driver
from jitsycl.errors import HostTaskError, InvalidStateError, InvalidTypeError, InvalidValueError, WaitTimeout
from jitsycl.runtime import process, registry, timeline
from jitsycl.runtime.context import Context
from jitsycl.runtime.device import Device
from jitsycl.runtime.event import Event, deadline_after
from jitsycl.runtime.lane import Command, Lane
from jitsycl.runtime.memory import Memory

if TYPE_CHECKING:
    from jitsycl.runtime.array import Array
    from jitsycl.runtime.graph import Graph

#: An out-of-order queue spreads its work over in-order ones, because threads that wait on the
#: CPU device's own out-of-order queues can deadlock.
_MAX_LANES = 16

#: Makes an object without calling `__init__`, which would be a fiftieth of a launch.
_blank = object.__new__

After = Event | Iterable[Any] | None


#: The graph that takes this thread's work in place of a queue, if one is recording.
recording: ContextVar[Graph | None] = ContextVar("recording", default=None)


@contextlib.contextmanager
def not_recording() -> Iterator[None]:
    """For set-up that must happen once and now, whoever asks for it."""
    token = recording.set(None)
    try:
        yield
    finally:
        recording.reset(token)


def refuse_while_recording() -> None:
    """For whatever gives the host, or another library, results."""
    if recording.get() is not None:
        raise InvalidStateError(
            "a js.Graph cannot wait for results: record js.memcpy_async, or read after replay()"
        )


def as_events(after: After) -> list[Event]:
    """Our events, from one event or several, which may be dpctl's."""
    if after is None:
        return []
    events = []
    for event in after if isinstance(after, Iterable) else [after]:
        if isinstance(event, Event):
            events.append(event)
        elif type(event).__module__.startswith("dpctl"):
            # Its context is unknown, and SYCL would accept a wrong one without a word.
            theirs = registry.adopt(event, driver.Event, "js.Event or a dpctl.SyclEvent")
            events.append(Queue().host_task(theirs.wait))
        else:
            raise InvalidTypeError(f"after= takes events, got {type(event).__name__}")
    return events


def as_queue(queue: Any) -> Queue:
    if queue is None:
        return registry.current_queue()
    if not isinstance(queue, Queue):
        raise InvalidTypeError(f"expected a js.Queue, got {type(queue).__name__}")
    return queue


class Queue(process.Local):
    """Runs work on one device. Work that shares an array is ordered across all queues."""

    def __init__(
        self,
        device: registry.Selector = None,
        context: Context | None = None,
        in_order: bool = True,
        profiling: bool = False,
    ) -> None:
        if context is not None and not isinstance(context, Context):
            raise InvalidTypeError(f"expected a js.Context, got {type(context).__name__}")
        self.device: Device = registry.find_device(device) if context is None else context._member(device)
        self.context: Context = context or self.device.context
        self.in_order, self.profiling = bool(in_order), bool(profiling)
        self._state = self.context._state
        self._schedule = self._state.schedule
        self._schedule.check_open()
        if profiling:
            self.device.require("queue_profiling")
        self._closed = False
        self._lanes = [self._new_lane()]
        #: One for each kernel that uses pipes, since those run beside the queue's other work.
        self._side_lanes: list[Lane] = []
        #: What all later work must follow, where the order of a lane does not see to that.
        self._barrier: Event | None = None
        #: Launches that have been made here before, for `kernels.repeats` to make again cheaply.
        self._launches: dict[Any, Any] = {}
        self.device._queues.add(self)

    @classmethod
    def from_dpctl(cls, queue: Any) -> Queue:
        """A queue that submits to an in-order `dpctl.SyclQueue`."""
        native = registry.adopt(queue, driver.Queue, "dpctl.SyclQueue")
        if not queue.is_in_order:
            raise InvalidValueError('expected an in-order dpctl queue: make it with property="in_order"')
        adopted = cls(
            Device.from_dpctl(queue.sycl_device),
            Context.from_dpctl(queue.sycl_context),
            True,
            queue.has_enable_profiling,
        )
        adopted._lanes[0].native = native
        return adopted

    def to_dpctl(self) -> Any:
        return self._only_lane().native.to_dpctl()

    @property
    def native_handle(self) -> int:
        """The `cl_command_queue`, valid while this queue exists."""
        return self._only_lane().native.native_handle()

    def _only_lane(self) -> Lane:
        self._check_open()
        if not self.in_order:
            raise InvalidValueError("an out-of-order queue is made of several native ones")
        return self._lanes[0]

    def _new_lane(self, dedicated: bool = False, suspends: bool = False) -> Lane:
        device = self.device._native
        native = self._state.native.queue(device, self.profiling, dedicated and not suspends)
        return Lane(self._schedule, device, native, self.profiling, dedicated, suspends)

    @property
    def closed(self) -> bool:
        return self._closed or self._schedule.closed

    def _check_open(self) -> None:
        self._schedule.check_open()
        if self._closed:
            raise InvalidStateError("this queue is closed")

    def _pick_lane(self, after: Sequence[Event] = ()) -> Lane:
        if self._closed or process.forked or self._schedule.closed:
            self._check_open()
        if self.in_order:
            return self._lanes[0]
        with self._schedule.lock:
            for lane in self._lanes:
                lane.sweep()
                if not lane.in_flight or lane.in_flight[-1] in after:
                    return lane
            if len(self._lanes) < _MAX_LANES:
                self._lanes.append(self._new_lane())
            return min(self._lanes, key=lambda lane: len(lane.in_flight))

    def _submit_quickly(
        self,
        command: Command,
        arrays: Sequence[Array],
        written: Sequence[int],
        keep: Any,
        conclude: Any = None,
    ) -> Event | None:
        """The common case of `_submit`, or None: this queue's order is all the order that is needed.

        Memory that was last used on its lane, or allocated for it, is also known to be alive, and of
        its context.
        """
        if not self.in_order or self._closed or process.no_short_cuts or recording.get() is not None:
            return None
        lane, schedule = self._lanes[0], self._schedule
        in_flight = lane.in_flight
        if len(in_flight) >= lane.sweep_at:
            lane.make_room()
        with schedule.lock:
            for array in arrays:
                if array._memory.lane is not lane:
                    return None
            if lane.backlog or schedule.closed:
                return None
            event = _blank(Event)
            event._lane, event._native, event._keep = lane, command(lane.native, ()), keep
            if conclude is not None:
                event._ends_with(conclude)
            if not in_flight:
                schedule.active.add(lane)
            in_flight.append(event)
            for array in arrays:
                array._memory.readers[lane] = event
            for position in written:
                arrays[position]._memory.writer = event
        return event

    def _submit(
        self,
        command: Command,
        after: Sequence[Event] = (),
        reads: Sequence[Memory] = (),
        writes: Sequence[Memory] = (),
        keep: Any = None,
        on_host: bool = False,
        describe: Callable[[Event], None] | None = None,
    ) -> Event:
        graph = recording.get()
        if graph is not None:
            return graph.add_command(self, after, command, reads, writes, keep, on_host)
        if self._barrier is not None:
            after = [*after, self._barrier]
        if not self.in_order:
            with self._schedule.lock:
                after = [*after, *(e for m in (*reads, *writes) for e in m.hazards(m in writes))]
        lane = self._pick_lane(after)
        lane.make_room()
        if timeline.listeners:
            command = timeline.noted(command, self._state.native, lane, reads, writes, on_host)
        schedule = self._schedule
        with schedule.lock:
            event = schedule.submit(lane, command, after, reads, writes, on_host)
            foreign = event._keep
            event._keep = keep, foreign
            if describe is not None:
                describe(event)
        if foreign:
            schedule.publish(event, foreign)
        return event

    def _all_lanes(self) -> list[Lane]:
        return [*self._lanes, *self._side_lanes]

    def barrier(self, after: After = None) -> Event:
        """Later work on this queue follows all earlier work on it, and the events `after`."""
        earlier = [*as_events(after), *self._schedule.in_flight(self._all_lanes())]
        if recording.get() is not None:  # a graph runs in order anyway
            return self._submit(lambda queue, natives: queue.marker(natives), as_events(after))
        event = self._barrier = self._submit(lambda queue, natives: queue.marker(natives), earlier)
        return event

    def host_task(self, function: Callable[..., object], *args: Any, after: After = None) -> Event:
        """Call `function(*args)` on another thread, in this queue's order."""
        if not callable(function):
            raise InvalidTypeError(f"a host task must be callable, got {type(function).__name__}")

        name = getattr(function, "__name__", "a host task")

        def run(*_: Any) -> None:
            try:
                function(*args)
            except BaseException as error:
                raise HostTaskError(f"{name} raised {type(error).__name__}: {error}") from error

        run.label = name  # type: ignore[attr-defined]
        return self._submit(run, as_events(after), on_host=True)

    def wait(self, timeout: float | None = None) -> None:
        """Block until its work is over, and raise any error of asynchronous work."""
        self._check_open()
        lanes = self._all_lanes()
        if not self._schedule.wait(self._schedule.in_flight(lanes), deadline_after(timeout), lanes):
            raise WaitTimeout(f"the queue was still busy after {timeout} s")

    def _release_waiting_kernels(self) -> None:
        for event in self._schedule.in_flight(self._side_lanes):
            event.cancel()

    def close(self) -> None:
        """Wait for its work. It then takes no more, and its arrays move to another queue."""
        if not self.closed:
            self._release_waiting_kernels()
            try:
                self.wait()
            finally:
                self._closed = True

    def __enter__(self) -> Queue:
        self._check_open()
        registry.entered_queues.set((*registry.entered_queues.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        registry.entered_queues.set(registry.entered_queues.get()[:-1])

    def __repr__(self) -> str:
        traits = (
            ["closed"] * self.closed + ["out-of-order"] * (not self.in_order) + ["profiling"] * self.profiling
        )
        return f"<{' '.join([*traits, 'Queue'])} on {self.device.name}>"
