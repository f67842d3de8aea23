"""All that the source alone says of a loop that may become a kernel."""

from __future__ import annotations

import ast
import dataclasses
import functools
from collections.abc import Callable, Hashable
from types import CodeType
from typing import Any

from jitsycl.frontends.dpjit.settings import Settings
from jitsycl.frontends.dpjit.syntax import names, updates
from jitsycl.frontends.dpjit.syntax.liveness import Live, Liveness

_MAX_NEST = 3  # the axes of a range
#: These take a shape first, which a kernel must know while it is compiled.
MAKING = frozenset("zeros ones empty full eye identity arange linspace PrivateArray reshape".split())


@dataclasses.dataclass(eq=False)
class Loop:
    name: str
    node: Any
    #: That of the function.
    code: CodeType
    settings: Settings
    is_parallel: Callable[[ast.AST], bool]
    live_before: Live
    live_after: Live
    #: The function's own inner functions, which a kernel has to define again.
    inner_functions: dict[str, ast.stmt]
    #: Whether a statement around it catches errors.
    is_guarded: bool
    #: What running it has worked out, by the kinds of its variables.
    plans: dict[Hashable, Any] = dataclasses.field(default_factory=dict)

    @property
    def where(self) -> tuple[str, int]:
        return self.code.co_filename, self.node.lineno

    @functools.cached_property
    def locals(self) -> frozenset[str]:
        return frozenset([*self.code.co_varnames, *self.code.co_cellvars, *self.code.co_freevars])

    @functools.cached_property
    def nest(self) -> list[ast.For]:
        """The `prange` loops that hold nothing but one another, and whose ranges are known at the start."""
        nest, bound = [self.node], set(names.bindings([self.node]))
        while (
            len(nest) < _MAX_NEST and len(nest[-1].body) == 1 and self.is_parallel(inner := nest[-1].body[0])
        ):
            is_rebound = names.bindings([self.node]).count(ast.unparse(inner.target)) > 1
            if inner.orelse or is_rebound or bound & set(names.readings([inner.iter])) or exits(inner):
                break
            nest.append(inner)
        return nest if self.is_parallel(self.node) else []

    @functools.cached_property
    def statements(self) -> list[ast.stmt]:
        """What goes into the kernel."""
        return self.node.body if self.nest else [self.node]

    @functools.cached_property
    def definitions(self) -> list[ast.stmt]:
        needed = [
            name for name in dict.fromkeys(names.readings(self.statements)) if name in self.inner_functions
        ]
        for name in needed:
            used = dict.fromkeys(names.readings([self.inner_functions[name]]))
            needed += [other for other in used if other in self.inner_functions and other not in needed]
        return sorted((self.inner_functions[name] for name in needed), key=lambda node: node.lineno)

    @functools.cached_property
    def assigned(self) -> set[str]:
        return set(names.bindings([self.node.target, *self.statements] if self.nest else self.statements))

    @functools.cached_property
    def folded(self) -> dict[str, list[updates.Update]]:
        return updates.folded_names(self.statements) if self.nest else {}

    @functools.cached_property
    def carried(self) -> set[str]:
        """Those that an iteration of a `prange` may read before it has assigned them."""
        return set(Liveness(self.statements).at_start & self.assigned) - {self.node.target.id}

    @functools.cached_property
    def inputs(self) -> list[str]:
        """The names whose values from before the loop matter."""
        read = set(names.readings([*self.statements, *self.definitions])) - set(
            names.bindings(self.definitions)
        )
        kept = {*self.folded, *self.carried} if self.nest else self.assigned & self.live_before
        return sorted(read - self.assigned | kept)

    @functools.cached_property
    def returns(self) -> list[ast.stmt]:
        """With each `raise`, which leaves the function too."""
        return [node for node in names.walk(self.statements) if isinstance(node, ast.Return | ast.Raise)]

    @functools.cached_property
    def outputs(self) -> list[str]:
        return sorted(self.assigned & (self.live_after | set(names.readings(self.returns))))

    @functools.cached_property
    def shapes(self) -> set[str]:
        calls = [
            n for n in names.walk([*self.statements, *self.definitions], ()) if names.called_name(n) in MAKING
        ]
        sizes = [
            arg
            for call in calls
            for arg in (call.args if names.called_name(call) == "reshape" else call.args[:1])
        ]
        return set(names.readings(sizes))


def exits(loop: Any) -> ast.stmt | None:
    """A statement that leaves it early."""
    breaks = (
        node for node in names.walk(loop.body, (*names.SCOPES, *names.LOOPS)) if isinstance(node, ast.Break)
    )
    return next(breaks, None) or next((n for n in names.walk(loop.body) if isinstance(n, ast.Return)), None)


def may_be_over_elements(loop: Any) -> bool:
    """Whether an ordinary loop is worth a closer look when it runs."""
    nodes = list(names.walk([loop]))
    if any(isinstance(node, ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal) for node in nodes):
        return False
    is_counted = not isinstance(loop, ast.For) or names.called_name(loop.iter) == "range"
    if not is_counted or any(isinstance(node, ast.Subscript) for node in nodes):
        return True
    passed = names.readings(node for node in nodes if isinstance(node, ast.Call))
    return isinstance(loop, ast.For) and ast.unparse(loop.target) in passed
