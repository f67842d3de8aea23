"""From dpctl's objects to the handles of their back end, and back."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from ctypes import c_int, c_uint64

import dpctl

from jitsycl.abi import driver as abi
from jitsycl.drivers.sycl import capi, libsycl, opencl
from jitsycl.drivers.sycl.capi import P
from jitsycl.errors import InvalidValueError, UnsupportedError

_THREAD_LOCAL_EXECUTION = 1 << 31  # CL_QUEUE_THREAD_LOCAL_EXEC_ENABLE_INTEL
_PROFILING = 1 << 1


def handle(thing: abi.DpctlObject, kind: str) -> int:
    """That of a dpctl "device", "context" or "queue", valid for as long as `thing` is."""
    device = thing if kind == "device" else thing.get_devices()[0] if kind == "context" else thing.sycl_device
    if device.backend == dpctl.backend_type.opencl:
        return opencl.handle(thing, kind)
    if device.backend != dpctl.backend_type.level_zero:
        raise UnsupportedError(f"jitsycl drives SYCL's OpenCL and Level Zero, not its {device.backend.name}")
    if kind != "queue":
        return libsycl.get_native(thing, kind)
    native, is_list = libsycl.get_native_queue(thing)
    if not is_list:  # the caller could not tell which of the two types it had got
        raise UnsupportedError(
            "this queue has no immediate command list. Set UR_L0_USE_IMMEDIATE_COMMANDLISTS=1 to give it one."
        )
    return native


def _first_word(address: int) -> bytes | None:
    """Read through the kernel, which answers a wild address with an error and not with a signal."""
    reader, writer = os.pipe()
    try:
        write = capi.optional("libc.so.6", "write", c_int, c_int, P, capi.N)
        return os.read(reader, 8) if 0 < address < 1 << 64 and write(writer, address, 8) == 8 else None
    finally:
        os.close(reader)
        os.close(writer)


def _is_opencl_object(address: int) -> bool:
    """OpenCL's loader calls through the first word of whatever it is given: its driver's dispatch table."""
    devices = dpctl.get_devices(backend="opencl")
    return _first_word(address) in {_first_word(opencl.handle(device, "device")) for device in devices}


def _level_zero_devices() -> Iterator[dpctl.SyclDevice]:
    for device in dpctl.get_devices(backend="level_zero"):
        yield device
        if device.has_aspect_is_component:
            yield device.composite_device
        if device.partition_max_sub_devices:
            with contextlib.suppress(dpctl.SyclSubDeviceCreationError):  # its parts are not tiles
                yield from device.create_sub_devices(partition="next_partitionable")


def find_device(native: int, exported: Iterable[dpctl.SyclDevice]) -> dpctl.SyclDevice:
    for device in exported:
        if handle(device, "device") == native:
            return device
    if _is_opencl_object(native) and opencl.queried("clGetDeviceInfo", native, 0x102B):  # its name
        opencl.function("clRetainDevice", c_int, P)(native)
        return capi.take("Device", libsycl.make_opencl_device(native))
    for device in _level_zero_devices():
        if handle(device, "device") == native:
            return device
    raise InvalidValueError(f"{native!r} is not the handle of an OpenCL device or of a Level Zero one")


def find_context(native: int, exported: Iterable[dpctl.SyclContext]) -> dpctl.SyclContext:
    """Level Zero cannot check a context or tell its devices, so there it must be one of `exported`."""
    if _is_opencl_object(native) and opencl.queried("clGetContextInfo", native, 0x1081):  # its devices
        opencl.function("clRetainContext", c_int, P)(native)
        return capi.take("Context", libsycl.make_opencl_context(native))
    for context in exported:
        if handle(context, "context") == native:
            return context
    raise InvalidValueError(
        f"{native!r} is not the handle of an OpenCL context, or of a Level Zero one that jitsycl gave out. "
        "For any other, use Context.from_dpctl."
    )


def pointer_device(address: int, context: dpctl.SyclContext) -> dpctl.SyclDevice | None:
    """The device of "device" or "shared" memory, or None if it has none."""
    devices = context.get_devices()
    if len(devices) == 1:
        return devices[0]
    if devices[0].backend == dpctl.backend_type.opencl:  # there SYCL always names the context's first
        owner = opencl.allocation_device(context, address)
        return next((device for device in devices if handle(device, "device") == owner), None)
    reference = capi.pointer_device(address, context.addressof_ref())
    return capi.take("Device", reference) if reference else None


def thread_local_queue(context: dpctl.SyclContext, device: dpctl.SyclDevice, profiling: bool) -> int | None:
    """A dpctl reference to a queue that runs each kernel on the thread that submits it."""
    create = opencl.function("clCreateCommandQueueWithProperties", P, P, P, P, P)
    if not create or device.backend != dpctl.backend_type.opencl:
        return None
    properties = (c_uint64 * 3)(0x1093, _THREAD_LOCAL_EXECUTION | _PROFILING * profiling, 0)
    queue = create(handle(context, "context"), handle(device, "device"), properties, None)
    return libsycl.make_opencl_queue(queue, context, device) if queue else None
