"""The memory through which launches report, kept for reuse so that a launch with nothing to say costs little.

A buffer is never in shared memory, which would migrate, and as a rule is in device memory. Its flag is one
word of host memory, which a kernel sets with a plain store when it first fails or prints. Only then is the
buffer read.
"""

import ctypes
import dataclasses
import functools
import threading

import numpy as np

from jitsycl.abi import driver
from jitsycl.abi.resources import Report
from jitsycl.errors import OutOfMemoryError

#: Allocating is slow, so buffers that have no log are made this many at a time.
_BATCH = 64


@dataclasses.dataclass(slots=True)
class Buffer:
    address: int
    flag: ctypes.c_int64
    flag_address: int
    #: Bytes at its start that must be zeroed before a launch uses it.
    dirty: int


class ReportBuffers:
    """Those of one device in one context."""

    def __init__(self, context: driver.Context, device: driver.Device) -> None:
        self._context, self._device = context, device
        #: A kernel that waits on a pipe while it runs is cancelled through its buffer.
        self.on_host = device.sees_host_memory_live()
        #: Without a log, and with one.
        self.idle: tuple[list[Buffer], list[Buffer]] = [], []
        self._allocations: list[tuple[int, str]] = []
        self._lock = threading.Lock()

    def _allocate(self, kind: str, nbytes: int) -> int:
        address = self._context.allocate(self._device, kind, nbytes)
        if not address:
            raise OutOfMemoryError(
                f"cannot allocate {nbytes} bytes of {kind} memory on {self._device.info.name}, "
                "which a kernel needs in order to fail or print"
            )
        self._allocations.append((address, kind))
        return address

    def _make_more(self, prints: bool) -> None:
        count, nbytes = 1 if prints else _BATCH, 8 * (Report.LOG + Report.LOG_WORDS * prints)
        start = self._allocate("host" if self.on_host else "device", count * nbytes)
        flags = self._allocate("host" if self._device.has("usm_host_allocations") else "shared", 8 * count)
        for n in range(count):
            flag = ctypes.c_int64.from_address(flags + 8 * n)
            self.idle[prints].append(Buffer(start + n * nbytes, flag, flags + 8 * n, nbytes))

    def take(self, prints: bool, queue: driver.Queue) -> Buffer:
        """One that is all zeros for the next command on `queue`."""
        idle = self.idle[prints]
        with self._lock:
            if not idle:
                self._make_more(prints)
            buffer = idle.pop()
        if buffer.dirty:
            if self.on_host:
                ctypes.memset(buffer.address, 0, buffer.dirty)
            else:
                queue.clear(buffer.address, buffer.dirty)
            buffer.flag.value = buffer.dirty = 0
        return buffer

    @functools.cached_property
    def _queue(self) -> driver.Queue:
        return self._context.queue(self._device)

    def read(self, buffer: Buffer, first: int, count: int) -> np.ndarray:
        """Some words of a buffer whose launch is over."""
        words, start = np.empty(count, np.int64), buffer.address + 8 * first
        if self.on_host:
            ctypes.memmove(words.ctypes.data, start, words.nbytes)
        else:
            self._queue.copy(words.ctypes.data, start, words.nbytes, ()).wait()
        return words

    def close(self) -> None:
        vars(self).pop("_queue", None)
        while self._allocations:
            self._context.free(*self._allocations.pop())
