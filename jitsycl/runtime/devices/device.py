"""Devices, and each thread's choice among them.

A device has a default context and queue, and those have a device, so these three modules import each other.
"""

from __future__ import annotations

import functools
import operator
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING

from jitsycl.abi import driver
from jitsycl.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from jitsycl.runtime import process
from jitsycl.runtime.contexts.command_queue import command_queues
from jitsycl.runtime.devices import capabilities, discovery, partition
from jitsycl.runtime.memory.pool import Pool
from jitsycl.runtime.scheduling.scheduler import schedulers

if TYPE_CHECKING:
    import dpctl

    from jitsycl.runtime.devices.context import Context
    from jitsycl.runtime.devices.queue import Queue

#: How long the host's clock stands in for the device's before the two are compared again.
_CLOCK_REFRESH_NS = 200 * 10**9

_known: weakref.WeakValueDictionary[Hashable, Device] = weakref.WeakValueDictionary()
_lock = threading.RLock()
#: A thread's choice, and the list that it chose from.
selected: ContextVar[tuple[Device, discovery.Devices] | None] = ContextVar("device", default=None)
#: The queues whose `with` blocks we are in, innermost last.
entered_queues: ContextVar[tuple[Queue, ...]] = ContextVar("queues", default=())


class Device(process.Local):
    """A CPU, a GPU or a part of one. Get them from `js.devices()`, or choose one with `js.select_device`.

    Example:
        >>> device = js.current_device()
        >>> device.info.kind in ("cpu", "gpu")
        True
        >>> real = "float64" if device.has("fp64") else "float32"
    """

    def __init__(self, native: driver.Device) -> None:
        if not isinstance(native, driver.Device):
            raise InvalidTypeError(f"get a Device from js.devices(), or from js.select_device({native!r})")
        self._native = native
        self._aspects: dict[str, bool] = {}
        self._context: Context | None = None
        self._default_queue: Queue | None = None
        self._saved_queue: Queue | None = None
        self._clock_base: tuple[int, int] | None = None

    @classmethod
    def from_dpctl(cls, device: dpctl.SyclDevice) -> Device:
        """Convert one of dpctl's devices.

        Args:
            device: A `dpctl.SyclDevice`.

        Returns:
            The same hardware as a `Device`.

        Raises:
            InvalidTypeError: `device` is something else.
        """
        return device_for(discovery.adopt(device, driver.Device, "dpctl.SyclDevice"))

    @classmethod
    def from_native_handle(cls, handle: int) -> Device:
        """Find a device by its back end's handle.

        Args:
            handle: A `cl_device_id` or a `ze_device_handle_t`, as an integer.

        Returns:
            The `Device`.

        Raises:
            InvalidValueError: No device has that handle.
        """
        return cls.from_dpctl(discovery.sycl_driver().from_native("device", handle))

    def to_dpctl(self) -> dpctl.SyclDevice:
        """Convert it for dpctl and dpnp.

        Returns:
            A `dpctl.SyclDevice`.

        Raises:
            UnsupportedError: It is not a SYCL device.
        """
        return self._native.to_dpctl()

    @property
    def native_handle(self) -> int:
        """The `cl_device_id`, `ze_device_handle_t` or `CUdevice`."""
        return self._native.native_handle()

    @property
    def info(self) -> driver.DeviceInfo:
        """Its sizes, limits and versions, as a `DeviceInfo`."""
        return self._native.info

    @property
    def name(self) -> str:
        """Its model's name, as the driver gives it."""
        return self.info.name

    @property
    def platform(self) -> driver.Platform:
        """The driver that lists it. Only devices of one platform can share a context."""
        return self.info.platform

    @property
    def backend(self) -> str:
        """One of "opencl", "level_zero", "cuda" and "sim"."""
        return self.info.backend

    @property
    def id(self) -> int | None:
        """Its index in `js.devices()`, or None for a sub-device or one that is filtered out."""
        keys = [native.key for native in discovery.listed()]
        return keys.index(self._native.key) if self._native.key in keys else None

    @property
    def card(self) -> int | None:
        """The number of its hardware, which is the same through every back end and for its sub-devices.

        A tile that is listed as a device counts as a card, so the composite of such tiles has None.
        """
        discovery.listed()  # which numbers them
        card = discovery.card_numbers.get(self._native.key)
        parent = self.parent if card is None else None
        return parent.card if parent else card

    @property
    def total_memory(self) -> int:
        """The size of its memory, in bytes."""
        return self.info.global_mem_size

    @property
    def free_memory(self) -> int | None:
        """The bytes that no process is using, or None if the driver cannot tell."""
        return self._native.free_memory()

    def has(self, aspect: str) -> bool:
        """Test for an optional feature, which SYCL calls an aspect.

        Args:
            aspect: Its SYCL name, such as "fp64", "fp16", "atomic64" or "usm_shared_allocations".

        Returns:
            Whether this device has it.

        Raises:
            InvalidValueError: There is no aspect of that name.
        """
        if aspect not in self._aspects:
            answer = self._native.has(aspect) if isinstance(aspect, str) else None
            if answer is None and aspect not in capabilities.ASPECTS:
                raise InvalidValueError(f"there is no aspect {aspect!r}: expected a SYCL name such as 'fp64'")
            self._aspects[aspect] = bool(answer)
        return self._aspects[aspect]

    def require(self, *aspects: str) -> None:
        """Stop a program early if this device cannot run it.

        Args:
            aspects: Names, as `has` takes them.

        Raises:
            UnsupportedError: It lacks one of them.
        """
        missing = [aspect for aspect in aspects if not self.has(aspect)]
        if missing:
            raise UnsupportedError(f"{self.name} lacks {', '.join(missing)}")

    @property
    def aspects(self) -> list[str]:
        """The names for which `has` is true."""
        return sorted(filter(self.has, capabilities.ASPECTS))

    def has_extension(self, name: str) -> bool | None:
        """Test for an OpenCL or Level Zero extension.

        Args:
            name: The extension's, such as "cl_khr_fp16".

        Returns:
            Whether the driver lists it, or None if it lists none.
        """
        return None if self.info.extensions is None else name in self.info.extensions

    def can_compile(self, language: str) -> bool:
        """Ask what kinds of code its driver builds.

        Args:
            language: "spirv", "opencl", "ptx" or "sycl".

        Returns:
            Whether it builds that.

        Raises:
            InvalidValueError: `language` is none of those.
        """
        if language not in ("spirv", "opencl", "ptx", "sycl"):
            raise InvalidValueError(f"expected 'spirv', 'opencl', 'ptx' or 'sycl', got {language!r}")
        return language in self.info.languages

    def progress_guarantee(self, threads: str, within: str = "root_group") -> str:
        """Ask how far one thread may rely on another to keep running, as it must in order to wait for it.

        Args:
            threads: "work_item", "sub_group" or "work_group".
            within: A wider one of those, or "root_group" for the whole launch.

        Returns:
            "concurrent", "parallel" or "weakly_parallel", as C++ defines them. Only the first allows waiting.

        Raises:
            InvalidValueError: `within` is not wider than `threads`.
        """
        return capabilities.progress_guarantee(self._native.progress_guarantees, threads, within)

    def supports_progress(self, guarantee: str, threads: str, within: str = "root_group") -> bool:
        """Compare `progress_guarantee` with what an algorithm needs.

        Args:
            guarantee: "concurrent", "parallel" or "weakly_parallel".
            threads: As in `progress_guarantee`.
            within: Likewise.

        Returns:
            Whether the device promises at least that.

        Raises:
            InvalidValueError: One of the names is unknown.
        """
        if guarantee not in capabilities.GUARANTEES:
            raise InvalidValueError(f"expected one of {capabilities.GUARANTEES}, got {guarantee!r}")
        rank = capabilities.GUARANTEES.index
        return rank(guarantee) >= rank(self.progress_guarantee(threads, within))

    def time_ns(self) -> int:
        """Read the device's clock.

        Returns:
            Nanoseconds since a start of the device's choosing.

        Raises:
            UnsupportedError: Its back end cannot read it.
        """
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
        """Split it into sub-devices. Give exactly one argument.

        Args:
            equally: How many compute units each part has.
            counts: The compute units of each part.
            affinity: A line in the hardware to split along, such as "numa" or "next_partitionable".
            cslice: Whether to make one part of each compute slice.

        Returns:
            The parts. They share a default context of their own.

        Raises:
            UnsupportedError: The device cannot be split in that way.
            InvalidValueError: It has too few compute units.
        """
        from jitsycl.runtime.devices.context import Context

        process.refuse_after_fork()
        requests = {"equally": equally, "counts": counts, "affinity": affinity, "cslice": cslice}
        parts = list(map(device_for, partition.partition(self._native, requests)))
        shared = Context(parts)
        for part in parts:
            part._context = part._context or shared  # noqa: SLF001
        return parts

    @property
    def parent(self) -> Device | None:
        """The device that this is a part of, or None."""
        parent = self._native.parent()
        return device_for(parent) if parent else None

    @property
    def composite(self) -> Device | None:
        """For a tile that is listed as a device, the whole card. Otherwise None."""
        composite = self._native.composite()
        return device_for(composite) if composite else None

    @property
    def components(self) -> list[Device]:
        """The tiles of a composite device. Any other has none."""
        return list(map(device_for, self._native.components()))

    @property
    def context(self) -> Context:
        """Its default context, which is dpctl's and dpnp's too. Closing it makes way for a new one."""
        from jitsycl.runtime.devices.context import context_for

        with _lock:
            if self._context is None or self._context.closed:
                process.refuse_after_fork()
                self._context = context_for(self._native.default_context())
            return self._context

    @property
    def pool(self) -> Pool:
        """The `Pool` of its memory in its default context."""
        return self.context.pool(self)

    @property
    def default_queue(self) -> Queue:
        """Where its work goes unless another queue is chosen. Assigning a new one waits for the old one."""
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
        """A queue put aside for later. Until one is assigned, it is the default queue."""
        saved = self._saved_queue
        return self.default_queue if saved is None or saved.closed else saved

    @saved_queue.setter
    def saved_queue(self, queue: Queue) -> None:
        self._saved_queue = self._own(queue)

    def _own(self, queue: Queue) -> Queue:
        from jitsycl.runtime.devices.queue import checked_queue, commands_of

        if checked_queue(queue).device is not self:
            raise InvalidValueError(f"expected a queue of {self}, got one of {queue.device}")
        commands_of(queue).check_open()
        return queue

    def create_queue(self, in_order: bool = True, profiling: bool = False) -> Queue:
        """Make another queue in its default context.

        Args:
            in_order: Whether each command waits for the one before it.
            profiling: Whether its events have a `duration`.

        Returns:
            The `Queue`.
        """
        from jitsycl.runtime.devices.queue import Queue

        return Queue(self, in_order=in_order, profiling=profiling)

    def destroy_queue(self, queue: Queue) -> None:
        """Wait for one of its queues, and close it.

        Args:
            queue: The queue.

        Raises:
            InvalidValueError: It is another device's, or is closed already.
        """
        self._own(queue).close()

    def wait(self) -> None:
        """Wait for all work on this device, in every context.

        Raises:
            KernelError: Some of that work failed. A host task gives a `HostTaskError`.
        """
        process.refuse_after_fork()
        waits = []
        for scheduler in list(schedulers):
            with scheduler.lock:
                known = {*scheduler.active, *(task.stream for task in scheduler.failed)}
            waits.append((scheduler, [stream for stream in known if stream.device.key == self._native.key]))
        for scheduler, streams in waits:
            scheduler.join(scheduler.in_flight(streams))
        for scheduler, streams in waits:
            if streams:
                scheduler.wait((), streams=streams)

    def reset(self, in_order: bool = True) -> None:
        """Wait for and close all of its queues, and make a new default one. Arrays are kept.

        Args:
            in_order: That of the new default queue.

        Raises:
            KernelError: Some of the work that it waited for failed.
        """
        queues = [queue for queue in list(command_queues) if queue.device is self._native]
        for queue in queues:
            queue.scheduler.cancel_pipe_kernels(queue.pipe_streams)
        try:
            self.wait()
        finally:
            for queue in queues:
                queue.closed = True
            self._default_queue, self._saved_queue = self.create_queue(in_order), None

    def __repr__(self) -> str:
        return repr(self._native)


Selector = Device | int | str | Callable[[Device], float] | None


def device_for(native: driver.Device) -> Device:
    with _lock:
        return _known.get(native.key) or _known.setdefault(native.key, Device(native))


#: `device_for`, for one that discovery found. Those live on, and with them their default queues.
listed_device = functools.cache(device_for)


def native_of(device: Device) -> driver.Device:
    return device._native  # noqa: SLF001


def current_device() -> Device:
    """The device that this thread's work goes to.

    Returns:
        That of the innermost `with queue:` block, or else the one from `js.select_device`, or else the
        first of `js.devices()`.

    Raises:
        DeviceError: The machine has no device. The message says what to install.
    """
    if queues := entered_queues.get():
        return queues[-1].device
    chosen, listed = selected.get(), discovery.listed()
    return chosen[0] if chosen is not None and chosen[1] is listed else listed_device(listed[0])


def find_device(selector: Selector = None) -> Device:
    """The device for an index, a filter string or a scoring function, without selecting it."""
    if selector is None:
        return current_device()
    if isinstance(selector, Device):
        return selector
    if isinstance(selector, str):
        return listed_device(discovery.matching(selector, discovery.listed()))
    if callable(selector):
        scores = {native: selector(listed_device(native)) for native in discovery.listed()}
        best = max(scores, key=scores.__getitem__)
        if scores[best] < 0:
            raise discovery.none_of("the scoring function, which gave each a negative score", scores)
        return listed_device(best)
    if isinstance(selector, bool) or not hasattr(selector, "__index__"):
        raise InvalidTypeError(
            f"expected a device, an index, a filter string or a function, got {selector!r}"
        )
    return listed_device(discovery.by_index(operator.index(selector), discovery.listed()))
