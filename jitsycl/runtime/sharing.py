"""Our arrays, seen as other libraries'.

Memory that has been handed out is from then on treated like theirs: each use of ours is ordered
with their queue or stream, both ways.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from jitsycl.abi.driver import DLPACK_CPU, Event, Order
from jitsycl.runtime import dlpack
from jitsycl.runtime.queue import refuse_while_recording

if TYPE_CHECKING:
    from jitsycl.runtime.array import Array


PROTOCOLS = "__sycl_usm_array_interface__", "__usm_ndarray__", "sycl_queue", "__cuda_array_interface__"


class _Orders(Order):
    """Those of all who share a piece of memory, by their keys."""

    def __init__(self, first: Order | None) -> None:
        self.known: dict[Hashable, Order] = {} if first is None else {first.key: first}

    def pending(self) -> list[Event]:
        return [event for order in list(self.known.values()) for event in order.pending()]

    def follow(self, event: Event) -> None:
        for order in list(self.known.values()):
            order.follow(event)


def _hand_out(array: Array, stream: Any = None) -> None:
    array._check_usable()
    refuse_while_recording()
    array._wait(writing=True)
    memory, state = array._memory, array.context._state
    if (order := state.native.order(memory.device, stream)) is not None:
        with state.schedule.lock:
            orders = memory.foreign if isinstance(memory.foreign, _Orders) else _Orders(memory.foreign)
            orders.known.setdefault(order.key, order)
            memory.foreign, memory.lane = orders, None


def _layout(array: Array) -> np.ndarray[Any, Any]:
    return array._as_numpy(owner=array._memory.lend())


def protocol(array: Array, name: str) -> Any:
    """The attribute by which a library takes arrays of this back end."""
    native = array.context._state.native
    if name not in native.protocols or array.dtype.names or array._memory.freed or array.context.closed:
        raise AttributeError(f"{array!r} has no {name}")
    _hand_out(array)
    if array._described is None:  # these protocols never tell us that the consumer is done
        array._described = native.describe(array.device._native, _layout(array), array.read_only)
    return getattr(array._described, name)


def dlpack_device(array: Array) -> tuple[int, int]:
    return array.context._state.native.dlpack_device(array.device._native, array.usm)


def to_dlpack(array: Array, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    if dl_device is not None and tuple(dl_device) == DLPACK_CPU:
        if array.usm == "device" and copy is False:
            raise BufferError('the host cannot read device memory without a copy: allocate usm="shared"')
        host = array.numpy() if copy or array.usm == "device" else array.host_view()
        return host.__dlpack__(max_version=max_version)
    device = dlpack_device(array)
    if dl_device is not None and tuple(dl_device) != device:
        raise BufferError(f"this array is on DLPack device {device}, and cannot be exported to {dl_device}")
    array = array.copy() if copy else array
    _hand_out(array, stream)
    return dlpack.capsule_of(_layout(array), device, max_version)
