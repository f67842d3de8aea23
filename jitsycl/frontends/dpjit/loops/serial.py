"""Runs an ordinary loop over single elements as a kernel of one work-item."""

from __future__ import annotations

import ast
import copy
import math
from typing import Any, NamedTuple

from jitsycl.frontends.dpjit.call import Call
from jitsycl.frontends.dpjit.deferred import plain
from jitsycl.frontends.dpjit.loops.accesses import Accesses
from jitsycl.frontends.dpjit.loops.dependences import NotAKernel
from jitsycl.frontends.dpjit.loops.launching import LoopKernel, stored_results
from jitsycl.frontends.dpjit.loops.scope import Role, Scope
from jitsycl.frontends.dpjit.syntax import names
from jitsycl.frontends.dpjit.syntax.loops import MAKING, Loop

#: A row of at most this many, such as a point in space, counts as a single element.
_SHORT_ROW = 4


class _Plan(NamedTuple):
    kernel: LoopKernel
    #: The arrays that it does not index fully, each with the number of axes that it does index.
    rows: set[tuple[str, int]]


class _Returns(ast.NodeTransformer):
    """The kernel says which `return` it reached, and Python then runs that one."""

    def __init__(self) -> None:
        self._count = 0

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        self._count += 1
        return names.statements(f"_exit = {self._count}\nbreak", node)

    def visit_For(self, node: ast.For | ast.While) -> Any:
        before = self._count
        self.generic_visit(node)
        return [node, *names.statements("if _exit: break", node)] if self._count > before else node

    visit_While = visit_For


def _plan(scope: Scope) -> _Plan | None:
    loop = scope.loop
    accesses, rows = Accesses(scope, loop.statements, follows_helpers=False), set()
    for place in (access.place for access in accesses.all):
        index = list(place.parts)
        while index and ast.unparse(index[-1]) in (":", "..."):
            index.pop()
        if any(isinstance(part, ast.Slice) for part in index) or not place.is_direct:
            return None
        if accesses.remaining(place) > 0:
            rows.add((place.array, len(index)))
    made = [node for node in names.walk(loop.statements) if names.called_name(node) in MAKING]
    if not any(access.place.parts for access in accesses.all) or names.readings(
        n.args[0] for n in made if n.args
    ):
        return None
    if any(scope.roles[name] == Role.UNBOUND and name not in loop.assigned for name in loop.inputs):
        return None
    body, results = copy.deepcopy(loop.statements), list(loop.outputs)
    if loop.returns:
        text = "_exit = 0\nfor _once in range(1): B"
        body, results = names.statements(text, loop.node, B=_Returns().visit(body[0])), [*results, "_exit"]
    body += stored_results(results, "()", loop.node)
    return _Plan(LoopKernel(scope, [], body, results, {}, check=True), rows)


def run(call: Call, loop: Loop, local: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any] | None:
    """The variables that it assigned, or None if Python has to run it."""
    scope = Scope(call, loop, local, shared)
    if (key := scope.key) not in loop.plans:
        loop.plans[key] = _plan(scope)
    if (plan := loop.plans[key]) is None:
        return None
    if any(math.prod(scope.find(name).shape[count:]) > _SHORT_ROW for name, count in plan.rows):
        return None
    args, values = [scope.argument(scope.values[name]) for name in plan.kernel.parameters], list[Any]()

    def make_results(types: Any) -> list[Any]:
        values.extend(each.marked(call.empty((), each.dtype)) for each in types)
        return values

    try:
        plan.kernel.launch(call, (1,), args, make_results)
    except NotAKernel as problem:
        call.warn(
            f"this loop cannot be a kernel, so Python runs it, an element at a time: {problem}", loop.where
        )
        return None
    call.changes += 1
    call.note("one item", loop.name, plan.kernel.lines, plan.kernel.source)
    return dict(zip(loop.outputs, values, strict=False)) | {"_exit": plain(values[-1]) if loop.returns else 0}
