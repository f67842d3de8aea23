"""Finds the blocks that only some items of a group may run.

A value is uniform if all the items of a group that compute it get the same. So is what they load from one
address, since anything else would be a data race. A branch on any other value is divergent, up to the block
where its paths join again. The answer errs towards divergence, which costs time and never a result.
"""

import collections
import math
import re
from collections.abc import Collection

from jitsycl.compiler.llvm import flow
from jitsycl.compiler.llvm.dialect import Dialect
from jitsycl.compiler.llvm.job import Extents
from jitsycl.compiler.llvm.listing import Instruction, Listing

_CASTS = ("zext", "sext", "trunc", "freeze")
_ADDRESSES = ("getelementptr", "bitcast", "addrspacecast", "phi", "select", "freeze")


def _operands(instruction: Instruction) -> tuple[str, str]:
    """Of a binary operation or a comparison."""
    first, second = instruction.rest.split(", ")[:2]
    return first.split()[-1], second


def _axis(pattern: str | None, instruction: Instruction | None) -> int | None:
    found = pattern and instruction and instruction.opcode == "call" and re.search(pattern, instruction.rest)
    return "012xyz".index(found[1]) % 3 if found else None


class Uniformity:
    def __init__(
        self,
        listing: Listing,
        graph: flow.Graph,
        ends: Collection[str],
        dialect: Dialect,
        extents: Extents,
        of_sub_group: bool,
    ) -> None:
        """`graph` has the blocks that count, each of which leads to one of the `ends`."""
        self._blocks, self._graph = listing.blocks, graph
        self._dialect, self._extents, self._of_sub_group = dialect, extents, of_sub_group
        self._joins = flow.post_dominators(graph, ends)
        self._definitions = {instruction.name: instruction for instruction in listing if instruction.name}
        self._sources = {i.name: i.uses for i in listing if i.opcode in _ADDRESSES}
        self._private = {i.name for i in listing if i.opcode == "alloca"}
        self._users: dict[str, list[tuple[str, Instruction]]] = collections.defaultdict(list)
        self._varying: set[str] = set()
        self._pending: list[str] = []
        self._branches: set[str] = set()
        self.divergent_blocks: set[str] = set()
        for label in graph:
            for instruction in self._blocks[label]:
                self._enter(label, instruction)
        while self._pending:
            for label, user in self._users[self._pending.pop()]:
                self._spread(label, user)

    def _spread(self, label: str, user: Instruction) -> None:
        if user.opcode not in ("br", "switch"):
            self._affect(user)
        elif label not in self._branches and len(set(self._graph[label])) > 1:
            self._branches.add(label)
            self._diverge(label)

    def _enter(self, label: str, instruction: Instruction) -> None:
        dialect, uses, text = self._dialect, instruction.uses, instruction.rest
        if instruction.opcode == "phi":
            uses = [value for value, _ in self._incoming(instruction)]
        elif instruction.opcode == "call":
            if re.search(dialect.same_in_work_group, text):
                return
            if self._of_sub_group and re.search(dialect.same_in_sub_group, text):
                return
            if self._of_sub_group and (shuffle := re.search(dialect.shuffle, text)):
                uses = [shuffle[1]]
            elif re.search(dialect.own_to_item, text) and self._id(instruction.name)[1] != 1:
                self._vary(instruction.name)
        elif self._drops_the_position(instruction):
            return
        elif instruction.opcode == "ptrtoint" or (instruction.opcode == "store" and text.startswith("ptr ")):
            self._vary_private_memory(uses[:1])  # its address can no longer be followed
        for value in uses:
            self._users[value].append((label, instruction))

    def _incoming(self, phi: Instruction) -> list[tuple[str, str]]:
        return [(value, block) for value, block in phi.incoming if block in self._graph]

    def _id(self, name: str) -> tuple[int | None, int | None]:
        """If `name` is a local or global id: its axis, and the group's extent along that."""
        instruction = self._definitions.get(name)
        if instruction is None:
            return None, None
        for pattern in self._dialect.local_id, self._dialect.global_id:
            if (axis := _axis(pattern, instruction)) is not None:
                return axis, self._extents[axis]
        if instruction.opcode in _CASTS and not re.search(r" to i(?:1|8|16)\b", instruction.rest):
            return self._id(next(iter(instruction.uses), ""))
        if instruction.opcode == "and" and _operands(instruction)[1] in (str(2**31 - 1), str(2**32 - 1)):
            return self._id(_operands(instruction)[0])
        if instruction.opcode in ("add", "or"):  # a global id, where the target computes it
            for start, own in _operands(instruction), _operands(instruction)[::-1]:
                product = self._definitions.get(start)
                if (
                    product
                    and product.opcode in ("mul", "shl")
                    and _axis(self._dialect.group_id, self._definitions.get(product.uses[0])) is not None
                ):
                    (axis, extent), factor = self._id(own), _operands(product)[1]
                    if extent and factor.isdigit():
                        step = int(factor) if product.opcode == "mul" else 1 << int(factor)
                        return (axis, extent) if step % extent == 0 else (None, None)
        return None, None

    def _drops_the_position(self, instruction: Instruction) -> bool:
        """Whether it makes a group's ids all alike, as `global_id // 64` and `local_id < 32` may."""
        opcode = instruction.opcode
        if opcode not in ("lshr", "ashr", "udiv", "sdiv", "and", "icmp", "sub"):
            return False
        first, second = _operands(instruction)
        axis, extent = self._id(first)
        if axis is None:
            return False
        if not re.fullmatch(r"-?\d+", second):
            other = self._definitions.get(second)
            if opcode == "sub":
                return _axis(self._dialect.local_id, other) == axis
            return opcode.endswith("div") and _axis(self._dialect.local_size, other) == axis
        number = int(second)
        if opcode == "icmp":
            test = re.search(r"\b[su](lt|gt) ", instruction.rest)
            step = number + (test[1] == "gt") if test else 1
        else:
            steps = {"sub": 1, "and": number & -number, "udiv": number, "sdiv": number}
            step = steps[opcode] if opcode in steps else 1 << number
        return extent is not None and math.gcd(step, extent) == extent

    def _vary(self, name: str) -> None:
        if name and name not in self._varying:
            self._varying.add(name)
            self._pending.append(name)

    def _vary_private_memory(self, pointers: list[str]) -> None:
        """A private array counts as one value, so that all loads from it vary with it."""
        for name in flow.closure(pointers, lambda name: self._sources.get(name, ())) & self._private:
            self._vary(name)

    def _affect(self, instruction: Instruction) -> None:
        self._vary(instruction.name)
        if instruction.opcode in ("store", "call") and "@llvm.lifetime" not in instruction.rest:
            self._vary_private_memory(instruction.uses)

    def _diverge(self, label: str) -> None:
        join = self._joins[label]
        region = flow.reachable(self._graph, self._graph[label], avoiding=[join])
        for block in region - self.divergent_blocks:
            for instruction in self._blocks[block]:
                if instruction.opcode in ("phi", "store") or not instruction.name:
                    self._affect(instruction)
        self.divergent_blocks |= region
        for phi in self._blocks.get(join, ()):
            if phi.opcode == "phi":
                if len({value for value, at in self._incoming(phi) if at in region or at == label}) > 1:
                    self._vary(phi.name)
