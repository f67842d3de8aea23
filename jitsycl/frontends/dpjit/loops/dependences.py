"""Decides what passes between the iterations of a `prange` loop, and whether a kernel can do that."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

from jitsycl.abi.source import location
from jitsycl.errors import CompileError
from jitsycl.frontends.dpjit.loops.accesses import Access, Accesses, Use
from jitsycl.frontends.dpjit.loops.aliases import Aliases, parts_of
from jitsycl.frontends.dpjit.loops.collisions import Collision, Search
from jitsycl.frontends.dpjit.loops.indices import Indices, Pattern
from jitsycl.frontends.dpjit.loops.scope import Role, Scope, shown
from jitsycl.frontends.dpjit.syntax import names, source
from jitsycl.frontends.dpjit.syntax.loops import Loop
from jitsycl.frontends.dpjit.syntax.updates import MERGES, Update

_USE_RANGE = "Use range for a loop whose iterations depend on each other."
#: Applying one of these twice changes nothing.
_IDEMPOTENT = frozenset("minimum maximum fmin fmax logical_or logical_and bitwise_or bitwise_and".split())


class NotAKernel(Exception):
    """Its argument is the reason."""


def refusal(loop: Loop, node: Any, problem: str, advice: str = _USE_RANGE) -> CompileError:
    filename, line = loop.code.co_filename, node.lineno
    return CompileError(
        f"in dpjit function '{loop.code.co_name}', {problem}\n  {location(filename, line)}\n"
        f"    {source.text_of(filename, line).strip()}\n{advice}"
    )


def _assignment(loop: Loop, name: str) -> ast.AST:
    return next(
        n for n in names.walk(loop.statements) if isinstance(n, ast.Name) and name in names.bindings([n])
    )


def _merge(loop: Loop, name: str) -> str | None:
    """The ufunc that reduces it, if nothing but its own updates reads it."""
    updates = loop.folded.get(name, [])
    merges = {MERGES.get(update.operation) for update in updates}
    own = names.readings(update.statement for update in updates).count(name)
    in_values = names.readings(part for update in updates for part in (update.value, *update.conditions))
    is_private = name not in in_values and names.readings(loop.statements).count(name) == own
    return merges.pop() if len(merges) == 1 and is_private else None


class Variables(NamedTuple):
    #: The numbers that it reduces, each with the name of its ufunc.
    reduced: dict[str, str]
    #: Those that some iterations may read without having assigned them. The kernel tests that.
    unsure: list[str]


def variables_of(scope: Scope) -> Variables:
    loop, reduced, unsure = scope.loop, {}, []
    counters = {ast.unparse(each.target) for each in loop.nest}
    counters -= {name for name in counters if names.bindings([loop.node]).count(name) > 1} & loop.live_after
    for name in sorted(loop.assigned - counters):
        is_bound = scope.roles.get(name, Role.UNBOUND) not in (Role.UNBOUND, Role.CAPTURED)
        if name in loop.folded and scope.roles[name] >= 0:
            continue
        if is_bound and (merge := _merge(loop, name)) is not None:
            reduced[name] = merge
        elif name in loop.carried and is_bound:
            raise refusal(
                loop,
                _assignment(loop, name),
                f"the prange loop carries '{name}' from one iteration to the next",
                "Only a sum, a product, a minimum or a maximum can be carried, and nothing else may "
                f"read it. Assign '{name}' before it is read in each iteration, or use range.",
            )
        elif name in loop.live_after:
            problem = f"'{name}' is assigned in a prange loop and used after it, but no iteration is the last"
            raise refusal(loop, _assignment(loop, name), problem, "Store it in an array, or use range.")
        elif name in loop.carried:
            unsure.append(name)
    return Variables(reduced, unsure)


def _merge_of(access: Access) -> str | None:
    return access.update and MERGES.get(access.update.operation, access.update.operation)


def _text(parts: tuple[ast.expr, ...]) -> tuple[str, ...]:
    return tuple(map(ast.unparse, parts))


class Arrays:
    """For the first `depth` loops of a nest as one range."""

    def __init__(self, scope: Scope, body: list[ast.stmt], depth: int) -> None:
        self._loop, self.depth, self.body = scope.loop, depth, body
        self.aliases = Aliases(scope, body)
        self._indices, self._all = (
            Indices(self.aliases, scope.loop.nest[:depth]),
            Accesses(self.aliases, body).all,
        )
        self.writes = [access for access in self._all if access.is_write]
        self.names = sorted({access.place.array for access in self._all})
        self._patterns = {id(access): self._indices.pattern(access.place) for access in self._all}
        self.colliding = [write for write in self.writes if not self._is_own(write)]
        #: The updates that must be atomic, by their statements.
        self.atomic: dict[ast.AST, Update] = {
            a.update.statement: a.update for a in self.colliding if a.update
        }

    def _related(self, access: Access) -> list[Access]:
        same = (
            other for other in self._all if other.place.array == access.place.array and other is not access
        )
        return [other for other in same if not self._indices.are_apart(access.place, other.place)]

    def _is_own(self, write: Access) -> bool:
        pattern = self._patterns[id(write)]
        others = (other for other in self._related(write) if other.is_write)
        return pattern is not None and all(self._patterns[id(other)] == pattern for other in others)

    def pattern_of(self, array: str) -> Pattern | None:
        """If each iteration keeps to its own part of it."""
        uses = [access for access in self._all if access.place.array == array and access.use is not Use.NAME]
        patterns = {self._patterns[id(access)] for access in uses}
        return patterns.pop() if len(patterns) == 1 else None

    def _may_depend(self, write: Access, other: Access) -> bool:
        """Whether the order would matter, if two iterations met at one element there."""
        own, theirs = self._patterns[id(write)], self._patterns[id(other)]
        if other.use in (Use.NAME, Use.PASS) or (own is not None and own == theirs):
            return False
        if not other.is_write:
            return not (own and self._is_relaxation(write, other))
        if write.update or other.update:
            return _merge_of(write) != _merge_of(other)
        return (value := self._constant(write)) is None or value != self._constant(other)

    def _is_relaxation(self, write: Access, read: Access) -> bool:
        """As in Floyd and Warshall's method, where the row that all iterations read does not change."""
        pairs, is_common = zip(write.place.parts, read.place.parts, strict=False), self._indices.is_common
        if len(write.place.parts) < 2 or not any(is_common(r) and not is_common(w) for w, r in pairs):
            return False
        tests = [self._indices.expanded(x) for x in write.context.conditions if isinstance(x, ast.Compare)]
        compared = [parts_of(node.slice) for node in names.walk(tests) if isinstance(node, ast.Subscript)]
        is_tested = {_text(write.place.parts), _text(read.place.parts)} <= set(map(_text, compared))
        return is_tested or _merge_of(write) in _IDEMPOTENT

    def search(self) -> Search:
        pairs = [(write, other) for write in self.writes for other in (write, *self._related(write))]
        return Search(self.aliases, self._indices, [pair for pair in pairs if self._may_depend(*pair)])

    def _is_common(self, access: Access) -> bool:
        """Whether all iterations use the same elements. A test of the counter, as `i == 0`, may pick one."""
        tests = [
            test
            for test in map(self._indices.expanded, access.context.conditions)
            if not self._has_data([test])
        ]
        is_picked = not set(names.readings(tests)).isdisjoint(self._indices.variables)
        return access.is_certain and not is_picked and all(map(self._indices.is_common, access.place.parts))

    def _has_data(self, nodes: Sequence[ast.expr]) -> bool:
        parts = names.walk(map(self._indices.expanded, nodes))
        return any(isinstance(node, ast.Subscript) and self.aliases.places(node) for node in parts)

    def doubt(self) -> str | None:
        """Of an array that it both reads and writes, where the data choose the elements."""
        for write in self.writes:
            for read in (other for other in self._related(write) if other.use is Use.READ):
                if self._may_depend(write, read) and self._has_data([*write.place.parts, *read.place.parts]):
                    return (
                        f"this prange loop reads and writes '{shown(write.place.array)}' at indices from the "
                        "data, which is wrong if two iterations meet. The simulator tests that"
                    )
        return None

    def check(self) -> None:
        """Refuse what is wrong for any range."""
        if not self.aliases.is_complete and any(access.use is Use.PASS for access in self._all):
            raise NotAKernel("it has too many calls of helpers to tell what they do to its arrays")
        for write in self.colliding:
            name, is_common = shown(write.place.array), self._is_common(write) and not write.context.helper
            if write.update and write.context.helper:
                raise NotAKernel(
                    f"{write.context.helper}() updates '{name}' where other iterations may, which is atomic "
                    "only in the loop's own body. Move that statement there, or use js.AtomicRef"
                )
            is_tally = write.update is not None and isinstance(write.update.value, ast.Constant)
            is_tally = is_tally and write.is_certain and self._has_data(write.place.parts)
            for read in (other for other in self._related(write) if other.use is Use.READ):
                is_same = _text(read.place.parts) == _text(write.place.parts)
                if is_same and (is_tally or (is_common and self._is_common(read))):
                    raise refusal(
                        self._loop,
                        write.node,
                        f"the iterations of the prange loop write and read the same elements of '{name}'",
                        "Make a scratch array inside the loop, or use range. A counter needs js.AtomicRef.",
                    )
            if is_common and not write.update and not write.context.conditions and not self._constant(write):
                problem = f"every iteration of the prange loop assigns the same elements of '{name}'"
                raise refusal(self._loop, write.node, problem)

    def _constant(self, write: Access) -> str | None:
        """The text of what it stores, if that is the same in all iterations."""
        for node in names.walk(self.aliases.statements):
            if isinstance(node, ast.Assign) and write.node in node.targets:
                return ast.unparse(node.value) if self._indices.is_common(node.value) else None
        return None

    def accumulated(self) -> dict[str, str]:
        """The arrays that it only folds values into, each with its ufunc. Items can have copies of those."""
        found = {}
        for name in sorted({write.place.array for write in self.colliding if "." not in write.place.array}):
            accesses = [access for access in self._all if access.place.array == name]
            merge, *others = {
                a.update and a in self.colliding and MERGES.get(a.update.operation) for a in accesses
            }
            if not merge or others or not all(access.is_certain for access in accesses):
                continue
            divides = any(a.update and a.update.operation == "divide" for a in accesses)
            is_cut = divides and self.aliases.find(name).dtype.kind not in "fc"  # a copy would go from 1 to 0
            if not is_cut and name not in names.readings(self._loop.definitions):
                found[name] = merge
        return found


def collision_refusal(loop: Loop, collision: Collision) -> CompileError:
    write, other, element, iterations, is_sure = collision
    name, counter = shown(write.place.array), loop.node.target.id
    first, second = (f"{counter} = {iteration[0]}" for iteration in iterations)
    index, verb = ", ".join(map(str, element)) or "()", "writes" if other.is_write else "reads"
    example = (
        f"{first} writes {name}[{index}], and {second} {verb} it"
        + ", if the tests around them hold" * (not is_sure)
    )
    problem = f"the prange loop carries '{name}' between iterations: {example}"
    at = next((access.node for access in (other, write) if not access.context.helper), loop.node)
    return refusal(loop, at, problem, f"Write to a second array. {_USE_RANGE}")


def arrays_of(scope: Scope, outermost: ast.For, most: int) -> Arrays:
    """For the deepest range, of at most that many axes, that brings no further collision."""
    chosen = Arrays(scope, outermost.body, 1)
    for depth in range(2, most + 1):
        deeper = Arrays(scope, chosen.body[0].body, depth)  # type: ignore[attr-defined]
        if len(deeper.colliding) > len(chosen.colliding):
            break
        chosen = deeper
    chosen.check()
    return chosen
