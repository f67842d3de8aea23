"""Arrays whose every access is checked: for bounds, for races, and for reading what was never written."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from jitsycl.abi.classes import SPECIAL_METHODS
from jitsycl.drivers.sim import races, scheduler, surprises
from jitsycl.drivers.sim.functions import number_type
from jitsycl.drivers.sim.numbers import Number, View, cast, integer, is_number, number
from jitsycl.drivers.sim.races import Fault, History


def at_address(
    address: int, dtype: np.dtype, shape: Sequence[int], strides: Sequence[int] | None = None
) -> np.ndarray:
    interface = {
        "version": 3,
        "data": (address, False),
        "shape": tuple(shape),
        "strides": tuple(strides) if strides else None,
        "typestr": f"V{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


#: Those of whole arrays, by name, operators too. `ndarrays` fills it.
METHODS: dict[str, Callable[..., Any]] = {}


class Space:
    """Memory with one record of accesses: all global memory, or one local or private array."""

    def __init__(self, kind: str, wraparound: bool) -> None:
        self.kind, self.wraparound = kind, wraparound
        self.histories: dict[int, History] = {}


_MADE = Space("private", True)


class SimArray(View):
    """`tracked` is false for memory that the kernel cannot write, which therefore has no races."""

    __slots__ = ("_name", "_space", "_tracked", "view_of")

    def __init__(self, view: np.ndarray, name: str, space: Space, tracked: bool = True) -> None:
        for slot, value in zip(self.__slots__, (name, space, tracked, view), strict=True):
            object.__setattr__(self, slot, value)

    @classmethod
    def fresh(
        cls, shape: tuple[int, ...], dtype: np.dtype, name: str, kind: str, wraparound: bool
    ) -> SimArray:
        return cls(np.zeros(shape, dtype), name, Space(kind, wraparound))

    @classmethod
    def holding(cls, contents: np.ndarray) -> SimArray:
        """A small array that an operation has made. No other item can reach it, and all of it is written."""
        return cls(np.array(contents, order="C"), "a small array", _MADE, tracked=False)

    def contents(self) -> np.ndarray:
        """A copy, which counts as a read of every element."""
        for index in np.ndindex(self.view_of.shape) if self._tracked and not self.view_of.dtype.names else ():
            self.select(index).access(writes=False)
        return self.view_of.copy()

    def like(self, view: np.ndarray, name: str | None = None) -> SimArray:
        return SimArray(view, name or self._name, self._space, self._tracked)

    def select(self, index: Any) -> SimArray:
        view = self.view_of
        if view.dtype.names and (isinstance(index, str) or (not view.ndim and index != ())):
            field = index if isinstance(index, str) else view.dtype.names[index]
            return self.like(view[field], f"{self._name}.{field}")
        parts = [
            p
            if p is None or p is ...
            else slice(*(None if b is None else int(b) for b in (p.start, p.stop, p.step)))
            if isinstance(p, slice) else operator.index(p)
            for p in (index if isinstance(index, tuple) else (index,))
        ]  # fmt: skip
        axis, spare = 0, view.ndim - sum(p is not None and p is not ... for p in parts)
        for part in parts:
            if (
                isinstance(part, int)
                and not -view.shape[axis] * self._space.wraparound <= part < view.shape[axis]
            ):
                raise IndexError(
                    f"index {part} is out of bounds for axis {axis} of {self._name} with shape {view.shape}"
                )
            axis += spare if part is ... else part is not None
        chosen = view[(*parts, *([] if ... in parts else [...]))]
        return self.like(chosen, None if chosen.ndim else f"{self._name}{parts}")

    def access(self, writes: bool, atomic: bool = False, reads: bool = True) -> History:
        """Check and note an access to this single element."""
        if not self._tracked:
            return History()
        history = self._space.histories.setdefault(self.view_of.ctypes.data, History())
        if reads and not history.written and self._space.kind != "global":
            raise Fault(
                "Uninitialized",
                f"read of {self._name}, which is {self._space.kind} memory that nothing has written",
            )
        race = history.record(scheduler.current().actor, writes, atomic)
        if race is not None:
            raise races.describe(race, self._name)
        return history

    def _value(self) -> Any:
        if self.view_of.ndim or self.view_of.dtype.names:
            return self
        self.access(writes=False)
        return Number(self.view_of[()], False)

    def _copied(self) -> SimArray:
        copy = SimArray.fresh(self.view_of.shape, self.view_of.dtype, self._name, "private", True)
        copy.fill(self)
        return copy

    def _overlaps(self, value: Any) -> bool:
        if isinstance(value, tuple | list):
            return any(map(self._overlaps, value))
        return isinstance(value, SimArray) and bool(np.shares_memory(self.view_of, value.view_of))

    def fill(self, value: Any) -> None:
        view, value = self.view_of, number(value) if is_number(value) else value
        value = tuple(value) if isinstance(value, list) else value
        if isinstance(value, SimArray) and value.view_of.ndim and not value.view_of.dtype.names:
            return self._assign(value.contents())
        if view.ndim and self._overlaps(value):
            if isinstance(value, tuple):
                raise ValueError("a tuple of views overlaps what it is assigned to: assign them one by one")
            value = value._copied()  # noqa: SLF001
        given = isinstance(value, tuple) or (isinstance(value, SimArray) and bool(value.view_of.ndim))
        if view.ndim:
            nested = (
                isinstance(value, tuple)
                and not view.dtype.names
                and (view.ndim == 1 or isinstance(value[0], tuple))
            )
            matched = nested or (isinstance(value, SimArray) and value.view_of.ndim == view.ndim)
            if matched and len(value) != len(view):
                raise ValueError(f"cannot assign {len(value)} values to {len(view)} elements")
            for n in range(len(view)):
                self.select(n).fill(value[n] if matched else value)
        elif view.dtype.names:
            for n, field in enumerate(view.dtype.names):
                self.select(field).fill(value[n] if given or isinstance(value, SimArray) else value)
        else:
            self.access(writes=True, reads=False)
            surprises.check_conversion(value, view.dtype)
            view[()] = cast(value, view.dtype)
        return None

    def _assign(self, contents: np.ndarray) -> None:
        shape = self.view_of.shape
        for given, count in zip(contents.shape[::-1], (*shape[::-1], *[1] * contents.ndim), strict=False):
            if given not in (1, count):
                raise ValueError(f"cannot assign {given} values to {count} elements")
        stretched = np.broadcast_to(contents.reshape(contents.shape[-len(shape) :]), shape)
        for index in np.ndindex(shape):
            self.select(index).fill(Number(stretched[index], False))

    def __getitem__(self, index: Any) -> Any:
        """With `...`, NumPy gives a view even of one element."""
        if is_array(index):
            return METHODS["take"](self, index)
        is_view = any(part is ... for part in (index if isinstance(index, tuple) else (index,)))
        return self.select(index) if is_view else self.select(index)._value()  # noqa: SLF001

    def __setitem__(self, index: Any, value: Any) -> None:
        self.select(index).fill(value)

    def __getattr__(self, name: str) -> Any:
        view = self.view_of
        if name in (view.dtype.names or ()):
            return self[name]
        if name in ("shape", "strides"):
            return tuple(map(integer, getattr(view, name)))
        if name in ("ndim", "itemsize", "size"):
            return (integer if name == "size" else number)(getattr(view, name))
        if name == "dtype":
            return SimDtype(view.dtype)
        if name == "T":
            return self.like(view.T, f"{self._name}.T")
        if name in METHODS and not (is_number(self) and hasattr(Number, name)):
            return functools.partial(METHODS[name], self)
        if name in ("real", "imag"):
            return self.like(getattr(view, name), f"{self._name}.{name}")
        if is_number(self):
            return getattr(number(self), name)
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __len__(self) -> int:
        return len(self.view_of) if self.view_of.ndim else len(self.view_of.dtype)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        return (self[n] for n in range(len(self)))

    def __repr__(self) -> str:
        return repr(number(self) if is_number(self) else self.view_of)


def is_array(thing: Any) -> bool:
    return issubclass(type(thing), SimArray) and bool(thing.view_of.ndim)


def _on_the_element(name: str) -> Callable[..., Any]:
    def apply(self: SimArray, *others: Any) -> Any:
        if name in METHODS and (self.view_of.ndim or any(map(is_array, others))):
            return METHODS[name](self, *others)
        if not is_number(self):
            return getattr(object, name)(self, *others) if hasattr(object, name) else NotImplemented
        result = getattr(number(self), name)(*others)
        if name.startswith("__i") and hasattr(Number, f"__r{name[3:]}"):
            self.fill(result)
            return self
        return result

    return apply


_MATMUL = {"__matmul__", "__rmatmul__", "__imatmul__"}
for _name in SPECIAL_METHODS.intersection(vars(Number)) - {"__repr__", "__array_ufunc__"} | _MATMUL:
    setattr(SimArray, _name, _on_the_element(_name))


class SimDtype:
    """A dtype whose `type` makes the simulator's numbers. NumPy takes it for the dtype itself."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        return number_type(self.dtype.type) if name == "type" else getattr(self.dtype, name)  # type: ignore[arg-type]

    def __eq__(self, other: object) -> bool:
        return bool(self.dtype == other)

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __repr__(self) -> str:
        return repr(self.dtype)

    def __str__(self) -> str:
        return str(self.dtype)
