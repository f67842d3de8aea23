"""Notes when each launch and copy runs, while a `js.profile()` is open.

Ordinary queues keep no times. So a command is run on a timed queue of the same device, between
two markers on its own, which leaves the order of all work as it was.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from jitsycl.abi import driver
from jitsycl.runtime import process

if TYPE_CHECKING:
    from jitsycl.runtime.lane import Command, Lane
    from jitsycl.runtime.memory import Memory


class Note(NamedTuple):
    """Work on a device has a `lane` and an `event`. Work on the host has its `seconds`.

    A kernel that suspends has all three: the event of its first round, and the seconds of all.
    """

    name: str
    kind: str
    details: dict[str, Any]
    issued: float  # by `time.perf_counter`
    seconds: float = 0.0
    lane: Lane | None = None
    event: driver.Event | None = None


class Listener:
    def __init__(self) -> None:
        self.notes: list[Note] = []
        #: Those that were given work, which may be waiting on the host and so have no note yet.
        self.lanes: set[Lane] = set()

    def listen(self, on: bool) -> None:
        global listeners
        with _lock:
            listeners = (*(other for other in listeners if other is not self), *[self] * on)
            process.no_short_cuts = process.forked or bool(listeners)

    def wait(self) -> None:
        """But not for kernels that use pipes, which may be waiting for the caller, or what follows."""
        for lane in list(self.lanes):
            if not lane.dedicated:
                held = [before for kernel, before in lane.gates.items() if not kernel._poll()]
                last = list(filter(None, held[:1])) if held else lane.schedule.in_flight([lane])
                lane.schedule.wait(last, lanes=[lane])


#: One for each open profile. Replaced, never changed.
listeners: tuple[Listener, ...] = ()
_lock = threading.Lock()


@contextlib.contextmanager
def host_work(kind: str, name: str, heard_by: Sequence[Listener] | None = None) -> Iterator[None]:
    heard_by, start = listeners if heard_by is None else heard_by, time.perf_counter()
    try:
        yield
    finally:
        for listener in heard_by:
            listener.notes.append(Note(name, kind, {}, start, time.perf_counter() - start))


def launch_details(global_size: Any, local_size: Any) -> dict[str, Any]:
    return {"range": global_size, **({"local_size": local_size} if local_size else {})}


class _NotingQueue(driver.Queue):
    def __init__(self, lane: Lane, timed: driver.Queue, heard_by: Sequence[Listener], copy: str) -> None:
        self._lane, self._timed, self._heard_by, self._copy = lane, timed, heard_by, copy

    def _note(
        self, name: str, kind: str, details: dict[str, Any], method: str, *args: Any, after: Sequence[Any]
    ) -> driver.Event:
        own, timed = self._lane.native, self._timed
        # A pipe kernel's lane has nothing else, and a profiling one times its commands as it is.
        detour = not (self._lane.profiling or self._lane.dedicated)
        issued = time.perf_counter()
        event: driver.Event = getattr(timed, method)(*args, [own.marker(after)] if detour else after)
        for listener in self._heard_by:
            listener.notes.append(Note(name, kind, details, issued, 0.0, self._lane, event))
        if not detour:
            return event
        marker = own.marker([event])
        if event.error is not None:
            marker.error = event.error  # type: ignore[misc]
        return marker

    def launch(self, program: Any, global_size: Any, local_size: Any, words: Any, after: Any) -> driver.Event:
        details = launch_details(global_size, local_size)
        arguments = program, global_size, local_size, words
        return self._note(program.image.name, "kernel", details, "launch", *arguments, after=after)

    def copy(self, destination: int, source: int, nbytes: int, after: Any) -> driver.Event:
        return self._note(
            self._copy, "copy", {"bytes": nbytes}, "copy", destination, source, nbytes, after=after
        )

    def copy_box(self, destination: int, source: int, axes: Any, after: Any) -> driver.Event:
        return self._note("copy", "copy", {}, "copy_box", destination, source, axes, after=after)

    def fill(self, address: int, pattern: bytes, count: int, after: Any) -> driver.Event:
        details = {"bytes": count * len(pattern)}
        return self._note("fill", "fill", details, "fill", address, pattern, count, after=after)

    def clear(self, address: int, nbytes: int) -> None:
        self._lane.native.clear(address, nbytes)

    def marker(self, after: Any) -> driver.Event:
        return self._lane.native.marker(after)

    def prefetch(self, *args: Any) -> driver.Event:
        return self._lane.native.prefetch(*args)

    def advise(self, *args: Any) -> driver.Event:
        return self._lane.native.advise(*args)


def noted(
    command: Command,
    context: driver.Context,
    lane: Lane,
    reads: Sequence[Memory] = (),
    writes: Sequence[Memory] = (),
    on_host: bool = False,
) -> Command:
    """`command`, made to tell the profiles that are open now."""
    heard_by = listeners
    for listener in heard_by:
        listener.lanes.add(lane)
    if on_host:
        return host_work("host", getattr(command, "label", "work on the host"), heard_by)(command)
    with _lock:
        timed = lane.timed = lane.timed or context.queue(lane.device, True, lane.dedicated)
    copy = "copy" if reads and writes else "copy to host" if reads else "copy to device"
    noting = _NotingQueue(lane, timed, heard_by, copy)
    return lambda _, after: command(noting, after)
