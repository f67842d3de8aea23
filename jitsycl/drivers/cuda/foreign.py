"""`__cuda_array_interface__`, in both directions."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.drivers.cuda.calls import checked
from jitsycl.drivers.cuda.events import CudaEvent
from jitsycl.drivers.cuda.queue import CudaQueue
from jitsycl.errors import InvalidValueError

if TYPE_CHECKING:
    from jitsycl.drivers.cuda.driver import CudaDevice

DLPACK_TYPES = {"device": 2, "host": 3, "shared": 13}
#: How the interface names the default stream, which is 0 elsewhere.
_LEGACY_STREAM = 1


class StreamOrder(abi.Order):
    def __init__(self, device: CudaDevice, key: Hashable, stream: Callable[[], int]) -> None:
        """`key` is the stream's handle, unless that may change."""
        self.device, self.key, self._stream = device, key, stream

    def pending(self) -> Sequence[abi.Event]:
        self.device.enter()
        return [CudaEvent(self.device, self._stream())]

    def follow(self, event: CudaEvent) -> None:
        self.device.enter()
        event.hold_up(self._stream())

    def between(self, command: abi.Command, queue: CudaQueue, after: abi.Events) -> abi.Event:
        event = queue.issue_on(self.device, self._stream(), command, after)
        return event or super().between(command, queue, after)


def _identify_torch(tensor: Any) -> Hashable:
    try:
        place = tensor.data_ptr(), tensor.stride(), tensor.get_device()
    except RuntimeError:  # it is sparse or nested
        return None
    return place, tensor.shape, tensor.dtype, tensor.requires_grad or tensor.is_neg() or tensor.is_conj()


def _stream_of_torch(number: int) -> Callable[[], int]:
    """The public `current_stream` takes a third of a launch."""
    return functools.partial(sys.modules["torch"]._C._cuda_getCurrentRawStream, number)  # noqa: SLF001


def _stream_of_cupy(number: int) -> Callable[[], int]:
    current = sys.modules["cupy"].cuda.get_current_stream
    return lambda: current(number).ptr


_identify_cupy = operator.attrgetter("data.ptr", "data.device_id", "shape", "strides", "dtype")
#: By an array's class, as a subclass may describe itself otherwise.
_LIBRARIES: dict[tuple[str, str], tuple[Callable[[Any], Hashable], Callable[[int], Callable[[], int]]]] = {
    ("cupy", "ndarray"): (_identify_cupy, _stream_of_cupy),
    ("torch", "Tensor"): (_identify_torch, _stream_of_torch),
}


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
            if owner.is_conj() or owner.is_neg():  # type: ignore[attr-defined]
                raise InvalidValueError(
                    "PyTorch has not yet applied this tensor's conjugation or negation to its memory: "
                    "pass t.resolve_conj().resolve_neg()"
                )
        elif type(owner).__module__.startswith("cupy"):  # it destroys a stream that nobody holds
            self._their_stream = sys.modules["cupy"].cuda.get_current_stream(ordinal)
        stream = 0 if stream == _LEGACY_STREAM else stream
        super().__init__(devices[ordinal], stream, lambda: stream)
        self.context, self._class = (
            self.device.default_context(),
            (type(owner).__module__, type(owner).__name__),
        )
        if self._class in _LIBRARIES:
            self.identify = _LIBRARIES[self._class][0]

    def order_of_its_like(self) -> abi.Order:
        """With whichever stream is the library's current one at each use."""
        return StreamOrder(self.device, self._class, _LIBRARIES[self._class][1](self.device.location.id))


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
