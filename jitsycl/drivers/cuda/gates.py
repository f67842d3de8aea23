"""Lets another library's stream wait for a kernel that suspends, whose last launch has yet to be made.

Their stream waits at a gate, which the host opens. A context's streams share a few hardware queues, so that
wait could hold up the very launches that would end it. For as long as a gate is closed, those go through a
second context. Nothing else needs one.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.drivers.cuda.calls import checked
from jitsycl.drivers.cuda.program import CudaProgram
from jitsycl.drivers.cuda.queue import CudaQueue

#: Keeps a gate from closing between the choice of a context and the command.
_lock = threading.Lock()


class _Bypass:
    """The second context, which stands in for the device to its queues and programs."""

    def __init__(self, device: Any) -> None:
        self.info = device.info
        self._handle = checked(cu.cuCtxCreate(None, 0, device.native_handle()))
        self.spare_events: tuple[list[Any], list[Any]] = [], []
        self.queues = CudaQueue(self), CudaQueue(self, profiling=True)
        self._programs: weakref.WeakKeyDictionary[CudaProgram, CudaProgram] = weakref.WeakKeyDictionary()

    def enter(self) -> None:
        cu.cuCtxSetCurrent(self._handle)

    def release_later(self, release: Any, handle: Any) -> None:
        """Nothing here waits for long, so later can be now."""
        if not sys.is_finalizing():
            release(handle)

    def twin(self, program: CudaProgram) -> CudaProgram:
        if program not in self._programs:
            self.enter()
            self._programs[program] = CudaProgram(self, program.image)
        return self._programs[program]


_bypass = functools.cache(_Bypass)


@contextlib.contextmanager
def closed_gate(orders: Sequence[abi.Order], device: Any) -> Iterator[bool]:
    with _lock:
        _bypass(device)
        queue = CudaQueue(device)
        address = int(checked(cu.cuMemHostAlloc(4, cu.CU_MEMHOSTALLOC_DEVICEMAP)))
        flag = ctypes.c_uint32.from_address(address)
        flag.value = 0
        device.gates.add(address)
    try:
        checked(cu.cuStreamWaitValue32(queue.native_handle(), address, 1, 0))
        passed = queue.marker(())
        for order in orders:
            order.follow(passed)
        yield True
    finally:
        flag.value = 1
        device.gates.remove(address)
        device.release_later(cu.cuMemFreeHost, address)


class UngatedQueue(abi.Queue):
    """An ordinary queue, but while a gate is closed."""

    def __init__(self, device: Any, profiling: bool) -> None:
        self._device, self._profiling, self._own = device, profiling, CudaQueue(device, profiling)
        self._last: tuple[CudaQueue, abi.Event] | None = None

    def _issue(self, method: str, *args: Any, after: Sequence[Any]) -> abi.Event:
        with _lock:
            queue = self._own
            if self._device.gates:
                bypass = _bypass(self._device)
                queue = bypass.queues[self._profiling]
                args = tuple(bypass.twin(arg) if isinstance(arg, CudaProgram) else arg for arg in args)
            if self._last is not None and self._last[0] is not queue:
                after = [*after, self._last[1]]
            self._last = queue, getattr(queue, method)(*args, after)
            return self._last[1]

    def launch(self, program: Any, global_size: Any, local_size: Any, words: Any, after: Any) -> abi.Event:
        return self._issue("launch", program, global_size, local_size, words, after=after)

    def copy(self, destination: int, source: int, nbytes: int, after: Sequence[Any]) -> abi.Event:
        return self._issue("copy", destination, source, nbytes, after=after)

    def fill(self, address: int, pattern: bytes, count: int, after: Sequence[Any]) -> abi.Event:
        return self._issue("fill", address, pattern, count, after=after)

    def marker(self, after: Sequence[Any]) -> abi.Event:
        return self._issue("marker", after=after)
