"""Records launches and copies once, to replay them with little work on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jitsycl.errors import InvalidStateError, InvalidValueError
from jitsycl.runtime import process
from jitsycl.runtime.event import Event
from jitsycl.runtime.lane import Command
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import After, Queue, as_events, recording


class Step(NamedTuple):
    """A command for the driver, or one for the host, or else something that must be `run` afresh."""

    command: Command | None
    reads: Sequence[Memory] = ()
    writes: Sequence[Memory] = ()
    keep: Any = None
    on_host: bool = False
    run: Callable[[Queue, Sequence[Event]], Event] | None = None


class _Recorded(Event):
    """What a call gives while it is only being recorded."""

    def _join(self, deadline: float | None = None, poll: bool = True) -> bool:
        raise InvalidStateError(
            "work in a js.Graph has not run yet: wait for it, or read its result, after replay()"
        )

    def _poll(self) -> bool:
        return False


class Graph(process.Local):
    """Inside `with js.Graph() as graph:`, launches, copies and fills are recorded and not run.

    `graph.replay()` runs them in that order, on the same arrays and with the same scalars.
    """

    def __init__(self) -> None:
        self._queue: Queue | None = None
        #: Each gives its step, and may be replaced by a newer one when a kernel has been recompiled.
        self._sources: list[Callable[[], Step]] = []
        self._checks: list[Callable[[], bool]] = []
        self._steps: list[Step] | None = None

    def __enter__(self) -> Graph:
        if recording.get() is not None:
            raise InvalidStateError("another js.Graph is recording on this thread")
        recording.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        recording.set(None)

    def record(self) -> Graph:
        """For `with graph.record():`, which is the same as `with graph:`."""
        return self

    def __len__(self) -> int:
        return len(self._sources)

    def add(
        self, queue: Queue, source: Callable[[], Step], after: Sequence[Event], is_current: Any = None
    ) -> Event:
        self._queue = self._queue or queue
        if (queue.context, queue.device) != (self._queue.context, self._queue.device):
            raise InvalidValueError("all the work of a js.Graph must be for one context and device")
        if not all(isinstance(event, _Recorded) or event._finished for event in after):
            raise InvalidValueError(
                "recorded work cannot follow an event from outside: use graph.replay(after=...)"
            )
        self._sources.append(source)
        self._checks += [is_current] if is_current else []
        self._steps = None
        return _Recorded(queue._lanes[0])

    def add_command(self, queue: Queue, after: Sequence[Event], *step: Any) -> Event:
        return self.add(queue, lambda: Step(*step), after)

    def _plan(self, queue: Queue) -> list[Step]:
        """Consecutive commands for the driver become one."""
        steps: list[Step] = []
        batch: list[Step] = []
        for step in [*(source() for source in self._sources), None]:
            if step is not None and step.command is not None and not step.on_host:
                batch.append(step)
                continue
            if batch:
                writes = {memory for part in batch for memory in part.writes}
                reads = {memory for part in batch for memory in part.reads} - writes
                command = queue._lanes[0].native.sequence([part.command for part in batch])
                steps.append(Step(command, list(reads), list(writes), batch))
                batch = []
            steps += [step] if step else []
        return steps

    def replay(self, after: After = None) -> Event:
        """Run it, behind earlier work on its arrays and the events `after`."""
        if recording.get() is not None:
            raise InvalidStateError("a js.Graph cannot be replayed while one is recording")
        queue, earlier = self._queue or Queue(), as_events(after)
        if self._steps is None or not all([check() for check in self._checks]):
            self._steps = self._plan(queue)
        for command, reads, writes, keep, on_host, run in self._steps:
            if run:
                event = run(queue, earlier)
            else:
                assert command is not None
                event = queue._submit(command, earlier, reads, writes, keep, on_host)
            earlier = [event]
        return earlier[0] if self._steps else queue.barrier(earlier)

    __call__ = replay
