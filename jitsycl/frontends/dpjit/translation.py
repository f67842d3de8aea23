"""Makes the function that runs in the place of the user's."""

from __future__ import annotations

import ast
import builtins
import dis
import functools
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from jitsycl.abi.source import is_prange, location
from jitsycl.errors import CompileError
from jitsycl.frontends.dpjit.call import Call
from jitsycl.frontends.dpjit.settings import Settings
from jitsycl.frontends.dpjit.syntax import names, source
from jitsycl.frontends.dpjit.syntax.loops import Loop
from jitsycl.frontends.dpjit.syntax.rewriting import rewritten

#: It takes the function's own arguments, and the call as `_js`.
Translated = Callable[..., Any]
_known: weakref.WeakKeyDictionary[FunctionType, dict[Settings, tuple[CodeType, Translated | None]]]
_known = weakref.WeakKeyDictionary()


def _prange_names(function: FunctionType) -> frozenset[str]:
    code, found = function.__code__, {"prange": True}
    visible = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        visible[name] = cell.cell_contents if cell != type(cell)() else None
    found |= {name: is_prange(value) for name, value in visible.items()}
    return frozenset(name for name, is_one in found.items() if is_one)


@functools.lru_cache(maxsize=1024)
def _rewritten(
    code: CodeType, _: str, settings: Settings, pranges: frozenset[str]
) -> tuple[CodeType, list[Loop]] | None:
    """The second parameter is its file, which does not count when code is compared."""

    def is_parallel(node: Any) -> bool:
        if not (
            isinstance(node, ast.For)
            and isinstance(node.target, ast.Name)
            and isinstance(node.iter, ast.Call)
        ):
            return False
        return names.called_name(node.iter) in (
            pranges if isinstance(node.iter.func, ast.Name) else ["prange"]
        )

    tree = source.tree_of(code)
    return None if tree is None else rewritten(tree, code, settings, is_parallel)


class _Module:
    def __init__(self, call: Call, module: ModuleType) -> None:
        self.__call, self.__module = call, module

    def __getattr__(self, name: str) -> Any:
        return _reached(self.__call, getattr(self.__module, name))


def _reached(call: Call, thing: Any) -> Any:
    if isinstance(thing, ModuleType):
        return _Module(call, thing)
    if is_prange(thing):
        return functools.partial(_unread_prange, call)
    is_function = callable(thing) and not isinstance(thing, type) and not hasattr(thing, "__getitem__")
    return _Function(call, thing) if is_function else call.take(thing)


class _Function:
    def __init__(self, call: Call, function: Any) -> None:
        self.__call, self.__function = call, function

    def __call__(self, *args: object, **keywords: object) -> Any:
        return self.__call.callee(self.__function)(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        return _reached(self.__call, getattr(self.__function, name))


def _unread_prange(call: Call, *args: Any) -> range:
    call.warn("this prange loop runs an iteration at a time, because Python has no source for it")
    return range(*args)


class _Globals(dict[str, Any]):
    def __init__(self, call: Call, real: dict[str, Any]) -> None:
        super().__init__(__builtins__=builtins, __name__=real.get("__name__", ""))
        self._call, self._real = call, real

    def __missing__(self, name: str) -> Any:
        if name not in self._real and name in ("super", "locals", "vars", "eval", "globals"):
            raise KeyError(name)
        return _reached(self._call, self._real[name] if name in self._real else vars(builtins)[name])


def _without_source(function: FunctionType, /, *args: object, _js: Call, **keywords: object) -> Any:
    """As for a lambda. Its own code runs, and finds stand-ins for its arguments and for what it names."""
    if isinstance(function.__globals__, _Globals):
        return function(*args, **keywords)
    scope = _Globals(_js, function.__globals__)
    twin = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    for cell in function.__closure__ or ():  # it would use an array there on the host
        _js.seen(cell.cell_contents if cell != type(cell)() else None)
    return twin(*map(_js.take, args), **{name: _js.take(value) for name, value in keywords.items()})


def _made(function: FunctionType, settings: Settings) -> Translated | None:
    code = function.__code__
    if (found := _rewritten(code, code.co_filename, settings, _prange_names(function))) is None:
        if any(step.opname == "STORE_GLOBAL" for step in dis.get_instructions(code)):
            raise CompileError(
                f"'{code.co_name}' assigns to a global, which dpjit can do only if Python has its source. "
                f"Define it in a file or a notebook.\n  {location(code.co_filename, code.co_firstlineno)}"
            )
        return None
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in found[0].co_freevars)
    made = FunctionType(found[0], function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_loops": found[1]}
    return made


def translated(function: FunctionType, settings: Settings) -> Translated:
    versions = _known.setdefault(function, {})
    if (found := versions.get(settings)) is None or found[0] is not function.__code__:
        found = versions[settings] = function.__code__, _made(function, settings)
    return found[1] or functools.partial(_without_source, function)
