"""Arithmetic on arrays' sizes, which keeps track of the extents that a result follows from."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from jitsycl.abi.classes import COMPARISONS
from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.compiler.core import extents
from jitsycl.compiler.core.types import INT, Size
from jitsycl.compiler.core.values import Value, wrap


def _extents(operands: Sequence[Value]) -> list[Any]:
    """Empty unless there is a size among them, and all the others are sizes or small literals."""
    known = [x.type.extent if isinstance(x.type, Size) else getattr(x.type, "value", None) for x in operands]
    are_fit = all(isinstance(x, extents.Formula) or (type(x) is int and abs(x) < INDEX_LIMIT) for x in known)
    return known if are_fit and any(isinstance(x.type, Size) for x in operands) else []


def following(result: Value, function: Callable[..., int], operands: Sequence[Value]) -> Value:
    """`result` is what the kernel computes for `function` of them."""
    known = _extents(operands)
    return (
        Value(Size(extents.derived(function, *known)), result.ir) if known and result.type == INT else result
    )


def tracked(function: Any, operands: Sequence[Value], result: Value) -> Value:
    """After an operator of the source. A test of a fixed size is decided, so only one branch is compiled."""
    if len(operands) != 2 or not (known := _extents(operands)):
        return result
    if function in COMPARISONS and all(type(count) is int for count in known):
        return wrap(function(*known))
    divides = function is operator.floordiv and type(known[1]) is int and known[1] != 0
    is_kept = divides or function in (operator.add, operator.sub, operator.mul)
    return following(result, function, operands) if is_kept else result
