"""What `explain` gives."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple


class Step(NamedTuple):
    """One kernel, or one other piece of work, with the lines that it came from."""

    #: "fused", "prange" or "one item" for a kernel that was written for it. Otherwise "kernel", "algorithm",
    #: "call", "library" or "Python".
    kind: str
    #: A kernel's is the one that profiles show. For "Python" it is the reason.
    name: str
    #: The number and the text of each.
    lines: tuple[tuple[int, str], ...]
    #: How often it ran.
    runs: int
    #: The Python of a kernel that was written for it.
    source: str


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """Which lines of a `dpjit` function became which kernels, in one call.

    Attributes:
        function: The function's name.
        steps: In the order in which each first ran. A step has `kind`, `name`, `lines`, `runs` and `source`.
    """

    function: str
    steps: list[Step]

    def __repr__(self) -> str:
        shown = [f"dpjit function {self.function}" + ": no work for the device" * (not self.steps)]
        for step in self.steps:
            shown.append(f"{step.kind}: {step.name}" + f", {step.runs} times" * (step.runs > 1))
            shown += [f"  {number:>4}  {text.strip()}" for number, text in step.lines]
        return "\n".join(shown)
