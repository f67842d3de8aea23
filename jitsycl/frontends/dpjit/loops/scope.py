"""The values that a loop finds when it starts, and how each reaches its kernel."""

from __future__ import annotations

import builtins
import enum
import functools
import re
from collections.abc import Hashable
from types import CellType, ModuleType
from typing import Any

import numpy as np

from jitsycl.abi.classes import MISSING
from jitsycl.abi.source import python_function
from jitsycl.frontends.dpjit.call import Call, is_array, mapped
from jitsycl.frontends.dpjit.deferred import NUMBER_TYPES, plain
from jitsycl.frontends.dpjit.syntax.loops import Loop
from jitsycl.fusion.elementwise import as_value
from jitsycl.fusion.trace import Value

#: A longer list goes to a kernel as an array.
_MAX_TUPLE = 16
#: In a path, this starts the name of a function's global or free variable.
FREE = "@"


class Role(enum.IntEnum):
    """An array's is its number of axes."""

    #: The kernel finds it by name, among the globals.
    CAPTURED = -1
    UNBOUND = -2
    ARGUMENT = -3
    #: An argument that is compiled in.
    CONSTANT = -4
    #: A number that stays on the device, as an array of no axes.
    ON_DEVICE = -5
    #: It is passed as its start, stop and step.
    RANGE = -6


def ndim_of(thing: Any) -> int | None:
    """None unless it is an array."""
    is_one = is_array(thing) or (hasattr(thing, "__dlpack__") and not isinstance(thing, type))
    return len(thing.shape) if is_one else None


def shown(path: str) -> str:
    return re.sub(r"\.(\d+)", r"[\1]", path.rpartition(FREE)[2])


def _part(owner: Any, name: str) -> Any:
    if name.isdigit():
        return owner[int(name)] if isinstance(owner, tuple | list) and int(name) < len(owner) else MISSING
    if not name.startswith(FREE):
        is_computed = isinstance(getattr(type(owner), name, None), property)
        return MISSING if is_computed or isinstance(owner, Value) else getattr(owner, name, MISSING)
    if (function := python_function(getattr(owner, "__func__", owner))) is None:
        return MISSING
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if (cell := cells.get(name[1:])) is None:
        return function.__globals__.get(name[1:], MISSING)
    return MISSING if cell == CellType() else cell.cell_contents


class Scope:
    def __init__(self, call: Call, loop: Loop, local: dict[str, Any], shared: dict[str, Any]) -> None:
        self.call, self.loop, self.globals = call, loop, shared
        self.values: dict[str, Any] = {}
        self.roles: dict[str, int] = {}
        for name in loop.inputs:
            is_local = name in loop.locals
            value = (local if is_local else shared).get(name, MISSING)
            self.values[name], self.roles[name] = self._passed(name, value, is_local)
        local.clear()  # before Python 3.13 the frame keeps this dict, and with it every dead temporary

    def _passed(self, name: str, value: Any, is_local: bool) -> tuple[Any, int]:
        if value is MISSING:
            return value, Role.UNBOUND if is_local else Role.CAPTURED
        if type(value) is range:
            return (value.start, value.stop, value.step), Role.RANGE
        if type(value) not in NUMBER_TYPES:
            if not is_local and (callable(value) or isinstance(value, ModuleType | str | tuple | enum.Enum)):
                return value, Role.CAPTURED
            if not isinstance(value := self.call.take(value), Value):
                is_constant = isinstance(value, ModuleType | str | slice) or self._is_shape(name, value)
                return value, Role.CONSTANT if is_constant else Role.ARGUMENT
            if not value.is_number:
                return value, len(value.shape)
            if value.known is None and not value.weak and name not in self.loop.shapes:
                return value, Role.ON_DEVICE
            value = plain(value)
        if not is_local and type(value) is int and name not in self.loop.assigned:
            return value, Role.CAPTURED
        return value, Role.CONSTANT if self._is_shape(name, value) else Role.ARGUMENT

    def _is_shape(self, name: str, value: object) -> bool:
        sizes = value if type(value) is tuple else [value]
        is_sized = name in self.loop.shapes and name not in self.loop.assigned
        return is_sized and all(isinstance(size, int | np.integer) for size in sizes)

    @property
    def key(self) -> Hashable:
        """All that the source of its kernel depends on."""
        objects = [type(value) for name, value in self.values.items() if self.roles[name] == Role.ARGUMENT]
        return id(self.globals), *self.roles.values(), *(cls for cls in objects if cls not in NUMBER_TYPES)

    @property
    def parameters(self) -> list[str]:
        return [name for name, role in self.roles.items() if role not in (Role.CAPTURED, Role.UNBOUND)]

    def find(self, path: str) -> Any:
        """What a name is now, or an attribute or a member of one, as in "a.b.0". No property is called."""
        first, *rest = path.split(".")
        if (found := self.values.get(first, MISSING)) is MISSING and first not in self.loop.locals:
            found = self.globals.get(first, vars(builtins).get(first, MISSING))
        found = range(*found) if self.roles.get(first) == Role.RANGE else found
        return functools.reduce(_part, rest, found)

    def argument(self, thing: Any) -> Any:
        """As a launch takes it."""
        if type(thing) in NUMBER_TYPES:
            return thing
        if isinstance(thing, Value):
            return self.call.view(self.call.ready(thing)[0])  # type: ignore[arg-type]
        if (
            type(thing) is list
            and len(thing) > _MAX_TUPLE
            and {type(each) for each in thing} in ({int}, {float})
        ):
            view = self.call.view(as_value(self.call, thing))
            return view.with_layout_of(view.as_numpy(), frozen=True)  # the list would not see a write
        if type(thing) in (list, tuple):
            return tuple(self.argument(plain(self.call.take(each))) for each in thing)
        return mapped(lambda each: self.argument(plain(each)) if isinstance(each, Value) else each, thing)
