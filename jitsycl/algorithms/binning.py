"""Finds the bin that NumPy would put a value in, with no need of fp64."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jitsycl.algorithms import common
from jitsycl.arrays import creation
from jitsycl.arrays.array import Array
from jitsycl.kernels.kernel import kernel
from jitsycl.runtime.contexts.recording import not_recording

UNORDERED_EDGES = "the edges of the bins must not fall or be nan"


class Bins(NamedTuple):
    """What a kernel needs to find a bin. It has a `guide` for even bins, and otherwise a `key`."""

    #: The least value of each bin, then the greatest of the last.
    edges: Array
    #: The numbers from which arithmetic guesses a bin.
    guide: tuple[np.generic, ...] | None
    #: Makes of a value what is compared with `edges`.
    key: Callable[..., object] | None


def sure_bin(value: Any, guide: Any) -> Any:
    """The bin as arithmetic finds it, or -1 near a boundary and outside. It has no branch."""
    low, scale, doubt, end, _ = guide
    place = (value - low) * scale
    inside = (place >= 0) & (place < end)
    guess = np.int32(place if inside else 0)
    fraction = place - place.dtype.type(guess)
    return guess if inside & (doubt < fraction) & (fraction < 1 - doubt) else np.int32(-1)


def _search(value: Any, edges: Any, first: int, final: int) -> int:
    """The last bin from `first` to `final` that starts at or below the value."""
    while first < final:
        middle = (first + final + 1) >> 1
        first, final = (middle, final) if value >= edges[middle] else (first, middle - 1)
    return int(first)


def even_bin(value: Any, sure: Any, edges: Any, guide: Any) -> int:
    """Where arithmetic was not `sure`, the edges decide. Outside them all, it is -1."""
    if sure >= 0:
        return int(sure)
    low, scale, _, _, last = guide
    place = (value - low) * scale
    if not edges[0] <= value <= edges[last + 1]:
        return -1
    guess = min(int(place), last) if 0 <= place < 2 * last + 2 else 0
    # The guess is mostly within a bin. For large numbers in a narrow range, it can be anywhere.
    if value < edges[guess]:
        first, final = guess - 1 if value >= edges[guess - 1] else 0, guess - 1
    elif guess < last and value >= edges[guess + 1]:
        first, final = guess + 1, guess + 1 if value < edges[guess + 2] else last
    else:
        return int(guess)
    return _search(value, edges, first, final)


def searched_bin(key: Any, edges: Any) -> int:
    """Outside all the edges, it is -1."""
    return _search(key, edges, 0, len(edges) - 2) if edges[0] <= key <= edges[len(edges) - 1] else -1


def _as_float64_orders(value: Any) -> Any:
    """An int64 that orders as `np.float64(value)` does: the bits of a float32 with 29 more of fraction."""
    if value.dtype.kind == "f":
        bits = np.int64(np.float32(value).view(np.int32))
        return -((bits & 0x7FFFFFFF) << 29) if bits < 0 else bits << 29
    size = np.uint64(0) - np.uint64(value) if value < 0 else np.uint64(value)
    if not size:
        return np.int64(0)
    exponent = min((int(np.float32(size).view(np.int32)) >> 23) - 127, 63)
    if not size >> np.uint64(exponent):  # float32 rounded it up to a power of two
        exponent -= 1
    top = size << np.uint64(63 - exponent)
    digits, dropped = np.int64(top >> np.uint64(11)), np.int64(top & np.uint64(0x7FF))
    # The leading digit adds the last 1 of the bias, 127. A tie rounds to even.
    bits = np.int64((exponent + 126) << 52) + digits + np.int64(dropped + (digits & 1) > 0x400)
    return -bits if value < 0 else bits


@kernel(wraparound=False)
def _make_keys(item: Any, edges: Any, keys: Any, key: Any) -> None:
    i = item.get_id(0)
    keys[i] = key(edges[i])
    if not edges[max(i - 1, 0)] <= edges[i]:  # in a graph's replay, the host has not seen them
        raise ValueError(UNORDERED_EDGES)


def _least_integer(edge: float) -> int:
    """The least that is `edge` or more as a float64, which is how NumPy compares them."""
    if abs(edge) < 2**53:
        return math.ceil(edge)
    midway = (int(math.nextafter(edge, -math.inf)) + int(edge)) // 2
    return midway if float(midway) >= edge else midway + 1


def _thresholds(edges: np.ndarray, dtype: np.dtype, span: tuple[float, float] | np.ndarray) -> np.ndarray:
    """The least element of each bin, then the greatest of the last. Comparing with those needs no fp64.

    Bins above the greatest integer of `dtype` are left out, and all are if none can hold an element.
    """
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            near = edges.astype(dtype)
            rounded = np.where(near < edges, np.nextafter(near, dtype.type(np.inf)), near)
            rounded[-1] = np.nextafter(near[-1], dtype.type(-np.inf)) if near[-1] > edges[-1] else near[-1]
        return rounded
    bounded = np.clip(edges.astype(float), -(2.0**65), 2.0**65).tolist()
    least, greatest = [*map(_least_integer, bounded[:-1])], -_least_integer(-bounded[-1])
    if span[0] != span[1]:  # NumPy compares with the ends of the range exactly, if they are integers
        least[0] = int(span[0]) if np.result_type(span[0]).kind in "iu" else least[0]
        greatest = int(span[1]) if np.result_type(span[1]).kind in "iu" else greatest
    low, high = max(least[0], np.iinfo(dtype).min), min(greatest, np.iinfo(dtype).max)
    kept = [*(max(edge, low) for edge in least if edge <= high), high] if low <= high else []
    return np.array(kept, "u8" if dtype == "u8" else "i8")


def _constant(values: np.ndarray, x: Array) -> Array:
    """A graph need not copy it again for each replay."""
    with not_recording():
        return creation.asarray(values, queue=x.queue)


def even(x: Array, edges: np.ndarray, span: tuple[float, float] | np.ndarray) -> Bins | None:
    """For the edges that NumPy spaced over `span`. None if no element can be in a bin."""
    bins, thresholds = len(edges) - 1, _thresholds(edges, x.dtype, span)
    if not len(thresholds):
        return None
    real = np.float64 if x.dtype == "f8" else np.float32
    low, high = float(edges[0]), float(edges[-1])
    scale = bins / (high - low)
    # How far rounding, of the edges and of the guess, can move a place, in bins.
    epsilon = float(max(np.finfo(real).eps, np.finfo(edges.dtype).eps))
    spacing = float(max(np.finfo(real).smallest_subnormal, np.finfo(edges.dtype).smallest_subnormal))
    doubt = 8 * max(epsilon * max(abs(low), abs(high), high - low), spacing) * scale
    if scale < float(np.finfo(real).tiny):  # it has lost digits itself
        doubt = 1
    with np.errstate(over="ignore"):
        guide = real(low), real(scale), real(doubt), real(bins), np.int32(len(thresholds) - 2)
    return Bins(_constant(thresholds, x), guide, None)


def uneven(x: Array, edges: np.ndarray | Array) -> Bins | None:
    """For any edges that do not fall. None if no element can be in a bin."""
    if isinstance(edges, np.ndarray):
        if edges.dtype.kind == "f":
            thresholds = _thresholds(edges.astype(float), x.dtype, (0, 0))
            return Bins(_constant(thresholds, x), None, thresholds.dtype.type) if len(thresholds) else None
        edges = _constant(edges, x)
    # NumPy compares in this type, which is float64 for many a pair that has none, such as int32 and float32.
    dtype = np.result_type(x.dtype, edges.dtype)
    is_imitated = dtype == "f8" and dtype not in (x.dtype, edges.dtype)
    key = _as_float64_orders if is_imitated else dtype.type
    keys = common.beside(x, edges.size, np.int64 if is_imitated else dtype)
    _make_keys[edges.size](common.flat(edges), keys, key)
    return Bins(keys, None, key)
