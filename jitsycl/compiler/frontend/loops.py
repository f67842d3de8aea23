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


def stepping(blocks: Blocks, header: int) -> int:
    """The block in which a `for` takes its next item. That of a long loop follows one for an EXTENDED_ARG."""
    first = blocks[header].terminator
    return first.target if isinstance(first, ir.Jump) and first.target > header else header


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


def _while_test(blocks: Blocks, header: int, end: int) -> list[int]:
    """The blocks that begin a `while` loop and lead either out of it or to one place in it."""
    inside, test = [label for label in sorted(blocks) if header <= label <= end], list[int]()
    for count, label in enumerate(inside[:-1], 1):
        for statement in blocks[label].body:
            if isinstance(statement, ir.Assign) and (
                getattr(statement.value, "op", None) == "iternext"
                or not (statement.target.is_temp or statement.loc.line == blocks[header].loc.line)
            ):
                return test
        targets = {target for at in inside[:count] for target in blocks[at].terminator.get_targets()}
        if header in targets:
            return test
        if targets.difference(inside) and targets.intersection(inside[count:]) == {inside[count]}:
            test = inside[:count]
    return test


def repeat_tests(blocks: Blocks, copies: Blocks) -> Blocks:
    """Repeat each `while` loop's test after its body, as CPython itself does up to 3.13.

    `copies` is a second reading of the same blocks. The result has new labels.
    """
    places: dict[tuple[int, ...], Any] = {(label,): block for label, block in blocks.items()}
    moved: dict[tuple[tuple[int, ...], int], tuple[int, ...]] = {}  # by a jump's place and its target
    for header, sources in sorted(back_edges(blocks).items(), reverse=True):
        # After those of inner loops that end in the same block.
        test = {label: (sources[-1], -header, label) for label in _while_test(blocks, header, sources[-1])}
        if test and all(len(place) == 1 or place[2] not in test for place in places):
            places |= {place: copies[label] for label, place in test.items()}
            moved |= {(place, label): test[label] for place in test.values() for label in test}
            moved |= {(place, header): test[header] for place in places if place[-1] in sources}
    labels = {place: number for number, place in enumerate(sorted(places))}
    for place, block in places.items():
        for name in ("target", "truebr", "falsebr"):
            if (target := getattr(block.terminator, name, None)) is not None:
                setattr(block.terminator, name, labels[moved.get((place, target), (target,))])
    return {labels[place]: places[place] for place in sorted(places)}
