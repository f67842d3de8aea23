"""The values that a loop finds when it starts, and how each reaches its kernel."""

from __future__ import annotations

import builtins
import enum
import inspect
from collections.abc import Hashable
from types import ModuleType
from typing import Any

import numpy as np

from jitsycl.abi.classes import MISSING
from jitsycl.frontends.dpjit.call import Call, is_array, mapped
from jitsycl.frontends.dpjit.deferred import NUMBER_TYPES, plain
from jitsycl.frontends.dpjit.syntax.loops import Loop
from jitsycl.fusion.elementwise import as_value
from jitsycl.fusion.trace import Value

#: A longer list goes to a kernel as an array.
_MAX_TUPLE = 16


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
        if type(value) not in NUMBER_TYPES:
            if not is_local and (callable(value) or isinstance(value, ModuleType | str | tuple | enum.Enum)):
                return value, Role.CAPTURED
            if not isinstance(value := self.call.take(value), Value):
                return value, Role.CONSTANT if isinstance(
                    value, ModuleType | str | range | slice
                ) or self._is_shape(name, value) else Role.ARGUMENT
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

    def find(self, dotted: str) -> Any:
        """What a name, or an attribute of one, is now. A property is not called."""
        first, *rest = dotted.split(".")
        found = self.values.get(
            first, MISSING if first in self.loop.locals else self.globals.get(first, MISSING)
        )
        found = (
            vars(builtins).get(first, MISSING)
            if found is MISSING and first not in self.loop.locals
            else found
        )
        for name in rest:
            is_computed = isinstance(inspect.getattr_static(found, name, None), property)
            found = MISSING if is_computed or isinstance(found, Value) else getattr(found, name, MISSING)
        return found

    def ndim_of(self, dotted: str) -> int | None:
        """None unless it is an array."""
        found = self.find(dotted)
        is_one = is_array(found) or (hasattr(found, "__dlpack__") and not isinstance(found, type))
        return len(found.shape) if is_one else None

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
