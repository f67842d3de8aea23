"""Runs work-items as coroutines, in a fixed order, switching only where one has to wait."""

from __future__ import annotations

import contextvars
import functools
import sys
import time
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from greenlet import getcurrent, greenlet

from jitsycl.abi.source import location
from jitsycl.drivers.sim import races
from jitsycl.drivers.sim.races import Actor, Fault

_NAP_SECONDS = 0.0002


class Team:
    """A work-group or a sub-group."""

    def __init__(self) -> None:
        self.members: list[WorkItem] = []
        self.arrived: dict[WorkItem, tuple[Any, Any]] = {}
        #: Local arrays made inside the kernel, by the place that made them.
        self.arrays: dict[Any, Any] = {}
        self.returned = 0

    def is_complete(self) -> bool:
        return len(self.arrived) + self.returned == len(self.members)


class WorkItem(greenlet):
    def __init__(self, ids: tuple[int, ...], group: Team, sub_group: Team) -> None:
        super().__init__()
        self.gr_context = contextvars.copy_context()
        self.actor, self.group, self.sub_group = Actor(ids), group, sub_group
        self.waits_for: Team | None = None
        self.place = ("", 0)
        #: What the kernel knows it as.
        self.item: Any = None
        self.result: Any = None
        #: Looks at atomics and pipes since it last gave way.
        self.polls = 0
        group.members.append(self)
        sub_group.members.append(self)


class ItemFailed(Exception):
    """Carries an item's exception, as its cause, out of the scheduler."""

    def __init__(self, item: WorkItem) -> None:
        self.ids, self.place = item.actor.ids, item.place


def current() -> WorkItem:
    return getcurrent()


def give_way() -> None:
    """Let other items run, since this one may be waiting for them."""
    current().parent.switch()


@functools.lru_cache(maxsize=256)
def _positions(code: CodeType) -> list[Any]:
    """By the source, since CPython copies some instructions."""
    return list(code.co_positions())


def call_path() -> tuple[Any, ...]:
    """Tells apart every place in the kernel, counting each call of a helper separately."""
    frame: Any = sys._getframe()  # noqa: SLF001
    path = []
    while frame is not None:
        path.append((id(frame.f_code), _positions(frame.f_code)[frame.f_lasti // 2]))
        frame = frame.f_back
    return tuple(path)


def arrive(team: Team, value: Any, outcome: Callable[[list[Any]], list[Any]]) -> Any:
    """Wait until all of the team are here or have returned. `outcome` turns their values into results."""
    item, here = current(), call_path()
    item.place = races.place()
    for other, (there, _) in team.arrived.items():
        if there != here:
            raise Fault(
                "Barrier",
                f"not all items reach this barrier: work-item {other.actor.ids} waits at another, "
                f"at {location(*other.place)}",
            )
        break
    team.arrived[item] = here, value
    while item in team.arrived:
        item.waits_for = team
        if team.is_complete():
            present = [member for member in team.members if member in team.arrived]
            values = [team.arrived.pop(member)[1] for member in present]
            for member, result in zip(present, outcome(values), strict=True):
                member.result, member.waits_for = result, None
        give_way()
    return item.result


def _leave(item: WorkItem) -> None:
    """If the others waited only for this item, wake one to call `outcome`, which may run kernel code."""
    for team in item.group, item.sub_group:
        team.returned += 1
        if team.arrived and team.is_complete():
            next(iter(team.arrived)).waits_for = None


def _check_stuck(group: list[WorkItem]) -> None:
    alive = [item for item in group if not item.dead]
    if alive and all(item.waits_for is not None for item in alive):
        team = alive[0].waits_for
        assert team is not None
        absent = next(member for member in team.members if member not in team.arrived and not member.dead)
        raise ItemFailed(alive[0]) from Fault(
            "Barrier",
            f"not all items reach this barrier: work-item {absent.actor.ids} "
            f"waits at {location(*absent.place)}",
        )


def run(groups: Iterator[list[WorkItem]]) -> None:
    """Run one group at a time, and start further ones when all that are running only wait."""
    running: list[list[WorkItem]] = []
    try:
        while True:
            advancing = False
            for group in running:
                for item in group:
                    if not item.dead and item.waits_for is None:
                        item.polls = 0
                        try:
                            item.switch()
                        except Exception as error:
                            raise ItemFailed(item) from error
                        if item.dead:
                            _leave(item)
                        advancing |= item.dead or not item.polls
                _check_stuck(group)
            running = [group for group in running if not all(item.dead for item in group)]
            if not running or not advancing:
                fresh = next(groups, None)
                if fresh is not None:
                    running.append(fresh)
                elif running:
                    time.sleep(_NAP_SECONDS)  # only the host, or another kernel, can help now
                else:
                    return
    finally:
        for group in running:
            for item in filter(None, group):
                item.throw()
