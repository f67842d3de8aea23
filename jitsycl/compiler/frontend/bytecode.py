"""Numba's bytecode reader, taught `match`, `super` and format specs, and told what to refuse."""

import dis
import inspect
import operator
import sys
from types import CodeType, FunctionType
from typing import Any

from numba.core import bytecode, byteflow, interpreter, ir

from jitsycl.abi.classes import CONSTRUCTORS
from jitsycl.compiler.core.diagnostics import Refusal

_REFUSED = {
    "BUILD_MAP BUILD_CONST_KEY_MAP MAP_ADD MATCH_MAPPING": (
        "kernels cannot use dicts",
        "Use a named tuple, or an array indexed by integers.",
    ),
    "BUILD_SET SET_ADD": ("kernels cannot use sets", "Use a tuple."),
    "BEFORE_WITH LOAD_SPECIAL": ("kernels cannot use `with`", "Call the body directly."),
    "PUSH_EXC_INFO": ("kernels cannot use `try`", "Test for the condition with `if`."),
    "BUILD_TEMPLATE": ("kernels cannot use t-strings", "Use an f-string."),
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


def store_back(assign: Any, owner: Any, key: Any, value: Any) -> None:
    """Stands for the `setitem` or `setattr` that ends an augmented assignment, such as `a[i] += x`."""


def initialized(instance: Any, name: str, value: Any) -> Any:
    """Stands for `self.name = value` in a constructor. It gives the next value of `self`."""


def refuse_unsupported(code: CodeType) -> None:
    """Refuse, in plain words, statements that Numba would trip over or quietly reinterpret."""
    yields = code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>"
    if yields or code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Refusal("kernels cannot use `yield`", "Write a `for` loop, or a generator expression.").at(
            code, 0
        )
    if code.co_flags & inspect.CO_VARKEYWORDS:
        raise Refusal("kernels and helpers cannot take **keywords", "Name each one.").at(code, 0)
    if "@pytest_ar" in code.co_names:
        return  # pytest's rewritten asserts build dicts and lists on their way to failing
    for instruction in dis.get_instructions(code):
        offset = instruction.offset
        if instruction.opname == "STORE_DEREF" and instruction.argval in code.co_freevars:
            raise Refusal("kernels cannot use `nonlocal`", "Return the value.").at(code, offset)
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

    def op_LOAD_SUPER_ATTR(self, state: Any, inst: Any) -> None:
        instance, cls, function = state.pop(), state.pop(), state.pop()
        if inst.arg & 1 and sys.version_info < (3, 13):
            state.push(state.make_null())
        self._produce(state, inst, function, cls, instance)
        if inst.arg & 1 and sys.version_info >= (3, 13):
            state.push(state.make_null())


class _Flow(byteflow.Flow):
    run = _with_globals(byteflow.Flow.run, TraceRunner=_TraceRunner)


class _Blocks(byteflow.AdaptCFA):
    """Numba renames variables along the `backbone`, which takes quadratic time to find."""

    def __init__(self, flow: _Flow) -> None:
        self._flow, self._backbone = flow, ()
        self._blocks = {at: byteflow.AdaptCFBlock(info, at) for at, info in flow.block_infos.items()}


class _Goto(bytecode.ByteCodeInst):
    """Takes the place of an instruction."""

    def __init__(self, replaced: Any, target: int) -> None:
        super().__init__(replaced.offset, dis.opmap["JUMP_FORWARD"], 0, replaced.next)
        self.lineno, self.target = replaced.lineno, target

    def get_jump_target(self) -> int:
        return self.target


def label(offset: int) -> int:
    """Numba puts one instruction of its own in front of the function's."""
    return offset + 2


class Interpreter(interpreter.Interpreter):
    """It keeps every temporary: Numba's ways of dropping them lose values that are assigned twice."""

    loc: Any
    interpret = _with_globals(interpreter.Interpreter.interpret, Flow=_Flow, AdaptCFA=_Blocks)

    def read(self, jumps: dict[int, int], starts: list[int]) -> Any:
        """With each instruction in `jumps` replaced by a jump, and a block beginning at each of `starts`."""
        code = bytecode.ByteCode(self.func_id)
        if all(inst.opname != "PUSH_EXC_INFO" for inst in code.table.values()):
            code.exception_entries = ()  # those of comprehensions and generators, which only tidy up
        self._lists: dict[int, tuple[Any, list[tuple[ir.Var, bool]]]] = {}
        for offset, target in jumps.items():
            code.table[label(offset)] = _Goto(code.table[label(offset)], label(target))
        code.labels = {*code.labels, *map(label, (*jumps, *jumps.values(), *starts))}
        return self.interpret(code)

    def nested_headers(self) -> set[int]:
        """The labels of the instructions that follow a NOP, which is what `while True` begins with."""
        code = self.func_id.code
        return {label(i.offset + 2) for i in dis.get_instructions(code) if i.opname == "NOP"}

    def post_process(self, peepholes: Any, function_ir: Any) -> Any:
        return function_ir

    def _remove_unused_temporaries(self) -> None:
        pass

    def get(self, name: str) -> ir.Var:
        """In a loop, a variable may be read above where it is assigned."""
        return self.current_scope.get_or_define("implicit0" if name == ".0" else name, self.loc)

    def get_global_value(self, name: str) -> Any:
        function = self.func_id.func
        return function.__globals__.get(name, function.__builtins__.get(name, ir.UNDEFINED))

    def _dispatch(self, inst: Any, kws: Any) -> None:
        # The column field carries the bytecode offset, which gives both line and columns.
        self.loc = ir.Loc(self.loc.filename, self.loc.line, max(0, inst.offset - label(0)))
        super()._dispatch(inst, kws)
        last: Any = self.current_block.body[-1] if self.current_block.body else None
        if isinstance(last, ir.SetItem):
            self.current_block.body.pop()
            self._assign(inst, operator.setitem, last.target, last.index, last.value)
        elif isinstance(last, ir.Return) and self._constructed:
            last.value = self.get(self._constructed)
        elif isinstance(last, ir.Assign) and self._is_construction(last.value):
            self._rebind_self(last.target)
        elif isinstance(last, ir.Assign) and self._is_bare_super(last.value):
            self.current_block.body.pop()
            index = self.code_freevars.index("__class__")
            cls = self.store(
                ir.FreeVar(index, "__class__", self.get_closure_value(index), self.loc), "$class"
            )
            self._call(last.target.name, last.value.func, cls, self.get(self.arg_names[0]))

    def _definition(self, name: str) -> Any:
        """What a temporary was first given, seen through copies."""
        found = self.definitions[name][0] if self.definitions[name] else None
        return self._definition(found.name) if isinstance(found, ir.Var) and found.is_temp else found

    def _is_bare_super(self, node: Any) -> bool:
        if getattr(node, "op", None) != "call" or node.args or "__class__" not in self.code_freevars:
            return False
        callee = self._definition(node.func.name)
        return isinstance(callee, ir.Global) and callee.value is super

    def _call(self, res: str, function: Any, *args: Any) -> None:
        callee, *operands = (
            arg
            if isinstance(arg, ir.Var)
            else self.store(ir.Global("operand", arg, self.loc), f"{res}_operand{n}")
            for n, arg in enumerate((function, *args))
        )
        self.store(ir.Expr.call(callee, operands, (), self.loc), res)

    def _assign(self, inst: Any, assign: Any, owner: ir.Var, key: Any, value: ir.Var) -> None:
        is_augmented = getattr(self._definition(value.name), "op", None) == "inplace_binop"
        self._call(f"$assign{inst.offset}", *[store_back] * is_augmented, assign, owner, key, value)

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

    def op_LOAD_CONST(self, inst: Any, res: str) -> None:
        """From Python 3.14, a constant may be a slice, or a tuple that holds some at any depth."""
        if sys.version_info >= (3, 14) and isinstance(value := self.code_consts[inst.arg], slice | tuple):
            self.store(ir.Const(value, self.loc), res)
        else:
            super().op_LOAD_CONST(inst, res)

    def op_STORE_ATTR(self, inst: Any, target: str, value: str) -> None:
        owner, name = self.get(target), self.code_names[inst.arg]
        if self._constructed and getattr(self._definition(target), "name", None) == self._constructed:
            self._call(f"$self{inst.offset}", initialized, owner, name, self.get(value))
            self._rebind_self(self.get(f"$self{inst.offset}"))
        else:
            self._assign(inst, setattr, owner, name, self.get(value))

    @property
    def _constructed(self) -> str | None:
        """In a constructor, the name of `self`. That is a value, which the constructor renews and returns."""
        code = self.func_id.code
        return code.co_varnames[0] if code.co_name in CONSTRUCTORS and code.co_argcount else None

    def _rebind_self(self, value: ir.Var) -> None:
        self.current_block.append(ir.Assign(value, self.get(self.func_id.code.co_varnames[0]), self.loc))

    def _is_construction(self, node: Any) -> bool:
        """Whether it calls a method that goes on making `self`, as `super().__init__()` does."""
        if not self._constructed or getattr(node, "op", None) != "call":
            return False
        callee = self._definition(node.func.name)
        if getattr(callee, "op", None) == "call" and callee.args:  # as `op_LOAD_SUPER_ATTR` gives
            name = getattr(self._definition(callee.args[-1].name), "value", None)
        else:
            name = callee.attr if getattr(callee, "op", None) == "getattr" else None
        return isinstance(name, str) and name in (*CONSTRUCTORS, "__setattr__")

    def op_LOAD_SUPER_ATTR(self, inst: Any, operands: Any, res: str) -> None:
        self._call(f"{res}_super", *map(self.get, operands))
        self._call(res, getattr, self.get(f"{res}_super"), self.code_names[inst.arg >> 2])

    def op_LOAD_COMMON_CONSTANT(self, inst: Any, res: str, idx: int) -> None:
        """Python 3.14 has a loop of its own for `any(generator)`, if `any` is this constant. Ours is not."""
        super().op_LOAD_COMMON_CONSTANT(inst, res, idx)
        last = self.current_block.body[-1]
        if last.value.value in (any, all, tuple):
            last.value = ir.Const(None, self.loc)

    def op_LOAD_FAST_AND_CLEAR(self, inst: Any, res: str) -> None:
        """An inlined comprehension puts aside the variables that it uses, which may have no value."""
        name = (*self.code_locals, *self.code_cellvars)[inst.arg]
        self.store(ir.Expr("saved", self.loc, value=self.get(name)), res)

    def _append(self, inst: Any, value: str, made: Any, depth: int) -> None:
        """`comprehensions` fills in the rest."""
        more: dict[str, Any] = {"state": None, "iterators": [], "is_filtered": False}
        append = ir.Expr("append", self.loc, value=self.get(value), made=made, depth=depth, **more)
        self.store(append, f"$append{inst.offset}")

    def op_YIELD_VALUE(self, inst: Any, value: str, res: str) -> None:
        self._append(inst, value, None, depth=0)
        self.store(ir.Const(None, self.loc), res)

    # CPython gathers a long tuple or list, or one with starred items, in a list.
    def _gather(self, target: str, res: str, cls: type | None, *more: tuple[ir.Var, bool]) -> None:
        """Each item is paired with whether it is starred."""
        first = self._definition(target)
        if id(first) not in self._lists:
            self._lists[id(first)] = first, [(item, False) for item in first.items]
        earlier, items = self._lists[id(first)]
        earlier.op, items = "null", [*items, *more]
        earlier.items = []
        self._lists[id(first)] = gathered, _ = ir.Expr("gather", self.loc, items=items, cls=cls), items
        self.current_block.append(ir.Assign(gathered, self.get(res), self.loc))

    def op_LIST_APPEND(self, inst: Any, target: str, value: str, **_: Any) -> None:
        if inst.arg > 1:  # there are iterators on the stack above it
            self._append(inst, value, self._definition(target), depth=inst.arg - 1)
        else:
            self._gather(target, target, list, (self.get(value), False))

    def op_LIST_EXTEND(self, inst: Any, target: str, value: str, **_: Any) -> None:
        self._gather(target, target, list, (self.get(value), True))

    def op_LIST_TO_TUPLE(self, inst: Any, const_list: str, res: str) -> None:
        self._call(res, tuple, self.get(const_list))
