"""The worker in which Intel's CPU runtime turns SPIR-V into a native binary. See `cpu_build`."""

import base64
import contextlib
import ctypes
import os
import signal
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

_CPU = 2  # CL_DEVICE_TYPE_CPU
_BUILD_LOG, _BINARY_SIZES, _BINARIES = 0x1183, 0x1165, 0x1166

_runtime: Any = None
_device, _context = c_void_p(), c_void_p()


def prepare(library: str) -> None:
    """Opens the runtime itself, since OpenCL's loader would start every other driver too."""
    global _runtime
    for name in ("libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so"):  # it cannot find them by itself
        with contextlib.suppress(OSError):
            ctypes.CDLL(os.path.join(os.path.dirname(library), name))
    _runtime = ctypes.CDLL(library)
    _runtime.clCreateContext.restype = _runtime.clCreateProgramWithIL.restype = c_void_p
    platform, status = c_void_p(), c_int()
    _runtime.clGetPlatformIDs(1, byref(platform), None)
    _runtime.clGetDeviceIDs(platform, c_uint64(_CPU), 1, byref(_device), None)
    _context.value = _runtime.clCreateContext(None, 1, byref(_device), None, None, byref(status))
    if not _context:
        raise RuntimeError(f"OpenCL refused a context with error {status.value}")


def _log(program: c_void_p) -> str:
    size = c_size_t()
    _runtime.clGetProgramBuildInfo(program, _device, _BUILD_LOG, c_size_t(0), None, byref(size))
    text = ctypes.create_string_buffer(size.value + 1)
    _runtime.clGetProgramBuildInfo(program, _device, _BUILD_LOG, size, text, None)
    return text.value.decode(errors="replace")


def _binary(program: c_void_p) -> bytes:
    size, word = c_size_t(), c_size_t(ctypes.sizeof(c_size_t))
    _runtime.clGetProgramInfo(program, _BINARY_SIZES, word, byref(size), None)
    binary = ctypes.create_string_buffer(size.value)
    _runtime.clGetProgramInfo(program, _BINARIES, word, byref(c_void_p(ctypes.addressof(binary))), None)
    return binary.raw


def answer(job: dict[str, Any]) -> dict[str, Any]:
    # The runtime's own handlers can deadlock as they print the stack.
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE):
        signal.signal(number, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, job["cpu_seconds"])  # which ends this process
    code, status = base64.b64decode(job["code"]), c_int()
    program = c_void_p(_runtime.clCreateProgramWithIL(_context, code, c_size_t(len(code)), byref(status)))
    if not program:
        return {"log": f"OpenCL refused the code with error {status.value}"}
    try:
        options = c_char_p(job["options"].encode())
        if failure := _runtime.clBuildProgram(program, 1, byref(_device), options, None, None):
            return {"log": f"{_log(program)}\nOpenCL error {failure}"}
        return {"binary": base64.b64encode(_binary(program)).decode()}
    finally:
        _runtime.clReleaseProgram(program)
