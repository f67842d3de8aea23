"""Recognizes the statements that fold a value into a variable or an element, however they are spelt."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from jitsycl.frontends.dpjit.syntax import names

#: By the names of NumPy's ufuncs.
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitOr: "bitwise_or",
    ast.BitAnd: "bitwise_and",
    ast.BitXor: "bitwise_xor",
    ast.Or: "logical_or",
    ast.And: "logical_and",
}
#: How the results of two parts of a loop are put together, for each operation that allows that.
MERGES = {
    **{name: name for name in "add multiply minimum maximum fmin fmax logical_or logical_and".split()},
    **{name: name for name in ("bitwise_or", "bitwise_and", "bitwise_xor")},
    **{"subtract": "add", "divide": "multiply", "min": "minimum", "max": "maximum"},
}
_CALLED = frozenset("add multiply min max minimum maximum fmin fmax".split())


class Update(NamedTuple):
    statement: ast.stmt
    target: Any
    #: A ufunc's name, or "min" or "max" for Python's, which pass over a nan.
    operation: str
    value: ast.expr
    #: Whether it makes a new array, where `+=` would change the old one.
    rebinds: bool = False
    #: What else must hold, as in `if valid and x > best: best = x`.
    conditions: tuple[ast.expr, ...] = ()


def _same(first: ast.AST, second: ast.AST) -> bool:
    return ast.unparse(first) == ast.unparse(second)


def _chain(target: ast.expr, value: ast.expr) -> tuple[str, ast.expr] | None:
    """`s + a`, `a + s`, or `s + a - b`."""
    if not isinstance(value, ast.BinOp) or (operation := _OPERATORS.get(type(value.op))) not in MERGES:
        return None
    if _same(value.left, target):
        return operation, value.right
    if _same(value.right, target) and MERGES[operation] == operation:
        return operation, value.left
    if (inner := _chain(target, value.left)) is None or MERGES[inner[0]] != MERGES[operation]:
        return None
    signs = ("+", "-") if MERGES[operation] == "add" else ("*", "/")
    sign = signs[inner[0] != operation] if MERGES[operation] in ("add", "multiply") else None
    joined = ast.BinOp(inner[1], value.op, value.right)
    rest = names.expression(f"A {sign} B", value, A=inner[1], B=value.right) if sign else joined
    return inner[0], ast.copy_location(rest, value)


def _extreme(target: ast.expr, test: ast.expr, new: ast.expr) -> str | None:
    """For a test that compares the two, and chooses `new` if it holds."""
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Gt | ast.GtE | ast.Lt | ast.LtE):
        return None
    sides, is_greater = [test.left, *test.comparators], isinstance(test.ops[0], ast.Gt | ast.GtE)
    for ordered, is_max in ((sides, is_greater), (sides[::-1], not is_greater)):
        if len(sides) == 2 and _same(ordered[0], new) and _same(ordered[1], target):
            return "max" if is_max else "min"
    return None


def _of_value(target: ast.expr, value: Any) -> tuple[str, ast.expr] | None:
    if isinstance(value, ast.IfExp) and _same(value.orelse, target):
        return (operation, value.body) if (operation := _extreme(target, value.test, value.body)) else None
    if isinstance(value, ast.BoolOp):
        operation, operands = _OPERATORS[type(value.op)], value.values
    elif (operation := names.called_name(value)) in _CALLED:
        operands = value.args
        if any(keyword.arg != "out" for keyword in value.keywords) or (
            len(operands) > 2 and len(operation) > 3
        ):
            return None
    else:
        return _chain(target, value)
    others = [operand for operand in operands if not _same(operand, target)]
    if (
        not others
        or len(others) != len(operands) - 1
        or (operation in ("min", "max") and not isinstance(value.func, ast.Name))
    ):
        return None
    field = "values" if isinstance(value, ast.BoolOp) else "args"
    return operation, others[0] if len(others) == 1 else type(value)(**vars(value) | {field: others})


def update_of(statement: Any) -> Update | None:
    if isinstance(statement, ast.AugAssign) and type(statement.op) in _OPERATORS:
        return Update(statement, statement.target, _OPERATORS[type(statement.op)], statement.value)
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        found = _of_value(target := statement.targets[0], statement.value)
        return found and Update(statement, target, *found, rebinds=isinstance(target, ast.Name))
    match statement:
        case ast.Expr(ast.Call(ufunc, [a, b], [ast.keyword("out", out)]) | ast.Call(ufunc, [a, b, out], [])):
            found = _of_value(out, ast.Call(ufunc, [a, b], []))
            return found and Update(statement, out, *found)
    if isinstance(statement, ast.If) and not statement.orelse and len(statement.body) == 1:
        test, (inner,) = statement.test, statement.body
        is_conjunction = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
        tests = test.values if is_conjunction else [test]  # type: ignore[attr-defined]
        for each in tests if isinstance(inner, ast.Assign) and len(inner.targets) == 1 else ():
            if operation := _extreme(target := inner.targets[0], each, inner.value):  # type: ignore[attr-defined]
                conditions = tuple(other for other in tests if other is not each)
                return Update(statement, target, operation, inner.value, False, conditions)  # type: ignore[attr-defined]
    return None


def updates_in(body: list[ast.stmt]) -> list[Update]:
    return [update for node in names.walk(body) if isinstance(node, ast.stmt) and (update := update_of(node))]


def folded_names(body: list[ast.stmt]) -> dict[str, list[Update]]:
    """The variables that only such statements assign. `found = True` is one, as `found = found or True`."""
    found: dict[str, list[Update]] = {}
    for update in updates_in(body):
        if isinstance(update.target, ast.Name) and not isinstance(update.statement, ast.Expr):
            found.setdefault(update.target.id, []).append(update)
    for node in names.walk(body):
        match node:
            case ast.Assign([ast.Name(name) as target], ast.Constant(bool(flag))) if (
                name not in names.readings(body)
            ):
                operation = "logical_or" if flag else "logical_and"
                found.setdefault(name, []).append(Update(node, target, operation, node.value))
    bound = names.bindings(body)
    return {name: updates for name, updates in found.items() if len(updates) == bound.count(name)}
