"""Keeps in private memory all that an item carries across a barrier, for Intel's CPU runtime (2026.2).

The runtime runs a group's items in turn from one barrier to the next, and saves their registers itself. In a
kernel that it does not vectorize, it mixes up those that a loop passes from one phi to another. It
handles memory soundly, and cannot turn volatile cells back into registers.
"""

import collections

from llvmlite import binding as llvm

from jitsycl.compiler.llvm import flow, passes
from jitsycl.compiler.llvm.listing import Instruction
from jitsycl.compiler.targets.spirv.intel_cpu.vectorizer import has_waits


def spilled(text: str, machine: llvm.TargetMachine, entry: str) -> str:
    if not has_waits(text):
        return text
    listing = passes.without_registers(text, machine, entry)
    labels = {i: f"%wait.{n}" for n, i in enumerate(listing) if has_waits(str(i))}
    listing.split(labels)
    waits = set(labels.values())
    listing = passes.without_registers(str(listing), machine, entry)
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
