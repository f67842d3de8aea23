"""Numba's bytecode reader, taught `match` and format specs, and told what to refuse."""

from __future__ import annotations

import dis
import inspect
import operator
from types import CodeType, FunctionType
from typing import Any

from numba.core import byteflow, interpreter, ir

from jitsycl.compiler.diagnostics import Refusal

_NO_LISTS = "Use a tuple, or js.PrivateArray(n, dtype) for one that changes."
_REFUSED = {
    "BUILD_MAP BUILD_CONST_KEY_MAP MAP_ADD MATCH_MAPPING": (
        "kernels cannot use dicts",
        "Use a named tuple, or an array indexed by integers.",
    ),
    "BUILD_SET SET_ADD": ("kernels cannot use sets", "Use a tuple."),
    "BEFORE_WITH": ("kernels cannot use `with`", "Call the body directly."),
    "PUSH_EXC_INFO": ("kernels cannot use `try`", "Test for the condition with `if`."),
    "IMPORT_NAME": ("kernels cannot import", "Import at the top of the module."),
    "STORE_GLOBAL DELETE_GLOBAL": (
        "kernels cannot assign to a Python global",
        "Use a js.DeviceGlobal, or an array argument.",
    ),
    "UNPACK_EX": ("kernels cannot unpack into a starred name", "Slice the tuple: t[0], t[1:]."),
    "LOAD_BUILD_CLASS": ("kernels cannot define classes", "Define a named tuple outside."),
}


def format_field(value: Any, conversion: str, spec: str = "") -> Any:
    """Stands for one `{value!conversion:spec}` of an f-string."""


def is_sequence(subject: Any) -> Any:
    """Stands for the test that begins a sequence pattern."""


def match_class(subject: Any, cls: Any, positional: int, names: Any) -> Any:
    """Stands for a class pattern: the attributes that it binds, or None."""


def refuse_unsupported(code: CodeType) -> None:
    """Refuse, in plain words, statements that Numba would trip over or quietly reinterpret."""
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Refusal("kernels cannot use generators", "Write a `for` loop.").at(code, 0)
    if code.co_flags & inspect.CO_VARKEYWORDS:
        raise Refusal("kernels and helpers cannot take **keywords", "Name each one.").at(code, 0)
    if "@pytest_ar" in code.co_names:
        return  # pytest's rewritten asserts build dicts and lists on their way to failing
    for instruction in dis.get_instructions(code):
        offset = instruction.offset
        if instruction.opname == "STORE_DEREF" and instruction.argval in code.co_freevars:
            raise Refusal("kernels cannot use `nonlocal`", "Return the value.").at(code, offset)
        if instruction.opname == "LIST_APPEND" and code.co_name == "<listcomp>":
            raise Refusal("kernels cannot use lists", _NO_LISTS).at(code, offset)
        for names, (cause, advice) in _REFUSED.items():
            if instruction.opname in names.split():
                if instruction.opname == "PUSH_EXC_INFO":  # it has no line of its own
                    offset = dis.Bytecode(code).exception_entries[0].start  # type: ignore[attr-defined]
                raise Refusal(cause, advice).at(code, offset)


def _with_globals(function: Any, **replaced: Any) -> Any:
    """A copy of one of Numba's methods that sees our subclasses. Numba's own is untouched."""
    return FunctionType(function.__code__, {**function.__globals__, **replaced})


class _TraceRunner(byteflow.TraceRunner):
    @staticmethod
    def _produce(state: Any, inst: Any, *operands: str) -> None:
        result = state.make_temp()
        state.append(inst, operands=operands, res=result)
        state.push(result)

    def op_FORMAT_VALUE(self, state: Any, inst: Any) -> None:
        spec = [state.pop()] if inst.arg & 4 else []
        self._produce(state, inst, state.pop(), *spec)

    def op_FORMAT_WITH_SPEC(self, state: Any, inst: Any) -> None:
        spec = state.pop()
        self._produce(state, inst, state.pop(), spec)

    def op_FORMAT_SIMPLE(self, state: Any, inst: Any) -> None:
        self._produce(state, inst, state.pop())

    op_CONVERT_VALUE = op_FORMAT_SIMPLE

    def op_GET_LEN(self, state: Any, inst: Any) -> None:
        self._produce(state, inst, state.get_tos())

    op_MATCH_SEQUENCE = op_GET_LEN

    def op_MATCH_CLASS(self, state: Any, inst: Any) -> None:
        names, cls, subject = state.pop(), state.pop(), state.pop()
        self._produce(state, inst, subject, cls, names)


class _Flow(byteflow.Flow):
    run = _with_globals(byteflow.Flow.run, TraceRunner=_TraceRunner)


class Interpreter(interpreter.Interpreter):
    loc: Any
    interpret = _with_globals(interpreter.Interpreter.interpret, Flow=_Flow)

    def _dispatch(self, inst: Any, kws: Any) -> None:
        # The column field carries the bytecode offset, which gives both line and columns.
        # Numba puts one instruction of its own in front of the function's.
        self.loc = ir.Loc(self.loc.filename, self.loc.line, max(0, inst.offset - 2))
        super()._dispatch(inst, kws)
        if self.current_block.body and isinstance(last := self.current_block.body[-1], ir.SetItem):
            self.current_block.body.pop()
            self._call(f"$setitem{inst.offset}", operator.setitem, last.target, last.index, last.value)

    def _call(self, res: str, function: Any, *args: Any) -> None:
        callee, *operands = (
            arg
            if isinstance(arg, ir.Var)
            else self.store(ir.Global("operand", arg, self.loc), f"{res}_operand{n}")
            for n, arg in enumerate((function, *args))
        )
        self.store(ir.Expr.call(callee, operands, (), self.loc), res)

    def _format(self, res: str, conversion: int, operands: Any) -> None:
        value, *spec = map(self.get, operands)
        self._call(res, format_field, value, ("", "s", "r", "a")[conversion & 3], *spec)

    def op_FORMAT_VALUE(self, inst: Any, operands: Any, res: str) -> None:
        self._format(res, inst.arg or 0, operands)

    op_FORMAT_WITH_SPEC = op_FORMAT_SIMPLE = op_CONVERT_VALUE = op_FORMAT_VALUE

    def op_GET_LEN(self, inst: Any, operands: Any, res: str) -> None:
        self._call(res, len, self.get(operands[0]))

    def op_MATCH_SEQUENCE(self, inst: Any, operands: Any, res: str) -> None:
        self._call(res, is_sequence, self.get(operands[0]))

    def op_MATCH_CLASS(self, inst: Any, operands: Any, res: str) -> None:
        subject, cls, names = map(self.get, operands)
        self._call(res, match_class, subject, cls, inst.arg, names)

    def op_BUILD_LIST(self, inst: Any, items: Any, res: str) -> None:
        following = self.bytecode[inst.next]
        # Python 3.13 joins a store with the next instruction, and gives it the upper four bits.
        local = following.arg if following.opname == "STORE_FAST" else (following.arg or 0) >> 4
        if following.opname.startswith("STORE_FAST") and self.code_locals[local].startswith("@py_"):
            self.store(ir.Const(None, self.loc), res)  # pytest's notes for explaining an assert
        else:
            super().op_BUILD_LIST(inst, items, res)

    def op_STORE_ATTR(self, inst: Any, target: str, value: str) -> None:
        name = self.code_names[inst.arg]
        self._call(f"$setattr{inst.offset}", setattr, self.get(target), name, self.get(value))
