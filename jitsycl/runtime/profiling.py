"""`js.profile()`: a timeline of launches and copies."""

from __future__ import annotations

import collections
import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from jitsycl.errors import DeviceError, InvalidStateError, InvalidValueError
from jitsycl.runtime.timeline import Listener, Note
from jitsycl.units import format_seconds


class Record(NamedTuple):
    """Times are in seconds, and `start` counts from the opening of the profile."""

    name: str
    kind: str  # "kernel", "copy" or "fill" on a device; "compile", "build" or "host" on the host
    track: str  # "host", or the device and which of its queues
    start: float
    duration: float
    details: dict[str, Any]


class Total(NamedTuple):
    name: str
    kind: str
    calls: int
    duration: float


def _starts(notes: list[Note]) -> list[float]:
    """One device's commands on the host's clock: as early as can be, with none before it was issued."""
    offsets: list[float | None] = []
    first = min(notes, key=lambda note: bool(note.lane and note.lane.dedicated))
    for note in notes:
        try:
            offsets.append(note.event.started_after(first.event) if note.event else None)
        except DeviceError:  # it ran in a CUDA context of its own, and started when it was issued
            offsets.append(None)
    pairs = list(zip(notes, offsets, strict=True))
    origin = max((note.issued - offset for note, offset in pairs if offset is not None), default=0.0)
    return [note.issued if offset is None else origin + offset for note, offset in pairs]


class Profile:
    """Records the work that any thread starts inside its `with` block, and waits for it at the end.

    A kernel that is still using pipes then is left out, and so is work that waits for it.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._path = None if path is None else Path(path).expanduser()
        if self._path is not None and not self._path.parent.is_dir():  # now, and not after a long run
            raise InvalidValueError(f"there is no directory {self._path.parent} to write the trace in")
        self._listener = Listener()
        self._opened: float | None = None
        self._records: list[Record] | None = None

    def __enter__(self) -> Profile:
        if self._opened is not None:
            raise InvalidStateError("a profile can be opened only once: make another with js.profile()")
        self._opened = time.perf_counter()
        self._listener.listen(True)
        return self

    def __exit__(self, failure: Any, *_: object) -> None:
        self._listener.listen(False)
        try:
            if failure is None:
                self._listener.wait()
        finally:
            self._records, self._listener = self._finished(list(self._listener.notes)), Listener()
            if self._path is not None:
                self.export_chrome_trace(self._path)

    def _finished(self, notes: list[Note]) -> list[Record]:
        opened, by_device = self._opened or 0.0, collections.defaultdict(list)
        records = [
            Record(n.name, n.kind, "host", n.issued - opened, n.seconds, {}) for n in notes if not n.lane
        ]
        for note in notes:
            if note.lane and note.event and note.event.done():
                by_device[note.lane.device.key].append(note)
        numbers: dict[Any, int] = {}
        for own in by_device.values():
            for note, start in zip(own, _starts(own), strict=True):
                assert note.lane is not None and note.event is not None
                track = f"queue {numbers.setdefault(note.lane, len(numbers))}: {note.lane.device.info.name}"
                duration = note.seconds or note.event.duration()
                records.append(Record(note.name, note.kind, track, start - opened, duration, note.details))
        return sorted(records, key=lambda record: record.start)

    @property
    def records(self) -> list[Record]:
        """Each piece of work, in order of its start."""
        if self._records is None:
            raise InvalidStateError("a profile has its records once its `with` block has ended")
        return self._records

    def totals(self) -> list[Total]:
        """The records summed by name, longest first."""
        durations = collections.defaultdict(list)
        for record in self.records:
            durations[record.name, record.kind].append(record.duration)
        totals = [Total(*key, len(each), sum(each)) for key, each in durations.items()]
        return sorted(totals, key=lambda total: -total.duration)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON that Perfetto and chrome://tracing open."""
        tracks = list(dict.fromkeys(record.track for record in self.records))
        events: list[dict[str, Any]] = [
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
    """For `with js.profile() as timeline:`. With a `path`, a Chrome trace is written there at the end."""
    return Profile(path)
