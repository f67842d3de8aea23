"""Work that a `Graph` has recorded, to replay with little work on the host."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple, Protocol

from jitsycl.errors import InvalidStateError, InvalidValueError
from jitsycl.runtime.scheduling.hazards import Memories
from jitsycl.runtime.scheduling.stream import Command
from jitsycl.runtime.scheduling.task import Task

if TYPE_CHECKING:
    from jitsycl.runtime.contexts.command_queue import CommandQueue

#: What takes this thread's work in place of a queue, while a graph is recording.
current_recording: ContextVar[Recording | None] = ContextVar("recording", default=None)


@contextlib.contextmanager
def not_recording() -> Iterator[None]:
    """For set-up that must happen once and now, whoever asks for it."""
    token = current_recording.set(None)
    try:
        yield
    finally:
        current_recording.reset(token)


def refuse_while_recording() -> None:
    """For whatever gives the host, or another library, results."""
    if current_recording.get() is not None:
        raise InvalidStateError(
            "a js.Graph cannot wait for results: record js.memcpy_async, or read after replay()"
        )


class Operation(NamedTuple):
    """The arguments of one `CommandQueue.submit`."""

    command: Command
    reads: Memories
    writes: Memories
    keep: object
    host_name: str = ""

    def submit(self, queue: CommandQueue, after: Sequence[Task]) -> Task:
        return queue.submit(self.command, after, *self[1:])


class Launch(Protocol):
    """A kernel with its arguments, whose code may have to be compiled again."""

    def is_current(self) -> bool: ...

    def operation(self) -> Operation | None:
        """Bring it up to date. None if it needs more than the same command each time."""

    def submit(self, queue: CommandQueue, after: Sequence[Task]) -> Task: ...


class _RecordedTask(Task):
    """What a call gives while it is only being recorded."""

    def join(self, deadline: float | None = None, poll: bool = True) -> bool:
        raise InvalidStateError(
            "work in a js.Graph has not run yet: wait for it, or read its result, after replay()"
        )

    def poll(self) -> bool:
        return False


class Recording:
    def __init__(self) -> None:
        self.queue: CommandQueue | None = None
        self.nodes: list[Operation | Launch] = []
        self._launches: list[Launch] = []
        self._plan: list[Operation | Launch] = []

    def add(self, queue: CommandQueue, node: Operation | Launch, after: Sequence[Task]) -> Task:
        self.queue = self.queue or queue
        if (queue.context, queue.device) != (self.queue.context, self.queue.device):
            raise InvalidValueError("all the work of a js.Graph must be for one context and device")
        if not all(isinstance(task, _RecordedTask) or task.finished for task in after):
            raise InvalidValueError(
                "recorded work cannot follow an event from outside: use graph.replay(after=...)"
            )
        self.nodes.append(node)
        self._launches += [] if isinstance(node, Operation) else [node]
        self._plan = []
        return _RecordedTask(queue.streams[0])

    def _planned(self, queue: CommandQueue) -> Iterator[Operation | Launch]:
        """Consecutive commands for the driver become one."""
        nodes = [node if isinstance(node, Operation) else node.operation() or node for node in self.nodes]
        for merges, run in itertools.groupby(nodes, lambda n: isinstance(n, Operation) and not n.host_name):
            if not merges:
                yield from run
                continue
            batch = [node for node in run if isinstance(node, Operation)]
            writes = {memory for part in batch for memory in part.writes}
            reads = {memory for part in batch for memory in part.reads} - writes
            command = queue.streams[0].native.sequence([part.command for part in batch])  # type: ignore[misc]
            yield Operation(command, list(reads), list(writes), batch)

    def replay(self, queue: CommandQueue, after: Sequence[Task]) -> Task:
        if not self._plan or not all([launch.is_current() for launch in self._launches]):
            self._plan = list(self._planned(queue))
        for node in self._plan:
            after = [node.submit(queue, after)]
        return after[0] if self._plan else queue.barrier(after)
