"""Keeps in private memory all that an item carries across a barrier, for Intel's CPU runtime (2026.2).

The runtime runs a group's items in turn from one barrier to the next, and saves their registers itself. In a
kernel that it does not vectorize, it mixes up those that a loop passes from one phi to another. It
handles memory soundly, and cannot turn volatile cells back into registers.
"""

from __future__ import annotations

import collections
import re
from typing import Any

from llvmlite import binding as llvm

from jitsycl.compiler.child import flow, passes
from jitsycl.compiler.child.listing import Instruction, Listing
from jitsycl.compiler.child.vectorizer import ANY_WAIT


def without_registers(text: str, machine: Any, entry: str) -> Listing:
    """With no phis, and a cell for each value that is used outside its block."""
    module = llvm.parse_assembly(text)
    passes.run(module, machine, "register_to_memory")
    return Listing(re.sub(r'^ *%"reg2mem alloca point.*\n', "", str(module), flags=re.M), entry)


def _start_blocks_at_waits(listing: Listing) -> set[str]:
    """The new blocks' labels. There must be no phis."""
    blocks: dict[str, list[Instruction]] = {}
    for label, block in listing.blocks.items():
        blocks[label] = current = list[Instruction]()
        for instruction in block:
            if re.match(ANY_WAIT, f"{instruction.opcode} {instruction.rest}"):
                start = f"%wait.{len(blocks)}"
                current.append(Instruction("", "br", f"label {start}"))
                blocks[start] = current = []
            current.append(instruction)
    added, listing.blocks = blocks.keys() - listing.blocks, blocks
    return added


def spilled(text: str, machine: Any, entry: str) -> str:
    if not re.search(ANY_WAIT, text):
        return text
    listing = without_registers(text, machine, entry)
    waits = _start_blocks_at_waits(listing)
    listing = without_registers(str(listing), machine, entry)
    cells = {i.name for i in listing if i.opcode == "alloca" and not i.rest.startswith("[")}
    #: For each cell, its loads and stores in each block.
    accesses: dict[str, dict[str, list[Instruction]]] = collections.defaultdict(dict)
    for label, block in listing.blocks.items():
        for access in block:
            if access.opcode in ("load", "store") and cells.intersection(access.uses[-1:]):
                accesses[access.uses[-1]].setdefault(label, []).append(access)
    earlier = listing.predecessors()
    for blocks in accesses.values():
        reading = {label for label, found in blocks.items() if found[0].opcode == "load"}
        if not waits.isdisjoint(flow.reachable(earlier, reading, blocks.keys() - reading)):
            for access in (access for found in blocks.values() for access in found):
                access.rest = f"volatile {access.rest.removeprefix('volatile ')}"
    module = llvm.parse_assembly(str(listing))
    passes.run(module, machine, "sroa")
    return str(module)
