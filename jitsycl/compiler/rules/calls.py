"""Calls and attribute look-ups."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi.resources import PipeSpec
from jitsycl.abi.source import closest_signature, numpy_twin, python_function
from jitsycl.compiler.diagnostics import Refusal
from jitsycl.compiler.rules import arrays, messages
from jitsycl.compiler.rules.conversion import common_type, convert, require_numbers
from jitsycl.compiler.types import Scalar
from jitsycl.compiler.values import (
    ATTRIBUTES,
    FOLDED,
    METHODS,
    RULES,
    Value,
    apply,
    bundle,
    compilation,
    frame,
    rule,
    wrap,
)
from jitsycl.errors import Error
from jitsycl.lang.dtypes import as_dtype

_PRIVATE_ARRAY = "Use js.PrivateArray(shape, dtype), or pass an array as an argument."
_ADVICE = {
    **dict.fromkeys("array asarray empty full ones zeros empty_like zeros_like list".split(), _PRIVATE_ARRAY),
    "dict": "Use a named tuple, or an array indexed by integers.",
}
_LIBRARIES = ("numpy", "scipy", "dpnp", "random", "numba", "cupy", "torch")


class Captured(NamedTuple):
    """Fills a cell of a function defined inside a kernel, whose value arrives as an argument."""

    index: int  # type: ignore[assignment]


def constant_dtype(spec: Value) -> np.dtype[Any]:
    known = spec.constant("a dtype")
    if known is float or known is complex:
        return common_type([wrap(known()).type]).dtype
    try:
        return as_dtype(known)
    except Error as error:
        raise Refusal(str(error)) from None


def make_closure(code: CodeType, scope: dict[str, Any], captured: list[Value], defaults: Any) -> Value:
    outer = frame().code
    assert outer is not None
    for name in set(code.co_freevars) & _reassigned_cells(outer):
        raise Refusal(
            f"an inner function uses '{name}', which is assigned more than once", "Pass it as an argument."
        )
    key = code, id(scope), repr(defaults)
    cells = tuple(CellType(Captured(n)) for n in range(len(captured)))
    function = compilation().closures.setdefault(key, FunctionType(code, scope, None, defaults, cells))
    return bundle("function", captured, function)


def _reassigned_cells(code: CodeType) -> set[str]:
    stores = [i.argval for i in dis.get_instructions(code) if i.opname == "STORE_DEREF"]
    stores += code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return {name for name in stores if stores.count(name) > 1}


def _bind(name: str, function: Callable[..., Any], args: list[Value], keywords: dict[str, Value]) -> Any:
    try:
        return inspect.signature(function, follow_wrapped=False).bind(*args, **keywords)
    except TypeError as error:
        raise Refusal(f"wrong call of {name}(): {error}") from None


def _call_python(
    function: FunctionType, args: list[Value], keywords: dict[str, Value], captured: Any = ()
) -> Value:
    bound = _bind(function.__name__, function, args, keywords)
    bound.apply_defaults()
    return compilation().call(function, [*map(wrap, bound.arguments.values()), *captured])


def _call_declared(callee: Any, args: list[Value]) -> Value:
    """A `@device_func` with signatures: the best match converts the arguments and the result."""
    require_numbers(f"{callee.__name__}()", args)
    given = [common_type([arg.type]).dtype for arg in args]
    signature = closest_signature(callee.declared, given)
    if signature is None:
        raise Refusal(f"{callee.__name__}() has no signature with {len(given)} arguments")
    result, types = signature
    value = _call_python(
        callee.py_func, [convert(a, Scalar(t)) for a, t in zip(args, types, strict=True)], {}
    )
    return value if result is None else convert(value, Scalar(result))


def _refuse_call(callee: Any) -> Refusal:
    name = getattr(callee, "__name__", type(callee).__name__)
    owner = getattr(callee, "__self__", None)
    if "random" in f"{getattr(callee, '__module__', '')} {type(owner).__module__}":
        return Refusal(
            f"kernels cannot call the host's {name}()", "Use js.random, which works on the device."
        )
    return Refusal(
        f"kernels cannot call {name}()",
        _ADVICE.get(name, "jitsycl's docs/language.md lists what they can."),
    )


def call(callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    if callee.kind == "method":
        name, implementation = callee.type.detail
        _bind(name, implementation, [*callee.parts, *args], keywords)
        return wrap(implementation(*callee.parts, *args, **keywords))
    if callee.kind == "function":
        return _call_python(callee.type.detail, args, keywords, callee.parts)
    if callee.kind == "bound function":
        return _call_python(callee.type.detail, [*callee.parts, *args], keywords)
    if not (callee.is_constant and callable(callee.type.value)):
        raise Refusal(f"{callee.describe()} cannot be called")
    function = numpy_twin(callee.type.value)
    if type(function).__module__.startswith("numba.core.types"):
        function = constant_dtype(callee).type
    if type(function).__hash__ is not None and function in RULES:
        if function not in FOLDED or not all(arg.is_constant for arg in args) or keywords or not args:
            _bind(function.__name__, RULES[function], args, keywords)
        return apply(function, *args, **keywords)
    if isinstance(function, type) and issubclass(function, BaseException):
        return messages.exception(function, args)
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        bound = _bind(function.__name__, function, args, keywords)
        bound.apply_defaults()
        return bundle("tuple", list(bound.arguments.values()), function)
    if getattr(function, "declared", None) and type(function).__module__.startswith("jitsycl."):
        return _call_declared(function, [*args, *keywords.values()])
    helper = python_function(function)
    if helper is None or helper.__globals__.get("__name__", "").split(".")[0] in _LIBRARIES:
        raise _refuse_call(function)
    return _call_python(helper, args, keywords)


def _tuple_attribute(value: Value, name: str) -> Any:
    cls = value.type.detail
    if name in cls._fields:
        return value.parts[cls._fields.index(name)]
    if name == "_replace":
        return bundle("method", [value], (name, _replace))
    member = inspect.getattr_static(cls, name)
    if isinstance(member, property) and isinstance(member.fget, FunctionType):
        return _call_python(member.fget, [value], {})
    return (
        bundle("bound function", [value], member) if isinstance(member, FunctionType) else getattr(cls, name)
    )


def _replace(value: Value, /, **changes: Value) -> Value:
    fields = dict(zip(value.type.detail._fields, value.parts, strict=True))
    for name in changes.keys() - fields:
        raise Refusal(f"this named tuple has no field '{name}'")
    return bundle("tuple", list((fields | changes).values()), value.type.detail)


@rule(getattr)
def _getattr(value: Value, attribute: Value) -> Any:
    name = attribute.constant("an attribute's name")
    known = value.type.value if value.is_constant else None
    kind = "pipe" if isinstance(known, PipeSpec) else value.kind
    if (
        kind == "array"
        and name in (value.type.element.names or ())
        and (not value.type.ndim or (kind, name) not in ATTRIBUTES)
    ):
        return arrays.field(value, name)
    if (kind, name) in ATTRIBUTES:
        return ATTRIBUTES[kind, name](value)
    if (kind, name) in METHODS:
        return bundle("method", [value], (name, METHODS[kind, name]))
    if kind == "tuple" and hasattr(value.type.detail, "_fields") and hasattr(value.type.detail, name):
        return _tuple_attribute(value, name)
    if value.is_constant and hasattr(known, name):
        return getattr(known, name)
    owner = f"module {known.__name__}" if isinstance(known, ModuleType) else value.describe()
    offered = sorted(n for k, n in (*ATTRIBUTES, *METHODS) if k == kind)
    advice = f"It has: {', '.join(offered)}." if offered else ""
    if kind == "item" and ("nditem", name) in METHODS:
        advice = "Use get_id(), or launch with kernel[js.NdRange(global_size, local_size)]."
    raise Refusal(f"{owner} has no attribute '{name}' in a kernel", advice)
