"""Operators on values whose class has its own special methods, by Python's protocol.

Such a method is compiled like a helper. If it cannot be, and all operands are constants, Python calls it.
Otherwise the kernel is refused: the built-in class's meaning never stands in for it.
"""

import dataclasses
import math
import operator
import sys
from types import FunctionType
from typing import Any

import numpy as np

from jitsycl.abi import classes
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.values import Value, apply, compilation, rule, wrap
from jitsycl.compiler.frontend.bytecode import format_field, initialized, is_sequence, match_class, store_back
from jitsycl.compiler.rules import attributes, calls
from jitsycl.lang import groups

_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()
#: Each operator's method, and that of its right operand.
_BINARY: dict[Any, tuple[str, str]] = {
    **{getattr(operator, f"__{name}__"): (f"__{name}__", f"__r{name}__") for name in _ARITHMETIC},
    **{
        getattr(operator, name): (f"__{name}__", f"__{mirrored}__")
        for name, mirrored in zip("lt le gt ge eq ne".split(), "gt ge lt le eq ne".split(), strict=True)
    },
    divmod: ("__divmod__", "__rdivmod__"),
    pow: ("__pow__", "__rpow__"),
}
_IN_PLACE = {getattr(operator, f"i{name}"): f"__i{name}__" for name in _ARITHMETIC}
#: The methods of the first operand that a function tries, in order.
_UNARY: dict[Any, tuple[str, ...]] = {
    **{
        function: (f"__{function.__name__}__",)
        for function in (
            *(operator.neg, operator.pos, operator.invert, operator.abs, abs, len, round, reversed, repr),
            *(operator.index, operator.getitem, operator.setitem, operator.contains, setattr, math.trunc),
        )
    },
    int: ("__int__", "__index__"),
    float: ("__float__", "__index__"),
    complex: ("__complex__", "__float__", "__index__"),
    math.floor: ("__floor__",),
    math.ceil: ("__ceil__",),
    str: ("__str__", "__repr__"),
    format: ("__format__",),
}
_TRUTH = bool, operator.truth, operator.not_
#: These take a tuple as it is, whatever its class says of its contents.
_INDIFFERENT = frozenset(
    [
        *(getattr, isinstance, type, super, print, operator.is_, operator.is_not, format_field),
        *(is_sequence, match_class, tuple.__new__, initialized, store_back, dataclasses.replace),
        *(f for f in vars(groups).values() if getattr(f, "__module__", None) == groups.__name__),
    ]
)


def _method(value: Value, name: str) -> Any:
    """That of its class, or None if it has the built-in class's."""
    objects = compilation().objects
    if name not in objects.overridden(value):
        return None
    method = objects.member(attributes.python_class(value), name)
    # An `IntFlag` and an int give the number that two ints would.
    return None if value.kind == "number" and _module(method) == "enum" else method


def _module(method: Any) -> str:
    function = compilation().objects.function(method) if _is_compilable(method) else None
    return "" if function is None else str(function.__globals__.get("__name__", "")).split(".")[0]


def _is_compilable(method: Any) -> bool:
    return (
        isinstance(method, FunctionType) and method.__globals__.get("__name__", "").split(".")[0] != "numpy"
    )


def _call(value: Value, name: str, *others: Value, **keywords: Value) -> Value:
    method = _method(value, name)
    if _module(method) == "scipy":
        raise Refusal(
            f"kernels cannot call the {name} of {value.describe()}", "Read .data, .indices and .indptr."
        )
    if not isinstance(method, FunctionType | staticmethod) and compilation().objects.helper(method) is None:
        raise Refusal(f"kernels cannot call the {name} of {value.describe()}")
    return calls.call(attributes.bound(method, value), list(others), keywords)


def _is_declined(result: Value) -> bool:
    return result.is_constant and result.type.value is NotImplemented


def _builtin_answers(function: Any, left: Value, right: Value) -> bool:
    """Whether the left operand's built-in method takes the right one, which is then not asked."""
    if left.is_array:
        own = attributes.python_class(right)
        return compilation().objects.member(own, "__array_ufunc__") is not None
    if left.kind == right.kind == "tuple":
        return function in classes.COMPARISONS
    if left.kind == right.kind == "number":
        first, second = map(attributes.python_class, (left, right))
        ranks = [issubclass(cls, float) + 2 * issubclass(cls, complex) for cls in (first, second)]
        return issubclass(first, np.generic) or ranks[0] >= ranks[1]
    return False


def _binary(function: Any, left: Value, right: Value) -> Value | None:
    name, reflected = _BINARY[function]
    first, second = map(attributes.python_class, (left, right))
    tries = [(left, name, right)]
    if function in classes.COMPARISONS or first is not second:
        goes_first = first is not second and compilation().objects.read(issubclass, second, first)
        if goes_first and function not in classes.COMPARISONS:
            goes_first = _method(right, reflected) is not _method(left, reflected)
        tries.insert(0 if goes_first else 1, (right, reflected, left))
    for owner, method, other in tries:
        if _method(owner, method) is not None:
            if not _is_declined(result := _call(owner, method, other)):
                return result
        elif method == "__ne__" and owner.kind not in ("tuple", "number") and _method(owner, "__eq__"):
            if not _is_declined(result := _call(owner, "__eq__", other)):
                return apply(operator.not_, result)
        elif _builtin_answers(function, owner, other):
            return None
    if function in (operator.eq, operator.ne):
        if left.kind == right.kind == "object" and first is second:
            raise Refusal(
                f"`==` would compare two {first.__name__} objects by identity", "Give it an __eq__."
            )
        is_same = left.is_constant and left.type == right.type
        return wrap(is_same == (function is operator.eq))
    if _method(left, name) is None:
        return None
    raise Refusal(f"the {name} of {left.describe()} gives NotImplemented for {right.describe()}")


def _truth(function: Any, value: Value) -> Value | None:
    for name in ("__bool__", "__len__")[: 1 if value.kind == "number" else 2]:
        if _method(value, name) is not None:
            return apply(function, _call(value, name))
    return None


def _compiled(function: Any, values: list[Value], keywords: dict[str, Value]) -> Value | None:
    if function in _BINARY and len(values) == 2 and not keywords:
        return _binary(function, *values)
    if function in _IN_PLACE and _method(values[0], _IN_PLACE[function]) is not None:
        result = _call(values[0], _IN_PLACE[function], values[1])
        return None if _is_declined(result) else result
    if function in _TRUTH:
        return _truth(function, *values)
    for name in _UNARY.get(function, ("__pow__",) if function is pow else ()) if values else ():
        if _method(values[0], name) is not None:
            given = [*values, wrap("")] if function is format and len(values) == 1 else values
            return _call(given[0], name, *given[1:], **keywords)
        if values[0].kind == "number" and function is not str:
            break
    if function is pow and sys.version_info >= (3, 14) and any(_method(v, "__rpow__") for v in values[1:2]):
        raise Refusal("kernels cannot call an __rpow__ with a modulus", "Call the method itself.")
    return None


def _refuse_hidden_contents(function: Any, values: list[Value]) -> None:
    hiding = classes.CONTENTS | ({"__len__", "__getitem__"} if function is reversed else set())
    for value in values:
        for name in sorted(compilation().objects.overridden(value) & hiding):
            if value.kind == "tuple" or (value.kind == "number" and name != "__iter__"):
                raise Refusal(f"kernels cannot call the {name} of {value.describe()} here", "Use its fields.")


@rule(classes.SPECIAL_METHODS)
def _dispatch(function: Any, values: list[Value], keywords: dict[str, Value]) -> Value | None:
    """None if the built-in rule applies."""
    if function in _INDIFFERENT or (function is setattr and values[0].kind == "object"):
        return None
    is_operator = any(function in table for table in (_BINARY, _IN_PLACE, _UNARY, _TRUTH))
    can_ask = is_operator and function not in (*_IN_PLACE, setattr, operator.setitem) and not keywords
    can_ask = can_ask and all(value.is_constant for value in values)
    result = None
    if not (can_ask and all(map(_is_standard, values))):
        try:
            result = _compiled(function, values, keywords)
        except Refusal:
            if not can_ask or (result := _asked(function, values)) is None:
                raise
    else:
        result = _asked(function, values)
    if result is None and function not in _IN_PLACE and function not in _BINARY:
        reads_contents = not is_operator or function in (reversed, operator.setitem, operator.getitem)
        given = values[function in (operator.setitem, operator.getitem) :]
        _refuse_hidden_contents(function, [*given, *keywords.values()] if reads_contents else [])
    return result


def _asked(function: Any, values: list[Value]) -> Value | None:
    answer = compilation().objects.read(function, *(value.type.value for value in values))
    return None if answer is classes.MISSING else wrap(answer)


def _is_standard(value: Value) -> bool:
    """Whether its methods, if it has any, are the standard library's, which is not written for kernels."""
    cls = attributes.python_class(value)
    return not compilation().objects.overridden(value) or classes.package_of(cls) in sys.stdlib_module_names
