"""What a `Queue` submits to: one stream if it is in order, and several if it is not."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence

from jitsycl.abi import driver
from jitsycl.errors import InvalidStateError, InvalidValueError, UnsupportedError
from jitsycl.runtime import process
from jitsycl.runtime.contexts.recording import Operation, current_recording
from jitsycl.runtime.contexts.state import ContextState
from jitsycl.runtime.memory.allocator import KINDS, Allocation
from jitsycl.runtime.scheduling import hazards, timeline
from jitsycl.runtime.scheduling.hazards import Memories
from jitsycl.runtime.scheduling.stream import Command, Stream
from jitsycl.runtime.scheduling.task import Conclusion, Task

#: An out-of-order queue spreads its work over in-order ones, because threads that wait on the
#: CPU device's own out-of-order queues can deadlock.
_MAX_STREAMS = 16
_MAX_LAUNCHES = 256

command_queues: weakref.WeakSet[CommandQueue] = weakref.WeakSet()


class CommandQueue:
    def __init__(
        self, context: ContextState, device: driver.Device, in_order: bool, profiling: bool, owner: object
    ) -> None:
        """`context` is closed once `owner` has been collected, so this keeps that alive."""
        self.context, self.device, self.scheduler, self._owner = context, device, context.scheduler, owner
        self.in_order, self.profiling, self.closed = in_order, profiling, False
        self._has = functools.cache(device.has)
        self.streams = [self._new_stream()]
        #: One for each kernel that uses pipes, since those run beside the queue's other work.
        self.pipe_streams: list[Stream] = []
        #: What all later work must follow, where the order of a stream does not see to that.
        self.last_barrier: Task | None = None
        #: Launches that have been made here before, to be made again cheaply.
        self.launches = context.programs.launches[self] = dict[Hashable, object]()
        command_queues.add(self)

    def remember(self, key: Hashable, launch: object) -> None:
        if len(self.launches) >= _MAX_LAUNCHES:
            self.launches.clear()
        self.launches[key] = launch

    def _new_stream(self, dedicated: bool = False, suspends: bool = False) -> Stream:
        native = self.context.native.queue(self.device, self.profiling, dedicated and not suspends)
        return Stream(self.scheduler, self.device, native, self.profiling, dedicated, suspends)

    def check_open(self) -> None:
        self.scheduler.check_open()
        if self.closed:
            raise InvalidStateError("this queue is closed")

    def pick_stream(self, after: Sequence[Task] = ()) -> Stream:
        if self.closed or process.forked or self.scheduler.closed:
            self.check_open()
        if self.in_order:
            return self.streams[0]
        with self.scheduler.lock:
            for stream in self.streams:
                stream.sweep()
                if not stream.in_flight or stream.in_flight[-1] in after:
                    return stream
            if len(self.streams) < _MAX_STREAMS:
                self.streams.append(self._new_stream())
            return min(self.streams, key=lambda stream: len(stream.in_flight))

    def idle_pipe_stream(self, suspends: bool) -> Stream:
        for stream in self.pipe_streams:
            if not stream.in_flight and stream.suspends == suspends:
                return stream
        self.pipe_streams.append(self._new_stream(dedicated=True, suspends=suspends))
        return self.pipe_streams[-1]

    def allocate(self, nbytes: int, kind: str) -> Allocation:
        """Memory that earlier commands of this queue may still be using."""
        if kind not in KINDS:
            raise InvalidValueError(f"usm must be one of {KINDS}, got {kind!r}")
        stream = self.pick_stream()
        if not self._has(f"usm_{kind}_allocations"):
            raise UnsupportedError(f"{self.device.info.name} lacks usm_{kind}_allocations")
        return self.context.allocator(self.device).allocate(nbytes, kind, stream)

    def submit(
        self,
        command: Command,
        after: Sequence[Task] = (),
        reads: Memories = (),
        writes: Memories = (),
        keep: object = None,
        host_name: str = "",
        conclude: Conclusion | None = None,
    ) -> Task:
        """`keep` lives until the work is over. A command that has a `host_name` runs on the host."""
        if (recording := current_recording.get()) is not None:
            return recording.add(self, Operation(command, reads, writes, keep, host_name), after)
        if self.last_barrier is not None:
            after = [*after, self.last_barrier]
        if not self.in_order:
            with self.scheduler.lock:
                after = [*after, *hazards.dependencies(reads, writes)]
        stream = self.pick_stream(after)
        stream.make_room()
        if timeline.listeners:
            copy_name = "copy" if reads and writes else "copy to host" if reads else "copy to device"
            command = timeline.traced(command, self.context.native, stream, host_name, copy_name)
        return hazards.submit(stream, command, after, reads, writes, keep, conclude, bool(host_name))

    def marker(self, after: Sequence[Task], writes: Memories = ()) -> Task:
        return self.submit(lambda native, natives: native.marker(natives), after, (), writes)

    def copy(
        self,
        to: int,
        origin: int,
        nbytes: int,
        after: Sequence[Task],
        reads: Memories,
        writes: Memories,
        keep: object = None,
    ) -> Task:
        return self.submit(
            lambda native, natives: native.copy(to, origin, nbytes, natives), after, reads, writes, keep
        )

    def fill(
        self, address: int, pattern: bytes, count: int, after: Sequence[Task], memory: Allocation
    ) -> Task:
        return self.submit(
            lambda native, natives: native.fill(address, pattern, count, natives), after, (), [memory]
        )

    def on_host(
        self, action: Callable[[], None], after: Sequence[Task], name: str = "work on the host"
    ) -> Task:
        return self.submit(lambda *_: action(), after, host_name=name)

    def barrier(self, after: Sequence[Task]) -> Task:
        if current_recording.get() is not None:  # a graph runs in order anyway
            return self.marker(after)
        task = self.marker([*after, *self.scheduler.in_flight([*self.streams, *self.pipe_streams])])
        self.last_barrier = task
        return task

    def wait(self, deadline: float | None = None) -> bool:
        streams = [*self.streams, *self.pipe_streams]
        return self.scheduler.wait(self.scheduler.in_flight(streams), deadline, streams)
