"""Branches, loops and variables, for the rules that need them."""

import contextlib
from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils

from jitsycl.compiler.core.types import BIT, BOOL
from jitsycl.compiler.core.values import Value, builder

#: Bools whose type does not say what they are, so that a `Variable` can hold either.
TRUE, FALSE = Value(BOOL, BIT(1)), Value(BOOL, BIT(0))


class Variable:
    """A mutable cell, for rules that branch or loop."""

    def __init__(self, initial: Value) -> None:
        self._type = initial.type
        self._cell = cgutils.alloca_once(builder(), initial.ir.type)
        self.set(initial)

    def set(self, value: Value) -> None:
        builder().store(value.ir, self._cell)

    def get(self) -> Value:
        return Value(self._type, builder().load(self._cell))


def when(condition: Value) -> contextlib.AbstractContextManager[None]:
    """Emit what is in the `with` block as the body of an `if`."""
    return builder().if_then(BIT(int(condition.type.value)) if condition.is_constant else condition.ir)


def repeat_until(step: Callable[[], Value]) -> None:
    """Emit `step` in a loop, which ends when the bool that it gives is true."""
    emit = builder()
    again, after = emit.append_basic_block(), emit.append_basic_block()
    emit.branch(again)
    emit.position_at_end(again)
    emit.cbranch(step().ir, after, again)
    emit.position_at_end(after)


class Identity(ir.MDValue):
    """Metadata that equals no other, which llvmlite lacks."""

    def __init__(self, module: ir.Module) -> None:
        super().__init__(module, (), name=str(len(module.metadata)))

    def descr(self, buf: list[str]) -> None:
        buf.append("distinct ")
        super().descr(buf)

    __eq__, __hash__ = object.__eq__, object.__hash__


def hint_loop(latch: ir.Block, *hints: list[object]) -> None:
    identity = Identity(latch.module)
    identity.operands = identity, *map(latch.module.add_metadata, hints)
    latch.terminator.set_metadata("llvm.loop", identity)
