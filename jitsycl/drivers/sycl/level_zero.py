"""Level Zero itself: its queries, and modules built through it."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_bool, c_char, c_char_p, c_int, c_uint32, c_uint64
from typing import Any

import dpctl

from jitsycl.abi import driver as abi
from jitsycl.drivers.sycl import capi, libsycl, ze_loader
from jitsycl.drivers.sycl.capi import N, P
from jitsycl.errors import CompileError

_SPIRV, _NATIVE = 0, 1
#: By the values of sycl::memory_order, whose 2 is not in use.
_ORDERS = dict(zip((0, 1, 3, 4, 5), abi.MEMORY_ORDERS, strict=True))
_SCOPES = dict(enumerate(abi.MEMORY_SCOPES))
_ERRORS = {
    0x70000001: "the device is lost",
    0x70000002: "out of host memory",
    0x70000003: "out of device memory",
    0x70000004: "the build failed",
    0x70000005: "the link failed",
    0x70020000: "the driver cannot load its compiler",
    0x7800000F: "the native binary is not for this device",
    0x78000011: "the module has no such kernel",
}


def _call(name: str, *args: Any) -> int:
    """A function whose arguments are all handles or addresses. Gives its ze_result_t."""
    function = capi.optional(ze_loader.NAME, name, c_uint32, *[P] * len(args))
    return int(function(*args)) if function else 0x78000003  # an unsupported feature


def _structure(stype: int, **fields: Any) -> Any:
    """The maker of one of the structures that start with their type and a link to an extension."""
    layout = [("stype", c_uint32), ("next", P), *fields.items()]
    return functools.partial(type("Structure", (ctypes.Structure,), {"_fields_": layout}), stype)


_ModuleDescription = _structure(0x1B, format=c_uint32, size=N, code=c_char_p, options=c_char_p, constants=P)
_KernelDescription = _structure(0x1D, flags=c_uint32, name=c_char_p)
_KernelProperties = _structure(0x1E, counts=c_uint32 * 11, uuid=c_char * 32)
_KernelGroupSize = _structure(0x10013, largest=c_uint32)
_IpVersion = _structure(0x1000F, version=c_uint32)
_MemoryAccess = _structure(
    0x8, host=c_uint32, device=c_uint32, shared=c_uint32, cross_device=c_uint32, system=c_uint32
)
#: In this form, that of version 1.2, the timer's resolution is its frequency.
_DeviceProperties = _structure(
    0x20006, identity=c_uint32 * 6, max_allocation=c_uint64, layout=c_uint32 * 7, timer_hertz=c_uint64,
    timer_bits=c_uint32 * 2, uuid=c_char * 16, name=c_char * 256,
)  # fmt: skip


class _Extension(ctypes.Structure):
    _fields_ = (("name", c_char * 256), ("version", c_uint32))


def _extensions(device: dpctl.SyclDevice) -> list[str]:
    platform = capi.Owned(capi.device_platform(device.addressof_ref()), capi.delete_platform)
    driver, count = libsycl.get_native(platform, "platform"), c_uint32()
    _call("zeDriverGetExtensionProperties", driver, byref(count), None)
    found = (_Extension * count.value)()
    failed = _call("zeDriverGetExtensionProperties", driver, byref(count), found)
    return [] if failed else [extension.name.decode() for extension in found]


def describe(device: dpctl.SyclDevice) -> dict[str, Any]:
    """The fields of `DeviceInfo` that dpctl does not give."""

    def capabilities(name: str, names: dict[int, str]) -> tuple[str, ...] | None:
        values = libsycl.info_list(device, f"atomic_{name}_capabilities", c_int)
        return None if values is None else tuple(names[value] for value in names if value in values)

    ip = _IpVersion()
    properties = _DeviceProperties(ctypes.addressof(ip))
    _call("zeDeviceGetProperties", libsycl.get_native(device, "device"), byref(properties))
    partitions = libsycl.info_list(device, "partition_properties", ctypes.c_ssize_t)
    kinds = None if partitions is None else libsycl.partition_kinds(partitions)
    # SYCL's own list of domains is garbled on Level Zero, where tiles are the only one.
    domains = ("numa", "next_partitionable") if "affinity" in (kinds or ()) else ()
    images = device.has_aspect_image
    return {
        "version": libsycl.info_text(device, "version"),
        "architecture": libsycl.architecture(ip.version, device.is_cpu) if ip.version else None,
        "extensions": (*(libsycl.info_texts(device, "extensions") or ()), *_extensions(device)),
        "host_unified_memory": libsycl.info_number(device, "host_unified_memory", c_bool),
        "mem_base_addr_align": libsycl.info_number(device, "mem_base_addr_align", c_uint32),
        "image1d_max": libsycl.info_number(device, "image_max_buffer_size", N) if images else None,
        "atomic_orders": capabilities("memory_order", _ORDERS),
        "atomic_scopes": capabilities("memory_scope", _SCOPES),
        "fence_orders": capabilities("fence_order", _ORDERS),
        "fence_scopes": capabilities("fence_scope", _SCOPES),
        "partition_kinds": kinds,
        "affinity_domains": None if kinds is None else domains,
        "languages": ("spirv",),
    }


def memory_access(device: int, kind: str) -> int:
    """Its ze_memory_access_cap_flags_t for "device", "shared" or "host" memory."""
    access = _MemoryAccess()
    _call("zeDeviceGetMemoryAccessProperties", device, byref(access))
    return int(getattr(access, kind))


def allocation_size(context: dpctl.SyclContext, address: int) -> int:
    """That of the allocation that holds `address`, or 0 if there is none."""
    size = N()
    _call("zeMemGetAddressRange", libsycl.get_native(context, "context"), address, byref(P()), byref(size))
    return size.value


def device_time(device: int) -> int | None:
    properties, ticks = _DeviceProperties(), c_uint64()
    failed = _call("zeDeviceGetProperties", device, byref(properties)) or _call(
        "zeDeviceGetGlobalTimestamps", device, byref(c_uint64()), byref(ticks)
    )
    return None if failed or not properties.timer_hertz else ticks.value * 10**9 // properties.timer_hertz


def _fetched(name: str, handle: ctypes.c_void_p) -> bytes:
    """From a function that gives the size first, and the bytes when it is called again."""
    size = N()
    if _call(name, handle, byref(size), None) or not size.value:
        return b""
    buffer = ctypes.create_string_buffer(size.value)
    return b"" if _call(name, handle, byref(size), buffer) else buffer.raw


class LevelZeroProgram:
    """A module for one device of a context.

    SYCL owns the module and its kernels, since it alone knows when the last launch is over.
    """

    def __init__(self, context: dpctl.SyclContext, device: dpctl.SyclDevice) -> None:
        self._context, self._device, self._module = context, device, P()
        self._log = ""

    def _check(self, status: int) -> None:
        if status:
            reason = f": {_ERRORS[status]}" if status in _ERRORS else ""
            raise CompileError(f"{self._log}\nLevel Zero error {status:#x}{reason}".lstrip())

    def build(self, code: bytes, is_binary: bool, options: str) -> None:
        """This and `kernel` raise a `CompileError` whose message is the driver's log."""
        wanted = _ModuleDescription(None, _NATIVE if is_binary else _SPIRV, len(code), code, options.encode())
        handles = libsycl.get_native(self._context, "context"), libsycl.get_native(self._device, "device")
        log = P()
        status = _call("zeModuleCreate", *handles, byref(wanted), byref(self._module), byref(log))
        if log:
            self._log = (
                _fetched("zeModuleBuildLogGetString", log).rstrip(b"\0").decode(errors="replace").strip()
            )
            _call("zeModuleBuildLogDestroy", log)
        self._check(status)
        self._bundle = libsycl.make_level_zero_bundle(self._module.value or 0, self._context)

    def kernel(self, name: bytes) -> tuple[int, int]:
        """A new dpctl kernel and the size of its largest work-group."""
        kernel, wanted = P(), _KernelDescription(None, 0, name)
        # A module with undefined symbols builds, and only its log says which they are.
        self._check(_call("zeKernelCreate", self._module, byref(wanted), byref(kernel)))
        size = _KernelGroupSize()
        _call("zeKernelGetProperties", kernel, byref(_KernelProperties(ctypes.addressof(size))))
        reference = libsycl.make_kernel(kernel.value or 0, self._context, self._bundle, libsycl.LEVEL_ZERO)
        return reference, size.largest

    def binary(self) -> bytes | None:
        return _fetched("zeModuleGetNativeBinary", self._module) or None
