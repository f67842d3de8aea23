"""The element types that a device can hold."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from jitsycl.errors import InvalidTypeError, InvalidValueError

Shape = tuple[int, ...]
ShapeLike = SupportsIndex | Sequence[SupportsIndex]
#: Anything that `np.dtype` takes, or one of Numba's number types.
DTypeLike = object
#: A number, a list, or an array of NumPy, of ours or of another library.
ArrayLike = object

NUMBERS = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()))


def is_storable(dtype: np.dtype) -> bool:
    if dtype.names:
        return dtype.itemsize > 0 and all(is_storable(dtype[name].base) for name in dtype.names)
    return dtype in NUMBERS


def is_native(dtype: np.dtype) -> bool:
    """NumPy's `isnative` does not look into a record's subarrays."""
    return dtype == dtype.newbyteorder("=")


def as_dtype(spec: DTypeLike) -> np.dtype:
    """A storable dtype, from anything that NumPy takes or from one of Numba's number types."""
    if type(spec).__module__.startswith("numba."):
        spec = str(spec)
    try:
        dtype: np.dtype = np.dtype(spec)  # type: ignore[call-overload]
    except TypeError:
        raise InvalidTypeError(f"expected a dtype, got {spec!r}") from None
    if not is_storable(dtype):
        raise InvalidTypeError(
            f"a device cannot hold dtype {dtype}: expected bools, integers, floats or complex "
            "numbers in native byte order, or a structure of them"
            + ". Objects come of text, missing values, mixed types and integers beyond 64 bits"
            * dtype.hasobject
        )
    return dtype


def as_shape(shape: ShapeLike) -> Shape:
    try:
        sizes = tuple(
            map(operator.index, shape if type(shape) is not int and np.iterable(shape) else (shape,))
        )
    except TypeError:
        raise InvalidTypeError(f"a shape must be made of integers, got {shape!r}") from None
    if sizes and min(sizes) < 0:
        raise InvalidValueError(f"a shape must not be negative, got {sizes}")
    return sizes


def float_bits(dtype: np.dtype) -> int:
    """The width of the widest float in `dtype`, or 0 if it holds none."""
    if dtype.names:
        return max(float_bits(dtype[name].base) for name in dtype.names)
    return {"f": 8, "c": 4}.get(dtype.kind, 0) * dtype.itemsize


def alignment(dtype: np.dtype) -> int:
    """What compiled code assumes of an element's address, in bytes."""
    if dtype.names:
        widest = max(alignment(dtype[name].base) for name in dtype.names)
        return min(widest, dtype.itemsize & -dtype.itemsize)
    return dtype.alignment


def promoted_dtype(first: np.dtype, second: np.dtype) -> np.dtype:
    """NumPy's promotion, except that an integer never widens a float or becomes one."""
    exact = [dtype.kind in "biu" for dtype in (first, second)]
    if exact[0] != exact[1]:
        return second if exact[0] else first
    promoted = np.promote_types(first, second)
    return np.dtype("u8") if exact[0] and promoted.kind == "f" else promoted


def fits(value: int, dtype: np.dtype) -> bool:
    lowest = -(1 << 8 * dtype.itemsize - 1) if dtype.kind == "i" else 0
    return dtype.kind in "iu" and lowest <= value < lowest + (1 << 8 * dtype.itemsize)


def python_dtype(kind: str, real: np.dtype) -> np.dtype:
    """What a Python float ("f") or complex ("c") is in a kernel whose real type is `real`."""
    return real if kind == "f" else np.promote_types(real, "c8")


def numba_dtype(declared: np.dtype, given: np.dtype, real: np.dtype) -> np.dtype:
    """What a number becomes under an `@njit` signature, whose float64 stands for Python's float."""
    if declared.char not in "dD":
        return declared
    return python_dtype(declared.kind, np.finfo(promoted_dtype(real, given)).dtype)


def wrap_warning(dtype: np.dtype, is_wide: bool = False) -> str:
    if is_wide:
        return "an integer wrapped round, as 128 bits with a sign cannot hold it. Work in smaller steps."
    return f"an integer wrapped round, as {dtype} cannot hold it. Use a wider type, or cast if you mean that."


def lost_digits_warning(dtype: np.dtype) -> str:
    return f"an integer lost digits on its way to {dtype}. Use // or math.isqrt, or cast if you mean that."
