"""What dpctl lacks, taken from libsycl's exported symbols.

A C++ exception cannot be caught through ctypes and aborts the process, so each call is made only where
it is known to succeed. No release but the `TESTED` ones is called at all: a query then gives None, and
`public` stands in for the rest.
"""

import ctypes
import functools
import re
from collections.abc import Iterable
from ctypes import byref, c_bool, c_int, c_uint, c_uint64
from pathlib import Path
from typing import Any

import dpctl

from jitsycl.abi import driver as abi
from jitsycl.drivers.sycl import capi
from jitsycl.drivers.sycl.capi import N, P
from jitsycl.drivers.sycl.environment import TESTED, installed_file, sycl_release
from jitsycl.drivers.sycl.ze_loader import library_at
from jitsycl.errors import UnsupportedError

#: Values of sycl::backend.
OPENCL, LEVEL_ZERO = 1, 2
_EXECUTABLE = 2
_PARTITIONS = {0x1086: "equally", 0x1087: "counts", 0x1088: "affinity"}
#: Zeros are a valid empty std::function, std::vector or sycl::property_list.
_EMPTY = ctypes.create_string_buffer(128)

_calloc = capi.optional("libc.so.6", "calloc", P, N, N)
_delete = capi.optional("libstdc++.so.6", "_ZdlPv", None, P)
_delete_array = capi.optional("libstdc++.so.6", "_ZdaPv", None, P)


@functools.cache
def _release() -> str | None:
    """That of the libsycl that dpctl runs on. PyTorch may have brought another."""
    known = capi.optional(capi.PATH, "_ZNK4sycl3_V16device6is_cpuEv", c_bool, P)
    return known and sycl_release(Path(library_at(ctypes.cast(known, P).value)).resolve())


def is_tested() -> bool:
    return _release() in TESTED


def _sycl(symbol: str, result: Any, *args: Any) -> Any:
    return capi.optional(capi.PATH, symbol, result, *args) if is_tested() else None


def _required(symbol: str, result: Any, *args: Any) -> Any:
    function = _sycl(symbol, result, *args)
    if function is None:
        raise UnsupportedError(
            f"this needs native handles, which jitsycl takes only from Intel's SYCL runtime {TESTED[0]} to "
            f"{TESTED[-1]}. The one in use is {_release() or 'of an unknown release'}. Run: jitsycl doctor"
        )
    return function


@functools.cache
def _header_table(*headers: str) -> dict[str, int]:
    """Names and numbers from libsycl's own headers, since the numbers change between releases."""
    files = filter(None, (installed_file(f"include/sycl/{header}") for header in headers))
    rows = re.findall(
        r"^__SYCL_\w+\((\w+), (\d\w*)", "".join(file.read_text() for file in files), re.MULTILINE
    )
    return {name: int(number, 0) for name, number in rows}


def has_aspect(device: dpctl.SyclDevice, aspect: str) -> bool | None:
    has = _sycl("_ZNK4sycl3_V16device3hasENS0_6aspectE", c_bool, P, c_int)
    number = _header_table("info/aspects.def", "info/aspects_deprecated.def").get(aspect)
    return has(device.addressof_ref(), number) if has and number is not None else None


def architecture(ip_version: int, is_cpu: bool) -> str | None:
    table = _header_table("ext/oneapi/experimental/device_architecture.def")
    names = {number: name for name, number in table.items()}
    if is_cpu:
        return names.get(0x03 << 56 | ip_version << 8, "x86_64")
    # The low 14 bits are the stepping, and the header lists only one for each GPU.
    alike = (name for number, name in names.items() if number >> 22 == ip_version >> 14)
    return names.get(ip_version << 8) or next(alike, None)


class _Uuid(ctypes.Structure):
    _fields_ = (("low", c_uint64), ("high", c_uint64))


def intel_info(device: dpctl.SyclDevice, name: str) -> Any:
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


def _info_query(name: str, result: Any, *args: Any) -> Any:
    return _sycl(
        f"_ZNK4sycl3_V16device13get_info_implINS0_4info6device{len(name)}{name}EEENS0_6detail"
        "11ABINeutralTINS6_19is_device_info_descIT_E11return_typeEE4typeEv",
        result,
        *args,
    )


def info_number(device: dpctl.SyclDevice, name: str, kind: Any) -> Any:
    """One of the `info::device` queries, whose result has the ctypes type `kind`."""
    query = _info_query(name, kind, P)
    return query(device.addressof_ref()) if query else None


def info_list(device: dpctl.SyclDevice, name: str, kind: Any) -> list[Any] | None:
    """One whose result is a std::vector of `kind`."""
    query, vector = _info_query(name, None, P, P), (N * 3)()
    if query is None:
        return None
    query(vector, device.addressof_ref())
    start, end, _ = vector
    values = list((kind * ((end - start) // ctypes.sizeof(kind))).from_address(start))
    _delete(start)
    return values


def _take_string(address: int) -> str:
    """The text of a sycl::detail::string, which is just a pointer that it owns."""
    text = ctypes.string_at(address).decode() if address else ""
    _delete_array(address)
    return text


def info_text(device: dpctl.SyclDevice, name: str) -> str | None:
    query, string = _info_query(name, None, P, P), N()
    if query is None:
        return None
    query(byref(string), device.addressof_ref())
    return _take_string(string.value)


def info_texts(device: dpctl.SyclDevice, name: str) -> tuple[str, ...] | None:
    strings = info_list(device, name, N)
    return None if strings is None else tuple(map(_take_string, strings))


def partition_kinds(properties: Iterable[int]) -> tuple[str, ...]:
    """The names of those that dpctl can use. SYCL numbers them as OpenCL does."""
    return tuple(_PARTITIONS[number] for number in properties if number in _PARTITIONS)


def get_native(thing: abi.DpctlObject, kind: str) -> int:
    """The back end's handle of a dpctl "platform", "device" or "context". OpenCL's comes retained."""
    return int(_required(f"_ZNK4sycl3_V1{len(kind)}{kind}9getNativeEv", N, P)(thing.addressof_ref()))


def get_native_queue(queue: dpctl.SyclQueue) -> tuple[int, bool]:
    """The same for a queue, and whether that is one of Level Zero's immediate command lists."""
    is_list = c_int()
    handle = _required("_ZNK4sycl3_V15queue9getNativeERi", N, P, P)(queue.addressof_ref(), byref(is_list))
    return handle, bool(is_list.value)


def _make(symbol: str, *args: Any) -> int:
    """Call a function of `sycl::detail`. Its result is a dpctl reference, which dpctl can delete."""
    make = _required(f"_ZN4sycl3_V16detail{symbol}", None, *[P] * (len(args) + 1))
    result: int = _calloc(1, 16)
    make(result, *args)
    return result


# SYCL takes over the handle that it is given, or on OpenCL one reference to it, unless noted.


def make_opencl_device(device: int) -> int:
    return _make("11make_deviceEmNS0_7backendE", device, OPENCL)


def make_opencl_context(context: int) -> int:
    symbol = (
        "12make_contextEmRKSt8functionIFvNS0_14exception_listEEENS0_7backendEbRKSt6vectorINS0_6"
        "deviceESaISA_EE"
    )
    return _make(symbol, context, _EMPTY, OPENCL, False, _EMPTY)


def make_opencl_queue(queue: int, context: dpctl.SyclContext, device: dpctl.SyclDevice) -> int:
    symbol = (
        "10make_queueEmiRKNS0_7contextEPKNS0_6deviceEbRKNS0_13property_listERKSt8functionIFvNS0_14"
        "exception_listEEENS0_7backendE"
    )
    return _make(
        symbol, queue, 0, context.addressof_ref(), device.addressof_ref(), False, _EMPTY, _EMPTY, OPENCL
    )


def make_level_zero_bundle(module: int, context: dpctl.SyclContext) -> capi.Owned:
    symbol = "18make_kernel_bundleEmRKNS0_7contextEbNS0_12bundle_stateENS0_7backendE"
    bundle = _make(symbol, module, context.addressof_ref(), False, _EXECUTABLE, LEVEL_ZERO)
    return capi.Owned(bundle, capi.delete_bundle)


def empty_bundle(context: dpctl.SyclContext, device: dpctl.SyclDevice) -> capi.Owned:
    symbol = "36get_empty_interop_kernel_bundle_implERKNS0_7contextERKSt6vectorINS0_6deviceESaIS6_EE"
    # dpctl's reference is the address of a sycl::device, which is one pointer: an array of one device.
    start = device.addressof_ref()
    end = start + ctypes.sizeof(P)
    return capi.Owned(_make(symbol, context.addressof_ref(), (N * 3)(start, end, end)), capi.delete_bundle)


def make_kernel(kernel: int, context: dpctl.SyclContext, bundle: capi.Owned, backend: int) -> int:
    """On OpenCL, SYCL retains the kernel."""
    symbol = "11make_kernelERKNS0_7contextERKNS0_13kernel_bundleILNS0_12bundle_stateE2EEEmbNS0_7backendE"
    return _make(symbol, context.addressof_ref(), bundle.reference, kernel, False, backend)
