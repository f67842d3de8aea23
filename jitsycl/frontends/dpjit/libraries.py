"""Calls dpnp or CuPy, on the device's memory as it is, for what jitsycl has no kernel of its own."""

from __future__ import annotations

import importlib
import operator
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

from jitsycl.abi.classes import package_of
from jitsycl.arrays import vendor
from jitsycl.arrays.array import Array
from jitsycl.errors import UnsupportedError
from jitsycl.frontends.dpjit.call import Call, is_array, leaves, mapped
from jitsycl.frontends.dpjit.deferred import NUMBER_TYPES, plain
from jitsycl.fusion import elementwise, methods
from jitsycl.lang.special import FUNCTIONS as SPECIAL
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.view import View

_NAMESPACES = "", ".linalg", ".fft"
#: These write to no argument but `out=`. Any other may.
_PURE = ".linalg.", ".matmul", ".dot"


def _members(module: str) -> dict[str, object]:
    return vars(sys.modules[module]) if module in sys.modules else {}


def numpy_meaning(function: Any) -> Any:
    """NumPy's function for one of dpnp's or CuPy's, and ours for a special function."""
    for library in ("dpnp", "cupy") if package_of(type(function)) != "numpy" else ():
        for namespace in _NAMESPACES:
            for name, member in _members(library + namespace).items():
                if member is function and hasattr(twin := importlib.import_module("numpy" + namespace), name):
                    return getattr(twin, name)
    for module in "scipy.special", "dpnp.scipy.special", "cupyx.scipy.special":
        for name, ours in SPECIAL.items():
            if _members(module).get(name) is function:
                return ours
    return function


def path_of(function: Any) -> str | None:
    """Such as ".linalg.solve", for one of NumPy's functions."""
    name = getattr(function, "__name__", "")
    return next((f"{at}.{name}" for at in _NAMESPACES if _members("numpy" + at).get(name) is function), None)


def _library(call: Call, path: str) -> ModuleType:
    name = vendor.LIBRARIES[call.queue.device.backend]
    if not vendor.is_installed(name):
        raise UnsupportedError(
            f"np{path}() with these arguments needs {name} on {call.queue.device.name}. "
            f"Install it with: pip install 'jitsycl[{name}]'"
        )
    return importlib.import_module(name)


def _attempted(function: Any, args: Any, keywords: dict[str, Any]) -> Any:
    try:
        return function(*args, **keywords)
    except (TypeError, AttributeError, NotImplementedError):
        return NotImplemented


def _without_lists(library: ModuleType, model: Any, args: Any, keywords: dict[str, Any]) -> Any:
    place = {"sycl_queue": model.sycl_queue} if hasattr(model, "sycl_queue") else {}

    def array(thing: object) -> object:
        is_numbers = isinstance(thing, list | range) and NUMBER_TYPES.issuperset(map(type, leaves(thing)))
        return library.asarray(thing, **place) if is_numbers else thing

    return list(map(array, args)), {name: array(each) for name, each in keywords.items()}


def called(call: Call, path: str, args: Any, keywords: dict[str, Any]) -> Any:
    """NotImplemented if the library has no such function, or none for these arguments."""
    library = _library(call, path)
    try:
        function = operator.attrgetter(path[1:])(library)
    except AttributeError:
        return NotImplemented
    arrays = {id(each): each for each in leaves([args, keywords]) if is_array(each)}
    views = {key: call.view(call.ready(each)[0]) for key, each in arrays.items()}  # type: ignore[arg-type]
    call.flush()
    call.note("library", library.__name__ + path)
    with vendor.lending(library, list(views.values()), call.queue, Array) as lent:
        theirs = dict(zip(views, lent, strict=True))
        given = mapped(lambda each: theirs[id(each)] if id(each) in theirs else plain(each), (args, keywords))
        results = _attempted(function, *given)
        if results is NotImplemented and library is not np:  # unlike NumPy, it takes no list for an array
            results = _attempted(function, *_without_lists(library, lent[0], *given))
    outs = set(map(id, leaves([keywords.get("out")])))
    for key, view in views.items():
        if not view.read_only and (key in outs or not path.startswith(_PURE)):
            call.changed(view)
    ours = {id(array): arrays[key] for key, array in theirs.items()}
    return mapped(lambda x: ours[id(x)] if id(x) in ours else _result(call, x, views.values()), results)


def _result(call: Call, thing: Any, given: Iterable[View]) -> Any:
    view = None
    if not isinstance(thing, np.ndarray):
        if not hasattr(thing, "__dlpack_device__") or (view := view_of(thing)) is None:
            return thing
    layout = thing if view is None else view.as_numpy()
    for each in given:  # it may be a view of one of them, as from `einsum("ii->i", a)`
        if np.may_share_memory(layout, each.as_numpy()):
            return call.stored(each.with_layout_of(layout))
    if view is None:
        return call.uploaded(thing)
    value = call.borrowed(view)
    value.is_number = not value.shape
    return value


def _product(own: methods.Method, path: str) -> Any:
    def product(call: Call, a: Any, b: Any, out: Any = None) -> Any:
        left, right = elementwise.as_value(call, a), elementwise.as_value(call, b)
        if vendor.takes_product(call, left, right):
            dtype = elementwise.result_type(call, left, right)
            operands = [methods.astype(call, each, dtype, copy=False) for each in (left, right)]
            if (result := called(call, path, operands, {})) is not NotImplemented:
                return methods.into(call, result, out)
        return own(call, left, right, out)

    return product


PRODUCTS: dict[object, Any] = {
    np.matmul: _product(methods.matmul, ".matmul"),
    np.dot: _product(methods.dot, ".dot"),
}
