"""Keeps Intel's CPU runtime (2026.2) from solving a test for the work-item's id.

It turns a test that leaves some items with nothing to do into the bounds of its loop over them. It gets
`n - id` the wrong way round, overlooks a sum that wraps, and runs a local id of `n` even if that is negative.
So it sees only tests such as `id < n`, `id + 3 < n` and `id == 3`.
"""

import re

from jitsycl.compiler.llvm import flow
from jitsycl.compiler.llvm.listing import Instruction, Listing
from jitsycl.compiler.targets.spirv.dialect import SPIRV
from jitsycl.compiler.targets.spirv.intel_cpu import opaque

#: It may follow an id through these, and a test through those.
_ARITHMETIC = frozenset(
    "add sub mul sdiv udiv srem urem and or xor shl ashr lshr trunc sext zext freeze select call".split()
)
_LOGIC = frozenset("and or xor select freeze".split())


def _is_offset(instruction: Instruction) -> bool:
    return instruction.opcode == "add" and re.search(r", -?\d{1,9}$", instruction.rest) is not None


def hidden(text: str, entry: str) -> str:
    listing = Listing(text, entry)
    users = listing.users()
    ids = {i.name for i in listing if re.search(f"{SPIRV.global_id}|{SPIRV.local_id}", i.rest)}
    plain = ids | {user.name for name in ids for user in users[name] if _is_offset(user)}
    derived = flow.closure(ids, lambda n: [u.name for u in users[n] if u.name and u.opcode in _ARITHMETIC])
    operands = {i.name: i.uses for i in listing if i.opcode in _LOGIC}
    conditions = [name for i in listing if i.opcode == "br" for name in i.uses]
    deciding = flow.closure(conditions, lambda name: operands.get(name, []))
    for block in listing.blocks.values():
        for test in [i for i in block if i.opcode == "icmp" and i.name in deciding]:
            predicate, type_ = test.rest.removeprefix("samesign ").split()[:2]
            is_equality = predicate in ("eq", "ne") and len(test.uses) > 1
            unsafe = derived.intersection(test.uses).difference(() if is_equality else plain)
            for number, name in enumerate(sorted(unsafe) if type_ != "ptr" else ()):
                copy, at = f"{test.name}.hidden{number}", block.index(test)
                block[at:at] = opaque.copy(copy, name, type_)
                test.rest = re.sub(rf"{re.escape(name)}(?![-\w.$])", copy, test.rest)
    return opaque.with_zero(listing)
