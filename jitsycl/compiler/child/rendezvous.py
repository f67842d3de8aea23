"""Rewrites a kernel so that items which have ended keep their group company wherever it waits.

SPIR-V lets a barrier or a group operation be passed only by all items together, so one that has ended cannot
stand in for the others at just any. Instead the kernel becomes a loop. In each turn an item runs up to its
next cut, or to its end. Then all go to one meeting, do the operations there, and vote on whether to go on.
"""

from __future__ import annotations

import enum
import itertools
import re
from typing import Any

from llvmlite import binding as llvm

from jitsycl.compiler.child import flow, passes
from jitsycl.compiler.child.listing import Instruction, Listing, parse
from jitsycl.compiler.child.spills import without_registers

#: An item's state is one of these, or else the number of the cut where it waits.
_ENDED, _FAILED, _STARTING = 0, -1, -2
#: The identities of max and min, by the mangled type.
_EXTREMES = {
    "i": (-(2**31), 2**31 - 1),
    "l": (-(2**63), 2**63 - 1),
    **dict.fromkeys("jm", (0, -1)),
    **dict.fromkeys("fd", ("0xFFF0000000000000", "0x7FF0000000000000")),
}


class Cut(enum.IntEnum):
    """Whom an item waits for. Cuts are numbered in this order."""

    WORK_GROUP = 0
    SUB_GROUP = 1
    NOBODY = 2


def mark() -> Instruction:
    """A cut that leaves the meeting nothing to do but vote."""
    return Instruction("", "call", "void @jitsycl.meet()")


def _lines(*lines: str) -> list[Instruction]:
    return parse("".join(f"  {line}\n" for line in lines))


class _Operation:
    """A group operation that is done at the meeting, with cells for its operands and its result."""

    def __init__(self, number: int, call: Instruction) -> None:
        self._name, self._callee = f"%meet.operation.{number}", str(call.callee)
        self._type = call.rest.partition(" @")[0].split()[-1]
        self._cells = {f"{self._name}.{n}": type_ for n, (type_, _) in enumerate(self._arguments(call))}

    @staticmethod
    def _arguments(call: Instruction) -> list[tuple[str, str]]:
        plain = re.sub(r"\b(?:range|nofpclass)\(.*?\)", "", call.rest)
        listed = plain.partition("@")[2].partition("(")[2].partition(")")[0]
        return [(argument.split()[0], argument.split()[-1]) for argument in listed.split(",")]

    def _neutral(self, type_: str) -> object:
        if extreme := re.search(r"_(max|min)(\w)$", self._callee):
            return _EXTREMES[extreme[2]][extreme[1] == "min"]
        return 0 if type_.startswith("i") else "-0.0"

    def _withdrawal(self) -> list[str]:
        """An item that is not at this operation brings what changes nothing."""
        return [f"store {type_} {self._neutral(type_)}, ptr {cell}" for cell, type_ in self._cells.items()]

    def set_up(self) -> list[str]:
        cells = {self._name: self._type, **self._cells}
        return [*(f"{cell} = alloca {type_}" for cell, type_ in cells.items()), *self._withdrawal()]

    def instead_of(self, call: Instruction, cut: str) -> list[str]:
        given = zip(self._cells, self._arguments(call), strict=True)
        return [
            *(f"store {type_} {value}, ptr {cell}" for cell, (type_, value) in given),
            cut,
            *self._withdrawal(),
            f"{call.name} = load {self._type}, ptr {self._name}",
        ]

    def at_the_meeting(self) -> list[str]:
        operands = ", ".join(f"{type_} {cell}.value" for cell, type_ in self._cells.items())
        return [
            *(f"{cell}.value = load {type_}, ptr {cell}" for cell, type_ in self._cells.items()),
            f"{self._name}.result = call spir_func {self._type} @{self._callee}({operands})",
            f"store {self._type} {self._name}.result, ptr {self._name}",
        ]


def _cut_loops(listing: Listing, cuts: dict[Instruction, Cut]) -> dict[Instruction, Cut]:
    """Cut the header of each loop that can go round without passing its cuts.

    Resuming would enter such a loop in the middle, and drivers mishandle irreducible loops.
    """
    blocks, added = listing.blocks, {}
    has_cut = {label for label, block in blocks.items() if any(i in cuts for i in block)}
    graph = {label: listing.successors(label) for label in blocks}
    for header, body in reversed(listing.loops().items()):
        if body & has_cut and header in flow.reachable(graph, graph[header], has_cut | (set(blocks) - body)):
            cut = mark()
            blocks[header].insert(sum(i.opcode == "phi" for i in blocks[header]), cut)
            added[cut] = Cut.NOBODY
            has_cut.add(header)
    return added


def _mark_cuts(listing: Listing, ordered: list[Instruction]) -> tuple[list[str], list[str]]:
    """Put `jitsycl.cut` in their places. Gives the lines that the entry and the meeting then need."""
    operations: dict[str, _Operation] = {}
    barriers: dict[str, None] = {}
    replaced = {}
    for number, call in enumerate(ordered, 1):
        lines = [f"call void @jitsycl.cut(i32 {number})"]
        if call.name:
            operation = operations.setdefault(str(call.callee), _Operation(len(operations), call))
            lines = operation.instead_of(call, *lines)
        elif call.callee != "jitsycl.meet":
            barriers["call " + call.rest.rpartition(")")[0] + ")"] = None
        replaced[call] = _lines(*lines)
    for block in listing.blocks.values():
        block[:] = [new for old in block for new in replaced.get(old, [old])]
    return (
        [line for operation in operations.values() for line in operation.set_up()],
        [*barriers, *(line for operation in operations.values() for line in operation.at_the_meeting())],
    )


def _votes(kinds: list[Cut], can_fail: bool) -> list[str]:
    lines = [
        f"%meet.failed = icmp eq i32 %meet.next, {_FAILED}",
        "%meet.stop = " + ("call i1 @jitsycl.any(i1 %meet.failed)" if can_fail else "or i1 false, false"),
        f"%meet.running = icmp sgt i32 %meet.next, {_ENDED}",
        "%meet.needed = call i1 @jitsycl.any(i1 %meet.running)",
        "store i32 %meet.next, ptr %meet.heading",
    ]
    if Cut.WORK_GROUP in kinds and Cut.SUB_GROUP in kinds:  # those at the first let the second finish
        lines += [
            f"%meet.in_sub_group = icmp sgt i32 %meet.next, {kinds.count(Cut.WORK_GROUP)}",
            "%meet.busy = call i1 @jitsycl.any(i1 %meet.in_sub_group)",
            "%meet.held = xor i1 %meet.busy, %meet.in_sub_group",
            f"%meet.goal = select i1 %meet.held, i32 {_ENDED}, i32 %meet.next",
            "store i32 %meet.goal, ptr %meet.heading",
        ]
    return [
        *lines,
        "%meet.go = select i1 %meet.stop, i1 false, i1 %meet.needed",
        "br i1 %meet.go, label %meet.turn, label %meet.end",
    ]


def _start_blocks_at_cuts(listing: Listing) -> None:
    """There must be no phis. The entry block keeps only what precedes the loop."""
    blocks: dict[str, list[Instruction]] = {}
    for label, block in listing.blocks.items():
        is_entry = not blocks
        blocks[label] = current = list[Instruction]()
        for instruction in block:
            starts = []
            if instruction.callee == "jitsycl.cut":
                starts = ["%meet.cut." + re.findall(r"(\d+)\)", instruction.rest)[0]]
            if is_entry and (starts or instruction is block[-1] or instruction.callee == "jitsycl.leave"):
                starts, is_entry = ["%meet.start", *starts], False
            for start in starts:
                current.append(Instruction("", "br", f"label {start}"))
                blocks[start] = current = []
            if instruction.callee != "jitsycl.cut":
                current.append(instruction)
    listing.blocks = blocks


def _redirected(label: str, block: list[Instruction], returns_exit: bool) -> list[Instruction]:
    """The block, with its cut or its end leading to the meeting."""
    if cut := re.fullmatch(r"label %meet\.cut\.(\d+)", block[-1].rest):
        return block[:-1] + _lines(f"store i32 {cut[1]}, ptr %meet.heading", "br label %meet.arrive")
    body = list(itertools.takewhile(lambda instruction: instruction.callee != "jitsycl.leave", block))
    if len(body) == len(block):
        return block
    status = re.findall(r"(\S+)\)", block[len(body)].rest)[-1]
    return body + _lines(
        f"{label}.state = sub i32 0, {status}",
        f"store i32 {label}.state, ptr %meet.heading",
        f"{label}.ended = icmp eq i32 {label}.state, {_ENDED}",
        f"br i1 {label}.ended, label %meet.end, label %meet.arrive"
        if returns_exit
        else "br label %meet.arrive",
    )


def rewritten(
    listing: Listing,
    cuts: dict[Instruction, Cut],
    can_fail: bool,
    returns_exit: bool,
    machine: Any,
    entry: str,
) -> str:
    """The module. A cut is a call, which moves to the meeting unless it is a `mark`.

    With `returns_exit`, only an item that fails stays for the meeting.
    """
    cuts = cuts | _cut_loops(listing, cuts)
    ordered = sorted(cuts, key=cuts.__getitem__)
    kinds = [cuts[cut] for cut in ordered]
    set_up, shared = _mark_cuts(listing, ordered)
    next(iter(listing.blocks.values()))[:0] = _lines(
        "%meet.state = alloca i32",
        "%meet.heading = alloca i32",
        f"store i32 {_STARTING}, ptr %meet.heading",
        *set_up,
    )
    # Without phis, blocks can be split freely. After the second time, no value lives across a cut.
    listing = without_registers(f"{listing}\ndeclare void @jitsycl.cut(i32)\n", machine, entry)
    _start_blocks_at_cuts(listing)
    listing = without_registers(str(listing), machine, entry)
    blocks = {label: _redirected(label, block, returns_exit) for label, block in listing.blocks.items()}
    next(iter(blocks.values()))[-1:] = _lines("br label %meet.turn")
    cases = " ".join(f"i32 {number}, label %meet.cut.{number}" for number in range(1, len(ordered) + 1))
    # Each loop has one latch. With several, a driver could make nested loops that items leave separately.
    added = {
        "%meet.turn": ["br label %meet.resume"],
        "%meet.resume": [
            "%meet.case = load i32, ptr %meet.heading",
            f"switch i32 %meet.case, label %meet [ i32 {_STARTING}, label %meet.start {cases} ]",
        ],
        "%meet.arrive": [
            "%meet.reached = load i32, ptr %meet.heading",
            "store i32 %meet.reached, ptr %meet.state",
            f"%meet.passing = icmp sgt i32 %meet.reached, {len(kinds) - kinds.count(Cut.NOBODY)}",
            "br i1 %meet.passing, label %meet.resume, label %meet"
            if Cut.NOBODY in kinds
            else "br label %meet",
        ],
        "%meet": [*shared, "%meet.next = load i32, ptr %meet.state", *_votes(kinds, can_fail)],
        "%meet.end": ["ret void"],
    }
    listing.blocks = blocks | {label: _lines(*lines) for label, lines in added.items()}
    module = llvm.parse_assembly(str(listing))
    module.verify()
    passes.run(module, machine, "always_inliner", "sroa", "instruction_combine")
    return str(module)
