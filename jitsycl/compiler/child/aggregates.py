"""Makes a `phi`, `select` or `freeze` of an aggregate one of each member. The SPIR-V back end aborts on them.

The front end emits none, but the optimizer makes them, as where paths with complex numbers meet.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from jitsycl.compiler.child.listing import Instruction, Listing
from jitsycl.compiler.child.opaque import FLAGS

_OF_AN_AGGREGATE = rf"(?:phi|select|freeze) {FLAGS}(i1 \S+, )?([\[{{].*)"


def _split(text: str, separator: str) -> list[str]:
    """At the separators that are outside all brackets."""
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "[{(<") - (character in "]})>")
        if character == separator and not depth:
            pieces.append("")
        else:
            pieces[-1] += character
    return [piece.strip() for piece in pieces]


def _members(type_: str, path: str = "") -> Iterator[tuple[str, str]]:
    """The type of each scalar in it, with its indices as `extractvalue` takes them."""
    if array := re.fullmatch(r"\[(\d+) x (.*)\]", type_):
        types = [array[2]] * int(array[1])
    elif type_.startswith("{"):
        types = [member for member in _split(type_[1:-1], ",") if member]
    else:
        yield type_, path
        return
    for number, member in enumerate(types):
        yield from _members(member, f"{path}, {number}")


def _replace(listing: Listing, block: list[Instruction], whole: Instruction, found: re.Match[str]) -> None:
    name, condition, type_ = whole.name, found[1] or "", _split(found[2], " ")[0]
    operands = [part.removeprefix(type_).strip() for part in _split(found[2], ",") if part[0] != "!"]
    is_phi, last, rebuilt = whole.opcode == "phi", "poison", []
    for number, (scalar, path) in enumerate(_members(type_)):
        own = f"{name}.member{number}"
        parts: dict[str, str] = {}
        for operand in dict.fromkeys(operands):
            part = f"{own}.{len(parts)}"
            value, label = _split(operand[1:-1], ",") if is_phi else (operand, "")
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
