"""Gathers statements into kernels, and adds the temporaries that their order needs.

Two statements share a kernel if they have one domain, and wherever one writes what the other uses, both
mean the same element at each point. One work-item then does both, in the order of the trace.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from jitsycl.fusion import geometry
from jitsycl.fusion import instructions as op
from jitsycl.fusion.geometry import Geometry, Machine
from jitsycl.fusion.graph import Access, Graph, Node, Statement, nodes_under, reads_under, spread
from jitsycl.lang.dtypes import Shape

#: These take about a cycle. Any other function counts as `_SLOW` of them, and so does a gather.
_QUICK = frozenset(
    getattr(np, name)
    for name in """
        add subtract multiply negative positive absolute square minimum maximum where less less_equal greater
        greater_equal equal not_equal logical_and logical_or logical_not bitwise_and bitwise_or bitwise_xor
        invert left_shift right_shift conjugate real imag divide sqrt
    """.split()
) | {None}
_SLOW, _LOAD = 12, 4
#: What a temporary costs in those terms: a store, and a load.
_SPILL = 16


@dataclasses.dataclass
class Batch:
    """The statements of one kernel. Each phase is a pass over a row, and can use the totals before it."""

    machine: Machine
    phases: list[list[Statement]]
    #: The loads that stand for such a total, with its reduction and its place among that one's targets.
    forwarded: dict[Node, tuple[Statement, int]] = dataclasses.field(default_factory=dict)
    #: Whether it combines the partial results of the kernel before it.
    is_final: bool = False

    @functools.cached_property
    def statements(self) -> list[Statement]:
        return [statement for phase in self.phases for statement in phase]

    @functools.cached_property
    def reductions(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.kind == op.REDUCE]

    @property
    def shape(self) -> Shape:
        return self.phases[0][0].shape

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return nodes_under(
            arg for statement in self.statements for arg in (*statement.args, *statement.starts)
        )

    @functools.cached_property
    def operands(self) -> dict[Access | Node, Shape]:
        """All that steps along the axes, with its steps. The first is the one whose order matters most."""
        shape, found = self.shape, dict[Access | Node, Shape]()
        for statement in self.statements:
            if statement.kind in (op.STORE, op.DEFINE):
                found[statement.targets[0]] = statement.targets[0].over(shape)
        for node in sorted(self.nodes, key=lambda node: node.shape != shape):
            if node.kind == op.POSITION:
                found[node] = spread(node.shape, node.detail, shape)
            elif node.kind == op.LOAD and node not in self.forwarded:
                found[node.detail] = node.detail.over(shape)
        for statement in self.reductions:
            found |= {target: target.over(shape) for target in statement.targets}
        return found

    @functools.cached_property
    def geometry(self) -> Geometry:
        totals = [target for statement in self.reductions for target in statement.targets]
        # One element is a case of many, and so needs no other kernel.
        lone = tuple(int(bool(each.shape) and each not in totals) for each in self.operands)
        reduced = self.reductions[0].axes if self.reductions else ()
        steps = list(self.operands.values()) or [(0,) * len(self.shape)]
        axes = geometry.simplified(self.shape, reduced, steps, lone)
        return (
            geometry.for_reduction(axes, self.machine, self.is_final) if self.reductions else Geometry(axes)
        )

    @property
    def has_one_result(self) -> bool:
        return self.geometry.size(False) == 1


def _uses(statement: Statement) -> Iterator[tuple[Access, bool, Node | None]]:
    """Each access, whether its element follows from the point of the domain, and its node if it is a read."""
    for target in statement.targets:
        yield target, statement.kind != op.SCATTER, None
    for node in reads_under(statement.args):
        yield node.detail, node.kind == op.LOAD, node


def _joined(graph: Graph, batch: Batch, new: Statement) -> Batch | None:
    kinds = {new.kind, *(statement.kind for statement in batch.statements)}
    if new.shape != batch.shape or {op.SCATTER, op.REDUCE} <= kinds:
        return None
    if new.kind == op.REDUCE and batch.reductions and new.axes != batch.reductions[0].axes:
        return None
    forwarded, starts_phase, uses = dict(batch.forwarded), False, list(_uses(new))
    for old in batch.statements:
        for theirs, is_their_direct, their_read in _uses(old):
            for ours, is_direct, read in uses:
                if (read and their_read) or not graph.overlap(ours, theirs):
                    continue
                if not (is_direct and is_their_direct and graph.coincide(ours, theirs, new.shape)):
                    return None
                if old.kind == op.REDUCE and not their_read:
                    if not read:
                        return None
                    forwarded[read] = old, old.targets.index(theirs)
                    starts_phase |= old in batch.phases[-1]
    phases = [*batch.phases, [new]] if starts_phase else [*batch.phases[:-1], [*batch.phases[-1], new]]
    joined = Batch(batch.machine, phases, forwarded)
    return None if forwarded and (joined.geometry.parts > 1 or joined.has_one_result) else joined


def _gathered(graph: Graph, machine: Machine) -> list[Batch]:
    batches: list[Batch] = []
    for statement in graph.statements:
        if batches and (joined := _joined(graph, batches[-1], statement)):
            batches[-1] = joined
        else:
            batches.append(Batch(machine, [[statement]]))
    return batches


def _overwritten_by_itself(graph: Graph, statement: Statement) -> Node | None:
    """An operand that other items would change while it is read. NumPy reads it all first."""
    target = statement.targets[0]
    for arg in statement.args:
        for read in reads_under([arg]):
            is_direct = read.kind == op.LOAD and statement.kind != op.SCATTER
            if graph.overlap(read.detail, target):
                if not (is_direct and graph.coincide(read.detail, target, statement.shape)):
                    return arg
    return None


def _stale(graph: Graph, batches: list[Batch]) -> Node | None:
    """A value that a statement needs, whose operand an earlier pass has by then overwritten."""
    earlier: list[Statement] = []
    for phase in (phase for batch in batches for phase in batch.phases):
        nodes = nodes_under(arg for statement in phase for arg in statement.args)
        for write in earlier:
            for node in reversed([node for node in nodes if node.position < write.position]):
                if any(graph.overlap(read.detail, write.targets[0]) for read in reads_under([node])):
                    return node
        earlier += phase
    return None


def _cost(node: Node) -> int:
    def own(each: Node) -> int:
        if each.kind == op.APPLY:
            return 1 if each.detail.function in _QUICK else _SLOW
        return _SLOW if each.kind == op.GATHER else _LOAD * (each.kind == op.LOAD)

    return sum(own(each) for each in nodes_under([node]) if each.shape == node.shape)


def _repeated(batches: list[Batch]) -> Node | None:
    """A value that is cheaper to keep than to compute in several kernels, or at each point of a broadcast."""
    users = collections.Counter(node for batch in batches for node in batch.nodes)
    for batch in batches:
        for node in reversed(batch.nodes):
            is_spread = len(node.shape) < len(batch.shape)
            if node.args and node.shape and (users[node] > 1 or is_spread) and _cost(node) >= _SPILL:
                return node
    return None


def batches_of(graph: Graph, machine: Machine) -> list[Batch]:
    for store in graph.statements:
        (target, *_), value = store.targets, store.args[0]
        is_whole = store.kind == op.DEFINE and (value.shape, value.dtype) == (target.shape, target.dtype)
        if is_whole and value.args and value.shape:
            if not any(graph.overlap(target, s.targets[0]) for s in graph.statements if s is not store):
                graph.read_back(store)
    for statement in list(graph.statements):
        while operand := _overwritten_by_itself(graph, statement):
            graph.spill(operand)
    kept: set[Node] = set()
    while True:
        batches = _gathered(graph, machine)
        node = _stale(graph, batches)
        if node is None and ((node := _repeated(batches)) is None or node in kept):
            return batches
        kept.add(node)
        graph.spill(node)
