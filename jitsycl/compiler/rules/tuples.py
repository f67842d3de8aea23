"""Indexing and comparing tuples."""

from __future__ import annotations

import operator
from typing import Any

from jitsycl.compiler.diagnostics import Refusal
from jitsycl.compiler.rules import messages
from jitsycl.compiler.rules.conversion import as_int, choose, promote, require_numbers
from jitsycl.compiler.values import Value, apply, compilation, wrap


def pick(items: list[Value], position: Value) -> Value:
    """`items[position]` for a position in range, by halving so that long tuples stay cheap."""
    if len(items) < 2:
        return items[0] if items else wrap(0)
    if all(item.kind == "number" for item in items) and len({item.type for item in items}) > 1:
        items = promote("this", *items)  # all at once, or a pair could meet in too narrow a type
    half = len(items) // 2
    return choose(position < half, pick(items[:half], position), pick(items[half:], position - half))


def getitem(items: list[Value], index: Value) -> Any:
    if index.kind == "slice":
        return tuple(items[slice(*(part.constant("a slice of a tuple") for part in index.parts))])
    require_numbers("a tuple index", [index], "biu")
    if index.is_constant:
        if not -len(items) <= index.type.value < len(items):
            raise Refusal(f"index {index.type.value} is out of range for a tuple of {len(items)}")
        return items[index.type.value]
    index = as_int(index)
    position = choose(index < 0, index + len(items), index)
    if compilation().options.check:
        outside = (position < 0) | (position >= len(items))
        messages.fail_if(
            outside, IndexError, "index ", index, f" is out of range for a tuple of {len(items)}"
        )
    return pick(items, position)


def compare(function: Any, left: list[Value], right: list[Value]) -> Value:
    """The first pair that differs decides, and otherwise the lengths do."""
    result = wrap(function(len(left), len(right)))
    if function in (operator.eq, operator.ne) and len(left) != len(right):
        return result
    for a, b in reversed(list(zip(left, right, strict=False))):
        result = choose(a.equals(b), result, apply(bool, apply(function, a, b)))
    return result
