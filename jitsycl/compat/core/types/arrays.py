"""The type of an array, in a signature."""

import numpy as np
from numba.core import types
from numba.np.numpy_support import from_dtype

from jitsycl.errors import InvalidValueError
from jitsycl.lang.dtypes import DTypeLike, as_dtype
from jitsycl.runtime.view import supported_dtype


class USMNdArray(types.Array):
    """The type of an array. Any library's matches it, wherever its memory lies.

    Args:
        ndim: The number of its axes.
        layout: "C" or "F" for one that is contiguous in that order, or "A" for any.
        dtype: That of its elements. By default, the widest float that the current device has.
        usm_type: Has no effect.
        device: Has no effect.
        queue: Has no effect.

    Raises:
        InvalidTypeError: A device cannot hold `dtype`.
        InvalidValueError: `ndim` or `layout` is something else.
    """

    def __init__(
        self,
        ndim: int,
        layout: str = "C",
        dtype: DTypeLike = None,
        usm_type: str = "device",
        device: object = None,
        queue: object = None,
    ) -> None:
        if type(ndim) is not int or ndim < 0 or layout not in ("C", "F", "A"):
            raise InvalidValueError(
                f"expected a number of axes, and then the layout 'C', 'F' or 'A', got {ndim!r} and {layout!r}"
            )
        element = supported_dtype(np.dtype(float), None) if dtype is None else as_dtype(dtype)
        super().__init__(from_dtype(element), ndim, layout, name=self._label(ndim, layout, element))

    def _label(self, ndim: int, layout: str, element: np.dtype) -> str:
        return f"usm_ndarray({ndim}, '{layout}', {element})"


usm_ndarray = DpnpNdArray = USMNdArray
