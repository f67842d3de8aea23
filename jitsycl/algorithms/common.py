"""What the algorithms share: their inputs and their results."""

import numpy as np

from jitsycl.arrays import creation
from jitsycl.arrays.array import Array
from jitsycl.lang.dtypes import ArrayLike, DTypeLike, ShapeLike
from jitsycl.runtime.view import View


def flat(values: ArrayLike, beside: Array | None = None) -> Array:
    """All the elements in C order, on the device."""
    is_host = not hasattr(values, "__dlpack_device__") or isinstance(values, np.ndarray)
    array = creation.asarray(values, queue=beside.queue if beside is not None and is_host else None)
    return array if array.ndim == 1 else (array if array.is_contiguous else array.copy()).reshape(-1)


def beside(array: Array, shape: ShapeLike, dtype: DTypeLike) -> Array:
    return creation.empty(shape, dtype, queue=array.queue)


def view(array: Array) -> View:
    return array._view  # noqa: SLF001
