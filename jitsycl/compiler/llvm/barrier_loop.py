"""Rewrites a kernel so that items which have ended keep their group company wherever it waits.

SPIR-V lets a barrier or a group operation be passed only by all items together, so one that has ended cannot
stand in for the others at just any. Instead the kernel becomes a loop. In each turn an item runs up to its
next cut, or to its end. Then all go to one common barrier, do the operations there, and vote on
whether to go on.
"""

import enum
import itertools
import re

from llvmlite import binding as llvm

from jitsycl.compiler.llvm import flow, passes
from jitsycl.compiler.llvm.listing import Instruction, Listing, instructions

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
    """A cut that leaves the common barrier nothing to do but vote."""
    return Instruction("", "call", "void @jitsycl.converge()")


class _Operation:
    """A group operation that is done at the common barrier, with cells for its operands and its result."""

    def __init__(self, number: int, call: Instruction) -> None:
        self._name, self._callee = f"%sync.operation.{number}", str(call.callee)
        self._type = re.findall(r"(<[^>]*>|\S+) @", call.rest)[0]
        self._cells = {f"{self._name}.{n}": type_ for n, (type_, _) in enumerate(call.arguments)}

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
        given = zip(self._cells, call.arguments, strict=True)
        return [
            *(f"store {type_} {value}, ptr {cell}" for cell, (type_, value) in given),
            cut,
            *self._withdrawal(),
            f"{call.name} = load {self._type}, ptr {self._name}",
        ]

    def at_the_barrier(self) -> list[str]:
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
    graph = listing.graph()
    for header, body in reversed(listing.loops().items()):
        if body & has_cut and header in flow.reachable(graph, graph[header], has_cut | (set(blocks) - body)):
            cut = mark()
            blocks[header].insert(sum(i.opcode == "phi" for i in blocks[header]), cut)
            added[cut] = Cut.NOBODY
            has_cut.add(header)
    return added


def _mark_cuts(listing: Listing, ordered: list[Instruction]) -> tuple[list[str], list[str]]:
    """Put `jitsycl.cut` in their places. Gives the lines that the entry and the common barrier then need."""
    operations: dict[str, _Operation] = {}
    barriers: dict[str, None] = {}
    replaced = {}
    for number, call in enumerate(ordered, 1):
        lines = [f"call void @jitsycl.cut(i32 {number})"]
        if call.name:
            operation = operations.setdefault(str(call.callee), _Operation(len(operations), call))
            lines = operation.instead_of(call, *lines)
        elif call.callee != "jitsycl.converge":
            barriers["call " + call.rest.rpartition(")")[0] + ")"] = None
        replaced[call] = instructions(*lines)
    for block in listing.blocks.values():
        block[:] = [new for old in block for new in replaced.get(old, [old])]
    return (
        [line for operation in operations.values() for line in operation.set_up()],
        [*barriers, *(line for operation in operations.values() for line in operation.at_the_barrier())],
    )


def _votes(kinds: list[Cut], can_fail: bool) -> list[str]:
    lines = [
        f"%sync.failed = icmp eq i32 %sync.next, {_FAILED}",
        "%sync.stop = " + ("call i1 @jitsycl.any(i1 %sync.failed)" if can_fail else "or i1 false, false"),
        f"%sync.running = icmp sgt i32 %sync.next, {_ENDED}",
        "%sync.needed = call i1 @jitsycl.any(i1 %sync.running)",
        "store i32 %sync.next, ptr %sync.heading",
    ]
    if Cut.WORK_GROUP in kinds and Cut.SUB_GROUP in kinds:  # those at the first let the second finish
        lines += [
            f"%sync.in_sub_group = icmp sgt i32 %sync.next, {kinds.count(Cut.WORK_GROUP)}",
            "%sync.busy = call i1 @jitsycl.any(i1 %sync.in_sub_group)",
            "%sync.held = xor i1 %sync.busy, %sync.in_sub_group",
            f"%sync.goal = select i1 %sync.held, i32 {_ENDED}, i32 %sync.next",
            "store i32 %sync.goal, ptr %sync.heading",
        ]
    return [
        *lines,
        "%sync.go = select i1 %sync.stop, i1 false, i1 %sync.needed",
        "br i1 %sync.go, label %sync.turn, label %sync.end",
    ]


def _start_blocks_at_cuts(listing: Listing) -> None:
    """There must be no phis. The entry block keeps only what precedes the loop."""
    first = next(
        i for i in listing.entry if i.callee in ("jitsycl.cut", "jitsycl.leave") or i is listing.entry[-1]
    )
    listing.split({first: "%sync.start"})
    cuts = [instruction for instruction in listing if instruction.callee == "jitsycl.cut"]
    listing.split({cut: f"%sync.cut.{cut.arguments[0][1]}" for cut in cuts})
    for block in listing.blocks.values():
        block[:] = [instruction for instruction in block if instruction.callee != "jitsycl.cut"]


def _redirected(label: str, block: list[Instruction], returns_exit: bool) -> list[Instruction]:
    """The block, with its cut or its end leading to the common barrier."""
    if cut := block[-1].rest.partition("label %sync.cut.")[2]:
        return block[:-1] + instructions(f"store i32 {cut}, ptr %sync.heading", "br label %sync.arrive")
    body = list(itertools.takewhile(lambda instruction: instruction.callee != "jitsycl.leave", block))
    if len(body) == len(block):
        return block
    status = block[len(body)].arguments[0][1]
    return body + instructions(
        f"{label}.state = sub i32 0, {status}",
        f"store i32 {label}.state, ptr %sync.heading",
        f"{label}.ended = icmp eq i32 {label}.state, {_ENDED}",
        f"br i1 {label}.ended, label %sync.end, label %sync.arrive"
        if returns_exit
        else "br label %sync.arrive",
    )


def rewritten(
    listing: Listing,
    cuts: dict[Instruction, Cut],
    can_fail: bool,
    returns_exit: bool,
    machine: llvm.TargetMachine,
    entry: str,
) -> str:
    """The module. A cut is a call, which moves to the common barrier unless it is a `mark`.

    With `returns_exit`, only an item that fails stays for the common barrier.
    """
    cuts = cuts | _cut_loops(listing, cuts)
    ordered = sorted(cuts, key=cuts.__getitem__)
    kinds = [cuts[cut] for cut in ordered]
    set_up, shared = _mark_cuts(listing, ordered)
    listing.entry[:0] = instructions(
        "%sync.state = alloca i32",
        "%sync.heading = alloca i32",
        f"store i32 {_STARTING}, ptr %sync.heading",
        *set_up,
    )
    # Without phis, blocks can be split freely. After the second time, no value lives across a cut.
    listing = passes.without_registers(f"{listing}\ndeclare void @jitsycl.cut(i32)\n", machine, entry)
    _start_blocks_at_cuts(listing)
    listing = passes.without_registers(str(listing), machine, entry)
    blocks = {label: _redirected(label, block, returns_exit) for label, block in listing.blocks.items()}
    next(iter(blocks.values()))[-1:] = instructions("br label %sync.turn")
    cases = " ".join(f"i32 {number}, label %sync.cut.{number}" for number in range(1, len(ordered) + 1))
    # Each loop has one latch. With several, a driver could make nested loops that items leave separately.
    added = {
        "%sync.turn": ["br label %sync.resume"],
        "%sync.resume": [
            "%sync.case = load i32, ptr %sync.heading",
            f"switch i32 %sync.case, label %sync [ i32 {_STARTING}, label %sync.start {cases} ]",
        ],
        "%sync.arrive": [
            "%sync.reached = load i32, ptr %sync.heading",
            "store i32 %sync.reached, ptr %sync.state",
            f"%sync.passing = icmp sgt i32 %sync.reached, {len(kinds) - kinds.count(Cut.NOBODY)}",
            "br i1 %sync.passing, label %sync.resume, label %sync"
            if Cut.NOBODY in kinds
            else "br label %sync",
        ],
        "%sync": [*shared, "%sync.next = load i32, ptr %sync.state", *_votes(kinds, can_fail)],
        "%sync.end": ["ret void"],
    }
    listing.blocks = blocks | {label: instructions(*lines) for label, lines in added.items()}
    module = llvm.parse_assembly(str(listing))
    module.verify()
    passes.run(module, machine, "always_inliner", "sroa", "instruction_combine")
    return str(module)
