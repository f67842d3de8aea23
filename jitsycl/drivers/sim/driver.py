"""The simulator behind the `Driver` seam. Commands run at once, on the thread that submits them."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Callable, Sequence

import numpy as np

from jitsycl.abi import driver as abi
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Values
from jitsycl.drivers.sim.arrays import at_address
from jitsycl.drivers.sim.launch import Launch
from jitsycl.errors import KernelError
from jitsycl.lang.dtypes import Shape

_ASPECTS = frozenset(
    "cpu emulated host_debuggable fp16 fp64 atomic64 queue_profiling "
    "usm_device_allocations usm_host_allocations "
    "usm_shared_allocations usm_atomic_host_allocations usm_atomic_shared_allocations".split()
)
_ALIGNMENT = 64


class SimEvent(abi.Event):
    def __init__(self, action: Callable[[], object]) -> None:
        self.start = time.perf_counter()
        try:
            action()
        except (KernelError, RuntimeWarning) as error:
            self.error = error  # type: ignore[assignment]  # a filter can make a warning an error
        self._seconds = time.perf_counter() - self.start

    def done(self) -> bool:
        return True

    def wait(self) -> None:
        """It is over already."""

    def duration(self) -> float:
        return self._seconds

    def started_after(self, other: SimEvent) -> float:
        return self.start - other.start


class SimProgram(abi.Program):
    def __init__(self, image: KernelImage, limit: int) -> None:
        self.image, self.max_work_group_size = image, limit


class SimQueue(abi.Queue):
    def launch(
        self, program: SimProgram, size: Shape, local_size: Shape | None, values: Values, after: abi.Events
    ) -> abi.Event:
        return SimEvent(Launch(program.image, size, local_size, values).run)

    def copy(self, destination: int, source: int, nbytes: int, after: abi.Events) -> abi.Event:
        return SimEvent(lambda: ctypes.memmove(destination, source, nbytes))

    def copy_box(
        self, destination: int, source: int, axes: Sequence[abi.Axis], after: abi.Events
    ) -> abi.Event:
        shape, to_strides, from_strides = zip(*axes, strict=True)
        byte = np.dtype("u1")
        views = (
            at_address(destination, byte, shape, to_strides),
            at_address(source, byte, shape, from_strides),
        )
        return SimEvent(lambda: np.copyto(*views))

    def fill(self, address: int, pattern: bytes, count: int, after: abi.Events) -> abi.Event:
        unit = np.dtype(f"u{len(pattern)}")
        return SimEvent(lambda: at_address(address, unit, (count,)).fill(np.frombuffer(pattern, unit)[0]))

    def marker(self, after: abi.Events) -> abi.Event:
        return SimEvent(lambda: None)


class SimContext(abi.Context):
    def __init__(self, devices: Sequence[abi.Device]) -> None:
        self.key, self.devices = object(), devices
        self._buffers: dict[int, np.ndarray] = {}

    def queue(self, device: abi.Device, profiling: bool = False, dedicated: bool = False) -> abi.Queue:
        return SimQueue()

    def allocate(self, device: abi.Device, kind: str, nbytes: int) -> int | None:
        try:
            buffer = np.empty(nbytes + _ALIGNMENT, np.uint8)
        except MemoryError:
            return None
        address: int = -(-buffer.ctypes.data // _ALIGNMENT) * _ALIGNMENT
        self._buffers[address] = buffer
        return address

    def free(self, address: int, kind: str) -> None:
        del self._buffers[address]

    def build(self, device: abi.Device, image: KernelImage, binary: bytes | None) -> abi.Program:
        return SimProgram(image, device.info.max_work_group_size)


class SimDevice(abi.Device):
    target = "sim"
    copies_boxes = interprets = True
    #: It takes a GPU's algorithms, so that they are checked for races, in groups that run quickly here.
    usual_group_size = 16

    def __init__(self, driver: abi.Driver) -> None:
        self.driver, self.key = driver, object()
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        # The limits of a modest GPU, so that what runs here is likely to fit a real one.
        self.info = abi.DeviceInfo(
            name="jitsycl simulator",
            vendor="jitsycl",
            kind="cpu",
            platform=abi.Platform("jitsycl simulator", "jitsycl", "1", "sim"),
            driver_version="1",
            max_compute_units=1,
            max_work_group_size=1024,
            max_work_item_sizes=(1024, 1024, 1024),
            global_mem_size=memory,
            local_mem_size=64 * 1024,
            max_mem_alloc_size=memory // 2,
            sub_group_sizes=(4, 8, 16, 32),
            atomic_orders=abi.MEMORY_ORDERS,
            atomic_scopes=abi.MEMORY_SCOPES,
            fence_orders=abi.MEMORY_ORDERS,
            fence_scopes=abi.MEMORY_SCOPES,
            partition_kinds=(),
        )
        self._default_context = SimContext([self])

    def has(self, aspect: str) -> bool | None:
        return aspect in _ASPECTS or None

    def suspends(self, shares_memory: bool = False) -> bool:
        """It can leave the Python function at any place as it is."""
        return False

    def default_context(self) -> abi.Context:
        return self._default_context

    def time(self) -> int | None:
        return time.monotonic_ns()


class SimDriver(abi.Driver):
    def __init__(self) -> None:
        self._device = SimDevice(self)

    def devices(self) -> Sequence[abi.Device]:
        return [self._device]

    def create_context(self, devices: Sequence[abi.Device]) -> abi.Context:
        return SimContext(devices)
