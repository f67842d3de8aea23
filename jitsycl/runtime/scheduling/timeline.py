"""Notes when each launch and copy runs, while a `js.profile()` is open.

Ordinary queues keep no times. So a command is run on a timed queue of the same device, between
two markers on its own, which leaves the order of all work as it was.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jitsycl.abi import driver
from jitsycl.abi.driver import Axis, Events
from jitsycl.abi.signature import Values
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime import process
from jitsycl.runtime.scheduling.stream import Command, Stream

Details = dict[str, int | Shape]


class Span(NamedTuple):
    """Work on a device has a `stream` and an `event`. Work on the host has its `seconds`.

    A kernel that suspends has all three: the event of its first round, and the seconds of all.
    """

    name: str
    kind: str
    details: Details
    issued: float  # by `time.perf_counter`
    seconds: float = 0.0
    stream: Stream | None = None
    event: driver.Event | None = None


class Listener:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        #: Those that were given work, which may be waiting on the host and so have no span yet.
        self.streams: set[Stream] = set()

    def listen(self, on: bool) -> None:
        global listeners
        with _lock:
            listeners = (*(other for other in listeners if other is not self), *[self] * on)
            process.no_short_cuts = process.forked or bool(listeners)

    def wait(self) -> None:
        """But not for kernels that use pipes, which may be waiting for the caller, or what follows."""
        for stream in list(self.streams):
            if not stream.dedicated:
                held = [before for kernel, before in stream.pipe_dependencies.items() if not kernel.poll()]
                last = list(filter(None, held[:1])) if held else stream.scheduler.in_flight([stream])
                stream.scheduler.wait(last, streams=[stream])


#: One for each open profile. Replaced, never changed.
listeners: tuple[Listener, ...] = ()
_lock = threading.Lock()


def note(span: Span, audience: Sequence[Listener]) -> None:
    for listener in audience:
        listener.spans.append(span)


@contextlib.contextmanager
def host_work(kind: str, name: str, audience: Sequence[Listener] | None = None) -> Iterator[None]:
    audience, start = listeners if audience is None else audience, time.perf_counter()
    try:
        yield
    finally:
        note(Span(name, kind, {}, start, time.perf_counter() - start), audience)


def launch_details(size: Shape, local_size: Shape | None) -> Details:
    return {"range": size, **({"local_size": local_size} if local_size else {})}


def timed_queue(context: driver.Context, stream: Stream) -> driver.Queue:
    with _lock:
        timed = stream.timed or context.queue(stream.device, True, stream.dedicated and not stream.suspends)
        stream.timed = timed
    return timed


class _TracingQueue(driver.Queue):
    def __init__(self, stream: Stream, timed: driver.Queue, copy_name: str) -> None:
        self._stream, self._timed, self._audience, self._copy_name = stream, timed, listeners, copy_name
        # These are not timed.
        self.clear, self.prefetch = stream.native.clear, stream.native.prefetch  # type: ignore[method-assign]
        self.advise = stream.native.advise  # type: ignore[method-assign]

    def _trace(
        self, name: str, kind: str, details: Details, issue: Callable[[Events], driver.Event], after: Events
    ) -> driver.Event:
        # A pipe kernel's stream has nothing else, and a profiling one times its commands as it is.
        detour = not (self._stream.profiling or self._stream.dedicated)
        issued = time.perf_counter()
        event = issue([self.marker(after)] if detour else after)
        note(Span(name, kind, details, issued, 0.0, self._stream, event), self._audience)
        if not detour:
            return event
        marker = self.marker([event])
        if event.error is not None:
            marker.error = event.error
        return marker

    def launch(
        self, program: driver.Program, size: Shape, local_size: Shape | None, values: Values, after: Events
    ) -> driver.Event:
        issue = functools.partial(self._timed.launch, program, size, local_size, values)
        return self._trace(program.image.name, "kernel", launch_details(size, local_size), issue, after)

    def copy(self, destination: int, source: int, nbytes: int, after: Events) -> driver.Event:
        issue = functools.partial(self._timed.copy, destination, source, nbytes)
        return self._trace(self._copy_name, "copy", {"bytes": nbytes}, issue, after)

    def copy_box(self, destination: int, source: int, axes: Sequence[Axis], after: Events) -> driver.Event:
        issue = functools.partial(self._timed.copy_box, destination, source, axes)
        return self._trace("copy", "copy", {}, issue, after)

    def fill(self, address: int, pattern: bytes, count: int, after: Events) -> driver.Event:
        issue = functools.partial(self._timed.fill, address, pattern, count)
        return self._trace("fill", "fill", {"bytes": count * len(pattern)}, issue, after)

    def marker(self, after: Events) -> driver.Event:
        return self._stream.native.marker(after)


def traced(
    command: Command, context: driver.Context, stream: Stream, host_name: str = "", copy_name: str = "copy"
) -> Command:
    """`command`, made to tell the profiles that are open now. With a `host_name`, it runs on the host."""
    for listener in listeners:
        listener.streams.add(stream)
    if host_name:
        return host_work("host", host_name, listeners)(command)
    tracing = _TracingQueue(stream, timed_queue(context, stream), copy_name)
    return lambda _, after: command(tracing, after)
