"""OpenCL itself: its queries, and programs built through it."""

import ctypes
import functools
from ctypes import byref, c_char_p, c_int, c_uint, c_uint64
from typing import Any

import dpctl

from jitsycl.abi import driver as abi
from jitsycl.drivers.sycl import capi, libsycl
from jitsycl.drivers.sycl.capi import N, P
from jitsycl.drivers.sycl.environment import installed_file
from jitsycl.drivers.sycl.ze_loader import library_at
from jitsycl.errors import CompileError

_DOMAINS = ("numa", "L4_cache", "L3_cache", "L2_cache", "L1_cache", "next_partitionable")
#: Of cl_intel_unified_shared_memory: the query for each kind of memory.
_ACCESS_QUERIES = {"host": 0x4190, "device": 0x4191, "shared": 0x4192}

function = functools.partial(capi.optional, str(installed_file("lib/libOpenCL.so.1") or "libOpenCL.so.1"))


def handle(thing: abi.DpctlObject, kind: str) -> int:
    """That of a dpctl "device", "context" or "queue", valid for as long as `thing` is."""
    native = libsycl.get_native_queue(thing)[0] if kind == "queue" else libsycl.get_native(thing, kind)
    function(f"clRelease{'CommandQueue' if kind == 'queue' else kind.title()}", c_int, P)(native)
    return native


def queried(name: str, *args: Any) -> bytes | None:
    """The answer of one of the `clGet...Info` functions."""
    query, size = function(name, c_int, *[P] * (len(args) - 1), c_uint, N, P, P), N()
    if query(*args, 0, None, byref(size)):
        return None
    answer = ctypes.create_string_buffer(size.value)
    return None if size.value and query(*args, size, answer, None) else answer.raw


def driver_library(device: int) -> str:
    """The file of the device's driver. An OpenCL object starts with a table of that driver's functions."""
    table = ctypes.cast(device, ctypes.POINTER(ctypes.POINTER(P)))[0]
    return library_at(table[3])  # clGetDeviceInfo


def _text(device: int, parameter: int) -> str | None:
    answer = queried("clGetDeviceInfo", device, parameter)
    return None if answer is None else answer.rstrip(b"\0").decode()


def _number(device: int, parameter: int) -> int | None:
    answer = queried("clGetDeviceInfo", device, parameter)
    return None if answer is None else int.from_bytes(answer, "little")


def _capabilities(device: int, parameter: int) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
    """Orders and scopes, from a cl_device_atomic_capabilities."""
    bits = _number(device, parameter)
    if bits is None:
        return None, None
    orders = tuple(name for name, bit in zip(abi.MEMORY_ORDERS, (1, 2, 2, 2, 4), strict=True) if bits & bit)
    # A scope implies the narrower ones, which OpenCL does not list for atomics.
    widest = max((n for n, bit in enumerate((8, 0, 16, 32, 64)) if bits & bit), default=-1)
    return orders, abi.MEMORY_SCOPES[: widest + 1]


def describe(device: dpctl.SyclDevice) -> dict[str, Any]:
    """The fields of `DeviceInfo` that dpctl does not give."""
    native = handle(device, "device")
    text, number = functools.partial(_text, native), functools.partial(_number, native)
    extensions, domains, ip_version, unified = text(0x1030), number(0x1045), number(0x4250), number(0x1035)
    partitions = queried("clGetDeviceInfo", native, 0x1044)
    atomics, fences = _capabilities(native, 0x1063), _capabilities(native, 0x1064)
    return {
        "version": text(0x102F),
        "architecture": None if ip_version is None else libsycl.architecture(ip_version, device.is_cpu),
        "extensions": None if extensions is None else tuple(extensions.split()),
        "host_unified_memory": None if unified is None else bool(unified),
        "mem_base_addr_align": number(0x1019),
        "image1d_max": number(0x1040) if device.has_aspect_image else None,
        "atomic_orders": atomics[0],
        "atomic_scopes": atomics[1],
        "fence_orders": fences[0],
        "fence_scopes": fences[1],
        "partition_kinds": None
        if partitions is None
        else libsycl.partition_kinds(memoryview(partitions).cast("Q")),
        "affinity_domains": None
        if domains is None
        else tuple(d for n, d in enumerate(_DOMAINS) if domains >> n & 1),
        "languages": ("spirv", "opencl") if device.has_aspect_online_compiler else ("spirv",),
    }


def memory_access(device: int, kind: str) -> int:
    """Its cl_device_unified_shared_memory_capabilities_intel for a kind of memory."""
    return _number(device, _ACCESS_QUERIES[kind]) or 0


def can_round_division(device: int) -> bool:
    """CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT. Without it, a build that asks for that may fail."""
    return bool((_number(device, 0x101B) or 0) & 1 << 7)


def allocation_device(context: dpctl.SyclContext, address: int) -> int | None:
    """The handle of the device that an allocation was made for."""
    platform = _number(handle(context.get_devices()[0], "device"), 0x1031)
    find = function("clGetExtensionFunctionAddressForPlatform", P, P, c_char_p)
    entry, device = find(platform, b"clGetMemAllocInfoINTEL"), P()
    if entry:
        query = ctypes.CFUNCTYPE(c_int, P, P, c_uint, N, P, P)(entry)
        query(handle(context, "context"), address, 0x419D, ctypes.sizeof(P), byref(device), None)
    return device.value


def device_time(device: int) -> int | None:
    read, on_device = function("clGetDeviceAndHostTimer", c_int, P, P, P), c_uint64()
    return on_device.value if read and not read(device, byref(on_device), byref(c_uint64())) else None


class OpenClProgram:
    """A program for one device of a context."""

    def __init__(self, context: dpctl.SyclContext, device: dpctl.SyclDevice) -> None:
        self._program: int | None = None
        self._release = function("clReleaseProgram", c_int, P)
        self._context, self._device = context, P(handle(device, "device"))
        # SYCL never sees the program. Making a bundle of it, SYCL would build it again for the context's
        # other devices: without our options, and from a binary not at all, which aborts the process.
        self._bundle = libsycl.empty_bundle(context, device)

    def build(self, code: bytes, is_binary: bool, options: str) -> None:
        """This and `kernel` raise a `CompileError` whose message is the driver's log."""
        context, status = handle(self._context, "context"), c_int()
        if is_binary:
            create = function("clCreateProgramWithBinary", P, P, c_uint, P, P, P, P, P)
            length, start = N(len(code)), c_char_p(code)
            program = create(
                context, 1, byref(self._device), byref(length), byref(start), None, byref(status)
            )
        else:
            create = function("clCreateProgramWithIL", P, P, c_char_p, N, P)
            program = create(context, code, len(code), byref(status))
        if not program:
            raise CompileError(f"OpenCL refused the code with error {status.value}")
        self._program = program
        build = function("clBuildProgram", c_int, P, c_uint, P, c_char_p, P, P)
        if failure := build(program, 1, byref(self._device), options.encode(), None, None):
            log = queried("clGetProgramBuildInfo", program, self._device, 0x1183) or b""  # the log
            raise CompileError(log.rstrip(b"\0").decode(errors="replace") + f"\nOpenCL error {failure}")

    def kernel(self, name: bytes) -> tuple[int, int]:
        """A new dpctl kernel and the size of its largest work-group."""
        status = c_int()
        kernel = function("clCreateKernel", P, P, c_char_p, P)(self._program, name, byref(status))
        if not kernel:
            raise CompileError(f"OpenCL refused the kernel with error {status.value}")
        limit = queried("clGetKernelWorkGroupInfo", kernel, self._device, 0x11B0) or b""
        reference = libsycl.make_kernel(kernel, self._context, self._bundle, libsycl.OPENCL)
        function("clReleaseKernel", c_int, P)(kernel)
        return reference, int.from_bytes(limit, "little")

    def binary(self) -> bytes | None:
        # There is one for each device of the context, and a driver may fill more than it was asked to.
        devices = memoryview(queried("clGetProgramInfo", self._program, 0x1163) or b"").cast("Q").tolist()
        sizes = memoryview(queried("clGetProgramInfo", self._program, 0x1165) or b"").cast("Q")
        if self._device.value not in devices or len(sizes) != len(devices):
            return None
        buffers = [ctypes.create_string_buffer(size) for size in sizes]
        addresses = (P * len(buffers))(*(ctypes.addressof(b) if len(b) else None for b in buffers))
        query = function("clGetProgramInfo", c_int, P, c_uint, N, P, P)
        failed = query(self._program, 0x1166, ctypes.sizeof(addresses), addresses, None)
        return None if failed else buffers[devices.index(self._device.value)].raw or None

    def __del__(self) -> None:
        if self._program:
            self._release(self._program)
