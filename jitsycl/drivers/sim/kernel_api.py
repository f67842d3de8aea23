"""Items, barriers, atomics, group algorithms and pipes, in the simulator."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jitsycl.abi.resources import PipeSpec
from jitsycl.drivers.sim import mirrors, ndarrays, races, scheduler, surprises
from jitsycl.drivers.sim.arrays import SimArray, at_address, is_array
from jitsycl.drivers.sim.numbers import INT, Number, cast, integer, is_number, is_wide, number, wide_integer
from jitsycl.errors import PipeClosed
from jitsycl.lang import atomics, groups, items
from jitsycl.lang.memory import MemoryOrder, MemoryScope

_ACQUIRING = MemoryOrder.ACQUIRE, MemoryOrder.ACQ_REL, MemoryOrder.SEQ_CST
_RELEASING = MemoryOrder.RELEASE, MemoryOrder.ACQ_REL, MemoryOrder.SEQ_CST
#: An item that has looked at atomics this often without giving way may be waiting for another.
_PATIENCE = 64


class Cancelled(Exception):
    """The host released a kernel that uses pipes."""


class Place:
    """An item, a group or a sub-group of `lang.items`, answering in the simulator's numbers."""

    def __init__(self, subject: Any, team: scheduler.Team | None = None, **related: Place) -> None:
        self._subject, self.team, self._related = subject, team, related

    def __getattr__(self, name: str) -> Any:
        if name in self._related:
            return lambda: self._related[name]
        member = getattr(self._subject, name)
        if not callable(member):
            return number(member)

        def answer(*args: Any, **keywords: Any) -> Any:
            found = member(*args, **keywords)
            return tuple(map(integer, found)) if isinstance(found, tuple) else integer(found)

        return answer

    def __repr__(self) -> str:
        return f"<{type(self._subject).__name__} of work-item {scheduler.current().actor.ids}>"


def _poll() -> None:
    item = scheduler.current()
    item.polls += 1
    if item.polls >= _PATIENCE:
        scheduler.give_way()


class AtomicRef(atomics.AtomicRef):
    def _operate(self, update: Callable[[Number], Any] | None, reads: bool = True) -> Number:
        _poll()
        element, actor = self._array.select(self._index), scheduler.current().actor
        before = Number(element.view_of[()], False)
        after = None if update is None else update(before)
        history = element.access(after is not None, atomic=True, reads=reads)
        if reads and int(self.memory_order) in _ACQUIRING:
            actor.acquire(history.released)
        elif reads and history.released:
            actor.glimpsed = races.merged([actor.glimpsed, history.released])
        if after is not None:
            surprises.check_conversion(number(after), before.dtype)
            element.view_of[()] = cast(number(after), before.dtype)
            passed_on = actor.release() if int(self.memory_order) in _RELEASING else actor.fenced
            if passed_on or not reads:  # a plain store ends the chain of earlier releases
                history.released = races.merged([history.released, passed_on]) if reads else passed_on
        return before

    def _update(self, combine: Callable[[Any, Any], Any], value: Any) -> Any:
        def updated(before: Any) -> Any:
            surprises.check_conversion(number(value), before.dtype)
            return combine(before, number(value).astype(before.dtype))

        return self._operate(updated)

    def load(self) -> Any:
        return self._operate(None)

    def store(self, val: Any) -> None:
        self._operate(lambda _: val, reads=False)

    def compare_exchange(self, expected_ref: Any, desired: Any, expected_idx: Any = 0) -> bool:
        expected = expected_ref[expected_idx].value.tobytes()
        found = self._operate(lambda before: desired if before.value.tobytes() == expected else None)
        if found.value.tobytes() != expected:
            expected_ref[expected_idx] = found
        return bool(found.value.tobytes() == expected)


def _on_each_element(name: str) -> Callable[..., Any]:
    """A method that also serves a reference to several elements."""
    single = getattr(AtomicRef, name)

    def call(ref: AtomicRef, *operands: Any, **keywords: Any) -> Any:
        view = ref._array.select(ref._index)  # noqa: SLF001
        if not is_array(view):
            return single(ref, *operands, **keywords)
        given, old = (
            [ndarrays.contents(x) for x in (*operands, *keywords.values())],
            np.zeros_like(view.view_of),
        )
        for index in np.ndindex(old.shape):
            element = AtomicRef(view, index, ref.memory_order, ref.memory_scope)
            found = single(element, *(Number(np.broadcast_to(x, old.shape)[index], False) for x in given))
            old[index] = 0 if found is None else found.value
        return SimArray.holding(old)

    return call


for _name in ("load", "store", "exchange", *(name for name in dir(AtomicRef) if name.startswith("fetch_"))):
    setattr(AtomicRef, _name, _on_each_element(_name))


def atomic_fence(memory_order: Any, memory_scope: Any) -> None:
    actor = scheduler.current().actor
    if int(memory_order) in _ACQUIRING:
        actor.acquire(actor.glimpsed)
    if int(memory_order) in _RELEASING:
        actor.fenced = actor.release()


def group_barrier(group: Any, fence_scope: Any = MemoryScope.WORK_GROUP) -> None:
    def synchronize(actors: list[Any]) -> list[Any]:
        everyone = [member.actor for member in group.team.members]  # those that have returned too
        races.synchronize(everyone, int(fence_scope) >= MemoryScope.DEVICE)
        return actors

    scheduler.arrive(group.team, scheduler.current().actor, synchronize)


def _typed(x: Any, like: Any = None) -> Any:
    """With no literals left in it, and in the types of `like` if that is given."""
    like = x if like is None else like
    if isinstance(x, tuple):
        return tuple.__new__(type(like), map(_typed, tuple.__iter__(x), tuple.__iter__(like)))
    if isinstance(like, list):
        return list(map(_typed, x, like))
    if is_array(like):
        return SimArray.holding(np.broadcast_to(ndarrays.contents(x, like.view_of.dtype), like.view_of.shape))
    if not is_number(like):
        return mirrors.instance(
            type(like), {name: _typed(getattr(x, name), part) for name, part in vars(like).items()}
        )
    if is_wide(number(like)):
        return wide_integer(int(x))
    return Number(cast(number(x), number(like).dtype), number(like).python)


def _running(group: Any, x: Any, op: Any, finish: Callable[[list[Any], Any], list[Any]]) -> Any:
    function = groups.OPERATIONS[op] if isinstance(op, str) else op
    x = _typed(x)
    if function is operator.add and (is_number(x) or is_array(x)) and x.dtype.kind == "b":
        x = x.astype(INT) if is_array(x) else Number(cast(x, INT), True)
    if is_array(x) and function in groups.OPERATIONS.values():
        function = ndarrays.on_each(function)

    def combine(a: Any, b: Any) -> Any:
        return _typed(function(a, b), x)

    def results(values: list[Any]) -> list[Any]:
        return list(map(_typed, finish(list(itertools.accumulate(values, combine)), combine)))  # unshared

    return scheduler.arrive(group.team, x, results)


def _exclusive_scan(group: Any, x: Any, op: Any = "add", init: Any = None) -> Any:
    def finish(totals: list[Any], combine: Any) -> list[Any]:
        if init is not None:
            start = _typed(init, totals[0])
            return [start, *(combine(start, total) for total in totals[:-1])]
        names = {function.__name__: name for name, function in groups.OPERATIONS.items()}
        name = op if isinstance(op, str) else names[op.__name__]
        return [_typed(groups.identity(name, np.dtype(totals[0].dtype)), totals[0]), *totals[:-1]]

    return _running(group, x, op, finish)


def _shuffle(source: Callable[[int, int], int]) -> Callable[..., Any]:
    def exchange(offers: list[Any]) -> list[Any]:
        values = {own: x for own, x, _ in offers}  # none from items that have returned
        return [_typed(values.get(source(own, operand), x)) for own, x, operand in offers]

    def shuffle(group: Any, x: Any, *operand: Any, **named: Any) -> Any:
        default = int(source in (operator.add, operator.sub))
        given = int(next(iter([*operand, *named.values()]), default))
        return scheduler.arrive(group.team, (int(group.get_local_linear_id()), _typed(x), given), exchange)

    return shuffle


def _vote(decide: Callable[[list[bool]], bool]) -> Callable[..., Any]:
    return lambda group, predicate: scheduler.arrive(
        group.team, bool(predicate), lambda votes: [decide(votes)] * len(votes)
    )


def _ballot(sub_group: Any, predicate: Any) -> Any:
    own_bit = bool(predicate) << int(sub_group.get_local_linear_id())
    return scheduler.arrive(
        sub_group.team, own_bit, lambda bits: [Number(np.uint64(sum(bits)), False)] * len(bits)
    )


REPLACED: dict[Any, Any] = {
    items.current_item: lambda: scheduler.current().item,
    atomics.AtomicRef: AtomicRef,
    atomics.atomic_fence: atomic_fence,
    atomics.group_barrier: group_barrier,
    groups.reduce_over_group: lambda group, x, op="add": _running(
        group, x, op, lambda totals, _: totals[-1:] * len(totals)
    ),
    groups.inclusive_scan_over_group: lambda group, x, op="add": _running(
        group, x, op, lambda totals, _: totals
    ),
    groups.exclusive_scan_over_group: _exclusive_scan,
    groups.group_broadcast: _shuffle(lambda _, other: other),
    groups.select_from_group: _shuffle(lambda _, other: other),
    groups.shift_group_left: _shuffle(operator.add),
    groups.shift_group_right: _shuffle(operator.sub),
    groups.permute_group_by_xor: _shuffle(operator.xor),
    groups.any_of_group: _vote(any),
    groups.all_of_group: _vote(all),
    groups.none_of_group: _vote(lambda votes: not any(votes)),
    groups.group_ballot: _ballot,
    **{kind: kind for kind in (items.Item, items.NdItem, items.Group, items.SubGroup)},
}


class PipeEnd:
    """A kernel's end of the same ring that the host uses. Its items take turns, so it needs no atomics."""

    def __init__(self, spec: PipeSpec, address: int, is_cancelled: Callable[[], bool]) -> None:
        self.dtype, self.capacity, self._is_cancelled = spec.dtype, spec.capacity, is_cancelled
        self._words = at_address(address, INT, [spec.TURNS + spec.capacity])
        self._slots = at_address(address + spec.slots_offset, spec.dtype, [spec.capacity])

    def _attempt(self, reading: bool, cell: SimArray) -> bool | None:
        """Whether a value moved, or None if none ever will."""
        if self._is_cancelled():
            raise Cancelled
        words, cursor = self._words, PipeSpec.READ_POSITION if reading else PipeSpec.WRITE_POSITION
        closed = words[PipeSpec.CLOSED]
        if closed and not reading:
            raise PipeClosed("wrote to a closed pipe")
        lap, slot = divmod(int(words[cursor]), self.capacity)
        if words[PipeSpec.TURNS + slot] != 2 * lap + reading:
            _poll()
            return None if closed else False
        target, source = (cell.view_of, self._slots[slot, ...])[:: 1 if reading else -1]
        np.copyto(target, source)
        words[cursor] += 1
        words[PipeSpec.TURNS + slot] += 1
        return True

    def _cell(self, value: Any = 0) -> SimArray:
        cell = SimArray.fresh((), self.dtype, "a pipe's value", "private", True)
        cell.fill(value)
        return cell

    def try_read(self) -> tuple[bool, Any]:
        cell = self._cell()
        return bool(self._attempt(True, cell)), cell[()]

    def try_write(self, value: Any) -> bool:
        return bool(self._attempt(False, self._cell(value)))

    def write(self, value: Any) -> None:
        cell = self._cell(value)
        while not self._attempt(False, cell):
            pass

    def __iter__(self) -> Iterator[Any]:
        cell = self._cell()
        while (moved := self._attempt(True, cell)) is not None:
            if moved:
                yield cell[()]
                cell = self._cell()

    def read(self) -> Any:
        for value in self:
            return value
        raise PipeClosed("read from a pipe that is closed and empty")

    def close(self) -> None:
        self._words[PipeSpec.CLOSED] = 1
