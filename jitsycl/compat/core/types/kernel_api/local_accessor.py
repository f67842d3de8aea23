"""The type of a `LocalAccessor`, in a signature."""

import numpy as np

from jitsycl.compat.core.types.arrays import USMNdArray
from jitsycl.lang.dtypes import DTypeLike


class LocalAccessorType(USMNdArray):
    """The type of a `LocalAccessor` that is passed as an argument.

    Args:
        ndim: The number of its axes.
        dtype: That of its elements.
    """

    def __init__(self, ndim: int, dtype: DTypeLike) -> None:
        super().__init__(ndim, "C", dtype)

    def _label(self, ndim: int, layout: str, element: np.dtype) -> str:
        return f"LocalAccessorType({ndim}, {element})"
