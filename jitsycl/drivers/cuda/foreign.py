"""`__cuda_array_interface__`, in both directions."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.drivers.cuda.calls import checked
from jitsycl.drivers.cuda.queue import CudaEvent

if TYPE_CHECKING:
    from jitsycl.drivers.cuda.driver import CudaDevice

DLPACK_TYPES = {"device": 2, "host": 3, "shared": 13}


class StreamOrder(abi.Order):
    def __init__(self, device: CudaDevice, stream: int) -> None:
        self.device, self._stream = device, stream
        self.key = stream

    def pending(self) -> Sequence[abi.Event]:
        self.device.enter()
        return [CudaEvent(self.device, self._stream)]

    def follow(self, event: CudaEvent) -> None:
        checked(cu.cuStreamWaitEvent(self._stream, event.handle, 0))


class CudaArray(StreamOrder, abi.Foreign):
    device: CudaDevice

    def __init__(self, devices: Sequence[CudaDevice], owner: object) -> None:
        described = owner.__cuda_array_interface__  # type: ignore[attr-defined]
        self.owner, (self.address, self.read_only) = owner, described["data"]
        self.shape, self.strides = tuple(described["shape"]), described.get("strides")
        self.dtype, self.kind, ordinal = np.dtype(described["typestr"]), "device", 0
        if self.address and 0 not in self.shape:
            wanted = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
            ordinal = int(checked(cu.cuPointerGetAttribute(wanted, self.address)))
        stream = described.get("stream") or 0
        if type(owner).__module__.startswith("torch"):  # it leaves its stream out
            stream = sys.modules["torch"].cuda.current_stream(owner.device).cuda_stream  # type: ignore[attr-defined]
        super().__init__(devices[ordinal], stream)
        self.context = self.device.default_context()


class Described:
    """GPU memory as CuPy and PyTorch take it. `layout` has its addresses, and keeps it alive."""

    def __init__(self, layout: np.ndarray, read_only: bool) -> None:
        self._layout = layout
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (layout.ctypes.data if layout.size else 0, read_only),
            "shape": layout.shape,
            "strides": None if layout.flags.c_contiguous else layout.strides,
            "typestr": layout.dtype.str,
            "stream": None,
        }
