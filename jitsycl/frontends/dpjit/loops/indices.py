"""Compares indices between the iterations of a `prange` loop."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence
from typing import Any

from jitsycl.frontends.dpjit.loops.aliases import Aliases, Place
from jitsycl.frontends.dpjit.syntax import names

_PURE = frozenset("abs int len max min prange range".split())
#: Of an expanded expression. Each variable that is used twice doubles it.
_MAX_NODES = 300
#: A place's own part of its index: the position and the text of each expression in it.
Pattern = frozenset[tuple[int, str]]


def _shifted(node: Any) -> tuple[str, int]:
    """`i - 1` as ("i", -1)."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        if (step := names.integer(node.right)) is not None:
            text, offset = _shifted(node.left)
            return text, offset + (step if isinstance(node.op, ast.Add) else -step)
    return ast.unparse(node), 0


class Indices:
    def __init__(self, aliases: Aliases, nest: Sequence[ast.For]) -> None:
        self.variables = [ast.unparse(loop.target) for loop in nest]
        self._definitions, self._inlined, self._room = aliases.definitions, aliases.inlined, 0
        self._loops: dict[str, list[ast.For]] = {}
        for node in [*nest, *names.walk(aliases.statements)]:
            if isinstance(node, ast.For) and isinstance(node.target, ast.Name):
                self._loops.setdefault(node.target.id, []).append(node)

    def _value_of(self, node: ast.AST) -> ast.expr | None:
        if node in self._inlined:
            returns = [each for each in names.walk(self._inlined[node].body) if isinstance(each, ast.Return)]
            return returns[0].value if len(returns) == 1 else None
        if not isinstance(node, ast.Name) or node.id in self._loops:
            return None
        value, *others = self._definitions.get(node.id, [None])
        return None if others else value

    def _expanded(self, node: Any) -> Any:
        self._room -= 1
        if isinstance(node, list):
            return list(map(self._expanded, node))
        if not isinstance(node, ast.AST) or self._room < 0:
            return node
        if (value := self._value_of(node)) is not None:
            return self._expanded(value)
        made = copy.copy(node)
        vars(made).update({field: self._expanded(part) for field, part in ast.iter_fields(node)})
        return made

    def expanded(self, node: ast.expr) -> Any:
        """With its value for each variable that is assigned once, and for each helper with one `return`."""
        self._room = _MAX_NODES
        made = self._expanded(node)
        return made if self._room >= 0 else node

    def changing(self, node: ast.expr) -> set[str]:
        """The variables in an expanded expression that the loop changes. A call may give anything."""
        nodes = list(names.walk([node]))
        found = {each.id for each in nodes if isinstance(each, ast.Name)}
        is_impure = any(isinstance(each, ast.Call) and names.called_name(each) not in _PURE for each in nodes)
        return found & {*self._definitions, *self.variables, "_row"} | ({"_row"} if is_impure else set())

    def is_counter(self, name: str) -> bool:
        """Whether only `for` statements assign it."""
        count = len(self._definitions.get(name, ())) + (name in self.variables)
        return len(self._loops.get(name, ())) == count > 0

    def is_common(self, node: ast.expr, apart_from: Sequence[str] = ()) -> bool:
        """Whether every iteration goes through the same values of it."""
        return all(
            name not in self.variables
            and self.is_counter(name)
            and all(self.is_common(loop.iter, [*apart_from, name]) for loop in self._loops[name])
            for name in self.changing(self.expanded(node)) - set(apart_from)
        )

    def _is_below(self, node: ast.expr, limit: ast.expr) -> bool:
        """Whether it is a counter that stays from 0 to below `limit`."""
        if not isinstance(node, ast.Name) or not self.is_counter(node.id):
            return False
        for loop in self._loops[node.id]:
            args = loop.iter.args if names.called_name(loop.iter) in ("range", "prange") else []  # type: ignore[attr-defined]
            if len(args) not in (1, 2) or (len(args) == 2 and (names.integer(args[0]) or 0) < 0):
                return False
            stop, offset = _shifted(self.expanded(args[-1]))
            if (
                stop != ast.unparse(limit)
                or offset > 0
                or (len(args) == 2 and names.integer(args[0]) is None)
            ):
                return False
        return True

    def _determined(self, node: ast.expr) -> set[str]:
        """The variables whose values follow from that of an expanded expression."""
        if isinstance(node, ast.Name):
            return {node.id} if self.is_counter(node.id) else set()
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return self._determined(node.operand)
        if not isinstance(node, ast.BinOp):
            return set()
        for one, other in (node.left, node.right), (node.right, node.left):
            if isinstance(node.op, ast.Add | ast.Sub) and not self.changing(other):
                return self._determined(one)
            if isinstance(node.op, ast.Mult) and names.integer(other):
                return self._determined(one)
            if isinstance(node.op, ast.Add) and isinstance(one, ast.BinOp) and isinstance(one.op, ast.Mult):
                for row, length in (one.left, one.right), (one.right, one.left):  # as in `i * n + j`
                    if not self.changing(length) and self._is_below(other, length):
                        return self._determined(row) | self._determined(other)
        return set()

    def pattern(self, place: Place) -> Pattern | None:
        """None unless no two iterations have the same index there."""
        parts = [self.expanded(part) for part in place.parts]
        determined = [self._determined(part) & set(self.variables) for part in parts]
        if set().union(*determined) != set(self.variables):
            return None
        return frozenset(
            (n, ast.unparse(part)) for n, part in enumerate(parts) if determined[n] or not place.is_direct
        )

    def are_apart(self, first: Place, second: Place) -> bool:
        """Whether literals keep them from ever being the same element."""
        for one, other in (
            zip(first.parts, second.parts, strict=False) if first.is_direct and second.is_direct else ()
        ):
            if isinstance(one, ast.Constant) and isinstance(other, ast.Constant) and one.value != other.value:
                return ... not in (one.value, other.value) and None not in (one.value, other.value)
            if isinstance(one, ast.Constant) and one.value in (..., None):
                return False
        return False
