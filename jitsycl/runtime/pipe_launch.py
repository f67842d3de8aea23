"""Starts a kernel that uses pipes.

Such a kernel may wait for one launched after it, so it cannot hold up its queue. It runs on a
lane of its own, after the queue's earlier work, and later work follows it only through arrays.
"""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from jitsycl import config
from jitsycl.abi import driver
from jitsycl.errors import Error, KernelError, LaunchValueError
from jitsycl.runtime import ring as rings
from jitsycl.runtime import timeline
from jitsycl.runtime.event import Event, deadline_after
from jitsycl.runtime.lane import Command, Lane
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import Queue
from jitsycl.runtime.reports import LaunchReport
from jitsycl.runtime.ring import End
from jitsycl.runtime.rounds import Rounds

_RECHECK_SECONDS = 0.01
_IS_X86 = os.uname().machine == "x86_64"


class Launch(NamedTuple):
    name: str
    program: driver.Program
    size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    words: list[Any]


def suspends_on(device: driver.Device, shares_memory: bool = False) -> bool:
    """Which scheme a kernel uses. Waiting relies on the order of an x86's loads and stores.

    If it `shares_memory` with another library, suspending would block the launch until the kernel's end.
    """
    if device.target == "sim":  # it runs the Python function, which it can leave at any place as it is
        return False
    can_wait = _IS_X86 and device.sees_host_memory_live()
    return config.forces_suspension() or not can_wait or (device.prefers_suspension and not shares_memory)


def _pipeline(ends: Sequence[End]) -> set[Event]:
    """The running kernels that pipes connect to these ends, however indirectly."""
    found: set[Event] = set()
    unvisited = list(ends)
    while unvisited:
        for kernel in unvisited.pop().ring.kernels:
            if kernel is not None and kernel not in found and not kernel._finished:
                found.add(kernel)
                unvisited += kernel._ends
    return found


def _refuse_misuse(name: str, ends: Sequence[End], after: Sequence[Event]) -> None:
    for ring, reading, _ in ends:
        verb = "reading from" if reading else "writing to"
        if ring.running(reading) and ring.kernels[reading] not in after:
            raise LaunchValueError(
                f"kernel '{name}': another kernel is still {verb} this pipe, and an end takes one at a time. "
                "Wait for its event, or launch with .on(after=event)."
            )
        if ring.host_locks[reading].locked() or (reading and len(ring.held)):
            raise LaunchValueError(f"kernel '{name}': the host is in the middle of {verb} this pipe")


def _waiting(queue: Queue, lane: Lane, launch: Launch, report: LaunchReport | None) -> Command:
    def command(native: Any, natives: Any) -> Any:
        words = report.attach(native, launch.words) if report else launch.words
        return native.launch(launch.program, launch.size, launch.local_size, words, natives)

    return timeline.noted(command, queue._state.native, lane) if timeline.listeners else command


def _suspending(
    queue: Queue, lane: Lane, launch: Launch, report: LaunchReport | None, rounds: Rounds
) -> Command:
    """A profile shows all its rounds as one launch."""
    listeners, context = timeline.listeners, queue._state.native
    if listeners and lane.timed is None:
        lane.timed = context.queue(lane.device, True)

    def command(native: Any, natives: Any) -> Any:
        native, issued = lane.timed if listeners else native, time.perf_counter()
        if report:
            report.attach(native, launch.words)
        first, last = rounds.run(native, natives, timed=bool(listeners) or lane.profiling)
        details = timeline.launch_details(launch.size, launch.local_size)
        for listener in listeners:
            listener.notes.append(
                timeline.Note(launch.name, "kernel", details, issued, rounds.seconds, lane, first)
            )
        return last

    return command


def _idle_lane(queue: Queue, suspends: bool) -> Lane:
    for lane in queue._side_lanes:
        if not lane.in_flight and lane.suspends == suspends:
            return lane
    queue._side_lanes.append(queue._new_lane(dedicated=True, suspends=suspends))
    return queue._side_lanes[-1]


def submit(
    queue: Queue,
    launch: Launch,
    ends: list[End],
    report: LaunchReport | None,
    after: Sequence[Event],
    reads: list[Memory],
    writes: list[Memory],
) -> Event:
    name, program, rounds = launch.name, launch.program, None
    if program.image.frame_words is not None:
        rounds = Rounds(queue._state.pool(queue.device._native), *launch[1:], ends)
    schedule, results = queue._schedule, [weakref.ref(memory) for memory in writes]

    def start(native: Any, natives: Any) -> Any:
        # Stages of one pipeline must run together even if they share an array. Other kernels
        # that use its arrays are waited for, until a stage launched later joins them to it.
        for rival in rivals:
            while rival not in _pipeline(ends) and not rival._join(deadline_after(_RECHECK_SECONDS)):
                pass
        last = command(native, natives)
        event._host_seconds = rounds.seconds if rounds else None
        return last

    def cancel() -> None:
        with schedule.lock:
            if report:
                report.cancel()
            if rounds:
                rounds.cancel()

    def conclude() -> Error | None:
        for ring, _, _ in ends:
            if ring.orphaned:
                ring.abandon()
        for ring, reading, _ in ends if (report and report.failed) or event._error else ():
            if ring.state == rings.OPEN and ring.kernels[reading] is event:
                ring.state, ring.broken_end = rings.BROKEN, reading  # releases a kernel at the other end
        event._ends = ()
        error = report.conclude() if report else None
        if isinstance(error, KernelError) and error.kind == "Abandoned":
            event.cancelled = True
            if not any(result() for result in results):  # nobody can see what it left unfinished
                print(
                    f"jitsycl: ended kernel '{name}', as the pipe that it waited on is gone", file=sys.stderr
                )
                return None
        return error

    for ring, reading, _ in ends:
        if ring.kernels[reading] not in after:
            ring.is_held(reading)
    with schedule.lock:
        queue._check_open()
        for lane in queue._side_lanes:
            lane.sweep()
        for ring, reading, _ in ends:
            if (earlier := ring.kernels[reading]) is not None:
                earlier._lane.sweep()
        _refuse_misuse(name, ends, after)
        hazards = [event for memory in (*reads, *writes) for event in memory.hazards(memory in writes)]
        rivals = [event for event in hazards if event._release is not None]
        order = [
            *after,
            *(event for event in hazards if event._release is None),
            *filter(None, [queue._barrier]),
        ]
        order += schedule.in_flight(queue._lanes) if queue.in_order else []
        lane = _idle_lane(queue, rounds is not None)
        command = (
            _suspending(queue, lane, launch, report, rounds)
            if rounds
            else _waiting(queue, lane, launch, report)
        )
        foreign = [memory for memory in (*reads, *writes) if memory.foreign is not None]
        theirs = [event for memory in foreign if memory.foreign for event in memory.foreign.pending()]
        event = lane.submit(lambda native, natives: start(native, [*natives, *theirs]), order, hold=True)
        event._keep, event._ends, event._release = (program, foreign), ends, cancel
        event._ends_with(conclude)
        for memory in (*reads, *writes):
            memory.note_concurrent(event, memory in writes)
        for ring, reading, _ in ends:
            ring.kernels[reading] = event
            ring.signal(reading)
            if ring.state == rings.BROKEN and ring.broken_end == reading:
                ring.state = rings.OPEN
    # Another library can only be told of work that the driver has. Until then, its arrays would
    # be unguarded, so the launch blocks as it does for NumPy's.
    schedule.publish(event, foreign)
    return event
