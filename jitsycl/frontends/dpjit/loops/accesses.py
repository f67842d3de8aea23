"""Lists where a loop's body reads and writes the arrays that all of its iterations share."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from types import MethodType
from typing import Any, NamedTuple

from jitsycl.abi.source import is_of_host_library, python_function
from jitsycl.frontends.dpjit.loops.scope import Scope
from jitsycl.frontends.dpjit.syntax import names, source
from jitsycl.frontends.dpjit.syntax.updates import Update, update_of

#: Stands in an index for what cannot be compared, such as `.T`.
UNKNOWN = ast.Slice(ast.Constant("?"))
#: The index by which a `for` statement goes through an array.
_ROW = ast.Name("_row", ast.Load())
_VIEWS = frozenset("reshape ravel transpose view".split())
_ITERATING = frozenset("enumerate reversed zip".split())
_MAX_HELPERS = 64


class Place(NamedTuple):
    #: The array's name, or that of an object's attribute.
    array: str
    #: Of its index.
    parts: tuple[ast.expr, ...]
    #: Whether each part of the index is for the axis of its position, as it is not in `a[1:][i]`.
    is_direct: bool = True


class Access(NamedTuple):
    place: Place
    node: Any
    is_write: bool
    update: Update | None
    #: The tests that it lies under.
    conditions: tuple[ast.expr, ...]
    #: The function that the body calls, if it lies in one.
    helper: str | None


def parts_of(index: ast.expr) -> tuple[ast.expr, ...]:
    return tuple(index.elts) if isinstance(index, ast.Tuple) else (index,)


def keeps_an_axis(part: ast.expr) -> bool:
    return isinstance(part, ast.Slice) or (isinstance(part, ast.Constant) and type(part.value) is not int)


def _inlined(call: ast.Call, tree: Any, prefix: str) -> list[ast.stmt]:
    """A helper's body, with its parameters as variables that are assigned the arguments."""
    body = copy.deepcopy(tree.body if isinstance(tree.body, list) else [ast.Expr(tree.body)])
    parameters = names.parameters(tree)
    own = {*parameters, *names.bindings(body)}
    for node in names.walk(body, ()):
        if isinstance(node, ast.Name) and node.id in own:
            node.id = prefix + node.id
    pairs = [*zip(parameters, call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
    return [names.statements(f"{prefix}{name} = X", call, X=value)[0] for name, value in pairs if name] + body


class Accesses:
    def __init__(self, scope: Scope, body: list[ast.stmt], follows_helpers: bool) -> None:
        self._scope = scope
        self.blocks: list[tuple[str | None, list[ast.stmt]]] = [(None, body)]
        for _, block in self.blocks if follows_helpers else ():
            self.blocks += list(self._helpers(block))
        self.statements = [statement for _, block in self.blocks for statement in block]
        #: What each variable of the body is assigned, with None for anything but a whole expression.
        self.definitions: dict[str, list[ast.expr | None]] = {}
        self._define()
        self.all: list[Access] = []
        for self._helper, block in self.blocks:  # noqa: B020
            self._block(block, ())

    def _helpers(self, block: list[ast.stmt]) -> Iterator[tuple[str, list[ast.stmt]]]:
        for call in (node for node in names.walk(block) if isinstance(node, ast.Call)):
            name, tree = names.dotted(call.func), None
            if (inner := self._scope.loop.inner_functions.get(name or "")) is not None:
                tree = getattr(inner, "value", inner)
            elif name and callable(found := self._scope.find(name)):
                if isinstance(found, MethodType) and isinstance(call.func, ast.Attribute):
                    call, found = copy.copy(call), found.__func__
                    call.args = [call.func.value, *call.args]  # type: ignore[attr-defined]
                function = python_function(found)
                if function and not is_of_host_library(function) and "jitsycl." not in function.__module__:
                    tree = source.tree_of(function.__code__)
            if name and tree is not None and len(self.blocks) < _MAX_HELPERS:
                yield name, _inlined(call, tree, f"_{id(call)}_")

    def _define(self) -> None:
        whole: dict[ast.AST, ast.expr] = {}
        for node in names.walk(self.statements):
            match node:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    whole |= dict(zip(targets, values, strict=False))
                case ast.Assign(targets, value):
                    whole |= dict.fromkeys(targets, value)
                case ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value) if value:
                    whole[target] = value
                case ast.For(ast.Name() as target, iterated) if names.dotted(iterated):
                    whole[target] = ast.Subscript(iterated, _ROW, ast.Load())
                case ast.Name(name, ast.Store()) if not self._is_shared(name):
                    self.definitions.setdefault(name, []).append(whole.get(node))

    def _is_shared(self, name: str) -> bool:
        """As `total` is in `total += row`, if it is an array."""
        return name in self._scope.loop.folded and self._scope.ndim_of(name) is not None

    def _dotted(self, node: ast.expr) -> str | None:
        """Through variables that only rename something."""
        if isinstance(node, ast.Attribute):
            return (owner := self._dotted(node.value)) and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name):
            return None
        first, *others = self.definitions.get(node.id, [node])
        is_renaming = first is not None and not others and node.id not in names.readings([first])
        return node.id if first is node else self._dotted(first) if is_renaming else None  # type: ignore[arg-type]

    def remaining(self, place: Place) -> int:
        """How many axes it has."""
        picked = sum(not keeps_an_axis(part) for part in place.parts)
        return (self._scope.ndim_of(place.array) or 0) - picked

    def places(self, node: Any, seen: tuple[str, ...] = ()) -> list[Place]:
        """Where in a shared array it may be."""
        if (name := self._dotted(node)) is not None and self._scope.ndim_of(name) is not None:
            return [Place(name, ())]
        if isinstance(node, ast.Name) and node.id not in seen:
            values = filter(None, self.definitions.get(node.id, ()))
            found = [place for value in values for place in self.places(value, (*seen, node.id))]
            return [place for place in found if self.remaining(place) > 0]
        if isinstance(node, ast.IfExp):
            return self.places(node.body, seen) + self.places(node.orelse, seen)
        if isinstance(node, ast.Subscript):
            inner, parts = node.value, parts_of(node.slice)
        elif names.called_name(node) in _VIEWS and isinstance(node.func, ast.Attribute):
            inner, parts = node.func.value, (UNKNOWN,)
        elif isinstance(node, ast.Attribute) and node.attr not in names.METADATA:
            inner, parts = node.value, (UNKNOWN if node.attr == "T" else ast.Constant(node.attr),)
        else:
            return []
        return [
            Place(array, (*index, *parts), is_direct and not any(map(keeps_an_axis, index)))
            for array, index, is_direct in self.places(inner, seen)
        ]

    def _add(self, node: Any, is_write: bool, update: Update | None, conditions: Any) -> bool:
        found = self.places(node)
        self.all += [Access(place, node, is_write, update, conditions, self._helper) for place in found]
        while found and isinstance(node, ast.Subscript | ast.Attribute):
            self._visit(getattr(node, "slice", None), conditions)
            node = node.value
        return bool(found)

    def _iterated(self, node: ast.expr, conditions: Any) -> None:
        if names.called_name(node) in _ITERATING:
            for arg in node.args:  # type: ignore[attr-defined]
                self._iterated(arg, conditions)
        elif not self._add(
            ast.copy_location(ast.Subscript(node, _ROW, ast.Load()), node), False, None, conditions
        ):
            self._visit(node, conditions)

    def _visit(self, node: Any, conditions: Any) -> None:
        if node is None or isinstance(node, names.SCOPES):
            return
        if (isinstance(node, ast.Attribute) and node.attr in names.METADATA) or names.called_name(
            node
        ) == "len":
            return
        is_write = isinstance(getattr(node, "ctx", None), ast.Store)
        if isinstance(node, ast.Name) and is_write:
            return
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            for child in node.func.value, *node.args, *node.keywords:
                is_filled = child is node.func.value and node.func.attr in ("fill", "sort")
                is_out = isinstance(child, ast.keyword) and child.arg == "out"
                if not (
                    (is_filled or is_out)
                    and self._add(getattr(child, "value", child) if is_out else child, True, None, conditions)
                ):
                    self._visit(child, conditions)
        elif not (isinstance(node, ast.expr) and self._add(node, is_write, None, conditions)):
            for child in ast.iter_child_nodes(node):
                self._visit(child, conditions)

    def _block(self, body: list[Any], conditions: tuple[ast.expr, ...]) -> None:
        for node in body:
            update = update_of(node)
            is_rebound = update and update.rebinds and not self._is_shared(update.target.id)
            if update and not is_rebound and self._add(update.target, True, update, conditions):
                for part in update.value, *update.conditions:
                    self._visit(part, conditions)
            elif isinstance(node, ast.If | ast.While):
                self._visit(node.test, conditions)
                self._block(node.body, (*conditions, node.test))
                self._block(node.orelse, (*conditions, ast.UnaryOp(ast.Not(), node.test)))
            elif isinstance(node, ast.For):
                self._iterated(node.iter, conditions)
                self._block([*node.body, *node.orelse], conditions)
            elif isinstance(node, ast.Match):
                self._visit(node.subject, conditions)
                self._block([each for case in node.cases for each in case.body], (*conditions, node.subject))
            else:
                self._visit(node, conditions)
            if isinstance(node, ast.If) and any(isinstance(each, ast.Continue) for each in node.body):
                conditions = (*conditions, ast.UnaryOp(ast.Not(), node.test))
