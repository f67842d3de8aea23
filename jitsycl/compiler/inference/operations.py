"""Reads each expression of Numba's IR as a rule applied to variables."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from numba.core import ir

from jitsycl.abi.classes import SPECIAL_METHODS
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.values import RULES, SETTLE, Value, apply, bundle, compilation, wrap
from jitsycl.compiler.rules import arrays, calls, comprehensions, sequences
from jitsycl.compiler.rules.ndarrays import assignment


class Operation(NamedTuple):
    emit: Callable[..., Value]
    operands: list[ir.Var]
    #: Equal for operations whose result type depends on their operands' types in the same way.
    key: Hashable = None


def _applying(function: Any, *operands: ir.Var, then: tuple[Any, ...] = ()) -> Operation:
    return Operation(lambda *values: apply(function, *values, *then), list(operands), (function, then))


def _operating(function: Any, *operands: ir.Var) -> Operation:
    return Operation(lambda *values: calls.operate(function, list(values)), list(operands), function)


def _in_place(expr: ir.Expr) -> Operation:
    def emit(target: Value, operand: Value) -> Value:
        if compilation().objects.overridden(target):
            if (own := RULES[SPECIAL_METHODS](expr.fn, [target, operand], {})) is not None:
                return own
        if target.kind == "tuple" and target.type.detail is list:
            raise Refusal("a list cannot change in a kernel", "Use np.array() for values that change.")
        if target.is_array:
            return assignment.update(expr.immutable_fn, target, operand)
        result = calls.operate(expr.immutable_fn, [target, operand])
        if target.kind != "array":
            return result
        arrays.store(target, result)  # a 0-D view
        return target

    return Operation(emit, [expr.lhs, expr.rhs], expr.fn)


def _gather(expr: ir.Expr) -> Operation:
    def emit(*values: Value) -> Value:
        pairs = zip(values, expr.items, strict=True)
        return bundle(
            "tuple",
            [p for v, (_, starred) in pairs for p in (sequences.fixed_items(v) if starred else [v])],
            expr.cls,
        )

    return Operation(emit, [item for item, _ in expr.items])


def _refusing(cause: str, advice: str = "") -> Operation:
    def emit() -> Value:
        raise Refusal(cause, advice)

    return Operation(emit, [])


def _call(expr: ir.Expr) -> Operation:
    if expr.varkwarg is not None:
        return _refusing("kernels cannot pass **keywords", "Name each one.")
    keywords = dict(expr.kws)
    starred = [] if expr.vararg is None else [expr.vararg]
    count = len(expr.args)

    def emit(callee: Value, *values: Value) -> Value:
        args = list(values[:count])
        if starred:
            args += sequences.fixed_items(RULES[SETTLE](values[-1], may_be_generator=True))
        return calls.call(callee, args, dict(zip(keywords, values[count:], strict=False)))

    return Operation(emit, [expr.func, *expr.args, *keywords.values(), *starred])


def _make_function(expr: ir.Expr, scope: dict[str, Any]) -> Operation:
    given = [part for part in (expr.closure, expr.defaults) if part is not None]

    def emit(*values: Value) -> Value:
        captured = values[0].parts if expr.closure is not None else []
        defaults = values[-1].parts if expr.defaults is not None else []
        return calls.make_closure(expr.code, scope, captured, defaults)

    return Operation(emit, given)


def operation(node: Any, scope: dict[str, Any]) -> Operation:
    """The meaning of the right-hand side of an assignment in a function with globals `scope`."""
    if isinstance(node, ir.Var):
        return Operation(lambda value: value, [node])
    if isinstance(node, ir.Const | ir.Global | ir.FreeVar):
        if node.value is ir.UNDEFINED:
            return _refusing(f"the name '{node.name}' is not defined")
        return Operation(lambda: wrap(node.value), [])
    match node.op:
        case "call":
            return _call(node)
        case "binop":
            return _operating(node.fn, node.lhs, node.rhs)
        case "inplace_binop":
            return _in_place(node)
        case "unary":
            return _operating(node.fn, node.value)
        case "cast":
            return operation(node.value, scope)
        case "getattr":
            return _applying(getattr, node.value, then=(node.attr,))
        case "getitem":
            return _applying(operator.getitem, node.value, node.index)
        case "static_getitem":
            return _applying(operator.getitem, node.value, then=(node.index,))
        case "build_tuple" | "build_set":  # only the constant of `x in {1, 2}` gets this far
            return Operation(lambda *items: bundle("tuple", items), list(node.items))
        case "gather":
            return _gather(node)
        case "exhaust_iter":
            return Operation(lambda value: sequences.unpack(value, node.count), [node.value])
        case "getiter":
            return Operation(sequences.iterator, [node.value])
        case "iternext":
            return Operation(sequences.advance, [node.value])
        case "pair_first" | "pair_second":
            return Operation(lambda pair: pair.part(node.op == "pair_second"), [node.value])
        case "make_function":
            return _make_function(node, scope)
        case "null" | "undef":
            return Operation(lambda: wrap(None), [])
        case "build_list":
            return Operation(lambda *items: bundle("tuple", items, list), list(node.items))
        case "begin":
            return Operation(comprehensions.begin, [node.consumer] * (node.consumer is not None))
        case "append":
            append = functools.partial(comprehensions.append, node.is_filtered)
            return Operation(append, [node.state, node.value, *node.iterators])
        case "finish" | "is_decided":
            return Operation(getattr(comprehensions, node.op), [node.state])
    return _refusing(f"kernels cannot use this kind of expression ({node.op})")
