"""Devices."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from jitsycl.abi import driver
from jitsycl.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from jitsycl.runtime import capabilities, partition, process

if TYPE_CHECKING:
    from jitsycl.runtime.context import Context
    from jitsycl.runtime.pool import Pool
    from jitsycl.runtime.queue import Queue

#: How long the host's clock stands in for the device's before the two are compared again.
_CLOCK_REFRESH_NS = 200 * 10**9

_known: weakref.WeakValueDictionary[Hashable, Device] = weakref.WeakValueDictionary()
_lock = threading.RLock()


class Device(process.Local):
    """A CPU, a GPU or a part of one. Get them from `js.devices()`."""

    def __init__(self, native: driver.Device) -> None:
        self._native = native
        self._card: int | None = None
        self._aspects: dict[str, bool] = {}
        self._context: Context | None = None
        self._default_queue: Queue | None = None
        self._saved_queue: Queue | None = None
        self._queues: weakref.WeakSet[Queue] = weakref.WeakSet()
        self._clock_base: tuple[int, int] | None = None

    @classmethod
    def _wrap(cls, native: driver.Device) -> Device:
        with _lock:
            return _known.get(native.key) or _known.setdefault(native.key, cls(native))

    @classmethod
    def from_dpctl(cls, device: Any) -> Device:
        from jitsycl.runtime import registry

        return cls._wrap(registry.adopt(device, driver.Device, "dpctl.SyclDevice"))

    @classmethod
    def from_native_handle(cls, handle: int) -> Device:
        """From a `cl_device_id` or a `ze_device_handle_t`."""
        from jitsycl.runtime import registry

        return cls.from_dpctl(registry.sycl_driver().from_native("device", handle))

    def to_dpctl(self) -> Any:
        return self._native.to_dpctl()

    @property
    def native_handle(self) -> int:
        """The `cl_device_id` or `ze_device_handle_t`."""
        return self._native.native_handle()

    @property
    def info(self) -> driver.DeviceInfo:
        return self._native.info

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def platform(self) -> driver.Platform:
        return self.info.platform

    @property
    def backend(self) -> str:
        return self.info.backend

    @property
    def id(self) -> int | None:
        """Its index in `js.devices()`, or None for a sub-device or one that is filtered out."""
        from jitsycl.runtime import registry

        listed = registry.devices()
        return listed.index(self) if self in listed else None

    @property
    def card(self) -> int | None:
        """The number of its hardware, which is the same through every back end and for its sub-devices.

        A tile that is listed as a device counts as a card, so the composite of such tiles has None.
        """
        from jitsycl.runtime import registry

        registry.devices()  # which numbers them
        parent = self.parent if self._card is None else None
        return parent.card if parent else self._card

    @property
    def total_memory(self) -> int:
        return self.info.global_mem_size

    @property
    def free_memory(self) -> int | None:
        return self._native.free_memory()

    def has(self, aspect: str) -> bool:
        if aspect not in self._aspects:
            answer = self._native.has(aspect) if isinstance(aspect, str) else None
            if answer is None and aspect not in capabilities.ASPECTS:
                raise InvalidValueError(f"there is no aspect {aspect!r}: expected a SYCL name such as 'fp64'")
            self._aspects[aspect] = bool(answer)
        return self._aspects[aspect]

    def require(self, *aspects: str) -> None:
        missing = [aspect for aspect in aspects if not self.has(aspect)]
        if missing:
            raise UnsupportedError(f"{self.name} lacks {', '.join(missing)}")

    @property
    def aspects(self) -> list[str]:
        return sorted(filter(self.has, capabilities.ASPECTS))

    def has_extension(self, name: str) -> bool | None:
        return None if self.info.extensions is None else name in self.info.extensions

    def can_compile(self, language: str) -> bool:
        """Whether its driver builds "spirv", "opencl", "ptx" or "sycl"."""
        if language not in ("spirv", "opencl", "ptx", "sycl"):
            raise InvalidValueError(f"expected 'spirv', 'opencl', 'ptx' or 'sycl', got {language!r}")
        return language in self.info.languages

    def progress_guarantee(self, threads: str, within: str = "root_group") -> str:
        """How far "work_item", "sub_group" or "work_group" threads may rely on each other to advance."""
        return capabilities.progress_guarantee(self.info, threads, within)

    def supports_progress(self, guarantee: str, threads: str, within: str = "root_group") -> bool:
        if guarantee not in capabilities.GUARANTEES:
            raise InvalidValueError(f"expected one of {capabilities.GUARANTEES}, got {guarantee!r}")
        rank = capabilities.GUARANTEES.index
        return rank(guarantee) >= rank(self.progress_guarantee(threads, within))

    def time_ns(self) -> int:
        """The device's clock."""
        now, base = time.monotonic_ns(), self._clock_base
        if base is None or now - base[1] > _CLOCK_REFRESH_NS:
            on_device = self._native.time()
            if on_device is None:
                raise UnsupportedError(f"{self.name} cannot tell its time on {self.backend}")
            now = time.monotonic_ns()  # after the query, which may be slow
            base = self._clock_base = on_device, now
        return base[0] + now - base[1]

    def partition(
        self,
        *,
        equally: int | None = None,
        counts: Sequence[int] | None = None,
        affinity: str | None = None,
        cslice: bool = False,
    ) -> list[Device]:
        """Sub-devices of `equally` compute units each, of the given `counts`, or along the hardware's lines.

        They share a default context of their own.
        """
        from jitsycl.runtime.context import Context

        process.refuse_after_fork()
        requests = {"equally": equally, "counts": counts, "affinity": affinity, "cslice": cslice}
        parts = [Device._wrap(part) for part in partition.partition(self._native, requests)]
        shared = Context(parts)
        for part in parts:
            part._context = part._context or shared
        return parts

    @property
    def parent(self) -> Device | None:
        parent = self._native.parent()
        return Device._wrap(parent) if parent else None

    @property
    def composite(self) -> Device | None:
        composite = self._native.composite()
        return Device._wrap(composite) if composite else None

    @property
    def components(self) -> list[Device]:
        return [Device._wrap(part) for part in self._native.components()]

    @property
    def context(self) -> Context:
        """Its default context, which is dpctl's and dpnp's too. Closing it makes way for a new one."""
        from jitsycl.runtime.context import Context

        with _lock:
            if self._context is None or self._context.closed:
                process.refuse_after_fork()
                self._context = Context._wrap(self._native.default_context())
            return self._context

    @property
    def pool(self) -> Pool:
        return self.context.pool(self)

    @property
    def default_queue(self) -> Queue:
        queue = self._default_queue
        if queue is None or queue.closed:
            with _lock:
                if self._default_queue is queue:
                    self._default_queue = self.create_queue()
            return self.default_queue
        return queue

    @default_queue.setter
    def default_queue(self, queue: Queue) -> None:
        self._own(queue)
        self.default_queue.wait()
        if self._saved_queue is self._default_queue:
            self._saved_queue = None
        self._default_queue = queue

    @property
    def saved_queue(self) -> Queue:
        """A queue put aside for later. Until one is, it is the default queue."""
        saved = self._saved_queue
        return self.default_queue if saved is None or saved.closed else saved

    @saved_queue.setter
    def saved_queue(self, queue: Queue) -> None:
        self._saved_queue = self._own(queue)

    def _own(self, queue: Queue) -> Queue:
        from jitsycl.runtime.queue import Queue

        if not isinstance(queue, Queue):
            raise InvalidTypeError(f"expected a js.Queue, got {type(queue).__name__}")
        if queue.device is not self:
            raise InvalidValueError(f"expected a queue of {self}, got one of {queue.device}")
        queue._check_open()
        return queue

    def create_queue(self, in_order: bool = True, profiling: bool = False) -> Queue:
        from jitsycl.runtime.queue import Queue

        return Queue(self, in_order=in_order, profiling=profiling)

    def destroy_queue(self, queue: Queue) -> None:
        self._own(queue).close()

    def wait(self) -> None:
        """Wait for all work on this device, in every context."""
        process.refuse_after_fork()
        waits = []
        for schedule in list(process.busy):
            with schedule.lock:
                known = {*schedule.active, *(event._lane for event in schedule.errors)}
            waits.append((schedule, [lane for lane in known if lane.device.key == self._native.key]))
        for schedule, lanes in waits:
            schedule.join(schedule.in_flight(lanes))
        for schedule, lanes in waits:
            if lanes:
                schedule.wait((), lanes=lanes)

    def reset(self, in_order: bool = True) -> None:
        """Wait for and close all of its queues, and make a new default one. Arrays are kept."""
        queues = [queue for queue in list(self._queues) if not queue.closed]
        for queue in queues:
            queue._release_waiting_kernels()
        try:
            self.wait()
        finally:
            for queue in queues:
                queue._closed = True
            self._default_queue, self._saved_queue = self.create_queue(in_order), None

    def __repr__(self) -> str:
        return f"<Device {self.backend}:{self.info.kind} {self.name}>"
