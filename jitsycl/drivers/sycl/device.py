"""A SYCL device, and what it can tell of itself."""

from __future__ import annotations

import functools
import os
import uuid
from collections.abc import Sequence
from typing import Any

import dpctl

from jitsycl.abi import driver as abi
from jitsycl.drivers.sycl import native
from jitsycl.errors import InvalidValueError, UnsupportedError

#: Aspects that SYCL has renamed.
_RENAMED = {
    "ext_oneapi_ballot_group": "ext_oneapi_fragment",
    "ext_oneapi_opportunistic_group": "ext_oneapi_fragment",
    "ext_oneapi_fixed_size_group": "ext_oneapi_chunk",
    "ext_oneapi_tangle_group": "ext_oneapi_tangle",
}
_PARTITIONS = {0x1086: "equally", 0x1087: "counts", 0x1088: "affinity"}
_DOMAINS = ("numa", "L4_cache", "L3_cache", "L2_cache", "L1_cache", "next_partitionable")


def native_handle(thing: Any, kind: str) -> int:
    handle = native.handle(thing, kind)
    if handle is None:
        raise UnsupportedError("native handles are available on OpenCL only")
    return handle


class SyclDevice(abi.Device):
    target = "spirv"

    def __init__(self, driver: Any, device: Any) -> None:
        self.driver = driver
        self.key = self.dpctl = device
        self.opencl = native.handle(device, "device")

    @property
    def build_settings(self) -> str:  # type: ignore[override]
        return repr(sorted(item for item in os.environ.items() if item[0].startswith(("CL_CONFIG_", "IGC_"))))

    @functools.cached_property
    def prefers_narrow_indices(self) -> bool:  # type: ignore[override]
        return bool(self.dpctl.is_gpu)

    def _text(self, parameter: int) -> str | None:
        answer = native.device_info(self.opencl, parameter)
        return None if answer is None else answer.rstrip(b"\0").decode()

    def _number(self, parameter: int) -> int | None:
        answer = native.device_info(self.opencl, parameter)
        return None if answer is None else int.from_bytes(answer, "little")

    def _capabilities(self, parameter: int) -> tuple[Any, Any]:
        """Orders and scopes, from a cl_device_atomic_capabilities."""
        bits = self._number(parameter)
        if bits is None:
            return None, None
        orders = tuple(
            name for name, bit in zip(abi.MEMORY_ORDERS, (1, 2, 2, 2, 4), strict=True) if bits & bit
        )
        # A scope implies the narrower ones, which OpenCL does not list for atomics.
        widest = max((n for n, bit in enumerate((8, 0, 16, 32, 64)) if bits & bit), default=-1)
        return orders, abi.MEMORY_SCOPES[: widest + 1]

    @functools.cached_property
    def info(self) -> abi.DeviceInfo:  # type: ignore[override]
        device, platform = self.dpctl, self.dpctl.sycl_platform
        extensions, domains, ip_version = self._text(0x1030), self._number(0x1045), self._number(0x4250)
        partitions, unified = native.device_info(self.opencl, 0x1044), self._number(0x1035)
        identifier, clock = native.intel_info(device, "uuid"), native.intel_info(device, "memory_clock_rate")
        atomics, fences, images = (
            self._capabilities(0x1063),
            self._capabilities(0x1064),
            device.has_aspect_image,
        )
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
            sub_group_sizes=tuple(device.sub_group_sizes),
            version=self._text(0x102F),
            architecture=None if ip_version is None else native.architecture(ip_version, device.is_cpu),
            extensions=None if extensions is None else tuple(extensions.split()),
            uuid=None if identifier is None else str(uuid.UUID(bytes=bytes(identifier))),
            device_id=native.intel_info(device, "device_id"),
            integrated=self.has("ext_oneapi_is_integrated_gpu"),
            host_unified_memory=None if unified is None else bool(unified),
            max_clock_frequency=device.max_clock_frequency or None,
            memory_clock_rate=1000 * clock if clock else None,
            memory_bus_width=native.intel_info(device, "memory_bus_width") or None,
            mem_base_addr_align=self._number(0x1019),
            global_mem_cache_size=device.global_mem_cache_size,
            image1d_max=self._number(0x1040) if images else None,
            image2d_max=(device.image_2d_max_width, device.image_2d_max_height) if images else None,
            image3d_max=(device.image_3d_max_width, device.image_3d_max_height, device.image_3d_max_depth)
            if images
            else None,
            atomic_orders=atomics[0],
            atomic_scopes=atomics[1],
            fence_orders=fences[0],
            fence_scopes=fences[1],
            partition_max_sub_devices=device.partition_max_sub_devices,
            partition_kinds=None
            if partitions is None
            else tuple(_PARTITIONS[kind] for kind in memoryview(partitions).cast("Q") if kind in _PARTITIONS),
            affinity_domains=None
            if domains is None
            else tuple(d for n, d in enumerate(_DOMAINS) if domains >> n & 1),
            languages=("spirv", "opencl")
            if self.opencl and device.has_aspect_online_compiler
            else ("spirv",),
        )

    def has(self, aspect: str) -> bool | None:
        answer = getattr(self.dpctl, "has_aspect_" + aspect.removeprefix("ext_oneapi_"), None)
        return native.has_aspect(self.dpctl, _RENAMED.get(aspect, aspect)) if answer is None else answer

    def default_context(self) -> abi.Context:
        if self.parent() is not None or self.components():  # the platform's holds neither
            return self.driver.create_context([*self.components(), self])
        return self.driver.adopt(self.dpctl.sycl_platform.default_context)  # type: ignore[return-value]

    def free_memory(self) -> int | None:
        return native.intel_info(self.dpctl, "free_memory")

    def time(self) -> int | None:
        return native.device_time(self.opencl)

    def _relative(self, device: Any) -> SyclDevice | None:
        return None if device is None else SyclDevice(self.driver, device)

    def partition(self, kind: str, value: Any) -> Sequence[abi.Device]:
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
        return native_handle(self.dpctl, "device")

    def to_dpctl(self) -> Any:
        return self.dpctl
