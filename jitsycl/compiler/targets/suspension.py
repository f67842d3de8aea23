"""What the rules emit in a kernel that suspends. `llvm.coroutine` gives the marks their meaning.

The round's `Control` words, and the item's `Own`, lie in memory that every stop may change.
"""

import enum

from llvmlite import ir

from jitsycl.abi.suspension import Stop
from jitsycl.compiler.core.slots import Slot
from jitsycl.compiler.core.types import I32, I64, INT
from jitsycl.compiler.core.values import Value, builder, compilation
from jitsycl.compiler.targets.base import call_external
from jitsycl.lang.memory import AddressSpace

CONTROL = Slot("target", 1, I64.as_pointer())
PROGRESS = Slot("progress", 0, I32.as_pointer(int(AddressSpace.GLOBAL)))


class Own(enum.IntEnum):
    """The item's own words, which lie before the `Control` words."""

    TICKET = -1
    HAD_EFFECT = -2  # in this round, on anything but its frame
    # What it brings to an operation of its group, and the results.
    OPERAND = -3
    SOURCE = -4
    SHUFFLED = -5
    VOTED = -6


def get(word: int) -> Value:
    args = [compilation().provided(CONTROL), I32(int(word))]
    return Value(INT, call_external("jitsycl.get", I64, args, ("nounwind", "argmemonly", "readonly")))


def put(word: int, value: ir.Value) -> None:
    args = [compilation().provided(CONTROL), I32(int(word)), value]
    call_external("jitsycl.put", ir.VoidType(), args, ("nounwind", "argmemonly"))


def progress_word(offset: int) -> ir.Value:
    return builder().gep(compilation().provided(PROGRESS), [I32(int(offset))])


def stop(why: Stop) -> None:
    """Return to the kernel's entry, which comes back here in this round or a later one."""
    call_external("jitsycl.stop", ir.VoidType(), [I32(int(why))], ["nounwind"])


def note_effect() -> None:
    """Without one, an item that pauses where and as it was has only been polling, and need not run again."""
    if compilation().traits.suspends:
        put(Own.HAD_EFFECT, I64(1))
