"""A target as the body of a kernel that suspends sees it.

The device knows only of slots, so ids come from the ticket. And the items of a group may have stopped in
different places, where no device could run a barrier or a shuffle for them. So an item leaves its operands
and stops, and the entry does the operation in one place, for all the items together.
"""

from typing import Any

from llvmlite import ir

from jitsycl.abi.suspension import Control, Stop
from jitsycl.compiler.core.types import BIT, I32, I64
from jitsycl.compiler.core.values import Value, builder, compilation, frame
from jitsycl.compiler.targets import suspension
from jitsycl.compiler.targets.base import Target
from jitsycl.compiler.targets.suspension import Own
from jitsycl.lang.memory import MemoryOrder, MemoryScope


class Suspending:
    def __init__(self, device: Target) -> None:
        self.device = device
        #: The groups whose operations the entry must do.
        self.scopes: set[MemoryScope] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.device, name)

    def begin_body(self) -> None:
        compilation().provided(suspension.CONTROL)
        compilation().provided(suspension.PROGRESS)

    def index(self, query: str, axis: int) -> ir.Value:
        signature, emit = compilation().signature, builder()
        if query.startswith("local"):
            return self.device.index(query, axis)
        count = suspension.get(Control.UNITS + axis).ir
        if query.endswith("_id"):
            position = emit.trunc(suspension.get(Own.TICKET).ir, I32)
            for faster in range(axis):
                position = emit.udiv(position, emit.trunc(suspension.get(Control.UNITS + faster).ir, I32))
            if axis < signature.ndim - 1:
                position = emit.urem(position, emit.trunc(count, I32))
            count = emit.zext(position, I64)
        if not signature.grouped or not query.startswith("global"):
            return count
        scaled = emit.mul(count, self.device.index("local_size", axis))
        return emit.add(scaled, self.device.index("local_id", axis)) if query == "global_id" else scaled

    def _wait(self, among: MemoryScope, operand: ir.Value, source: ir.Value) -> None:
        if not frame().scratch:
            self.scopes.add(among)
        suspension.put(Own.OPERAND, builder().zext(operand, I64))
        suspension.put(Own.SOURCE, builder().zext(source, I64))
        suspension.stop(Stop.AT_WORK_GROUP if among == MemoryScope.WORK_GROUP else Stop.AT_SUB_GROUP)
        suspension.note_effect()  # what the others bring may have changed

    def shuffle(self, bits: ir.Value, source: ir.Value) -> ir.Value:
        self._wait(MemoryScope.SUB_GROUP, bits, source)
        return builder().trunc(suspension.get(Own.SHUFFLED).ir, bits.type)

    def any(self, among: MemoryScope, predicate: ir.Value) -> ir.Value:
        self._wait(among, predicate, I32(0))
        return suspension.get(Own.VOTED).differs(0).ir

    takes_part = Target.takes_part

    def is_whole(self, among: MemoryScope, size: ir.Value) -> ir.Value:
        """The entry does not count items."""
        return BIT(0)

    def collective(self, name: str, among: MemoryScope, x: Value) -> None:
        """None, so that it is built from shuffles and barriers."""

    def ballot(self, predicate: ir.Value) -> None:
        """None, for the same reason."""

    def barrier(self, among: MemoryScope, fence: MemoryScope) -> None:
        if fence > MemoryScope.WORK_GROUP:
            self.device.fence(MemoryOrder.SEQ_CST, fence)
        self._wait(among, I32(0), I32(0))
        if fence > MemoryScope.WORK_GROUP:
            self.device.fence(MemoryOrder.SEQ_CST, fence)
