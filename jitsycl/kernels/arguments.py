"""Flattens a launch's arguments. This is the only walk over them.

An argument is a tree. Its leaves are numbers, arrays, local arrays and constants, and its branches are
tuples, records and objects. To take a new kind of argument, make it one of those in `Arguments._add_other`.
`abi.signature.rebuild` goes the other way, for the compiler and the simulator.
"""

from __future__ import annotations

import copy
import enum
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi import classes, signature
from jitsycl.abi.resources import GlobalSpec, PipeSpec
from jitsycl.abi.signature import Arg, ArrayArg, ConstArg, LocalArg, ScalarArg, TupleArg, Value, constant_key
from jitsycl.errors import InvalidTypeError, InvalidValueError, LaunchError
from jitsycl.kernels import attributes
from jitsycl.kernels.definition import Definition
from jitsycl.lang import dtypes
from jitsycl.lang.memory import LocalAccessor
from jitsycl.runtime.interop.importing import identifiers, known, view_of
from jitsycl.runtime.memory.allocator import Allocation
from jitsycl.runtime.memory.host import host_array, unwrapped
from jitsycl.runtime.view import HasView, View

#: Says what a node is, and is hashable: a number's class, an array's text, a type, or a tuple with a tag.
Kind = Any
#: The kind of a common number is its class, which is quicker to hash than its type.
NUMBERS: dict[object, Arg] = {cls: ScalarArg(np.dtype(cls), True) for cls in (bool, int, float, complex)}
NUMBERS |= {dtype.type: ScalarArg(dtype, False) for dtype in dtypes.NUMBERS}
_HOST_ARRAY = "host array"
_CONSTANTS = GlobalSpec, PipeSpec, np.dtype, enum.Enum
#: Of objects within objects, and of a list that is an object's attribute.
_MAX_DEPTH, _MAX_LIST = 8, 64
#: Equal reasons are one constant.
_unusable = functools.lru_cache(maxsize=1024)(lambda reason: ConstArg(classes.Unusable(reason)))


class _NegativeZero(float):
    """Equal only to itself, so that -0.0 does not find a launch that was made with 0.0."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


_NEGATIVE_ZERO = _NegativeZero(-0.0)


def _exact(number: Value) -> Value:
    return number if number or math.copysign(1, number) > 0 else _NEGATIVE_ZERO


def values_of(number: complex | np.generic) -> tuple[Value, ...]:
    """What a launch passes for it."""
    plain: Any = number
    if isinstance(number, np.generic):
        plain = float(number) if isinstance(number, np.floating) else number.item()  # which is slower
    return (_exact(plain.real), _exact(plain.imag)) if type(plain) is complex else (plain or _exact(plain),)


class _Refused(Exception):
    """Its arguments are an error, and the path to what was refused, such as "state.mass[2]"."""


class HostArray(NamedTuple):
    array: np.ndarray
    #: Its place among all the arrays, and that of its first value.
    number: int
    position: int


def _types(
    count: int, kinds: Iterator[Kind], arrays: Iterator[View | np.ndarray], constants: Iterator[object]
) -> tuple[Arg, ...]:
    """Those of the next `count` trees."""
    types: list[Arg] = []
    for kind in itertools.islice(kinds, count):
        match kind:
            case str():
                array = next(arrays)
                argument = array.layout.argument if isinstance(array, View) else None
                types.append(
                    argument or ArrayArg(array.dtype.newbyteorder("="), len(array.shape), "C", False)
                )
            case ScalarArg() | LocalArg():
                types.append(kind)
            case ("branch", length, fields, cls):
                types.append(TupleArg(_types(length, kinds, arrays, constants), fields, cls))
            case ("constant", _):
                types.append(ConstArg(next(constants)))
            case _:
                types.append(NUMBERS[kind])
    return tuple(types)


class Flattened:
    """All that a launch needs in order to find an earlier one. A caller who knows the kinds can make it."""

    views: Sequence[View] = ()
    #: Other libraries' arrays, whose views are among `importing.known`.
    recalled: tuple[object, ...] = ()

    def __init__(
        self, definition: Definition, kinds: list[Kind], values: list[Value], memories: list[Allocation]
    ) -> None:
        self.definition, self.kinds, self.values, self.memories = definition, kinds, values, memories


class Arguments(Flattened):
    constants: tuple[object, ...] = ()
    #: Arrays that have to be staged before a kernel can use them.
    hosts: tuple[HostArray, ...] = ()
    #: The views of other libraries' arrays that are not.
    imported: tuple[View, ...] = ()
    #: Those whose attributes are passed, and how many of them the walk is inside.
    objects: tuple[object, ...] = ()
    _depth = 0
    #: Those by which their attributes were chosen.
    _plans: object = None

    def __init__(
        self, definition: Definition, args: Sequence[object], takes_item: bool = True, recalls: bool = False
    ) -> None:
        takes_item = takes_item and definition.takes_item
        self.definition, self.takes_item, self._given = definition, takes_item, args
        self._recalls = recalls
        #: One for each node, with a branch ahead of its items. Launches with equal kinds are checked alike.
        self.kinds: list[Kind] = []
        #: The numbers that the kernel is given. `abi.signature` says which each leaf has.
        self.values: list[Value] = []
        self.views: list[View] = []
        self.memories: list[Allocation] = []
        try:
            self._add(definition.with_constants(args, takes_item) if definition.constants else args, None)
        except _Refused as refused:
            raise definition.refusal(refused.args[1], refused.args[0]) from None

    def completed(self) -> Arguments:
        """With every attribute that the kernel may read, and views that keep their memory alive.

        A launch that finds an earlier one needs neither.
        """
        arguments, learn = self, self.definition.attributes.learn
        if self.recalled:
            arguments = Arguments(self.definition, self._given, self.takes_item)
        while arguments.objects:
            plans = self.definition.attributes.plans
            types = [
                kind[3] for kind in arguments.kinds if type(kind) is tuple and kind[0] == "branch" and kind[3]
            ]
            if (
                not learn(
                    list(arguments.objects),
                    [*types, *(c for c in arguments.constants if callable(c) or type(c) in (str, tuple))],
                )
                and plans == arguments._plans
            ):
                break
            arguments = Arguments(self.definition, self._given, self.takes_item)
        return arguments

    @property
    def names(self) -> tuple[str, ...]:
        return self.definition.parameters[self.takes_item :]

    def _add(self, items: Sequence[object], fields: tuple[str, ...] | None, is_top: bool = True) -> None:
        """The commonest leaves need no call, each of which would add a fiftieth to a launch."""
        kinds, values, views, memories = self.kinds, self.values, self.views, self.memories
        try:
            for item in items:
                if isinstance(item, HasView):
                    view = item._view  # noqa: SLF001 - `view_of`, without the call
                    if view.values is None:
                        raise InvalidValueError(view.misalignment)
                    kinds.append(view.kind)
                    values += view.values
                    views.append(view)
                    memories.append(view.memory)
                elif type(item) is float or (type(item) is int and -(2**63) <= item < 2**63):
                    kinds.append(type(item))
                    values.append(item or _exact(item))
                elif (
                    type(item) in identifiers
                    and self._recalls
                    and (like := known.get(identifiers[type(item)](item)))
                ):
                    kinds.append(like.kind)
                    values += like.values or ()
                    views.append(like)
                    memories.append(like.memory)
                    self.recalled += (item,)
                elif type(item) is np.ndarray and item.dtype.type in NUMBERS and not item.dtype.names:
                    self._add_host_array(item)
                elif type(item) is tuple:
                    self._add_branch(item, None, None)
                elif type(item) is ConstArg:
                    self._add_constant(item.value)
                elif type(item) in self.definition.attributes.plans:
                    self._add_object(item)
                else:
                    self._add_other(item)
        except (InvalidTypeError, InvalidValueError, _Refused) as error:
            labels = self.names if is_top else TupleArg(tuple(items), fields).labels("")  # type: ignore[arg-type]
            label = labels[[other is item for other in items].index(True)]
            if isinstance(error, _Refused):
                raise _Refused(error.args[0], label + error.args[1]) from None
            raise _Refused(error, label) from None

    def _add_other(self, item: object) -> None:
        if isinstance(item, (tuple, np.ndarray)) and (problem := classes.lost_in_a_kernel(item)):
            raise InvalidTypeError(problem)
        if isinstance(item, tuple):
            self._add_branch(tuple.__iter__(item), getattr(item, "_fields", None), classes.tuple_class(item))
        elif isinstance(item, np.void) and (fields := item.dtype.names):
            self._add_branch((item[field] for field in fields), fields, None)
        elif isinstance(item, (int, float, complex, np.generic)):
            self._add_number(item)
        elif isinstance(item, LocalAccessor):
            self.kinds.append(LocalArg(item.dtype, len(item.shape), item.shape))
            self.values += item.nbytes, *item.shape
        elif self.definition.is_method and item is self._given[0]:
            self._add_object(item)
        elif (
            callable(item)
            or item is None
            or isinstance(item, _CONSTANTS)
            or (self._depth and type(item) is str)
        ):
            self._add_constant(item)
        elif self._depth and type(item) is list and len(item) <= _MAX_LIST:
            self._add_branch(item, None, list)
        elif isinstance(item, np.ndarray) or (view := view_of(item)) is None:
            is_array = hasattr(item, "__array__") or hasattr(item, "__dlpack__")
            (self._add_array_like if is_array else self._add_object)(item)
        elif view.values is None:  # here, where the error can name `item`
            raise InvalidValueError(view.misalignment)
        else:
            self._add([view], None)
            self.imported += (view,)

    def _add_branch(self, items: Iterable[object], fields: tuple[str, ...] | None, cls: type | None) -> None:
        listed = list(items)
        self.kinds.append(("branch", len(listed), fields, cls))
        self._add(listed, fields, is_top=False)

    def _add_object(self, item: object) -> None:
        plans = self.definition.attributes.plans
        if (plan := plans.get(type(item))) is None and not attributes.has_attributes(item):
            advice = ": convert it with np.array(), or to a tuple" if isinstance(item, list) else ""
            raise InvalidTypeError(
                "expected an array, a number, a tuple, a LocalAccessor or an object with attributes, "
                f"got {type(item).__name__}{advice}"
            )
        if self._depth == _MAX_DEPTH:
            raise InvalidValueError(f"expected objects that nest at most {_MAX_DEPTH} deep")
        self.objects, self._depth = (*self.objects, item), self._depth + 1
        if len(self.objects) == 1:
            self._plans = plans
        found = (plan or attributes.NOTHING).read(item)
        fields, state = tuple(found), self._state()
        while True:
            try:
                self.kinds.append(("branch", len(fields), fields, type(item)))
                self._add(list(found.values()), fields, is_top=False)
                break
            except _Refused as refused:  # which is an error only if the kernel reads it
                self._restore(state)
                error, path = refused.args
                found[re.findall(r"\w+", path)[0]] = _unusable(f"{path}: {error}")
        self._depth -= 1

    def _state(self) -> tuple[Any, ...]:
        return len(self.kinds), len(self.values), len(self.views), self.hosts, self.constants, self._depth

    def _restore(self, state: tuple[Any, ...]) -> None:
        kinds, values, views, self.hosts, self.constants, self._depth = state
        del self.kinds[kinds:], self.values[values:], self.views[views:], self.memories[views:]

    def _add_constant(self, constant: object) -> None:
        """Its kind may hold its id, which is safe for as long as a variant has it compiled in."""
        self.kinds.append(("constant", constant_key(constant)))
        self.constants += (constant,)

    def _add_number(self, number: complex | np.generic) -> None:
        if type(number) not in NUMBERS:
            is_arithmetic = isinstance(number, int | float | complex | np.number)
            if isinstance(number, enum.Flag) or (is_arithmetic and classes.has_own_operators(type(number))):
                return self._add_constant(number)  # so that its operators can be called
        if isinstance(number, int) and not -(2**63) <= number < 2**63:
            if not 0 <= number < 2**64:
                raise InvalidValueError(f"expected an integer that fits 64 bits, got {number}")
            number = np.uint64(number)
        if isinstance(number, np.generic):
            self.kinds.append(
                type(number) if type(number) in NUMBERS else ScalarArg(dtypes.as_dtype(number.dtype), False)
            )
        else:
            self.kinds.append(type(number := classes.plain_number(number)))
        self.values += values_of(number)

    def _add_array_like(self, item: object) -> None:
        item = unwrapped(item)
        host = host_array(item)
        if not isinstance(item, np.ndarray) and (host.base is None and host is not np.asarray(item)):
            host.flags.writeable = False  # a copy, so what the kernel wrote would be lost
        self._add_host_array(host)

    def _add_host_array(self, host: np.ndarray) -> None:
        self.hosts += (HostArray(host, len(self.views) + len(self.hosts), len(self.values)),)
        self.kinds.append(_HOST_ARRAY)
        self.values += [0, *host.shape, *[0] * host.ndim]

    def arrays(self) -> list[View | np.ndarray]:
        """All of them in their order, on the device or not."""
        arrays: list[View | np.ndarray] = list(self.views)
        for host in self.hosts:
            arrays.insert(host.number, host.array)
        return arrays

    def types(self) -> tuple[Arg, ...]:
        """What the kernel is compiled for. A host array counts as packed."""
        return _types(len(self.names), iter(self.kinds), iter(self.arrays()), iter(self.constants))

    def leaves(self, of: type) -> list[signature.Leaf]:
        return [leaf for leaf in signature.leaves(self.types(), self.names) if isinstance(leaf.type, of)]

    def name_of(self, array: int) -> str:
        return self.leaves(ArrayArg)[array].name

    def refusal(self, array: int, error: Exception) -> LaunchError:
        return self.definition.refusal(self.name_of(array), error)

    @property
    def are_narrow(self) -> bool:
        """Whether 32-bit offsets reach all of every array."""
        return all(view.layout.is_narrow for view in self.views) and all(
            host.array.nbytes < signature.NARROW_SPAN for host in self.hosts
        )

    def staged(self, twins: Sequence[View]) -> Arguments:
        """With an array that the device can reach in the place of each host array."""
        staged = copy.copy(self)
        staged.hosts, staged.objects = (), ()
        staged.kinds, staged.views, staged.values = self.kinds[:], self.views[:], self.values[:]
        for (_, number, position), twin in zip(self.hosts, twins, strict=True):
            if not dtypes.is_native(twin.dtype):
                problem = "expected native byte order, as it shares memory with another argument"
                raise self.refusal(number, ValueError(problem))
            if twin.values is None:
                raise self.refusal(number, ValueError(twin.misalignment))
            staged.kinds[staged.kinds.index(_HOST_ARRAY)] = twin.kind
            staged.views.insert(number, twin)
            staged.values[position : position + len(twin.values)] = twin.values
        staged.memories = [view.memory for view in staged.views]
        return staged
