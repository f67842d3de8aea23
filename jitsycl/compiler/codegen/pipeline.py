"""Runs our lowering in numba-dpex's kernel pipeline."""

import copy
from typing import Any

from numba.core import compiler
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.targetconfig import ConfigStack

from jitsycl.compiler.codegen.contexts import target_context
from jitsycl.compiler.codegen.lowering import Lower
from jitsycl.compiler.core.types import leaf_types
from jitsycl.compiler.dpex import parts as dpex
from jitsycl.compiler.inference.propagation import Inferred


@register_pass(mutates_CFG=False, analysis_only=True)
class _Lowering(dpex.LoweringPass):
    _name = "jitsycl_lowering"
    lowering_class = Lower


class _Compiler(dpex.KernelCompiler):
    def __init__(self) -> None:
        context = target_context()
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.debuginfo = False
        super().__init__(context.typing_context, context, None, (), None, flags, {})

    def run(self, *passes: Any) -> None:
        manager = PassManager("jitsycl")
        for step in passes:
            manager.add_pass(step)
        manager.finalize()
        with ConfigStack().enter(self.state.flags):
            manager.run(self.state)


def lower(inferred: Inferred) -> Any:
    """Numba's compile result, whose `library` holds the LLVM IR and `fndesc` names the function.

    That takes a parameter for each number or array, however they are bundled.
    """
    stage, function_ir = _Compiler(), inferred.function.ir
    state, args = stage.state, tuple(leaf for arg in inferred.args for leaf in leaf_types(arg))
    state.func_ir = copy.copy(function_ir)
    names = tuple(f"leaf{n}" for n in range(len(args)))
    state.func_id = state.func_ir.func_id = copy.copy(function_ir.func_id)
    state.func_ir.arg_names = state.func_id.arg_names = names
    state.typemap = {f"arg.{name}": type_ for name, type_ in zip(names, args, strict=True)}
    state.args, state.calltypes = args, {}
    state.return_type = inferred.result
    state.metadata["inferred"] = inferred
    stage.run(_Lowering, dpex.BackendPass)
    return state.cr
