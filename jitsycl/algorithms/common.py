"""What the algorithms share: their inputs, and how work is cut up."""

import functools
from typing import NamedTuple

import numpy as np

from jitsycl.arrays import creation
from jitsycl.arrays.array import Array
from jitsycl.lang.dtypes import ArrayLike, DTypeLike, ShapeLike
from jitsycl.lang.ranges import NdRange
from jitsycl.runtime.devices.device import native_of


def flat(values: ArrayLike, beside: Array | None = None) -> Array:
    """All the elements in C order, on the device."""
    is_host = not hasattr(values, "__dlpack_device__") or isinstance(values, np.ndarray)
    array = creation.asarray(values, queue=beside.queue if beside is not None and is_host else None)
    return array if array.ndim == 1 else (array if array.is_contiguous else array.copy()).reshape(-1)


def beside(array: Array, shape: ShapeLike, dtype: DTypeLike) -> Array:
    return creation.empty(shape, dtype, queue=array.queue)


def takes_long_runs(array: Array) -> bool:
    """Whether an item of its device should work through consecutive elements alone, as a CPU's does."""
    return native_of(array.device).prefers_long_runs


_space = functools.lru_cache(maxsize=64)(NdRange)


class Chunks(NamedTuple):
    """`count` work-groups of `width` items, each with `size` consecutive elements but the last."""

    count: int  # type: ignore[assignment]
    width: int
    size: int

    @property
    def space(self) -> NdRange:
        return _space(self.count * self.width, self.width)


def group_size(array: Array) -> int:
    return min(native_of(array.device).usual_group_size, array.device.info.max_work_group_size)


def chunks(array: Array, vector_width: int, least_each: int = 16) -> Chunks:
    """A few large chunks for each compute unit. On a CPU, `vector_width` is 1 or a vector's width."""
    width = vector_width if takes_long_runs(array) else group_size(array)
    unit = width * least_each * (64 if takes_long_runs(array) else 1)
    most = 8 * array.device.info.max_compute_units
    size = max(1, -(-array.size // (most * unit))) * unit
    return Chunks(-(-array.size // size), width, size)
