"""Decides what passes between the iterations of a `prange` loop, and whether a kernel can do that."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from jitsycl.abi.source import location
from jitsycl.errors import CompileError
from jitsycl.frontends.dpjit.loops.accesses import Access, Accesses
from jitsycl.frontends.dpjit.loops.indices import Indices, Pattern, shifted
from jitsycl.frontends.dpjit.loops.scope import Role, Scope
from jitsycl.frontends.dpjit.syntax import names, source
from jitsycl.frontends.dpjit.syntax.loops import Loop
from jitsycl.frontends.dpjit.syntax.updates import MERGES, Update

_USE_RANGE = "Use range for a loop whose iterations depend on each other."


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


class Shift(NamedTuple):
    """A read of what another iteration writes, unless the range's step passes over that one."""

    axis: int
    distance: int
    read: Access


class Arrays:
    """For the first `depth` loops of a nest as one range."""

    def __init__(self, scope: Scope, body: list[ast.stmt], depth: int) -> None:
        self._loop, self.depth = scope.loop, depth
        self._body, self._accesses = body, (accesses := Accesses(scope, body, follows_helpers=True))
        self._indices, self._all = Indices(accesses, scope.loop.nest[:depth]), accesses.all
        self.writes = [access for access in self._all if access.is_write]
        self.names = sorted({access.place.array for access in self._all})
        self._patterns = {id(access): self._indices.pattern(access.place) for access in self._all}
        self.colliding = [write for write in self.writes if not self._is_own(write)]
        #: The updates that must be atomic, by their statements.
        self.atomic: dict[ast.AST, Update] = {
            a.update.statement: a.update for a in self.colliding if a.update
        }
        self.shifts = [shift for write in self.writes for shift in self._shifts(write)]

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
        patterns = {self._patterns[id(access)] for access in self._all if access.place.array == array}
        return patterns.pop() if len(patterns) == 1 else None

    def _shifts(self, write: Access) -> list[Shift]:
        """Under a condition, as in a red-black sweep, the two may never meet."""
        indices, found = self._indices, []
        is_certain = (
            all(map(indices.is_common, write.conditions)) and write.place.is_direct and not write.helper
        )
        for read in self._related(write) if is_certain and self._patterns[id(write)] else ():
            if not read.is_write and read.place.is_direct and len(read.place.parts) == len(write.place.parts):
                pairs = [
                    (indices.expanded(w), indices.expanded(r))
                    for w, r in zip(write.place.parts, read.place.parts, strict=True)
                ]
                differing = [(shifted(w), shifted(r)) for w, r in pairs if ast.unparse(w) != ast.unparse(r)]
                if len(differing) == 1 and all(indices.is_common(w, indices.variables) for w, _ in pairs):
                    (name, first), (other, second) = differing[0]
                    if name == other and name in indices.variables and first != second:
                        found.append(Shift(indices.variables.index(name), abs(first - second), read))
        return found

    def _is_common(self, access: Access) -> bool:
        """Whether all iterations use the same elements. A test such as `i == 0` picks one of them."""
        tests = (
            node
            for test in access.conditions
            if not isinstance(test, ast.UnaryOp)
            for node in names.walk([test])
        )
        is_single = any(
            isinstance(test, ast.Compare)
            and isinstance(test.ops[0], ast.Eq)
            and ast.unparse(test.left) in self._indices.variables
            for test in tests
        )
        return not is_single and not access.helper and all(map(self._indices.is_common, access.place.parts))

    def check(self) -> None:
        for write in self.colliding:
            name, is_common = write.place.array, self._is_common(write)
            if write.update and write.helper:
                raise NotAKernel(
                    f"{write.helper}() updates '{name}' where other iterations may, which is atomic only "
                    "in the loop's own body. Move that statement there, or use js.AtomicRef"
                )
            is_counter = write.update is not None and isinstance(write.update.value, ast.Constant)
            for read in (other for other in self._related(write) if not other.is_write):
                is_same = list(map(ast.unparse, read.place.parts)) == list(
                    map(ast.unparse, write.place.parts)
                )
                if (is_common and self._is_common(read) and not self._only_names(read)) or (
                    is_counter and is_same and self._patterns[id(write)] is None
                ):
                    raise refusal(
                        self._loop,
                        write.node,
                        f"the iterations of the prange loop write and read the same elements of '{name}'",
                        "Make a scratch array inside the loop, or use range. A counter needs js.AtomicRef.",
                    )
            if is_common and not write.update and not write.conditions and not self._is_constant(write):
                problem = f"every iteration of the prange loop assigns the same elements of '{name}'"
                raise refusal(self._loop, write.node, problem)

    def _only_names(self, read: Access) -> bool:
        """As in `row = total[0]`, which reads nothing yet."""
        return (
            any(
                isinstance(node, ast.Assign)
                and node.value is read.node
                and isinstance(node.targets[0], ast.Name)
                for node in names.walk(self._body)
            )
            and self._accesses.remaining(read.place) > 0
        )

    def _is_constant(self, write: Access) -> bool:
        assignments = (
            n for n in names.walk(self._body) if isinstance(n, ast.Assign) and write.node in n.targets
        )
        return any(self._indices.is_common(node.value) for node in assignments)

    def accumulated(self) -> dict[str, str]:
        """The arrays that it only folds values into, each with its ufunc. Items can have copies of those."""
        found = {}
        for name in sorted({write.place.array for write in self.colliding if "." not in write.place.array}):
            accesses = [access for access in self._all if access.place.array == name]
            merges = {a.update and a in self.colliding and MERGES.get(a.update.operation) for a in accesses}
            if (
                len(merges) == 1
                and (merge := merges.pop())
                and name not in names.readings(self._loop.definitions)
            ):
                found[name] = merge
        return found


def shift_refusal(loop: Loop, shift: Shift) -> CompileError:
    name = shift.read.place.array
    read = ast.unparse(shift.read.node)
    problem = f"the prange loop carries '{name}' between iterations: one writes the {read} that another reads"
    return refusal(loop, shift.read.node, problem, f"Write to a second array. {_USE_RANGE}")


def arrays_of(scope: Scope, outermost: ast.For) -> tuple[Arrays, list[ast.stmt]]:
    """For the deepest range that brings no further collision, and the body within that."""
    bodies, chosen = [outermost.body], Arrays(scope, outermost.body, 1)
    for depth in range(2, len(scope.loop.nest) + 1):
        bodies.append(bodies[-1][0].body)  # type: ignore[attr-defined]
        deeper, known = Arrays(scope, bodies[-1], depth), {id(write.node) for write in chosen.colliding}
        if any(id(write.node) not in known for write in deeper.colliding) or any(
            s.axis for s in deeper.shifts
        ):
            break
        chosen = deeper
    chosen.check()
    return chosen, bodies[chosen.depth - 1]
