"""Reconciles barriers and group operations with work-items that fail or return ahead of them.

The front end marks failures, the kernel's end, the work-group's waits and the code for partial groups with
calls. Only a kernel in which part of a group may stay away pays for that code, or for `rendezvous`.
"""

from __future__ import annotations

import re
from typing import Any

from llvmlite import binding as llvm

from jitsycl.compiler.child import dialects, flow, passes, rendezvous
from jitsycl.compiler.child.listing import Instruction, Listing
from jitsycl.compiler.child.rendezvous import Cut
from jitsycl.compiler.child.uniformity import Uniformity

_PARTIAL = r"^ *(%\S+) = (call i1 @jitsycl\.partial\.(\w+)\(.*)$"
_MARKS = r"^ *(?:tail )?call void @jitsycl\.(?:meet|fail|leave)\(.*\n"
_STEP = "jitsycl.step.late"


def _dialect(job: dict[str, Any]) -> dialects.Dialect:
    return dialects.of(job["triple"], suspends=job["fuel_word"] is not None)


class _Kernel:
    """A function into which everything has been inlined, and where its items wait for each other."""

    def __init__(self, text: str, job: dict[str, Any]) -> None:
        self.listing = Listing(text, job["entry"] if job["fuel_word"] is None else _STEP)
        self._job, self._dialect = job, _dialect(job)
        patterns = {
            Cut.WORK_GROUP: self._dialect.work_group_wait,
            Cut.SUB_GROUP: self._dialect.sub_group_wait,
        }
        self._waits = {
            call: (label, kind)
            for label, block in self.listing.blocks.items()
            for call in block
            for kind, pattern in patterns.items()
            if call.opcode == "call" and re.search(pattern, call.rest)
        }
        self._graph = graph = {label: self.listing.successors(label) for label in self.listing.blocks}
        self._earlier = flow.reversed_graph(graph)
        blocks = self.listing.blocks.items()
        self._failing = {label for label, block in blocks if any(i.callee == "jitsycl.fail" for i in block)}
        returning = {label for label, block in blocks if block[-1].opcode == "ret"}
        ending = flow.reachable(self._earlier, returning, self._failing)
        #: An endless loop has no return, so there the waits stand in for one.
        self._ends = (returning | (self._waiting(*patterns) - ending)) - self._failing
        sound = flow.reachable(self._earlier, self._ends, self._failing)
        #: Without the paths to failures, which are not returns.
        self._sound = {a: [b for b in after if b in sound] for a, after in graph.items() if a in sound}

    def _waiting(self, *kinds: Cut) -> set[str]:
        return {label for label, kind in self._waits.values() if kind in kinds}

    def can_fail_before_a_barrier(self) -> bool:
        """Whether the work-group waits beyond any branch at which an item may turn towards a failure."""
        ahead = flow.reachable(self._earlier, self._waiting(Cut.WORK_GROUP))
        doomed = flow.reachable(self._earlier, self._failing) - set(self._sound)
        return any(doomed.intersection(after) and ahead.intersection(after) for after in self._graph.values())

    def left_behind(self, kind: Cut) -> set[str]:
        """Blocks with such a wait that part of its group may not reach."""
        waiting = self._waiting(kind)
        if not waiting:
            return set()
        extents = self._job[f"{kind.name.lower()}_extents"]
        found = Uniformity(
            self.listing, self._sound, self._ends, self._dialect, extents, kind == Cut.SUB_GROUP
        )
        return waiting & found.divergent_blocks

    def cuts(self, may_return: bool, can_fail: bool) -> dict[Instruction, Cut]:
        if may_return and not self._dialect.skips_ended_items:
            starts = self.left_behind(Cut.WORK_GROUP) | self.left_behind(Cut.SUB_GROUP)
            # Once some wait at the meeting, the others must not wait anywhere else.
            following = flow.reachable(self._graph, starts)
            return {
                call: kind for call, (label, kind) in self._waits.items() if can_fail or label in following
            }
        return {call: Cut.WORK_GROUP for call in self.listing if can_fail and call.callee == "jitsycl.meet"}


def _has_waits(text: str, job: dict[str, Any]) -> bool:
    dialect = _dialect(job)
    calls = re.sub(r"^declare .*|^define .*@jitsycl\.any\((?s:.*?)^}", "", text, flags=re.M)
    return re.search(f"{dialect.work_group_wait}|{dialect.sub_group_wait}", calls) is not None


def _inlined(text: str, machine: Any, *then: str) -> str:
    module = llvm.parse_assembly(text)
    for function in module.functions:
        if function.linkage == llvm.Linkage.internal:
            function.add_function_attribute("alwaysinline")
    passes.run(module, machine, "always_inliner", *then)
    # An earlier `Listing` gave such names to numbered values, and inlining may have brought new ones.
    return re.sub(r"(%|^)(n\d+)(?![-\w.$])", r"\1was.\2", str(module), flags=re.M)


def prepare(job: dict[str, Any], machine: Any) -> tuple[str, bool]:
    """The module to optimize, and whether part of a group may return ahead of the rest.

    That is asked now, while branches are as the source has them, so that unused code is not in LLVM's way.
    """
    text = job["llvm"]
    if not _has_waits(text, job):
        return text, False
    whole = re.sub(
        _PARTIAL,
        lambda at: f"  %mark.{at.start()} = {at[2]}\n  {at[1]} = or i1 false, false",
        text,
        flags=re.M,
    )
    kernel = _Kernel(_inlined(whole, machine, "sroa", "instruction_combine", "simplify_cfg"), job)
    partial = {kind.name.lower() for kind in (Cut.WORK_GROUP, Cut.SUB_GROUP) if kernel.left_behind(kind)}
    decided = re.sub(
        _PARTIAL, lambda at: f"  {at[1]} = or i1 false, {int(at[3] in partial)}", text, flags=re.M
    )
    return decided, bool(partial)


def resolve(text: str, machine: Any, job: dict[str, Any], may_return: bool) -> Any:
    """The optimized module without its marks."""
    if job["fuel_word"] is None and (may_return or "@jitsycl.fail(" in text) and _has_waits(text, job):
        kernel = _Kernel(_inlined(text, machine), job)
        can_fail = kernel.can_fail_before_a_barrier()
        if cuts := kernel.cuts(may_return, can_fail):
            returns_exit = may_return and _dialect(job).skips_ended_items
            text = rendezvous.rewritten(kernel.listing, cuts, can_fail, returns_exit, machine, job["entry"])
    module = llvm.parse_assembly(re.sub(_MARKS, "", text, flags=re.M))
    for function in module.functions:
        if function.name == "jitsycl.any":
            function.linkage = "internal"
    return module
