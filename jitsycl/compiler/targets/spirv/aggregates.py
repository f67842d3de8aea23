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


def _operands(instruction: Instruction) -> tuple[list[str], list[str]]:
    """Those of an `insertvalue` or an `extractvalue` without their types, and its indices."""
    parts = split_outside(instruction.rest, ",")
    count = 1 + (instruction.opcode == "insertvalue")
    return [split_outside(part, " ")[-1] for part in parts[:count]], [p for p in parts[count:] if p[0] != "!"]


def _member(made: dict[str, Instruction], value: str, path: list[str]) -> str | None:
    """What was put there, if that is plain."""
    while path and value in made:
        (whole, *put), at = _operands(made[value])
        if not put:
            value, path = whole, at + path
        elif path[: len(at)] == at:
            value, path = put[0], path[len(at) :]
        elif at[: len(path)] == path:
            return None
        else:
            value = whole
    while path and value[0] in "[{":  # a constant
        value, path = split_outside(split_outside(value[1:-1], ",")[int(path[0])], " ")[-1], path[1:]
    return value if not path or value in ("zeroinitializer", "undef", "poison") else None


def _forward_members(listing: Listing) -> None:
    """So that no struct is left to hold a pointer, whose type the back end gets wrong."""
    made = {i.name: i for i in listing if i.opcode in ("insertvalue", "extractvalue")}
    forwarded = {}
    for name, instruction in made.items():
        (whole, *put), path = _operands(instruction)
        if not put and (found := _member(made, whole, path)) is not None:
            forwarded[name] = found
    for instruction in listing:
        while names := forwarded.keys() & set(instruction.uses):
            for name in names:
                instruction.rest = re.sub(rf"{re.escape(name)}(?![\w.$-])", forwarded[name], instruction.rest)
    while dead := made.keys() - {name for instruction in listing for name in instruction.uses}:
        for block in listing.blocks.values():
            block[:] = [instruction for instruction in block if instruction.name not in dead]
        made = {name: instruction for name, instruction in made.items() if name not in dead}


def split(text: str, entry: str) -> str:
    if not re.search(f"= {_OF_AN_AGGREGATE}", text):
        return text
    listing = Listing(text, entry)
    for block in listing.blocks.values():
        for instruction in list(block):
            if found := re.fullmatch(_OF_AN_AGGREGATE, f"{instruction.opcode} {instruction.rest}"):
                _replace(listing, block, instruction, found)
    _forward_members(listing)
    return str(listing)
