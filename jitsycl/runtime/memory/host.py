"""Data in the host's own memory, as NumPy arrays."""

import ctypes
import sys

import numpy as np

from jitsycl.abi.classes import LOST_MASK
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang import dtypes

BYTE = np.dtype("u1")


def address_of(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


def bytes_at(address: int, nbytes: int) -> np.ndarray:
    return np.frombuffer(memoryview((ctypes.c_char * nbytes).from_address(address)), BYTE)


def unwrapped(values: object) -> object:
    """NumPy's view of host memory that offers only DLPack. Anything else is left as it is."""
    if hasattr(values, "__array__") or not hasattr(values, "__dlpack__"):
        return values
    try:
        return np.from_dlpack(values)
    except (BufferError, RuntimeError) as error:
        raise InvalidValueError(f"cannot reach the memory of this {type(values).__name__}: {error}") from None


def host_array(values: object, dtype: np.dtype | None = None) -> np.ndarray:
    """`np.asarray`, for what a device can hold."""
    values = unwrapped(values)
    if "numpy.ma" in sys.modules and isinstance(values, np.ma.MaskedArray):  # it is slow to import
        raise InvalidTypeError(LOST_MASK)
    try:
        host = np.asarray(values, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidValueError(f"cannot make an array of this {type(values).__name__}: {error}") from None
    dtypes.as_dtype(host.dtype.newbyteorder("="))
    return host
