"""A SYCL device, and what it can tell of itself."""

from __future__ import annotations

import functools
import os
import uuid
import weakref
from collections.abc import Sequence

import dpctl

from jitsycl.abi import driver as abi
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Traits
from jitsycl.drivers.sycl import level_zero, libsycl, native, opencl, public
from jitsycl.drivers.sycl.environment import cpu_settings
from jitsycl.errors import InvalidValueError, UnsupportedError

#: Aspects that SYCL has renamed.
_RENAMED = {
    "ext_oneapi_ballot_group": "ext_oneapi_fragment",
    "ext_oneapi_opportunistic_group": "ext_oneapi_fragment",
    "ext_oneapi_fixed_size_group": "ext_oneapi_chunk",
    "ext_oneapi_tangle_group": "ext_oneapi_tangle",
}
#: Of a kernel that uses 32-bit offsets from the start of each allocation.
_REACH = 1 << 32
_INTEL = "Intel"
#: The same bit in OpenCL's and Level Zero's capabilities of access to memory.
_ATOMIC_ACCESS = 1 << 1

#: Those whose native handles have been given out. SYCL would take a sub-device's for a new device.
exported: weakref.WeakSet[SyclDevice] = weakref.WeakSet()


class SyclDevice(abi.Device):
    target = "spirv"

    def __init__(self, driver: abi.Driver, device: dpctl.SyclDevice) -> None:
        self.driver = driver
        self.key = self.dpctl = device
        self.has_handle, self._is_opencl = libsycl.is_tested(), device.backend == dpctl.backend_type.opencl
        self._handle = native.handle(device, "device") if self.has_handle else 0
        #: Its cl_device_id, or 0.
        self.opencl = self._handle if self._is_opencl else 0
        self._backend = opencl if self._is_opencl else level_zero
        if not self.has_handle:  # now, since the runtime takes no settings once it has a context
            self.intel_cpu_runtime = public.intel_cpu_runtime(device)
        if self._is_opencl and device.is_cpu:
            self.progress_guarantees = {"root_group": "parallel"}
        elif not self._is_opencl and device.is_gpu:
            self.progress_guarantees = {"root_group": "concurrent", "work_group": "concurrent"}

    @functools.cached_property
    def intel_cpu_runtime(self) -> str | None:
        """The path of that library, if this is its device."""
        library = opencl.driver_library(self.opencl) if self.opencl and self.dpctl.is_cpu else ""
        return library if os.path.basename(library).startswith("libintelocl.") else None

    def traits(self, narrow: bool, shares_memory: bool) -> Traits:
        usual = super().traits(narrow, shares_memory)
        return usual if self.intel_cpu_runtime else usual._replace(skips_cpu_workarounds=True)

    @property
    def build_settings(self) -> str:
        chosen = {name: value for name, value in os.environ.items() if name.startswith("IGC_")}
        settings = repr(sorted((cpu_settings() if self.intel_cpu_runtime else chosen).items()))
        return settings if self.has_handle else f"{settings} by dpctl"

    @functools.cached_property
    def prefers_narrow_indices(self) -> bool:
        return bool(self.dpctl.is_gpu)

    @functools.cached_property
    def prefers_long_runs(self) -> bool:
        return bool(self.dpctl.is_cpu)

    @functools.cached_property
    def uses_host_memory(self) -> bool:
        """A GPU that can reach it would do so a page fault at a time."""
        return bool(self.dpctl.is_cpu and self.has("usm_system_allocations"))

    @property
    def _is_intel_gpu(self) -> bool:
        return bool(self.dpctl.is_gpu and _INTEL in self.dpctl.vendor)

    @property
    def _has_large_allocations(self) -> bool:
        """Or may have: without a handle, `check_reach` could not ask for an allocation's size."""
        return bool(self.dpctl.max_mem_alloc_size > _REACH) or not (self.has_handle or self._is_opencl)

    def check_reach(self, context: dpctl.SyclContext, address: int) -> None:
        """Level Zero lets other libraries make shared allocations that are over the device's own limit."""
        if self._is_opencl or self._has_large_allocations:
            return
        if (size := level_zero.allocation_size(context, address)) > _REACH:
            raise UnsupportedError(
                f"this array lies in an allocation of {size} bytes, and kernels for {self.info.name} address "
                "4 GiB at most. Set UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS=1 to have them built for more."
            )

    def build_options(self, image: KernelImage) -> str:
        options = image.build_options.split()
        # Otherwise a GPU computes a float32 `a / b` as `a * (1 / b)`, and 82 / 41 is less than 2.
        # Level Zero's flag for this is no guide: on Arc A it is unset, and the compiler obeys all the same.
        if "-cl-fast-relaxed-math" not in options and (
            opencl.can_round_division(self.opencl) if self.opencl else self._is_intel_gpu
        ):
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        # Otherwise it may use 32-bit offsets from the start of an allocation. A launch cannot tell whether
        # that is safe, since a small view may lie far into another library's large array.
        if self._is_intel_gpu and self._has_large_allocations:
            options.append(f"-{'cl-intel' if self._is_opencl else 'ze-opt'}-greater-than-4GB-buffer-required")
        return " ".join(options)

    @functools.cached_property
    def max_private_bytes(self) -> int:
        most, info = abi.Device.max_private_bytes, self.info
        if not self._is_intel_gpu:
            return most
        # The driver makes one allocation for each kernel, with room for every item that can run at once,
        # and on Max for twice as many. It gives up only when that is more than all the device's memory, so
        # we allow a quarter, and leave the rest for arrays.
        threads = libsycl.intel_info(self.dpctl, "gpu_hw_threads_per_eu") or 8
        items = info.max_compute_units * threads * max(info.sub_group_sizes)
        return min(most, info.global_mem_size // 4 // items // 1024 * 1024)

    @functools.cached_property
    def info(self) -> abi.DeviceInfo:
        device, platform = self.dpctl, self.dpctl.sycl_platform
        identifier, images = libsycl.intel_info(device, "uuid"), device.has_aspect_image
        clock = libsycl.intel_info(device, "memory_clock_rate")
        return abi.DeviceInfo(
            name=device.name.strip(),
            vendor=device.vendor,
            kind=device.device_type.name,
            platform=abi.Platform(platform.name, platform.vendor, platform.version, device.backend.name),
            driver_version=device.driver_version,
            max_compute_units=device.max_compute_units,
            max_work_group_size=device.max_work_group_size,
            max_work_item_sizes=tuple(device.max_work_item_sizes3d),
            global_mem_size=device.global_mem_size,
            local_mem_size=device.local_mem_size,
            max_mem_alloc_size=device.max_mem_alloc_size,
            sub_group_sizes=tuple(filter(None, device.sub_group_sizes)),  # PoCL lists 0
            uuid=None if identifier is None else str(uuid.UUID(bytes=bytes(identifier))),
            device_id=libsycl.intel_info(device, "device_id"),
            integrated=self.has("ext_oneapi_is_integrated_gpu"),
            max_clock_frequency=device.max_clock_frequency or None,
            memory_clock_rate=1000 * clock if clock else None,
            memory_bus_width=libsycl.intel_info(device, "memory_bus_width") or None,
            global_mem_cache_size=device.global_mem_cache_size,
            image2d_max=(device.image_2d_max_width, device.image_2d_max_height) if images else None,
            image3d_max=(device.image_3d_max_width, device.image_3d_max_height, device.image_3d_max_depth)
            if images
            else None,
            partition_max_sub_devices=device.partition_max_sub_devices,
            **(self._backend if self.has_handle else public).describe(device),
        )

    def has(self, aspect: str) -> bool | None:
        answer = getattr(self.dpctl, "has_aspect_" + aspect.removeprefix("ext_oneapi_"), None)
        return libsycl.has_aspect(self.dpctl, _RENAMED.get(aspect, aspect)) if answer is None else answer

    def default_context(self) -> abi.Context:
        if self.parent() is not None or self.components():  # the platform's holds neither
            return self.driver.create_context([*self.components(), self])
        return self.driver.adopt(self.dpctl.sycl_platform.default_context)  # type: ignore[return-value]

    def sees_host_memory_live(self) -> bool:
        # Whatever a GPU's driver says of atomics, it also resets a kernel that waits for long. And on a CPU
        # it would hold one of the few workers, unless it can run on a thread of ours.
        own_thread = "cl_intel_exec_by_local_thread" in (self.info.extensions or ())
        return bool(self.dpctl.is_cpu) and own_thread and super().sees_host_memory_live()

    @functools.cached_property
    def _atomic_kinds(self) -> list[str]:
        if not self.has_handle:  # no GPU of Intel's has been seen to have them on host memory
            return ["device", "shared", *["host"] * self.dpctl.is_cpu]
        access = functools.partial(self._backend.memory_access, self._handle)
        return [kind for kind in ("device", "shared", "host") if access(kind) & _ATOMIC_ACCESS]

    def has_atomics_in(self, kind: str) -> bool:
        return kind in self._atomic_kinds

    def free_memory(self) -> int | None:
        return libsycl.intel_info(self.dpctl, "free_memory")

    def time(self) -> int | None:
        return self._backend.device_time(self._handle) if self.has_handle else None

    def _relative(self, device: dpctl.SyclDevice) -> SyclDevice | None:
        return None if device is None else SyclDevice(self.driver, device)

    def partition(self, kind: str, value: object) -> Sequence[abi.Device]:
        if kind == "cslice":
            raise UnsupportedError("dpctl cannot partition a device by compute slice")
        try:
            return [SyclDevice(self.driver, part) for part in self.dpctl.create_sub_devices(partition=value)]
        except dpctl.SyclSubDeviceCreationError as error:
            problem = InvalidValueError if self.info.partition_kinds else UnsupportedError
            raise problem(f"{self.info.name} could not be partitioned with {kind}={value!r}") from error

    def parent(self) -> abi.Device | None:
        return self._relative(self.dpctl.parent_device)

    def composite(self) -> abi.Device | None:
        return self._relative(self.dpctl.composite_device if self.dpctl.has_aspect_is_component else None)

    def components(self) -> Sequence[abi.Device]:
        parts = self.dpctl.component_devices() if self.dpctl.has_aspect_is_composite else ()
        return [SyclDevice(self.driver, part) for part in parts]

    def native_handle(self) -> int:
        exported.add(self)
        return native.handle(self.dpctl, "device")

    def to_dpctl(self) -> dpctl.SyclDevice:
        return self.dpctl
