"""A kernel's end of a pipe, in either scheme: waiting while it runs, or suspending."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from jitsycl.abi.resources import PipeSpec, Report
from jitsycl.abi.suspension import CYCLE_FUEL, Control, Stop, Window, cursor_word, ring_size, window_word
from jitsycl.compiler.core.control import FALSE, TRUE, Variable, repeat_until, when
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.slots import Slot
from jitsycl.compiler.core.types import I64, Array, Scalar
from jitsycl.compiler.core.values import Value, builder, compilation, frame, method, wrap
from jitsycl.compiler.rules import arrays, atomics, counters, messages, storage
from jitsycl.compiler.rules.conversion import as_int, choose, convert
from jitsycl.compiler.rules.counters import COUNT
from jitsycl.compiler.targets import suspension
from jitsycl.errors import PipeClosed
from jitsycl.lang.memory import AddressSpace, MemoryOrder, MemoryScope

_Move = Callable[[Value], None]
_WORD = np.dtype("u8")
_DONE, _BLOCKED, _CLOSED, _BLOCKED_FOR_EVER = 1, 0, 2, 3


class Cancelled(Exception):
    """The kind of failure with which a released kernel ends."""


class Abandoned(Exception):
    """The kind with which one ends that waits on a pipe that nobody else has."""


def _atomic(name: str, pointer: ir.Value, order: MemoryOrder, *operands: Any) -> Value:
    element = arrays.make_array(Array(_WORD, 0, AddressSpace.GLOBAL), pointer, [])
    return atomics.operate(name, element, order, MemoryScope.SYSTEM, *map(wrap, operands))


class _End(abc.ABC):
    def __init__(self, pipe: Value, reading: bool) -> None:
        self.spec: PipeSpec = pipe.type.value
        self.reading = reading
        state = compilation()
        index = state.resource_index(self.spec)
        origin = arrays.Origin("resource", index, "a pipe")
        if not frame().scratch:
            if origin in state.written if reading else index in state.pipes_read:
                raise Refusal(
                    "one kernel cannot both read and write a pipe", "Use two kernels, or two pipes."
                )
            state.pipes_read.add(index) if reading else state.written.add(origin)
        self.index = index
        self.base = state.provided(Slot("resource", index, I64.as_pointer(int(AddressSpace.GLOBAL))))

    def slot(self, slots: ir.Value, position: Value) -> Value:
        type_ = Array(self.spec.dtype, 1, AddressSpace.GLOBAL)
        return arrays.select(arrays.make_array(type_, slots, [self.spec.capacity]), position)

    def outcome(self, moved: Value, state: Value) -> Value:
        """`state` is the pipe's CLOSED word."""
        ends = choose(state.equals(self.spec.ABANDONED), _BLOCKED_FOR_EVER, _CLOSED)
        return choose(moved, _DONE, choose(state.equals(0), _BLOCKED, ends))

    def is_open(self, state: Value) -> Value:
        return wrap(True) if self.reading else state.equals(0) | state.equals(self.spec.ABANDONED)

    @abc.abstractmethod
    def attempt(self, move: _Move) -> Value:
        """Try once to claim a slot and `move` a value. It never waits for another item."""

    @abc.abstractmethod
    def keep_trying(self, move: _Move) -> Value:
        """Repeat `attempt` until it is not blocked, or end the item if the kernel is cancelled."""

    @abc.abstractmethod
    def cancelled(self) -> Value: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def end_call(self, failed: Value) -> None:  # noqa: B027 - optional
        """What follows each of the kernel's calls."""

    def wait(self, move: _Move) -> Value:
        outcome = self.keep_trying(move)
        messages.fail_if(
            outcome.equals(_BLOCKED_FOR_EVER),
            Abandoned,
            "it would wait for ever, on a pipe that was dropped unclosed",
        )
        self.end_call(wrap(False))
        return outcome

    def once(self, move: _Move) -> Value:
        self.end_if(self.cancelled())  # a loop round a try must be releasable too
        outcome = self.attempt(move)
        self.end_call(outcome.differs(_DONE))
        return outcome

    @staticmethod
    def end_if(cancelled: Value) -> None:
        messages.fail_if(cancelled.differs(0), Cancelled, "the kernel was cancelled")


class _LiveEnd(_End):
    """On the host's own ring, which `abi.resources.PipeSpec` lays out.

    Memory ordering: a slot's value is written before its turn is released, and read after the turn
    is acquired, both at system scope. Positions are claimed with a relaxed compare-and-swap, since
    they only share out slots among work-items. A reader loads `closed` before it tries the ring, so
    finding the ring empty afterwards means that it is drained.
    """

    def word(self, offset: Value | int) -> ir.Value:
        return builder().gep(self.base, [as_int(offset).ir])

    def attempt(self, move: _Move) -> Value:
        spec = self.spec
        cursor = self.word(spec.READ_POSITION if self.reading else spec.WRITE_POSITION)
        state = _atomic("load", self.word(spec.CLOSED), MemoryOrder.ACQUIRE)
        moved = Variable(FALSE)

        def claim() -> Value:
            position = _atomic("load", cursor, MemoryOrder.RELAXED)
            slot = position % spec.capacity
            turn, ours = self.word(slot + spec.TURNS), position // spec.capacity * 2 + int(self.reading)
            current = _atomic("load", turn, MemoryOrder.ACQUIRE)
            with when(current.equals(ours) & self.is_open(state)):
                claimed = _atomic("compare_exchange", cursor, MemoryOrder.RELAXED, position, position + 1)
                with when(claimed.equals(position)):
                    move(self.slot(self.word(spec.slots_offset // 8), slot))
                    _atomic("store", turn, MemoryOrder.RELEASE, ours + 1)
                    moved.set(TRUE)
            # Try again only if another item took the position.
            return _atomic("load", cursor, MemoryOrder.RELAXED).equals(position) | moved.get()

        repeat_until(claim)
        return self.outcome(moved.get(), state)

    def keep_trying(self, move: _Move) -> Value:
        outcome = Variable(as_int(_BLOCKED))
        stop = Variable(convert(0, Scalar(_WORD)))

        def step() -> Value:
            outcome.set(self.attempt(move))
            stop.set(self.cancelled())
            # A sum, so that LLVM cannot tell that success ends the loop and move the hand-over
            # out of it. Where items run in lockstep, code after a loop waits for those still in it.
            return (outcome.get() + stop.get()).differs(_BLOCKED)

        repeat_until(step)
        self.end_if(stop.get())
        return outcome.get()

    def cancelled(self) -> Value:
        return _atomic("load", messages.report_word(Report.CANCELLED), MemoryOrder.RELAXED)

    def close(self) -> None:
        _atomic("store", self.word(self.spec.CLOSED), MemoryOrder.RELEASE, 1)


class _SuspendingEnd(_End):
    """On a ring in device memory, which nobody else touches during a round. So nothing needs ordering."""

    def _window(self, field: Window) -> Value:
        return convert(suspension.get(window_word(self.index, field)), COUNT)

    def _shared(self, name: str, word: int, *operands: Any) -> Value:
        """ "load" or "add", on the cursor (0) or the closed flag (1) that the kernel's items share."""
        emit, pointer = builder(), suspension.progress_word(cursor_word(self.index) + word)
        old, values = Variable(Value(COUNT)), [convert(operand, COUNT) for operand in operands]
        with emit.if_else(suspension.get(Control.ALONE).differs(0).ir) as (alone, together):
            with alone:
                old.set(Value(COUNT, emit.load(pointer)))
                for value in values:
                    emit.store((old.get() + value).ir, pointer)
            with together:
                old.set(counters.update(name, pointer, *values))
        return old.get()

    def attempt(self, move: _Move) -> Value:
        moved = Variable(FALSE)
        start, count, first, state = map(self._window, Window)
        if not self.reading:
            state = choose(self._shared("load", 1).differs(0), 1, state)
        # Looking first keeps failed tries from running the cursor on without bound.
        with when((self._shared("load", 0) - start < count) & self.is_open(state)):
            number = self._shared("add", 0, 1) - start
            with when(number < count):
                position, size = first + number, ring_size(self.spec.capacity)
                move(self.slot(self.base, choose(position < size, position, position - size)))
                moved.set(TRUE)
                suspension.note_effect()
        return self.outcome(moved.get(), state)

    def keep_trying(self, move: _Move) -> Value:
        outcome = Variable(as_int(_BLOCKED))

        def step() -> Value:
            outcome.set(self.attempt(move))
            self.end_if(self.cancelled())
            is_over = outcome.get().differs(_BLOCKED)
            with when(~is_over):
                suspension.stop(Stop.BLOCKED)
            return is_over

        repeat_until(step)
        return outcome.get()

    def end_call(self, failed: Value) -> None:
        """Pause now and then, since the host sees values, and the kernel new ones, only between rounds."""
        fuel = suspension.get(Control.FUEL) - choose(failed, 0, 1)
        tries = suspension.get(Control.TRIES) - choose(failed, 1, 0)
        suspension.put(Control.FUEL, fuel.ir)
        suspension.put(Control.TRIES, tries.ir)
        with when((fuel <= choose(failed, -CYCLE_FUEL, 0)) | (tries <= 0)):
            suspension.stop(Stop.PAUSED)

    def cancelled(self) -> Value:
        return suspension.get(Control.CANCELLED)

    def close(self) -> None:
        self._shared("add", 1, self._shared("load", 1).equals(0))
        suspension.note_effect()
        self.end_call(wrap(False))


def _end(pipe: Value, reading: bool) -> _End:
    return (_SuspendingEnd if compilation().traits.suspends else _LiveEnd)(pipe, reading)


def _receive(pipe: Value, how: Callable[[_End, Any], Value]) -> tuple[Value, Value]:
    end = _end(pipe, reading=True)
    received = storage.allocate(AddressSpace.PRIVATE, (), end.spec.dtype)
    arrays.store(received, wrap(0))
    outcome = how(end, lambda slot: arrays.store(received, arrays.load(slot)))
    return outcome, arrays.load(received)


def _send(pipe: Value, value: Value, how: Callable[[_End, Any], Value]) -> Value:
    outcome = how(_end(pipe, reading=False), lambda slot: arrays.store(slot, value))
    messages.fail_if(outcome.equals(_CLOSED), PipeClosed, "wrote to a closed pipe")
    return outcome


def next_value(pipe: Value) -> Value:
    outcome, value = _receive(pipe, _End.wait)
    return wrap((value, outcome.equals(_DONE)))


@method("pipe", "read")
def _read(pipe: Value) -> Value:
    outcome, value = _receive(pipe, _End.wait)
    messages.fail_if(outcome.equals(_CLOSED), PipeClosed, "read from a pipe that is closed and empty")
    return value


@method("pipe", "try_read")
def _try_read(pipe: Value) -> tuple[Value, Value]:
    outcome, value = _receive(pipe, _End.once)
    return outcome.equals(_DONE), value


@method("pipe", "write")
def _write(pipe: Value, value: Value) -> None:
    _send(pipe, value, _End.wait)


@method("pipe", "try_write")
def _try_write(pipe: Value, value: Value) -> Value:
    return _send(pipe, value, _End.once).equals(_DONE)


@method("pipe", "close")
def _close(pipe: Value) -> None:
    _end(pipe, reading=False).close()
