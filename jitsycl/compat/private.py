"""Memory that belongs to one work-item."""

from jitsycl.lang.dtypes import DTypeLike, ShapeLike
from jitsycl.lang.memory import PrivateArray


def array(shape: ShapeLike, dtype: DTypeLike) -> PrivateArray:
    """Make an array for this work-item alone.

    Args:
        shape: Its lengths, which must be known when the kernel is compiled.
        dtype: That of its elements.

    Returns:
        An array of zeros. numba-dpex promised none, but gave them, and programs rely on it.
    """
    return PrivateArray(shape, dtype, fill_zeros=True)
