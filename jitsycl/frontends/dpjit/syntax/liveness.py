"""Finds the variables whose values may still be read. A named temporary that is dead needs no memory."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from jitsycl.frontends.dpjit.syntax import names, updates

Live = frozenset[str]
NOTHING = Live()


class _Jumps(NamedTuple):
    """What is live where each kind of jump arrives."""

    on_break: Live = NOTHING
    on_continue: Live = NOTHING
    on_error: Live = NOTHING


def _read(*nodes: ast.AST | None) -> Live:
    return Live(names.readings(filter(None, nodes)))


def _surely_bound(nodes: Iterable[ast.AST]) -> Live:
    """`:=` may be skipped."""
    nodes = list(nodes)
    unsure = {node.target.id for node in names.walk(nodes) if isinstance(node, ast.NamedExpr)}
    return Live(names.bindings(nodes)) - unsure


class Liveness:
    def __init__(
        self, body: list[ast.stmt], is_parallel: Callable[[ast.AST], bool] = lambda _: False
    ) -> None:
        self._is_parallel = is_parallel
        self.before: dict[ast.stmt, Live] = {}
        self.after: dict[ast.stmt, Live] = {}
        #: Once the test of an `if` or a `while` is known.
        self.after_test: dict[ast.stmt, Live] = {}
        self.at_start = self._block(body, NOTHING, _Jumps())

    def _block(self, body: list[ast.stmt], live: Live, jumps: _Jumps) -> Live:
        for statement in reversed(body):
            self.after[statement] = live = live | jumps.on_error
            self.before[statement] = live = self._statement(statement, live, jumps) | jumps.on_error
        return live

    def _loop(self, node: Any, live: Live, jumps: _Jumps) -> Live:
        leaving, is_for = self._block(node.orelse, live, jumps), isinstance(node, ast.For)
        bound = _surely_bound([node.target]) if is_for else NOTHING
        if self._is_parallel(node):  # each iteration has its own, or the loop is refused
            bound |= set(names.bindings(node.body)) - set(updates.folded_names(node.body))
        head, last = leaving, None
        while head != last:
            last, entry = head, self._block(node.body, head, jumps._replace(on_break=live, on_continue=head))
            self.after_test[node] = leaving | entry
            head |= (entry - bound) | _read(node.target if is_for else node.test)
        return head | _read(node.iter if is_for else None)

    def _try(self, node: Any, live: Live, jumps: _Jumps) -> Live:
        final = self._block(node.finalbody, live | jumps.on_break | jumps.on_continue, jumps)
        inner = jumps._replace(on_error=jumps.on_error | (final if node.finalbody else NOTHING))
        handlers = [self._block(each.body, live, inner) | _read(each.type) for each in node.handlers]
        guarded = inner._replace(on_error=inner.on_error.union(*handlers))
        return self._block(node.body, self._block(node.orelse, live, inner), guarded)

    def _statement(self, node: ast.stmt, live: Live, jumps: _Jumps) -> Live:
        match node:
            case ast.For() | ast.While():
                return self._loop(node, live, jumps)
            case ast.If():
                either = self._block(node.body, live, jumps) | self._block(node.orelse, live, jumps)
                self.after_test[node] = either
                return either | _read(node.test)
            case ast.Try() | ast.TryStar():
                return self._try(node, live, jumps)
            case ast.With():  # it may swallow an error
                inner = jumps._replace(on_error=jumps.on_error | live)
                return self._block(node.body, live, inner) - _surely_bound(node.items) | _read(*node.items)
            case ast.Match():
                cases = [
                    (self._block(c.body, live, jumps) | _read(c.guard)) - _surely_bound([c.pattern])
                    | _read(c.pattern)
                    for c in node.cases
                ]
                return live.union(_read(node.subject), *cases)
            case ast.Break():
                return jumps.on_break
            case ast.Continue():
                return jumps.on_continue
            case ast.Return() | ast.Raise():
                self.after[node] = jumps.on_error
                return _read(node)
            case ast.AnnAssign(value=None):
                return live
        return live - _surely_bound([node]) | _read(node)
