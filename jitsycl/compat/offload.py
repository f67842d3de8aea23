"""The older API's way to choose a device for NumPy arrays."""

import contextlib
from collections.abc import Iterator
from typing import Any

from jitsycl.errors import UnsupportedError
from jitsycl.runtime.devices.context import Context
from jitsycl.runtime.devices.device import Device, find_device
from jitsycl.runtime.devices.queue import Queue


def _queue_for(target: Any) -> Queue:  # noqa: ANN401 - it finds out what it has been given
    if not type(target).__module__.startswith("dpctl"):
        return find_device(target).default_queue
    if not hasattr(target, "sycl_device"):
        return Device.from_dpctl(target).default_queue
    if target.is_in_order:
        return Queue.from_dpctl(target)
    # jitsycl cannot submit to an out-of-order queue, which is dpctl's default, so another stands in.
    return Queue(Device.from_dpctl(target.sycl_device), Context.from_dpctl(target.sycl_context))


@contextlib.contextmanager
def offload_to_sycl_device(dpctl_device: object) -> Iterator[object]:
    """Send the launches of a `with` block to a device.

    Args:
        dpctl_device: A filter string such as "opencl:gpu", a device or queue of dpctl's, or a `js.Device`.

    Returns:
        A context manager. It gives an in-order `dpctl.SyclQueue`, or on CUDA and the simulator a `js.Queue`.

    Raises:
        DeviceError: There is no such device.
        InvalidTypeError: `dpctl_device` is none of those.
    """
    with _queue_for(dpctl_device) as queue:
        try:
            given: object = queue.to_dpctl()
        except UnsupportedError:
            given = queue
        yield given
