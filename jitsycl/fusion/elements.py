"""Functions of single elements, which generated kernels call."""

import functools
import operator
from typing import Any

import numpy as np

from jitsycl.lang.atomics import AtomicRef
from jitsycl.lang.memory import PrivateArray


def raised(base: Any, exponent: Any) -> Any:
    """For one exponent throughout. NumPy's short cuts for these are exact, and a device's `pow` is not."""
    if exponent == 2:
        return base * base
    if exponent == 0.5:
        return np.sqrt(base)
    if exponent == -1:
        return np.reciprocal(base)
    return base if exponent == 1 else base**exponent


@functools.cache
def of_mixed_signs(compare: Any) -> Any:
    """For an int64 and a uint64, in either order. A kernel's own comparison makes both unsigned."""

    def compared(a: Any, b: Any) -> Any:
        if a < 0 or b < 0:
            return compare(b < 0, a < 0)
        return compare(np.uint64(a), np.uint64(b))

    return compared


def wrapped(index: Any, length: Any) -> Any:
    return index + length if index < 0 else index


def is_within(index: Any, length: Any) -> Any:
    return (index >= 0) & (index < length)


def _first_extreme(beats: Any) -> Any:
    def better(a: Any, b: Any) -> Any:
        a_is_nan, b_is_nan = a[0] != a[0], b[0] != b[0]
        tied = (a[0] == b[0]) | (a_is_nan & b_is_nan)
        return b if (b[1] < a[1] if tied else beats(b[0], a[0]) | b_is_nan) else a

    return better


#: Of two pairs of a value and its index.
first_max, first_min = _first_extreme(operator.gt), _first_extreme(operator.lt)


def atomic_update(array: Any, index: Any, value: Any, combine: Any) -> None:
    """`array[index] = combine(array[index], value)`, for any function."""
    element, seen = AtomicRef(array, index), PrivateArray(1, array.dtype)
    seen[0] = element.load()
    while not element.compare_exchange(seen, array.dtype.type(combine(seen[0], value))):
        pass


def atomic_store(array: Any, index: Any, value: Any) -> None:
    """Plain stores to one element are a race, even of one value."""
    AtomicRef(array, index).store(value)


def atomic_add(array: Any, index: Any, value: Any) -> None:
    if array.dtype.kind == "c":
        AtomicRef(array.real, index).fetch_add(value.real)
        AtomicRef(array.imag, index).fetch_add(value.imag)
    else:
        AtomicRef(array, index).fetch_add(value)


def atomic_multiply(array: Any, index: Any, value: Any) -> None:
    atomic_update(array, index, value, np.multiply)


def atomic_maximum(array: Any, index: Any, value: Any) -> None:
    if array.dtype.kind == "f":  # a device's own would drop a nan
        atomic_update(array, index, value, np.maximum)
    else:
        AtomicRef(array, index).fetch_max(value)


def atomic_minimum(array: Any, index: Any, value: Any) -> None:
    if array.dtype.kind == "f":
        atomic_update(array, index, value, np.minimum)
    else:
        AtomicRef(array, index).fetch_min(value)
