"""Objects as values: a class and its attributes, which cannot change once it is made.

In `__init__` and `__post_init__`, an assignment to an attribute gives `self` a new value. See `initialized`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jitsycl.abi import classes
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import NEVER, Constant, Instance, holds_unfinished
from jitsycl.compiler.core.values import RULES, SETTLE, Value, bundle, compilation, frame, rule, wrap
from jitsycl.compiler.frontend.bytecode import initialized
from jitsycl.compiler.rules import calls
from jitsycl.compiler.rules.assignment import set_field

_UNREAD = Value(Constant(classes.Unusable(" was not passed, as the kernel does not mention it")))


def make(cls: type, attributes: Mapping[str, Value], **state: bool) -> Value:
    names = tuple(sorted(attributes))
    return bundle("object", [attributes[name] for name in names], Instance(cls, names, **state))


def attributes_of(instance: Value) -> dict[str, Value]:
    return dict(zip(instance.type.detail.names, instance.parts, strict=True))


def own_attribute(instance: Value, name: str) -> Value | None:
    cls, names, is_argument, _ = instance.type.detail
    if name not in names:
        if is_argument and compilation().objects.read(classes.has_default, cls, name):
            raise Refusal(f"the kernel reads '{name}' of {cls.__name__} in a way that cannot be tracked")
        return None
    value = instance.part(names.index(name))
    if value.is_constant and isinstance(reason := value.type.value, classes.Unusable):
        raise Refusal(
            f"the kernel cannot read {cls.__name__}{reason if reason[0] == '.' else f'.{name}{reason}'}"
        )
    return value


def holds(owner: Value, setter: Any, key: Value) -> bool:
    """Whether an array that is read from it is the one that it keeps, with none of its own code run."""
    objects = compilation().objects
    if setter is not setattr:
        return owner.kind == "tuple" and owner.type.detail is list
    if owner.kind == "object":
        return key.type.value in owner.type.detail.names
    return owner.is_constant and not isinstance(
        objects.member(objects.class_of(owner.type.value), key.type.value), property
    )


@rule(setattr)
def _setattr(owner: Value, attribute: Value, value: Value) -> None:
    name = attribute.constant("an attribute's name")
    if owner.kind == "array":
        return set_field(owner, name, value)
    if value.is_array:
        advice = f"To change the array's contents, write .{name}[...] on the left."
    elif owner.kind == "object" and not owner.type.detail.is_argument:
        advice = f"Make a new one, as with dataclasses.replace(old, {name}=...)."
    else:
        advice = "Keep a number that changes in an array, or assign it to a variable."
    reason = "each work-item has a copy of it, so no other item, nor the host, would see the change"
    if owner.kind == "object" and not owner.type.detail.is_argument:
        reason = "an object that a kernel makes cannot change after its __init__"
    raise Refusal(f"cannot assign to '{name}' of {owner.describe()}: {reason}", advice)


def is_constructing() -> bool:
    code = frame().code
    return code is not None and code.co_name in classes.CONSTRUCTORS


@rule(object.__init__)
def _unfinished(instance: Value) -> Value:
    if instance.kind != "object" or not (instance.type.detail.is_unfinished and is_constructing()):
        raise Refusal("kernels can set an object's attributes only in its own __init__ or __post_init__")
    return instance


@rule(object.__setattr__)
def _with_attribute(instance: Value, name: Value, value: Value) -> Value:
    if holds_unfinished(value.type):
        raise Refusal("in a kernel, an attribute cannot refer to an object that is still being made")
    changed = {name.constant("an attribute's name"): RULES[SETTLE](value)}
    return make(_unfinished(instance).type.detail.cls, attributes_of(instance) | changed, is_unfinished=True)


@rule(initialized)
def _initialized(instance: Value, name: Value, value: Value) -> Value:
    objects = compilation().objects
    if instance.kind == "object" and (
        "__setattr__" in objects.overridden(instance)
        or isinstance(objects.member(instance.type.detail.cls, name.type.value), property)
    ):
        raise Refusal(f"kernels cannot call the code that sets '{name.type.value}' of {instance.describe()}")
    return _with_attribute(instance, name, value)


@rule(Instance)
def construct(cls: type, args: list[Value], keywords: dict[str, Value]) -> Value:
    objects = compilation().objects
    for owner, name, usual in ((objects.class_of(cls), "__call__", type), (cls, "__new__", object)):
        if objects.member(owner, name) is not vars(usual)[name]:
            raise Refusal(f"kernels cannot call the {name} of {owner.__name__}", "Do that work in __init__.")
    init, made = objects.member(cls, "__init__"), make(cls, {}, is_unfinished=True)
    if init is not object.__init__ or args or keywords:
        made = calls.call(wrap(init), [made, *args], keywords)
    if made.type is NEVER:
        return made
    if made.kind != "object" or made.type.detail.cls is not cls:
        raise Refusal(f"kernels cannot follow what the __init__ of {cls.__name__} does with `self`")
    return make(cls, attributes_of(made))


@rule(dataclasses.replace)
def _replace(obj: Value, /, **changes: Value) -> Value:
    objects = compilation().objects
    cls = (
        obj.type.detail.cls
        if obj.kind == "object"
        else objects.class_of(obj.type.value)
        if obj.is_constant
        else None
    )
    if cls is None or (names := objects.read(classes.dataclass_fields, cls)) is classes.MISSING:
        raise Refusal(f"dataclasses.replace() needs a dataclass, got {obj.describe()}")
    if obj.is_constant:
        kept = {
            name: wrap(objects.read(getattr, obj.type.value, name)) for name in names if name not in changes
        }
    else:
        kept = {name: attributes_of(obj).get(name, _UNREAD) for name in names}
    return construct(cls, [], kept | changes)
