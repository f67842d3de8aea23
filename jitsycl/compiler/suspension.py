"""What the rules emit in a kernel that suspends. `child.coroutine` gives the marks their meaning.

The round's `Control` words, and two of the item's own, lie in memory that every stop may change.
"""

from __future__ import annotations

from llvmlite import ir

from jitsycl.abi.suspension import Control, Stop
from jitsycl.compiler.slots import Slot
from jitsycl.compiler.targets.base import CONVERGENT, call_external
from jitsycl.compiler.types import INT
from jitsycl.compiler.values import Value, builder, compilation
from jitsycl.lang.memory import AddressSpace

_I32, _I64 = ir.IntType(32), ir.IntType(64)
CONTROL = Slot("target", 1, _I64.as_pointer())
PROGRESS = Slot("progress", 0, _I32.as_pointer(int(AddressSpace.GLOBAL)))
#: Before the `Control` words: the unit's number, and whether the item has touched anything but its frame.
TICKET, HAD_EFFECT = -1, -2


def get(word: int) -> Value:
    args = [compilation().provided(CONTROL), _I32(int(word))]
    return Value(INT, call_external("jitsycl.get", _I64, args, ("nounwind", "argmemonly", "readonly")))


def put(word: int, value: ir.Value) -> None:
    args = [compilation().provided(CONTROL), _I32(int(word)), value]
    call_external("jitsycl.put", ir.VoidType(), args, ("nounwind", "argmemonly"))


def progress_word(offset: int) -> ir.Value:
    return builder().gep(compilation().provided(PROGRESS), [_I32(int(offset))])


def stop(why: Stop) -> None:
    """Return to the kernel's entry, which comes back here in this round or a later one."""
    call_external("jitsycl.stop", ir.VoidType(), [_I32(int(why))], (*CONVERGENT, "noduplicate"))


def note_effect() -> None:
    """Without one, an item that pauses where and as it was has only been polling, and need not run again."""
    if compilation().traits.suspends:
        put(HAD_EFFECT, _I64(1))


def index(query: str, axis: int) -> ir.Value:
    """`Target.index`, in the range that was asked for. The device knows only of the slots."""
    state, emit = compilation(), builder()
    if not state.traits.suspends or query.startswith("local"):
        return state.target.index(query, axis)
    count = get(Control.UNITS + axis).ir
    if query.endswith("_id"):
        position = emit.trunc(get(TICKET).ir, _I32)
        for faster in range(axis):
            position = emit.udiv(position, emit.trunc(get(Control.UNITS + faster).ir, _I32))
        if axis < state.signature.ndim - 1:
            position = emit.urem(position, emit.trunc(count, _I32))
        count = emit.zext(position, _I64)
    if not state.signature.grouped or not query.startswith("global"):
        return count
    scaled = emit.mul(count, state.target.index("local_size", axis))
    return emit.add(scaled, state.target.index("local_id", axis)) if query == "global_id" else scaled
