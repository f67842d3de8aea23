"""Histograms with evenly spaced bins, equal to NumPy's count for count."""

import math
import operator
from typing import Any

import numpy as np

from jitsycl.algorithms import common, reductions
from jitsycl.arrays import creation
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.atomics import AtomicRef, group_barrier
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.lang.memory import LocalAccessor, MemoryScope, PrivateArray
from jitsycl.lang.ranges import NdRange
from jitsycl.primitives import cutting

_MOST_LOCAL_BINS, _BATCH = 8192, 256
_ONE = np.uint32(1)


def _sure_bin(value: Any, guide: Any) -> Any:
    """The bin as arithmetic finds it, or -1 near a boundary and outside. It has no branch."""
    low, scale, doubt, end, _ = guide
    place = (value - low) * scale
    inside = (place >= 0) & (place < end)
    guess = np.int32(place if inside else 0)
    fraction = place - place.dtype.type(guess)
    return guess if inside & (doubt < fraction) & (fraction < 1 - doubt) else np.int32(-1)


def _bin(value: Any, sure: Any, edges: Any, guide: Any) -> int:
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
    while first < final:
        middle = (first + final + 1) >> 1
        first, final = (middle, final) if value >= edges[middle] else (first, middle - 1)
    return int(first)


@kernel(wraparound=False)
def _count_serially(item: Any, x: Any, edges: Any, guide: Any, size: int, rows: Any) -> None:
    chunk = item.get_global_id(0)
    row, end = rows[chunk], min(len(x), (chunk + 1) * size)
    # In two steps, so that the first is vectorized, and no load of the second waits for arithmetic.
    sure = PrivateArray(_BATCH, np.int32)
    for start in range(chunk * size, end, _BATCH):
        count = min(_BATCH, end - start)
        for n in range(count):
            sure[n] = _sure_bin(x[start + n], guide)
        for n in range(count):
            number = _bin(x[start + n], sure[n], edges, guide)
            if number >= 0:
                row[number] += 1


@kernel(wraparound=False)
def _count_together(item: Any, x: Any, edges: Any, guide: Any, size: int, rows: Any, shared: Any) -> None:
    group, member, width = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    chunk = group.get_group_id(0)
    row = rows[chunk % len(rows)]
    if shared is not None:
        for number in range(member, len(row), width):
            shared[number] = 0
        group_barrier(group)
    for i in range(chunk * size + member, min(len(x), (chunk + 1) * size), width):
        number = _bin(x[i], _sure_bin(x[i], guide), edges, guide)
        if number >= 0 and shared is not None:
            AtomicRef(shared, number, memory_scope=MemoryScope.WORK_GROUP).fetch_add(_ONE)
        elif number >= 0:
            AtomicRef(row, number).fetch_add(_ONE)
    if shared is not None:
        group_barrier(group)
        for number in range(member, len(row), width):
            if shared[number]:
                AtomicRef(row, number).fetch_add(shared[number])


@kernel
def _add_rows(item: Any, rows: Any, counts: Any) -> None:
    total = np.int64(0)
    for count in rows[:, item.get_id(0)]:
        total += count
    counts[item.get_id(0)] = total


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


def histogram(values: ArrayLike, bins: int = 10, range: tuple[float, float] | None = None) -> Array:
    """Count the elements that fall in each of some evenly spaced bins.

    Args:
        values: Any array or list. It is flattened.
        bins: How many bins.
        range: The lower edge of the first, and the upper edge of the last. By default, the extreme elements.

    Returns:
        An int64 `Array` with the counts of `np.histogram(values, bins, range)`, and not its edges.

    Raises:
        InvalidTypeError: The elements are not real numbers, or `bins` is not an integer.
        InvalidValueError: The range is not finite, or is reversed.

    Example:
        >>> js.algorithms.histogram([0, 1, 1, 3], bins=2, range=(0, 4)).tolist()
        [3, 1]
    """
    x = common.flat(values)
    if x.dtype.kind not in "iuf" or np.ndim(bins) or not hasattr(bins, "__index__"):
        raise InvalidTypeError(
            f"expected real numbers and a number of even bins, got {x.dtype} and {type(bins).__name__}"
        )
    bins = operator.index(bins)
    extremes = np.array([reductions.min(x), reductions.max(x)] if range is None and x.size else [], x.dtype)
    try:
        edges = np.histogram_bin_edges(extremes, bins, range)
    except (ValueError, TypeError) as error:
        raise InvalidValueError(str(error)) from None
    thresholds = _thresholds(edges, x.dtype, extremes if range is None else range) if x.size else ()
    if not len(thresholds):
        return creation.zeros(bins, np.int64, queue=x.queue)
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
    cut, on_device = cutting.chunks(x.device, x.size, 1), creation.asarray(thresholds, queue=x.queue)
    # Enough rows that no 32-bit count can overflow.
    row_count = cut.count if cutting.takes_long_runs(x.device) else -(-x.size // 2**31)
    rows = creation.zeros((row_count, bins), np.uint32, queue=x.queue)
    if cutting.takes_long_runs(x.device):
        _count_serially[NdRange(cut.count, 1)](x, on_device, guide, cut.size, rows)
    else:
        shared = LocalAccessor(bins, np.uint32) if bins <= _MOST_LOCAL_BINS else None
        _count_together[cut.space](x, on_device, guide, cut.size, rows, shared)
    counts = common.beside(x, bins, np.int64)
    _add_rows[bins](rows, counts)
    return counts
