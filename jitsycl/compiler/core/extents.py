"""What is known of an array's length along an axis while compiling.

An extent is an int, a `Formula` of the arguments' extents, or None if only the running kernel can tell.
Working out a formula compiles those arguments' extents in, so that is done only where a value needs it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from jitsycl.compiler.core.diagnostics import Refusal


class Formula(NamedTuple):
    #: None for an argument's own extent. Its one operand is then its position among the launch's values.
    function: Callable[..., int] | None
    operands: tuple[Any, ...]


Extent = int | Formula | None


def of_argument(position: int) -> Formula:
    return Formula(None, (position,))


def at_most(count: Extent) -> Formula:
    """One that the kernel must confirm: `a[i : i + 3]` is shorter if it reaches past an end."""
    return Formula(int, (count,))


def derived(function: Callable[..., int], *operands: Any) -> Extent:
    if any(operand is None for operand in operands):
        return None
    return (
        Formula(function, operands) if any(isinstance(x, Formula) for x in operands) else function(*operands)
    )


def is_exact(extent: Extent) -> bool:
    if isinstance(extent, Formula):
        return extent.function is not int and all(map(is_exact, extent.operands))
    return extent is not None


def has_one_value(extent: Extent) -> bool:
    """Whether all arrays that have it are as long. Two that may have been swapped need not be."""
    if isinstance(extent, Formula):
        return extent.function not in (int, _same) and all(map(has_one_value, extent.operands))
    return extent is not None


def positions(extent: Extent) -> set[int]:
    if not isinstance(extent, Formula):
        return set()
    return set().union(*map(positions, extent.operands)) if extent.function else {extent.operands[0]}


def evaluate(extent: Any, read: Callable[[int], int]) -> Any:
    """`read` gives an argument's extent by its position."""
    if not isinstance(extent, Formula):
        return extent
    operands = [evaluate(operand, read) for operand in extent.operands]
    return (extent.function or read)(*operands)


def _same(*counts: int) -> int:
    if len(set(counts)) > 1:
        raise Refusal(
            f"this array's length is {' or '.join(map(str, sorted(set(counts))))}, depending on the path",
            "Give it one shape on every path.",
        )
    return counts[0]


def joined(first: Extent, second: Extent) -> Extent:
    """Where paths meet. Formulas do not nest here, or a loop's types would never settle."""
    if first == second:
        return first
    given: list[Any] = [first, second]
    if None not in given and len(unsure := [e for e in given if not is_exact(e)]) == 1:
        return unsure[0] if type(unsure[0].operands[0]) is int else None
    choices = {c for e in given for c in (e.operands if getattr(e, "function", 0) is _same else [e])}
    if sum(type(c) is int for c in choices) > 1 or not all(map(_is_simple, choices)):
        return None
    return Formula(_same, tuple(sorted(choices, key=repr)))


def _is_simple(extent: Extent, depth: int = 2) -> bool:
    if isinstance(extent, Formula):
        return is_exact(extent) and depth > 0 and all(_is_simple(part, depth - 1) for part in extent.operands)
    return extent is not None


def sliced(count: int, bounds: tuple[int | None, ...]) -> int:
    return len(range(count)[slice(*bounds)])


def product(*counts: int) -> int:
    return math.prod(counts)


def count(shape: Iterable[Extent]) -> float:
    """Of an array's elements. It is infinite unless they are all fixed."""
    listed = list(shape)
    return math.prod(e for e in listed if type(e) is int) if all(type(e) is int for e in listed) else math.inf
