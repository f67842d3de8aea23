"""Finds kernels that are faster without the vectorizer, because their loops do little but gather.

Where each item of a vector has an address of its own, as in a walk along a row of a sparse matrix, a load
costs each of them several times what it does in scalar code.
"""

import enum
import re

from jitsycl.compiler.llvm.listing import Instruction, Listing
from jitsycl.compiler.targets.spirv.dialect import SPIRV

#: Costs for one item, in scalar instructions. A gather's was measured on a Xeon with AVX-512.
_GATHER, _DIVISION, _FUNCTION = 8, 12, 40
#: How often a loop is taken to repeat.
_TURNS = 16
_FREE = frozenset("phi br getelementptr zext sext trunc bitcast freeze ret".split())
_CHEAP_CALLS = "@llvm.", "@_Z3mad", "@_Z3fma", "@_Z4fabs", "@_Z4fmin", "@_Z4fmax", "get_"


class _Shape(enum.IntEnum):
    """How a value goes from one item of a vector to the next."""

    SAME = 0
    CONSECUTIVE = 1
    SCATTERED = 2


def _shape(instruction: Instruction, shapes: dict[str, _Shape]) -> _Shape | None:
    """None for a phi that has no known input yet."""
    opcode, rest = instruction.opcode, instruction.rest
    if found := re.search(f"{SPIRV.global_id}|{SPIRV.local_id}", rest):
        return _Shape.CONSECUTIVE if "0" in found.groups() else _Shape.SAME
    if "__spirv_Atomic" in rest or (opcode == "load" and "addrspace" not in rest):
        return _Shape.SCATTERED
    if opcode == "phi":
        known = {shapes.get(x, None if x[0] == "%" else _Shape.SAME) for x, _ in instruction.incoming} - {
            None
        }
        return _Shape.SCATTERED if len(known) > 1 else next(iter(known), None)
    operands = [shapes.get(name, _Shape.SAME) for name in instruction.uses]
    is_sum = opcode in ("add", "getelementptr") or (opcode == "sub" and not any(operands[1:]))
    if sum(operands) == _Shape.CONSECUTIVE and (is_sum or opcode in _FREE):
        return _Shape.CONSECUTIVE
    return _Shape.SCATTERED if any(operands) else _Shape.SAME


def _shapes(listing: Listing) -> dict[str, _Shape]:
    shapes, users = dict.fromkeys(listing.parameters, _Shape.SAME), listing.users()
    pending = [instruction for instruction in listing if instruction.name][::-1]
    while pending:
        instruction = pending.pop()
        shape = _shape(instruction, shapes)
        if instruction.name and shape is not None and shape > shapes.get(instruction.name, -1):
            is_news = instruction.name in shapes
            shapes[instruction.name] = shape
            pending += [user for user in users[instruction.name] if is_news or user.name in shapes]
    return shapes


def _cost(instruction: Instruction) -> int:
    if instruction.opcode.endswith(("div", "rem")) or "sqrt" in instruction.rest:
        return _DIVISION
    if instruction.opcode == "call" and not any(name in instruction.rest for name in _CHEAP_CALLS):
        return _FUNCTION
    return instruction.opcode not in _FREE


def outweigh_the_rest(text: str, entry: str) -> bool:
    listing = Listing(text, entry)
    # The runtime's `rsqrt` rounds otherwise in scalar code, and no result may depend on this choice.
    if text.count("\ndefine ") > 1 or "rsqrt" in text or not (loops := listing.loops().values()):
        return False
    shapes, balance = _shapes(listing), 0
    for label, block in listing.blocks.items():
        weight = _TURNS ** sum(label in loop for loop in loops)
        for instruction in block:
            is_access = instruction.opcode in ("load", "store") and "addrspace" in instruction.rest
            gathers = is_access and weight > 1 and shapes.get([*instruction.uses, ""][-2]) == _Shape.SCATTERED
            balance += weight * (_GATHER * gathers - _cost(instruction))
    return balance > 0
