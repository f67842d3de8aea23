"""Lists where a loop's body reads and writes the arrays that all of its iterations share."""

from __future__ import annotations

import ast
import enum
from typing import Any, NamedTuple

from jitsycl.frontends.dpjit.loops.aliases import Aliases, Place
from jitsycl.frontends.dpjit.loops.inlining import row_of
from jitsycl.frontends.dpjit.syntax import names
from jitsycl.frontends.dpjit.syntax.updates import Update, update_of

_ITERATING = frozenset("enumerate reversed zip".split())
_HOLDING = ast.NamedExpr, ast.Starred, ast.Tuple
_JUMPS = ast.Break, ast.Continue, ast.Raise, ast.Return


class Use(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()
    #: As in `row = a[i]`, which reads nothing yet.
    NAME = enum.auto()
    #: A view is given to a function whose source we cannot follow.
    PASS = enum.auto()


class Context(NamedTuple):
    #: The tests and the loops that a statement lies under.
    conditions: tuple[ast.expr, ...] = ()
    loops: tuple[ast.For, ...] = ()
    #: The function that the body calls, if it lies in one.
    helper: str | None = None

    def given(self, test: ast.expr, holds: bool = True) -> Context:
        return self._replace(conditions=(*self.conditions, test if holds else ast.UnaryOp(ast.Not(), test)))


class Access(NamedTuple):
    place: Place
    node: Any
    use: Use
    update: Update | None
    context: Context
    #: Whether the expression can be nothing else.
    is_certain: bool

    @property
    def is_write(self) -> bool:
        return self.use is Use.WRITE


def _jump(node: ast.stmt) -> ast.expr | None:
    """The test under which it passes over the statements after it."""
    if not isinstance(node, ast.If):
        return ast.Constant(True) if isinstance(node, _JUMPS) else None
    branches = (node.test, node.body), (ast.UnaryOp(ast.Not(), node.test), node.orelse)
    ways: list[ast.expr] = [
        ast.BoolOp(ast.And(), [test, inner]) for test, body in branches for inner in map(_jump, body) if inner
    ]
    return ast.BoolOp(ast.Or(), ways) if ways else None


class Accesses:
    def __init__(self, aliases: Aliases, body: list[ast.stmt]) -> None:
        self._aliases, self._entered = aliases, set[ast.AST]()
        self.all: list[Access] = []
        self._block(body, Context())

    def _add(self, node: Any, use: Use, context: Context, update: Update | None = None) -> bool:
        is_indexed = isinstance(node, ast.Subscript)
        found = [place for place in self._aliases.places(node) if is_indexed or not place.is_guessed]
        for place in found:
            used = use if use is Use.WRITE or self._aliases.is_view(place) else Use.READ
            is_certain = len(found) == 1 and place.is_certain and not place.is_guessed
            self.all.append(Access(place, node, used, update, context, is_certain))
        if found:
            while isinstance(node, ast.Subscript | ast.Attribute):
                self._visit(getattr(node, "slice", None), context)
                node = node.value
            self._within(node, context, Use.NAME)
        return bool(found)

    def _iterated(self, node: Any, context: Context) -> None:
        if names.called_name(node) in _ITERATING:
            for arg in node.args:
                self._iterated(arg, context)
        elif not self._add(row_of(node), Use.NAME, context):
            self._visit(node, context, Use.NAME)

    def _call(self, node: ast.Call, context: Context, use: Use) -> None:
        inlined, name = self._aliases.inlined.get(node), names.called_name(node) or ""
        if inlined:
            use = Use.NAME
        elif not self._aliases.is_of_a_library(node):
            use = Use.PASS
        else:
            is_viewed = use is Use.NAME and self._aliases.places(node)
            use = Use.NAME if is_viewed or name in names.METADATA or name.endswith("_like") else Use.READ
        is_changed = name in ("fill", "sort") and not inlined
        self._visit(getattr(node.func, "value", None), context, Use.WRITE if is_changed else use)
        for arg in node.args:
            self._visit(arg, context, use)
        for keyword in node.keywords:
            self._visit(keyword.value, context, Use.WRITE if keyword.arg == "out" and not inlined else use)
        if inlined and node not in self._entered:  # an argument comes again, where the parameter gets it
            self._entered.add(node)
            self._block(inlined.body, context._replace(helper=inlined.name))

    def _within(self, node: Any, context: Context, use: Use) -> None:
        match node:
            case ast.Call():
                self._call(node, context, use)
            case ast.IfExp(test, first, second):
                self._visit(test, context)
                self._visit(first, context.given(test), use)
                self._visit(second, context.given(test, False), use)
            case ast.BoolOp(operator, values):
                for value in values:
                    self._visit(value, context)
                    context = context.given(value, isinstance(operator, ast.And))
            case ast.Assign(targets, value):
                is_paired = isinstance(targets[0], ast.Tuple) and isinstance(value, ast.Tuple)
                bound = targets[0].elts if is_paired else targets  # type: ignore[attr-defined]
                is_naming = all(isinstance(target, ast.Name) for target in bound)
                self._visit(value, context, Use.NAME if is_naming else Use.READ)
                for target in targets:
                    self._visit(target, context)
            case ast.Return(value) | ast.Expr(value) | ast.AnnAssign(ast.Name(), _, value):
                self._visit(value, context, Use.NAME)
            case _:
                for child in ast.iter_child_nodes(node):
                    is_joined = isinstance(node, ast.BinOp) and isinstance(child, ast.Tuple)
                    self._visit(child, context, use if is_joined or isinstance(node, _HOLDING) else Use.READ)

    def _visit(self, node: Any, context: Context, use: Use = Use.READ) -> None:
        if node is None or isinstance(node, names.SCOPES) or names.called_name(node) == "len":
            return
        if isinstance(node, ast.Attribute) and node.attr in names.METADATA:
            return
        if isinstance(getattr(node, "ctx", None), ast.Store):
            if isinstance(node, ast.Name):
                return
            use = Use.WRITE
        if isinstance(node, ast.IfExp) or not (isinstance(node, ast.expr) and self._add(node, use, context)):
            self._within(node, context, use)

    def _block(self, body: list[Any], context: Context) -> None:
        for node in body:
            update = update_of(node)
            is_rebound = update and update.rebinds and not self._aliases.is_shared(update.target.id)
            if update and not is_rebound and self._add(update.target, Use.WRITE, context, update):
                for part in update.value, *update.conditions:
                    self._visit(part, context)
            elif isinstance(node, ast.If | ast.While):
                self._visit(node.test, context)
                self._block(node.body, context.given(node.test))
                self._block(node.orelse, context.given(node.test, False))
            elif isinstance(node, ast.For):
                self._iterated(node.iter, context)
                self._block(node.body, context._replace(loops=(*context.loops, node)))
                self._block(node.orelse, context)
            elif isinstance(node, ast.Match):
                self._visit(node.subject, context)
                for case in node.cases:  # nothing can work this test out
                    self._block(case.body, context.given(row_of(node.subject)))
            else:
                self._visit(node, context)
            if (test := _jump(node)) is not None:
                context = context.given(test, False)
