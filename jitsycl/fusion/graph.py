"""A trace's instructions as statements over trees of nodes, which the planner can rearrange."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitsycl.fusion import instructions as op
from jitsycl.fusion.instructions import Function, Instruction
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.memory.layout import contiguous_strides
from jitsycl.runtime.view import View

#: Steps of NumPy's search for a common element. If it needs more, the arrays count as overlapping.
_MAX_WORK = 10_000
#: Sorts as a trace runs. What the planner adds goes between its instructions.
Position = tuple[int, ...]


def spread(shape: Shape, steps: Shape, domain: Shape) -> Shape:
    """The steps along each axis of `domain`, which are 0 where it is broadcast."""
    own = (step * (size > 1) for size, step in zip(shape, steps, strict=True))
    return (*[0] * (len(domain) - len(shape)), *own)


class Access(NamedTuple):
    """An array, as a statement sees it. Its steps count elements."""

    array: int
    dtype: np.dtype
    shape: Shape
    steps: Shape

    def over(self, domain: Shape) -> Shape:
        return spread(self.shape, self.steps, domain)


@dataclasses.dataclass(eq=False)
class Node:
    kind: str
    position: Position
    shape: Shape
    dtype: np.dtype
    #: An access, a scalar's number, steps, a loop or an error.
    detail: Any
    args: list[Node] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False)
class Statement:
    kind: str
    position: Position
    #: The domain, over which it runs. A reduction's targets have it with 1 for each of its `axes`.
    shape: Shape
    targets: list[Access]
    args: list[Node]
    function: Function | None = None
    axes: tuple[int, ...] = ()
    starts: Sequence[Node] = ()


def nodes_under(roots: Iterable[Node]) -> list[Node]:
    """Each once, in the order of the trace."""
    found, waiting = set[Node](), list(roots)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.args
    return sorted(found, key=lambda node: node.position)


def reads_under(roots: Iterable[Node]) -> list[Node]:
    return [node for node in nodes_under(roots) if node.kind in (op.LOAD, op.GATHER)]


class Graph:
    def __init__(self, code: Sequence[Instruction], views: Sequence[View]) -> None:
        self._layouts = [view.as_numpy() for view in views]
        self._addresses = [view.address for view in views]
        self._accesses = [
            Access(n, view.dtype, view.shape, view.layout.values[len(view.shape) :])
            for n, view in enumerate(views)
        ]
        #: The shapes and dtypes of the arrays that the plan allocates. They are numbered after the trace's.
        self.temporaries: list[tuple[Shape, np.dtype]] = []
        self.statements: list[Statement] = []
        self._serial, self._scalars = itertools.count(), itertools.count()
        self._nodes: dict[int, Node] = {}
        for slot, instruction in enumerate(code):
            self._add(slot, *instruction)
        self.statements.sort(key=lambda statement: statement.position)

    def _add(self, slot: int, kind: str, first: Any, *rest: Any) -> None:
        nodes, accesses, at = self._nodes, self._accesses, (slot,)
        if kind == op.LOAD:
            nodes[slot] = Node(kind, at, accesses[first].shape, accesses[first].dtype, accesses[first])
        elif kind == op.SCALAR:
            nodes[slot] = Node(kind, at, (), first, next(self._scalars))
        elif kind == op.POSITION:
            nodes[slot] = Node(kind, at, first, np.dtype("i8"), rest[0])
        elif kind in (op.APPLY, op.GATHER, op.REQUIRE):
            args, detail = [nodes[n] for n in rest], accesses[first] if kind == op.GATHER else first
            dtype = first.result if kind == op.APPLY else (detail if kind == op.GATHER else args[1]).dtype
            nodes[slot] = Node(kind, at, np.broadcast_shapes(*(a.shape for a in args)), dtype, detail, args)
        elif kind in (op.STORE, op.DEFINE):
            target, value = accesses[first], nodes[rest[0]]
            where = self.after(value.position) if kind == op.DEFINE else at
            self.statements.append(Statement(kind, where, target.shape, [target], [value]))
        elif kind == op.SCATTER:
            update, shape, *slots = rest
            args = [nodes[n] for n in slots]
            self.statements.append(Statement(kind, at, shape, [accesses[first]], args, update))
        else:
            combine, shape, axes, slots, starts = rest
            targets, args = [accesses[n] for n in first], [nodes[n] for n in slots]
            self.statements.append(
                Statement(kind, at, shape, targets, args, combine, axes, [nodes[n] for n in starts])
            )

    def after(self, position: Position) -> Position:
        return (*position, next(self._serial))

    def temporary(self, shape: Shape, dtype: np.dtype) -> Access:
        self.temporaries.append((shape, dtype))
        number = len(self._layouts) + len(self.temporaries) - 1
        return Access(number, dtype, shape, contiguous_strides(shape, 1))

    def overlap(self, first: Access, second: Access) -> bool:
        if first.array == second.array or max(first.array, second.array) >= len(self._layouts):
            return first.array == second.array
        try:
            return np.shares_memory(self._layouts[first.array], self._layouts[second.array], _MAX_WORK)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def coincide(self, first: Access, second: Access, domain: Shape) -> bool:
        """Whether two that overlap are the same element at each point of `domain`."""
        return (
            (first.array == second.array or self._addresses[first.array] == self._addresses[second.array])
            and first.dtype == second.dtype
            and first.over(domain) == second.over(domain)
        )

    def read_back(self, store: Statement) -> None:
        """Make later statements load what `store` wrote, and not compute it again."""
        (node,), (target,) = store.args, store.targets
        load = Node(op.LOAD, self.after(store.position), node.shape, node.dtype, target)
        later = [other for other in self.statements if other.position > store.position]
        users: list[Statement | Node] = [*later, *nodes_under(a for other in later for a in other.args)]
        for user in users:
            user.args = [load if arg is node else arg for arg in user.args]

    def spill(self, node: Node) -> None:
        """Keep it in a temporary from the moment that it is known."""
        target = self.temporary(node.shape, node.dtype)
        store = Statement(op.DEFINE, self.after(node.position), node.shape, [target], [node])
        self.statements = sorted([*self.statements, store], key=lambda statement: statement.position)
        self.read_back(store)
