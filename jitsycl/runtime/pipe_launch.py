"""Starts a kernel that uses pipes.

Such a kernel may wait for one launched after it, so it cannot hold up its queue. It runs on a
lane of its own, after the queue's earlier work, and later work follows it only through arrays.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from jitsycl.errors import Error, LaunchValueError
from jitsycl.runtime import ring as rings
from jitsycl.runtime import timeline
from jitsycl.runtime.event import Event, deadline_after
from jitsycl.runtime.lane import Command
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import Queue
from jitsycl.runtime.reports import LaunchReport

_RECHECK_SECONDS = 0.01


class End(NamedTuple):
    ring: rings.Ring
    reading: bool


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


def _refuse_misuse(name: str, ends: Sequence[End]) -> None:
    for ring, reading in ends:
        verb = "reading from" if reading else "writing to"
        if ring.running(reading):
            raise LaunchValueError(
                f"kernel '{name}': another kernel is still {verb} this pipe, and an end takes one at a time"
            )
        if ring.host_locks[reading].locked() or (reading and len(ring.held)):
            raise LaunchValueError(f"kernel '{name}': the host is in the middle of {verb} this pipe")


def submit(
    queue: Queue,
    name: str,
    command: Command,
    ends: list[End],
    report: LaunchReport,
    after: Sequence[Event],
    reads: list[Memory],
    writes: list[Memory],
    program: Any,
) -> Event:
    schedule, results = queue._schedule, [weakref.ref(memory) for memory in writes]

    def start(native: Any, natives: Any) -> Any:
        # Stages of one pipeline must run together even if they share an array. Other kernels
        # that use its arrays are waited for, until a stage launched later joins them to it.
        for rival in rivals:
            while rival not in _pipeline(ends) and not rival._join(deadline_after(_RECHECK_SECONDS)):
                pass
        return command(native, natives)

    def conclude() -> Error | None:
        for ring, _ in ends:
            if ring.orphaned:
                ring.abandon()
        for ring, reading in ends if report.failed or event._error else ():
            if ring.state == rings.OPEN and ring.kernels[reading] is event:
                ring.state, ring.broken_end = rings.BROKEN, reading  # releases a kernel at the other end
        event._ends = ()
        error = report.conclude()
        if error is not None and error.kind == "Abandoned":
            event.cancelled = True
            if not any(result() for result in results):  # nobody can see what it left unfinished
                print(
                    f"jitsycl: ended kernel '{name}', as the pipe that it waited on is gone", file=sys.stderr
                )
                return None
        return error

    with schedule.lock:
        queue._check_open()
        for lane in queue._side_lanes:
            lane.sweep()
        for ring, reading in ends:
            if (earlier := ring.kernels[reading]) is not None:
                earlier._lane.sweep()
        _refuse_misuse(name, ends)
        hazards = [event for memory in (*reads, *writes) for event in memory.hazards(memory in writes)]
        rivals = [event for event in hazards if event._release is not None]
        order = [
            *after,
            *(event for event in hazards if event._release is None),
            *filter(None, [queue._barrier]),
        ]
        order += schedule.in_flight(queue._lanes) if queue.in_order else []
        lane = next((idle for idle in queue._side_lanes if not idle.in_flight), None)  # type: ignore[assignment]
        if lane is None:
            lane = queue._new_lane(dedicated=True)
            queue._side_lanes.append(lane)
        if timeline.listeners:
            command = timeline.noted(command, queue._state.native, lane)
        foreign = [memory for memory in (*reads, *writes) if memory.foreign is not None]
        theirs = [event for memory in foreign if memory.foreign for event in memory.foreign.pending()]
        event = lane.submit(lambda native, natives: start(native, [*natives, *theirs]), order, hold=True)
        event._keep, event._ends, event._thread = (program, foreign), ends, threading.current_thread()
        event._conclude, event._release = conclude, report.cancel
        for memory in (*reads, *writes):
            memory.note_concurrent(event, memory in writes)
        for ring, reading in ends:
            ring.kernels[reading] = event
            if ring.state == rings.BROKEN and ring.broken_end == reading:
                ring.state = rings.OPEN
    # Another library can only be told of work that the driver has. Until then, its arrays would
    # be unguarded, so the launch blocks as it does for NumPy's.
    schedule.publish(event, foreign)
    return event
