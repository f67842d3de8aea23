"""Everything that a context owns.

It is apart from `Context` so that it can be torn down when that is collected. Nothing in here
may refer to a `Context`, a `Queue` or an `Array`, or the context could never be collected.
"""

from __future__ import annotations

import dataclasses
import threading
import weakref
from collections.abc import Hashable

import numpy as np

from jitsycl.abi import driver
from jitsycl.abi.resources import GlobalSpec, PipeSpec
from jitsycl.runtime import process
from jitsycl.runtime.cache.programs import ProgramCache
from jitsycl.runtime.memory.allocator import Allocation, Allocator
from jitsycl.runtime.memory.report_buffers import ReportBuffers
from jitsycl.runtime.memory.ring import Ring
from jitsycl.runtime.scheduling.scheduler import ErrorHandler, Scheduler


@dataclasses.dataclass
class GlobalStorage:
    """That of a device global on one device."""

    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    memory: Allocation | None = None
    program: str | None = None  # the digest of the one that may use it, with `image_scope`


context_states: weakref.WeakSet[ContextState] = weakref.WeakSet()


class ContextState:
    def __init__(self, native: driver.Context, handler: ErrorHandler | None) -> None:
        self.native = native
        self.scheduler = Scheduler(handler)
        self.scheduler.housekeeping = self._tidy
        self.programs = ProgramCache(native)
        self._allocators: dict[Hashable, Allocator] = {}
        self._reports: dict[Hashable, ReportBuffers] = {}
        #: These go when their device globals and pipes do. A global has storage on each device.
        self.globals = weakref.WeakKeyDictionary[GlobalSpec, dict[Hashable, GlobalStorage]]()
        self.rings = weakref.WeakKeyDictionary[PipeSpec, Ring]()
        #: Copies of captured NumPy arrays, with their contents, by their id and the device.
        self.tables: dict[Hashable, tuple[weakref.ref[np.ndarray], bytes, Allocation]] = {}
        context_states.add(self)

    def allocator(self, device: driver.Device, is_scratch: bool = False) -> Allocator:
        """Scratch is what algorithms keep from call to call, which is not the user's to count or free."""
        key = (device.key, "scratch") if is_scratch else device.key
        if (known := self._allocators.get(key)) is not None:
            return known
        with self.scheduler.lock:
            self.scheduler.check_open()
            return self._allocators.setdefault(key, Allocator(self.native, device, self.scheduler))

    def reports(self, device: driver.Device) -> ReportBuffers:
        known = self._reports.get(device.key)
        return known or self._reports.setdefault(device.key, ReportBuffers(self.native, device))

    def _tidy(self) -> None:
        for allocator in list(self._allocators.values()):
            allocator.tidy()

    def close(self) -> None:
        scheduler = self.scheduler
        scheduler.drain()  # first, so that host tasks still find the context open
        scheduler.closed = True
        scheduler.drain()
        with scheduler.lock:
            for cache in (self.globals, self.rings, self.tables, self.programs):
                cache.clear()
            for owners in (self._allocators, self._reports):
                while owners:
                    owners.popitem()[1].close()
            scheduler.housekeeping = None
            self.native.close()

    def abandon(self) -> None:
        """Close a context that has been collected, which can happen on any thread at any point."""
        if process.forked or self.scheduler.closed:
            return

        def close() -> None:
            self.close()
            self.scheduler.shut_down(None)

        inside_runtime = self.scheduler.lock._is_owned()  # type: ignore[attr-defined]  # noqa: SLF001
        if inside_runtime or isinstance(threading.current_thread(), process.HelperThread):
            process.HelperThread(close)
        else:
            close()
