"""How each target's LLVM spells barriers, ids and group operations. Each field is a pattern for a call."""

from __future__ import annotations

from typing import NamedTuple


class Dialect(NamedTuple):
    #: Barriers and group operations.
    work_group_wait: str
    sub_group_wait: str
    #: Whether the hardware leaves an item that has ended out of them.
    skips_ended_items: bool
    #: These capture the axis, as a digit or a letter.
    local_id: str
    global_id: str
    local_size: str
    #: Calls whose result is the same for a whole group, whatever their operands are.
    same_in_work_group: str
    same_in_sub_group: str
    #: Captures the operand that says whose value to take.
    shuffle: str
    #: Calls that may give each item another result from the same operands.
    own_to_item: str


SPIRV = Dialect(
    work_group_wait=r"__spirv_ControlBarrier\w*\(i32 (?:\w+ )*2,|@_Z\d+work_group_|@jitsycl\.partial\.work",
    sub_group_wait=r"__spirv_ControlBarrier\w*\(i32 (?:\w+ )*3,|@_Z\d+sub_group_|@jitsycl\.partial\.sub",
    skips_ended_items=False,
    local_id=r"get_local_idj\(i32 (?:\w+ )*(\d)\)",
    global_id=r"get_global_idj\(i32 (?:\w+ )*(\d)\)",
    local_size=r"get_local_sizej\(i32 (?:\w+ )*(\d)\)",
    same_in_work_group=r"@_Z\d+(?:work_group_(?:any|reduce)|get_max_sub_group_size|get_num_sub_groups)",
    same_in_sub_group=r"@_Z\d+(?:sub_group_(?:any|reduce)|get_sub_group_(?:id|size))",
    shuffle=r"sub_group_shuffle\w*\(.* (\S+)\)",
    own_to_item=r"@_Z\d+(?:get_(?:local|global)_id|\w*sub_group|work_group|__spirv_Atomic)",
)

PTX = Dialect(
    work_group_wait=r'"bar\.sync |"barrier\.red\.|@jitsycl\.partial\.work',
    sub_group_wait=r'"bar\.warp\.sync |"(?:vote|shfl)\.sync\.|@jitsycl\.partial\.sub',
    skips_ended_items=True,
    local_id=r"sreg\.tid\.([xyz])",
    global_id=r"(?!)",  # it is computed from the others
    local_size=r"sreg\.ntid\.([xyz])",
    same_in_work_group=r'"barrier\.red\.',
    same_in_sub_group=r'"vote\.sync\.',
    shuffle=r'"shfl\.sync\..* (\S+)\)',
    own_to_item=r" asm |sreg\.tid\.",
)


def of(triple: str, suspends: bool) -> Dialect:
    dialect = SPIRV if triple.startswith("spirv") else PTX
    if not suspends:
        return dialect
    # The entry waits on the items' behalf, so only the marks are left, and results come through memory.
    return dialect._replace(
        work_group_wait=r"@jitsycl\.partial\.work",
        sub_group_wait=r"@jitsycl\.partial\.sub",
        skips_ended_items=True,
        own_to_item=rf"{dialect.own_to_item}|@jitsycl\.get\(.* -[56]\)",  # `Own.SHUFFLED` and `VOTED`
    )
