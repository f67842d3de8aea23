"""Keeps NumPy's arrays and their copies on the device in step, for the length of one call.

A copy is made when an array is first used. The host's side is brought up to date only before code that may
look at it, and at the end.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang.dtypes import Shape, is_native
from jitsycl.runtime.contexts.recording import current_recording, refuse_while_recording
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.memory.allocator import Allocation
from jitsycl.runtime.memory.host import BYTE, address_of, bytes_at
from jitsycl.runtime.memory.layout import WIDEST_ALIGNMENT
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, allocate, view_over

#: An array is copied with its gaps if that is at most this much more. Its views then need no copy.
_SPARE_FACTOR, _SPARE_BYTES = 4, 1 << 16
#: Each of these holds on to device memory.
_MAX_STALE = 32
#: The address on the host, the dtype, the shape and the strides.
_Layout = tuple[int, np.dtype, Shape, Shape]


def _layout(array: np.ndarray) -> _Layout:
    return address_of(array), array.dtype, array.shape, array.strides


def _owner(array: np.ndarray) -> np.ndarray:
    found, base = array, array.base
    while base is not None:
        found, base = base if isinstance(base, np.ndarray) else found, getattr(base, "base", None)
    return found


def _fits_a_kernel(array: np.ndarray) -> bool:
    is_whole = not any(stride % array.itemsize for stride in array.strides)
    return is_native(array.dtype) and array.flags.aligned and is_whole


class _Mirror:
    """A range of the host's addresses, or else one array that is packed on the device."""

    def __init__(self, host: np.ndarray, bounds: tuple[int, int], device: View, is_packed: bool) -> None:
        owner = _owner(host)
        self.owner: Callable[[], np.ndarray | None] = (
            weakref.ref(owner) if owner.flags.owndata else lambda: owner
        )
        (self.low, self.high), self.is_packed = bounds, is_packed
        self.address, self._queue = device.address, device.queue
        self.memory = weakref.ref(device.memory)
        #: Unless this is set, the mirror ends when no array on the device needs it.
        self.held: Allocation | None = device.memory
        self.is_stale = self.is_result = False
        #: The arrays in it that the function has met, and whether it may write to each.
        self.layouts: dict[_Layout, bool] = {}

    def on_host(self, layout: _Layout, read_only: bool = False) -> np.ndarray:
        address, dtype, shape, strides = layout
        described = {"version": 3, "data": (address, read_only), "shape": shape, "strides": strides}
        interface = described | {"typestr": f"V{dtype.itemsize}"}
        return np.asarray(SimpleNamespace(__array_interface__=interface, base=self.owner())).view(dtype)

    def on_device(self, layout: _Layout, read_only: bool = False) -> View:
        address, dtype, shape, strides = layout
        whole = view_over(self.memory(), self._queue, (0,), BYTE)  # type: ignore[arg-type]
        if self.is_packed:
            return whole.at(self.address, dtype.newbyteorder("="), shape, None, read_only)
        return whole.at(self.address + address - self.low, dtype, shape, strides, read_only)

    def holds(self, array: np.ndarray, low: int, high: int) -> bool:
        if self.is_packed:
            return _layout(array) in self.layouts
        return self.low <= low and high <= self.high and is_native(array.dtype)

    def meets(self, array: np.ndarray) -> bool:
        return any(np.shares_memory(array, self.on_host(layout)) for layout in self.layouts)

    def upload(self) -> None:
        span = self.low, BYTE, (self.high - self.low,), (1,)
        if self.is_packed:
            (layout,) = self.layouts
            copies.memcpy(self.on_device(layout), self.on_host(layout))
        else:
            copies.memcpy(self.on_device(span), bytes_at(self.low, self.high - self.low))

    def download(self) -> None:
        """Not the gaps, which may belong to another thread or another mirror."""
        for layout in (layout for layout, is_writable in self.layouts.items() if is_writable):
            host, device = self.on_host(layout), self.on_device(layout)
            if host.flags.c_contiguous:
                copies.memcpy(host, device)
            else:
                host[...] = copies.to_host(device)


class Mirrors:
    def __init__(self, arguments: list[np.ndarray]) -> None:
        self._arguments = arguments
        self.all: list[_Mirror] = []
        #: Whether the host is behind in any.
        self.are_stale = False

    def _alive(self) -> list[tuple[_Mirror, object]]:
        """Each with what keeps both of its sides alive."""
        pairs = [(mirror, (mirror.owner(), mirror.memory())) for mirror in self.all]
        alive = [(mirror, sides) for mirror, sides in pairs if sides[0] is not None and sides[1] is not None]
        self.all = [mirror for mirror, _ in alive]
        return alive  # type: ignore[return-value]

    def _span(self, array: np.ndarray) -> tuple[tuple[int, int], bool]:
        """What to copy with it, so that its relatives share its memory on the device too."""
        related = [array]
        for member in related:
            known = set(map(id, related))
            related += [a for a in self._arguments if id(a) not in known and np.shares_memory(a, member)]
        bounds, owner = [byte_bounds(each) for each in related], _owner(array)
        if owner.nbytes <= max(_SPARE_BYTES, 1.5 * array.nbytes) and owner.flags.forc:
            if not any(mirror.owner() is owner for mirror in self.all):
                bounds.append(byte_bounds(owner))
        low, high = min(start for start, _ in bounds), max(end for _, end in bounds)
        is_dense = high - low <= max(_SPARE_BYTES, _SPARE_FACTOR * array.nbytes)
        has_relatives = any(_layout(each) != _layout(array) for each in related)
        if is_native(array.dtype) and (has_relatives or (is_dense and _fits_a_kernel(array))):
            return (low, high), False
        return bounds[0], True

    def _new(self, array: np.ndarray, queue: Queue) -> _Mirror:
        (low, high), is_packed = self._span(array)
        lead = 0 if is_packed else low % WIDEST_ALIGNMENT  # so that each view is as aligned as on the host
        whole = allocate((array.nbytes if is_packed else lead + high - low,), BYTE, "device", queue)
        mirror = _Mirror(array, (low, high), whole.at(whole.address + lead, BYTE, (0,)), is_packed)
        mirror.layouts[_layout(array)] = False
        mirror.upload()
        self.all.append(mirror)
        return mirror

    def view_of(self, array: np.ndarray, queue: Queue) -> View:
        if current_recording.get() is not None:
            raise InvalidTypeError("a js.Graph takes device arrays and numbers, got a NumPy array")
        if not array.size:
            return allocate(array.shape, array.dtype.newbyteorder("="), "device", queue)
        (low, high), alive = byte_bounds(array), self._alive()
        near = [mirror for mirror, _ in alive if mirror.low < high and low < mirror.high]
        holding = [mirror for mirror in near if mirror.holds(array, low, high)]
        if len(near) > 1 or not holding:
            sharing = [mirror for mirror in near if mirror.meets(array)]
            if sharing and (len(sharing) > 1 or sharing[0] not in holding):
                raise InvalidValueError(
                    f"a NumPy array of shape {array.shape} shares only part of its memory with one that is "
                    "already on the device. Pass the whole array, and take both views inside the function."
                )
            holding = sharing or holding
        mirror, layout = holding[0] if holding else self._new(array, queue), _layout(array)
        mirror.layouts[layout] = mirror.layouts.get(layout, False) or array.flags.writeable
        return mirror.on_device(layout, not array.flags.writeable)

    def _of(self, view: View) -> _Mirror | None:
        return next((mirror for mirror in self.all if mirror.memory() is view.memory), None)

    def has(self, array: np.ndarray) -> bool:
        """Whether `refresh` would reach it."""
        low, high = byte_bounds(array)
        return any(mirror.low <= low and high <= mirror.high for mirror, _ in self._alive())

    def is_of_the_host(self, view: View) -> bool:
        """Whether it is a view of an array that came from there."""
        return (mirror := self._of(view)) is not None and not mirror.is_result

    def changed(self, view: View) -> None:
        if (mirror := self._of(view)) is not None:
            mirror.is_stale, mirror.held, self.are_stale = True, view.memory, True

    @property
    def are_many_stale(self) -> bool:
        return self.are_stale and sum(mirror.is_stale for mirror, _ in self._alive()) > _MAX_STALE

    def host_array(self, view: View, is_lasting: bool) -> np.ndarray | None:
        """One that stands for it, and has its elements after `write_back`. None if it has to be a copy.

        Unless `is_lasting`, a small part of a large result is not worth that.
        """
        refuse_while_recording()
        if not view.size or view.memory.allocator is None:
            return None
        alive, (low, high) = self._alive(), byte_bounds(view.as_numpy())
        if (mirror := self._of(view)) is None:
            return self._for_result(view, view.memory.block.nbytes if is_lasting else high - low)
        shift = mirror.low - mirror.address
        if mirror.is_packed or low + shift < mirror.low or mirror.high < high + shift:
            return None
        array = mirror.on_host((view.address + shift, view.dtype, view.shape, view.strides), view.read_only)
        del alive
        return array

    def _for_result(self, view: View, extent: int) -> np.ndarray | None:
        """All of its allocation goes along, so that its views are views on the host too."""
        block = view.memory.block
        is_whole = view.layout.is_contiguous and view.address == block.address and not view.read_only
        if is_whole and block.nbytes - view.nbytes < max(256, block.nbytes // 16):
            host, device = np.empty(view.shape, view.dtype), view
        elif block.nbytes <= max(_SPARE_BYTES, _SPARE_FACTOR * extent):
            host, device = np.empty(block.nbytes, BYTE), view.at(block.address, BYTE, (block.nbytes,))
        else:
            return None
        mirror = _Mirror(host, byte_bounds(host), device, False)
        mirror.layouts[_layout(host)] = mirror.is_result = True
        self.all.append(mirror)
        self.changed(view)
        return host if device is view else self.host_array(view, False)

    def write_back(self) -> None:
        """All that was recorded must have been launched."""
        for mirror, _sides in self._alive() if self.are_stale else ():
            if mirror.is_stale:
                mirror.download()
                mirror.is_stale, mirror.held = False, None if mirror.is_result else mirror.held
        self.are_stale = False

    def refresh(self, arrays: Iterable[np.ndarray] | None) -> None:
        """After the host may have written to these, or with None to any."""
        bounds = None if arrays is None else [byte_bounds(a) for a in arrays if a.flags.writeable]
        for mirror, _sides in self._alive():
            if bounds is None or any(mirror.low < high and low < mirror.high for low, high in bounds):
                mirror.upload()
