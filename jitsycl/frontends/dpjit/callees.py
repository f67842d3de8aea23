"""Decides what a call in a `dpjit` function does. Each handler takes the `Call`, and then the arguments."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import functools
import inspect
import itertools
import sys
import sysconfig
from collections.abc import Callable, Hashable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from jitsycl.abi.classes import package_of
from jitsycl.abi.source import is_prange
from jitsycl.arrays.array import Array
from jitsycl.frontends.dpjit import libraries
from jitsycl.frontends.dpjit.call import CONTAINERS, SIMPLE, Call, device_can_hold, is_array, leaves, mapped
from jitsycl.frontends.dpjit.deferred import FEW_ELEMENTS, NUMBER_TYPES, plain
from jitsycl.frontends.dpjit.numpy_api import builtins as own_builtins
from jitsycl.frontends.dpjit.numpy_api import computing, creation, shapes, ufuncs
from jitsycl.frontends.guvectorize import generalized
from jitsycl.frontends.vectorize import vectorized
from jitsycl.fusion import elementwise, methods
from jitsycl.fusion.trace import Value
from jitsycl.kernels.fingerprint import examined
from jitsycl.lang.special import FUNCTIONS as SPECIAL

Handler = Callable[..., Any]
#: By the function's id, with the function.
known: dict[int, tuple[object, Handler]] = {}
_FUNCTIONS = computing.FUNCTIONS | shapes.FUNCTIONS | libraries.PRODUCTS
#: These work on a stand-in as they do on an array or a number.
_TRANSPARENT = frozenset(
    getattr(builtins, name)
    for name in """
        abs bool callable dict divmod enumerate float frozenset getattr hasattr hash id int iter list next pow
        range reversed round set slice tuple zip
    """.split()
)
#: These take a function, which must run as the rest does.
_CALLING = frozenset([filter, map, sorted, functools.reduce, itertools.accumulate, itertools.starmap])
_SHOWING = frozenset([ascii, format, print, repr, str])
_HOLDERS = CONTAINERS | {SimpleNamespace, functools.partial, setattr}
_TRANSPARENT_MODULES = frozenset("math cmath _operator itertools _functools".split())
#: NumPy's functions that are for the host by their nature.
_FOR_THE_HOST = frozenset("array2string array_repr array_str save savetxt savez savez_compressed".split())
#: Their functions are there for good, and mean the same at each call.
_REMEMBERED = frozenset("builtins cupy dpnp numpy scipy".split())
_MAX_KNOWN = 2048
#: dpnp's own parameters, which say where an array is to be.
_PLACEMENT = frozenset(["device", "usm_type", "sycl_queue"])
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


def is_users(function: FunctionType, package: str) -> bool:
    """Whether it is not a library's. `package` is the `dpjit` function's, which may be installed too."""
    own, filename = function.__globals__.get("__name__", "").partition(".")[0], function.__code__.co_filename
    is_installed = (
        filename.startswith(_INSTALLED) or "site-packages" in filename or own in sys.stdlib_module_names
    )
    return own != "jitsycl" and (own == package or not is_installed)


def _name_of(function: object) -> str:
    return getattr(function, "__qualname__", None) or getattr(function, "__name__", type(function).__name__)


def _is_host_array(thing: object) -> bool:
    return hasattr(type(thing), "__array__") and not isinstance(thing, np.generic | type)


def on_host(function: Any, call: Call, /, *args: Any, **keywords: Any) -> Any:
    """Code that we cannot follow. It gets NumPy's arrays, and what it writes to them is kept."""
    owner = getattr(function, "__self__", None)
    given = [each for each in leaves([owner, args, keywords]) if type(each) not in SIMPLE]
    if not given:
        return _made_on_host(call, function, function(*args, **keywords))
    arrays = {id(each): each for each in given if is_array(each)}
    is_work = not isinstance(function, type) and getattr(function, "__name__", "") not in _FOR_THE_HOST
    if is_work and any(_is_host_array(each) and getattr(each, "size", None) != 1 for each in given):
        call.warn(f"{_name_of(function)}() runs on the host, and its arrays are copied there")
    hosts = {key: call.host_array(each) for key, each in arrays.items()}  # type: ignore[arg-type]
    args, keywords = mapped(
        lambda each: hosts[id(each)] if id(each) in hosts else plain(each), (args, keywords)
    )
    call.hand_over()
    copied = {key: host.copy() for key, host in hosts.items() if not call.mirrors.has(host)}
    try:
        return _made_on_host(call, function, function(*args, **keywords))
    finally:
        is_opaque = any(not isinstance(each, Value | np.ndarray) for each in given)
        call.mirrors.refresh(
            None if is_opaque else [*hosts.values(), *(a for a in given if isinstance(a, np.ndarray))]
        )
        call.changes += 1
        for key, before in copied.items():
            if before.tobytes() != hosts[key].tobytes():
                elementwise.store(call, arrays[key], hosts[key])  # type: ignore[arg-type]


def _made_on_host(call: Call, function: object, result: Any) -> Any:
    """NumPy's own new arrays count as made inside the function."""
    owner = getattr(function, "__self__", None)
    package = package_of(type(owner)) if owner is not None and not isinstance(owner, ModuleType) else None
    if (package or (getattr(function, "__module__", None) or "").partition(".")[0]) not in ("numpy", "scipy"):
        return result

    def uploaded(thing: object) -> object:
        if type(thing) is not np.ndarray or not thing.ndim or not device_can_hold(thing.dtype):
            return thing
        if thing.size > FEW_ELEMENTS**2:
            call.warn(f"{_name_of(function)}() makes its array on the host")
        if call.mirrors.has(thing) or (not thing.flags.owndata and call.model is None):
            return thing
        return call.uploaded(thing.astype(call.floats.nearest(thing.dtype), copy=False))

    return mapped(uploaded, result) if isinstance(result, np.ndarray | tuple) else result


def _as_ours(call: Call, thing: object) -> object:
    if not is_array(thing := call.take(thing)):
        return plain(thing)
    view = call.view(call.operand(thing))  # type: ignore[arg-type]
    if not view.read_only:
        call.changed(view)
    return Array(view.at(view.address, view.dtype, view.shape, view.strides))


@functools.lru_cache(maxsize=32)
def _reach(function: FunctionType) -> tuple[Callable[[], bool], bool]:
    record = examined(function, ())
    return record.guard(), bool(record.first_resources)


def _captures(owner: Any) -> bool:
    """Whether a kernel or a ufunc uses an array by its name, which the trace cannot see."""
    if (function := getattr(owner, "function", None) or getattr(owner, "py_func", None)) is None:
        return False
    if not _reach(function)[0]():
        _reach.cache_clear()
    return _reach(function)[1]


def on_device(function: Any, call: Call, /, *args: Any, **keywords: Any) -> Any:
    """One of jitsycl's own, such as a launch."""
    has_objects = not all(type(e) in SIMPLE or is_array(call.take(e)) for e in leaves([args, keywords]))
    has_objects = has_objects or bool(getattr(function, "_self", ()))
    if has_objects:  # whose NumPy arrays it would copy for itself
        call.hand_over()
    elif call.mirrors.are_stale and _captures(getattr(function, "_definition", function)):
        call.write_back()
    args, keywords = mapped(functools.partial(_as_ours, call), (args, keywords))
    call.flush()
    call.note("call", getattr(getattr(function, "_definition", function), "name", None) or _name_of(function))
    try:
        result = function(*args, **keywords)
    finally:
        if has_objects:
            call.mirrors.refresh(None)
    return mapped(lambda each: call.stored(each._view) if isinstance(each, Array) else each, result)  # noqa: SLF001


def _transparent(function: Any, call: Call, /, *args: Any, **keywords: Any) -> Any:
    return function(*map(call.take, args), **keywords)


def calling(function: Any, call: Call, /, *args: Any, **keywords: Any) -> Any:
    """One that calls a function that it is given, such as `map`."""
    given = [call.callee(each) if callable(each) else call.seen(each) for each in (*args, *keywords.values())]
    return function(*given[: len(args)], **dict(zip(keywords, given[len(args) :], strict=True)))


def _copying(function: Any, call: Call, /, x: object, *args: Any, **keywords: Any) -> Any:
    if not is_array(x := call.take(x)) and call.mirrors.are_stale:
        call.write_back()
    return function(x, *args, **keywords)


def _recording(cls: Any, call: Call, /, *args: Any, **keywords: Any) -> Any:
    """A dataclass with a `__post_init__`, which we cannot reach. It gets the caller's kinds of array."""
    args, keywords = call.release((args, keywords))
    return on_host(cls, call, *args, **keywords)


def keeping(function: Any, call: Call, /, *args: Any, **keywords: Any) -> Any:
    """One that only holds on to its arguments, such as a list's `append`."""
    return function(*map(call.release, args), **{name: call.release(each) for name, each in keywords.items()})


def showing(function: Any, call: Call, /, *args: Any, **keywords: Any) -> Any:
    return function(*map(call.shown, args), **{name: call.shown(each) for name, each in keywords.items()})


def _unfit(own: Handler, args: Any, keywords: Any) -> bool:
    try:
        inspect.signature(own).bind(None, *args, **keywords)
    except TypeError:
        return True
    return False


def _numpy(function: Any, own: Handler | None, call: Call, /, *args: Any, **keywords: Any) -> Any:
    """Ours if there is one, then the device's library, and last the host."""
    args = tuple(map(call.take, args))
    if not any(map(is_array, args)) and function not in creation.FUNCTIONS:
        args, keywords = mapped(call.take, (args, keywords))
        values = [each for each in leaves([args, keywords]) if isinstance(each, Value)]
        if not any(map(is_array, values)) and (own is None or all(v.known is not None for v in values)):
            return on_host(function, call, *mapped(plain, args), **mapped(plain, keywords))
    try:
        if own is not None and (result := own(call, *args, **keywords)) is not NotImplemented:
            return result
    except TypeError:
        if own is None or not _unfit(own, args, keywords):
            raise
    args, keywords = mapped(call.take, (args, keywords))
    path = libraries.path_of(function)
    if path and path[1:] not in _FOR_THE_HOST and any(map(is_array, leaves([args, keywords]))):
        if (result := libraries.called(call, path, args, keywords)) is not NotImplemented:
            return result
    return on_host(function, call, *args, **keywords)


def _place_of(array: object) -> tuple[object, ...]:
    return type(array), getattr(array, "sycl_queue", None), getattr(array, "usm_type", None)


def _of_a_library(function: Any, as_numpy: Handler | None, call: Call, /, *args: Any, **keywords: Any) -> Any:
    """dpnp's or CuPy's. It does the work only for an array that is to be elsewhere, or if NumPy cannot."""
    place = {name: value for name, value in keywords.items() if name in _PLACEMENT}
    if as_numpy is not None:
        args = tuple(map(call.take, args))
        is_here = not place and (call.model is not None or bool(call.mirrors.all))
        if not is_here and not call.mirrors.all:
            sample = sys.modules[_package(function)].empty(0, **place)
            call.take(sample)  # if it is the first array, the results take after it
            is_here = _place_of(sample) == _place_of(call.model)
        if is_here:
            return as_numpy(call, *args, **{name: keywords[name] for name in keywords.keys() - place})
    args, keywords = call.release((args, keywords))
    call.hand_over()
    return mapped(call.take, function(*args, **keywords))


def _converting(cls: Any, call: Call, /, *args: Any) -> Any:
    if len(args) == 1 and isinstance(thing := call.take(args[0]), Value) and thing.known is None:
        return methods.astype(call, thing, cls)
    return _made_on_host(call, cls, cls(*mapped(plain, args)))


def _vectorized(function: Any, call: Call, /, *args: Any, **keywords: Any) -> Any:
    args, keywords = mapped(call.take, (args, keywords))
    is_host = not any(isinstance(each, Value) for each in leaves([args, keywords]))
    if is_host or not _captures(function):
        return (on_device if is_host else _transparent)(function, call, *args, **keywords)
    call.write_back()
    result = _transparent(function, call, *args, **keywords)
    call.flush()
    return result


def _for_numpy(function: Any) -> Handler | None:
    owner = getattr(function, "__self__", None)
    if function in SPECIAL.values():
        return functools.partial(_numpy, function, functools.partial(ufuncs.special, function))
    if function in _FUNCTIONS or function in creation.FUNCTIONS:
        return functools.partial(_numpy, function, _FUNCTIONS.get(function) or creation.FUNCTIONS[function])
    if isinstance(function, np.ufunc) and function.signature is None and libraries.path_of(function):
        return functools.partial(_numpy, function, functools.partial(ufuncs.called, function))
    if isinstance(owner, np.ufunc) and libraries.path_of(owner):
        return functools.partial(_numpy, function, ufuncs.method(owner, function.__name__))
    if function in NUMBER_TYPES:
        return functools.partial(_converting, function)
    if libraries.path_of(function) and not isinstance(function, type):
        return functools.partial(_numpy, function, None)
    return None


def handler_of(function: Any) -> Handler:
    """For what is not the user's."""
    owner = getattr(function, "__self__", None)
    is_bound = owner is not None and not isinstance(owner, ModuleType | np.ufunc)
    package = package_of(type(owner)) if is_bound else _package(function)
    if is_bound or not isinstance(function, Hashable):
        return functools.partial(on_device if package == "jitsycl" else on_host, function)
    handler = _handler(function, package)
    if package in _REMEMBERED or isinstance(owner, ModuleType) or is_prange(function):
        if len(known) >= _MAX_KNOWN:
            known.clear()
        known[id(function)] = function, handler
    return handler


def _package(function: object) -> str:
    return (getattr(function, "__module__", None) or type(function).__module__).partition(".")[0]


def _handler(function: Any, package: str) -> Handler:
    if function is len:
        return lambda call, thing: len(thing)
    if function in own_builtins.FUNCTIONS:
        return own_builtins.FUNCTIONS[function]
    if is_prange(function):
        return functools.partial(_transparent, range)
    if function in _SHOWING or function in _CALLING:
        return functools.partial(showing if function in _SHOWING else calling, function)
    if function in (copy.copy, copy.deepcopy):
        return functools.partial(_copying, function)
    if function in _TRANSPARENT or package in _TRANSPARENT_MODULES:
        return functools.partial(_transparent, function)
    if (own := vectorized(function)) is not None:
        return functools.partial(_vectorized, own)
    if (whole := generalized(function)) is not None or "jitsycl" in (package, package_of(type(function))):
        return functools.partial(on_device, whole or function)
    meaning = libraries.numpy_meaning(function)
    if package in ("dpnp", "cupy", "cupyx"):
        if getattr(function, "__name__", "") == "asnumpy":
            return lambda call, array: np.asarray(call.take(array).on_host())
        return functools.partial(
            _of_a_library, function, _for_numpy(meaning) if meaning is not function else None
        )
    if meaning is not function:  # SciPy's own takes what ours does not, such as complex numbers
        return functools.partial(_numpy, function, functools.partial(ufuncs.special, meaning))
    if dataclasses.is_dataclass(function) and isinstance(function, type):
        return functools.partial(_recording if hasattr(function, "__post_init__") else keeping, function)
    is_holder = function in _HOLDERS or (
        isinstance(function, type) and issubclass(function, tuple | BaseException)
    )
    return _for_numpy(function) or functools.partial(keeping if is_holder else on_host, function)
