"""What a rewritten function knows as `_js`. It has a method for each kind of operation in the source."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import operator
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from jitsycl.abi.classes import package_of
from jitsycl.abi.source import python_function
from jitsycl.errors import UnsupportedError
from jitsycl.frontends.dpjit import callees, sparse
from jitsycl.frontends.dpjit.call import CONTAINERS, SIMPLE, Call, mapped
from jitsycl.frontends.dpjit.declared import Declared
from jitsycl.frontends.dpjit.deferred import NUMBER_TYPES, Adopted, Bound, Deferred, Flat, plain
from jitsycl.frontends.dpjit.loops import parallel, serial
from jitsycl.frontends.dpjit.syntax.names import METADATA
from jitsycl.frontends.dpjit.translation import translated

_NAMES = "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()
_OPERATORS = {name: getattr(operator, f"__{name}__") for name in [*_NAMES, *(f"i{n}" for n in _NAMES)]}
_REFLECTED = {prefix + name: f"__r{name}__" for name in _NAMES for prefix in ("", "i")}
_ARRAYS = frozenset([Deferred, Adopted])
_KNOWN = SIMPLE | _ARRAYS | CONTAINERS


class _Object:
    """Stands for anything but an array, where it is indexed or assigned to."""

    __slots__ = "_runtime", "_thing"
    _runtime: Runtime
    _thing: Any

    def __init__(self, runtime: Runtime, thing: Any) -> None:
        object.__setattr__(self, "_runtime", runtime)
        object.__setattr__(self, "_thing", thing)

    def __getitem__(self, index: object) -> Any:
        return self._runtime.callee(self._thing.__getitem__)(index)

    def __setitem__(self, index: object, value: object) -> None:
        if not hasattr(self._thing, "__setitem__"):
            self._thing[index] = value
        self._runtime.callee(self._thing.__setitem__)(index, value)

    def __delitem__(self, index: object) -> None:
        del self._thing[index]

    def __setattr__(self, name: str, value: object) -> None:
        found = getattr(type(self._thing), name, None)
        if type(self._thing) in _ARRAYS and name in ("real", "imag", "flat"):
            getattr(self._thing, name)[...] = value
        elif isinstance(found, property) and found.fset:
            self._runtime.callee(found.fset)(self._thing, value)
        elif type(self._thing) in _ARRAYS:
            raise UnsupportedError(f"a dpjit function cannot set an array's {name}. Use reshape() or view().")
        else:
            setattr(self._thing, name, self._runtime.release(value))

    def __delattr__(self, name: str) -> None:
        delattr(self._thing, name)


class Runtime(Call):
    Unbound, index, locals, globals = NameError, np.s_, staticmethod(locals), staticmethod(globals)
    parallel, serial = parallel.run, serial.run

    def run(self, function: Declared, /, *args: Any, **keywords: Any) -> Any:
        """A `dpjit` function, as a part of this call."""
        if (
            body := function.translation
        ) is None or function.translated_code is not function.py_func.__code__:
            body = function.translation = translated(function.py_func, function.settings)
            function.translated_code = function.py_func.__code__
        if not function.signatures:
            return body(*args, _js=self, **keywords)
        signature, converted = function.matched(args, keywords, self.callee)
        result = body(*converted, _js=self)
        is_number = signature.result is not None and not signature.result.ndim
        return self.callee(signature.result.dtype.type)(result) if is_number else result  # type: ignore[union-attr]

    @staticmethod
    def dropped(thing: object) -> object:
        """For a variable that is not read again. Any other object lives as long as Python would keep it."""
        return None if type(thing) is Deferred else thing

    @staticmethod
    def original(thing: object) -> object:
        """For `is`."""
        return origin if type(thing) is Adopted and (origin := thing.origin()) is not None else thing

    def _is_users(self, function: object) -> bool:
        package = self.function.py_func.__globals__.get("__name__", "").partition(".")[0]
        return type(function) is FunctionType and callees.is_users(function, package)

    def _special(self, thing: object, name: str) -> Callable[..., Any] | None:
        """The user's own special method."""
        method = getattr(type(thing), name, None)
        return self.callee(method) if self._is_users(method) or isinstance(method, Declared) else None

    def binary(self, name: str, left: Any, right: Any) -> Any:
        if type(left) not in _KNOWN or type(right) not in _KNOWN:
            left, right = self.take(left), self.take(right)
            if type(left) not in _KNOWN or type(right) not in _KNOWN:
                return self._on_objects(name, left, right)
        if type(left) not in _ARRAYS:
            if type(right) in _ARRAYS and type(left) in NUMBER_TYPES:  # NumPy's own way there is long
                return getattr(right, _REFLECTED[name])(left)
            if name == "iadd" and type(left) is list:
                right = self.release(list(right))
            elif type(left) is str:
                right = self.shown(right)
        return _OPERATORS[name](left, right)

    def _on_objects(self, name: str, left: Any, right: Any) -> Any:
        base = name if name in _NAMES else name[1:]
        if base == "matmul" and sparse.is_product(left, right):
            return sparse.product(self, left, right)
        for own, other, special in (left, right, name), (left, right, base), (right, left, f"r{base}"):
            if (method := self._special(own, f"__{special}__")) is not None:
                if (result := method(own, other)) is not NotImplemented:
                    return result
        return callees.on_host(_OPERATORS[name], self, left, right)

    def unary(self, name: str, operand: Any) -> Any:
        operand, function = self.take(operand), getattr(operator, name)
        if type(operand) in _KNOWN:
            return function(operand)
        method = self._special(operand, f"__{name}__")
        return method(operand) if method else callees.on_host(function, self, operand)

    def indexed(self, thing: Any) -> Any:
        if type(thing) is Flat:
            return thing
        thing = self.take(thing)
        return (
            thing if type(thing) in _KNOWN or isinstance(thing, tuple | list | dict) else _Object(self, thing)
        )

    def target(self, thing: Any) -> Any:
        thing = self.take(thing)
        return thing if type(thing) in _ARRAYS else _Object(self, thing)

    def owner(self, thing: Any) -> Any:
        return _Object(self, self.take(thing))

    def attribute(self, thing: Any, name: str) -> Any:
        if type(thing) not in _KNOWN and name not in METADATA:
            thing = self.take(thing)
            if isinstance(found := getattr(type(thing), name, None), property) and type(thing) not in _ARRAYS:
                return (
                    self.callee(found.fget)(thing)
                    if self._is_users(found.fget)
                    else getattr(self.seen(thing), name)
                )
            if isinstance(found, functools.cached_property) and name not in vars(thing):
                self.write_back()
        elif (
            name == "erf" and getattr(thing, "__name__", None) == "dpnp"
        ):  # where numba-dpex's programs find it
            return importlib.import_module("dpnp.scipy.special").erf
        return getattr(thing, name)

    def other_attribute(self, value: Deferred, name: str) -> Any:
        """One that a `Deferred` lacks: a number's own, one such as dpnp's `sycl_queue`, or NumPy's."""
        if value.is_number:
            return getattr(plain(value), name)
        if not hasattr(np.ndarray, name) or name == "device":
            return getattr(self.release(value), name)
        found = getattr(np.ndarray, name)
        return (
            Bound(callees.on_host, found, self, value)
            if callable(found)
            else getattr(self.release(value), name)
        )

    def _constructed(self, cls: Any, /, *args: Any, **keywords: Any) -> Any:
        made: object = object.__new__(cls)
        self.callee(cls.__init__)(made, *args, **keywords)
        return made

    def _for_the_users(self, function: Any) -> Callable[..., Any] | None:
        if isinstance(function, Declared):
            return functools.partial(self.run, function)
        if type(function) is MethodType and (bound := self._for_the_users(function.__func__)) is not None:
            return functools.partial(bound, function.__self__)
        if type(function) is functools.partial:
            return functools.partial(self.callee(function.func), *function.args, **function.keywords)
        if type(function) is type and function.__new__ is object.__new__:
            start = getattr(function, "__init__")  # noqa: B009 - mypy takes it for an instance's
            is_own = self._is_users(start) and not dataclasses.is_dataclass(function)
            return functools.partial(self._constructed, function) if is_own else None
        if type(function).__name__ in ("DeviceFunction", "CPUDispatcher") and python_function(function):
            return functools.partial(self._helper, function)
        if self._is_users(function):
            return functools.partial(translated(function, self.function.settings), _js=self)
        if not isinstance(function, type) and (method := self._special(function, "__call__")) is not None:
            return functools.partial(method, function)
        return None

    def _helper(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        """An `@njit` function or a `@device_func`. With the host's numbers alone, it is called as it is."""
        if args and not keywords and all(type(arg) in NUMBER_TYPES for arg in args):
            return function(*args)
        return translated(function.py_func, self.function.settings)(*args, _js=self, **keywords)

    def callee(self, function: Any) -> Any:
        if (known := callees.known.get(id(function))) is not None:
            return functools.partial(known[1], self)
        owner = getattr(function, "__self__", None)
        if type(owner) in _ARRAYS or owner is self or type(function) is Bound:
            return function
        if type(function) is not MethodType and isinstance(owner, (*CONTAINERS, str)):
            handler = callees.calling if function.__name__ == "sort" else callees.keeping
            return functools.partial(callees.showing if isinstance(owner, str) else handler, function, self)
        if (own := self._for_the_users(function)) is not None:
            return own
        if package_of(type(owner)) == "jitsycl" or package_of(type(function)) == "jitsycl":
            if getattr(function, "__name__", "") == "__getitem__":
                return lambda index: function(mapped(plain, index))
        return functools.partial(callees.handler_of(function), self)
