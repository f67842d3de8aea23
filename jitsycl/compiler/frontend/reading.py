"""From a function to its blocks."""

import dis
import functools
import sys
from collections.abc import Callable
from types import FunctionType

from numba.core import bytecode

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.frontend import comprehensions, duplicates, loops, ssa
from jitsycl.compiler.frontend.bytecode import Interpreter, label, refuse_unsupported


def _read(
    function: FunctionType, merged: dict[int, int], copies: duplicates.Duplicates, repeat_tests: bool = False
) -> ssa.Function:
    """`merged` are those of the copies that lead to their originals."""
    code, tests = function.__code__, copies.loop_tests
    # Numba reads the signature, which follows __wrapped__ to a function that may have another.
    bare = FunctionType(code, function.__globals__, closure=function.__closure__)
    bare.__module__ = __name__  # Numba would import the user's
    identity = bytecode.FunctionIdentity.from_function(bare)
    identity.is_generator = False  # see `comprehensions`
    reader = Interpreter(identity)
    try:
        function_ir = reader.read(merged, [*tests, *tests.values()])
        labels = {label(copy): label(original) for copy, original in tests.items()}
        if sys.version_info < (3, 14):  # which gives each loop one header, so this would merge two
            loops.join_continues(function_ir.blocks, reader.nested_headers())
        if repeat_tests:
            again = Interpreter(reader.func_id).read(merged, [])
            function_ir.blocks = loops.repeat_tests(function_ir.blocks, again.blocks)
        elif tests.keys() <= merged.keys():
            loops.separate_headers(function_ir.blocks, labels)
        else:
            loops.continue_at_last_tests(function_ir.blocks, labels)
        comprehensions.rewrite(function_ir)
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
    ways = [functools.partial(_read, function, merged, copies) for merged in choices]
    if sys.version_info >= (3, 14) and dis.opmap["JUMP_BACKWARD"] in function.__code__.co_code[::2]:
        ways += [functools.partial(way, repeat_tests=True) for way in ways]
    return list(map(functools.cache, ways))
