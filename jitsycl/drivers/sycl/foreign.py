"""`__sycl_usm_array_interface__`, in both directions: dpnp's arrays, dpctl's memory and ours."""

import functools
import operator
import sys
from collections.abc import Sequence
from typing import cast

import dpctl
import dpctl.memory
import numpy as np
from dpctl.utils import SequentialOrderManager
from numpy.lib.array_utils import byte_bounds

from jitsycl.abi import driver as abi
from jitsycl.drivers.sycl import capi, native
from jitsycl.drivers.sycl.device import SyclDevice
from jitsycl.drivers.sycl.queue import adopted_event
from jitsycl.errors import InvalidValueError

DLPACK_ONEAPI = 14
_DESCRIBING = "_pointer shape strides dtype sycl_queue flags.flags usm_data.__class__ usm_data.nbytes"
_identify_dpnp = operator.attrgetter(*(f"_array_obj.{name}" for name in _DESCRIBING.split()))


def libraries_queue(context: dpctl.SyclContext, device: dpctl.SyclDevice) -> dpctl.SyclQueue:
    """The one that dpnp uses unless it is told otherwise. It only combines arrays of equal queues."""
    return dpctl.get_device_cached_queue((context, device))


def queue_for(layout: np.ndarray, number: int) -> dpctl.SyclQueue:
    """That of the device with the memory of a DLPack array.

    The array's device `number` is only a hint, as libraries count differently: dpctl all devices, and
    others their GPUs alone.
    """
    devices = dpctl.get_devices()
    named = devices[number : number + 1] if number >= 0 else []
    for device in (*named, *devices):
        context = device.sycl_platform.default_context
        kind = capi.pointer_kind(layout.ctypes.data, context.addressof_ref())
        if kind is not None or not layout.size:
            # Host memory and empty arrays belong to no one device.
            owner = (
                native.pointer_device(layout.ctypes.data, context) if kind in ("device", "shared") else None
            )
            return libraries_queue(context, owner or device)
    raise InvalidValueError("this DLPack array is not in the default SYCL context of any device")


class QueueOrder(abi.Order):
    def __init__(self, queue: dpctl.SyclQueue, managed: bool = False) -> None:
        """dpnp's work is `managed`: dpctl's order manager knows it all. Others rely on their queue alone."""
        self._queue, self._managed = queue, managed
        self.key = queue

    def pending(self) -> Sequence[abi.Event]:
        events = list(SequentialOrderManager[self._queue].submitted_events)
        if self._queue.is_in_order or not self._managed:
            events.append(self._queue.submit_barrier())
        return list(map(adopted_event, events))

    def follow(self, event: abi.Event) -> None:
        # The barrier puts our work on the owner's queue, where its `wait()` will find it.
        barrier = self._queue.submit_barrier([event.to_dpctl()])
        SequentialOrderManager[self._queue].add_event_pair(barrier, barrier)


class UsmArray(QueueOrder, abi.Foreign):
    def __init__(self, driver: abi.Driver, owner: object) -> None:
        described = owner.__sycl_usm_array_interface__  # type: ignore[attr-defined]
        self.owner = owner
        self.dtype = np.dtype(described["typestr"])
        base, flag = described["data"]
        # dpnp and dpctl disagree on which way round that flag is, so ask the array if we can.
        flags = getattr(owner, "flags", None)
        self.read_only = not getattr(flags, "writable", True)
        if flags is None and not isinstance(owner, dpctl.memory._memory._Memory):  # noqa: SLF001
            self.read_only = bool(flag)
        self.address = base + described.get("offset", 0) * self.dtype.itemsize
        self.shape = tuple(described["shape"])
        strides = described.get("strides")
        self.strides = strides and tuple(stride * self.dtype.itemsize for stride in strides)
        queue = described["syclobj"]
        if not isinstance(queue, dpctl.SyclQueue):
            queue = dpctl.memory.as_usm_memory(owner).sycl_queue
        super().__init__(queue, type(owner).__module__.startswith("dpnp"))
        if type(owner).__name__ == "dpnp_array":
            self.identify = _identify_dpnp
        self.context = cast(abi.Context, driver.adopt(queue.sycl_context))
        self.device = device = SyclDevice(driver, queue.sycl_device)
        kind = capi.pointer_kind(base, queue.sycl_context.addressof_ref())
        if kind is None and 0 not in self.shape:
            raise InvalidValueError(
                f"this {type(owner).__name__} does not point to memory of its own context"
            )
        self.kind = kind or "device"
        if kind is not None:
            device.check_reach(queue.sycl_context, base)


class Described:
    """USM memory as dpctl and dpnp take it. `layout` has its addresses, and keeps it alive."""

    def __init__(self, queue: dpctl.SyclQueue, layout: np.ndarray, read_only: bool) -> None:
        self._layout, self._queue, self._read_only, size = layout, queue, read_only, layout.itemsize
        steps = [stride if n > 1 else 0 for n, stride in zip(layout.shape, layout.strides, strict=True)]
        if any(step % size for step in steps):
            raise BufferError(f"other libraries need strides of whole elements, got {layout.strides}")
        lowest = byte_bounds(layout)[0]
        self.__sycl_usm_array_interface__ = {
            "version": 1,
            "data": (lowest, read_only),
            "offset": (layout.ctypes.data - lowest) // size,
            "shape": layout.shape,
            "strides": None if layout.flags.c_contiguous else tuple(step // size for step in steps),
            "typestr": layout.dtype.str.replace("<", "|"),
            "syclobj": queue,
        }

    @functools.cached_property
    def __usm_ndarray__(self) -> object:
        """With this and `sycl_queue`, `dpnp.asarray` shares memory. Given only the interface, it copies."""
        if "dpnp" not in sys.modules:
            raise AttributeError("__usm_ndarray__ needs dpnp")
        layout, described = self._layout, self.__sycl_usm_array_interface__
        array_type = sys.modules["dpnp"].tensor.usm_ndarray
        if not layout.size:
            return array_type(layout.shape, layout.dtype, buffer_ctor_kwargs={"queue": self._queue})
        # It gets a twin to hold, since holding this object would make a cycle.
        memory = dpctl.memory.as_usm_memory(Described(self._queue, layout, self._read_only))
        array = array_type(layout.shape, layout.dtype, described["strides"], memory, described["offset"])
        array.flags["W"] = not self._read_only
        return array

    @property
    def sycl_queue(self) -> dpctl.SyclQueue:
        return self.__usm_ndarray__.sycl_queue if "dpnp" in sys.modules else self._queue  # type: ignore[attr-defined]
