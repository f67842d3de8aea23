"""numba-dpex's kernel pipeline, in three stages that can be run apart.

A helper is read once, typed once for each list of argument types, and lowered only if the final
types call it.
"""

from __future__ import annotations

import copy
import itertools
from types import FunctionType
from typing import Any

from numba.core import bytecode, compiler, errors, untyped_passes
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.targetconfig import ConfigStack

from jitsycl.compiler import dpex
from jitsycl.compiler.bytecode import Interpreter, refuse_unsupported
from jitsycl.compiler.contexts import target_context
from jitsycl.compiler.diagnostics import Refusal
from jitsycl.compiler.inference import Inferred
from jitsycl.compiler.lowering import Lower
from jitsycl.compiler.types import Type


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


def read(function: FunctionType) -> Any:
    """The function as Numba IR in SSA form."""
    code = function.__code__
    refuse_unsupported(code)
    stage = _Compiler()
    # Numba reads the signature, which follows __wrapped__ to a function that may have another.
    bare = FunctionType(code, function.__globals__, closure=function.__closure__)
    identity = stage.state.func_id = bytecode.FunctionIdentity.from_function(bare)
    reader = Interpreter(identity)
    try:
        stage.state.func_ir = reader.interpret(bytecode.ByteCode(identity))
        stage.run(untyped_passes.IRProcessing, untyped_passes.ReconstructSSA)
    except errors.NotDefinedError as error:
        cause = f"'{error.name}' is used before it is assigned"
        raise Refusal(cause).at(code, reader.loc.col or 0) from error
    except (errors.NumbaError, errors.UnsupportedBytecodeError, NotImplementedError) as error:
        refusal = Refusal("kernels cannot use this construct", "Write it with simpler statements.")
        raise refusal.at(code, reader.loc.col or 0) from error
    return stage.state.func_ir


def lower(function_ir: Any, args: tuple[Type, ...], inferred: Inferred) -> Any:
    """Numba's compile result, whose `library` holds the LLVM IR and `fndesc` names the function."""
    stage = _Compiler()
    state = stage.state
    # Numba takes the argument list from the IR, where a closure's captured values have no names.
    state.func_ir = copy.copy(function_ir)
    extra = (f"captured{n}" for n in itertools.count())
    names = tuple(itertools.islice(itertools.chain(function_ir.arg_names, extra), len(args)))
    state.func_id = state.func_ir.func_id = copy.copy(function_ir.func_id)
    state.func_ir.arg_names = state.func_id.arg_names = names
    state.typemap = {f"arg.{name}": type_ for name, type_ in zip(names, args, strict=True)}
    state.args, state.calltypes = args, {}
    state.return_type = inferred.result
    state.metadata["inferred"] = inferred
    stage.run(_Lowering, dpex.BackendPass)
    return state.cr
