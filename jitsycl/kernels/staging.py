"""Takes NumPy arguments to the device, and brings back what the kernel wrote."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitsycl.abi.resources import GlobalSpec
from jitsycl.runtime import transfer
from jitsycl.runtime.array import Array, address_of
from jitsycl.runtime.queue import Queue
from jitsycl.runtime.storage import allocate, array_over

Host = np.ndarray[Any, Any]
_BYTE = np.dtype("u1")
_ALIGNMENT = 16


def _overlaps_itself(array: Host) -> bool:
    """True also for some interleavings that do not, which only costs a larger copy."""
    reach = array.itemsize
    for stride, size in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def _groups(arrays: list[Host]) -> list[list[int]]:
    """Indices of the arrays, gathered where they share memory."""
    groups: list[list[int]] = []
    for index, array in enumerate(arrays):
        touching = [
            group for group in groups if any(np.shares_memory(array, arrays[other]) for other in group)
        ]
        groups = [group for group in groups if group not in touching]
        groups.append([index, *(other for group in touching for other in group)])
    return groups


def shared_globals(resources: Iterable[Any], queue: Queue) -> list[Array]:
    """The storage of those device globals of which NumPy can have a view."""
    shared: list[Any] = [r for r in resources if isinstance(r, GlobalSpec) and r.region == "shared"]
    return [array_over(each._storage(queue).memory, queue, each.shape, each.dtype) for each in shared]


class Staging:
    """Views that share memory on the host share it on the device too. Others are packed.

    `reached` are the arrays that the kernel uses where they are. A NumPy view of one of them is not
    copied, as copying it back would undo what the kernel wrote through the array.
    """

    def __init__(self, queue: Queue, hosts: list[Host], reached: list[Array]) -> None:
        self._queue, self._hosts = queue, hosts
        #: Each array's twin on the device, and the copies that fill them.
        self.arrays: dict[int, Array] = {}
        self._uploads: list[tuple[Array, Host]] = []
        self._in_place: set[int] = set()
        for group in _groups(hosts):
            first = hosts[group[0]]
            if owners := self.viewed(reached, group):
                self.arrays.update({index: owners[0]._with_layout_of(hosts[index]) for index in group})
                self._in_place.update(group)
            elif len(group) == 1 and not (first.size and first.flags.writeable and _overlaps_itself(first)):
                self.arrays[group[0]] = allocate(first.shape, first.dtype.newbyteorder("="), "device", queue)
                self._uploads.append((self.arrays[group[0]], first))
            else:
                self._mirror(group)

    def viewed(self, arrays: list[Array], group: list[int] | None = None) -> list[Array]:
        """Those of `arrays` whose memory a host array, or one of `group`, lies in."""
        hosts = self._hosts if group is None else [self._hosts[index] for index in group]
        return [array for array in arrays if any(transfer.is_view_of(host, array) for host in hosts)]

    def _mirror(self, group: list[int]) -> None:
        bounds = [byte_bounds(self._hosts[index]) for index in group]
        low, high = min(start for start, _ in bounds), max(end for _, end in bounds)
        lead = low % _ALIGNMENT  # so that each view is as aligned as it is on the host
        span = allocate((lead + high - low,), _BYTE, "device", self._queue)[lead:]
        self._uploads.append(
            (span, np.frombuffer(memoryview((ctypes.c_char * (high - low)).from_address(low)), _BYTE))
        )
        for index in group:
            host = self._hosts[index]
            self.arrays[index] = span._like(
                span._address + address_of(host) - low, host.dtype, host.shape, host.strides
            )

    def upload(self) -> None:
        for array, host in self._uploads:
            packed = np.asarray(host, array.dtype, order="C") if not self._queue._schedule.active else host
            event = transfer.memcpy_async(array, packed, queue=self._queue)
            event._keep = event._keep, self._hosts  # a span does not own its memory

    def download(self, index: int) -> None:
        if index in self._in_place:
            return
        host, array = self._hosts[index], self.arrays[index]
        if _overlaps_itself(host):
            host[...] = array.numpy()
        else:
            transfer.memcpy(host, array, queue=self._queue)
