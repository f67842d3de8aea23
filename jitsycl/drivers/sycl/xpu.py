"""PyTorch's tensors on Intel GPUs, which it calls XPUs.

They live in Level Zero's default context. PyTorch passes them by DLPack, but there it neither names a
stream nor heeds one, so each use of ours is ordered with its current stream directly.
"""

import functools
import re
import sys
import warnings
from collections.abc import Sequence

import dpctl
import numpy as np

from jitsycl.abi import driver as abi
from jitsycl.drivers.sycl import capi, foreign
from jitsycl.drivers.sycl.environment import mapped_files
from jitsycl.drivers.sycl.queue import adopted_event
from jitsycl.errors import UnsupportedError


def is_tensor(thing: object) -> bool:
    return isinstance(thing, getattr(sys.modules.get("torch"), "Tensor", ()))


@functools.cache
def _runtimes() -> list[str]:
    """The SYCL runtimes in this process. Ask only once PyTorch has loaded its own."""
    return sorted(set(re.findall(r"/.*/libsycl\.so\S*", mapped_files())))


def _refuse_second_runtime() -> None:
    """The queue of one runtime would crash the other."""
    if len(_runtimes()) > 1:
        raise UnsupportedError(
            f"PyTorch and jitsycl cannot share memory across two SYCL runtimes: {' and '.join(_runtimes())}. "
            "Install a PyTorch for this version of intel-sycl-rt, or copy through NumPy."
        )


def may_use(queue: dpctl.SyclQueue) -> bool:
    """Whether PyTorch is loaded, and this is a queue of the one context that it knows."""
    is_loaded = hasattr(sys.modules.get("torch"), "xpu")
    return bool(is_loaded and queue.sycl_context == queue.sycl_device.sycl_platform.default_context)


def _current_queue(device: object) -> dpctl.SyclQueue:
    """A stream's `sycl_queue` is the address of a sycl::queue, which is what dpctl calls a reference."""
    address = sys.modules["torch"].xpu.current_stream(device).sycl_queue
    return capi.take("Queue", capi.copy_queue(address))


@functools.cache
def _index(device: dpctl.SyclDevice) -> int | None:
    """PyTorch's number for a dpctl device. It leaves out an integrated GPU beside a discrete one."""
    try:
        _refuse_second_runtime()
    except UnsupportedError as error:  # only a warning, as the array may have gone to another library
        warnings.warn(f"Our work is not ordered with PyTorch's. {error}", RuntimeWarning, stacklevel=1)
        return None
    indices = range(sys.modules["torch"].xpu.device_count())
    return next((n for n in indices if _current_queue(n).sycl_device == device), None)


class StreamOrder(foreign.QueueOrder):
    """That of a queue, and of whichever stream is PyTorch's current one on that device at each use."""

    def __init__(self, queue: dpctl.SyclQueue, managed: bool = False) -> None:
        super().__init__(queue, managed)
        self.key = "torch", queue

    def _streams(self) -> list[dpctl.SyclQueue]:
        if not sys.modules["torch"].xpu.is_initialized():  # then it has no work, and asking would start it
            return []
        index = _index(self._queue.sycl_device)
        current = self._queue if index is None else _current_queue(index)
        return [] if current == self._queue else [current]

    def pending(self) -> Sequence[abi.Event]:
        barriers = [adopted_event(queue.submit_barrier()) for queue in self._streams()]
        return [*super().pending(), *barriers]

    def follow(self, event: abi.Event) -> None:
        super().follow(event)
        for queue in self._streams():
            queue.submit_barrier([event.to_dpctl()])


class Tensor(foreign.UsmArray, StreamOrder):
    """It stays ordered with the stream that was current when we took it, as well as with later ones."""

    def __init__(self, driver: abi.Driver, tensor: object, layout: np.ndarray, read_only: bool) -> None:
        _refuse_second_runtime()
        super().__init__(driver, foreign.Described(_current_queue(tensor.device), layout, read_only))  # type: ignore[attr-defined]
