"""Stands in for PyTorch's XPU build, with the rules that its source has for sharing memory.

- Its devices are Level Zero's GPUs, numbered from 0, and all use the platform's default context.
- A stream is an in-order SYCL queue, and `sycl_queue` is that object's address.
- `__dlpack_device__` gives its own number, and `__dlpack__` waits for nothing.
- `from_dlpack` names no stream, finds the device from the pointer, and takes only device memory.
- It starts on first use.
"""

import contextlib
import ctypes
import sys
import types

import dpctl
import dpctl.memory
import numpy as np

from jitsycl.drivers.sycl import capi
from jitsycl.runtime.interop import dlpack

_devices, _current = [], {}


def install(backend="level_zero"):
    _devices[:] = dpctl.get_devices(backend=backend)
    sys.modules["torch"] = sys.modules[__name__]
    return sys.modules[__name__]


class Stream:
    def __init__(self, device=0):
        self.index, device = device, _devices[device]
        self.queue = dpctl.SyclQueue(device.sycl_platform.default_context, device, property="in_order")
        self.sycl_queue = self.queue.addressof_ref()

    def copy(self, destination, source, nbytes):
        capi.delete_event(capi.memcpy(self.sycl_queue, destination, source, nbytes, None, 0))


def _current_stream(device=0):
    index = getattr(device, "index", device)
    if index not in _current:
        _current[index] = Stream(index)
    return _current[index]


@contextlib.contextmanager
def _stream(stream):
    before, _current[stream.index] = _current_stream(stream.index), stream
    yield
    _current[stream.index] = before


xpu = types.SimpleNamespace(
    Stream=Stream,
    current_stream=_current_stream,
    stream=_stream,
    device_count=lambda: len(_devices),
    is_initialized=lambda: bool(_current),
)


class Tensor:
    """Contiguous float32, of one dimension."""

    requires_grad = False

    def __init__(self, owner, address, size, index):
        self._owner, self._address, self._size = owner, address, size
        self.device = types.SimpleNamespace(type="xpu", index=index)
        _current_stream(index)

    def data_ptr(self):
        return self._address

    def copy_(self, source):
        _current_stream(self.device).copy(self._address, source.data_ptr(), 4 * self._size)

    def tolist(self):
        host, stream = np.empty(self._size, "f4"), _current_stream(self.device)
        stream.copy(host.ctypes.data, self._address, host.nbytes)
        stream.queue.wait()
        return host.tolist()

    def __dlpack_device__(self):
        return 14, self.device.index

    def __dlpack__(self, *, stream=-1, max_version=None, dl_device=None, copy=None):
        if self.requires_grad:
            raise BufferError("this tensor requires a gradient")
        memory = (ctypes.c_float * self._size).from_address(self._address)
        memory.tensor = self
        place = 14, _devices[self.device.index].get_device_id()
        return dlpack.capsule_of(np.frombuffer(memory, "f4"), place, max_version)


def tensor(values, device=0):
    host, stream = np.array(values, "f4"), _current_stream(device)
    if not host.size:
        return Tensor(None, 0, 0, device)
    memory = dpctl.memory.MemoryUSMDevice(host.nbytes, queue=stream.queue)
    stream.copy(memory._pointer, host.ctypes.data, host.nbytes)
    stream.queue.wait()
    return Tensor(memory, memory._pointer, host.size, device)


def from_dlpack(array):
    assert array.__dlpack_device__()[0] == 14
    layout, _ = dlpack.imported(array)
    context = _devices[0].sycl_platform.default_context
    place = layout.ctypes.data, context.addressof_ref()
    if capi.pointer_kind(*place) != "device":
        raise RuntimeError("this is not device memory of the default context")
    index = _devices.index(capi.take("Device", capi.pointer_device(*place)))
    return Tensor(layout, layout.ctypes.data, layout.size, index)
