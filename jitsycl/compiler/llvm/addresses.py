"""A pointer as a parameter plus a 32-bit polynomial, so that neighbouring accesses share their products.

`a[i - 1, j]` and `a[i + 1, j]` both become `i * row + j`, plus something that all items have in common.
"""

from __future__ import annotations

import collections
import functools
import math
import re

from jitsycl.compiler.llvm.intervals import Operation
from jitsycl.compiler.llvm.listing import NAME, Instruction, Listing, parse, size_of

#: Coefficients by their factors, which are 64-bit values of which only the low halves count.
Polynomial = dict[tuple[str, ...], int]

_STEP = rf"(?:\w+ )*?(\[.*\]|\w+), (ptr addrspace\([13]\)) ({NAME}), i64 ({NAME}|-?\d+)"
#: Beyond these, multiplying a value out costs more than it can share.
_MOST_TERMS, _MOST_FACTORS = 8, 4


def low(value: str | int) -> str:
    """The name of a 64-bit value's low half."""
    if isinstance(value, int) or value[0] in "-0123456789":
        return str((int(value) + 2**31) % 2**32 - 2**31)
    return f"{value}.low" if value[0] == "%" else value


def _sum(a: Polynomial, b: Polynomial, scale: int = 1) -> Polynomial:
    total = {factors: int(low(a.get(factors, 0) + scale * b.get(factors, 0))) for factors in a | b}
    return {factors: coefficient for factors, coefficient in total.items() if coefficient}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for factors, coefficient in a.items():
        total = _sum(total, {tuple(sorted(factors + other)): n for other, n in b.items()}, coefficient)
    return total


class Addresses:
    def __init__(self, listing: Listing, operations: dict[str, Operation], margin: int) -> None:
        self._operations, self._margin = operations, margin
        self.parameters = list(listing.parameters)
        self._order = {instruction.name: n for n, instruction in enumerate(listing)}
        self._polynomials: dict[str, Polynomial] = {}
        #: The type, the parameter and the offset in bytes. A pointer that went through a phi has none.
        self._pointers: dict[str, tuple[str, str, Polynomial]] = {}
        for instruction in listing:
            if instruction.name in operations:
                self._expand(instruction.name)
            elif instruction.opcode == "getelementptr" and (step := re.fullmatch(_STEP, instruction.rest)):
                element, type_, start, index = step.groups()
                if start in self.parameters or start in self._pointers:
                    _, base, offset = self._pointers.get(start, (type_, start, {}))
                    offset = _sum(offset, self._polynomial(index), size_of(element))
                    self._pointers[instruction.name] = type_, base, offset
        self._emitted: dict[str, str] = {}
        self._count = 0

    def _polynomial(self, value: str) -> Polynomial:
        return self._polynomials.get(value, {(value,): 1}) if value[0] == "%" else _sum({}, {(): int(value)})

    def _expand(self, value: str) -> None:
        name, operands, _ = self._operations[value]
        if name in ("add", "sub", "mul") or (name == "shl" and operands[1].isdigit()):
            a, b = map(self._polynomial, operands)
            if name in ("mul", "shl"):
                result = _product(a, b if name == "mul" else {(): 2 ** min(32, int(operands[1]))})
            else:
                result = _sum(a, b, 1 if name == "add" else -1)
            if len(result) <= _MOST_TERMS and all(
                len(factors) <= _MOST_FACTORS and len(self._varying(factors)) <= 1 for factors in result
            ):
                self._polynomials[value] = result

    def _varying(self, factors: tuple[str, ...]) -> list[str]:
        return [factor for factor in factors if factor not in self.parameters]

    def accessed_by(self, instruction: Instruction) -> str | None:
        """The pointer through which it reads or writes, if that has such an offset."""
        if instruction.opcode in ("load", "store") or "Atomic" in (instruction.callee or ""):
            return next((use for use in instruction.uses if use in self._pointers), None)
        return None

    def factors(self, pointer: str) -> set[str]:
        return {factor for factors in self._pointers[pointer][2] for factor in factors}

    def start_block(self) -> None:
        """Results are shared within a block. The device's compiler shares them further, and hoists them."""
        self._emitted.clear()

    def rebuilt(self, pointer: str) -> tuple[list[Instruction], str]:
        """Instructions that make the same pointer from low halves, and its new name."""
        type_, base, offset = self._pointers[pointer]
        lines: list[str] = []

        def emit(text: str) -> str:
            if text not in self._emitted:
                self._count += 1
                self._emitted[text] = f"%address.{self._count}"
                lines.append(f"  {self._emitted[text]} = {text}\n")
            return self._emitted[text]

        def combined(opcode: str, values: list[str]) -> str:
            return functools.reduce(lambda a, b: emit(f"{opcode} i32 {a}, {b}"), values)

        constant = offset.get((), 0) if abs(offset.get((), 0)) < self._margin else 0
        scales = collections.defaultdict(list)  # for each varying factor, and for none
        for factors, coefficient in sorted(_sum(offset, {(): constant}, -1).items()):
            shared = [low(factor) for factor in factors if factor in self.parameters]
            scales["".join(self._varying(factors))].append(combined("mul", [*shared, low(coefficient)]))
        # Outer loops' values come first, so that their sum can leave the inner ones.
        terms = [
            combined("mul", [low(factor or 1), combined("add", scales[factor])])
            for factor in sorted(scales, key=lambda factor: self._order[factor] if factor else math.inf)
        ]
        wide = emit(f"sext i32 {combined('add', terms or ['0'])} to i64")
        made = emit(f"getelementptr i8, {type_} {base}, i64 {wide}")
        made = emit(f"getelementptr i8, {type_} {made}, i64 {constant}") if constant else made
        return parse("".join(lines)), made
