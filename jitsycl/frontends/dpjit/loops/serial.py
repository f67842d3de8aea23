"""Runs an ordinary loop over single elements as a kernel of one work-item."""

from __future__ import annotations

import ast
import copy
import math
from typing import Any, NamedTuple

from jitsycl.abi.source import is_prange
from jitsycl.frontends.dpjit.call import Call
from jitsycl.frontends.dpjit.deferred import plain
from jitsycl.frontends.dpjit.loops.accesses import Accesses, Use
from jitsycl.frontends.dpjit.loops.aliases import Aliases, still_hold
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
    """The kernel says which `return` or `raise` it reached, and Python then runs that one."""

    def __init__(self) -> None:
        self._count = 0

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_Return(self, node: ast.stmt) -> Any:
        self._count += 1
        return names.statements(f"_exit = {self._count}\nbreak", node)

    def visit_For(self, node: ast.For | ast.While) -> Any:
        before = self._count
        self.generic_visit(node)
        return [node, *names.statements("if _exit: break", node)] if self._count > before else node

    visit_Raise, visit_While = visit_Return, visit_For


def _plan(scope: Scope, aliases: Aliases) -> _Plan | None:
    loop, rows = scope.loop, set()
    accesses = Accesses(aliases, loop.statements).all
    places = [
        access.place for access in accesses if access.use is not Use.NAME and not access.place.is_guessed
    ]
    for place in places:
        index = list(place.parts)
        while index and ast.unparse(index[-1]) in (":", "..."):
            index.pop()
        if any(isinstance(part, ast.Slice) for part in index) or not place.is_direct:
            return None
        if aliases.is_view(place):
            rows.add((place.array, len(index)))
    calls = [node for node in names.walk(aliases.statements) if isinstance(node, ast.Call)]
    sizes = [call.args[0] for call in calls if call.args and names.called_name(call) in MAKING]
    callees = [aliases.find(path) for call in calls for path in aliases.paths(call.func)]
    if not any(place.parts for place in places) or names.readings(sizes) or any(map(is_prange, callees)):
        return None
    if any(scope.roles[name] == Role.UNBOUND and name not in loop.assigned for name in loop.inputs):
        return None
    # A Python float among the results makes the kernel keep such floats as float64.
    floats = [name for name in loop.inputs if name in loop.assigned and type(scope.values[name]) is float]
    body, results = copy.deepcopy(loop.statements), list(dict.fromkeys([*loop.outputs, *floats]))
    if loop.returns:
        text = "_exit = 0\nfor _once in range(1): B"
        body, results = names.statements(text, loop.node, B=_Returns().visit(body[0])), [*results, "_exit"]
    body += stored_results(results, "()", loop.node)
    return _Plan(LoopKernel(scope, [], body, results, {}, check=True), rows)


def run(call: Call, loop: Loop, local: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any] | None:
    """The variables that it assigned, or None if Python has to run it."""
    scope = Scope(call, loop, local, shared)
    plan, assumed = loop.plans.get(key := scope.key, (None, None))
    if assumed is None or not still_hold(assumed, scope):
        aliases = Aliases(scope, loop.statements)
        plan, _ = loop.plans[key] = _plan(scope, aliases), aliases.assumed
    if plan is None:
        return None
    if any(math.prod(scope.find(name).shape[count:]) > _SHORT_ROW for name, count in plan.rows):
        return None
    args, values = [scope.argument(scope.values[name]) for name in plan.kernel.parameters], list[Any]()

    def make_results(types: Any) -> list[Any]:
        values.extend(each.marked(call.empty((), each.dtype)) for each in types)
        return values

    try:
        if loop.is_guarded:
            raise NotAKernel("a kernel's error would come too late for the statement that is to catch it")
        plan.kernel.launch(call, (1,), args, make_results)
    except NotAKernel as problem:
        call.warn(
            f"this loop cannot be a kernel, so Python runs it, an element at a time: {problem}", loop.where
        )
        return None
    call.changes += 1
    call.note("one item", loop.name, plan.kernel.lines, plan.kernel.source)
    return dict(zip(loop.outputs, values, strict=False)) | {"_exit": plain(values[-1]) if loop.returns else 0}
