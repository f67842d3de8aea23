"""The least and the greatest value that each 64-bit integer of a function can have."""

import itertools
import operator
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from jitsycl.compiler.llvm.listing import NAME, Instruction, Listing

Interval = tuple[int, int]
ANY, INT32, UINT32, SIZE = (-(2**63), 2**63 - 1), (-(2**31), 2**31 - 1), (0, 2**32 - 1), (0, 2**31 - 1)

_VALUE = rf"({NAME}|-?\d+)"
_FLAGS = r"(?:(?:nuw|nsw|exact|disjoint|samesign|nneg) )*"
_ARGUMENT = rf"i64 (?:\w+ |range\(.*?\) )*{_VALUE}"
_BINARY = "add sub mul and or xor shl lshr ashr udiv urem sdiv srem".split()
_QUERY = r"get_(?:global|local|group|num)_(?:id|size|groups)"
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
#: Sweeps after which a phi that still grows is taken to have no bound, and sweeps that then win bounds back.
_GROWING_SWEEPS, _SHRINKING_SWEEPS = 3, 4
_BRANCHES_BACK = 4


class Operation(NamedTuple):
    """An instruction that gives or takes 64-bit integers, in a form that is understood."""

    name: str  # the opcode, or the intrinsic's name
    operands: tuple[str, ...]  # the 64-bit ones
    detail: str = ""  # a select's condition, a comparison's predicate, or the other side of a cast


def operation(instruction: Instruction) -> Operation | None:
    opcode, rest = instruction.opcode, instruction.rest
    if opcode in _BINARY and (found := re.fullmatch(rf"{_FLAGS}i64 {_VALUE}, {_VALUE}", rest)):
        return Operation("add" if "disjoint " in rest else opcode, found.groups())
    if opcode == "icmp" and (found := re.fullmatch(rf"{_FLAGS}(\w+) i64 {_VALUE}, {_VALUE}", rest)):
        return Operation(opcode, found.groups()[1:], found[1])
    if opcode == "select" and (found := re.match(rf"i1 (\S+), i64 {_VALUE}, i64 {_VALUE}", rest)):
        return Operation(opcode, found.groups()[1:], found[1])
    if opcode in ("zext", "sext") and (found := re.fullmatch(rf"{_FLAGS}(i\d+ \S+) to i64", rest)):
        return Operation(opcode, (), found[1])
    if opcode in ("trunc", "sitofp", "uitofp"):
        found = re.fullmatch(rf"{_FLAGS}i64 {_VALUE} to (\w+)", rest)
        return Operation(opcode, (found[1],), found[2]) if found else None
    if opcode == "phi" and rest.startswith("i64 "):
        return Operation(opcode, tuple(value for value, _ in instruction.incoming))
    if found := re.search(rf"@llvm\.([su]m(?:in|ax))\.i64\({_ARGUMENT}, {_ARGUMENT}\)", rest):
        return Operation(found[1], found.groups()[1:])
    return None


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _hull(intervals: Iterable[Interval]) -> Interval:
    ends = list(itertools.chain(*intervals))
    return min(ends), max(ends)


def _binary(name: str, a: Interval, b: Interval) -> Interval:
    positive = min(a[0], b[0]) >= 0
    corners = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "smin": min, "smax": max}
    if within(b, (0, 63)):
        corners |= {"shl": operator.lshift, "ashr": operator.rshift}
        corners |= {"lshr": operator.rshift} if positive else {}
    if positive:
        corners |= {"umin": min, "umax": max}
    if name in corners:
        results = [corners[name](x, y) for x in a for y in b]  # type: ignore[operator]
        return min(results), max(results)
    tops = [high for low, high in (a, b) if low >= 0]
    if name in ("and", "umin") and tops:
        return 0, min(tops)
    if name == "lshr" and within(b, (1, 63)):
        return 0, 2**64 - 1 >> b[0]
    if name == "udiv" and positive:
        return 0, a[1] // max(1, b[0])
    if name == "urem" and tops:
        return 0, min(tops)
    largest = max(a[1], -a[0])
    if name in ("sdiv", "srem"):
        largest = min(largest, max(b[1], -b[0])) if name == "srem" else largest
        return 0 if positive else -largest, largest
    if name in ("and", "or", "xor"):
        power = 1 << max(a[1], ~a[0], b[1], ~b[0]).bit_length()
        return 0 if positive else -power, power - 1
    return ANY


class Intervals:
    def __init__(self, listing: Listing, sizes: Iterable[str]) -> None:
        """`sizes` are the parameters that lie in `SIZE`."""
        self._listing = listing
        self._predecessors = listing.predecessors()
        self._defined = {instruction.name: instruction for instruction in listing}
        self.operations = {i.name: known for i in listing if (known := operation(i)) is not None}
        self._given = dict.fromkeys(sizes, SIZE)
        self._given |= {i.name: SIZE for i in listing if re.search(_QUERY, i.callee or "")}
        for block in listing.blocks.values():
            self._note_assumptions(block)
        #: Without those that no sweep has reached yet.
        self._found: dict[str, Interval] = {}
        for sweeps in itertools.count():
            if not self._sweep(grow=True, widen=sweeps >= _GROWING_SWEEPS):
                break
        for _ in range(_SHRINKING_SWEEPS):
            self._sweep(grow=False)

    def __getitem__(self, value: str) -> Interval:
        return self._so_far(value) or ANY

    def _so_far(self, value: str) -> Interval | None:
        if re.fullmatch(r"-?\d+", value):
            return int(value), int(value)
        return self._found.get(value) if value in self.operations else self._given.get(value, ANY)

    def _note_assumptions(self, block: list[Instruction]) -> None:
        """One that stands in the block that defines its value holds wherever that value is used."""
        own = {instruction.name for instruction in block}
        for instruction in block:
            test = instruction.callee == "llvm.assume" and self.operations.get([*instruction.uses, ""][0])
            if test and test.detail == "ult" and test.operands[0] in own and test.operands[1].isdigit():
                self._given[test.operands[0]] = 0, int(test.operands[1]) - 1

    def _refined(self, value: str, condition: str, holds: bool) -> Interval | None:
        """`value`, where the i1 `condition` is known."""
        known, test = self._so_far(value), self.operations.get(condition)
        widened = self.operations.get(value)
        if known and holds and widened and widened.name == "sext":  # LLVM compares such a value unwidened
            if f"= icmp slt {widened.detail}, " in str(self._defined.get(condition)):
                return known[0], known[1] - 1
        if known is None or test is None or test.detail[1:] not in _MIRRORED or value not in test.operands:
            return known
        relation, (left, right) = test.detail[1:], test.operands
        relation = relation if holds else _NEGATED[relation]
        relation, other = (relation, right) if left == value else (_MIRRORED[relation], left)
        bound, (low, high) = self._so_far(other), known
        if bound is None:
            return None
        is_upper, is_unsigned, strict = relation[0] == "l", test.detail[0] == "u", relation[1] == "t"
        if is_unsigned and (bound[0] < 0 or (low < 0 and not is_upper)):
            return known
        if is_upper:
            low, high = max(low, 0) if is_unsigned else low, min(high, bound[1] - strict)
        else:
            low = max(low, bound[0] + strict)
        return (low, high) if low <= high else None

    def _conditions(self, start: str, end: str) -> Iterator[tuple[str, bool]]:
        """What is known on an edge, from its own branch and from those that are the only way to it."""
        for _ in range(_BRANCHES_BACK):
            last = self._listing.blocks[start][-1]
            branch = re.match(rf"i1 ({NAME}), label ({NAME}), label ({NAME})", last.rest)
            if branch is not None and branch[2] != branch[3]:
                yield from self._implied(branch[1], branch[2] == end)
            if len(self._predecessors[start]) != 1:
                return
            start, end = self._predecessors[start][0], start

    def _implied(self, condition: str, holds: bool) -> list[tuple[str, bool]]:
        """An `and` that holds, or an `or` that does not, tells of both its sides."""
        text = str(self._defined.get(condition))
        patterns = (
            (rf"= and i1 ({NAME}), ({NAME})$", rf"= select i1 ({NAME}), i1 ({NAME}), i1 false")
            if holds
            else (rf"= or i1 ({NAME}), ({NAME})$", rf"= select i1 ({NAME}), i1 true, i1 ({NAME})")
        )
        sides = [side for pattern in patterns for found in re.findall(pattern, text) for side in found]
        return [(side, holds) for side in sides or [condition]]

    def _along_edge(self, value: str, start: str, end: str) -> Interval | None:
        """A loop's test may be of the counter before or after its step."""
        bounds, step = [self._so_far(value)], self.operations.get(value)
        for condition in self._conditions(start, end):
            bounds.append(self._refined(value, *condition))
            if step is not None and step.name == "add":
                before, amount = (self._refined(operand, *condition) for operand in step.operands)
                after = before and amount and _binary("add", before, amount)
                bounds.append(after if after is None or within(after, ANY) else ANY)
        if not all(bounds):
            return None
        lows, highs = zip(*filter(None, bounds), strict=True)
        return (max(lows), min(highs)) if max(lows) <= min(highs) else None

    def _evaluate(self, instruction: Instruction, label: str) -> Interval | None:
        name, operands, detail = self.operations[instruction.name]
        if name in ("zext", "sext"):
            bits = int(detail.split()[0][1:]) - (name == "sext" or "nneg" in instruction.rest)
            return -(2**bits) if name == "sext" else 0, 2**bits - 1
        if name in ("phi", "select"):
            choices = (
                [self._along_edge(value, start, label) for value, start in instruction.incoming]
                if name == "phi"
                else [self._refined(operands[0], detail, True), self._refined(operands[1], detail, False)]
            )
            return _hull(filter(None, choices)) if any(choices) else None
        if len(operands) != 2 or name == "icmp":
            return ANY
        a, b = map(self._so_far, operands)
        if a is None or b is None:
            return None
        low, high = _binary(name, a, b)
        if "nsw " in instruction.rest and name in ("add", "sub", "mul"):
            return max(low, ANY[0]), min(high, ANY[1])
        return (low, high) if within((low, high), ANY) else ANY

    def _sweep(self, grow: bool, widen: bool = False) -> bool:
        changed = False
        for label, block in self._listing.blocks.items():
            for instruction in block:
                name = instruction.name
                new = self._evaluate(instruction, label) if name in self.operations else None
                if new is None:
                    continue
                old, given = self._found.get(name), self._given.get(name, ANY)
                if old is not None and grow:
                    new = _hull([old, new])
                    if widen and instruction.opcode == "phi":
                        new = (old[0] if new[0] == old[0] else ANY[0], old[1] if new[1] == old[1] else ANY[1])
                new = max(new[0], given[0]), min(new[1], given[1])
                if new[0] <= new[1] and new != old:
                    self._found[name], changed = new, True
        return changed
