"""How a target's LLVM spells barriers, ids and group operations. Each text is a pattern for a call."""

from __future__ import annotations

from typing import NamedTuple


class Dialect(NamedTuple):
    #: Barriers and group operations.
    work_group_wait: str
    sub_group_wait: str
    #: Whether the hardware leaves an item that has ended out of them.
    skips_ended_items: bool
    #: This captures the axis, as a digit or a letter.
    local_id: str
    #: Calls whose result is the same for a whole group, whatever their operands are.
    same_in_work_group: str
    same_in_sub_group: str
    #: Captures the operand that says whose value to take.
    shuffle: str
    #: Calls that may give each item another result from the same operands.
    own_to_item: str
    #: A target has the first two, or adds the local id to a multiple of the third.
    global_id: str | None = None
    local_size: str | None = None
    group_id: str | None = None

    def with_marks(self, suspends: bool) -> Dialect:
        """Where the front end has marked code for partial groups, that counts as a wait."""
        work, sub = r"@jitsycl\.partial\.work", r"@jitsycl\.partial\.sub"
        if not suspends:
            return self._replace(
                work_group_wait=f"{self.work_group_wait}|{work}",
                sub_group_wait=f"{self.sub_group_wait}|{sub}",
            )
        # The entry waits on the items' behalf, so only the marks are left, and results come through memory.
        results = rf"{self.own_to_item}|@jitsycl\.get\(.* -[56]\)"  # `Own.SHUFFLED` and `VOTED`
        return self._replace(
            work_group_wait=work, sub_group_wait=sub, skips_ended_items=True, own_to_item=results
        )
