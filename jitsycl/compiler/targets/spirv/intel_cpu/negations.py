"""Keeps `fneg` out of kernels that have barriers, for Intel's CPU runtime (2026.2).

At a barrier the runtime saves each item's values, but for those that it takes to be the same for all. Its
analysis does not know `fneg`, so that includes `-a[i]` and whatever is computed from it.

Its optimizer would turn any other spelling back into `fneg`, and makes one of `x * -1.0` wherever unrolling
yields that constant. So both are hidden behind a zero that it cannot see through.
"""

from __future__ import annotations

import re

from jitsycl.compiler.llvm.listing import FLAGS, Instruction, Listing, size_of
from jitsycl.compiler.targets.spirv.intel_cpu import opaque
from jitsycl.compiler.targets.spirv.intel_cpu.vectorizer import has_waits

_OPERANDS = re.compile(rf"({FLAGS})(half|float|double) (\S+?)(?:, (\S+?))?(?:,.*)?")
#: Which operands make it a negation, by being -1 or a zero.
_NEGATING = {"fmul": (0, 1), "fdiv": (1,), "fsub": (0,)}


def _may_become_constant(listing: Listing) -> set[str]:
    """The values that come of nothing but constants, on some path."""
    users, found = listing.users(), set[str]()

    def is_made_of_them(instruction: Instruction) -> bool:
        if instruction.opcode == "phi":
            return any(value in found or value[0] != "%" for value, _ in instruction.incoming)
        if instruction.opcode == "select":
            chosen = instruction.uses[1:]
            return len(chosen) < 2 or not found.isdisjoint(chosen)
        if instruction.opcode == "getelementptr":  # of a private array or a table
            return "@" in instruction.rest or instruction.uses[0] in found
        return found.issuperset(instruction.uses) and not re.search(r"_id[jv]\(", instruction.rest)

    pending = list(listing)
    while pending:
        instruction = pending.pop()
        if instruction.name and instruction.name not in found and is_made_of_them(instruction):
            found.add(instruction.name)
            pending += users[instruction.name]
    return found


def _rewritten(instruction: Instruction, constants: set[str]) -> list[Instruction]:
    name, opcode = instruction.name, instruction.opcode
    if opcode not in ("fneg", *_NEGATING):
        return [instruction]
    parts = _OPERANDS.fullmatch(instruction.rest)
    assert parts is not None, instruction
    flags, type_, *operands = parts.groups()
    if opcode == "fneg":
        return opaque.copy(name, operands[0], type_, flipping=-(1 << 8 * size_of(type_) - 1))
    before = []
    for number in _NEGATING[opcode]:
        if operands[number] in constants:
            before += opaque.copy(f"{name}.operand{number}", operands[number], type_)
            operands[number] = before[-1].name
    return [*before, Instruction(name, opcode, f"{flags}{type_} {', '.join(operands)}")]


def hidden(text: str, entry: str) -> str:
    if not has_waits(text) or not re.search(rf"= (?:fneg|{'|'.join(_NEGATING)}) ", text):
        return text
    listing = Listing(text, entry)
    constants = _may_become_constant(listing)
    for block in listing.blocks.values():
        block[:] = [new for old in block for new in _rewritten(old, constants)]
    return opaque.with_zero(listing)
