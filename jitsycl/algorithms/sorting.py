"""A stable radix sort, least significant digit first."""

from typing import Any

import numpy as np

from jitsycl.algorithms import common, scans
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.lang.memory import Const, PrivateArray
from jitsycl.primitives import cutting


def _ordered(key: Any, unsigned: Any) -> Any:
    """An unsigned integer that sorts as NumPy sorts the key: zeros of both signs together, and nan last."""
    top = unsigned(1 << 8 * key.dtype.itemsize - 1)
    if key.dtype.kind == "f":
        bits = (key + key.dtype.type(0)).view(unsigned)
        return ~unsigned(0) if key != key else ~bits if bits & top else bits | top
    return unsigned(key) ^ top if key.dtype.kind == "i" else unsigned(key)


@kernel(wraparound=False)
def _radix_pass(
    item: Any, source: Any, target: Any, places: Any, run: int, shift: int, bits: Const, unsigned: Any
) -> None:
    """With no `target`, count each run's digits into `places`. Otherwise move each key to its place."""
    number, keys = item.get_global_id(0), source[0]
    if number < places.shape[1]:
        own = PrivateArray(1 << bits, places.dtype)
        for digit in range(1 << bits):
            own[digit] = 0 if target is None else places[digit, number]
        for i in range(number * run, min(len(keys), (number + 1) * run)):
            key = keys[i]
            digit = np.int32((_ordered(key, unsigned) >> unsigned(shift)) & ((1 << bits) - 1))  # type: ignore[assignment]
            if target is not None:
                target[0][own[digit]] = key
                if len(source) == 2:
                    target[1][own[digit]] = source[1][i]
            own[digit] += 1
        if target is None:
            for digit in range(1 << bits):
                places[digit, number] = own[digit]


def sort(keys: ArrayLike, values: ArrayLike | None = None) -> Array | tuple[Array, ...]:
    """Sort an array into rising order. Equal keys keep their order, and nan comes last.

    Args:
        keys: Any array or list of real numbers. It is flattened, and left as it is.
        values: One of the same size, whose elements are moved with the keys.

    Returns:
        The sorted `Array`. With `values`, a pair: the keys and the values.

    Raises:
        InvalidTypeError: The keys are complex numbers or records.
        InvalidValueError: `values` has another size.

    Example:
        >>> keys, order = js.algorithms.sort([30, 10, 20], js.arange(3))
        >>> keys.tolist(), order.tolist()
        ([10, 20, 30], [1, 2, 0])
    """
    x = common.flat(keys)
    if x.dtype.kind not in "biuf":
        raise InvalidTypeError(f"expected keys that are real numbers, got {x.dtype}")
    source: tuple[Array, ...] = (x,) if values is None else (x, common.flat(values, x))
    if source[-1].size != x.size:
        raise InvalidValueError(f"expected a value for each of the {x.size} keys, got {source[-1].size}")
    buffers = [tuple(common.beside(x, x.size, array.dtype) for array in source) for _ in range(2)]
    if x.size:
        # A GPU item has few registers for its counters, so it takes smaller digits.
        bits = 8 if cutting.takes_long_runs(x.device) else 4
        run, count, space = cutting.runs(x.device, x.size, gpu_run=32)
        unsigned, index = np.dtype(f"u{x.itemsize}").type, np.uint32 if x.size < 2**32 else np.uint64
        counts = common.beside(x, (1 << bits, count), index)
        for shift in range(0, 8 * x.itemsize, bits):
            _radix_pass[space](source, None, counts, run, shift, bits, unsigned)
            places = scans.scan(counts, exclusive=True, dtype=index).reshape(counts.shape)
            buffers.reverse()
            _radix_pass[space](source, buffers[0], places, run, shift, bits, unsigned)
            source = buffers[0]
    return buffers[0][0] if values is None else buffers[0]
