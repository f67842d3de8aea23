"""`js.profile()`: a timeline of launches and copies."""

from __future__ import annotations

import collections
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from jitsycl.errors import DeviceError, InvalidStateError, InvalidValueError
from jitsycl.runtime.scheduling.timeline import Details, Listener, Span
from jitsycl.units import format_seconds


class Record(NamedTuple):
    """Times are in seconds, and `start` counts from the opening of the profile."""

    name: str
    kind: str  # "kernel", "copy" or "fill" on a device; "compile", "build" or "host" on the host
    track: str  # "host", or the device and which of its queues
    start: float
    duration: float
    details: Details


class Total(NamedTuple):
    name: str
    kind: str
    calls: int
    duration: float


def _starts(spans: list[Span]) -> list[float]:
    """One device's commands on the host's clock: as early as can be, with none before it was issued."""
    offsets: list[float | None] = []
    first = min(spans, key=lambda span: bool(span.stream and span.stream.dedicated))
    for span in spans:
        try:
            offsets.append(span.event.started_after(first.event) if span.event and first.event else None)
        except DeviceError:  # it ran in a CUDA context of its own, and started when it was issued
            offsets.append(None)
    pairs = list(zip(spans, offsets, strict=True))
    origin = max((span.issued - offset for span, offset in pairs if offset is not None), default=0.0)
    return [span.issued if offset is None else origin + offset for span, offset in pairs]


class Profile:
    """A timeline of the launches, copies and compiles that any thread starts inside its `with` block.

    Make one with `js.profile()`. It waits for that work at the end of the block. A kernel that is still using
    pipes then is left out, and so is work that waits for it.

    Args:
        path: Where to write a Chrome trace at the end, if anywhere.

    Raises:
        InvalidValueError: The directory of `path` does not exist.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._path = None if path is None else Path(path).expanduser()
        if self._path is not None and not self._path.parent.is_dir():  # now, and not after a long run
            raise InvalidValueError(f"there is no directory {self._path.parent} to write the trace in")
        self._opened: float | None = None
        self._records: list[Record] | None = None

    def __enter__(self) -> Profile:
        if self._opened is not None:
            raise InvalidStateError("a profile can be opened only once: make another with js.profile()")
        self._opened = time.perf_counter()
        self._listener = Listener()
        self._listener.listen(True)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._listener.listen(False)
        try:
            if failure is None:
                self._listener.wait()
        finally:
            self._records, self._listener = self._finished(list(self._listener.spans)), Listener()
            if self._path is not None:
                self.export_chrome_trace(self._path)

    def _finished(self, spans: list[Span]) -> list[Record]:
        opened, by_device = self._opened or 0.0, collections.defaultdict(list)
        records = [
            Record(n.name, n.kind, "host", n.issued - opened, n.seconds, {}) for n in spans if not n.stream
        ]
        for span in spans:
            if span.stream and span.event and span.event.done():
                by_device[span.stream.device.key].append(span)
        numbers: dict[object, int] = {}
        for own in by_device.values():
            for span, start in zip(own, _starts(own), strict=True):
                assert span.stream is not None and span.event is not None
                track = (
                    f"queue {numbers.setdefault(span.stream, len(numbers))}: {span.stream.device.info.name}"
                )
                duration = span.seconds or span.event.duration()
                records.append(Record(span.name, span.kind, track, start - opened, duration, span.details))
        return sorted(records, key=lambda record: record.start)

    @property
    def records(self) -> list[Record]:
        """Each piece of work, in order of its start.

        It has a `name`, `kind`, `track`, `start`, `duration` and `details`. Times are in seconds.
        `kind` is "kernel", "copy", "fill", "compile", "build" or "host".

        Raises:
            InvalidStateError: The `with` block has not ended.
        """
        if self._records is None:
            raise InvalidStateError("a profile has its records once its `with` block has ended")
        return self._records

    def totals(self) -> list[Total]:
        """Sum the records by name.

        Returns:
            Rows of `name`, `kind`, `calls` and `duration`, longest first.

        Raises:
            InvalidStateError: The `with` block has not ended.
        """
        durations = collections.defaultdict(list)
        for record in self.records:
            durations[record.name, record.kind].append(record.duration)
        totals = [Total(*key, len(each), sum(each)) for key, each in durations.items()]
        return sorted(totals, key=lambda total: -total.duration)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON that Perfetto and chrome://tracing open.

        Args:
            path: The file.

        Raises:
            InvalidStateError: The `with` block has not ended.
        """
        tracks = list(dict.fromkeys(record.track for record in self.records))
        events: list[dict[str, object]] = [
            {"ph": "M", "name": "thread_name", "pid": os.getpid(), "tid": number, "args": {"name": track}}
            for number, track in enumerate(tracks)
        ]
        events += [
            {"ph": "X", "name": record.name, "cat": record.kind, "pid": os.getpid(),
             "tid": tracks.index(record.track), "ts": record.start * 1e6, "dur": record.duration * 1e6,
             "args": record.details}
            for record in self.records
        ]  # fmt: skip
        Path(path).expanduser().write_text(json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}))

    def __repr__(self) -> str:
        if not self._records:
            return "<Profile that has not ended>" if self._records is None else "<Profile of no work>"
        rows = [(t.name, t.kind, t.calls, format_seconds(t.duration)) for t in self.totals()]
        width = max(len(row[0]) for row in rows) + 4
        lines = [("name", "kind", "calls", "time"), *rows]
        return "\n".join(f"{name:{width}}{kind:8}{calls:>7}{spent:>12}" for name, kind, calls, spent in lines)


def profile(path: str | os.PathLike[str] | None = None) -> Profile:
    """Record where the time goes, in a `with` block.

    Args:
        path: Where to write a Chrome trace at the end, if anywhere.

    Returns:
        A `Profile`, which prints as a table.

    Raises:
        InvalidValueError: The directory of `path` does not exist.

    Example:
        >>> with js.profile() as timeline:
        ...     a = js.zeros(1000, "float32")
        >>> [record.kind for record in timeline.records]
        ['fill']
    """
    return Profile(path)
