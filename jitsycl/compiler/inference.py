"""Type inference that follows constants through branches.

Numba's own solver merges every type that a variable passes through on the way to the answer, and
types branches that cannot be taken. Neither suits rules in which a literal adapts to the other
operand, or a helper that tests `x is None` or `a.ndim`. So this propagates types forward over
Numba's SSA form, and only along edges that can run.
"""

from __future__ import annotations

import dataclasses
from types import CodeType
from typing import Any

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks

from jitsycl.compiler.diagnostics import Refusal
from jitsycl.compiler.operations import Operation, operation
from jitsycl.compiler.rules import calls, messages
from jitsycl.compiler.rules.conversion import unify
from jitsycl.compiler.types import NEVER, Compound, Constant, Type
from jitsycl.compiler.values import Value, compilation

#: Types only widen, and no chain of widenings is this long unless a tuple grows in a loop.
_MAX_ROUNDS = 50


@dataclasses.dataclass
class Inferred:
    types: dict[str, Type]
    #: The blocks that can run, each before those that it dominates.
    order: list[int]
    result: Type
    #: Blocks that raise a bare AssertionError in place of pytest's rewritten explanation.
    plain_asserts: set[int]
    #: The variables that loops carry from one round to the next.
    carried: set[str]
    has_loop: bool


def is_phi(statement: Any) -> bool:
    return (
        isinstance(statement, ir.Assign)
        and isinstance(statement.value, ir.Expr)
        and statement.value.op == "phi"
    )


def captured_argument(node: Any, argument_count: int) -> int | None:
    """Which argument an expression reads, counting a closure's captured values as the last."""
    if isinstance(node, ir.Arg):
        return int(node.index)
    if isinstance(node, ir.FreeVar) and isinstance(node.value, calls.Captured):
        return argument_count + node.value.index
    return None


class _Inference:
    def __init__(self, function: ir.FunctionIR, args: tuple[Type, ...]) -> None:
        self.function, self.args = function, args
        self.code: CodeType = function.func_id.code
        self.scope = function.func_id.func.__globals__
        graph = compute_cfg_from_blocks(function.blocks)
        self.order: list[int] = graph.topo_order()
        self.loop_heads = set(graph.loops())
        self.types: dict[str, Type] = {}
        self.edges: set[tuple[int, int]] = set()
        self.plain_asserts: set[int] = set()
        self.results: list[tuple[Type, Any]] = []

    def run(self) -> Inferred:
        for _ in range(_MAX_ROUNDS):
            before = dict(self.types), set(self.edges)
            self.results = []
            reached, refusals = [], []
            for label in self.order:
                if label == self.order[0] or any(end == label for _, end in self.edges):
                    reached.append(label)
                    try:
                        self._block(label)
                    except Refusal as refusal:
                        # It may concern a first guess at a type, which a later round corrects.
                        refusals.append(refusal)
            if before == (self.types, self.edges):
                if refusals:
                    raise refusals[0]
                heads = (self.function.blocks[label] for label in self.loop_heads)
                carried = {s.target.name for head in heads for s in head.body if is_phi(s)}
                has_loop = not set(reached).isdisjoint(self.loop_heads)
                return Inferred(self.types, reached, self._result(), self.plain_asserts, carried, has_loop)
        raise Refusal("a variable's type keeps changing in a loop").at(self.code, 0)

    def _result(self) -> Type:
        result = NEVER
        for type_, statement in self.results:
            merged = type_ if result is NEVER else unify(result, type_)
            if merged is None:
                kinds = f"{Value(result).describe()} and {Value(type_).describe()}"
                raise Refusal(
                    f"this function returns both {kinds}", "Return the same kind of value on every path."
                ).at(self.code, statement.loc.col or 0)
            result = merged
        return result

    def _block(self, label: int) -> None:
        for statement in self.function.blocks[label].body:
            try:
                if not self._statement(label, statement):
                    return
            except Refusal as refusal:
                if self._explains_an_assert(label):
                    self.plain_asserts.add(label)
                    return
                # A phi has no place of its own, so blame the end of a path that leads to it.
                path = (
                    self.function.blocks[max(statement.value.incoming_blocks)].body
                    if is_phi(statement)
                    else [statement]
                )
                raise refusal.at(self.code, max(s.loc.col or 0 for s in path)) from refusal.__cause__

    def _explains_an_assert(self, label: int) -> bool:
        loads = self.function.blocks[label].find_insts(ir.Assign)
        return any(isinstance(load.value, ir.Global) and load.value.name == "@pytest_ar" for load in loads)

    def _statement(self, label: int, statement: Any) -> bool:
        """Type one statement. False if control cannot get past it."""
        if isinstance(statement, ir.Assign):
            type_ = self._phi(label, statement) if is_phi(statement) else self._value(statement)
            if type_ is not None:
                self.types[statement.target.name] = type_
            return type_ is not NEVER
        if isinstance(statement, ir.Branch):
            condition = self._type_of(statement.cond)
            taken = [statement.truebr, statement.falsebr]
            if isinstance(condition, Constant):
                taken = [taken[not condition.value]]
            self.edges.update((label, end) for end in taken)
        elif isinstance(statement, ir.Jump):
            self.edges.add((label, statement.target))
        elif isinstance(statement, ir.Return):
            self.results.append((self._type_of(statement.value), statement))
        elif isinstance(statement, ir.Raise) and statement.exception is not None:
            self._trial(statement, Operation(messages.raise_, [statement.exception]))
        elif not isinstance(statement, ir.Del):
            raise Refusal("kernels cannot use this kind of statement")
        return True

    def _value(self, statement: ir.Assign) -> Type:
        if isinstance(statement.value, ir.Var):
            return self._type_of(statement.value)
        argument = captured_argument(statement.value, self.function.arg_count)
        if argument is not None:
            return self.args[argument]
        return self._trial(statement, operation(statement.value, self.scope))

    def _trial(self, statement: Any, meaning: Operation) -> Type:
        types, known = tuple(map(self._type_of, meaning.operands)), compilation().result_types
        key = meaning.key or id(statement), types
        if key not in known:
            with compilation().scratch_frame(self.code, statement.loc.col or 0):
                known[key] = meaning.emit(*map(Value, types)).type
        return known[key]

    def _type_of(self, variable: ir.Var) -> Type:
        if variable.name not in self.types:
            raise Refusal(f"'{variable.unversioned_name}' is used before it is assigned")
        return self.types[variable.name]

    def _phi(self, label: int, statement: ir.Assign) -> Type | None:
        phi, name = statement.value, statement.target.name
        merged = self.types.get(name) if label in self.loop_heads else None
        for variable, start in zip(phi.incoming_values, phi.incoming_blocks, strict=True):
            if (start, label) in self.edges and getattr(variable, "name", None) in self.types:
                incoming = self.types[variable.name]
                both = incoming if merged is None else unify(merged, incoming)
                if both is None:
                    raise self._conflict(statement.target.unversioned_name, merged, incoming)
                merged = both
        return merged

    @staticmethod
    def _conflict(name: str, first: Type, second: Type) -> Refusal:
        subject = "this expression" if name.startswith("$") else f"'{name}'"
        one, other = Value(first).describe(), Value(second).describe()
        if one == other and isinstance(first, Constant | Compound):
            return Refusal(
                f"which {one} {subject} is depends on the path taken",
                "Only numbers, arrays and tuples of them can vary: use it inside each branch.",
            )
        return Refusal(
            f"{subject} is {one} on one path and {other} on another",
            "Give it one kind of value, or use two variables.",
        )


def infer(function: ir.FunctionIR, args: tuple[Type, ...]) -> Inferred:
    return _Inference(function, args).run()
