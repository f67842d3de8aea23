"""Finds the length of a slice such as `a[i - 1 : i + 2]`, whose bounds differ by a constant."""

import collections
import operator
from collections.abc import Mapping
from typing import Any

from numba.core import ir

from jitsycl.compiler.core.types import Constant, Type
from jitsycl.compiler.frontend.ssa import Function

#: Coefficients by variable, with the constant term under "".
Linear = collections.Counter[str]


def _linear(variable: ir.Var, function: Function, types: Mapping[str, Type]) -> Linear:
    """A constant that comes from a phi does not count, as that may be only a first guess at its type."""
    place, type_ = function.definitions.get(variable.name), types.get(variable.name)
    node: Any = function[place].value if place else None
    if isinstance(node, ir.Const | ir.Global | ir.FreeVar | ir.Arg) and isinstance(type_, Constant):
        if type(type_.value) is int:
            return Linear({"": type_.value})
    if isinstance(node, ir.Var):
        return _linear(node, function, types)
    if getattr(node, "op", None) == "binop" and node.fn in (operator.add, operator.sub, operator.mul):
        left, right = (_linear(side, function, types) for side in (node.lhs, node.rhs))
        if node.fn is not operator.mul:
            (left.update if node.fn is operator.add else left.subtract)(right)
            return left
        for factor, terms in (left, right), (right, left):
            if set(factor) == {""}:
                return Linear({name: factor[""] * coefficient for name, coefficient in terms.items()})
    return Linear([variable.name])


def span(call: ir.Expr, function: Function, types: Mapping[str, Type]) -> int | None:
    """None unless this is a call of `slice` with such bounds, and no step."""
    if types.get(call.func.name) != Constant(slice) or len(call.args) != 2:
        return None
    start, stop = (_linear(bound, function, types) for bound in call.args)
    stop.subtract(start)
    count = stop.pop("", 0)
    return count if count > 0 and not any(stop.values()) else None
