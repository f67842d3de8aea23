"""The SYCL driver and its contexts."""

from __future__ import annotations

import ctypes
import functools
import mmap
import weakref
from collections.abc import Callable, Hashable, Sequence

import dpctl
import numpy as np

from jitsycl.abi import driver as abi
from jitsycl.abi.image import KernelImage
from jitsycl.drivers.sycl import capi, foreign, native, spares, xpu
from jitsycl.drivers.sycl.device import SyclDevice
from jitsycl.drivers.sycl.device import exported as exported_devices
from jitsycl.drivers.sycl.environment import why_no_cpu, working_directory
from jitsycl.drivers.sycl.program import SyclProgram, load_cpu_build
from jitsycl.drivers.sycl.queue import CallingThreadQueue, SyclQueue, adopted_event
from jitsycl.errors import DeviceError, InvalidTypeError, UnsupportedError

_ALIGNMENT = 64
_HUGE_BYTES = 4 << 20
_IDLE_CONTEXTS: dict[tuple[Hashable, ...], list[spares.Spares]] = {}
#: Those whose native handles have been given out.
_EXPORTED_CONTEXTS: weakref.WeakSet[SyclContext] = weakref.WeakSet()


def ask_for_huge_pages(address: int, nbytes: int) -> None:
    """As NumPy does. They make first and scattered accesses quicker. A system without them just declines."""
    lead = -address % mmap.PAGESIZE
    madvise = capi.optional("libc.so.6", "madvise", ctypes.c_int, capi.P, capi.N, ctypes.c_int)
    madvise(address + lead, nbytes - lead, mmap.MADV_HUGEPAGE)


class SyclContext(abi.Context):
    protocols = "__sycl_usm_array_interface__", "__usm_ndarray__", "sycl_queue"

    def __init__(
        self, driver: SyclDriver, kept: spares.Spares, idle: list[spares.Spares] | None = None
    ) -> None:
        self._driver, self._spares, self._idle = driver, kept, idle
        self.key = self.dpctl = kept.context
        self._allocators: dict[Hashable, SyclQueue] = {}

    def __del__(self) -> None:
        if self._idle is not None and not self._spares.exported:
            self._idle.append(self._spares)

    @property
    def devices(self) -> Sequence[abi.Device]:
        return [SyclDevice(self._driver, device) for device in self.dpctl.get_devices()]

    def queue(self, device: SyclDevice, profiling: bool = False, dedicated: bool = False) -> SyclQueue:
        on_caller = dedicated and device.dpctl.is_cpu
        idle = self._spares.queues[device.key, profiling, on_caller]
        queue = spares.take(idle) or self._new_queue(device, profiling, on_caller)
        return (CallingThreadQueue if on_caller else SyclQueue)(queue, self._spares, idle)

    def _new_queue(self, device: SyclDevice, profiling: bool, on_caller: bool) -> dpctl.SyclQueue:
        if on_caller:
            reference = native.thread_local_queue(self.dpctl, device.dpctl, profiling)
            if reference is None:
                raise UnsupportedError(f"{device.info.name} cannot run a waiting kernel beside other work")
            return capi.take("Queue", reference)
        properties = ["in_order", "enable_profiling"] if profiling else ["in_order"]
        try:
            return dpctl.SyclQueue(self.dpctl, device.dpctl, property=properties)
        except dpctl.SyclQueueCreationError as error:
            raise DeviceError(f"cannot create a queue on {device.info.name}: {error}") from error

    def allocate(self, device: SyclDevice, kind: str, nbytes: int) -> int | None:
        if device.key not in self._allocators:
            self._allocators[device.key] = self.queue(device)
        address: int | None = capi.allocate[kind](
            _ALIGNMENT, nbytes, self._allocators[device.key].dpctl.addressof_ref()
        )
        if address and nbytes >= _HUGE_BYTES and device.uses_host_memory:
            ask_for_huge_pages(address, nbytes)
        return address

    def free(self, address: int, kind: str) -> None:
        capi.free(address, self.dpctl.addressof_ref())

    @functools.cached_property
    def _intel_cpu_runtimes(self) -> set[str]:
        devices = (SyclDevice(self._driver, device) for device in self.dpctl.get_devices())
        return {device.intel_cpu_runtime for device in devices if device.intel_cpu_runtime}

    def expect_build(self, target: str) -> None:
        for library in self._intel_cpu_runtimes if target == SyclDevice.target else ():
            load_cpu_build().start(library)

    def build(self, device: SyclDevice, image: KernelImage, binary: bytes | None) -> abi.Program:
        return SyclProgram(self.dpctl, device, image, binary)

    def describe(self, device: SyclDevice, layout: np.ndarray, read_only: bool) -> foreign.Described:
        return foreign.Described(foreign.libraries_queue(self.to_dpctl(), device.dpctl), layout, read_only)

    def dlpack_device(self, device: SyclDevice, kind: str) -> tuple[int, int]:
        if device.parent() or self.dpctl != device.dpctl.sycl_platform.default_context:
            raise BufferError(
                "DLPack only carries memory of a whole device's default context: use "
                "__sycl_usm_array_interface__, as dpnp.asarray(a) does"
            )
        return foreign.DLPACK_ONEAPI, device.dpctl.get_device_id()

    def order(self, device: SyclDevice, stream: object) -> abi.Order:
        if isinstance(stream, dpctl.SyclQueue):
            return foreign.QueueOrder(stream)
        queue = foreign.libraries_queue(self.to_dpctl(), device.dpctl)
        if stream is abi.OWN_LIBRARY:  # dpnp, whose work is all known, and so needs no barrier
            return foreign.QueueOrder(queue, managed=True)
        # PyTorch names no stream when it takes an array, so we cannot tell whether it is the one that asks.
        return (xpu.StreamOrder if xpu.may_use(queue) else foreign.QueueOrder)(queue)

    def close(self) -> None:
        self._allocators.clear()

    def native_handle(self) -> int:
        _EXPORTED_CONTEXTS.add(self)
        return native.handle(self.to_dpctl(), "context")

    def to_dpctl(self) -> dpctl.SyclContext:
        self._spares.exported = True
        return self.dpctl


class SyclDriver(abi.Driver):
    def devices(self) -> Sequence[abi.Device]:
        with working_directory():
            found = sorted(dpctl.get_devices(), key=lambda device: -device.default_selector_score)
        usable = [
            d
            for d in found
            if d.backend.name in ("opencl", "level_zero") and d.has_aspect_usm_device_allocations
        ]
        if not usable:
            raise DeviceError(
                f"no SYCL device was found: {why_no_cpu()}\n"
                "An Intel GPU needs the system's driver: intel-opencl-icd, or libze-intel-gpu1 and libze1."
            )
        return [SyclDevice(self, device) for device in usable]

    def create_context(self, devices: Sequence[SyclDevice]) -> abi.Context:
        idle = _IDLE_CONTEXTS.setdefault(tuple(device.key for device in devices), [])
        if kept := spares.take(idle):
            return SyclContext(self, kept, idle)
        context = capi.new_context([device.dpctl for device in devices])
        if context is None:
            raise DeviceError(f"SYCL refused a context of {', '.join(d.info.name for d in devices)}")
        # A GPU's context can be lost to a fault, and a new one is then the way out.
        reusable = all(device.dpctl.is_cpu for device in devices)
        return SyclContext(self, spares.Spares(context), idle if reusable else None)

    def foreign_array(self, array: object) -> abi.Foreign | None:
        return foreign.UsmArray(self, array) if hasattr(array, "__sycl_usm_array_interface__") else None

    def dlpack_array(
        self, device: tuple[int, int], layout: Callable[[], tuple[np.ndarray, bool]], owner: object
    ) -> abi.Foreign | None:
        if device[0] != foreign.DLPACK_ONEAPI:
            return None
        if xpu.is_tensor(owner):
            return xpu.Tensor(self, owner, *layout())
        view, read_only = layout()
        return foreign.UsmArray(self, foreign.Described(foreign.queue_for(view, device[1]), view, read_only))

    def adopt(self, thing: object) -> abi.Device | abi.Context | abi.Queue | abi.Event | None:
        if isinstance(thing, dpctl.SyclDevice):
            return SyclDevice(self, thing)
        if isinstance(thing, dpctl.SyclContext):
            return SyclContext(self, spares.Spares(thing))
        if isinstance(thing, dpctl.SyclQueue):
            return SyclQueue(thing)
        if isinstance(thing, dpctl.SyclEvent):
            return adopted_event(thing)
        return None

    def from_native(self, kind: str, handle: int) -> abi.DpctlObject:
        if isinstance(handle, bool) or not hasattr(handle, "__index__"):
            raise InvalidTypeError(f"a native handle is an integer, got {handle!r}")
        if kind == "device":
            return native.find_device(int(handle), [device.dpctl for device in list(exported_devices)])
        return native.find_context(int(handle), [context.dpctl for context in list(_EXPORTED_CONTEXTS)])
