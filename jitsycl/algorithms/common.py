"""What the algorithms share: their inputs, and how work is cut up."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from jitsycl.lang.ranges import NdRange
from jitsycl.runtime import allocation, registry
from jitsycl.runtime.array import Array


def flat(values: Any, beside: Array | None = None) -> Array:
    """All the elements in C order, on the device."""
    if type(values) is Array and values.ndim == 1 and not registry.entered_queues.get():
        values._check_usable()
        return values
    is_host = (beside is not None and not hasattr(values, "__dlpack_device__")) or isinstance(
        values, np.ndarray
    )
    array = allocation.asarray(values, queue=beside.queue if beside is not None and is_host else None)
    return array if array.ndim == 1 else (array if array.is_contiguous else array.copy()).reshape(-1)


def beside(array: Array, shape: Any, dtype: Any) -> Array:
    return allocation.empty(shape, dtype, queue=array.queue)


def on_cpu(array: Array) -> bool:
    """The simulator takes the GPU's kernels, so that they are checked for races."""
    return array.device.info.kind == "cpu" and array.device.backend != "sim"


_space = functools.lru_cache(maxsize=64)(NdRange)


class Chunks(NamedTuple):
    """`count` work-groups of `lanes` items, each with `size` consecutive elements but the last."""

    count: int  # type: ignore[assignment]
    lanes: int
    size: int

    @property
    def space(self) -> NdRange:
        return _space(self.count * self.lanes, self.lanes)


def group_size(array: Array) -> int:
    return 16 if array.device.backend == "sim" else min(256, array.device.info.max_work_group_size)


def chunks(array: Array, cpu_lanes: int, least_each: int = 16) -> Chunks:
    """A few large chunks for each compute unit. On a CPU, `cpu_lanes` is 1 or a vector's width."""
    lanes = cpu_lanes if on_cpu(array) else group_size(array)
    unit = lanes * least_each * (64 if on_cpu(array) else 1)
    most = 8 * array.device.info.max_compute_units
    size = max(1, -(-array.size // (most * unit))) * unit
    return Chunks(-(-array.size // size), lanes, size)
