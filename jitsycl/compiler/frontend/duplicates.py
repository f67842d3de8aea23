"""Finds the instructions that CPython's compiler wrote more than once.

It copies a short way out of a function into each branch that leads to it, and up to 3.13 repeats a `while`
loop's test at the end of the body. Items that run different copies of a barrier would not meet at it.
"""

import collections
import dis
import re
from collections.abc import Hashable
from types import CodeType
from typing import NamedTuple

_JUMPS = frozenset([*dis.hasjrel, *dis.hasjabs])
_ALWAYS_JUMPS = "JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"
_IDLE = "NOP", "NOT_TAKEN", "EXTENDED_ARG"
_EXITS = "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"


#: Parts of an instruction's name that depend on what surrounds it, and so may differ between copies.
_INCIDENTAL = re.compile("_FORWARD|_BACKWARD|_BORROW|(?<=FAST)_CHECK")


class Duplicates(NamedTuple):
    #: Each maps the offset at which a copy begins to that of the one which stands for them all.
    loop_tests: dict[int, int]
    exits: dict[int, int]
    #: All the instructions of those exits.
    in_exits: set[int]


class _Graph:
    """The reachable instructions that do something, by offset, without the jumps between them."""

    def __init__(self, code: CodeType) -> None:
        listed = list(dis.get_instructions(code))
        self.instructions = {instruction.offset: instruction for instruction in listed}
        self._next = dict(zip(self.instructions, list(self.instructions)[1:], strict=False))
        self.successors: dict[int, list[int]] = {}
        self.depths: dict[int, int] = {}
        pending = [(self._effective(0), 0)]
        while pending:
            offset, depth = pending.pop()
            if offset not in self.depths:
                instruction, following = self.instructions[offset], self._following(offset)
                self.depths[offset], self.successors[offset] = depth, following
                for jumps, successor in enumerate(following):
                    effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=bool(jumps))
                    pending.append((successor, depth + effect))

    def _effective(self, offset: int) -> int:
        passed = set()
        while offset not in passed and self.instructions[offset].opname in (*_IDLE, *_ALWAYS_JUMPS):
            passed.add(offset)
            instruction = self.instructions[offset]
            offset = self._next[offset] if instruction.opname in _IDLE else instruction.argval
        return offset

    def _following(self, offset: int) -> list[int]:
        instruction = self.instructions[offset]
        if instruction.opname in (*_EXITS, *_IDLE, *_ALWAYS_JUMPS):  # the last two only in an empty loop
            return []
        targets = [self._next[offset], *[instruction.argval] * (instruction.opcode in _JUMPS)]
        return list(map(self._effective, targets))

    def description(self, offset: int) -> tuple[Hashable, list[int]]:
        """What an instruction has in common with its copies, and its successors in an order that they share.

        A copy of a branch may test for the opposite, and have another place in the source.
        """
        instruction, successors = self.instructions[offset], self.successors[offset]
        name = _INCIDENTAL.sub("", instruction.opname)
        if self.only_returns(offset):
            return (name, instruction.arg, self.depths[offset]), successors
        if instruction.opcode not in _JUMPS:
            return (name, instruction.arg, instruction.positions, self.depths[offset]), successors
        if name in ("POP_JUMP_IF_FALSE", "POP_JUMP_IF_NOT_NONE"):
            return name.replace("FALSE", "TRUE").replace("NOT_", ""), successors[::-1]
        return name, successors

    def only_returns(self, offset: int) -> bool:
        """A function's last `return None` borrows its place in the source from whatever leads to it."""
        names = [self.instructions[at].opname for at in (offset, *self.successors[offset])]
        return names[0].startswith("RETURN") or names == ["LOAD_CONST", "RETURN_VALUE"]

    def start(self, offset: int) -> int:
        while offset - 2 in self.instructions and self.instructions[offset - 2].opname == "EXTENDED_ARG":
            offset -= 2
        return offset

    def leaves_directly(self, offset: int) -> bool:
        while len(following := self.successors[offset]) == 1 and following[0] > offset:
            offset = following[0]
        return not following


def _equivalent(graph: _Graph) -> list[list[int]]:
    """Groups of instructions from one place in the source, after each of which the same things happen."""
    described = {offset: graph.description(offset) for offset in sorted(graph.successors)}
    keys: dict[int, Hashable] = {offset: kind for offset, (kind, _) in described.items()}
    names, count = {offset: offset for offset in described}, -1
    while True:
        members = collections.defaultdict(list)
        for offset, key in keys.items():
            members[key].append(offset)
        for group in members.values():
            names.update(dict.fromkeys(group, group[0]))
        groups = [group for group in members.values() if len(group) > 1]
        if len(members) == count:
            return groups
        count = len(groups)
        keys = {
            offset: (names[offset], *(names[successor] for successor in described[offset][1]))
            for group in groups
            for offset in group
        }


def find(code: CodeType) -> Duplicates:
    graph, found = _Graph(code), Duplicates({}, {}, set())
    for group in _equivalent(graph):
        if graph.instructions[group[0]].opcode in _JUMPS or graph.only_returns(group[0]):
            continue
        # So that only loops jump backwards.
        if graph.leaves_directly(group[0]):
            found.exits.update(dict.fromkeys(group[:-1], group[-1]))
            found.in_exits.update(group)
        else:
            found.loop_tests.update(dict.fromkeys(group[1:], group[0]))
    # Only those that control can get to, once each leads to its original.
    originals, entered, seen, pending = found.loop_tests | found.exits, set(), set(), [min(graph.depths)]
    while pending:
        offset = pending.pop()
        if offset in originals:
            entered.add(offset)
            offset = originals[offset]
        if offset not in seen:
            seen.add(offset)
            pending += graph.successors[offset]
    tests, exits = (
        {graph.start(copy): graph.start(kind[copy]) for copy in entered & set(kind)} for kind in found[:2]
    )
    return Duplicates(tests, exits, found.in_exits)
