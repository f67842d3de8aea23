"""What dpctl lacks, taken from libsycl's exported symbols and from OpenCL.

Everything here is probed for, and gives None if it is missing. A C++ exception cannot be caught
through ctypes, so each libsycl call is made only where the SYCL specification says that it succeeds.
"""

from __future__ import annotations

import ctypes
import functools
import re
from ctypes import byref, c_bool, c_char_p, c_int, c_uint, c_uint64
from typing import Any

import dpctl

from jitsycl.drivers.sycl import installed_file
from jitsycl.drivers.sycl.capi import N, P, declare

_OPENCL_BACKEND, _EXECUTABLE = 1, 2
_THREAD_LOCAL_EXECUTION = 1 << 31  # CL_QUEUE_THREAD_LOCAL_EXEC_ENABLE_INTEL
_PROFILING = 1 << 1
#: Zeros are a valid empty std::function, std::vector or sycl::property_list.
_EMPTY = ctypes.create_string_buffer(128)


@functools.cache
def _function(library: str, name: str, result: Any, *args: Any) -> Any:
    try:
        return declare(ctypes.CDLL(library), name, result, *args)
    except (OSError, AttributeError):
        return None


_sycl = functools.partial(_function, "libsycl.so.9")
_opencl = functools.partial(_function, str(installed_file("lib/libOpenCL.so.1") or "libOpenCL.so.1"))
_malloc = _function("libc.so.6", "calloc", P, N, N)


def _header_table(*headers: str) -> dict[str, int]:
    """Names and numbers from libsycl's own headers, since the numbers change between releases."""
    files = filter(None, (installed_file(f"include/sycl/{header}") for header in headers))
    rows = re.findall(
        r"^__SYCL_\w+\((\w+), (\d\w*)", "".join(file.read_text() for file in files), re.MULTILINE
    )
    return {name: int(number, 0) for name, number in rows}


@functools.cache
def _aspects() -> dict[str, int]:
    return _header_table("info/aspects.def", "info/aspects_deprecated.def")


def has_aspect(device: Any, aspect: str) -> bool | None:
    has = _sycl("_ZNK4sycl3_V16device3hasENS0_6aspectE", c_bool, P, c_int)
    return has(device.addressof_ref(), _aspects()[aspect]) if has and aspect in _aspects() else None


class _Uuid(ctypes.Structure):
    _fields_ = (("low", c_uint64), ("high", c_uint64))


def intel_info(device: Any, name: str) -> Any:
    """One of the `ext::intel::info::device` queries, each of which has an aspect."""
    result = {"uuid": _Uuid, "free_memory": c_uint64}.get(name, c_uint)
    query = _sycl(
        f"_ZNK4sycl3_V16device13get_info_implINS0_3ext5intel4info6device{len(name)}{name}EEENS0_6detail"
        "11ABINeutralTINS8_19is_device_info_descIT_E11return_typeEE4typeEv",
        result,
        P,
    )
    aspect = "ext_intel_device_info_uuid" if name == "uuid" else f"ext_intel_{name}"
    return query(device.addressof_ref()) if query and has_aspect(device, aspect) else None


def handle(thing: Any, kind: str) -> int | None:
    """The OpenCL handle of a dpctl device, context or queue, valid for as long as `thing` is."""
    device = thing if kind == "device" else thing.get_devices()[0] if kind == "context" else thing.sycl_device
    symbol = f"_ZNK4sycl3_V1{len(kind)}{kind}9getNativeE{'Ri' if kind == 'queue' else 'v'}"
    get, release = (
        _sycl(symbol, P, P, P),
        _opencl(f"clRelease{'CommandQueue' if kind == 'queue' else kind.title()}", c_int, P),
    )
    if device.backend != dpctl.backend_type.opencl or not get or not release:
        return None
    native: int = get(thing.addressof_ref(), byref(c_int()))
    release(native)  # getNative retained it
    return native


def _queried(function: str, *args: Any) -> bytes | None:
    """The answer of one of OpenCL's `clGet...Info` functions."""
    query, size = _opencl(function, c_int, *[P] * (len(args) - 1), c_uint, N, P, P), N()
    if query(*args, 0, None, byref(size)):
        return None
    answer = ctypes.create_string_buffer(size.value)
    return None if size.value and query(*args, size, answer, None) else answer.raw


def device_info(device: int | None, parameter: int) -> bytes | None:
    return _queried("clGetDeviceInfo", device, parameter) if device else None


def architecture(ip_version: int, is_cpu: bool) -> str | None:
    names = {
        number: name
        for name, number in _header_table("ext/oneapi/experimental/device_architecture.def").items()
    }
    return names.get(0x03 << 56 | ip_version << 8, "x86_64") if is_cpu else names.get(ip_version << 8)


def device_time(device: int | None) -> int | None:
    read, on_device = _opencl("clGetDeviceAndHostTimer", c_int, P, P, P), c_uint64()
    return (
        on_device.value if device and read and not read(device, byref(on_device), byref(c_uint64())) else None
    )


def _make(symbol: str, *args: Any) -> int | None:
    """Call a `sycl::detail::make_*`. Its result is a dpctl reference, which dpctl can delete."""
    make = _sycl(f"_ZN4sycl3_V16detail{symbol}", None, *[P] * (len(args) + 1))
    if make is None:
        return None
    result: int = _malloc(1, 16)
    make(result, *args)
    return result


def make_device(device: int) -> int | None:
    if device_info(device, 0x102B) is None:  # CL_DEVICE_NAME
        return None
    _opencl("clRetainDevice", c_int, P)(device)  # SYCL takes over one reference
    return _make("11make_deviceEmNS0_7backendE", device, _OPENCL_BACKEND)


def make_context(context: int) -> int | None:
    if _queried("clGetContextInfo", context, 0x1081) is None:  # CL_CONTEXT_DEVICES
        return None
    _opencl("clRetainContext", c_int, P)(context)  # SYCL takes over one reference
    symbol = (
        "12make_contextEmRKSt8functionIFvNS0_14exception_listEEENS0_7backendEbRKSt6vectorINS0_6"
        "deviceESaISA_EE"
    )
    return _make(symbol, context, _EMPTY, _OPENCL_BACKEND, False, _EMPTY)


def thread_local_queue(context: Any, device: Any, profiling: bool) -> int | None:
    """A queue that runs each kernel on the thread that submits it."""
    create = _opencl("clCreateCommandQueueWithProperties", P, P, P, P, P)
    properties = (c_uint64 * 3)(0x1093, _THREAD_LOCAL_EXECUTION | _PROFILING * profiling, 0)
    handles = handle(context, "context"), handle(device, "device")
    queue = create(*handles, properties, None) if create and all(handles) else None
    if not queue:
        return None
    symbol = (
        "10make_queueEmiRKNS0_7contextEPKNS0_6deviceEbRKNS0_13property_listERKSt8functionIFvNS0_14"
        "exception_listEEENS0_7backendE"
    )
    # SYCL takes over our reference to the queue.
    return _make(
        symbol,
        queue,
        0,
        context.addressof_ref(),
        device.addressof_ref(),
        False,
        _EMPTY,
        _EMPTY,
        _OPENCL_BACKEND,
    )


_MAKE_BUNDLE = "18make_kernel_bundleEmRKNS0_7contextEbNS0_12bundle_stateENS0_7backendE"
_MAKE_KERNEL = "11make_kernelERKNS0_7contextERKNS0_13kernel_bundleILNS0_12bundle_stateE2EEEmbNS0_7backendE"


class OpenClProgram:
    """A program built through OpenCL itself, which gives the build log and the native binary."""

    def __init__(self, context: Any, device: int) -> None:
        self._context, self._device = context, P(device)
        self._program: int | None = None
        self._release = _opencl("clReleaseProgram", c_int, P)
        self.log = ""

    @staticmethod
    def available() -> bool:
        return all(_sycl(f"_ZN4sycl3_V16detail{name}", None) for name in (_MAKE_BUNDLE, _MAKE_KERNEL))

    def build(self, code: bytes, is_binary: bool, options: str) -> int | None:
        """A dpctl kernel bundle, or None with the reason in `log`."""
        context, status = handle(self._context, "context"), c_int()
        if is_binary:
            create = _opencl("clCreateProgramWithBinary", P, P, c_uint, P, P, P, P, P)
            program = create(
                context,
                1,
                byref(self._device),
                byref(N(len(code))),
                byref(c_char_p(code)),
                None,
                byref(status),
            )
        else:
            program = _opencl("clCreateProgramWithIL", P, P, c_char_p, N, P)(
                context, code, len(code), byref(status)
            )
        if not program:
            self.log = f"OpenCL refused the code with error {status.value}"
            return None
        self._program = program
        build = _opencl("clBuildProgram", c_int, P, c_uint, P, c_char_p, P, P)
        if failure := build(program, 1, byref(self._device), options.encode(), None, None):
            log = _queried("clGetProgramBuildInfo", program, self._device, 0x1183) or b""  # the log
            self.log = log.rstrip(b"\0").decode(errors="replace") + f"\nOpenCL error {failure}"
            return None
        return _make(
            _MAKE_BUNDLE, program, self._context.addressof_ref(), False, _EXECUTABLE, _OPENCL_BACKEND
        )

    def kernel(self, bundle: int, name: bytes) -> int | None:
        """A dpctl kernel. dpctl's own lookups each leak an OpenCL kernel, and with it the program."""
        kernel = _opencl("clCreateKernel", P, P, c_char_p, P)(self._program, name, None)
        if not kernel:
            return None
        reference = _make(_MAKE_KERNEL, self._context.addressof_ref(), bundle, kernel, False, _OPENCL_BACKEND)
        _opencl("clReleaseKernel", c_int, P)(kernel)  # SYCL retained it
        return reference

    def binary(self) -> bytes | None:
        sizes = memoryview(_queried("clGetProgramInfo", self._program, 0x1165) or b"").cast("Q")
        buffers = [ctypes.create_string_buffer(size) for size in sizes]  # one for each device
        addresses = (P * len(buffers))(*(ctypes.addressof(b) if len(b) else None for b in buffers))
        query = _opencl("clGetProgramInfo", c_int, P, c_uint, N, P, P)
        built = [buffer for buffer in buffers if len(buffer)]
        failed = query(self._program, 0x1166, ctypes.sizeof(addresses), addresses, None)
        return built[0].raw if len(built) == 1 and not failed else None

    def __del__(self) -> None:
        if self._program:
            self._release(self._program)
