"""Other libraries' arrays, seen as ours."""

import sys
from collections.abc import Callable, Hashable
from typing import Any

from jitsycl.abi import driver
from jitsycl.lang import dtypes
from jitsycl.runtime.devices import discovery
from jitsycl.runtime.devices.context import context_for, state_of
from jitsycl.runtime.devices.device import device_for
from jitsycl.runtime.interop import dlpack
from jitsycl.runtime.memory.allocator import Allocation, Block
from jitsycl.runtime.view import HasView, View

_MAX_KNOWN = 256
#: By an array's class, what identifies it among the `known`.
identifiers: dict[type, Callable[[Any], Hashable]] = {}
#: Views for arrays like those that have been launched on. Describing one takes longer than a launch.
#: They keep no memory alive, so whoever uses one must keep the array.
known: dict[Hashable, View] = {}


def _foreign(thing: object) -> driver.Foreign | None:
    drivers = [discovery.sycl_driver() if "dpctl" in sys.modules else None, discovery.cuda_driver()]
    for each in filter(None, drivers):
        if (foreign := each.foreign_array(thing)) is not None:
            return foreign
    where = tuple(thing.__dlpack_device__()) if hasattr(thing, "__dlpack_device__") else driver.DLPACK_CPU
    if where != driver.DLPACK_CPU:
        for each in dict.fromkeys(device.driver for device in discovery.listed()):
            if (foreign := each.dlpack_array(where, lambda: dlpack.imported(thing), thing)) is not None:
                return foreign
    return None


def view_of(thing: object) -> View | None:
    """`thing` with no copy, if it is in the memory of a device that we drive."""
    if isinstance(thing, HasView):
        return thing._view  # noqa: SLF001
    foreign = _foreign(thing)
    if foreign is None:
        return None
    device = device_for(foreign.device)
    default = device.context  # first, so that dpnp's default context is known as the device's
    context = default if state_of(default).native.key == foreign.context.key else context_for(foreign.context)
    memory = Allocation(Block(foreign.address, 0, foreign.kind), None, None)
    memory.share(foreign)
    layout = (
        dtypes.as_dtype(foreign.dtype),
        foreign.shape,
        tuple(foreign.strides) if foreign.strides else None,
    )
    return View(memory, context, device, None, foreign.address, *layout, foreign.read_only)


def remember(view: View) -> None:
    """After a launch on what `view_of` gave for another library's array."""
    memory, foreign = view.memory, next(iter(view.memory.foreign.values()), None)
    # Any other context must be free to be collected.
    if isinstance(foreign, driver.Foreign) and foreign.identify and view.context is view.device.context:
        owner, identify, twin = foreign.owner, foreign.identify, Allocation(memory.block, None, memory.stream)
        twin.share(foreign.order_of_its_like())
        if len(known) >= _MAX_KNOWN:
            known.clear()
        known[identify(owner)] = view.over(twin)
        identifiers[type(owner)] = identify
