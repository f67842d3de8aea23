"""What an `Array` stands on: a shape and strides over an allocation. Copies and launches work on these."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from jitsycl.abi.resources import DeviceArray, table_dtype
from jitsycl.errors import InvalidStateError, InvalidValueError
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.contexts.recording import refuse_while_recording
from jitsycl.runtime.devices.context import Context, state_of
from jitsycl.runtime.devices.device import Device, entered_queues
from jitsycl.runtime.devices.queue import Queue, as_queue, commands_of
from jitsycl.runtime.memory.allocator import Allocation, Loan
from jitsycl.runtime.memory.host import address_of
from jitsycl.runtime.memory.layout import WIDEST_ALIGNMENT, layout_of

#: An address for arrays that are never read, and how hard NumPy tries to tell that two are apart.
_ANYWHERE, _OVERLAP_WORK = 1 << 60, 10_000


class HasView(DeviceArray):
    """What the runtime knows of an `Array`, which lies above it."""

    _view: View


def views_among(things: Iterable[object]) -> list[View]:
    """Those of the `Array`s."""
    return [thing._view for thing in things if isinstance(thing, HasView)]  # noqa: SLF001


class _ArrayInterface:
    """Lets NumPy look at an address. It keeps `loan` alive for as long as NumPy needs it."""

    def __init__(
        self,
        address: int,
        itemsize: int,
        shape: Shape,
        strides: Shape,
        read_only: bool = True,
        loan: Loan | None = None,
    ) -> None:
        self.loan = loan
        self.__array_interface__ = {
            "version": 3,
            "data": (address or 64, read_only),
            "shape": shape,
            "strides": strides,
            "typestr": f"V{itemsize}",
        }


class View(HasView):
    #: Set once another library has asked for it, and lends the memory for as long as this view lives.
    exported: object = None
    #: Views of it that were taken lately, by their indices. A loop takes the same ones again.
    slices: dict[Hashable, View] = {}  # noqa: RUF012 - replaced before it is first filled
    _view = property(lambda self: self)

    def __init__(
        self,
        memory: Allocation,
        context: Context,
        device: Device,
        own_queue: Queue | None,
        address: int,
        dtype: np.dtype,
        shape: Shape,
        strides: Shape | None = None,
        read_only: bool = False,
    ) -> None:
        self.memory, self.context, self.device = memory, context, device
        self.own_queue = own_queue  # None: whichever is the device's default at the time
        self.layout = layout_of(dtype, shape, strides, address % WIDEST_ALIGNMENT, read_only, memory.kind)
        self.address, self.dtype, self.shape, self.read_only = address, dtype, shape, read_only
        self.strides, self.size, self.kind = self.layout.strides, self.layout.size, self.layout.kind
        #: What a launch passes for it, or None if a kernel cannot take it.
        self.values = self.layout.argument and (address, *self.layout.values)

    @property
    def misalignment(self) -> str:
        return f"a kernel needs aligned elements at whole strides, got strides {self.strides}"

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def queue(self) -> Queue:
        queue = self.own_queue
        if queue is None or commands_of(queue).closed:
            queue = self.device.default_queue
            if queue.context is not self.context:
                queue = self.own_queue = Queue(self.device, self.context)
        return queue

    @property
    def is_gone(self) -> bool:
        return self.memory.freed or self.context.closed

    def check_usable(self) -> None:
        state_of(self.context).scheduler.check_open()
        if self.memory.freed:
            raise InvalidStateError("this array's memory has been freed")

    def as_numpy(self, lend: bool = False) -> np.ndarray:
        """The same addresses as a NumPy array. For device memory, only its layout may be used."""
        layout = self.address, self.dtype.itemsize, self.shape, self.strides, self.read_only
        return np.asarray(_ArrayInterface(*layout, Loan(self.memory) if lend else None)).view(self.dtype)

    def at(
        self, address: int, dtype: np.dtype, shape: Shape, strides: Shape | None = None, frozen: bool = False
    ) -> View:
        """Another view of the same allocation."""
        self.check_usable()
        home = self.memory, self.context, self.device, self.own_queue
        return View(*home, address, dtype, shape, strides, self.read_only or frozen)

    def over(self, memory: Allocation) -> View:
        """The same addresses, with another record of who uses them."""
        layout = self.address, self.dtype, self.shape, self.strides, self.read_only
        return View(memory, self.context, self.device, self.own_queue, *layout)

    def with_layout_of(self, array: np.ndarray, frozen: bool = False) -> View:
        return self.at(address_of(array), array.dtype, array.shape, array.strides, frozen)

    def wait(self, writing: bool) -> None:
        """Until the host could read, or write, its memory."""
        self.memory.wait(state_of(self.context).scheduler, writing)

    def on_host(self) -> np.ndarray:
        """See `Array.host_view`."""
        self.check_usable()
        refuse_while_recording()
        if self.memory.kind == "device":
            raise InvalidValueError('the host cannot read device memory: use .numpy(), or usm="shared"')
        self.wait(writing=True)
        return self.as_numpy(lend=True)

    def may_overlap(self, other: View) -> bool:
        """Whether the ranges of addresses that they span meet."""
        if self.layout.is_contiguous and other.layout.is_contiguous:  # the usual case, with no need of NumPy
            end = min(self.address + self.nbytes, other.address + other.nbytes)
            return max(self.address, other.address) < end
        return np.may_share_memory(self.as_numpy(), other.as_numpy())

    def is_same_as(self, other: View) -> bool:
        return (
            self.address == other.address
            and self.as_numpy().__array_interface__ == other.as_numpy().__array_interface__
        )

    def shares_bytes(self, other: View) -> bool:
        """Closer than `may_overlap`: two columns of a matrix share none."""
        if self.memory is not other.memory and self.memory.allocator and other.memory.allocator:
            return False
        layouts = [(view.dtype.itemsize, view.shape, view.strides) for view in (self, other)]
        return _share_bytes(*layouts, other.address - self.address)

    def holds(self, host: np.ndarray) -> bool:
        """Whether NumPy's array lies in this allocation, and may have elements in common with this view."""
        return self.memory.kind != "device" and np.may_share_memory(host, self.as_numpy())

    def is_reached_by(self, queue: Queue) -> bool:
        return self.context is queue.context and (
            self.device is queue.device
            or self.memory.kind != "device"
            or _root(self.device) is _root(queue.device)
        )

    def __repr__(self) -> str:
        where = f"{self.memory.kind} memory of {self.device.name}"
        return f"<{'freed ' * self.is_gone}Array {self.shape} {self.dtype} in {where}>"


@functools.lru_cache(maxsize=1024)
def _share_bytes(first: tuple[int, Shape, Shape], second: tuple[int, Shape, Shape], distance: int) -> bool:
    """Each has an item size, a shape and strides. NumPy takes as long to tell as a small copy takes."""
    a = np.asarray(_ArrayInterface(_ANYWHERE, *first))
    b = np.asarray(_ArrayInterface(_ANYWHERE + distance, *second))
    return np.may_share_memory(a, b, max_work=_OVERLAP_WORK)  # type: ignore[arg-type]  # it takes any limit


def _root(device: Device) -> Device:
    above = device.parent or device.composite
    return _root(above) if above else device


AnyArray = TypeVar("AnyArray", bound=View | np.ndarray)


def viewed(array: AnyArray, change: Callable[[np.ndarray], np.ndarray]) -> AnyArray:
    """Apply one of NumPy's operations that make a view, and read no element, to its array or to ours."""
    return array.with_layout_of(change(array.as_numpy())) if isinstance(array, View) else change(array)  # type: ignore[return-value]


def view_over(memory: Allocation, queue: Queue, shape: Shape, dtype: np.dtype) -> View:
    own_queue = None if queue is queue.device._default_queue else queue  # noqa: SLF001
    return View(memory, queue.context, queue.device, own_queue, memory.address, dtype, shape)


def allocate(shape: Shape, dtype: np.dtype, usm: str, queue: Queue) -> View:
    return view_over(commands_of(queue).allocate(math.prod(shape) * dtype.itemsize, usm), queue, shape, dtype)


def default_queue(views: Sequence[View], queue: Queue | None) -> Queue:
    """The one given, or that of a `with` block, or the first view's, or the current device's."""
    return views[0].queue if queue is None and views and not entered_queues.get() else as_queue(queue)


def supported_dtype(dtype: np.dtype, queue: Queue | None) -> np.dtype:
    """For where the caller named no dtype: float64 becomes the widest float that the device has."""
    return table_dtype(dtype, as_queue(queue).device.has("fp64")) if dtype.char in "dD" else dtype


def queue_for(views: Sequence[View], queue: Queue | None) -> Queue:
    """`default_queue`, if it can use them all."""
    for view in views:
        view.check_usable()
    queue = default_queue(views, queue)
    for view in views:
        if not view.is_reached_by(queue):
            raise InvalidValueError(
                f"{view!r} belongs to another context or device than {queue}: move "
                "it with js.asarray(a, queue=...)"
            )
    return queue
