"""Type inference that follows constants through branches.

Numba's own solver merges every type that a variable passes through on the way to the answer, and
types branches that cannot be taken. Neither suits rules in which a literal adapts to the other
operand, or a helper that tests `x is None` or `a.ndim`. So this propagates types forward over
the SSA form, and only along edges that can run. A statement is typed again only when an operand changes.
"""

import dataclasses
import heapq
from typing import Any

import numpy as np
from numba.core import ir

from jitsycl.abi.classes import CONSTRUCTORS
from jitsycl.abi.source import Helper
from jitsycl.compiler.core.diagnostics import Refusal, is_ours, refusing
from jitsycl.compiler.core.types import NEVER, NOTHING, Array, Compound, Constant, Type, leaf_types
from jitsycl.compiler.core.values import Value, bundle, compilation
from jitsycl.compiler.frontend.ssa import Function, Place, is_phi, source_name
from jitsycl.compiler.inference import deferral, spans
from jitsycl.compiler.inference.lifetimes import Lifetimes, holds
from jitsycl.compiler.inference.operations import Operation, operation
from jitsycl.compiler.rules import calls, helpers, messages, storage
from jitsycl.compiler.rules.arrays import Origin
from jitsycl.compiler.rules.conversion import unify
from jitsycl.lang.memory import AddressSpace

#: Values in tuples that one function may type again. `t = t[1:] + (x,)` in a loop takes `len(t) ** 2`.
MAX_RETYPED = 100_000


@dataclasses.dataclass
class Inferred:
    function: Function
    args: tuple[Type, ...]
    #: The `@njit` function that this is, or that it is called from.
    numba: Helper | None
    types: dict[str, Type]
    #: The blocks that can run, each before those that it dominates.
    order: list[int]
    result: Type
    #: Blocks that raise a bare AssertionError in place of pytest's rewritten explanation.
    plain_asserts: set[int]
    #: The variables that loops carry from one round to the next.
    carried: set[str]
    has_loop: bool
    lifetimes: Lifetimes
    writes: frozenset[Origin]


def captured_argument(node: Any, argument_count: int) -> int | None:
    """Which argument an expression reads, counting a closure's captured values as the last."""
    if isinstance(node, ir.Arg):
        return int(node.index)
    if isinstance(node, ir.FreeVar) and isinstance(node.value, calls.Captured):
        return argument_count + node.value.index
    return None


def meaning(
    statement: ir.Assign, function: Function, numba: Helper | None, types: dict[str, Type]
) -> Operation:
    node = statement.value
    if getattr(node, "op", None) == "saved":
        return Operation(
            lambda *held: next(iter(held), Value(NOTHING)), [node.value] * (node.value.name in types)
        )
    if getattr(node, "op", None) == "call" and (span := spans.span(node, function, types)):
        return Operation(
            lambda *bounds: bundle("slice", [*bounds, None], span), list(node.args), (slice, span)
        )
    if numba and numba.function.__code__ is function.code and isinstance(statement.value, ir.Var):
        if (declared := numba.local_types.get(source_name(statement.target))) is not None:
            return Operation(lambda value: helpers.as_declared(value, np.dtype(declared)), [statement.value])
    return operation(statement.value, function.scope)


class _Inference:
    def __init__(self, function: Function, args: tuple[Type, ...], numba: Helper | None) -> None:
        self.function, self.args, self.numba = function, args, numba
        self.types: dict[str, Type] = {}
        self.edges: set[tuple[int, int]] = set()
        self.plain_asserts: set[int] = set()
        self.results: dict[Place, Type] = {}
        self.writes: dict[Place, frozenset[Origin]] = {}
        #: One may concern a first guess at a type, which is corrected later.
        self.refusals: dict[Place, Refusal] = {}
        #: For each block that can run, the last statement that control has got to.
        self.progress: dict[int, int] = {}
        self.waiting: set[Place] = set()
        self.heap: list[Place] = []
        #: What waits for the end of the first pass, so that a loop's types come from all its paths at once.
        self.deferred: list[Place] | None = []
        self.place = (-1, 0)
        self.retyped = 0

    def run(self) -> Inferred:
        function = self.function
        self._enter(min(function.blocks))
        self._drain()
        self.heap, self.deferred = sorted(self.deferred or ()), None
        self._drain()
        if self.refusals:
            raise self.refusals[min(self.refusals)]
        lifetimes = Lifetimes(function, self.types, self.edges)
        if not is_ours(function.code):
            lifetimes.refuse_reused_iterators()
        lifetimes.refuse_late_binding()
        if function.code.co_name in CONSTRUCTORS:
            lifetimes.refuse_copies_of_self()
        deferral.refuse_changed_operands(function, self.types, self.writes)
        heads = [function.blocks[label] for label in function.loops if label in self.progress]
        carried = {s.target.name for head in heads for s in head.body if is_phi(s)}
        return Inferred(
            function, self.args, self.numba, self.types, sorted(self.progress), self._result(),
            self.plain_asserts, carried, bool(heads), lifetimes, frozenset().union(*self.writes.values()),
        )  # fmt: skip

    def _schedule(self, place: Place) -> None:
        if place not in self.waiting and place[1] <= self.progress.get(place[0], -1):
            self.waiting.add(place)
            if self.deferred is not None and place <= self.place:
                self.deferred.append(place)
            else:
                heapq.heappush(self.heap, place)

    def _enter(self, label: int) -> None:
        self.progress.setdefault(label, 0)
        for index, statement in enumerate(self.function.blocks[label].body):
            self._schedule((label, index))
            if not is_phi(statement):
                break

    def _drain(self) -> None:
        while self.heap:
            label, index = place = self.place = heapq.heappop(self.heap)
            self.waiting.remove(place)
            self.refusals.pop(place, None)
            statement = self.function[place]
            try:
                with refusing():
                    goes_on = self._statement(place, statement)
            except Refusal as refusal:
                goes_on = False
                if self._explains_an_assert(label):
                    self.plain_asserts.add(label)
                else:
                    self.refusals[place] = refusal.at(self.function.code, self._offset(statement))
            if goes_on and index == self.progress[label] and not statement.is_terminator:
                self.progress[label] += 1
                self._schedule((label, index + 1))

    def _offset(self, statement: Any) -> int:
        # A phi has no place of its own, so blame the end of a path that leads to it.
        blocks = self.function.blocks
        path = blocks[max(statement.value.incoming_blocks)].body if is_phi(statement) else [statement]
        return max(s.loc.col or 0 for s in path)

    def _result(self) -> Type:
        result = NEVER
        for place, type_ in sorted(self.results.items()):
            merged = type_ if result is NEVER else unify(result, type_)
            if merged is None:
                kinds = " and ".join(_told_apart(result, type_))
                raise Refusal(
                    f"this function returns both {kinds}", "Return the same kind of value on every path."
                ).at(self.function.code, self._offset(self.function[place]))
            result = merged
        return result

    def _explains_an_assert(self, label: int) -> bool:
        loads = self.function.blocks[label].find_insts(ir.Assign)
        return any(isinstance(load.value, ir.Global) and load.value.name == "@pytest_ar" for load in loads)

    def _statement(self, place: Place, statement: Any) -> bool:
        """Type one statement. False if control cannot get past it."""
        if isinstance(statement, ir.Assign):
            name = statement.target.name
            type_ = self._phi(place[0], statement) if is_phi(statement) else self._value(statement)
            if type_ is not None and type_ != self.types.get(name):
                self.types[name] = type_
                for use in self.function.uses[name]:
                    self._schedule(use)
            return type_ is not NEVER
        if isinstance(statement, ir.Branch | ir.Jump):
            taken = statement.get_targets()
            if len(taken) == 2 and isinstance(condition := self._type_of(statement.cond), Constant):
                taken = [taken[not condition.value]]
            for end in taken:
                if (place[0], end) not in self.edges:
                    self.edges.add((place[0], end))
                    self._enter(end)
        elif isinstance(statement, ir.Return):
            self.results[place] = self._type_of(statement.value)
        elif isinstance(statement, ir.Raise) and statement.exception is not None:
            self._trial(statement, Operation(messages.raise_, [statement.exception]))
        elif not isinstance(statement, ir.Del):
            raise Refusal("kernels cannot use this kind of statement")
        return True

    def _value(self, statement: ir.Assign) -> Type:
        argument = captured_argument(statement.value, self.function.ir.arg_count)
        if argument is not None:
            return self.args[argument]
        if isinstance(statement.value, ir.Var) and self.numba is None:
            return self._type_of(statement.value)
        return self._trial(statement, meaning(statement, self.function, self.numba, self.types))

    def _trial(self, statement: Any, meaning: Operation) -> Type:
        types, known = tuple(map(self._type_of, meaning.operands)), compilation().result_types
        if statement.loc.col in self.function.copied and any(map(_reaches_a_group, types)):
            raise Refusal(
                "the items of a group must make this call together, with operands of one kind",
                "Give each operand the same kind of value on every path.",
            )
        shared, own = ((key, types, id(self.numba)) for key in (meaning.key or id(statement), id(statement)))
        if (found := known.get(own) or known.get(shared)) is None:
            found = self._tried(statement, meaning, types)
            # An array that a statement makes, or leaves to the next, is that statement's alone.
            is_own = storage.made_origins(found[0]) or holds(found[0], "expression", "generator")
            known[own if is_own else shared] = found
        self.writes[self.place] = found[1]
        return found[0]

    def _tried(
        self, statement: Any, meaning: Operation, types: tuple[Type, ...]
    ) -> tuple[Type, frozenset[Origin]]:
        """The type of its result, and what it may write."""
        state = compilation()
        outer, state.effects = state.effects, set()
        try:
            with state.scratch_frame(self.function.code, statement.loc.col or 0, self.numba):
                value = meaning.emit(*map(Value, types))
                if isinstance(statement, ir.Assign):
                    value = deferral.settled(value, self.function, statement.target)
                return value.type, frozenset(state.effects)
        finally:
            state.effects = outer

    def _type_of(self, variable: ir.Var) -> Type:
        if variable.name not in self.types:
            raise Refusal(f"'{source_name(variable)}' is used before it is assigned")
        return self.types[variable.name]

    def _phi(self, label: int, statement: ir.Assign) -> Type | None:
        phi, name = statement.value, statement.target.name
        merged = self.types.get(name) if label in self.function.loops else None
        for variable, start in zip(phi.incoming_values, phi.incoming_blocks, strict=True):
            if (start, label) in self.edges and variable.name in self.types:
                incoming = self.types[variable.name]
                both = incoming if merged is None else unify(merged, incoming)
                if both is None:
                    raise _conflict(source_name(statement.target), merged, incoming)
                merged = both
        if isinstance(merged, Compound) and self.types.get(name, merged) != merged:
            self.retyped += merged.size
            if self.retyped > MAX_RETYPED:
                raise Refusal(
                    f"the types of the {merged.size:,} values in '{source_name(statement.target)}' change "
                    "a few at a time, in too many rounds of this loop",
                    "Keep them in a js.PrivateArray(n, dtype).",
                )
        return merged


def _reaches_a_group(type_: Type) -> bool:
    return holds(type_, "sub-group") or any(
        Value(leaf).kind in ("group", "nditem") for leaf in leaf_types(type_)
    )


def _told_apart(first: Type, second: Type) -> list[str]:
    """Descriptions that differ, if the types do in any way that a user would know of."""
    plain = [Value(type_).describe() for type_ in (first, second)]
    if plain[0] == plain[1] and isinstance(first, Array) and isinstance(second, Array):
        spaces = (AddressSpace(type_.addrspace).name.lower() for type_ in (first, second))
        return [f"{plain[0]} in {space} memory" for space in spaces]
    if plain[0] == plain[1] and isinstance(first, Compound) and first.kind == "tuple":
        for pair in zip(first.parts, second.parts, strict=False):
            if unify(*pair) is None:
                return [f"{plain[0]} holding {part}" for part in _told_apart(*pair)]
    return plain


def _conflict(name: str, first: Type, second: Type) -> Refusal:
    subject = "this expression" if name.startswith("$") else f"'{name}'"
    one, other = _told_apart(first, second)
    if one == other:
        return Refusal(
            f"which {one} {subject} is depends on the path taken",
            "Only numbers, arrays and tuples of them can vary: use it inside each branch.",
        )
    advice = "Give it one kind of value, or use two variables."
    if Value(first).is_array or Value(second).is_array:
        advice = "Start it as an array of its final shape and dtype, as with np.zeros(3) or .astype(float)."
    return Refusal(f"{subject} is {one} on one path and {other} on another", advice)


def infer(function: Function, args: tuple[Type, ...], numba: Helper | None) -> Inferred:
    return _Inference(function, args, numba).run()
