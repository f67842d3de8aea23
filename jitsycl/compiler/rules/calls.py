"""Calls of functions, methods and classes."""

import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi import classes
from jitsycl.abi.source import (
    Helper,
    is_given_self,
    is_host_library_class,
    is_of_host_library,
    numpy_twin,
    signature_of,
    special_function,
    ufunc_library,
)
from jitsycl.abi.ufuncs import Form
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Instance
from jitsycl.compiler.core.values import (
    FOLDED,
    RULES,
    SETTLE,
    WHOLE_ARRAYS,
    Value,
    apply,
    bundle,
    compilation,
    frame,
    rule,
    wrap,
)
from jitsycl.compiler.frontend.comprehensions import COMPREHENSIONS
from jitsycl.compiler.rules import helpers, messages, sizes, surprises
from jitsycl.compiler.rules.conversion import common_type
from jitsycl.lang.dtypes import as_dtype

_ADVICE = {
    "list": "Use a tuple or np.array().",
    "dict": "Use a named tuple, or an array indexed by integers.",
}


class Captured(NamedTuple):
    """Fills a cell of a function defined inside a kernel, whose value arrives as an argument."""

    index: int  # type: ignore[assignment]


def _dtype_spec(spec: Value) -> Any:
    if spec.kind == "tuple":
        return (list if spec.type.detail is list else tuple)(map(_dtype_spec, spec.parts))
    known, objects = spec.type.value if spec.is_constant else spec.constant("a dtype"), compilation().objects
    if objects.is_inert(known) or classes.module_of(type(known)).startswith("numba."):
        return known
    answer = objects.read(np.dtype, known)  # NumPy looks for a `dtype` attribute
    return spec.constant("a dtype") if answer is classes.MISSING else answer


def constant_dtype(spec: Value) -> np.dtype:
    known = _dtype_spec(spec)
    if known is float or known is complex:
        return common_type([wrap(known()).type]).dtype
    return as_dtype(known)


def make_closure(
    code: CodeType, scope: dict[str, Any], captured: list[Value], defaults: list[Value]
) -> Value:
    """Its parts are its captured values and its defaults. `Lifetimes` refuses one that is out of date."""
    cells = tuple(CellType(Captured(n)) for n in range(len(captured)))
    made = FunctionType(code, scope, None, tuple(map(Captured, range(-len(defaults), 0))), cells)
    function = compilation().objects.closures.setdefault((id(code), id(scope)), made)
    return bundle("function", [*captured, *defaults], function)


def _bind(name: str, function: Callable[..., Any], args: list[Value], keywords: dict[str, Value]) -> Any:
    try:
        return signature_of(function).bind(*args, **keywords)
    except TypeError as error:
        raise Refusal(f"wrong call of {name}(): {error}") from None


def _arguments(function: Any, args: list[Value], keywords: dict[str, Value]) -> list[Any]:
    """One for each parameter."""
    args, keywords = list(map(RULES[SETTLE], args)), {name: RULES[SETTLE](x) for name, x in keywords.items()}
    bound = _bind(function.__name__, compilation().objects.function(function), args, keywords)
    bound.apply_defaults()
    return list(bound.arguments.values())


def _call_closure(closure: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    function, parts = closure.type.detail, closure.parts
    if function.__name__ in COMPREHENSIONS:
        return bundle("generator", [closure, *args])
    given = [
        parts[a.index] if isinstance(a, Captured) else wrap(a) for a in _arguments(function, args, keywords)
    ]
    return compilation().call(function, [*given, *parts[: len(function.__closure__ or ())]])


def _call_helper(helper: Helper, args: list[Value], keywords: dict[str, Value]) -> Value:
    """The signature that fits best, if there are any, converts the arguments and the result."""
    given, result = list(map(wrap, _arguments(helper.function, args, keywords))), None
    if helper.signatures:
        result, types = helpers.signature(helper, given)
        given = [helpers.as_declared(*pair, helper.is_numba) for pair in zip(given, types, strict=True)]
    value = compilation().call(helper.function, given, helper if helper.is_numba else None)
    value = helpers.as_declared(value, result, helper.is_numba)
    return helpers.boxed(value) if helper.is_numba and frame().numba is None else value


@rule(tuple.__new__)
def _new_tuple(cls: Value, items: Value) -> Value:
    known = cls.constant("the class")
    return bundle("tuple", apply(tuple, items).parts, None if known is tuple else known)


def _construct(cls: type, args: list[Value], keywords: dict[str, Value]) -> Value:
    """A tuple of a class of its own, made as `type.__call__` makes it."""
    objects = compilation().objects
    for owner, name, usual in ((objects.class_of(cls), "__call__", type), (cls, "__init__", object)):
        if objects.member(owner, name) is not vars(usual)[name]:
            raise Refusal(f"kernels cannot call the {name} of {owner.__name__}", "Do that work in __new__.")
    new = objects.member(cls, "__new__")
    new = new.__func__ if isinstance(new, staticmethod) else new
    if classes.is_from_namedtuple(new):
        return bundle("tuple", _arguments(new, [wrap(cls), *args], keywords)[1:], cls)
    return call(wrap(new), [wrap(cls), *args], keywords)


def _is_users(cls: type) -> bool:
    """Whether all that its objects do is written in Python, and not in a library for the host."""
    return all(
        classes.is_written_in_python(base)
        and not is_host_library_class(base)
        and classes.package_of(base)
        not in {"jitsycl", *sys.stdlib_module_names} - {"__main__", "abc", "typing", "types"}
        for base in cls.__mro__[:-1]
    )


def _refuse_call(callee: Any) -> Refusal:
    name = getattr(callee, "__name__", type(callee).__name__)
    module = getattr(callee, "__module__", None) or ""
    if "random" in f"{module} {type(getattr(callee, '__self__', None)).__module__}":
        return Refusal(
            f"kernels cannot call the host's {name}()", "Use js.random, which works on the device."
        )
    if isinstance(callee, np.ufunc) and not module and ufunc_library(callee) is None:
        return Refusal(
            f"kernels cannot call the ufunc {name}(), which has no Python function",
            'If Numba made it with target="parallel", leave that out, or use js.vectorize or js.guvectorize.',
        )
    prefix = "" if module in ("", "builtins", "__main__") else f"{module.split('._')[0]}."
    return Refusal(
        f"kernels cannot call {prefix}{name}()",
        _ADVICE.get(name, "jitsycl's docs/language.md lists what they can."),
    )


def operate(function: Any, args: list[Value], **keywords: Value) -> Value:
    """`apply`, for an operation that the source spells out, where others are steps of a rule."""
    if frame().numba is not None:
        args = helpers.widened(function, args)
    result = apply(function, *args, **keywords)
    surprises.check(function, args, result)
    return sizes.tracked(function, args, result)


def _call_instance(callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    objects = compilation().objects
    if "__call__" in objects.overridden(callee):
        cls = objects.class_of(callee.type.value) if callee.is_constant else callee.type.detail
        cls = cls.cls if callee.kind == "object" else cls
        if isinstance(method := objects.member(cls, "__call__"), FunctionType):
            if not is_of_host_library(method) and not classes.module_of(cls).startswith("jitsycl."):
                return call(wrap(method), [callee, *args], keywords)
    if callee.is_constant and callable(callee.type.value):
        raise _refuse_call(callee.type.value)
    raise Refusal(f"{callee.describe()} cannot be called")


def call(callee: Value, args: list[Value], keywords: dict[str, Value]) -> Value:
    if callee.kind == "method":
        name, implementation = callee.type.detail
        given = [*callee.parts, *args]
        _bind(name, implementation, given, keywords)
        if any(value.is_array or value.kind == "generator" for value in (*given, *keywords.values())):
            if (result := RULES[WHOLE_ARRAYS](implementation, given, keywords)) is not None:
                return result
        return wrap(implementation(*given, **keywords))
    if callee.kind == "function":
        return _call_closure(callee, args, keywords)
    if callee.kind == "bound function":
        method, instance = callee.parts
        helper = compilation().objects.helper(method.type.value) if method.is_constant else None
        is_given = helper and not helper.is_numba and is_given_self(helper.function, len(args))
        return call(method, args if is_given else [instance, *args], keywords)
    if not (callee.is_constant and callable(callee.type.value)):
        return _call_instance(callee, args, keywords)
    function = numpy_twin(callee.type.value)
    if (twin := special_function(function)) is not None:
        return RULES[special_function](wrap(twin), *args, **keywords)
    if classes.module_of(type(function)).startswith("numba.core.types"):
        function = constant_dtype(callee).type
    is_library = isinstance(function, type | FunctionType | BuiltinFunctionType)
    if (
        (is_library or classes.module_of(type(function)).startswith("numpy"))
        and function in RULES
        and function is not object
    ):
        has_own = any(map(compilation().objects.overridden, args))
        if function not in FOLDED or not all(arg.is_constant for arg in args) or keywords or not args:
            if not has_own and not (isinstance(function, np.ufunc) and "out" in keywords):
                _bind(function.__name__, RULES[function], args, keywords)
        return operate(function, args, **keywords)
    if isinstance(function, type) and issubclass(function, BaseException):
        return messages.exception(function, args)
    if isinstance(function, type) and issubclass(function, tuple):
        return _construct(function, args, keywords)
    if function is object.__init__ or function is object.__setattr__:
        return wrap(RULES[function](*args, **keywords))
    if isinstance(function, type) and _is_users(function):
        return RULES[Instance](function, args, keywords)
    helper = compilation().objects.helper(function)
    if helper is None and isinstance(function, FunctionType):
        helper = Helper(function, (), False, {})
    if helper is None:
        return _call_instance(callee, args, keywords)
    if is_of_host_library(helper.function):
        raise _refuse_call(function)
    if helper.form is not None:
        return RULES[Form](callee, helper, args, keywords)
    return _call_helper(helper, args, keywords)
