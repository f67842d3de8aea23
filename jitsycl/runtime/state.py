"""Everything that a context owns.

It is apart from `Context` so that it can be torn down when that is collected. Nothing in here
may refer to a `Context`, a `Queue` or an `Array`, or the context could never be collected.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from jitsycl.abi import driver
from jitsycl.errors import Error
from jitsycl.runtime import process
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.pool import Pool
from jitsycl.runtime.program_cache import ProgramCache
from jitsycl.runtime.report_buffers import ReportBuffers
from jitsycl.runtime.schedule import Schedule


class ContextState:
    def __init__(self, native: driver.Context, handler: Callable[[Error], object] | None) -> None:
        self.native = native
        self.schedule = Schedule(handler)
        self.schedule.housekeeping = self._tidy
        self.programs = ProgramCache(native)
        self._pools: dict[Hashable, Pool] = {}
        self._reports: dict[Hashable, ReportBuffers] = {}
        #: Storage of device globals and pipes, which goes when they do.
        self.storage: weakref.WeakKeyDictionary[Any, dict[Hashable, Any]] = weakref.WeakKeyDictionary()
        #: Copies of captured NumPy arrays, by their id and the device.
        self.tables: dict[Hashable, tuple[Any, Hashable, Memory]] = {}

    def pool(self, device: driver.Device) -> Pool:
        if (known := self._pools.get(device.key)) is not None:
            return known
        with self.schedule.lock:
            if device.key not in self._pools:
                self.schedule.check_open()
                self._pools[device.key] = Pool(self.native, device, self.schedule)
            return self._pools[device.key]

    def reports(self, device: driver.Device) -> ReportBuffers:
        known = self._reports.get(device.key)
        return known or self._reports.setdefault(device.key, ReportBuffers(self.native, device))

    def _tidy(self) -> None:
        for pool in list(self._pools.values()):
            pool.tidy()

    def close(self) -> None:
        schedule = self.schedule
        schedule.drain()  # first, so that host tasks still find the context open
        schedule.closed = True
        schedule.drain()
        with schedule.lock:
            self.storage.clear()
            self.tables.clear()
            self.programs.clear()
            for owners in (self._pools, self._reports):
                while owners:
                    owners.popitem()[1].close()
            schedule.housekeeping = None
            self.native.close()

    def abandon(self) -> None:
        """Close a context that has been collected, which can happen on any thread at any point."""
        if process.forked or self.schedule.closed:
            return

        def close() -> None:
            self.close()
            self.schedule.settle(None)

        inside_runtime = self.schedule.lock._is_owned()  # type: ignore[attr-defined]
        if inside_runtime or isinstance(threading.current_thread(), process.HelperThread):
            process.HelperThread(close)
        else:
            close()
