"""One call of a `dpjit` function: how arrays enter its trace, and how they leave."""

from __future__ import annotations

import collections
import functools
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jitsycl.abi.source import location
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError
from jitsycl.frontends import kinds
from jitsycl.frontends.dpjit.declared import Declared
from jitsycl.frontends.dpjit.deferred import NUMBER_TYPES, Adopted, Deferred, Flat, plain
from jitsycl.frontends.dpjit.mirrors import Mirrors
from jitsycl.fusion.trace import Operand, Trace, Value, caller
from jitsycl.lang.dtypes import as_dtype
from jitsycl.runtime.devices.queue import current_queue
from jitsycl.runtime.interop import borrowing
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, default_queue

#: These have no array in them.
SIMPLE = NUMBER_TYPES | {
    str,
    bytes,
    range,
    slice,
    type,
    type(None),
    type(...),
    ModuleType,
    BuiltinFunctionType,
}
SIMPLE |= {np.ufunc, *(type(np.dtype(code)) for code in np.typecodes["All"])}
CONTAINERS = frozenset([tuple, list, dict, set, frozenset, collections.deque])
_AS_THEY_ARE = SIMPLE | CONTAINERS | {Deferred, Adopted, FunctionType}
_HOST_ARRAYS = np.ndarray, np.memmap
#: Each of these keeps another library's array alive.
_MAX_TAKEN = 32


@functools.lru_cache(maxsize=1024)
def _may_be_on_a_device(cls: type) -> bool:
    names = "__dlpack_device__", "__cuda_array_interface__", "__sycl_usm_array_interface__"
    return not issubclass(cls, np.ndarray) and any(hasattr(cls, name) for name in names)


@functools.lru_cache(maxsize=256)
def device_can_hold(dtype: np.dtype) -> bool:
    try:
        as_dtype(dtype.newbyteorder("="))
    except InvalidTypeError:
        return False
    return True


def leaves(things: Iterable[object]) -> Iterator[object]:
    """What tuples, lists and dicts hold, at any depth."""
    waiting, seen = list(things)[::-1], set[int]()
    while waiting:
        if not isinstance(thing := waiting.pop(), tuple | list | dict):
            yield thing
        elif id(thing) not in seen:
            seen.add(id(thing))
            waiting += reversed(thing.values() if isinstance(thing, dict) else thing)


def mapped(function: Callable[[Any], object], thing: Any, in_place: bool = False, depth: int = 0) -> Any:
    """`function` of each of its `leaves`. A list or a dict that changes is copied, unless `in_place`."""
    if not isinstance(thing, tuple | list | dict):
        return function(thing)
    pairs = list(thing.items() if isinstance(thing, dict) else enumerate(thing)) if depth < 16 else []
    news = (
        (at, old, mapped(function, old, in_place, depth + 1)) for at, old in pairs if type(old) not in SIMPLE
    )
    if not (changed := {at: new for at, old, new in news if new is not old}):
        return thing
    if isinstance(thing, tuple):
        return tuple.__new__(type(thing), [changed.get(at, old) for at, old in pairs])
    result = thing if in_place else thing.copy()
    for at, new in changed.items():
        result[at] = new
    return result


class Call(Trace):
    value_class = Deferred

    def __init__(self, function: Declared, arguments: Sequence[object]) -> None:
        self.function = function
        self._borrowed = borrowing.Borrowed()
        self._taken: dict[int, Adopted] = {}
        #: The array that results take after, or None for NumPy's.
        self.model: object = None
        self.is_over = False
        #: Grows whenever an array may have been written.
        self.changes = 0
        hosts: list[Any] = []
        first = None
        for thing in leaves(arguments) if tuple in map(type, arguments) else arguments:
            if type(thing) in _HOST_ARRAYS:
                hosts.append(thing)
            elif first is None and type(thing) not in _AS_THEY_ARE and (first := self._device_view(thing)):
                self.model, self.usm = thing, first.memory.kind
        self.mirrors = Mirrors(hosts)
        Trace.__init__(self, current_queue() if first is None else default_queue([first], None))

    @staticmethod
    def _device_view(thing: object) -> View | None:
        return view_of(thing) if _may_be_on_a_device(type(thing)) else None  # type: ignore[arg-type]

    def take(self, thing: Any) -> Any:
        """A `Deferred` for an array. Anything else is left as it is."""
        if type(thing) in _AS_THEY_ARE:
            return thing
        if type(thing) is Array and self.model is not None:
            return self._ours(thing, thing._view)  # noqa: SLF001 - `view_of`, without its calls
        if (found := self._taken.get(id(thing))) is not None and found.origin() is thing:
            return found
        if type(thing) is Flat:
            return thing.line
        if type(thing) in _HOST_ARRAYS:
            if not device_can_hold(thing.dtype):
                return thing
            return self._adopted(thing, self.mirrors.view_of(thing, self.queue))
        if (view := self._device_view(thing)) is None:
            return thing
        if self.model is None:
            self.model = thing
            if not self.mirrors.all and not self.code:
                super().__init__(default_queue([view], None))
                self.usm = view.memory.kind
        if not isinstance(thing, Array):
            return self._adopted(thing, self._borrowed.take(view, self.queue))
        return self._ours(thing, view)

    def _ours(self, array: Array, view: View) -> Adopted:
        value = Adopted(self, view.shape, view.dtype, -1, view)
        value.origin = lambda: array
        return value

    def borrowed(self, view: View) -> Value:
        """For another library's array that was made for this call."""
        return self.stored(self._borrowed.take(view, self.queue))

    def uploaded(self, array: np.ndarray) -> Value:
        """For a NumPy array that nothing else can see."""
        return self.stored(copies.from_host(array, self.usm, self.queue))

    def _adopted(self, thing: object, view: View) -> Adopted:
        if len(self._taken) >= _MAX_TAKEN:
            self._taken.clear()
        taken, key = self._taken, id(thing)
        value = taken[key] = Adopted(self, view.shape, view.dtype, -1, view)
        if isinstance(thing, np.ndarray):
            value.origin = weakref.ref(thing, lambda _: taken.pop(key, None))
        else:
            value.origin = lambda: thing
        return value

    def operand(self, thing: object) -> Operand:
        if isinstance(thing, list | tuple) and any(map(is_array, map(self.take, leaves(thing)))):
            thing = self.callee(np.stack)(thing)
        elif isinstance(thing, list | tuple):
            thing = mapped(plain, thing)
        return super().operand(self.take(thing))

    def callee(self, function: Any) -> Any:
        """What to call in its place."""
        raise NotImplementedError

    def changed(self, view: View) -> None:
        self.changes += 1
        if self.mirrors.all:
            self.mirrors.changed(view)

    def settled(self, value: Value) -> Value:
        """After a write. One that has outlived its call has nobody else to launch that."""
        if self.is_over:
            self.write_back()
        return value

    def write_back(self) -> None:
        """Launch all that is recorded, and bring NumPy's arrays up to date."""
        self.flush()
        self.mirrors.write_back()

    def hand_over(self) -> None:
        """To code that may use any array, on the host or through another library."""
        self.write_back()
        self._borrowed.give_back(self.queue)

    def _host_view(self, value: Value, is_lasting: bool) -> np.ndarray | None:
        if type(value) is Adopted and isinstance(origin := value.origin(), np.ndarray):
            return origin
        return self.mirrors.host_array(self.view(value), is_lasting) if value.trace is self else None

    def host_array(self, value: Value) -> np.ndarray:
        """It has its elements only after `write_back`."""
        found = self._host_view(value, is_lasting=False)
        return copies.to_host(value.trace.result(value)) if found is None else found

    def _released(self, value: object, is_last: bool) -> object:
        if not isinstance(value, Value):
            return value
        if value.is_number:
            return plain(value)
        if type(value) is Adopted and (origin := value.origin()) is not None:
            return origin
        view = value.trace.view(value)
        if self.model is None or self.mirrors.is_of_the_host(view):
            if is_last or value.trace is not self or not view.size or view.memory.allocator is None:
                return self.host_array(value)
            return value if (host := self._host_view(value, is_lasting=True)) is None else host
        if not kinds.is_ours(self.model):
            value.trace.flush()
            if (original := borrowing.original_of(view)).memory is not view.memory:
                self._borrowed.give_back(self.queue)
            return kinds.like(self.model, original)
        return Array(borrowing.original_of(view))

    def release(self, thing: object, is_last: bool = False) -> Any:
        """As the caller's kinds of array. They have their elements only after `write_back`.

        Until the function's last result, a view must stay one, so it keeps its stand-in if NumPy's cannot be.
        """
        if type(thing) in SIMPLE:
            return thing
        if isinstance(thing, Value):
            result = self._released(thing, is_last)
        else:
            values = {id(each): each for each in leaves([thing]) if isinstance(each, Value)}
            released = {key: self._released(each, is_last) for key, each in values.items()}
            result = (
                mapped(lambda each: released.get(id(each), each), thing, in_place=True) if values else thing
            )
        if self.mirrors.are_many_stale:
            self.write_back()
        return result

    def seen(self, thing: object) -> Any:
        """For where Python itself may call an object's special methods, which can read NumPy's arrays."""
        if type(thing := self.take(thing)) not in _AS_THEY_ARE and self.mirrors.are_stale:
            self.write_back()
        return thing

    def shown(self, thing: object) -> object:
        """For printing. A list may hold any array, so NumPy's are all brought up to date."""
        if type(thing) not in SIMPLE and not isinstance(thing, Value):
            self.write_back()
        return mapped(lambda each: each.on_host() if isinstance(each, Deferred) else each, thing)

    def close(self) -> None:
        self.is_over = True
        try:
            self.flush()
            if self.mirrors.are_stale or self._borrowed.twins:
                self.hand_over()
            # A caller with NumPy's arrays has no later wait at which to learn of a failure.
            if self.model is None and self.mirrors.all:
                self.queue.wait()
        finally:
            self._taken.clear()

    def note(self, kind: str, name: str, lines: Iterable[tuple[str, int]] = (), source: str = "") -> None:
        """For `explain`. With no lines, it is about the one that is running."""

    def warn(self, message: str, where: tuple[str, int] | None = None) -> None:
        """Once for each line."""
        filename, line = where or caller()
        self.note("Python", message, [(filename, line)])
        if (filename, line) not in self.function.warned:
            text = f"dpjit function '{self.function.__name__}', {location(filename, line)}: {message}"
            warnings.warn_explicit(text, RuntimeWarning, filename, line)
            self.function.warned.add((filename, line))


def is_array(thing: object) -> bool:
    return isinstance(thing, Value) and not thing.is_number
