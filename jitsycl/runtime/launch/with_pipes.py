"""Submits a kernel that uses pipes.

Such a kernel may wait for one launched after it, so it cannot hold up its queue. It runs on a
stream of its own, after the queue's earlier work, and later work follows it only through arrays.
"""

from __future__ import annotations

import functools
import sys
import time
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jitsycl.abi import driver
from jitsycl.errors import Error, KernelError, LaunchValueError
from jitsycl.runtime.contexts.command_queue import CommandQueue
from jitsycl.runtime.launch.reports import LaunchReport
from jitsycl.runtime.launch.rounds import Rounds
from jitsycl.runtime.memory.ring import BROKEN, OPEN, End
from jitsycl.runtime.scheduling import hazards, timeline
from jitsycl.runtime.scheduling.stream import Command, Stream
from jitsycl.runtime.scheduling.task import Task

if TYPE_CHECKING:
    from jitsycl.runtime.launch.prepared import PreparedLaunch


def _refuse_misuse(name: str, ends: Sequence[End], after: Sequence[Task]) -> None:
    for ring, reading, _ in ends:
        verb = "reading from" if reading else "writing to"
        if ring.running(reading) and ring.kernels[reading] not in after:
            raise LaunchValueError(
                f"kernel '{name}': another kernel is still {verb} this pipe, and an end takes one at a time. "
                "Wait for its event, or launch with .on(after=event)."
            )
        if ring.host_locks[reading].locked() or (reading and len(ring.held)):
            raise LaunchValueError(f"kernel '{name}': the host is in the middle of {verb} this pipe")


def _command(
    queue: CommandQueue,
    stream: Stream,
    launch: PreparedLaunch,
    report: LaunchReport | None,
    rounds: Rounds | None,
) -> Command:
    listeners = timeline.listeners
    if rounds is None:
        command = functools.partial(launch.issue, report=report)
        return timeline.traced(command, queue.context.native, stream) if listeners else command
    native = timeline.timed_queue(queue.context.native, stream) if listeners else stream.native

    def run_rounds(_: driver.Queue, after: driver.Events) -> driver.Event:
        """A profile shows them all as one launch."""
        issued = time.perf_counter()
        if report:
            report.attach(native, launch.values)
        first, last = rounds.run(native, after, timed=bool(listeners) or stream.profiling)
        stream.backlog[0].task.host_seconds = rounds.seconds
        name, details = launch.program.image.name, timeline.launch_details(launch.size, launch.local_size)
        timeline.note(
            timeline.Span(name, "kernel", details, issued, rounds.seconds, stream, first), listeners
        )
        return last

    return run_rounds


def submit(
    queue: CommandQueue,
    launch: PreparedLaunch,
    ends: list[End],
    after: Sequence[Task],
    reads: hazards.Memories,
    writes: hazards.Memories,
) -> Task:
    image, scheduler, rounds = launch.program.image, queue.scheduler, None
    report = LaunchReport(launch.reporter) if launch.reporter else None
    if image.frame_words is not None:
        allocator = queue.context.allocator(queue.device)
        rounds = Rounds(allocator, launch.program, launch.size, launch.local_size, launch.values, ends)
    results = [weakref.ref(memory) for memory in writes]

    def stop() -> None:
        with scheduler.lock:
            if report:
                report.cancel()
            if rounds:
                rounds.cancel()

    def conclude() -> Error | None:
        for ring, _, _ in ends:
            if ring.orphaned:
                ring.abandon()
        for ring, reading, _ in ends if (report and report.failed) or task.error else ():
            if ring.state == OPEN and ring.kernels[reading] is task:
                ring.state, ring.broken_end = BROKEN, reading  # releases a kernel at the other end
        task.neighbours = tuple
        error = report.conclude() if report else None
        if isinstance(error, KernelError) and error.kind == "Abandoned":
            task.cancelled = True
            if not any(result() for result in results):  # nobody can see what it left unfinished
                print(
                    f"jitsycl: ended kernel '{image.name}', as the pipe that it waited on is gone",
                    file=sys.stderr,
                )
                return None
        return error

    for ring, reading, _ in ends:
        if ring.kernels[reading] not in after:
            ring.is_held(reading)
    with scheduler.lock:
        queue.check_open()
        for stream in queue.pipe_streams:
            stream.sweep()
        for ring, reading, _ in ends:
            if (earlier := ring.kernels[reading]) is not None:
                earlier.stream.sweep()
        _refuse_misuse(image.name, ends, after)
        order = [*after, *filter(None, [queue.last_barrier])]
        order += scheduler.in_flight(queue.streams) if queue.in_order else []
        stream = queue.idle_pipe_stream(suspends=rounds is not None)
        command = _command(queue, stream, launch, report, rounds)
        task = hazards.submit_concurrent(stream, command, order, reads, writes, launch.program)
        task.stop, task.neighbours = stop, lambda: [kernel for end in ends for kernel in end.ring.kernels]
        task.ends_with(conclude)
        for ring, reading, _ in ends:
            ring.kernels[reading] = task
            ring.signal(reading)
            if ring.state == BROKEN and ring.broken_end == reading:
                ring.state = OPEN
    hazards.publish(task, (*reads, *writes))
    return task
