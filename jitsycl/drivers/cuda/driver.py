"""CUDA's devices and contexts.

Every context of a GPU runs on its primary CUDA context, which CuPy and PyTorch use too. The
runtime is what keeps them apart.
"""

from __future__ import annotations

import collections
import functools
import sys
import uuid
from collections.abc import Callable, Sequence

import numpy as np
from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.abi.image import KernelImage
from jitsycl.drivers.cuda.calls import checked
from jitsycl.drivers.cuda.foreign import DLPACK_TYPES, CudaArray, Described, StreamOrder
from jitsycl.drivers.cuda.program import CudaProgram
from jitsycl.drivers.cuda.queue import CudaQueue
from jitsycl.drivers.cuda.side import SideContext, SideQueue
from jitsycl.errors import UnsupportedError

_ASPECTS = frozenset(
    "gpu fp16 fp64 atomic64 int64_base_atomics int64_extended_atomics queue_profiling usm_device_allocations "
    "usm_host_allocations ext_intel_free_memory ext_intel_device_info_uuid".split()
)
_OLDEST = (7, 5)


class CudaDevice(abi.Device):
    target = "ptx"
    fill_widths = (1, 2, 4)

    def __init__(self, driver: CudaDriver, ordinal: int) -> None:
        self.driver, self.key = driver, ("cuda", ordinal)
        self._handle = checked(cu.cuDeviceGet(ordinal))
        self.capability = (
            self._attribute("COMPUTE_CAPABILITY_MAJOR"),
            self._attribute("COMPUTE_CAPABILITY_MINOR"),
        )
        self.location = cu.CUmemLocation()
        self.location.type, self.location.id = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, ordinal
        self.spare_events: tuple[list[cu.CUevent], list[cu.CUevent]] = [], []
        self.sides: list[SideContext] = []
        self._unreleased: collections.deque[tuple[Callable[..., object], object]] = collections.deque()
        self._default_context = CudaContext(self)

    def _attribute(self, name: str) -> int:
        wanted = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(cu.cuDeviceGetAttribute(wanted, self._handle)))

    @functools.cached_property
    def primary(self) -> cu.CUcontext:
        return checked(cu.cuDevicePrimaryCtxRetain(self._handle))

    @functools.cached_property
    def enter(self) -> Callable[[], object]:
        """Makes its context current. A method would add a fortieth to a launch."""
        return functools.partial(cu.cuCtxSetCurrent, self.primary)

    def release_later(self, release: Callable[..., object], handle: object) -> None:
        """Safe in a finalizer."""
        self._unreleased.append((release, handle))

    def release_now(self) -> None:
        """Unless a kernel is waiting on a pipe: releasing anything waits for the whole GPU."""
        self.enter()
        while self._unreleased and not any(side.busy for side in self.sides):
            release, handle = self._unreleased.popleft()
            release(handle)

    @functools.cached_property
    def info(self) -> abi.DeviceInfo:
        attribute, version = self._attribute, checked(cu.cuDriverGetVersion())
        driver_version = f"{version // 1000}.{version % 1000 // 10}"
        memory = checked(cu.cuDeviceTotalMem(self._handle))
        return abi.DeviceInfo(
            name=checked(cu.cuDeviceGetName(128, self._handle)).partition(b"\0")[0].decode(),
            vendor="NVIDIA",
            kind="gpu",
            platform=abi.Platform("CUDA", "NVIDIA", driver_version, "cuda"),
            driver_version=driver_version,
            max_compute_units=attribute("MULTIPROCESSOR_COUNT"),
            max_work_group_size=attribute("MAX_THREADS_PER_BLOCK"),
            max_work_item_sizes=tuple(attribute(f"MAX_BLOCK_DIM_{axis}") for axis in "ZYX"),
            global_mem_size=memory,
            local_mem_size=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            max_mem_alloc_size=memory,
            sub_group_sizes=(attribute("WARP_SIZE"),),
            version="{}.{}".format(*self.capability),
            architecture="sm_{}{}".format(*self.capability),
            uuid=str(uuid.UUID(bytes=bytes(checked(cu.cuDeviceGetUuid(self._handle)).bytes))),
            integrated=bool(attribute("INTEGRATED")),
            max_clock_frequency=attribute("CLOCK_RATE") // 1000,
            memory_clock_rate=attribute("MEMORY_CLOCK_RATE"),
            memory_bus_width=attribute("GLOBAL_MEMORY_BUS_WIDTH"),
            global_mem_cache_size=attribute("L2_CACHE_SIZE"),
            max_work_items_per_compute_unit=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
            max_register_size_per_work_group=attribute("MAX_REGISTERS_PER_BLOCK"),
            max_nd_range_size=tuple(attribute(f"MAX_GRID_DIM_{axis}") for axis in "ZYX"),
            atomic_orders=abi.MEMORY_ORDERS,
            atomic_scopes=abi.MEMORY_SCOPES,
            fence_orders=abi.MEMORY_ORDERS,
            fence_scopes=abi.MEMORY_SCOPES,
            partition_kinds=(),
            languages=("ptx",),
        )

    def has(self, aspect: str) -> bool | None:
        asked = {
            "usm_shared_allocations": "MANAGED_MEMORY",
            "usm_atomic_host_allocations": "HOST_NATIVE_ATOMIC_SUPPORTED",
        }
        return bool(self._attribute(asked[aspect])) if aspect in asked else aspect in _ASPECTS or None

    def sees_host_memory_live(self) -> bool:
        return bool(self._attribute("CAN_MAP_HOST_MEMORY"))

    @property
    def prefers_suspension(self) -> bool:
        """Waiting needs a side context, but lets other libraries' work follow without blocking."""
        return not any(library in sys.modules for library in ("cupy", "torch", "numba.cuda.api"))

    def default_context(self) -> abi.Context:
        return self._default_context

    def free_memory(self) -> int | None:
        self.enter()
        return int(checked(cu.cuMemGetInfo())[0])

    def native_handle(self) -> int:
        return int(self._handle)


class CudaContext(abi.Context):
    protocols = ("__cuda_array_interface__",)

    def __init__(self, device: CudaDevice) -> None:
        self.key, self.devices, self._device = object(), [device], device

    def queue(self, device: CudaDevice, profiling: bool = False, dedicated: bool = False) -> abi.Queue:
        if dedicated:
            return SideQueue(device, profiling, device.sides, device.native_handle())
        return CudaQueue(device, profiling)

    def allocate(self, device: CudaDevice, kind: str, nbytes: int) -> int | None:
        device.enter()
        if kind == "host":
            answer = cu.cuMemHostAlloc(nbytes, cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP)
        elif kind == "device":
            answer = cu.cuMemAlloc(nbytes)
        elif nbytes > (device.free_memory() or 0):  # oversubscribing can hang the GPU
            return None
        else:
            answer = cu.cuMemAllocManaged(nbytes, cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)
        return None if answer[0] == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY else int(checked(answer))

    def free(self, address: int, kind: str) -> None:
        self._device.release_later(cu.cuMemFreeHost if kind == "host" else cu.cuMemFree, address)
        self._device.release_now()

    def build(self, device: CudaDevice, image: KernelImage, binary: bytes | None) -> abi.Program:
        device.enter()
        return CudaProgram(device, image)

    def describe(self, device: CudaDevice, layout: np.ndarray, read_only: bool) -> Described:
        return Described(layout, read_only)

    def dlpack_device(self, device: CudaDevice, kind: str) -> tuple[int, int]:
        return DLPACK_TYPES[kind], 0 if kind == "host" else device.location.id

    def order(self, device: CudaDevice, stream: object) -> abi.Order:
        """The default stream, which blocking ones follow too. Their `stream` may go before we do."""
        return StreamOrder(device, 0, lambda: 0)

    def close(self) -> None:
        self._device.release_now()

    def native_handle(self) -> int:
        return int(self._device.primary)


class CudaDriver(abi.Driver):
    def __init__(self) -> None:
        try:
            count = 0 if cu.cuInit(0)[0] else checked(cu.cuDeviceGetCount())
        except RuntimeError:  # the driver's library is missing
            count = 0
        self.by_ordinal = [CudaDevice(self, ordinal) for ordinal in range(count)]

    def devices(self) -> Sequence[abi.Device]:
        return [device for device in self.by_ordinal if device.capability >= _OLDEST]

    def create_context(self, devices: Sequence[CudaDevice]) -> abi.Context:
        if len(devices) > 1:
            raise UnsupportedError("a CUDA context has one GPU: make one for each")
        return CudaContext(devices[0])

    def foreign_array(self, array: object) -> abi.Foreign | None:
        is_ours = self.by_ordinal and hasattr(array, "__cuda_array_interface__")
        return CudaArray(self.by_ordinal, array) if is_ours else None

    def dlpack_array(
        self, device: tuple[int, int], layout: Callable[[], tuple[np.ndarray, bool]], owner: object
    ) -> abi.Foreign | None:
        is_ours = self.by_ordinal and device[0] in (DLPACK_TYPES["device"], DLPACK_TYPES["shared"])
        return CudaArray(self.by_ordinal, Described(*layout())) if is_ours else None
