"""Orders commands by the memory that they use: a read follows the last write, and a write all earlier uses.

Only this module touches the record of those uses. Others ask a `TrackedMemory` what is `pending`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from jitsycl.abi import driver
from jitsycl.errors import InvalidStateError
from jitsycl.runtime.scheduling.scheduler import Scheduler
from jitsycl.runtime.scheduling.stream import Command, Stream
from jitsycl.runtime.scheduling.task import Conclusion, Task, deadline_after

_RECHECK_SECONDS = 0.01
_FREED = "this array's memory has been freed"

#: Makes an object without calling `__init__`, which would be a fiftieth of a launch.
_blank = object.__new__


class TrackedMemory:
    """The work that may still be using a piece of memory."""

    __slots__ = ("__weakref__", "co_writers", "foreign", "freed", "readers", "stream", "writer")

    def __init__(self, stream: Stream | None, last_use: Task | None = None) -> None:
        self.freed = False
        self.writer = last_use
        #: Kernels with pipes, which may write at the same time as others.
        self.co_writers: tuple[Task, ...] = ()
        #: The last read on each stream since the last write.
        self.readers: dict[Stream, Task] = {}
        #: Set while all pending uses of ours are on this one stream, which spares a launch the look-ups.
        self.stream = stream
        #: The queues of other libraries that use it. Replaced, never changed.
        self.foreign: dict[Hashable, driver.Order] = {}

    def share(self, order: driver.Order) -> None:
        """From now on, order each use with another library's queue. The caller holds the lock, if needed."""
        self.foreign = {order.key: order} | self.foreign

    def mark_freed(self) -> None:
        self.freed, self.stream = True, None

    def is_only_on(self, stream: Stream) -> bool:
        return self.stream is stream and not self.foreign

    def pending(self, writing: bool) -> list[Task]:
        """The unfinished work that a read or a write must follow."""
        tasks = []
        for task in self.writer, *self.co_writers, *(self.readers.values() if writing else ()):
            if task is not None and not task.finished:
                tasks.append(task)
        return tasks

    def wait(self, scheduler: Scheduler, writing: bool) -> None:
        """Until the host could read it, or write it."""
        if self.freed:
            raise InvalidStateError(_FREED)
        with scheduler.lock:
            pending = self.pending(writing)
        for event in _foreign_events([self]) if self.foreign else ():
            event.wait()
        scheduler.wait(pending, streams=[self.writer.stream] if self.writer else ())


Memories = Sequence[TrackedMemory]


class LastUses(NamedTuple):
    """What may still be using memory that has been freed."""

    tasks: list[Task]
    foreign: list[driver.Event]

    def are_over(self, but_on: Stream | None = None) -> bool:
        return all(t.stream is but_on or t.poll() for t in self.tasks) and all(e.done() for e in self.foreign)

    def wait(self, scheduler: Scheduler) -> None:
        """But not for a kernel that uses pipes, which may never end."""
        scheduler.join(task for task in self.tasks if not task.stream.dedicated)
        for event in self.foreign:
            event.wait()


def dependencies(reads: Memories, writes: Memories, stream: Stream | None = None) -> list[Task]:
    """What a command must follow, beyond the earlier commands of `stream`. The caller holds the lock."""
    found = []
    for memory in (*reads, *writes):
        if memory.freed:
            raise InvalidStateError(_FREED)
        if stream is None or memory.stream is not stream:
            found += memory.pending(memory in writes)
    return found


def _orders(memories: Memories) -> Iterable[driver.Order]:
    """One for each queue of other libraries."""
    orders: dict[Hashable, driver.Order] = {}
    for memory in memories:
        orders |= memory.foreign
    return orders.values()


def _foreign_events(memories: Memories) -> list[driver.Event]:
    return [event for order in _orders(memories) for event in order.pending()]


def publish(task: Task, memories: Memories) -> None:
    """Make other libraries' later work follow `task`.

    They can only be told of work that the driver has, so this may block. Call it without the lock.
    """
    for order in _orders(memories):
        if task.issued is not None and not task.issued.is_set():
            task.stream.refuse_self_wait()
            task.issued.wait()
        if task.native is not None:
            order.follow(task.native)


def submit(
    stream: Stream,
    command: Command,
    after: Sequence[Task],
    reads: Memories,
    writes: Memories,
    keep: object,
    conclude: Conclusion | None,
    on_host: bool,
) -> Task:
    """Queue a command behind `after`, and behind earlier work on its memory, on any stream."""
    with stream.scheduler.lock:
        stream.scheduler.check_open()
        after = [*after, *dependencies(reads, writes, stream)]
        shared = [memory for memory in (*reads, *writes) if memory.foreign]
        if shared and (theirs := _foreign_events(shared)):
            stream.submit(lambda native, _: native.marker(theirs), ())
        task = stream.submit(command, after, on_host)
        task.keep = keep, shared
        if conclude is not None:
            task.ends_with(conclude)
        for memory in reads:
            if memory.stream is not stream:
                memory.readers = {other: read for other, read in memory.readers.items() if not read.finished}
                is_alone = all(use.stream is stream for use in memory.pending(True))
                memory.stream = stream if is_alone else None
            memory.readers[stream] = task
        for memory in writes:
            memory.writer, memory.co_writers, memory.readers = task, (), {}
            memory.stream = stream
    if shared:
        publish(task, shared)
    return task


def try_submit(
    stream: Stream,
    command: driver.Command,
    memories: Memories,
    written: Sequence[int],
    keep: object,
    conclude: Conclusion | None,
) -> Task | None:
    """The common case of `submit`, where no other stream of ours is involved. Otherwise None.

    Memory that was last used on this stream, or allocated for it, is also known to be alive, and of its
    context. `written` are positions in `memories`.
    """
    scheduler, in_flight = stream.scheduler, stream.in_flight
    if len(in_flight) >= stream.sweep_at:
        stream.make_room()
    with scheduler.lock:
        orders = None
        for memory in memories:
            if memory.stream is not stream:
                return None
            if memory.foreign:
                orders = memory.foreign if orders is None else orders | memory.foreign
        if stream.backlog or scheduler.closed:
            return None
        if orders is None:
            native = command(stream.native, ())
        else:
            keep, (first, *others) = (keep, memories), orders.values()
            for order in others:
                command = partial(order.between, command)
            native = first.between(command, stream.native, ())
        # A driver may give one event to several commands. Then the same kernel again needs no new task.
        if not in_flight or (task := in_flight[-1]).native is not native or task.keep is not keep or conclude:
            task = _blank(Task)
            task.stream, task.native, task.keep = stream, native, keep
            if conclude is not None:
                task.ends_with(conclude)
            if not in_flight:
                scheduler.active.add(stream)
            in_flight.append(task)
        for memory in memories:
            memory.readers[stream] = task
        for position in written:
            memories[position].writer = task
    return task


def submit_concurrent(
    stream: Stream, command: Command, after: Sequence[Task], reads: Memories, writes: Memories, keep: object
) -> Task:
    """`submit`, for a kernel with pipes. The caller holds the lock, and calls `publish` without it.

    The stages of one pipeline must run together even if they share an array. Other kernels with pipes that
    use its memory are waited for, until a stage that is launched later joins them to it.
    """
    earlier, theirs = dependencies(reads, writes), _foreign_events((*reads, *writes))

    def start(native: driver.Queue, natives: Sequence[driver.Event]) -> driver.Event | None:
        for other in (other for other in earlier if other.stream.dedicated):
            while other not in task.pipeline() and not other.join(deadline_after(_RECHECK_SECONDS)):
                pass
        return command(native, [*natives, *theirs])

    task = stream.submit(start, [*after, *(t for t in earlier if not t.stream.dedicated)], hold=True)
    task.keep = keep, [memory for memory in (*reads, *writes) if memory.foreign]
    for memory in (*reads, *writes):
        if memory in writes:
            memory.co_writers = (*(other for other in memory.co_writers if not other.finished), task)
        else:
            memory.readers[stream] = task
        memory.stream = None
    return task
