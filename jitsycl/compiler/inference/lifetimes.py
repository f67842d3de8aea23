"""Which values are still needed where.

Kernels keep closures and iterators as plain values, and give each `PrivateArray(...)` fixed storage. That
differs from Python only if an old value is needed after its variable, iterator or storage has moved on.
"""

import collections
from collections.abc import Callable, Collection, Iterator

from numba.core import ir

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Compound, Type, holds_unfinished
from jitsycl.compiler.frontend.ssa import Function, Place, is_phi, operands, source_name

_ITERATORS = "enumerate", "reversed", "zip"


def holds(type_: Type | None, *kinds: str) -> bool:
    return isinstance(type_, Compound) and not type_.kinds.isdisjoint(kinds)


class Lifetimes:
    def __init__(self, function: Function, types: dict[str, Type], edges: set[tuple[int, int]]) -> None:
        self._function, self._types, self.edges = function, types, edges
        self._reached = {min(function.blocks), *(end for _, end in edges)}
        self._last_reads: dict[str, dict[int, int]] = {}

    def _reads(self, name: str) -> Iterator[Place]:
        """A phi reads its operand at the end of the block that it comes from."""
        function = self._function
        for place in function.uses[name]:
            if is_phi(statement := function[place]):
                phi = statement.value
                for value, start in zip(phi.incoming_values, phi.incoming_blocks, strict=True):
                    if value.name == name and (start, place[0]) in self.edges:
                        yield start, len(function.blocks[start].body)
            elif place[0] in self._reached:
                yield place

    def is_live_after(self, name: str, place: Place) -> bool:
        function, defined = self._function, self._function.definitions[name]
        if name not in self._last_reads:
            last = self._last_reads[name] = {}
            pending = list(self._reads(name))
            while pending:
                label, index = pending.pop()
                if label not in last and label != defined[0]:
                    earlier = (n for n in function.predecessors[label] if (n, label) in self.edges)
                    pending += [(n, len(function.blocks[n].body)) for n in earlier]
                last[label] = max(index, last.get(label, 0))
        is_assigned = defined[0] != place[0] or defined[1] <= place[1]
        return is_assigned and self._last_reads[name].get(place[0], -1) > place[1]

    def derived(self, name: str, can_hold: Callable[[Type], bool], copied: Collection[str] = ()) -> list[str]:
        """`name`, and the variables that its value may get into."""
        found = {name: None}
        pending = [name]
        while pending:
            for place in self._function.uses[pending.pop()]:
                target = getattr(self._function[place], "target", None)
                if isinstance(target, ir.Var) and target.name not in found and target.name not in copied:
                    if target.name in self._types and can_hold(self._types[target.name]):
                        found[target.name] = None
                        pending.append(target.name)
        return list(found)

    def _refusal(self, place: Place, cause: str, advice: str) -> Refusal:
        return Refusal(cause, advice).at(self._function.code, self._function[place].loc.col or 0)

    def refuse_reused_iterators(self) -> None:
        for name, type_ in self._types.items():
            if holds(type_, *_ITERATORS) and type_.kind not in ("iterator", "method"):
                for place in self._function.uses[name]:
                    statement = self._function[place]
                    if not is_phi(statement) and place[0] in self._reached:
                        if self.is_live_after(name, place) or operands(statement).count(name) > 1:
                            raise self._refusal(
                                place,
                                "a zip, enumerate or reversed can be used only once in a kernel",
                                "Write it out in each `for` that needs it.",
                            )

    def refuse_copies_of_self(self) -> None:
        """In a constructor, where each assignment to an attribute gives `self` a new value."""
        function = self._function
        for name, type_ in self._types.items():
            statement = function[place := function.definitions[name]]
            if (
                holds_unfinished(type_)
                and type_.kind != "function"
                and not isinstance(statement.value, ir.Arg)
            ):
                is_lost = type_.kind == "object" and not function.uses[name]
                if (
                    is_lost
                    if statement.target.is_temp
                    else source_name(statement.target) != function.code.co_varnames[0]
                ):
                    raise self._refusal(
                        place,
                        "kernels cannot follow this use of an object that is still being made",
                        "Write self.name = value, or object.__setattr__(self, name, value).",
                    )

    def refuse_late_binding(self) -> None:
        closures: dict[str, list[str]] = collections.defaultdict(list)
        for _, statement in self._function:
            if getattr(getattr(statement, "value", None), "op", None) == "make_function":
                for captured in statement.value.code.co_freevars:
                    closures[captured] += self.derived(statement.target.name, lambda t: holds(t, "function"))
        for name, place in self._function.definitions.items():
            statement = self._function[place]
            captured = source_name(statement.target)
            if name in self._types and not is_phi(statement):
                if any(self.is_live_after(closure, place) for closure in closures.get(captured, ())):
                    raise self._refusal(
                        place,
                        f"an inner function uses '{captured}', which is assigned again before it is called",
                        "Pass it as an argument.",
                    )
