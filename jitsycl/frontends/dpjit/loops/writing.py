"""Writes the kernel of a `prange` loop, around the user's own statements."""

from __future__ import annotations

import ast
import copy
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitsycl.frontends.dpjit.loops import updating
from jitsycl.frontends.dpjit.loops.aliases import keeps_an_axis, parts_of
from jitsycl.frontends.dpjit.loops.dependences import NotAKernel, Variables, arrays_of, variables_of
from jitsycl.frontends.dpjit.loops.launching import LoopKernel, stored_results
from jitsycl.frontends.dpjit.loops.scope import Role, Scope
from jitsycl.frontends.dpjit.syntax import names
from jitsycl.frontends.dpjit.syntax.loops import exits
from jitsycl.frontends.dpjit.syntax.names import expression, statements
from jitsycl.frontends.dpjit.syntax.updates import Update
from jitsycl.lang.random import generator

#: The host's functions of one random number, each with our generator's method and the most arguments.
_DRAWS = {
    np.random: {
        **dict.fromkeys(["random", "rand", "random_sample", "ranf", "sample"], ("uniform", 0)),
        **dict.fromkeys(["randn", "standard_normal"], ("normal", 0)),
        **{"uniform": ("uniform", 2), "normal": ("normal", 2), "randint": ("integers", 2)},
    },
    random: {
        **{"random": ("uniform", 0), "uniform": ("uniform", 2), "randrange": ("integers", 2)},
        **dict.fromkeys(["gauss", "normalvariate"], ("normal", 2)),
    },
}
#: Each item has a share of the rows, and one lane in a piece of each of them. The masks change no value. They
#: let the compiler see that no index overflows, and so that none is negative.
_SHARES = """
_band, _piece, _lane = _item.get_id(0), _item.get_id(1), _item.get_id(2)
_lanes, _rounds, _rows = _item.get_range(2) & 0xFFFF, _rounds & 0xFFFF, _rows & 0xFFFF
_first, _number = _piece * _rounds * _lanes + _lane, (_band * _item.get_range(1) + _piece) * _lanes + _lane
_rounds = min(_rounds, (_count{last} - _first + _lanes - 1) // _lanes)
"""


def _assigned(value: Any, is_assigned: Any, message: Any) -> Any:
    if not is_assigned:
        raise UnboundLocalError(message)
    return value


class _Body(ast.NodeTransformer):
    def __init__(
        self, scope: Scope, atomic: dict[ast.AST, Update], copied: Sequence[str], unsure: Sequence[str]
    ) -> None:
        self._scope, self._atomic, self._copied, self._unsure = scope, atomic, copied, unsure
        self.helpers: dict[str, object] = {}
        self.draws = False

    def visit(self, node: Any) -> Any:
        if node in self._atomic:
            return self._update(self._atomic[node])
        if isinstance(node, names.SCOPES):
            return node
        made = super().visit(node)
        if isinstance(node, ast.stmt):
            is_for = isinstance(node, ast.For)
            bound = names.bindings([node.target] if is_for else [] if hasattr(node, "body") else [node])  # type: ignore[attr-defined]
            marks = statements(
                "\n".join(f"_has_{name} = True" for name in self._unsure if name in bound), node
            )
            if not is_for:
                return [made, *marks]
            made.body = marks + made.body
        return made

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id not in self._unsure or not isinstance(node.ctx, ast.Load):
            return node
        message = f"this iteration of the prange loop reads '{node.id}' without having assigned it"
        self.helpers["_assigned"] = _assigned
        return expression(f"_assigned({node.id}, _has_{node.id}, {message!r})", node)

    def visit_Call(self, node: ast.Call) -> Any:
        function = self._scope.find(names.dotted(node.func) or "")
        self.generic_visit(node)
        for module, draws in _DRAWS.items():
            for name, (method, most) in draws.items():
                if function is getattr(module, name) and len(node.args) <= most and not node.keywords:
                    node.func, self.draws = expression(f"_random.{method}", node.func), True
        return node

    def _update(self, update: Update) -> list[ast.stmt]:
        target, how = names.as_loaded(update.target), f"_{update.operation}"
        array = next((n.id for n in names.walk([target]) if isinstance(n, ast.Name)), "")
        self.helpers |= {
            how: updating.functions(update.operation),
            "_whole": updating.whole,
            "_at": updating.at,
        }
        given = f"{how}, {f'_alone_{array}' if array in self._copied else False}"
        parts = {"V": self.visit(update.value)}
        if isinstance(target, ast.Subscript) and not any(map(keeps_an_axis, parts_of(target.slice))):
            text, parts = (
                f"_at({given}, A, I, V)",
                parts | {"A": self.visit(target.value), "I": self.visit(target.slice)},
            )
        else:
            text, parts = f"_whole({given}, A, V)", parts | {"A": self.visit(target)}
        made = statements(text, update.statement, **parts)
        for condition in reversed(update.conditions):
            made = statements("if C: B", update.statement, C=self.visit(condition), B=made)
        return made


def _counter(loop: ast.For, axis: int, position: str) -> str:
    """Literals stay, so that the compiler knows the sign and the stride of an index."""
    args = loop.iter.args  # type: ignore[attr-defined]
    is_starred = any(isinstance(arg, ast.Starred) for arg in args)
    start = None if is_starred else 0 if len(args) == 1 else names.integer(args[0])
    step = None if is_starred else 1 if len(args) < 3 else names.integer(args[2])
    terms = position if step == 1 else f"{position} * {f'_step{axis}' if step is None else step}"
    return f"{ast.unparse(loop.target)} = " + (
        terms if start == 0 else f"{f'_start{axis}' if start is None else start} + {terms}"
    )


class Plan:
    """Each iteration is a work-item. With reductions, each item has a share of them, and its own totals."""

    def __init__(self, scope: Scope, most: int) -> None:
        """Its range has at most that many axes. It keeps none of the scope's arrays."""
        loop, node = scope.loop, copy.deepcopy(scope.loop.node)
        self.variables: Variables = variables_of(scope)
        arrays = arrays_of(scope, node, most)
        if (statement := exits(node)) is not None:
            raise NotAKernel(f"it has a {type(statement).__name__.lower()} on line {statement.lineno}")
        for name in loop.inputs:
            if (
                scope.roles[name] == Role.UNBOUND
                and name not in self.variables.unsure
                and (name in loop.carried or name not in loop.assigned)
            ):
                raise NotAKernel(f"'{name}' has no value")
        self.accumulated, self.depth = arrays.accumulated(), arrays.depth
        self.search, self.doubt, self.assumed = arrays.search(), arrays.doubt(), arrays.aliases.assumed
        self.rebound = [
            n for n, updates in loop.folded.items() if scope.roles[n] >= 0 and any(u.rebinds for u in updates)
        ]
        written = {write.place.array for write in arrays.writes} - set(self.rebound)
        patterns = {name: arrays.pattern_of(name) for name in arrays.names}
        #: Arrays that must not overlap. They may be the same, if each iteration keeps to one part of both.
        self.pairs = [
            (name, other, patterns[name] is not None and patterns[name] == patterns[other])
            for name in sorted(written)
            for other in arrays.names
            if other != name
        ]
        self.has_shares = bool(self.variables.reduced or self.accumulated)
        rewriter = _Body(scope, arrays.atomic, list(self.accumulated), self.variables.unsure)
        body = rewriter.visit(ast.Module(arrays.body, [])).body
        self.draws = rewriter.draws
        own = [f"_{part}{axis}" for axis in range(self.depth) for part in ("start", "step", "count")]
        own += ["_rows", "_rounds", *(f"_alone_{name}" for name in self.accumulated)] * self.has_shares
        body = self._shared_out(scope, body) if self.has_shares else self._one_each(scope, body)
        helpers = rewriter.helpers | {"_generator": generator}
        results = list(self.variables.reduced)
        self.kernel = LoopKernel(
            scope, own + ["_seed"] * self.draws, body, results, helpers, loop.settings.check
        )

    def _iteration(self, scope: Scope, positions: Sequence[str], body: list[ast.stmt]) -> list[ast.stmt]:
        lines = [_counter(scope.loop.nest[axis], axis, position) for axis, position in enumerate(positions)]
        lines += [f"_has_{name} = False" for name in self.variables.unsure]
        flat = positions[0]
        for axis, position in enumerate(positions[1:], 1):
            flat = f"({flat}) * _count{axis} + {position}"
        lines += [f"_random = _generator(_seed, {flat})"] * self.draws
        return statements("\n".join(lines), scope.loop.node) + body

    def _one_each(self, scope: Scope, body: list[ast.stmt]) -> list[ast.stmt]:
        positions = [f"_item.get_id({axis})" for axis in range(self.depth)]
        if any(isinstance(node, ast.Continue) for node in names.walk(body, (*names.SCOPES, *names.LOOPS))):
            body = statements("for _once in range(1): B", scope.loop.node, B=body)
        return self._iteration(scope, positions, body)

    def _shared_out(self, scope: Scope, body: list[ast.stmt]) -> list[ast.stmt]:
        at, last = scope.loop.node, self.depth - 1
        positions = [*[[], ["_row"], ["_row // _count1", "_row % _count1"]][last], "_column"]
        text = "for _round in range(_rounds):\n _column = _first + _round * _lanes\n B"
        body = statements(text, at, B=self._iteration(scope, positions, body))
        if last:
            rows = " * ".join(f"_count{axis}" for axis in range(last))
            body = statements(
                f"for _row in range(_band * _rows, min({rows}, (_band + 1) * _rows)): B", at, B=body
            )
        copies = "".join(f"{name} = {name}[_number % len({name})]\n" for name in self.accumulated)
        return (
            statements(_SHARES.format(last=last) + copies, at)
            + body
            + stored_results(list(self.variables.reduced), "_number", at)
        )
