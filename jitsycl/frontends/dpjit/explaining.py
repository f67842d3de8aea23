"""A call that notes what it launches, and which line each instruction came from."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

from jitsycl.frontends.dpjit.declared import Declared
from jitsycl.frontends.dpjit.explanation import Step
from jitsycl.frontends.dpjit.runtime import Runtime
from jitsycl.frontends.dpjit.syntax import source as sources
from jitsycl.fusion import instructions as op
from jitsycl.fusion.plans import Plan
from jitsycl.fusion.trace import caller

Line = tuple[str, int]


class _Code(list[op.Instruction]):
    def __init__(self) -> None:
        self.lines: list[Line | None] = []

    def append(self, instruction: op.Instruction) -> None:
        super().append(instruction)
        self.lines.append(None if instruction[0] == op.DEFINE else caller())  # which any later line may cause


class Explaining(Runtime):
    code: _Code

    def __init__(self, function: Declared, arguments: Sequence[object]) -> None:
        self._counts = collections.Counter[tuple[str, str, tuple[Line, ...], str]]()
        super().__init__(function, arguments)

    def _clear(self) -> None:
        super()._clear()
        self.code = _Code()

    def _run(self, plan: Plan) -> None:
        for step in plan.steps:
            lines = [line for slot in step.slots if (line := self.code.lines[slot])]
            self.note("fused", str(step.written.kernel.__name__), lines, step.written.source)
        super()._run(plan)

    def note(self, kind: str, name: str, lines: Iterable[Line] = (), source: str = "") -> None:
        self._counts[kind, name, tuple(sorted(set(lines)) or [caller()]), source] += 1

    def steps(self) -> list[Step]:
        return [
            Step(kind, name, tuple((line[1], sources.text_of(*line)) for line in lines), runs, source)
            for (kind, name, lines, source), runs in self._counts.items()
        ]
