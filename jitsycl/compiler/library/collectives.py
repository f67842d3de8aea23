"""Group algorithms in the kernel language, for operations that a target has no instruction for.

Values are always combined in the order of the items, so an operation need not commute.
"""

from typing import Any

from jitsycl.lang.atomics import group_barrier
from jitsycl.lang.groups import select_from_group, shift_group_left, shift_group_right


def fetch(scratch: Any, index: int) -> Any:
    """Stands for `scratch[index]`, where `scratch` may be a tuple of arrays."""


def put(scratch: Any, index: int, x: Any) -> None:
    """Stands for `scratch[index] = x`."""


def levels() -> Any:
    """Stands for a constant: how many doublings cover the largest sub-group that this kernel can meet."""


def room() -> Any:
    """Stands for a constant: how many sub-groups have a place in a scratch array."""


def may_lack_room() -> Any:
    """Stands for a constant: whether a work-group can have more sub-groups than that."""


def scan_inclusive(sub_group: Any, x: Any, combine: Any) -> Any:
    for level in range(levels()):
        if 1 << level < sub_group.get_max_local_range():
            earlier = shift_group_right(sub_group, x, 1 << level)
            if sub_group.get_local_id() >= 1 << level:
                x = combine(earlier, x)
    return x


def scan_exclusive(sub_group: Any, x: Any, combine: Any) -> Any:
    """The first item's result is arbitrary."""
    return shift_group_right(sub_group, scan_inclusive(sub_group, x, combine), 1)


def reduce(sub_group: Any, x: Any, combine: Any) -> Any:
    for level in range(levels()):
        if 1 << level < sub_group.get_max_local_range():
            later = shift_group_left(sub_group, x, 1 << level)
            if sub_group.get_local_id() + (1 << level) < sub_group.get_local_range():
                x = combine(x, later)
    return select_from_group(sub_group, x, 0)


def _first_totals_in_turns(
    sub_group: Any, total: Any, combine: Any, group: Any, scratch: Any, count: int
) -> Any:
    combined = total
    for first in range(0, sub_group.get_group_range(), room()):
        place = sub_group.get_group_id() - first
        group_barrier(group)
        if 0 <= place < room() and sub_group.get_local_id() == sub_group.get_local_range() - 1:
            put(scratch, place, total)
        group_barrier(group)
        for number in range(first, min(count, first + room())):
            combined = combine(combined, fetch(scratch, number - first)) if number else fetch(scratch, 0)
    return combined


def _first_totals(sub_group: Any, total: Any, combine: Any, group: Any, scratch: Any, count: int) -> Any:
    """The totals of the first `count` sub-groups, combined. Each has its own in its last item."""
    if may_lack_room():
        return _first_totals_in_turns(sub_group, total, combine, group, scratch, count)
    group_barrier(group)  # an earlier round may still be reading
    if sub_group.get_local_id() == sub_group.get_local_range() - 1:
        put(scratch, sub_group.get_group_id(), total)
    group_barrier(group)
    combined = fetch(scratch, 0)
    for number in range(1, count):
        combined = combine(combined, fetch(scratch, number))
    return combined


def group_reduce(sub_group: Any, x: Any, combine: Any, group: Any, scratch: Any) -> Any:
    return _first_totals(
        sub_group, reduce(sub_group, x, combine), combine, group, scratch, sub_group.get_group_range()
    )


def group_scan_inclusive(sub_group: Any, x: Any, combine: Any, group: Any, scratch: Any) -> Any:
    own = scan_inclusive(sub_group, x, combine)
    before = _first_totals(sub_group, own, combine, group, scratch, sub_group.get_group_id())
    return combine(before, own) if sub_group.get_group_id() else own


def group_scan_exclusive(sub_group: Any, x: Any, combine: Any, group: Any, scratch: Any) -> Any:
    inclusive = scan_inclusive(sub_group, x, combine)
    own = shift_group_right(sub_group, inclusive, 1)
    before = _first_totals(sub_group, inclusive, combine, group, scratch, sub_group.get_group_id())
    if sub_group.leader:
        return before
    return combine(before, own) if sub_group.get_group_id() else own


def group_broadcast(group: Any, x: Any, source: int, scratch: Any) -> Any:
    group_barrier(group)
    if group.get_local_linear_id() == source:
        put(scratch, 0, x)
    group_barrier(group)
    return fetch(scratch, 0)
