"""PTX's part in LLVM's process."""

import re

from llvmlite import binding as llvm

from jitsycl.compiler.llvm.backend import Backend
from jitsycl.compiler.llvm.dialect import Dialect

PTX = Dialect(
    work_group_wait=r'"bar\.sync |"barrier\.red\.',
    sub_group_wait=r'"bar\.warp\.sync |"(?:vote|shfl)\.sync\.',
    skips_ended_items=True,
    local_id=r"sreg\.tid\.([xyz])",
    group_id=r"sreg\.ctaid\.([xyz])",
    same_in_work_group=r'"barrier\.red\.',
    same_in_sub_group=r'"vote\.sync\.',
    shuffle=r'"shfl\.sync\..* (\S+)\)',
    own_to_item=r" asm |sreg\.tid\.",
)


def _without_ptxas_faults(ptx: str) -> str:
    # Asked to store the low bits of a register that holds a float, it stores its value.
    for register, bits in ("r", 32), ("rd", 64):
        narrow = rf"{{ .reg .u16 low; cvt.u16.u{bits} low, \4; \1.u\2 \3, low; }}"
        ptx = re.sub(rf"\b(st[\w.]*)\.b(8|16)\s+(\[[^\]]*\]), (%{register}\d+);", narrow, ptx)
    narrow = r"{ .reg .u32 low; cvt.u32.u64 low, \3; \1.u32 \2, low; }"
    ptx = re.sub(r"\b(st[\w.]*)\.b32\s+(\[[^\]]*\]), (%rd\d+);", narrow, ptx)
    # It does not wrap the negation of -32768, so a later widening sees +32768.
    wrapped = (
        r"{ .reg .s32 wide; cvt.s32.s16 wide, \3; \1.s32 wide, wide; "
        r"prmt.b32 wide, wide, 0, 0x9910; cvt.u16.u32 \2, wide; }"
    )
    return re.sub(r"\b(neg|abs)\.s16\s+(%rs\d+), (%rs\d+);", wrapped, ptx)


class PtxBackend(Backend):
    triple, codegen_level, dialect, externals = "nvptx64-nvidia-cuda", 3, PTX, ("llvm.",)
    #: The oldest that CUDA 13 has. Its driver compiles this for newer GPUs.
    cpu, features = "sm_75", "+ptx70"

    def emit(self, module: llvm.ModuleRef) -> bytes:
        return _without_ptxas_faults(self.machine.emit_assembly(module)).encode()
