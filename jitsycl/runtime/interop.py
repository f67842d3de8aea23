"""Other libraries' arrays, seen as ours."""

from __future__ import annotations

import sys
from typing import Any

from jitsycl.abi import driver
from jitsycl.lang import dtypes
from jitsycl.runtime import dlpack, registry
from jitsycl.runtime.array import Array
from jitsycl.runtime.context import Context
from jitsycl.runtime.device import Device
from jitsycl.runtime.memory import Memory


def _foreign(thing: Any) -> driver.Foreign | None:
    drivers = [registry.sycl_driver() if "dpctl" in sys.modules else None, registry.cuda_driver()]
    for each in filter(None, drivers):
        if (foreign := each.foreign_array(thing)) is not None:
            return foreign
    where = tuple(thing.__dlpack_device__()) if hasattr(thing, "__dlpack_device__") else driver.DLPACK_CPU
    if where != driver.DLPACK_CPU:
        for each in dict.fromkeys(device._native.driver for device in registry.devices()):
            if (foreign := each.dlpack_array(where, lambda: dlpack.imported(thing), thing)) is not None:
                return foreign
    return None


def device_array(thing: Any) -> Array | None:
    """`thing` as an `Array` with no copy, if it is in the memory of a device that we drive."""
    if isinstance(thing, Array):
        return thing
    foreign = _foreign(thing)
    if foreign is None:
        return None
    device = Device._wrap(foreign.device)
    default = device.context  # first, so that dpnp's default context is known as the device's
    context = default if default._state.native.key == foreign.context.key else Context._wrap(foreign.context)
    memory = Memory(foreign.address, foreign.kind, device._native, foreign=foreign)
    dtype = dtypes.as_dtype(foreign.dtype)
    return Array(
        memory,
        context,
        device,
        None,
        foreign.address,
        dtype,
        foreign.shape,
        tuple(foreign.strides) if foreign.strides else None,
        foreign.read_only,
    )
