"""LLVM's optimizer."""

from __future__ import annotations

from typing import Any

from llvmlite import binding as llvm


def optimize(module: Any, machine: Any, unroll: bool) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # The device's own compiler vectorizes across work-items, and does it best from scalar code.
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = unroll
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)


def run(module: Any, machine: Any, *names: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))
