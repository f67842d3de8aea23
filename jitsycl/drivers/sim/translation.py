"""Gives a kernel a world in which numbers, arrays and the kernel API are the simulator's.

The kernel's bytecode is left as it is, so debuggers and tracebacks show the user's own lines.
"""

from __future__ import annotations

import builtins
import cmath
import dis
import enum
import math
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from jitsycl.abi.source import closest_signature, numpy_twin, python_function
from jitsycl.drivers.sim import functions, kernel_api
from jitsycl.drivers.sim.arrays import SimDtype
from jitsycl.drivers.sim.numbers import is_number, number


class _Namespace:
    """A module or another object, whose attributes are translated as they are used."""

    def __init__(self, subject: Any, translate: Any) -> None:
        self.__subject, self.__translate = subject, translate

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = self.__translate(getattr(self.__subject, name))
        return vars(self)[name]

    def __repr__(self) -> str:
        return repr(self.__subject)


def _loaded_globals(code: CodeType) -> set[str]:
    own = {i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"}
    return own.union(*(_loaded_globals(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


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
        if is_number(thing):
            return number(thing)
        if thing is None or thing is ... or isinstance(thing, str | bytes | frozenset | enum.Enum):
            return thing
        if isinstance(thing, tuple):
            return (
                self(type(thing))._make(map(self, thing))
                if hasattr(thing, "_fields")
                else tuple(map(self, thing))
            )
        if isinstance(thing, range):
            return functions.REPLACED[range](thing.start, thing.stop, thing.step)
        if isinstance(thing, np.dtype):
            return SimDtype(thing)
        if isinstance(thing, CodeType):
            return thing.replace(co_consts=tuple(map(self, thing.co_consts)))
        return self._callable(numpy_twin(thing)) if callable(thing) else _Namespace(thing, self)

    def _callable(self, thing: Any) -> Any:
        for replaced in (functions.REPLACED, kernel_api.REPLACED):
            if type(thing).__hash__ is not None and thing in replaced:
                return replaced[thing]
        if type(thing).__module__.startswith("numba.core.types"):
            thing = functions.as_dtype(thing).type
        if isinstance(thing, np.ufunc):
            return functions.like_ufunc(thing)
        if getattr(thing, "__self__", None) in (math, cmath):
            return functions.like_math(thing)
        if isinstance(thing, type):
            return self._class(thing)
        function = python_function(thing)
        if function is None:
            return thing
        declared = getattr(thing, "declared", None)
        return (
            self._declared(function, declared)
            if declared
            else self._function(function)
            if function is thing
            else self(function)
        )

    def _declared(self, function: FunctionType, signatures: Any) -> Any:
        def call(*args: Any) -> Any:
            result, types = closest_signature(signatures, [number(arg).dtype for arg in args])
            value = self(function)(
                *(number(arg).astype(type_) for arg, type_ in zip(args, types, strict=True))
            )
            return value if result is None else number(value).astype(result)

        return call

    def _class(self, cls: Any) -> Any:
        if cls in (int, float, complex) or (
            issubclass(cls, np.number | np.bool_) and cls.__subclasses__() == []
        ):
            return functions.number_type(cls)
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            made = self._done[id(cls)] = type(cls.__name__, (cls,), {})
            for base in reversed(cls.__mro__[:-2]):
                for name, member in vars(base).items():
                    if isinstance(member, FunctionType | property) and not name.startswith("_"):
                        setattr(
                            made,
                            name,
                            property(self(member.fget)) if isinstance(member, property) else self(member),
                        )
            return made
        is_library = cls.__module__.split(".")[0] in ("builtins", "numpy") or issubclass(cls, BaseException)
        return cls if is_library else _Namespace(cls, self)

    def _function(self, function: FunctionType) -> FunctionType:
        scope = dict(function.__globals__)
        cells = tuple(CellType() for _ in function.__closure__ or ())
        twin = self._done[id(function)] = FunctionType(self(function.__code__), scope, closure=cells)
        twin.__defaults__ = self(function.__defaults__)
        twin.__kwdefaults__ = {name: self(value) for name, value in (function.__kwdefaults__ or {}).items()}
        for ours, theirs in zip(cells, function.__closure__ or (), strict=True):
            ours.cell_contents = self(theirs.cell_contents)
        for name in _loaded_globals(function.__code__):
            if name.isidentifier() and (name in scope or hasattr(builtins, name)):  # pytest adds others
                scope[name] = self(scope[name] if name in scope else getattr(builtins, name))
        return twin
