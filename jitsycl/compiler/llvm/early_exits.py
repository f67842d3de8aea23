"""Reconciles barriers and group operations with work-items that fail or return ahead of them.

The front end marks failures, the kernel's end, the work-group's waits and the code for partial groups with
calls. Only a kernel in which part of a group may stay away pays for that code, or for `barrier_loop`.
"""

import re

from llvmlite import binding as llvm

from jitsycl.compiler.llvm import barrier_loop, flow, passes
from jitsycl.compiler.llvm.backend import Backend
from jitsycl.compiler.llvm.barrier_loop import Cut
from jitsycl.compiler.llvm.coroutine import STEP
from jitsycl.compiler.llvm.dialect import Dialect
from jitsycl.compiler.llvm.listing import Instruction, Listing
from jitsycl.compiler.llvm.uniformity import Uniformity

_PARTIAL = r"^ *(%\S+) = (call i1 @jitsycl\.partial\.(\w+)\(.*)$"
_MARKS = r"^ *(?:tail )?call void @jitsycl\.(?:converge|fail|leave)\(.*\n"


def _dialect(backend: Backend) -> Dialect:
    return backend.dialect.with_marks(suspends=backend.job.fuel_word is not None)


class _Kernel:
    """A function into which everything has been inlined, and where its items wait for each other."""

    def __init__(self, text: str, backend: Backend) -> None:
        self._job, self._dialect = backend.job, _dialect(backend)
        self.listing = Listing(text, self._job.entry if self._job.fuel_word is None else STEP)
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
        self._graph = graph = self.listing.graph()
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

    def _beside_failures(self) -> set[str]:
        """Where the others go on when an item turns towards a failure."""
        doomed = flow.reachable(self._earlier, self._failing) - set(self._sound)
        return {block for after in self._graph.values() if doomed.intersection(after) for block in after}

    def can_fail_before_a_barrier(self) -> bool:
        """Or before an operation of the work-group."""
        return bool(self._beside_failures() & flow.reachable(self._earlier, self._waiting(Cut.WORK_GROUP)))

    def may_be_partial(self, kind: Cut) -> bool:
        """Whether there is such a wait that part of its group may not reach."""
        waiting = self._waiting(kind)
        if not waiting:
            return False
        extents = self._job.sub_group_extents if kind == Cut.SUB_GROUP else self._job.work_group_extents
        found = Uniformity(
            self.listing, self._sound, self._ends, self._dialect, extents, kind == Cut.SUB_GROUP
        )
        return bool(waiting & found.divergent_blocks)

    def all_waits(self) -> dict[Instruction, Cut]:
        """Even those that all items reach: left in the `barrier_loop`, they hang Intel's CPU runtime."""
        return {call: kind for call, (_, kind) in self._waits.items()}

    def marks_against_failures(self) -> dict[Instruction, Cut]:
        """The work-group's marks, and new ones where a sub-group would wait for an item that has failed."""
        marks = {call: Cut.WORK_GROUP for call in self.listing if call.callee == "jitsycl.converge"}
        first = {
            label: found
            for label, block in self.listing.blocks.items()
            if (found := next((i for i in block if i in marks or i in self._waits), None))
        }
        exposed = self._beside_failures()
        exposed |= {b for a in flow.reachable(self._graph, exposed, first) for b in self._graph[a]}
        for label, wait in first.items():
            if label in exposed and wait not in marks and self._waits[wait][1] == Cut.SUB_GROUP:
                block, mark = self.listing.blocks[label], barrier_loop.mark()
                block.insert(block.index(wait), mark)
                marks[mark] = Cut.SUB_GROUP
        return marks


def _has_waits(text: str, backend: Backend) -> bool:
    dialect = _dialect(backend)
    calls = re.sub(r"^declare .*|^define .*@jitsycl\.any\((?s:.*?)^}", "", text, flags=re.M)
    return re.search(f"{dialect.work_group_wait}|{dialect.sub_group_wait}", calls) is not None


def _inlined(text: str, machine: llvm.TargetMachine, *then: str) -> str:
    module = llvm.parse_assembly(text)
    for function in module.functions:
        if function.linkage == llvm.Linkage.internal:
            function.add_function_attribute("alwaysinline")
    passes.run(module, machine, "always_inliner", *then)
    return str(module)


def prepare(backend: Backend) -> tuple[str, bool]:
    """The module to optimize, and whether part of a group may return ahead of the rest.

    That is asked now, while branches are as the source has them, so that unused code is not in LLVM's way.
    """
    text = backend.job.llvm
    if not _has_waits(text, backend):
        return text, False
    whole = re.sub(
        _PARTIAL,
        lambda at: f"  %mark.{at.start()} = {at[2]}\n  {at[1]} = or i1 false, false",
        text,
        flags=re.M,
    )
    kernel = _Kernel(_inlined(whole, backend.machine, "sroa", "instruction_combine", "simplify_cfg"), backend)
    partial = {kind.name.lower() for kind in (Cut.WORK_GROUP, Cut.SUB_GROUP) if kernel.may_be_partial(kind)}
    decided = re.sub(
        _PARTIAL, lambda at: f"  {at[1]} = or i1 false, {int(at[3] in partial)}", text, flags=re.M
    )
    return decided, bool(partial)


def resolve(text: str, backend: Backend, may_return: bool) -> tuple[llvm.ModuleRef, bool]:
    """The optimized module without its marks, and whether it has become a `barrier_loop`."""
    job, machine, cuts = backend.job, backend.machine, dict[Instruction, Cut]()
    if job.fuel_word is None and (may_return or "@jitsycl.fail(" in text) and _has_waits(text, backend):
        kernel = _Kernel(_inlined(text, machine), backend)
        can_fail, returns_exit = kernel.can_fail_before_a_barrier(), _dialect(backend).skips_ended_items
        if can_fail or (may_return and not returns_exit):
            cuts = kernel.marks_against_failures() if returns_exit else kernel.all_waits()
        if cuts:
            text = barrier_loop.rewritten(kernel.listing, cuts, can_fail, returns_exit, machine, job.entry)
    module = llvm.parse_assembly(re.sub(_MARKS, "", text, flags=re.M))
    for function in module.functions:
        if function.name == "jitsycl.any":
            function.linkage = "internal"
    return module, bool(cuts)
