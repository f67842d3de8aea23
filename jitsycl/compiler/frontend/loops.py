"""Gives each loop of the source a header of its own.

Blocks are numbered in the source's order, so an edge that does not go forwards closes a loop. CPython lets
one loop's edges go to two places, and two loops' edges to one. A device's compiler would see other loops than
the source has, which items leave at different times though there is a barrier inside.
"""

import collections
from collections.abc import Iterable
from typing import Any

from numba.core import ir

Blocks = dict[int, Any]


def back_edges(blocks: Blocks) -> dict[int, list[int]]:
    """For each header, the blocks that jump back to it."""
    found = collections.defaultdict(list)
    for label in sorted(blocks):
        for target in blocks[label].terminator.get_targets():
            if target <= label:
                found[target].append(label)
    return found


def _retarget(blocks: Blocks, sources: Iterable[int], old: int, new: int) -> None:
    for source in sources:
        last = blocks[source].terminator
        for name in ("target", "truebr", "falsebr"):
            if getattr(last, name, None) == old:
                setattr(last, name, new)


def join_continues(blocks: Blocks, nested: set[int]) -> None:
    """In `while True`, `continue` goes to an empty block ahead of where the end of the body goes.

    An empty block that follows another is in `nested`: the end of an outer `while True` may go there too.
    """
    edges = back_edges(blocks)
    for header in sorted(edges, reverse=True):
        first = blocks[header].body[0]
        if isinstance(first, ir.Jump) and first.target > header and edges[first.target]:
            end = max(edges[first.target])
            own = [source for source in edges[header] if header not in nested or source < end]
            _retarget(blocks, own, header, first.target)
            edges[header] = [source for source in edges[header] if source not in own]


def continue_at_last_tests(blocks: Blocks, tests: dict[int, int]) -> None:
    """Where a `while` keeps both copies of its test, leave the first outside the loop."""
    edges = back_edges(blocks)
    for copy, original in tests.items():
        if copy in blocks:
            _retarget(blocks, [source for source in edges[original] if source < copy], original, copy)


def separate_headers(blocks: Blocks, tests: dict[int, int]) -> None:
    """A `while True` that begins with another `while` jumps back to that one's test."""
    for header, sources in back_edges(blocks).items():
        ends = [copy for copy, original in tests.items() if original == header]
        if ends and sources[-1] > max(ends):
            outside = [label for label in blocks if not header <= label <= max(ends)]
            _retarget(blocks, outside, header, header - 1)
            blocks[header - 1] = ir.Block(blocks[header].scope, blocks[header].loc)
            blocks[header - 1].append(ir.Jump(header, blocks[header].body[0].loc))
