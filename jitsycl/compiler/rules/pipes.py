"""A kernel's end of a pipe. `abi.resources.PipeSpec` has the ring's layout.

Memory ordering: a slot's value is written before its turn is released, and read after the turn
is acquired, both at system scope. Positions are claimed with a relaxed compare-and-swap, since
they only share out slots among work-items. A reader loads `closed` before it tries the ring, so
finding the ring empty afterwards means that it is drained.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from jitsycl.abi.resources import PipeSpec, Report
from jitsycl.compiler.diagnostics import Refusal
from jitsycl.compiler.rules import arrays, atomics, messages, storage
from jitsycl.compiler.rules.conversion import I64, as_int, choose, convert
from jitsycl.compiler.slots import Slot
from jitsycl.compiler.types import BOOL, Array, Scalar
from jitsycl.compiler.values import Value, Variable, builder, compilation, frame, method, wrap
from jitsycl.errors import PipeClosed
from jitsycl.lang.memory import AddressSpace, MemoryOrder, MemoryScope

_WORD = np.dtype("u8")
_DONE, _BLOCKED, _CLOSED, _BLOCKED_FOR_EVER = 1, 0, 2, 3


class Cancelled(Exception):
    """The kind of failure with which a released kernel ends."""


class Abandoned(Exception):
    """The kind with which one ends that waits on a pipe that nobody else has."""


def _atomic(name: str, pointer: ir.Value, order: MemoryOrder, *operands: Any) -> Value:
    element = arrays.make_array(Array(_WORD, 0, AddressSpace.GLOBAL), pointer, [])
    return atomics.operate(name, element, order, MemoryScope.SYSTEM, *map(wrap, operands))


def _repeat(step: Callable[[], Value]) -> None:
    """Emit `step` in a loop until the bool that it gives is true."""
    emit = builder()
    again, after = emit.append_basic_block(), emit.append_basic_block()
    emit.branch(again)
    emit.position_at_end(again)
    emit.cbranch(step().ir, after, again)
    emit.position_at_end(after)


class _End:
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
        self.base = state.provided(Slot("resource", index, I64.as_pointer(int(AddressSpace.GLOBAL))))

    def word(self, offset: Value | int) -> ir.Value:
        return builder().gep(self.base, [as_int(offset).ir])

    def attempt(self, move: Callable[[Value], None]) -> Value:
        """Try once to claim a slot and `move` a value. It never waits for another item."""
        spec, emit = self.spec, builder()
        cursor = self.word(spec.READ_POSITION if self.reading else spec.WRITE_POSITION)
        state = _atomic("load", self.word(spec.CLOSED), MemoryOrder.ACQUIRE)
        abandoned = state.equals(spec.ABANDONED)
        closed = state.differs(0) & ~abandoned
        moved = Variable(convert(wrap(False), BOOL))

        def claim() -> Value:
            position = _atomic("load", cursor, MemoryOrder.RELAXED)
            slot = position % spec.capacity
            turn, ours = self.word(slot + spec.TURNS), position // spec.capacity * 2 + int(self.reading)
            current = _atomic("load", turn, MemoryOrder.ACQUIRE)
            ready = current.equals(ours) & (wrap(True) if self.reading else ~closed)
            with emit.if_then(ready.ir):
                claimed = _atomic("compare_exchange", cursor, MemoryOrder.RELAXED, position, position + 1)
                with emit.if_then(claimed.equals(position).ir):
                    slots = Array(spec.dtype, 1, AddressSpace.GLOBAL)
                    move(
                        arrays.select(
                            arrays.make_array(slots, self.word(spec.slots_offset // 8), [spec.capacity]), slot
                        )
                    )
                    _atomic("store", turn, MemoryOrder.RELEASE, ours + 1)
                    moved.set(convert(wrap(True), BOOL))
            # Try again only if another item took the position.
            return _atomic("load", cursor, MemoryOrder.RELAXED).equals(position) | moved.get()

        _repeat(claim)
        return choose(
            moved.get(), _DONE, choose(closed, _CLOSED, choose(abandoned, _BLOCKED_FOR_EVER, _BLOCKED))
        )

    def cancelled(self) -> Value:
        return _atomic("load", messages.report_word(Report.CANCELLED), MemoryOrder.RELAXED)

    def wait(self, move: Callable[[Value], None]) -> Value:
        """Repeat `attempt` until it is not blocked."""
        outcome = Variable(as_int(_BLOCKED))
        stop = Variable(convert(wrap(0), Scalar(_WORD)))

        def step() -> Value:
            outcome.set(self.attempt(move))
            stop.set(self.cancelled())
            # A sum, so that LLVM cannot tell that success ends the loop and move the hand-over
            # out of it. Where items run in lockstep, code after a loop waits for those still in it.
            return (outcome.get() + stop.get()).differs(_BLOCKED)

        _repeat(step)
        self.end_if(stop.get())
        messages.fail_if(
            outcome.get().equals(_BLOCKED_FOR_EVER),
            Abandoned,
            "it would wait for ever, on a pipe that was dropped unclosed",
        )
        return outcome.get()

    def once(self, move: Callable[[Value], None]) -> Value:
        self.end_if(self.cancelled())  # a loop round a try must be releasable too
        return self.attempt(move)

    @staticmethod
    def end_if(cancelled: Value) -> None:
        messages.fail_if(cancelled.differs(0), Cancelled, "the kernel was cancelled")


def _receive(pipe: Value, how: Callable[[_End, Any], Value]) -> tuple[Value, Value]:
    end = _End(pipe, reading=True)
    received = storage.allocate(AddressSpace.PRIVATE, (), end.spec.dtype)
    arrays.store(received, wrap(0))
    outcome = how(end, lambda slot: arrays.store(received, arrays.load(slot)))
    return outcome, arrays.load(received)


def _send(pipe: Value, value: Value, how: Callable[[_End, Any], Value]) -> Value:
    outcome = how(_End(pipe, reading=False), lambda slot: arrays.store(slot, value))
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
    end = _End(pipe, reading=False)
    _atomic("store", end.word(end.spec.CLOSED), MemoryOrder.RELEASE, 1)
