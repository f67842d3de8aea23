"""Turns `jitsycl.step` into a state machine, which returns at each `jitsycl.stop` and can go on from there.

Its private arrays move into the frame that it is given, and so do the values that are live at a stop.
"""

from __future__ import annotations

import itertools
import re

from llvmlite import binding as llvm

from jitsycl.compiler.llvm import passes
from jitsycl.compiler.llvm.listing import NAME, Instruction, Listing, instructions, members, parse, size_of

STEP = "jitsycl.step.late"
#: Private and local memory lie elsewhere in each launch, so pointers to them are kept as offsets.
_BASES = {"ptr": "%frame", "ptr addrspace(3)": "%local"}


def _cut(listing: Listing) -> None:
    """Start the block `resume.N` after each stop. There must be no phis."""
    resumed = [after for before, after in itertools.pairwise(listing) if before.callee == "jitsycl.stop"]
    listing.split({instruction: f"%resume.{n}" for n, instruction in enumerate(resumed, 1)})


def _live_cells(listing: Listing, cells: dict[str, str]) -> dict[str, set[str]]:
    """For each block, the cells whose values on entering it may be loaded."""
    live: dict[str, set[str]] = {label: set() for label in listing.blocks}
    stored: dict[str, set[str]] = {label: set() for label in listing.blocks}
    for label, block in listing.blocks.items():
        for instruction in block:
            for cell in filter(cells.__contains__, instruction.uses):
                if instruction.opcode == "store":
                    stored[label].add(cell)
                elif cell not in stored[label]:
                    live[label].add(cell)
    predecessors, pending = listing.predecessors(), list(listing.blocks)
    while pending:
        label = pending.pop()
        for earlier in predecessors[label]:
            if more := live[label] - stored[earlier] - live[earlier]:
                live[earlier] |= more
                pending.append(earlier)
    return live


def _as_integer(listing: Listing, cell: Instruction, type_: str) -> None:
    """Make a pointer's cell hold a number. The SPIR-V back end could not type a phi of it anyway."""
    base, numbers, cell.rest = _BASES.get(type_), itertools.count(), "i64, align 8"

    def rewritten(access: Instruction) -> str:
        name = f"{cell.name}.{next(numbers)}"
        if access.opcode == "load":
            made = (
                f"getelementptr i8, {type_} {base}, i64 {name}" if base else f"inttoptr i64 {name} to {type_}"
            )
            return f"  {name} = load i64, ptr {cell.name}\n  {access.name} = {made}"
        return (
            f"  {name}.at = ptrtoint {access.rest.partition(f', ptr {cell.name}')[0]} to i64\n"
            f"  {name}.base = ptrtoint {type_} {base or 'null'} to i64\n"
            f"  {name} = sub i64 {name}.at, {name}.base\n  store i64 {name}, ptr {cell.name}"
        )

    for block in listing.blocks.values():
        block[:] = [
            new for old in block for new in (parse(rewritten(old)) if cell.name in old.uses else [old])
        ]


def _moved(name: str, type_: str, saving: bool) -> list[str]:
    """Lines that copy a number between `name.cell` and the frame's word `name.at`."""
    bits = type_ if type_[0] == "i" else f"i{8 * size_of(type_)}"
    widen, shorten = ("bitcast", "bitcast") if bits == "i64" else ("zext", "trunc")
    if not saving:
        return [
            f"{name} = load i64, ptr {name}.at",
            f"{name}.bits = {shorten} i64 {name} to {bits}",
            f"{name}.value = bitcast {bits} {name}.bits to {type_}",
            f"store {type_} {name}.value, ptr {name}.cell",
        ]
    return [
        f"{name}.value = load {type_}, ptr {name}.cell",
        f"{name}.bits = bitcast {type_} {name}.value to {bits}",
        f"{name}.word = {widen} {bits} {name}.bits to i64",
        f"{name} = freeze i64 {name}.word",  # frames are compared, so even an unassigned value must be one
        f"store i64 {name}, ptr {name}.at",
    ]


def _transfer(label: str, cells: dict[str, str], first: int, saving: bool) -> tuple[list[Instruction], int]:
    """Instructions that save or restore `cells` from the frame's word `first` on, and the word after them."""
    lines, word = [], first
    for cell, whole in cells.items():
        for type_, path in members(whole):
            if not re.fullmatch(r"i\d+|half|float|double", type_):
                raise RuntimeError(f"a value of type {type_} cannot be kept across a pipe call")
            name = f"{label}.{word}"
            lines += [
                f"{name}.cell = getelementptr {whole}, ptr {cell}, i32 0{path.replace(',', ', i32')}",
                f"{name}.at = getelementptr i64, ptr %frame, i64 {word}",
                *_moved(name, type_, saving),
            ]
            word += 1
    return instructions(*lines), word


def _meter(listing: Listing, fuel_word: int) -> None:
    """Each turn of a loop burns one unit of fuel. Done after optimizing, so that it hinders nothing."""
    for header in listing.loops():
        listing.blocks[header][:0] = parse(
            f"  {header}.tank = getelementptr i64, ptr %control, i64 {fuel_word}\n"
            f"  {header}.fuel = load i64, ptr {header}.tank\n"
            f"  {header}.left = sub i64 {header}.fuel, 1\n  store i64 {header}.left, ptr {header}.tank"
        )


def _switch(value: str, default: str, cases: dict[int, str]) -> list[Instruction]:
    listed = " ".join(f"i64 {number}, label {label}" for number, label in cases.items())
    return [Instruction("", "switch", f"i64 {value}, label {default} [ {listed} ]")]


def _route(listing: Listing, loops: dict[str, set[str]], resumes: dict[int, str]) -> dict[int, str]:
    """Lead the way to each resume block through the headers of the loops round it, and give its first block.

    A jump into the middle of a loop would be shorter, but some versions of Intel's GPU compiler crash on one.
    """
    ways = {n: [*(h for h, body in loops.items() if label in body), label] for n, label in resumes.items()}
    for header in loops:
        cases = {n: way[way.index(header) + 1] for n, way in ways.items() if header in way}
        if cases:
            listing.blocks[f"{header}.own"] = listing.blocks[header]
            test = parse(f"  {header}.heading = load i64, ptr %heading")
            listing.blocks[header] = test + _switch(f"{header}.heading", f"{header}.own", cases)
    for label in resumes.values():
        listing.blocks[label][:0] = parse("  store i64 0, ptr %heading")
    return {n: way[0] for n, way in ways.items()}


def _split(listing: Listing) -> int:
    """Gives the frame's size in words."""
    start, first = next(iter(listing.blocks.items()))
    cells, dispatch, words = {}, [], 0
    for alloca in (instruction for instruction in first if instruction.opcode == "alloca"):
        type_ = alloca.rest.rpartition(", align")[0]
        if ".reg2mem" in alloca.name:
            cells[alloca.name] = type_
            dispatch.append(alloca)
        else:
            dispatch.append(Instruction(alloca.name, "getelementptr", f"i64, ptr %frame, i64 {words}"))
            words += -(-size_of(type_) // 8)
    first[:] = [instruction for instruction in first if instruction.opcode != "alloca"]
    live, loops, arrays, resumes, restorings = _live_cells(listing, cells), listing.loops(), words, {}, {}
    crossing = set().union(*(live[label] for label in live if label.startswith("%resume.")))
    for cell in dispatch:
        if cell.name in crossing and cells[cell.name].startswith("ptr"):
            _as_integer(listing, cell, cells[cell.name])
            cells[cell.name] = "i64"
    for label, block in list(listing.blocks.items()):
        stop = next((instruction for instruction in block if instruction.callee == "jitsycl.stop"), None)
        if stop is None:
            continue
        (resume,) = listing.successors(label)
        number, why = int(resume.rpartition(".")[2]), re.search(rf"\(i32 (?:\w+ )*({NAME}|\d+)\)", stop.rest)
        assert why is not None
        kept = {cell: type_ for cell, type_ in cells.items() if cell in live[resume]}
        saving, end = _transfer(f"%save.{number}", kept, arrays, saving=True)
        block[-1:] = saving + parse(
            f"  %why.{number} = zext i32 {why[1]} to i64\n"
            f"  %place.{number} = or i64 {4 * number}, %why.{number}\n  ret i64 %place.{number}"
        )
        block.remove(stop)
        resumes[number], words = resume, max(words, end)
        restorings[number], _ = _transfer(f"%restore.{number}", kept, arrays, saving=False)
    for number, label in _route(listing, loops, resumes).items():
        listing.blocks[f"%restore.{number}"] = [*restorings[number], Instruction("", "br", f"label {label}")]
    dispatch += parse(
        "  %heading = alloca i64\n  %stop = lshr i64 %place, 2\n  store i64 %stop, ptr %heading"
    )
    dispatch += _switch("%stop", start, {number: f"%restore.{number}" for number in resumes})
    listing.blocks = {"%dispatch": dispatch, **listing.blocks}
    return words


def resolve(module: str, original: str, machine: llvm.TargetMachine, fuel_word: int) -> tuple[str, int]:
    """The optimized `module` with the state machine inlined, and the size of its frame in words."""
    listing = passes.without_registers(module, machine, STEP, "aggressive_dce")
    _cut(listing)
    listing = passes.without_registers(str(listing), machine, STEP, "aggressive_dce")
    _meter(listing, fuel_word)
    words = _split(listing)
    plain = Listing(original, STEP)  # what LLVM has inferred since is no longer true
    listing.opening, listing.parameters, listing.attributes = (
        plain.opening,
        plain.parameters,
        plain.attributes,
    )
    text = re.sub(
        r"^declare .*@jitsycl\.(?:get|put|step|frame|frame_words)\(.*\n", "", str(listing), flags=re.M
    )
    text = re.sub(r"(?:tail )?call .*@jitsycl\.frame\(\).*", f"alloca [{max(1, words)} x i64], align 8", text)
    text = re.sub(r"(?:tail )?call .*@jitsycl\.frame_words\(\).*", f"add i64 0, {words}", text)
    parsed = llvm.parse_assembly(re.sub(r"(@jitsycl\.\w+)\.late\(", r"\1(", text))
    for name in ("get", "put", "step"):
        function = parsed.get_function(f"jitsycl.{name}")
        function.linkage = "internal"
        function.add_function_attribute("alwaysinline")
    parsed.verify()
    # Combining instructions would make those integers pointers again.
    passes.run(parsed, machine, "always_inliner", "sroa")
    return str(parsed), words
