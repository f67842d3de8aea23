"""Finds everything that decides a kernel's code, without needing its source file.

The result is a digest for the caches, and guards that tell cheaply at each launch whether any
name has been rebound since.
"""

from __future__ import annotations

import builtins
import dis
import enum
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jitsycl import config
from jitsycl.abi.resources import GlobalSpec, PipeSpec
from jitsycl.abi.source import Source, numpy_twin, python_function

#: Their members are named and not examined. Their versions are in the cache's key.
_LIBRARIES = frozenset("builtins math cmath operator _operator numpy dpnp numba jitsycl".split())
#: An object whose attributes keep giving new objects has no end to examine.
_MAX_DEPTH, _MAX_OBJECTS = 8, 500
_MISSING = object()


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that it loads, and every name that it could use as an attribute."""
    instructions = list(dis.get_instructions(code))
    # Names that are no identifiers come from pytest's rewriting of asserts.
    loaded = [i.argval for i in instructions if i.opname == "LOAD_GLOBAL" and i.argval.isidentifier()]
    attributes = [i.argval for i in instructions if i.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    return tuple(dict.fromkeys(loaded)), frozenset(attributes)


@functools.lru_cache(maxsize=256)
def _guard_code(test: str) -> CodeType:
    """An attribute may be a property that has begun to fail."""
    text = f"def is_current():\n try: return {test}\n except Exception: return False"
    return compile(text, "<jitsycl guard>", "exec")


def _library_name(thing: Any) -> str | None:
    if isinstance(thing, ModuleType):
        module, name = thing.__name__, ""
    elif isinstance(thing, FunctionType):
        # Not `__module__`, which a decorator may have copied from the function that it wraps.
        module, name = thing.__globals__.get("__name__", ""), thing.__qualname__
        if module.startswith("jitsycl") and not module.startswith("jitsycl.lang"):
            return None  # the algorithms' helpers are not part of the toolchain's digest
    elif isinstance(thing, BuiltinFunctionType) and not isinstance(thing.__self__, ModuleType | None):
        return None
    elif isinstance(thing, type | BuiltinFunctionType) or (
        callable(thing) and type(thing).__module__.startswith("numpy")
    ):
        module, name = getattr(thing, "__module__", None) or "numpy", getattr(thing, "__name__", "")
    else:
        return None
    return f"{module}.{name}" if module.split(".")[0] in _LIBRARIES else None


def _attribute(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name, _MISSING)
    except Exception:  # a property that fails; the compiler says so if the kernel does use it
        return _MISSING


class Fingerprint:
    def __init__(self, function: FunctionType, constants: Iterable[Any] = ()) -> None:
        self._tokens: list[Any] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self._codes: list[CodeType] = []
        self._resources: list[Any] = []
        self._attribute_names: set[str] = set()
        #: Modules, classes and other objects, with the attributes examined so far and their depth.
        self._namespaces: list[tuple[Any, set[str], int]] = []
        # Switching checks on or off counts as a rebinding, so that bound launches and graphs follow.
        settings, name = config.CHECK_SETTING
        self._bindings: list[tuple[dict[Any, Any], Any, Any]] = [
            (settings, name, settings.get(name, _MISSING))
        ]
        self._attributes: list[tuple[Any, str, Any]] = []
        self._tables: list[tuple[np.ndarray[Any, Any], Any, Any]] = []
        #: False if the digest holds only within this process.
        self.portable = True

        self._function(function, 0)
        for constant in constants:
            self._value(constant, 0)
        self._examine_namespaces()
        self.digest = hashlib.sha256(repr(self._tokens).encode()).hexdigest()
        self.source = Source(function, tuple(self._codes), tuple(self._resources))
        self.is_current = self._guard()

    def _guard(self) -> Callable[[], bool]:
        """Every launch asks this, so it is written out with no loop."""
        tests, values = [], [_MISSING]
        for template, rows in (
            ("{}.get({}, v0) is {}", self._bindings),
            ("getattr({}, {}, v0) is {}", self._attributes),
            ("({0}.shape, {0}.dtype) == ({1}, {2})", self._tables),
        ):
            for row in rows:
                tests.append(template.format(*(f"v{len(values) + n}" for n in range(3))))
                values += row
        scope = {f"v{n}": value for n, value in enumerate(values)}
        exec(_guard_code(" and ".join(tests)), scope)
        return scope.pop("is_current")  # type: ignore[return-value]

    def _watch(self, owner: Any, name: str) -> Any:
        value = _attribute(owner, name)
        self._attributes.append((owner, name, value))
        return value

    def _examine_namespaces(self) -> None:
        """Any attribute name that the code mentions may be applied to any object that it reaches."""
        progressed = True
        while progressed:
            progressed = False
            for number, (owner, examined, depth) in enumerate(list(self._namespaces)):
                for name in sorted(self._attribute_names - examined):
                    progressed = True
                    examined.add(name)
                    value = _attribute(owner, name)
                    if (
                        value is not _MISSING
                        and not inspect.ismethod(value)
                        and getattr(value, "__self__", None) is not owner
                    ):
                        self._tokens.append((number, name))
                        self._value(self._watch(owner, name), depth + 1)

    def _code(self, code: CodeType, scope: dict[str, Any]) -> None:
        self._codes.append(code)
        loaded, attributes = _names_in(code)
        self._attribute_names |= attributes
        self._tokens.append(
            (code.co_name, code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames,
             code.co_freevars, code.co_cellvars, code.co_argcount, code.co_posonlyargcount,
             code.co_kwonlyargcount, code.co_flags & ~inspect.CO_NESTED)
        )  # fmt: skip
        for constant in code.co_consts:
            self._code(constant, scope) if isinstance(constant, CodeType) else self._value(constant, 0)
        for name in loaded:
            value = scope.get(name, _MISSING)
            self._bindings.append((scope, name, value))
            self._value(vars(builtins).get(name, _MISSING) if value is _MISSING else value, 0)

    def _function(self, function: FunctionType, depth: int) -> None:
        self._code(self._watch(function, "__code__"), function.__globals__)
        if function.__defaults__ or function.__kwdefaults__:
            self._value(self._watch(function, "__defaults__"), depth)
            self._value(tuple(sorted((self._watch(function, "__kwdefaults__") or {}).items())), depth)
        for cell in function.__closure__ or ():
            self._value(self._watch(cell, "cell_contents"), depth)

    def _value(self, value: Any, depth: int) -> None:
        tokens = self._tokens
        if value is _MISSING:
            tokens.append("missing")
        elif isinstance(value, enum.Enum):
            tokens.append((type(value).__qualname__, value.name))
            self._object(value, depth)
            self._value(value.value, depth)
        elif isinstance(value, np.generic):
            tokens.append((value.dtype.descr, value.tobytes()))
        elif (
            isinstance(value, int | float | complex | str | bytes | range | np.dtype)
            or value is None
            or value is ...
        ):
            tokens.append((type(value).__name__, hex(value) if type(value) is int else repr(value)))
            if isinstance(value, str) and value.isidentifier():
                self._attribute_names.add(value)  # it may be given to getattr
        elif isinstance(value, tuple | frozenset):
            tokens.append((type(value).__name__, len(value)))
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                self._value(item, depth)
            if hasattr(value, "_fields"):
                self._object(type(value), depth)
        else:
            self._object(numpy_twin(value), depth)

    def _object(self, value: Any, depth: int) -> None:
        tokens = self._tokens
        if id(value) in self._seen:
            tokens.append(("again", self._seen[id(value)][0]))
            return
        self._seen[id(value)] = len(self._seen), value
        tokens.append(type(value).__qualname__)
        if isinstance(value, np.ndarray | GlobalSpec | PipeSpec):
            self._resources.append(value)
            tokens.append(
                [repr(getattr(value, name, None)) for name in ("dtype", "shape", "region", "capacity")]
            )
            if isinstance(value, np.ndarray):
                self._tables.append((value, value.shape, value.dtype))
        elif (name := _library_name(value)) is not None:
            tokens.append(name)
        elif type(value).__module__.startswith("numba.core.types") or isinstance(value, np.finfo | np.iinfo):
            tokens.append(repr(value))
        elif (function := python_function(value)) is not None:
            tokens.append(repr(getattr(value, "declared", None)))
            self._function(function, depth)
        elif isinstance(value, property):
            self._value(value.fget, depth)
        elif depth >= _MAX_DEPTH or len(self._namespaces) >= _MAX_OBJECTS:
            self.portable = False
        elif not isinstance(value, list | dict | set) and not type(value).__module__.startswith(
            ("jitsycl", "dpnp")
        ):
            if isinstance(value, type):
                tokens.append([(base.__module__, base.__qualname__) for base in value.__mro__])
                self._value(getattr(value, "_fields", None), depth)
                self._value(tuple(getattr(value, "_field_defaults", {}).items()), depth)
            self._namespaces.append((value, set(), depth))
