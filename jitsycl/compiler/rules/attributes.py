"""Attribute look-ups, and the classes of values."""

import abc
import functools
import math
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any

import numpy as np

from jitsycl import old_names
from jitsycl.abi import classes
from jitsycl.abi.resources import PipeSpec
from jitsycl.abi.source import is_method
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import ATTRIBUTES, METHODS, Value, apply, bundle, compilation, rule, wrap
from jitsycl.compiler.frontend.bytecode import match_class
from jitsycl.compiler.rules import arrays, calls
from jitsycl.compiler.rules.conversion import number, scalar_type
from jitsycl.compiler.rules.objects import is_constructing, own_attribute
from jitsycl.lang import numerics

_CLASSES = {
    **dict.fromkeys(["array", "expression", "either"], np.ndarray),
    "range": range,
    "slice": slice,
    "text": str,
    "function": FunctionType,
}


def python_class(value: Value) -> type:
    """The class that this value would have in CPython."""
    if value.is_constant:
        return compilation().objects.class_of(value.type.value)
    if isinstance(value.type, Scalar):
        builtin = {"b": bool, "i": int, "f": float, "c": complex}
        return builtin[value.type.kind] if value.type.python else value.dtype.type
    if value.kind == "tuple":
        return value.type.detail or tuple
    return value.type.detail.cls if value.kind == "object" else _CLASSES.get(value.kind, object)


rule(type)(python_class)


def _derives_in_python(cls: Any, base: type) -> bool:
    is_own = isinstance(cls, type) and classes.is_written_in_python(cls)
    return is_own and compilation().objects.read(issubclass, cls, base) is True


@rule(isinstance)
def _isinstance(value: Value, wanted: Value) -> bool:
    if wanted.kind == "tuple":
        return any(_isinstance(value, cls) for cls in wanted.parts)
    cls, objects = wanted.constant("the class"), compilation().objects
    if value.is_constant:
        answer = objects.read(isinstance, value.type.value, cls)
    else:
        check = objects.member(objects.class_of(cls), "__instancecheck__") if isinstance(cls, type) else None
        if isinstance(check, FunctionType) and check is not abc.ABCMeta.__instancecheck__:
            raise Refusal(f"kernels cannot call the __instancecheck__ of {cls.__name__}")
        own = python_class(value)
        if own in (int, float, complex) and cls not in (own, bool) and _derives_in_python(cls, own):
            raise Refusal(
                f"a number that is not known while compiling has lost any class such as {cls.__name__}",
                "Compare its value, or pass it to a parameter annotated js.Const.",
            )
        answer = objects.read(issubclass, own, cls)
    if answer is classes.MISSING:
        raise Refusal(f"isinstance() needs a class, got {wanted.describe()}")
    return bool(answer)


@rule(match_class)
def _match_class(subject: Value, cls: Value, positional: Value, names: Value) -> Any:
    if not _isinstance(subject, cls):
        return None
    count = positional.type.value
    by_position = compilation().objects.read(getattr, cls.type.value, "__match_args__")
    if by_position is classes.MISSING:  # as in `case int(n)`
        by_position = (None,) * issubclass(cls.type.value, int | float | str | tuple)
    if count > len(by_position):
        raise Refusal(
            f"{cls.type.value.__name__}() takes {len(by_position)} positional patterns, got {count}"
        )
    wanted = (*by_position[:count], *names.constant("names"))
    return tuple(subject if name is None else apply(getattr, subject, name) for name in wanted)


def bound(member: Any, instance: Value) -> Value:
    """What a member of its class is to `instance`."""
    if isinstance(member, property):
        return calls.call(wrap(member.fget), [instance], {})
    if isinstance(member, staticmethod):
        return wrap(member.__func__)
    if isinstance(member, classmethod):
        return bundle("bound function", [member.__func__, python_class(instance)])
    objects = compilation().objects
    if (helper := objects.helper(member)) and not (helper.is_numba or is_method(helper.function)):
        return wrap(member)
    if (
        helper
        or isinstance(member, FunctionType)
        or member is object.__init__
        or member is object.__setattr__
    ):
        return bundle("bound function", [member, instance])
    is_builtin = isinstance(member, MethodDescriptorType | WrapperDescriptorType)
    if is_builtin or objects.member(objects.class_of(member), "__get__") is not classes.MISSING:
        raise Refusal(f"kernels cannot use this {type(member).__name__} of {instance.describe()}")
    return wrap(member)


def field_names(value: Value) -> tuple[str, ...]:
    """Those of a named tuple, and none for any other."""
    fields = value.type.detail and compilation().objects.member(value.type.detail, "_fields")
    return fields if isinstance(fields, tuple) else ()


def _instance_attribute(value: Value, name: str) -> Value | None:
    """Of an object, or of a tuple that has a class of its own."""
    objects, cls = compilation().objects, python_class(value)
    if "__getattribute__" in objects.overridden(value) and not isinstance(
        objects.member(cls, "__getattribute__"), WrapperDescriptorType
    ):
        raise Refusal(f"kernels cannot call the __getattribute__ of {value.describe()}")
    if name in (*classes.CONSTRUCTORS, "__setattr__") and not is_constructing():
        raise Refusal(f"kernels cannot call {name} on an object that is already made")
    if value.kind == "object" and (found := own_attribute(value, name)) is not None:
        return found
    member = objects.member(cls, name)
    if isinstance(member, functools.cached_property) and value.kind == "object":
        return calls.call(wrap(objects.read(getattr, member, "func")), [value], {})
    if isinstance(member, classes.FIELD):
        return value.part(objects.read(classes.field_number, cls, name))
    if name == "_replace" and classes.is_from_namedtuple(member):
        return bundle("method", [value], (name, _replace))
    if member is not classes.MISSING:
        return bound(member, value)
    if "__getattr__" in objects.overridden(value):
        return calls.call(bound(objects.member(cls, "__getattr__"), value), [wrap(name)], {})
    return None


def _replace(value: Value, /, **changes: Value) -> Value:
    fields = dict(zip(field_names(value), value.parts, strict=True))
    for name in changes.keys() - fields:
        raise Refusal(f"this named tuple has no field '{name}'")
    return bundle("tuple", list((fields | changes).values()), value.type.detail)


rule(super)(lambda cls, instance: bundle("super", [cls, instance]))


def _inherited(parent: Value, name: str) -> Value:
    after, instance = parent.parts
    is_class = instance.is_constant and isinstance(instance.type.value, type)
    cls = instance.type.value if is_class else python_class(instance)
    member = compilation().objects.read(classes.member, cls, name, after.constant("the class"))
    if member is classes.MISSING:
        raise Refusal(f"no base of {cls.__name__} has '{name}'")
    if is_class and isinstance(member, classmethod):
        return bundle("bound function", [member.__func__, instance])
    return wrap(member) if isinstance(member, BuiltinFunctionType) else bound(member, instance)


@rule(getattr)
def _getattr(value: Value, attribute: Value) -> Any:
    name = attribute.constant("an attribute's name")
    known = value.type.value if value.is_constant else None
    kind = "pipe" if isinstance(known, PipeSpec) else value.kind
    if name == "__class__":
        return python_class(value)
    if kind == "super":
        return _inherited(value, name)
    if (
        kind == "array"
        and name in (value.type.element.names or ())
        and (not value.type.ndim or (kind, name) not in ATTRIBUTES)
    ):
        return arrays.field(value, name)
    if kind in ("tuple", "object") and value.type.detail:
        if (found := _instance_attribute(value, name)) is not None:
            return found
    is_builtin = (kind, name) in ATTRIBUTES or (kind, name) in METHODS
    if value.is_constant and (not is_builtin or _redefines(value, name)):
        if (answer := compilation().objects.read(getattr, known, name)) is not classes.MISSING:
            return answer
    if known is math and name == "fma":
        return numerics.fma
    if (kind, name) in ATTRIBUTES:
        return ATTRIBUTES[kind, name](value)
    if (kind, name) in METHODS:
        return bundle("method", [value], (name, METHODS[kind, name]))
    if kind == "array" and scalar_type(value.type):
        return _getattr(number(value, name), attribute)
    owner = f"module {known.__name__}" if isinstance(known, ModuleType) else value.describe()
    offered = sorted(n for k, n in (*ATTRIBUTES, *METHODS) if k == kind)
    advice = f"It has: {', '.join(offered)}." if offered else ""
    if kind == "item" and ("nditem", name) in METHODS:
        advice = "Use get_id(), or launch with kernel[js.NdRange(global_size, local_size)]."
    if owner == "module jitsycl":
        advice = old_names.advice(name)
    raise Refusal(f"{owner} has no attribute '{name}' in a kernel", advice)


def _redefines(value: Value, name: str) -> bool:
    if value.kind != "number":
        return False
    return isinstance(compilation().objects.member(python_class(value), name), FunctionType | property)
