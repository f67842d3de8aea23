"""Records array operations, and runs them when a result is needed.

This is the path that every small statement takes, so it does the least that it can. All decisions are made
by a `Plan`, once for each form of trace.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Hashable, Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from jitsycl.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from jitsycl.fusion import instructions as op
from jitsycl.fusion.instructions import Instruction
from jitsycl.fusion.plans import Plan
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, allocate

#: A longer trace is run at once. That keeps a kernel within the 2 KiB of arguments that a GPU takes.
_MAX_ARRAYS, _MAX_SCALARS, _MAX_CODE = 20, 48, 256
_MAX_PLANS = 1024
PYTHON_NUMBERS = frozenset([bool, int, float, complex])

_plans: dict[Hashable, Plan] = {}


class Floats(NamedTuple):
    """Which floats a device has, beside float32."""

    fp64: bool
    fp16: bool

    def nearest(self, dtype: np.dtype) -> np.dtype:
        """For a type that NumPy would choose, and the user did not."""
        if (dtype.char in "dD" and not self.fp64) or (dtype.char == "e" and not self.fp16):
            return np.dtype("c8" if dtype.kind == "c" else "f4")
        return dtype


@functools.lru_cache(maxsize=64)
def _floats_of(device: Device) -> Floats:
    return Floats(bool(device.has("fp64")), bool(device.has("fp16")))


def caller() -> tuple[str, int]:
    """The user's file and line."""
    frame: FrameType = sys._getframe(1)  # noqa: SLF001
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("jitsycl", "numpy"):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


class Value:
    """An array or a number on the device. It is in memory, or else it is the result of an instruction."""

    __slots__ = "__weakref__", "dtype", "is_number", "known", "shape", "slot", "stored", "trace", "weak"

    def __init__(self, trace: Trace, shape: Shape, dtype: np.dtype, slot: int, stored: View | None) -> None:
        self.trace, self.shape, self.dtype, self.slot, self.stored = trace, shape, dtype, slot, stored
        #: Whether NumPy would have a scalar here, which cannot change, and not an array of no axes.
        self.is_number = False
        #: The Python class that such a number would have, which adapts to the other operand's dtype.
        self.weak: type | None = None
        #: That number, once the host has read it.
        self.known: np.generic | None = None


Operand = Value | complex | np.generic


class Trace:
    value_class = Value
    #: The kind of memory that results get.
    usm = "device"

    def __init__(self, queue: Queue) -> None:
        self.queue, self._context, self._device = queue, queue.context, queue.device
        self.floats = _floats_of(self._device)
        self._clear()

    def _clear(self) -> None:
        self.code: list[Instruction] = []
        self._views: list[View] = []
        self._scalars: list[np.generic] = []
        #: All that a plan depends on, of each array.
        self._layouts: list[Hashable] = []
        self._unstored: list[weakref.ref[Value]] = []
        self._writes = False

    def stored(self, view: View) -> Value:
        return self.value_class(self, view.shape, view.dtype, -1, view)

    def empty(self, shape: Shape, dtype: np.dtype) -> Value:
        return self.stored(allocate(shape, dtype, self.usm, self.queue))

    def computed(self, shape: Shape, dtype: np.dtype, slot: int) -> Value:
        """It gets memory only if it is still in use when the trace runs. `shape` may broadcast the slot."""
        value = self.value_class(self, shape, dtype, slot, None)
        self._unstored.append(weakref.ref(value))
        return value

    def operand(self, thing: object) -> Operand:
        if isinstance(thing, Value) and thing.trace is not self:
            twin = self.stored(thing.trace.result(thing))
            twin.is_number, twin.weak = thing.is_number, thing.weak
            return twin
        if isinstance(thing, Value | np.number | np.bool_) or type(thing) in PYTHON_NUMBERS:
            return thing  # type: ignore[return-value]
        if not isinstance(thing, np.ndarray | list | tuple) and (view := view_of(thing)) is not None:
            return self.stored(view)
        host = host_array(thing)
        if not hasattr(thing, "dtype") or not self.floats.fp64:  # the result would be float32 in any case
            host = host.astype(self.floats.nearest(host.dtype), copy=False)
        if not host.ndim and not host.dtype.names:
            return host.flat[0]
        if current_recording.get() is not None:
            raise InvalidTypeError("a js.Graph takes device arrays and numbers, got a host array")
        return self.stored(copies.from_host(host, "device", self.queue))

    def emit(self, instruction: Instruction) -> int:
        self.code.append(instruction)
        return len(self.code) - 1

    def number_of(self, view: View) -> int:
        views, memory = self._views, view.memory
        if view in views:
            return views.index(view)
        relatives: list[tuple[int, int]] = []
        for number, other in enumerate(views):
            if other.memory is memory if memory.allocator and other.memory.allocator else _meet(view, other):
                relatives.append((number, view.address - other.address))
        if view.context is not self._context or view.device is not self._device:
            self._check_reach(view)
        if not self.floats.fp64 and view.dtype.char in "dD":
            raise UnsupportedError(
                f"{self.queue.device.name} lacks fp64. Use float32 arrays, not {view.dtype}."
            )
        views.append(view)
        self._layouts.append((view.kind, view.shape, view.strides, *relatives))
        return len(views) - 1

    def _check_reach(self, view: View) -> None:
        view.check_usable()
        if not view.is_reached_by(self.queue):
            raise InvalidValueError(
                f"{view!r} belongs to another context or device than {self.queue}: move "
                "it with js.asarray(a, queue=...)"
            )

    def scalar(self, number: np.generic) -> int:
        self._scalars.append(number)
        self.code.append((op.SCALAR, number.dtype))
        return len(self.code) - 1

    def slot_of(self, value: Value) -> int:
        """Slots last until the trace runs, so get them all after `ready`, and use them at once."""
        view = value.stored
        if view is None:
            return value.slot if value.known is None else self.scalar(value.known)
        self.code.append((op.LOAD, self.number_of(view)))
        return len(self.code) - 1

    def ready(self, *things: Any) -> Sequence[Operand]:  # noqa: ANN401 - it finds out what they are
        """As operands of the next instruction."""
        for thing in things:
            if type(thing) not in PYTHON_NUMBERS:
                if not (
                    isinstance(thing, Value)
                    and thing.trace is self
                    and (not thing.stored or thing.stored.values)
                ):
                    things = tuple(map(self._readable, things))
                    break
        if len(self.code) > _MAX_CODE or len(self._views) > _MAX_ARRAYS or len(self._scalars) > _MAX_SCALARS:
            self.flush()
        return things

    def _readable(self, thing: object) -> Operand:
        value = self.operand(thing)
        if isinstance(value, Value) and (view := value.stored) is not None and view.values is None:
            self.flush()  # a kernel cannot read it where it is, as with a field of a packed record
            return self.stored(copies.packed_copy(view, "device", self.queue))
        return value

    def write(self, instruction: Instruction) -> None:
        self.code.append(instruction)
        self._writes = True

    def changed(self, view: View) -> None:
        """Called for each statement that writes to memory that was there before."""

    def view(self, value: Value) -> View:
        """Its memory, which has its elements once the trace has run."""
        if value.stored is None:
            view = allocate(value.shape, value.dtype, self.usm, self.queue)
            if view.size:
                self.write((op.DEFINE, self.number_of(view), self.slot_of(value)))
            value.stored = view
        return value.stored

    def flush(self) -> None:
        """Launch all that is recorded. This does not wait."""
        if not self.code:
            return
        try:
            for reference in self._unstored:
                if (value := reference()) is not None and value.stored is None and value.known is None:
                    self.view(value)
            if self._writes:
                key = self._device, *self.code, *self._layouts
                if (plan := _plans.get(key)) is None:
                    if len(_plans) >= _MAX_PLANS:
                        _plans.clear()
                    plan = _plans[key] = Plan(self.code, self._views, self.queue)
                self._run(plan)
        finally:
            self._clear()

    def _run(self, plan: Plan) -> None:
        plan.run(self.queue, self._views, self._scalars)

    def result(self, value: Value) -> View:
        view = self.view(value)
        self.flush()
        return view

    def read(self, value: Value) -> np.ndarray | np.generic:
        """Its elements, on the host. This waits for them."""
        if value.known is not None:
            return value.known
        if not value.is_number:
            return copies.to_host(self.result(value))
        if value.stored is None and value.slot == len(self.code) - 1 and self.code[-1][0] == op.LOAD:
            view = self._views[self.code[-1][1]]  # an element that was picked only to be read
            self._unstored = [reference for reference in self._unstored if reference() is not value]
            self.flush()
        else:
            view = self.result(value)
        known = value.known = copies.to_host(view).flat[0]
        return known


@functools.lru_cache(maxsize=1024)
def _reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    spans = [max(0, size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


def _meet(first: View, second: View) -> bool:
    """Another library's arrays may share memory without a sign."""
    (low, high), (start, end) = _reach(first.shape, first.strides), _reach(second.shape, second.strides)
    return (
        low - end - second.dtype.itemsize
        < second.address - first.address
        < high - start + first.dtype.itemsize
    )
