"""Decides whether a statement's array expression or generator is worked out at once, or by its one user.

Deferring is what makes `np.sum((a - b) ** 2)` a single loop with no temporary.
"""

from collections.abc import Mapping
from typing import Any

from numba.core import ir

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Array, Type, leaf_types
from jitsycl.compiler.core.values import RULES, SETTLE, Value
from jitsycl.compiler.frontend.ssa import Function, Place
from jitsycl.compiler.inference.lifetimes import holds
from jitsycl.compiler.rules.arrays import Origin
from jitsycl.lang.memory import AddressSpace

_USERS = "binop", "inplace_binop", "unary", "call", "getattr"


def _op(statement: Any) -> str | None:
    return getattr(statement.value, "op", None) if isinstance(statement, ir.Assign) else None


def _between(function: Function, name: str) -> list[Place]:
    (label, start), (_, end) = function.definitions[name], function.uses[name][0]
    return [(label, index) for index in range(start + 1, end)]


def _can_wait(value: Value, between: list[Any]) -> bool:
    if value.kind == "generator":  # a generator expression waits in Python too
        is_lazy = value.type.parts[0].detail.__name__ == "<genexpr>"
        return is_lazy or all(_op(statement) in (None, "null", "make_function") for statement in between)
    calls = [statement.target.name for statement in between if _op(statement) == "call"]
    is_fixed = value.kind == "expression" and all(type(e) is int for e in value.type.detail.extents)
    # An assignment lies between in `a[i], a[j] = a[j] + x, a[i] + x`.
    return not calls or not (is_fixed or any(name.startswith("$assign") for name in calls))


def settled(value: Value, function: Function, target: ir.Var) -> Value:
    """`value` is to be assigned to `target`."""
    if not holds(value.type, "expression", "generator"):
        return value
    uses = function.uses[target.name]
    user = _op(function[uses[0]]) if target.is_temp and len(uses) == 1 else None
    is_near = user in _USERS and uses[0][0] == function.definitions[target.name][0]
    if is_near and _can_wait(value, [function[place] for place in _between(function, target.name)]):
        return value
    return RULES[SETTLE](value, may_be_generator=user in ("exhaust_iter", "gather"))


def refuse_changed_operands(
    function: Function, types: Mapping[str, Type], writes: Mapping[Place, frozenset[Origin]]
) -> None:
    """NumPy would have read them before the change."""
    for name, type_ in types.items():
        for place in _between(function, name) if holds(type_, "expression") else ():
            written = writes.get(place, frozenset())
            is_shared = any(origin.kind != "private" for origin in written)
            for leaf in leaf_types(type_):
                if isinstance(leaf, Array) and (
                    leaf.origins & written or (is_shared and leaf.addrspace != AddressSpace.PRIVATE)
                ):
                    raise Refusal(
                        "this call may change an array that the rest of the expression has yet to read",
                        "Make the call in a statement of its own.",
                    ).at(function.code, function[place].loc.col or 0)
