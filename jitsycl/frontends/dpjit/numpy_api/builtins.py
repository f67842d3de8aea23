"""Python's own functions that would otherwise go through an array on the host, or misjudge a stand-in."""

from __future__ import annotations

from typing import Any

import numpy as np

from jitsycl.frontends.dpjit.call import Call, is_array
from jitsycl.frontends.dpjit.deferred import plain
from jitsycl.fusion import methods
from jitsycl.fusion.trace import Value


def _sum(call: Call, things: Any, /, start: Any = 0) -> Any:
    if is_array(things) and things.shape and len(things):
        # Python adds in the type of the start and the elements together, where NumPy would widen.
        dtype = np.result_type(things.dtype, getattr(start, "dtype", start))
        return call.take(start) + things.sum(0, call.floats.nearest(dtype))
    return sum(map(call.take, things), call.take(start))


def _extreme(function: Any, ufunc: np.ufunc) -> Any:
    reduce = methods.reduction(ufunc)

    def extreme(call: Call, *args: Any, **keywords: Any) -> Any:
        if len(args) != 1 or keywords or not is_array(args[0]) or args[0].ndim != 1 or not len(args[0]):
            key = {"key": call.callee(keywords["key"])} if keywords.get("key") else {}
            return function(*map(call.seen, args), **keywords | key)
        first = args[0][0]  # Python passes over a nan, unless it starts with one
        return call.callee(np.where)(first == first, reduce(call, args[0]), first)[()]

    return extreme


def _vote(function: Any) -> Any:
    def vote(call: Call, things: Any) -> bool:
        is_line = is_array(things) and things.ndim == 1
        return bool(getattr(things, function.__name__)() if is_line else function(things))

    return vote


def _class_of(call: Call, value: Value) -> type:
    if value.is_number:
        return value.weak or value.dtype.type
    return np.ndarray if call.model is None else type(call.model)


def _isinstance(call: Call, thing: object, classes: Any) -> bool:
    if not isinstance(thing, Value):
        return isinstance(thing, classes)
    return issubclass(_class_of(call, thing), classes) or (
        is_array(thing) and issubclass(np.ndarray, classes)
    )


def _type(call: Call, *args: Any) -> type:
    return _class_of(call, args[0]) if isinstance(args[0], Value) else type(*args)


def _complex(call: Call, *args: Any, **keywords: Any) -> complex:
    return complex(*map(plain, args), **keywords)


FUNCTIONS: dict[object, Any] = {
    sum: _sum,
    min: _extreme(min, np.fmin),
    max: _extreme(max, np.fmax),
    any: _vote(any),
    all: _vote(all),
    isinstance: _isinstance,
    type: _type,
    complex: _complex,
}
