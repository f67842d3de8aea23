"""SPIR-V's part in LLVM's process."""

import re

from llvmlite import binding as llvm

from jitsycl.compiler.llvm.backend import Backend
from jitsycl.compiler.targets.spirv import aggregates
from jitsycl.compiler.targets.spirv.dialect import SPIRV
from jitsycl.compiler.targets.spirv.intel_cpu import tuning, workarounds


class SpirvBackend(Backend):
    triple, codegen_level, dialect, externals = "spirv64-unknown-unknown", 0, SPIRV, ("_Z", "llvm.")
    #: Naming the legal integer widths keeps LLVM from inventing an i2 or an i33.
    layout = (
        "e-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024-n8:16:32:64-G1"
    )
    last_passes = ("lower_switch",)  # Intel's GPU compiler aborts on some switches

    def optimized(self, source: str, context: llvm.ContextRef | None = None) -> str:
        if " to i128" not in (text := super().optimized(source)):
            return text
        # LLVM has recognized the upper half of a 64-bit product, and SPIR-V has no such integers.
        llvm.set_option("", "-opt-disable=aggressive-instcombine")
        return super().optimized(source, llvm.create_context())  # the old one knows no pass is off

    def tuned(self, text: str) -> tuple[str, bool]:
        if not self.job.may_be_cpu or self.job.fuel_word is not None:
            return text, False
        for rewrite in tuning.with_plain_choices, tuning.with_short_conversions, tuning.with_fused_products:
            text = rewrite(text, self.job.entry)
        return tuning.for_the_vectorizer(text, self.machine, self.job)

    def finished(self, text: str, is_state_machine: bool) -> str:
        # LLVM sometimes spells a bool as its own reversal, which its back end cannot lower.
        text = re.sub(
            r"(?:tail )?call i1 @llvm\.bitreverse\.i1\(i1 (?:.* )?(\S+)\).*", r"and i1 \1, true", text
        )
        # The back end takes a signed bool for 1, where it is -1.
        text = re.sub(r"= sitofp i1 (\S+) to (\w+)", r"= select i1 \1, \2 -1.0, \2 0.0", text)
        # Older compilers for Intel's GPUs lack OpPtrEqual.
        text = re.sub(
            r"^( *%([\w.$-]+)) = icmp (eq|ne) (ptr(?: addrspace\(\d\))?) (\S+), ([^\s,]+)",
            r"  %left.\2 = ptrtoint \4 \5 to i64\n  %right.\2 = ptrtoint \4 \6 to i64\n"
            r"\1 = icmp \3 i64 %left.\2, %right.\2",
            text,
            flags=re.M,
        )
        for flag in self.job.hidden_flags:
            text = re.sub(f"(?<= ){flag} ", "", text)
        text = aggregates.split(text, self.job.entry)
        # Intel's vectorizer confuses the values that a state machine keeps from one turn to the next.
        return workarounds.applied(text, self.machine, self.job, vectorize=not is_state_machine)

    def emit(self, module: llvm.ModuleRef) -> bytes:
        return self.machine.emit_object(module)
