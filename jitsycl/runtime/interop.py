"""Other libraries' arrays, seen as ours."""

from __future__ import annotations

import sys
from typing import Any

from jitsycl.lang import dtypes
from jitsycl.runtime import registry
from jitsycl.runtime.array import Array
from jitsycl.runtime.context import Context
from jitsycl.runtime.device import Device
from jitsycl.runtime.memory import Memory


def device_array(thing: Any) -> Array | None:
    """`thing` as an `Array` with no copy, if it is in the memory of a device that we drive."""
    if isinstance(thing, Array):
        return thing
    foreign = registry.sycl_driver().foreign_array(thing) if "dpctl" in sys.modules else None
    if foreign is None and (nvidia := registry.cuda_driver()) is not None:
        foreign = nvidia.foreign_array(thing)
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
