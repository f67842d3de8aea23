"""Decides a kernel's boundary tests for the items that lie away from both ends of a row.

A test, a clamp or a remainder of `id + offset` mostly comes out alike for all of those. If it does for the
first and the last of them, it does for those between. So a few instructions for each work-group stand for the
test in each item, and what it indexes becomes consecutive, where it had to be gathered.
"""

import operator
import re
from collections.abc import Mapping
from typing import NamedTuple

from jitsycl.compiler.llvm.intervals import Intervals, within
from jitsycl.compiler.llvm.listing import NAME, Instruction, Listing

#: The ids of the first and the last item of the interior, which the caller defines.
FIRST, LAST = "%interior.first", "%interior.last"
#: An offset that changes within an item, as a loop's counter does, may reach this far.
_REACH = 16
#: A constant up to this is taken to mark the start of a row, and any other its end.
_NEAR = 64
_LIMIT = 2**31
_FLAGS = r"\b(?:nuw|nsw|nneg|exact|disjoint|samesign) "
_CASTS = "trunc", "zext", "sext", "freeze"
#: These can be computed ahead of their place, as they cannot trap.
_MOVABLE = frozenset([*"add sub mul and or xor icmp select".split(), *_CASTS])
_RELATIONS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_RELATIONS |= {"eq": operator.eq, "ne": operator.ne}
_MIRRORED = str.maketrans("lg", "gl")


class _Linear(NamedTuple):
    """The id, plus an i64 that all items share, plus something from `least` to `most`. It may wrap."""

    base: str
    least: int = 0
    most: int = 0


class _Parts(NamedTuple):
    name: str  # the opcode, a comparison's predicate, or an intrinsic
    type: str  # of the last operand
    operands: list[str]


def _parts(instruction: Instruction) -> _Parts | None:
    """Of an operation on integers."""
    name, rest = instruction.opcode, re.sub(_FLAGS, "", instruction.rest).partition(", !")[0]
    if name == "call":
        if not re.fullmatch(r"llvm\.[su]m(in|ax)\.i\d+", callee := instruction.callee or ""):
            return None
        return _Parts(callee[5:9], instruction.arguments[0][0], [x for _, x in instruction.arguments])
    if name == "icmp":
        name, _, rest = rest.partition(" ")
    typed = [operand.split() for operand in rest.partition(" to ")[0].split(", ")]
    types = [words[0] for words in typed if len(words) > 1]
    if not types or not all(re.fullmatch(r"i\d+", type_) for type_ in types):
        return None
    return _Parts(name, types[-1], [words[-1] for words in typed])


def _number(value: str) -> int | None:
    return int(value) if value.lstrip("-").isdigit() else None


def _truth(value: bool) -> str:
    return str(value).lower()


def _holds(predicate: str, left: int, right: int) -> bool:
    return bool(_RELATIONS[predicate[-2:]](left, right % 2**64 if predicate[0] == "u" else right))


def decide_guards(listing: Listing, sizes: Mapping[str, str]) -> None:
    """Take each id to be less than its size."""
    outcomes = {}
    for test in (instruction for instruction in listing if instruction.opcode == "icmp"):
        if parts := _parts(test):
            left, right = parts.operands
            if sizes.get(left) == right or sizes.get(right) == left:
                outcomes[test.name] = _truth(_holds(parts.name, left not in sizes, right not in sizes))
    listing.substitute(outcomes)


class Interior:
    """Rewrites `listing` for the interior. That is valid if `condition` holds, which `prologue` computes."""

    def __init__(self, listing: Listing, id_: str) -> None:
        self.prologue: list[Instruction] = []
        self.condition = "true"
        self._intervals, self._users = Intervals(listing, []), listing.users()
        self._id, self._linear = id_, {id_: _Linear("0")}
        #: For each value that all items share, the instruction for it, until the prologue has a copy.
        self._shared: dict[str, Instruction | str] = {name: name for name in listing.parameters}
        self._replaced: dict[str, str] = {}
        self._decided = self._left_open = 0
        for instruction in listing:
            instruction.substitute(self._replaced)
            if self._users[instruction.name] and (parts := _parts(instruction)):
                self._visit(instruction, parts)
        listing.substitute(self._replaced)

    @property
    def gains(self) -> bool:
        """A lone `id < n` gains nothing, as the runtime makes that the bound of its loop over the items."""
        return self._decided > 0 or self._left_open > 1

    def _emit(self, opcode: str, rest: str) -> str:
        self.prologue.append(Instruction(name := f"%interior.{len(self.prologue)}", opcode, rest))
        self._shared[name] = name
        return name

    def _require(self, test: str) -> None:
        self.condition = self._emit("and", f"i1 {self.condition}, {test}")

    def _is_shared(self, value: str) -> bool:
        return value in self._shared or value in ("true", "false") or _number(value) is not None

    def _ahead(self, value: str) -> str:
        """A shared value, as the prologue has it."""
        known = self._shared.get(value, value)
        if isinstance(known, Instruction):
            plain = re.sub(_FLAGS, "", known.rest)  # they may hold only where it stood
            known = self._emit(known.opcode, re.sub(NAME, lambda use: self._ahead(use[0]), plain))
            self._shared[value] = known
        return known

    def _widened(self, value: str, type_: str) -> str:
        return (
            self._ahead(value)
            if type_ == "i64"
            else self._emit("sext", f"{type_} {self._ahead(value)} to i64")
        )

    def _ends(self, form: _Linear) -> tuple[str, str]:
        """Its least and greatest value. From here on it is known not to wrap, in 32 bits or 64."""
        ends = []
        for id_, offset in (FIRST, form.least), (LAST, form.most):
            ends.append(self._emit("add", f"i64 {self._emit('add', f'i64 {id_}, {offset}')}, {form.base}"))
            self._require(self._emit("icmp", f"ult i64 {ends[-1]}, {_LIMIT}"))
        return ends[0], ends[1]

    def _visit(self, instruction: Instruction, parts: _Parts) -> None:
        name, (operation, type_, operands) = instruction.name, parts
        if operation == "select" and operands[0] in ("true", "false"):
            self._replaced[name] = operands[1 if operands[0] == "true" else 2]
        elif all(map(self._is_shared, operands)):
            if instruction.opcode in _MOVABLE or instruction.opcode == "call":
                self._shared[name] = instruction
        elif type_ in ("i32", "i64") and operation in _CASTS and operands[0] in self._linear:
            is_kept = operation == "freeze" or instruction.rest.endswith((" i32", " i64"))
            if operation in ("zext", "sext"):
                self._widen(instruction, self._linear[operands[0]])
            if is_kept:
                self._linear[name] = self._linear[operands[0]]
        elif type_ in ("i32", "i64") and len(operands) == 2 and instruction.opcode != "phi":
            own, other = operands
            if other in self._linear and (instruction.opcode in ("icmp", "call") or operation == "add"):
                own, other = other, own
                operation = operation.translate(_MIRRORED) if instruction.opcode == "icmp" else operation
            if own in self._linear and other not in self._linear:
                self._combine(instruction, operation, type_, own, other)

    def _widen(self, cast: Instruction, form: _Linear) -> None:
        """The vectorizer would gather by a 32-bit sum, for fear that it wraps."""
        self._ends(form)
        if form.least == form.most and cast.rest.endswith(" i64"):
            offset = self._emit("add", f"i64 {form.base}, {form.least}")
            cast.opcode, cast.rest = "add", f"nsw i64 {self._id}, {offset}"

    def _combine(self, instruction: Instruction, operation: str, type_: str, own: str, other: str) -> None:
        name, form, number = instruction.name, self._linear[own], _number(other)
        if not self._is_shared(other):
            least, most = self._intervals[other]
            if operation in ("add", "sub") and within((least, most), (-_REACH, _REACH)):
                least, most = (least, most) if operation == "add" else (-most, -least)
                self._linear[name] = _Linear(form.base, form.least + least, form.most + most)
        elif operation in ("add", "sub"):
            base = self._emit(operation, f"i64 {form.base}, {self._widened(other, type_)}")
            self._linear[name] = form._replace(base=base)
        elif instruction.opcode == "icmp":
            is_choice = any(u.opcode == "select" and u.rest.count("i1 ") == 1 for u in self._users[name])
            self._replaced[name] = self._outcome(operation, form, other, type_, is_choice)
        elif instruction.opcode == "call":
            predicate = operation[0] + ("lt" if operation.endswith("min") else "gt")
            self._replaced[name] = (
                own if self._outcome(predicate, form, other, type_, True) == "true" else other
            )
        elif operation in ("urem", "srem") and (number is None or number > _NEAR):
            self._remainder(instruction, own, self._widened(other, type_), type_)
        elif operation == "and" and number and _NEAR < number < _LIMIT - 1 and not number & (number + 1):
            self._remainder(instruction, own, str(number + 1), type_)
        elif operation == "ashr" and number == int(type_[1:]) - 1:  # its sign
            self._ends(form)
            self._replaced[name] = "0"
        elif operation == "xor" and number == 0:
            self._replaced[name] = own

    def _outcome(self, predicate: str, form: _Linear, other: str, type_: str, must_be_known: bool) -> str:
        """A constant, if it can be guessed. Only with one does a choice between indices go away."""
        (least, greatest), bound, number = self._ends(form), self._widened(other, type_), _number(other)
        if predicate in ("eq", "ne"):
            sides = (
                self._emit("icmp", f"slt i64 {bound}, {least}"),
                self._emit("icmp", f"sgt i64 {bound}, {greatest}"),
            )
            self._require(self._emit("or", f"i1 {', '.join(sides)}"))
            outcome = _truth(predicate == "ne")
        else:
            tests = [self._emit("icmp", f"{predicate} i64 {end}, {bound}") for end in (least, greatest)]
            if number is None and not must_be_known:
                self._require(self._emit("icmp", f"eq i1 {', '.join(tests)}"))
                self._left_open += 1
                return tests[0]
            outcome = _truth(_holds(predicate, _NEAR, _LIMIT if number is None else number))
            for test in tests:
                self._require(self._emit("icmp", f"eq i1 {test}, {outcome}"))
        self._decided += 1
        return outcome

    def _remainder(self, instruction: Instruction, own: str, divisor: str, type_: str) -> None:
        """The quotient may be 0 or 1, as in `(i + 1) % n` and `(i - 1 + n) % n`."""
        form = self._linear[own]
        is_over = self._emit("icmp", f"sge i64 {self._ends(form)[0]}, {divisor}")
        excess = self._emit("select", f"i1 {is_over}, i64 {divisor}, i64 0")
        form = self._linear[instruction.name] = form._replace(
            base=self._emit("sub", f"i64 {form.base}, {excess}")
        )
        self._require(self._emit("icmp", f"slt i64 {self._ends(form)[1]}, {divisor}"))
        excess = excess if type_ == "i64" else self._emit("trunc", f"i64 {excess} to {type_}")
        instruction.opcode, instruction.rest = "sub", f"{type_} {own}, {excess}"
        self._decided += 1
