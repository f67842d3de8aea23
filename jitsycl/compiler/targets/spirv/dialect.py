"""How SPIR-V's LLVM spells barriers, ids and group operations."""

from jitsycl.compiler.llvm.dialect import Dialect

SPIRV = Dialect(
    work_group_wait=r"__spirv_ControlBarrier\w*\(i32 (?:\w+ )*2,|@_Z\d+work_group_",
    sub_group_wait=r"__spirv_ControlBarrier\w*\(i32 (?:\w+ )*3,|@_Z\d+sub_group_",
    skips_ended_items=False,
    local_id=r"get_local_idj\(i32 (?:\w+ )*(\d)\)",
    global_id=r"get_global_idj\(i32 (?:\w+ )*(\d)\)",
    local_size=r"get_local_sizej\(i32 (?:\w+ )*(\d)\)",
    same_in_work_group=r"@_Z\d+(?:work_group_(?:any|reduce)|get_max_sub_group_size|get_num_sub_groups)",
    same_in_sub_group=r"@_Z\d+(?:sub_group_(?:any|ballot|reduce)|get_sub_group_(?:id|size))",
    shuffle=r"sub_group_shuffle\w*\(.* (\S+)\)",
    own_to_item=r"@_Z\d+(?:get_(?:local|global)_id|\w*sub_group|work_group|__spirv_Atomic)",
)
