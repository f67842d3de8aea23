"""Static single assignment form, by the method of Cytron and others.

Numba's own pass goes through the whole function once for each variable.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks

from jitsycl.compiler.frontend.loops import Blocks, back_edges

#: A block's label, and a position among its statements.
Place = tuple[int, int]
_OPERANDS = {ir.Branch: "cond", ir.Return: "value", ir.Raise: "exception"}


def is_phi(statement: Any) -> bool:
    return (
        isinstance(statement, ir.Assign)
        and isinstance(statement.value, ir.Expr)
        and statement.value.op == "phi"
    )


def source_name(variable: ir.Var) -> str:
    """That of a temporary begins with `$`."""
    return str(variable.name.partition(".")[0])


def _mapped(node: Any, replace: Callable[[ir.Var], ir.Var]) -> Any:
    if isinstance(node, ir.Var):
        return replace(node)
    if isinstance(node, list | tuple):
        return type(node)(_mapped(part, replace) for part in node)
    if isinstance(node, ir.Expr):  # one that is an operand itself only says where a list was made
        parts = {name: part for name, part in node._kws.items() if not isinstance(part, ir.Expr)}  # noqa: SLF001
        node._kws.update({name: _mapped(part, replace) for name, part in parts.items()})  # noqa: SLF001
    return node


def replace_operands(statement: Any, replace: Callable[[ir.Var], ir.Var]) -> None:
    name = "value" if isinstance(statement, ir.Assign) else _OPERANDS.get(type(statement))
    if name is not None:
        setattr(statement, name, _mapped(getattr(statement, name), replace))


def operands(statement: Any) -> list[str]:
    found: list[str] = []

    def note(variable: ir.Var) -> ir.Var:
        found.append(variable.name)
        return variable

    replace_operands(statement, note)
    return found


def _place_phis(blocks: Blocks, graph: Any) -> None:
    assigned: dict[str, set[int]] = collections.defaultdict(set)
    crossing: set[str] = set()
    for label, block in blocks.items():
        for statement in block.body:
            crossing.update(name for name in operands(statement) if label not in assigned[name])
            if isinstance(statement, ir.Assign):
                assigned[statement.target.name].add(label)
    frontiers, phis = graph.dominance_frontier(), collections.defaultdict(list)
    for name in sorted(crossing):
        pending, placed = list(assigned[name]), set[int]()
        while pending:
            for label in frontiers[pending.pop()] - placed:
                placed.add(label)
                pending.append(label)
                loc = blocks[label].loc
                phis[label].append(ir.Assign(ir.Expr.phi(loc), ir.Var(blocks[label].scope, name, loc), loc))
    for label, statements in phis.items():
        blocks[label].body[:0] = statements


def _rename(blocks: Blocks, graph: Any) -> None:
    """A temporary that only copies a variable becomes that variable."""
    versions: dict[str, list[ir.Var]] = collections.defaultdict(list)
    phis = {
        label: [(statement.target.name, statement.value) for statement in filter(is_phi, block.body)]
        for label, block in blocks.items()
    }
    children, serial = graph.dominator_tree(), itertools.count()

    def current(variable: ir.Var) -> ir.Var:
        return versions[variable.name][-1] if versions[variable.name] else variable

    pending: list[int | list[str]] = [min(blocks)]
    while pending:
        label = pending.pop()
        if isinstance(label, list):  # what a block assigned, now that those which it dominates are done
            for name in label:
                versions[name].pop()
            continue
        block, assigned, kept = blocks[label], [], []
        for statement in block.body:
            if not is_phi(statement):
                replace_operands(statement, current)
            if isinstance(statement, ir.Assign):
                target = statement.target
                assigned.append(target.name)
                if target.is_temp and isinstance(statement.value, ir.Var):
                    versions[target.name].append(statement.value)
                    continue
                statement.target = ir.Var(block.scope, f"{target.name}.{next(serial)}", target.loc)
                versions[target.name].append(statement.target)
            kept.append(statement)
        block.body = kept
        for successor in set(block.terminator.get_targets()):
            for name, phi in phis[successor]:
                if versions[name]:
                    phi.incoming_values.append(versions[name][-1])
                    phi.incoming_blocks.append(label)
        pending += [assigned, *sorted(children[label], reverse=True)]


def _drop_unused_phis(blocks: Blocks) -> None:
    """A variable that nothing reads again may be of two kinds where paths meet."""
    statements = [statement for block in blocks.values() for statement in block.body]
    unused = {statement.target.name: statement for statement in filter(is_phi, statements)}
    pending = [name for statement in statements if not is_phi(statement) for name in operands(statement)]
    while pending:
        if (phi := unused.pop(pending.pop(), None)) is not None:
            pending += operands(phi)
    for block in blocks.values():
        block.body = [s for s in block.body if not (is_phi(s) and s.target.name in unused)]


class Function:
    """A function's blocks, in the source's order, with where each variable is assigned and read."""

    def __init__(self, function_ir: ir.FunctionIR, copied: set[int]) -> None:
        #: The offsets of instructions that stand more than once for one place in the source.
        self.copied = copied
        graph = compute_cfg_from_blocks(function_ir.blocks)
        self.ir, self.code = function_ir, function_ir.func_id.code
        self.scope: dict[str, Any] = function_ir.func_id.func.__globals__
        blocks = self.blocks = function_ir.blocks = {n: function_ir.blocks[n] for n in sorted(graph.nodes())}
        _place_phis(blocks, graph)
        _rename(blocks, graph)
        _drop_unused_phis(blocks)
        #: The last block of each loop, by its header.
        self.loops = {header: sources[-1] for header, sources in back_edges(blocks).items()}
        self.predecessors = {label: [earlier for earlier, _ in graph.predecessors(label)] for label in blocks}
        self.definitions: dict[str, Place] = {}
        self.uses: dict[str, list[Place]] = collections.defaultdict(list)
        for place, statement in self:
            if isinstance(statement, ir.Assign):
                self.definitions[statement.target.name] = place
            for name in operands(statement):
                self.uses[name].append(place)

    def __iter__(self) -> Iterator[tuple[Place, Any]]:
        for label, block in self.blocks.items():
            for index, statement in enumerate(block.body):
                yield (label, index), statement

    def __getitem__(self, place: Place) -> Any:
        return self.blocks[place[0]].body[place[1]]
