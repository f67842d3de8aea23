"""LLVM's optimizer."""

import re

from llvmlite import binding as llvm

from jitsycl.compiler.llvm.listing import Listing


def optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine, unroll: bool) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # The device's own compiler vectorizes across work-items, and does it best from scalar code.
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_unrolling = unroll
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)


def run(module: llvm.ModuleRef, machine: llvm.TargetMachine, *names: str) -> None:
    manager = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0)))


def link(module: llvm.ModuleRef, library: llvm.ModuleRef) -> None:
    """Only the functions that are called come along."""
    library.triple, library.data_layout = module.triple, module.data_layout
    for function in library.functions:
        if not function.is_declaration:
            function.linkage = "linkonce_odr"
    module.link_in(library)


def without_registers(text: str, machine: llvm.TargetMachine, function: str, *first: str) -> Listing:
    """With no phis, and a cell for each value that is used outside its block."""
    text = re.sub(r"^ *(tail )?call void @llvm\.lifetime.*\n", "", text, flags=re.M)  # they take no such cell
    module = llvm.parse_assembly(text)
    run(module, machine, *first, "register_to_memory")
    return Listing(re.sub(r'^ *%"reg2mem alloca point.*\n', "", str(module), flags=re.M), function)
