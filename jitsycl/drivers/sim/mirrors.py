"""Copies of the user's classes whose methods are translated, and stand-ins for their objects."""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

from jitsycl.abi import classes
from jitsycl.drivers.sim.numbers import Number, is_number

Translate = Callable[[Any], Any]
#: Python insists on these classes of result.
_RESULTS: dict[str, Any] = {
    "__bool__": bool, "__len__": operator.index, "__index__": operator.index, "__contains__": bool,
    "__repr__": str, "__str__": str, "__format__": str,
}  # fmt: skip
_LOOK_UPS = frozenset(["__getattr__", "__getattribute__", "__setattr__"])
_MIRRORED = (classes.SPECIAL_METHODS - {"__getattribute__", "__setattr__"}) | {"__new__"}


class _Member:
    """Translated when it is first used, since a class may have much that no kernel calls."""

    def __init__(self, name: str, member: Any, translate: Translate) -> None:
        self._member, self._translate, self._result = member, translate, _RESULTS.get(name)

    def __get__(self, instance: Any, owner: type) -> Any:
        member = self._translate(self._member)
        if isinstance(member, FunctionType | property | staticmethod | classmethod):
            member = member.__get__(instance, owner)
        if self._result and instance is not None:
            return lambda *args: self._result(member(*args))
        return member


class Mirror(type):
    """A class's copy. Its bases are copies too, so that `super()` finds translated methods."""

    _original_: type
    _translate_: Translate

    def __getattr__(cls, name: str) -> Any:
        return cls._translate_(getattr(cls._original_, name))

    def __len__(cls) -> int:
        return len(cls._original_)  # type: ignore[arg-type]

    def __bool__(cls) -> bool:
        return bool(cls._original_)

    def __getitem__(cls, name: Any) -> Any:
        return cls._translate_(cls._original_[original(name)])  # type: ignore[index]

    def __instancecheck__(cls, thing: Any) -> bool:
        thing = original(thing)
        actual = original(type(thing))
        return (
            issubclass(actual, cls._original_)
            if actual is not type(thing)
            else isinstance(thing, cls._original_)
        )


def mirror(cls: type, translate: Translate) -> Mirror:
    is_standard = classes.package_of(cls) in sys.stdlib_module_names and not issubclass(cls, tuple)
    members: dict[str, Any] = {"_original_": cls, "_translate_": staticmethod(translate)}
    if issubclass(cls, tuple):
        members["__slots__"] = ()
    for name, member in () if is_standard else vars(cls).items():
        if isinstance(member, functools.cached_property):
            member = property(member.func)
        if isinstance(member, MemberDescriptorType):  # a slot, for which the copy's objects have a dict
            continue
        if name in classes.CONSTRUCTORS and not issubclass(cls, tuple):
            members[name] = _Member(name, member, translate)
        elif classes.is_from_namedtuple(member) or isinstance(member, classes.FIELD):
            members[name] = member
        elif issubclass(cls, tuple) if name == "__new__" else name in _MIRRORED or not name.startswith("__"):
            members[name] = _Member(name, member, translate)
    bases = [base if base is tuple else translate(base) for base in cls.__bases__]
    return Mirror(cls.__name__, tuple(b for b in bases if b is tuple or isinstance(b, Mirror)), members)


def original(thing: Any) -> Any:
    """The Python object that a constant stands for."""
    if isinstance(thing, type):
        return vars(thing).get("_original_", vars(thing).get("original", thing))
    if issubclass(type(thing), Number):
        return thing.plain
    return object.__getattribute__(thing, "_subject_") if issubclass(type(thing), StandIn) else thing


def _is_constant(thing: Any) -> bool:
    if issubclass(type(thing), Number):
        return bool(thing.literal)
    return issubclass(type(thing), StandIn | str) or thing is None


class StandIn:
    """A module or another object, whose attributes are translated as they are used."""

    def __init__(self, subject: Any, translate: Translate) -> None:
        object.__getattribute__(self, "__dict__").update(_subject_=subject, _translate_=translate)

    def __getattribute__(self, name: str) -> Any:
        known = object.__getattribute__(self, "__dict__")
        if name not in known:
            known[name] = known["_translate_"](getattr(known["_subject_"], name))
        return known[name]


def _special_method(name: str, translate: Translate) -> Callable[..., Any]:
    def call(self: Any, *args: Any, **keywords: Any) -> Any:
        if all(map(_is_constant, args)) and not keywords and name != "__call__":
            result = getattr(original(self), name)(*map(original, args))
            return result if name in _RESULTS else translate(result)
        return getattr(super(type(self), self), name, lambda *_: NotImplemented)(*args, **keywords)

    return call


def constant(thing: Any, translate: Translate) -> Any:
    """Python itself applies its operators to other constants, and its class's copy does to the rest."""
    cls = type(thing)
    members: dict[str, Any] = {
        name: _special_method(name, translate) for name in classes.overridden(cls) - _LOOK_UPS
    }
    members |= {"_original_": cls, "_translate_": staticmethod(translate), "__hash__": lambda _: hash(thing)}
    bases = (translate(cls),) if isinstance(translate(cls), Mirror) else ()
    members["__init__"] = (Number if is_number(thing) else StandIn).__init__
    if not is_number(thing):
        return Mirror(cls.__name__, (*bases, StandIn), members)(thing, translate)
    for name in classes.SPECIAL_METHODS & {f"__i{name[2:]}" for name in members} - members.keys():
        members[name] = lambda *_: NotImplemented  # so that `+=` goes on to its own `+`
    members["__getattr__"] = lambda _, name: translate(getattr(thing, name))
    return Mirror(cls.__name__, (*bases, Number), members)(thing, not isinstance(thing, np.generic))


def instance(cls: type, attributes: dict[str, Any]) -> Any:
    """An object of a class's copy."""
    made: Any = object.__new__(cls)
    vars(made).update(attributes)
    return made


def _replace(obj: Any, /, **changes: Any) -> Any:
    """An argument lacks the fields that the kernel does not read."""
    cls = original(type(obj))
    kept = {name: getattr(obj, name, None) for name in classes.dataclass_fields(cls)}
    return type(obj)._translate_(cls)(**kept | changes)


REPLACED: dict[Any, Any] = {dataclasses.replace: _replace}


class Record(tuple[Any, ...]):
    """A NumPy record that is passed or captured by value."""

    _names: tuple[str, ...]

    def __new__(cls, names: tuple[str, ...], values: Any) -> Record:
        made = super().__new__(cls, values)
        made._names = names
        vars(made).update(zip(names, made, strict=True))
        return made

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(self._names.index(index) if isinstance(index, str) else index)
