"""What each kind of Python object is to a kernel that reaches it."""

import operator
from types import MethodType
from typing import Any

import numpy as np

from jitsycl.abi import classes
from jitsycl.abi.resources import DeviceArray, GlobalSpec
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Constant, has_data
from jitsycl.compiler.core.values import Value, apply, bundle, compilation, is_number, rule
from jitsycl.compiler.rules import storage


def _tuple(thing: Any, items: Any, cls: type | None) -> Value:
    """A long one may be named in many statements."""
    known = compilation().objects.tuples
    if id(thing) in known:
        return known[id(thing)][1]
    value = bundle("tuple", list(tuple.__iter__(items)), cls)
    if not has_data(value.type):
        known[id(thing)] = thing, value
    return value


@rule(object)
def _captured(thing: Any) -> Value:
    read = compilation().objects.read
    if isinstance(thing, tuple | np.ndarray) and (problem := classes.lost_in_a_kernel(thing)):
        raise Refusal(problem)
    if isinstance(thing, tuple):
        return _tuple(thing, thing, classes.tuple_class(thing))
    if type(thing) is list:
        return _tuple(thing, read(tuple, thing), list)
    if isinstance(thing, np.ndarray | GlobalSpec | DeviceArray):
        return storage.resource(thing)
    if isinstance(thing, np.void) and (names := read(getattr, thing, "dtype").names):
        return bundle(
            "tuple", [read(operator.getitem, thing, name) for name in names], classes.record_class(names)
        )
    if isinstance(thing, range | slice):
        return apply(type(thing), thing.start, thing.stop, thing.step)
    if isinstance(thing, MethodType):
        return bundle("bound function", [thing.__func__, thing.__self__])
    if isinstance(thing, list | dict | set):
        raise Refusal(
            f"kernels cannot use {type(thing).__name__}s", "Capture a tuple, a named tuple or a NumPy array."
        )
    if hasattr(type(thing), "__array__") and not is_number(thing):
        raise Refusal(
            f"kernels cannot capture this {type(thing).__name__}, only a NumPy array or a js.Array",
            "Pass it as an argument, or capture js.asarray() of it.",
        )
    return Value(Constant(thing))
