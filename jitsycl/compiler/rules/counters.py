"""The uint32 counters that a launch shares with the host. They need no 64-bit atomics, and order nothing."""

from llvmlite import ir

from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import Value, compilation
from jitsycl.compiler.rules.conversion import convert
from jitsycl.compiler.targets.base import Atomic

COUNT = Scalar("u4")


def update(name: str, pointer: ir.Value, *operands: Value | int) -> Value:
    """An atomic, which gives the count that was there before."""
    given = [convert(operand, COUNT).ir for operand in operands]
    return Value(COUNT, compilation().target.atomic(Atomic(name, pointer, COUNT.dtype, given)))
