"""Makes a `phi`, `select` or `freeze` of an aggregate one of each member. The SPIR-V back end aborts on them.

The front end emits none, but the optimizer makes them, as where paths with complex numbers meet.
"""

import re

from jitsycl.compiler.llvm.listing import FLAGS, Instruction, Listing, members, split_outside

_OF_AN_AGGREGATE = rf"(?:phi|select|freeze) {FLAGS}(i1 \S+, )?([\[{{].*)"


def _replace(listing: Listing, block: list[Instruction], whole: Instruction, found: re.Match[str]) -> None:
    name, condition, type_ = whole.name, found[1] or "", split_outside(found[2], " ")[0]
    operands = [part.removeprefix(type_).strip() for part in split_outside(found[2], ",") if part[0] != "!"]
    is_phi, last, rebuilt = whole.opcode == "phi", "poison", []
    for number, (scalar, path) in enumerate(members(type_)):
        own = f"{name}.member{number}"
        parts: dict[str, str] = {}
        for operand in dict.fromkeys(operands):
            part = f"{own}.{len(parts)}"
            value, label = split_outside(operand[1:-1], ",") if is_phi else (operand, "")
            extract = Instruction(part, "extractvalue", f"{type_} {value}{path}")
            if is_phi:
                listing.blocks[label].insert(-1, extract)
            else:
                block.insert(block.index(whole), extract)
            parts[operand] = f"[ {part}, {label} ]" if is_phi else f"{scalar} {part}"
        rest = (f"{scalar} " if is_phi else condition) + ", ".join(parts[operand] for operand in operands)
        block.insert(block.index(whole), Instruction(own, whole.opcode, rest))
        rebuilt.append(Instruction(f"{own}.with", "insertvalue", f"{type_} {last}, {scalar} {own}{path}"))
        last = rebuilt[-1].name
    rebuilt[-1].name = name
    at = block.index(whole)
    block[at : at + 1] = rebuilt
    block.sort(key=lambda instruction: instruction.opcode != "phi")


def split(text: str, entry: str) -> str:
    if not re.search(f"= {_OF_AN_AGGREGATE}", text):
        return text
    listing = Listing(text, entry)
    for block in listing.blocks.values():
        for instruction in list(block):
            if found := re.fullmatch(_OF_AN_AGGREGATE, f"{instruction.opcode} {instruction.rest}"):
                _replace(listing, block, instruction, found)
    return str(listing)
