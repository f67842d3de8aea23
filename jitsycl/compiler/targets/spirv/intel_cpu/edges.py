"""Gives a plain range two copies of its kernel: one for the interior of each row, and one for the ends.

A branch between them in each item would mask both. So the driver adds two work-groups to each row, which
run its ends, and the others leave those out. Which copy runs is then the same for a whole group. Without
the two groups, or if a test differs within the interior, every item runs the kernel as it was.
"""

import re
from collections.abc import Sequence

from jitsycl.compiler.llvm.listing import Instruction, Listing, instructions
from jitsycl.compiler.targets.spirv.dialect import SPIRV
from jitsycl.compiler.targets.spirv.intel_cpu import interior
from jitsycl.compiler.targets.spirv.intel_cpu.interior import FIRST, LAST, Interior

#: Items at the start of a row: one vector. Its end has as many, and what is left over.
_EDGE = 16
#: The runtime's build of a larger kernel is too slow to double.
_MOST_INSTRUCTIONS = 1500
_QUERIES = {
    "group": "get_group_id",
    "width": "get_local_size",
    "whole": "get_global_size",
    "": "get_global_id",
}
_ID = "%edges.id"


def _mangled(query: str) -> str:
    return f"@_Z{len(query)}{query}j"


def _within_range(text: str, entry: str, sizes: Sequence[str], id_: str) -> Listing:
    """For an item that is known to be in the range, with `id_` as its id along a row."""
    listing, ids = Listing(text, entry), {}
    for instruction in listing:
        if found := re.search(str(SPIRV.global_id), instruction.rest):
            ids[instruction.name] = f"{_ID}{found[1]}" if int(found[1]) else id_
    listing.substitute(ids)
    interior.decide_guards(listing, {f"{_ID}{n}" if n else id_: size for n, size in enumerate(sizes)})
    return listing


def _renamed(listing: Listing) -> dict[str, list[Instruction]]:
    names = {name: f"{name}.inner" for name in (*listing.blocks, *(i.name for i in listing if i.name))}
    for instruction in listing:
        instruction.name = names.get(instruction.name, "")
    listing.substitute(names)
    return {names[label]: block for label, block in listing.blocks.items()}


def _ids(sizes: Sequence[str]) -> list[str]:
    return [f"{_ID}{n} = call spir_func i64 {_mangled('get_global_id')}(i32 {n})" for n in range(len(sizes))]


def _choice(inner: Interior, sizes: Sequence[str]) -> list[Instruction]:
    """It ends with tests of the ids alone, which the runtime makes the bounds of its loops."""
    length = sizes[0]
    start = instructions(
        *_ids(sizes),
        *(f"%edges.{name} = call spir_func i64 {_mangled(q)}(i32 0)" for name, q in _QUERIES.items() if name),
        f"%edges.short = sub i64 {length}, {_EDGE}",
        f"%edges.stop = and i64 %edges.short, -{_EDGE}",
        f"{FIRST} = add i64 {_EDGE}, 0",
        f"{LAST} = sub i64 %edges.stop, 1",
    )
    rest = instructions(
        "%edges.spare = sub i64 %edges.whole, " + length,
        "%edges.pair = shl i64 %edges.width, 1",
        "%edges.has.groups = icmp sge i64 %edges.spare, %edges.pair",
        f"%edges.has.room = icmp sge i64 %edges.width, {2 * _EDGE}",
        f"%edges.has.interior = icmp sgt i64 %edges.stop, {_EDGE}",
        "%edges.fit = and i1 %edges.has.groups, %edges.has.room",
        "%edges.possible = and i1 %edges.fit, %edges.has.interior",
        f"%edges.split = and i1 %edges.possible, {inner.condition}",
        "%edges.own = mul i64 %edges.group, %edges.width",
        f"%edges.beyond = sub i64 %edges.own, {length}",
        "%edges.is.usual = icmp slt i64 %edges.beyond, 0",
        "%edges.is.left = icmp slt i64 %edges.beyond, %edges.width",
        "%edges.is.inner = and i1 %edges.split, %edges.is.usual",
        # An added group's items stand for those from `from` up to `to`.
        "%edges.from = select i1 %edges.is.left, i64 0, i64 %edges.stop",
        f"%edges.to = select i1 %edges.is.left, i64 {_EDGE}, i64 {length}",
        "%edges.moved = sub i64 %edges.from, %edges.own",
        "%edges.added.end = sub i64 %edges.to, %edges.moved",
        "%edges.shift = select i1 %edges.is.usual, i64 0, i64 %edges.moved",
        "%edges.split.end = select i1 %edges.is.usual, i64 %edges.stop, i64 %edges.added.end",
        f"%edges.end = select i1 %edges.split, i64 %edges.split.end, i64 {length}",
        f"%edges.start = select i1 %edges.is.inner, i64 {_EDGE}, i64 0",
        f"%edges.runs.0 = icmp sge i64 {_ID}0, %edges.start",
    )
    for n, size in enumerate(["%edges.end", *sizes[1:]]):
        rest += instructions(
            f"%edges.below.{n} = icmp slt i64 {_ID}{n}, {size}",
            f"%edges.runs.{n + 1} = and i1 %edges.runs.{n}, %edges.below.{n}",
        )
    last = f"br i1 %edges.runs.{len(sizes)}, label %edges.choose, label %edges.return"
    return [*start, *inner.prologue, *rest, *instructions(last)]


def _end_apart(listing: Listing, length: str) -> None:
    """Make it end in a store that never happens.

    The runtime would otherwise merge the two copies' last stores into one, which scatters.
    """
    for block in listing.blocks.values():
        if block[-1].opcode == "ret":
            block[-1:] = instructions("br label %edges.last")
    listing.blocks["%edges.last"] = instructions(
        f"%edges.is.odd = icmp slt i64 {length}, 0",
        "br i1 %edges.is.odd, label %edges.never, label %edges.return",
    )
    listing.blocks["%edges.never"] = instructions(
        "%edges.nowhere = inttoptr i64 %edges.own to ptr addrspace(1)",
        "store i16 0, ptr addrspace(1) %edges.nowhere",
        "br label %edges.return",
    )


def split(text: str, entry: str, sizes: Sequence[str]) -> tuple[str, str] | None:
    """The module with both copies, and one with the interior's alone to look at. None if nothing is gained.

    `sizes` are the parameters that have the range, from its fastest axis.
    """
    # A function that is not inlined could ask for the id itself. Two copies would share private arrays,
    # which the vectorizer gets wrong.
    if text.count("\ndefine ") > 1 or " alloca " in text or text.count("\n") > _MOST_INSTRUCTIONS:
        return None
    copy = _within_range(text, entry, sizes, f"{_ID}0")
    inner = Interior(copy, f"{_ID}0")
    if not inner.gains:
        return None
    listing, blocks = _within_range(text, entry, sizes, _ID), _renamed(copy)
    _end_apart(listing, sizes[0])
    choose = instructions(
        f"{_ID} = add nsw i64 {_ID}0, %edges.shift",
        f"br i1 %edges.is.inner, label {next(iter(blocks))}, label {next(iter(listing.blocks))}",
    )
    head = {
        "%edges.entry": _choice(inner, sizes),
        "%edges.choose": choose,
        "%edges.return": instructions("ret void"),
    }
    listing.blocks = head | blocks | listing.blocks
    copy.blocks = {"%edges.entry": instructions(*_ids(sizes), f"br label {next(iter(blocks))}")} | blocks
    missing = (name for name in map(_mangled, _QUERIES.values()) if name not in text)
    declared = "".join(
        f"\ndeclare spir_func i64 {name}(i32) nounwind willreturn memory(none)" for name in missing
    )
    return f"{listing}{declared}\n", str(copy)
