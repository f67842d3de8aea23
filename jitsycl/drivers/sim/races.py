"""Finds data races with vector clocks.

An access is ordered after another item's if news of it has reached this item, through a barrier
or through a release that it acquired. Two accesses race if they are not ordered, one is a write,
and they are not both atomic. That holds whichever order the simulator happens to run them in.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jitsycl.abi.source import location

_OURS = tuple(str(Path(__file__).parents[2] / part) for part in ("compat", "drivers", "lang"))
Clock = dict["Actor", int]


class Fault(Exception):
    """Something that a real device would let pass, with undefined results."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def is_ours(filename: str) -> bool:
    return filename.startswith(_OURS)


def place() -> tuple[str, int]:
    """The file and line of the kernel's code that is running."""
    frame: Any = sys._getframe(2)  # noqa: SLF001
    while frame.f_back and is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def merged(clocks: Iterable[Clock]) -> Clock:
    result: Clock = {}
    for clock in {id(clock): clock for clock in clocks}.values():  # a barrier leaves all with one
        for actor, time in clock.items():
            if result.get(actor, 0) < time:
                result[actor] = time
    return result


class Actor:
    """A work-item's knowledge. Clocks are shared, so they are replaced and never changed."""

    def __init__(self, ids: tuple[int, ...]) -> None:
        self.ids, self.time = ids, 1
        self.known: Clock = {}
        #: What relaxed atomics saw, for an acquire fence, and what a release fence gave them to pass on.
        self.glimpsed: Clock = {}
        self.fenced: Clock = {}

    def release(self) -> Clock:
        self.time += 1
        return {**self.known, self: self.time - 1}

    def acquire(self, clock: Clock) -> None:
        if clock:
            self.known = merged([self.known, clock])


def synchronize(actors: list[Actor], device_wide: bool) -> None:
    """A barrier. With a wide fence, it also serves as one for the atomics on either side."""
    common = merged([*(a.known for a in actors), *(a.glimpsed for a in actors if device_wide)])
    for actor in actors:
        common[actor] = actor.time
        actor.time += 1
        actor.known = common
        actor.fenced = common if device_wide else actor.fenced


class _Access(NamedTuple):
    actor: Actor
    time: int
    writes: bool
    atomic: bool
    place: tuple[str, int]


class History:
    """The accesses to one element that a later one could race with."""

    __slots__ = ("accesses", "released", "written")

    def __init__(self) -> None:
        #: By (writes, atomic), each item's latest.
        self.accesses: dict[tuple[bool, bool], dict[Actor, _Access]] = {}
        self.released: Clock = {}
        self.written = False

    def record(self, actor: Actor, writes: bool, atomic: bool) -> tuple[_Access, _Access] | None:
        """Note an access. Gives the earlier one that it races with, and itself, if there is one."""
        now = _Access(actor, actor.time, writes, atomic, place())
        for (wrote, was_atomic), earlier in self.accesses.items():
            if (writes or wrote) and not (atomic and was_atomic):
                for other, access in earlier.items():
                    if other is not actor and actor.known.get(other, 0) < access.time:
                        return access, now
        if writes and not atomic:
            self.accesses.clear()  # whatever follows this write follows them too
        self.accesses.setdefault((writes, atomic), {})[actor] = now
        self.written |= writes
        return None


def describe(race: tuple[_Access, _Access], element: str) -> Fault:
    first, second = (
        f"work-item {access.actor.ids} "
        f"{'atomically ' * access.atomic}{'writes' if access.writes else 'reads'} it "
        f"at {location(*access.place)}"
        for access in race
    )
    return Fault(
        "Race",
        f"data race on {element}: {first}, and {second}, with no barrier or atomic ordering between them",
    )
