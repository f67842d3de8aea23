"""dpnp arrays, and anything else with `__sycl_usm_array_interface__`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dpctl
import dpctl.memory
import numpy as np
from dpctl.utils import SequentialOrderManager

from jitsycl.abi import driver as abi
from jitsycl.drivers.sycl import capi
from jitsycl.errors import InvalidValueError

DLPACK_ONEAPI = 14


class UsmArray(abi.Foreign):
    def __init__(self, driver: Any, owner: Any) -> None:
        described = owner.__sycl_usm_array_interface__
        self._driver, self._owner = driver, owner
        self.dtype = np.dtype(described["typestr"])
        base, writable_flag = described["data"]
        # dpnp and dpctl disagree on which way round that flag is, so ask the array if we can.
        flags = getattr(owner, "flags", None)
        self.read_only = not getattr(flags, "writable", True)
        if flags is None and not isinstance(owner, dpctl.memory._memory._Memory):
            self.read_only = bool(writable_flag)
        self.address = base + described.get("offset", 0) * self.dtype.itemsize
        self.shape = tuple(described["shape"])
        strides = described.get("strides")
        self.strides = strides and tuple(stride * self.dtype.itemsize for stride in strides)
        queue = described["syclobj"]
        self._queue = (
            queue if isinstance(queue, dpctl.SyclQueue) else dpctl.memory.as_usm_memory(owner).sycl_queue
        )
        self.context, self.device = (
            driver.adopt(self._queue.sycl_context),
            driver.adopt(self._queue.sycl_device),
        )
        kind = capi.POINTER_KINDS[capi.pointer_kind(base, self._queue.sycl_context.addressof_ref())]
        if kind is None and 0 not in self.shape:
            raise InvalidValueError(
                f"this {type(owner).__name__} does not point to memory of its own context"
            )
        self.kind = kind or "device"
        #: dpnp orders its work through dpctl's manager. Others rely on their queue alone.
        self._managed = type(owner).__module__.startswith("dpnp")

    def pending(self) -> Sequence[abi.Event]:
        events = list(SequentialOrderManager[self._queue].submitted_events)
        if self._queue.is_in_order or not self._managed:
            events.append(self._queue.submit_barrier())
        return [self._driver.adopt(event) for event in events]

    def follow(self, event: abi.Event) -> None:
        # The barrier puts our work on the owner's queue, where its `wait()` will find it.
        barrier = self._queue.submit_barrier([event.to_dpctl()])
        SequentialOrderManager[self._queue].add_event_pair(barrier, barrier)


def usm_array(driver: Any, array: Any) -> UsmArray | None:
    if hasattr(array, "__sycl_usm_array_interface__"):
        return UsmArray(driver, array)
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == DLPACK_ONEAPI:
        import dpnp  # numba-dpex depends on it

        return UsmArray(driver, dpnp.from_dlpack(array))
    return None
