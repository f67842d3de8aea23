"""numba-dpex's kernel pipeline, in three stages that can be run apart.

A helper is read once, typed once for each list of argument types, and lowered only if the final
types call it.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba.core import bytecode, compiler
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.targetconfig import ConfigStack

from jitsycl.compiler import dpex, duplicates, loops, ssa
from jitsycl.compiler.bytecode import Interpreter, label, refuse_unsupported
from jitsycl.compiler.contexts import target_context
from jitsycl.compiler.diagnostics import Refusal
from jitsycl.compiler.inference import Inferred
from jitsycl.compiler.lowering import Lower
from jitsycl.compiler.types import leaf_types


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


def _read(function: FunctionType, merged: dict[int, int], copies: duplicates.Duplicates) -> ssa.Function:
    """`merged` are those of the copies that lead to their originals."""
    code, tests = function.__code__, copies.loop_tests
    # Numba reads the signature, which follows __wrapped__ to a function that may have another.
    bare = FunctionType(code, function.__globals__, closure=function.__closure__)
    bare.__module__ = __name__  # Numba would import the user's
    reader = Interpreter(bytecode.FunctionIdentity.from_function(bare))
    try:
        function_ir = reader.read(merged, [*tests, *tests.values()])
        labels = {label(copy): label(original) for copy, original in tests.items()}
        loops.join_continues(function_ir.blocks, reader.nested_headers())
        if tests.keys() <= merged.keys():
            loops.separate_headers(function_ir.blocks, labels)
        else:
            loops.continue_at_last_tests(function_ir.blocks, labels)
        return ssa.Function(function_ir, set() if copies.exits.keys() <= merged.keys() else copies.in_exits)
    except Exception as error:
        refusal = Refusal("kernels cannot use this construct", "Write it with simpler statements.")
        raise refusal.at(code, reader.loc.col or 0) from error


def readings(function: FunctionType) -> list[Callable[[], ssa.Function]]:
    """Ways to read a function, to be tried in order until one can be typed.

    The first follows the source. The others keep copies that CPython made, in which a variable can have
    another type, as in `best = None; while best is None or ...`. All items of a group still run the same
    copy of a loop's test at a time. Inference refuses copies of an exit that could hold a group operation.
    """
    refuse_unsupported(function.__code__)
    tests, exits, _ = copies = duplicates.find(function.__code__)
    choices = [tests | exits, *[exits] * bool(tests), *[{}] * bool(exits)]
    return [functools.cache(functools.partial(_read, function, merged, copies)) for merged in choices]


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
