"""Gives a kernel a world in which numbers, arrays and the kernel API are the simulator's.

The kernel's own bytecode runs, so debuggers and tracebacks show the user's own lines.
"""

from __future__ import annotations

import builtins
import cmath
import contextlib
import dis
import functools
import math
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, cast

import numpy as np

from jitsycl.abi import classes
from jitsycl.abi.signature import is_value
from jitsycl.abi.source import (
    Declared,
    Helper,
    closest_signature,
    helper_of,
    is_given_self,
    numpy_twin,
    signature_of,
    special_function,
)
from jitsycl.drivers.sim import functions, kernel_api, mirrors, ndarrays, numbers, vectorized
from jitsycl.drivers.sim.arrays import SimDtype
from jitsycl.drivers.sim.numbers import is_number, number
from jitsycl.lang import numerics
from jitsycl.lang.dtypes import NUMBERS, numba_dtype

_NUMPY_NUMBERS = frozenset([np.longlong, np.ulonglong, *(dtype.type for dtype in NUMBERS)])


def _loaded_globals(code: CodeType) -> set[str]:
    own = {i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"}
    return own.union(*(_loaded_globals(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


@functools.lru_cache(maxsize=256)
def _with_all_constants_listed(code: CodeType, *names: str) -> CodeType:
    """From Python 3.14, a small integer is part of its instruction, where it could not be replaced.

    `names` tell apart code objects that compare equal.
    """
    if "LOAD_SMALL_INT" not in dis.opmap:
        return code
    import bytecode

    listing = bytecode.Bytecode.from_code(code)
    for instruction in listing:
        if isinstance(instruction, bytecode.Instr) and instruction.name == "LOAD_SMALL_INT":
            instruction.set("LOAD_CONST", instruction.arg)
    return listing.to_code()


class Translator:
    def __init__(self, known: dict[int, Any]) -> None:
        """`known` has the replacements, by id, of what only the launch can provide."""
        self._done = dict(known)
        self._originals: list[Any] = []  # so that no id is reused

    def __call__(self, thing: Any) -> Any:
        if id(thing) not in self._done:
            self._originals.append(thing)
            self._done[id(thing)] = self._translate(thing)
        return self._done[id(thing)]

    def _translate(self, thing: Any) -> Any:
        if is_value(thing) and is_number(thing):
            return number(thing)
        if thing is None or thing is ... or thing is NotImplemented or isinstance(thing, str | bytes):
            return thing
        if isinstance(thing, tuple):
            return tuple.__new__(self(classes.tuple_class(thing) or tuple), map(self, tuple.__iter__(thing)))
        if type(thing) in (list, frozenset):
            return type(thing)(map(self, thing))
        if isinstance(thing, range | slice):
            return self(type(thing))(*map(self, (thing.start, thing.stop, thing.step)))
        if isinstance(thing, np.void) and thing.dtype.names:
            return mirrors.Record(thing.dtype.names, [self(thing[name]) for name in thing.dtype.names])
        if thing is math:
            known = object.__getattribute__(module := mirrors.constant(thing, self), "__dict__")
            known["fma"] = self(numerics.fma)
            return module
        if isinstance(thing, np.dtype):
            return SimDtype(thing)
        if isinstance(thing, CodeType):
            code = _with_all_constants_listed(thing, thing.co_filename, thing.co_qualname)
            return code.replace(co_consts=tuple(map(self, code.co_consts)))
        if isinstance(thing, MethodType):
            return MethodType(self(thing.__func__), self(thing.__self__))
        if isinstance(thing, property):
            return property(self(thing.fget))
        if isinstance(thing, staticmethod | classmethod):
            return type(thing)(self(thing.__func__))
        return self._callable(numpy_twin(thing)) if callable(thing) else mirrors.constant(thing, self)

    def _callable(self, thing: Any) -> Any:
        if (function := numerics.sinc if thing is np.sinc else special_function(thing)) is not None:
            return ndarrays.special(self(function))
        for known, (function, varying) in ndarrays.NUMERICAL.items():
            if thing is known:
                return ndarrays.numerical(self(function), tuple(signature_of(function).parameters), varying)
        for replaced in (ndarrays.REPLACED, functions.REPLACED, kernel_api.REPLACED, mirrors.REPLACED):
            if type(thing).__hash__ is not None and thing in replaced:
                return replaced[thing]
        if classes.module_of(type(thing)).startswith("numba.core.types"):
            thing = functions.as_dtype(thing).type
        if isinstance(thing, np.ufunc):
            return ndarrays.on_each(functions.like_ufunc(thing), thing.nin)
        if thing is numerics.fma or getattr(thing, "__self__", None) in (math, cmath):
            return functions.like_math(thing)
        if isinstance(thing, type):
            return self._class(thing)
        if isinstance(thing, FunctionType):
            return self._function(thing)
        if (helper := helper_of(thing)) is not None:
            return self._helper(helper) if helper.form is None else vectorized.Ufunc(helper, self)
        return mirrors.constant(thing, self) if classes.is_written_in_python(type(thing)) else thing

    def _helper(self, helper: Helper) -> Any:
        def converted(value: Any, dtype: np.dtype | None) -> Any:
            if dtype is not None and helper.is_numba:
                dtype = numba_dtype(dtype, number(value).dtype, numbers.real.get())
            return value if dtype is None else number(value).astype(dtype)

        def call(*args: Any, **keywords: Any) -> Any:
            function, result = self(helper.function), None
            args = args[is_given_self(function, len(args) - 1) :]
            if helper.signatures:
                bound = signature_of(function).bind(*args, **keywords)
                bound.apply_defaults()
                given = [number(arg).dtype if is_number(arg) else None for arg in bound.args]
                result, types = cast(Declared, closest_signature(helper.signatures, given))
                args, keywords = tuple(map(converted, bound.args, types)), {}
            token = numbers.in_numba.set(helper.is_numba or numbers.in_numba.get())
            try:
                value = converted(function(*args, **keywords), result)
            finally:
                numbers.in_numba.reset(token)
            return numbers.boxed(value) if helper.is_numba and not numbers.in_numba.get() else value

        return call

    def _class(self, cls: Any) -> Any:
        if cls in (int, float, complex) or cls in _NUMPY_NUMBERS:
            return functions.number_type(cls)
        is_library = classes.package_of(cls) in ("builtins", "numpy") or issubclass(cls, BaseException)
        return cls if is_library else mirrors.mirror(cls, self)

    def _function(self, function: FunctionType) -> FunctionType:
        scope = dict(function.__globals__)
        cells = tuple(CellType() for _ in function.__closure__ or ())
        twin = self._done[id(function)] = FunctionType(self(function.__code__), scope, closure=cells)
        vars(twin).update({name: self(value) for name, value in vars(function).items() if name[:2] != "__"})
        twin.__defaults__ = self(function.__defaults__)
        twin.__kwdefaults__ = {name: self(value) for name, value in (function.__kwdefaults__ or {}).items()}
        for ours, theirs in zip(cells, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is empty
                ours.cell_contents = self(theirs.cell_contents)
        for name in _loaded_globals(function.__code__):
            if name.isidentifier() and (name in scope or hasattr(builtins, name)):  # pytest adds others
                scope[name] = self(scope[name] if name in scope else getattr(builtins, name))
        return twin
