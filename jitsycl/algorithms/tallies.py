"""Adds up what falls in each bin: into several rows of partial totals, and then across those."""

from typing import Any

import numpy as np

from jitsycl.algorithms.binning import Bins, even_bin, searched_bin, sure_bin
from jitsycl.arrays import creation
from jitsycl.arrays.array import Array
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.atomics import AtomicRef, group_barrier
from jitsycl.lang.memory import LocalAccessor, MemoryScope, PrivateArray
from jitsycl.primitives import cutting
from jitsycl.runtime.devices.device import Device

_MOST_LOCAL_BYTES, _BATCH, _IN_FLIGHT = 32768, 256, 4
#: In a larger chunk, a running sum of float32 would lose accuracy.
_FLOAT32_CHUNK = 2048
#: Smaller chunks take more rows, but only up to this many partial totals.
_MOST_TOTALS = 2**22


@kernel(wraparound=False)
def _tally_serially(item: Any, x: Any, weights: Any, bins: Any, size: int, rows: Any) -> None:
    chunk, (edges, guide, key) = item.get_global_id(0), bins
    end = min(len(x), (chunk + 1) * size)
    # In two steps, so that the first is vectorized, and no load of the second waits for arithmetic.
    found = PrivateArray(_BATCH, np.int32)
    for start in range(chunk * size, end, _BATCH):
        row, count = rows[chunk], min(_BATCH, end - start)
        for n in range(count):
            value = x[start + n]
            found[n] = searched_bin(key(value), edges) if guide is None else sure_bin(value, guide)
        for n in range(count):
            number = found[n] if guide is None else even_bin(x[start + n], found[n], edges, guide)
            if number >= 0:
                row[number] += rows.dtype.type(1 if weights is None else weights[start + n])


@kernel(wraparound=False)
def _tally_together(item: Any, x: Any, weights: Any, bins: Any, size: int, rows: Any, shared: Any) -> None:
    group, member, width = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    chunk, (edges, guide, key) = group.get_group_id(0), bins
    row = rows[chunk % len(rows)]
    if shared is not None:
        for number in range(member, len(row), width):
            shared[number] = 0
        group_barrier(group)
    end, held = min(len(x), (chunk + 1) * size), PrivateArray(_IN_FLIGHT, x.dtype)
    for start in range(chunk * size + member, end, _IN_FLIGHT * width):
        for k in range(_IN_FLIGHT):  # no load can pass an atomic
            held[k] = x[min(start + k * width, end - 1)]
        for k in range(_IN_FLIGHT):
            if (i := start + k * width) >= end:
                break
            if guide is None:
                number = searched_bin(key(held[k]), edges)
            else:
                number = even_bin(held[k], sure_bin(held[k], guide), edges, guide)
            weight = rows.dtype.type(1 if weights is None else weights[i])
            if number >= 0 and shared is not None:
                AtomicRef(shared, number, memory_scope=MemoryScope.WORK_GROUP).fetch_add(weight)
            elif number >= 0:
                AtomicRef(row, number).fetch_add(weight)
    if shared is not None:
        group_barrier(group)
        for number in range(member, len(row), width):
            if shared[number]:
                AtomicRef(row, number).fetch_add(shared[number])


@kernel
def _add_rows(item: Any, rows: Any, out: Any) -> None:
    total = lost = rows.dtype.type(0) if rows.dtype.kind == "f" else np.int64(0)
    for part in rows[:, item.get_id(0)]:
        if rows.dtype.kind == "f":  # Kahan's sum, as there may be thousands of rows
            corrected, before = part - lost, total
            total = before + corrected
            lost = (total - before) - corrected if np.isfinite(total) else rows.dtype.type(0)
        else:
            total += np.int64(part)
    out[item.get_id(0)] = out.dtype.type(total)


def _running_dtype(weights: Array | None, device: Device) -> np.dtype:
    if weights is None:
        return np.dtype("u4")
    if weights.dtype.kind == "f":
        return np.dtype("f8" if device.has("fp64") else "f4")
    # Sums wrap round, so the bits that the result lacks are not needed. Bools must not wrap to False.
    return np.dtype("i8" if weights.itemsize == 8 or weights.dtype.kind == "b" else "i4")


def tally(x: Array, weights: Array | None, bins: Bins, out: Array) -> None:
    """Start filling `out` with each bin's count, or its sum of real weights. All are 1-D, and not empty."""
    device, most_rows = x.device, max(1, _MOST_TOTALS // out.size)
    running, cut = _running_dtype(weights, device), cutting.chunks(device, x.size, vector_width=1)
    on_cpu, least = cutting.takes_long_runs(device), -(-x.size // most_rows)
    size = min(cut.size, max(_FLOAT32_CHUNK, least)) if running == "f4" else cut.size
    if on_cpu or (running.itemsize == 8 and not device.has("atomic64")):
        size = size if on_cpu else max(_BATCH, least)
        rows = creation.zeros((-(-x.size // size), out.size), running, queue=x.queue)
        _tally_serially[cutting.covering(device, len(rows))](x, weights, tuple(bins), size, rows)
    else:
        cut = cutting.Chunks(-(-x.size // size), cut.width, size)
        # Enough rows that no float32 sum grows long, and no 32-bit count can overflow.
        row_count = min(cut.count, most_rows) if running == "f4" else -(-x.size // 2**31)
        rows = creation.zeros((row_count, out.size), running, queue=x.queue)
        fits = out.size * running.itemsize <= _MOST_LOCAL_BYTES
        shared = LocalAccessor(out.size, running) if fits else None
        _tally_together[cut.space](x, weights, tuple(bins), size, rows, shared)
    _add_rows[out.size](rows, out)
