"""Chooses which attributes of an object a launch passes: those whose names the kernel's code mentions.

That code includes helpers, and the methods and operators of the objects' classes. Going by names needs no
compiler, so a kernel that is in the disk cache still starts quickly.
"""

import dataclasses
import functools
import inspect
import numbers
from collections.abc import Callable, Collection, Iterator
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from jitsycl.abi import classes
from jitsycl.abi.resources import has_pipes
from jitsycl.abi.signature import ConstArg
from jitsycl.abi.source import is_host_library_class
from jitsycl.kernels.fingerprint import Fingerprint, examined
from jitsycl.lang.memory import is_const

#: What the host reads of a sparse matrix, whose properties are not written for kernels.
_CHEAP_PROPERTIES = frozenset(["shape", "ndim", "size", "nnz", "dtype"])
_OPERATORS = classes.SPECIAL_METHODS - classes.FORMATTING - classes.CONTENTS - {"__setattr__"}
_MAX_ROOTS = 64


class Plan(NamedTuple):
    """For the objects of one class."""

    #: Passed if they are in an object's `__dict__`.
    own: Collection[str]
    #: Read with `getattr`: slots and cached properties.
    fetched: tuple[str, ...]
    #: Compiled in: the class's own data, unless an object hides it.
    shared: tuple[str, ...]
    #: Compiled in: fields that are annotated `js.Const`.
    constants: frozenset[str]

    def read(self, thing: object) -> dict[str, object]:
        own = self.own
        found = {name: value for name, value in getattr(thing, "__dict__", {}).items() if name in own}
        for name in self.fetched:
            if (value := getattr(thing, name, classes.MISSING)) is not classes.MISSING:
                found[name] = value
        for name in self.constants:
            if name in found:
                found[name] = ConstArg(found[name])
        for name in self.shared:
            if name not in found:
                found[name] = ConstArg(getattr(thing, name))
        return found


NOTHING = Plan((), (), (), frozenset())


def has_attributes(thing: object) -> bool:
    is_container = isinstance(thing, list | dict | set | frozenset | str | bytes | bytearray | ModuleType)
    is_ours = classes.package_of(type(thing)) == "jitsycl"
    return not (is_container or is_ours) and (hasattr(thing, "__dict__") or hasattr(thing, "__slots__"))


def _is_generated(member: Any) -> bool:
    """As a dataclass's comparisons are, which mention every field."""
    code = member.__code__ if isinstance(member, FunctionType) else None
    return code is not None and code.co_qualname.startswith("__create_fn__.")


def _unnamed_code(cls: type, names: Collection[str], is_made: bool) -> Iterator[Any]:
    """The members that can run though a fingerprint's walk would not find them."""
    for base in cls.__mro__:
        for name, member in () if is_host_library_class(base) else vars(base).items():
            is_implied = name in _OPERATORS or (is_made and name in classes.CONSTRUCTORS)
            if (is_implied or name in names) and not (_is_generated(member) or classes.is_data(member)):
                if isinstance(member, FunctionType | property | classmethod | staticmethod):
                    yield member


def _plan(cls: type, names: Collection[str]) -> Plan:
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    own, fetched, shared = set(), [], []
    for name in sorted(names):
        member = classes.member(cls, name)
        is_cheap = is_host_library_class(cls) and name in _CHEAP_PROPERTIES and not classes.is_data(member)
        if isinstance(member, MemberDescriptorType | functools.cached_property) or (
            is_cheap and member is not classes.MISSING
        ):
            fetched.append(name)
        elif not inspect.isdatadescriptor(member):
            own.add(name)
            if classes.has_default(cls, name) and all(f.name != name for f in fields):
                shared.append(name)
    return Plan(own, tuple(fetched), tuple(shared), frozenset(f.name for f in fields if is_const(f.type)))


def _is_a_value(thing: Any) -> bool:
    """A dataclass of numbers is passed whole, so that it can be compared."""
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    return bool(fields) and all(isinstance(getattr(thing, f.name, None), numbers.Number) for f in fields)


class Attributes:
    """What one kernel reads. It grows as launches bring new classes and functions."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        self.plans: dict[type, Plan] = {}
        self._roots: dict[int, Any] = {}
        self._is_current: Callable[[], bool] = lambda: False

    def learn(self, objects: list[object], constants: list[Any]) -> bool:
        """Whether a launch with these needs other attributes than `plans` gave."""
        roots = {id(root): root for root in (*map(type, objects), *constants)}
        if roots.keys() <= self._roots.keys() and self._is_current():
            return False
        known = self._roots if len(self._roots) < _MAX_ROOTS + len(roots) else {}
        roots = known | roots
        walk = self._walk(list(roots.values()))
        names, samples = walk.attribute_names, {type(thing): thing for thing in objects}
        plans = {cls: _plan(cls, names) for cls in self.plans.keys() | samples if id(cls) in roots}
        for cls in plans:
            if _is_a_value(samples.get(cls)) or (cls not in samples and self._is_whole(cls)):
                plans[cls] = _plan(cls, {*names, *(field.name for field in dataclasses.fields(cls))})
        has_changed = plans != self.plans
        self.plans = plans
        if has_pipes(walk.first_resources):  # nothing here may keep one that was passed
            self._roots = {key: root for key, root in roots.items() if isinstance(root, type)}
            self._is_current = lambda: False
        else:
            self._roots, self._is_current = roots, walk.guard()
        return has_changed

    def _is_whole(self, cls: Any) -> bool:
        passed = {*self.plans[cls].own, *self.plans[cls].fetched}
        return dataclasses.is_dataclass(cls) and all(f.name in passed for f in dataclasses.fields(cls))

    def _walk(self, roots: list[Any]) -> Fingerprint:
        given, found = {id(root) for root in roots}, dict[int, Any]()
        while True:
            walk = examined(self._function, [*roots, *found.values()])
            can_replace, more = any(thing is dataclasses.replace for thing in walk.objects), dict[int, Any]()
            for thing in walk.objects:
                cls = thing if isinstance(thing, type) else type(thing)
                if type(thing) is list:
                    more |= {id(item): item for item in thing if callable(item)}
                elif classes.is_written_in_python(cls) and classes.package_of(cls) != "jitsycl":
                    is_made = thing is cls and (
                        can_replace or id(cls) not in given or cls.__name__ in walk.global_names
                    )
                    more |= {
                        id(member): member for member in _unnamed_code(cls, walk.attribute_names, is_made)
                    }
            if more.keys() <= found.keys():
                return walk
            found |= more
