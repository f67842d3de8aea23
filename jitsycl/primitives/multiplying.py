"""Matrix products in tiles: which products they suit, and how stacks reach the kernels."""

import math
from types import ModuleType

import numpy as np

from jitsycl.lang.dtypes import Shape
from jitsycl.primitives import cutting, lines, panel_product, tile_product
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View


def _method(device: Device) -> ModuleType:
    return panel_product if cutting.takes_long_runs(device) else tile_product


def suits(device: Device, dtype: np.dtype, shape: Shape, depth: int) -> bool:
    """For a result of this shape."""
    return dtype.char in "fd" and _method(device).suits(shape, depth)


def _batched(view: View, batch: Shape, queue: Queue) -> View:
    spread = copies.broadcast(view, (*batch, *view.shape[-2:]))
    return lines.reshaped(spread, (math.prod(batch), *view.shape[-2:]), queue)


def multiply(a: View, b: View, out: View, queue: Queue) -> None:
    """Start `np.matmul`, where it `suits`. `out` is contiguous, and apart from the others.

    The kernels get three axes each. `a` has its rows packed, and `b` may be one matrix for the whole stack.
    """
    batch = out.shape[:-2]
    if a.strides[-1] != a.dtype.itemsize:
        a = copies.packed_copy(a, "device", queue)
    b = _batched(b, batch if math.prod(b.shape[:-2]) > 1 else (1,) * (len(b.shape) - 2), queue)
    _method(queue.device).multiply(_batched(a, batch, queue), b, _batched(out, batch, queue), queue)
