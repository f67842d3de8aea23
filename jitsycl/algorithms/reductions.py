"""Reductions: each work-group reduces a chunk, and then one group reduces their results."""

from __future__ import annotations

import builtins
import operator
from typing import Any

import numpy as np

from jitsycl.algorithms import common, operations
from jitsycl.algorithms.operations import Combine
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.dtypes import ArrayLike, DTypeLike
from jitsycl.lang.groups import reduce_over_group
from jitsycl.lang.memory import Const
from jitsycl.runtime.view import allocate

#: In a larger chunk, an item's running sum of float32 would lose accuracy.
_LARGEST_CHUNK = 2**16
_VECTOR_WIDTH = 16


def element(inputs: Any, outputs: Any, i: int) -> Any:
    return outputs[0].dtype.type(inputs[0][i])


def _product(inputs: Any, outputs: Any, i: int) -> Any:
    return outputs[0].dtype.type(inputs[0][i]) * outputs[0].dtype.type(inputs[1][i])


def _with_index(inputs: Any, outputs: Any, i: int) -> Any:
    return inputs[0][i], np.int64(i) if len(inputs) == 1 else inputs[1][i]


def _first_extreme(beats: Any) -> Any:
    def better(a: Any, b: Any) -> Any:
        a_is_nan, b_is_nan = a[0] != a[0], b[0] != b[0]
        tied = (a[0] == b[0]) | (a_is_nan & b_is_nan)
        return b if (b[1] < a[1] if tied else beats(b[0], a[0]) | b_is_nan) else a

    return better


_FIRST_MAX, _FIRST_MIN = _first_extreme(operator.gt), _first_extreme(operator.lt)


@kernel(wraparound=False)
def _reduce_chunks(
    item: Any, inputs: Any, outputs: Any, size: int, load: Any, combine: Any, commutes: Const
) -> None:
    group, member, width = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    start = group.get_group_id(0) * size
    count = builtins.min(size, len(inputs[0]) - start)
    rounds = count // width

    def at(step: int) -> Any:
        # Neighbouring items read neighbouring elements, unless order matters.
        return load(inputs, outputs, start + (step * width + member if commutes else member * rounds + step))

    def four(step: int, gap: int) -> Any:
        return combine(combine(at(step), at(step + gap)), combine(at(step + 2 * gap), at(step + 3 * gap)))

    def either(a: Any, b: Any) -> Any:
        return (a[0], combine(a[1], b[1])) if a[0] and b[0] else a if a[0] else b

    # Every item of the group makes the same number of rounds, which lets a CPU vectorize them.
    total = load(inputs, outputs, start)
    if rounds:
        total = at(0)
        # Eight loads are in flight. From eight distant places, they keep a CPU's prefetchers busier.
        eighth, apart = (rounds - 1) // 8, commutes and width <= _VECTOR_WIDTH
        gap = eighth if apart else 1
        for number in range(eighth):
            step = 1 + (number if apart else 8 * number)
            total = combine(total, combine(four(step, gap), four(step + 4 * gap, gap)))
        for step in range(1 + 8 * eighth, rounds):
            total = combine(total, at(step))
    whole = reduce_over_group(group, (rounds > 0, total), either)
    if count % width:
        spare = rounds * width + member
        whole = either(
            whole,
            reduce_over_group(
                group, (spare < count, load(inputs, outputs, start + builtins.min(spare, count - 1))), either
            ),
        )
    if member == 0:
        results = whole[1] if len(outputs) == 2 else (whole[1],)
        outputs[0][group.get_group_id(0)] = results[0]
        if len(outputs) == 2:
            outputs[1][group.get_group_id(0)] = results[-1]


def chunk_totals(
    inputs: tuple[Array, ...],
    dtypes: list[np.dtype],
    cut: common.Chunks,
    load: Combine,
    combine: Combine,
    commutes: bool,
) -> tuple[Array, ...]:
    """A single total is put in host memory, which spares a copy."""
    queue = inputs[0].queue
    usm = "host" if cut.count == 1 and queue.device.has("usm_host_allocations") else "device"
    outputs = tuple([Array(allocate((cut.count,), dtype, usm, queue)) for dtype in dtypes])
    _reduce_chunks[cut.space](inputs, outputs, cut.size, load, combine, commutes)
    return outputs


def _reduce(
    inputs: tuple[Array, ...], dtypes: list[np.dtype], load: Combine, combine: Combine, commutes: bool
) -> np.generic:
    cut = common.chunks(inputs[0], vector_width=_VECTOR_WIDTH)
    size = builtins.min(cut.size, _LARGEST_CHUNK)
    while True:
        cut = common.Chunks(-(-inputs[0].size // size), cut.width, size)
        inputs = chunk_totals(inputs, dtypes, cut, load, combine, commutes)
        if cut.count == 1:
            return (inputs[-1].host_view() if inputs[-1].usm == "host" else inputs[-1].numpy())[0]
        load, size = _with_index if len(dtypes) == 2 else element, _LARGEST_CHUNK


def reduce(
    values: ArrayLike,
    op: str | Combine = "add",
    init: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> np.generic:
    """Combine all the elements of an array, in their order.

    Args:
        values: Any array or list. It is flattened.
        op: "add", "mul", "min", "max", "and", "or", "xor", a NumPy ufunc, or an associative function of two
            values that a kernel can call.
        init: A value that goes in front of the elements.
        dtype: The type to work in. By default NumPy's, so sums of bools and small integers have 64 bits.

    Returns:
        A NumPy scalar.

    Raises:
        InvalidValueError: `op` is known not to be associative, or the array is empty and there is neither
            an `init` nor an identity.
        CompileError: A kernel cannot call `op`.

    Example:
        >>> int(js.algorithms.reduce([3, 1, 4], lambda a, b: a if a > b else b))
        4
    """
    x = common.flat(values)
    operation = operations.resolve(op, x, init, dtype)
    combine, result, init = operation
    if not x.size:
        if (alone := operation.identity if init is None else operation.init) is None:
            raise InvalidValueError("an empty array has nothing to reduce: pass init=")
        return alone
    if init is None and x.size == 1 and combine in (np.hypot, np.gcd):
        init = operation.identity  # NumPy starts from it, which drops a lone element's sign
    running = np.dtype("f4") if result == "f2" and operation.is_ufunc else result
    total = _reduce((x,), [running], element, combine, operation.commutes)
    if init is not None:
        total = _reduce(
            (common.flat(np.array([init, total], running), x),), [running], element, combine, False
        )
    return result.type(total)


def sum(values: ArrayLike, dtype: DTypeLike | None = None) -> np.generic:
    """Add up all the elements of an array.

    Args:
        values: Any array or list. It is flattened.
        dtype: The type to work in. By default NumPy's, so sums of bools and small integers have 64 bits.

    Returns:
        A NumPy scalar, which is 0 for an empty array.

    Raises:
        InvalidTypeError: The elements are records.

    Example:
        >>> int(js.algorithms.sum(js.arange(101)))
        5050
    """
    return reduce(values, "add", dtype=dtype)


def min(values: ArrayLike) -> np.generic:
    """Find the smallest element of an array.

    Args:
        values: Any array or list. It is flattened.

    Returns:
        A NumPy scalar. It is nan if any element is.

    Raises:
        InvalidValueError: The array is empty.
        CompileError: The elements are complex numbers, which have no order.
    """
    return reduce(values, "min")


def max(values: ArrayLike) -> np.generic:
    """Find the largest element of an array.

    Args:
        values: Any array or list. It is flattened.

    Returns:
        A NumPy scalar. It is nan if any element is.

    Raises:
        InvalidValueError: The array is empty.
        CompileError: The elements are complex numbers, which have no order.
    """
    return reduce(values, "max")


def _index_of(values: ArrayLike, better: Combine) -> np.generic:
    x = common.flat(values)
    if not x.size:
        raise InvalidValueError("an empty array has no largest or smallest element")
    return _reduce((x,), [x.dtype, np.dtype("i8")], _with_index, better, True)


def argmax(values: ArrayLike) -> np.generic:
    """Find where the largest element of an array is.

    Args:
        values: Any array or list. It is flattened.

    Returns:
        The flat index of the first such element, or of the first nan.

    Raises:
        InvalidValueError: The array is empty.
        CompileError: The elements are complex numbers, which have no order.
    """
    return _index_of(values, _FIRST_MAX)


def argmin(values: ArrayLike) -> np.generic:
    """Find where the smallest element of an array is.

    Args:
        values: Any array or list. It is flattened.

    Returns:
        The flat index of the first such element, or of the first nan.

    Raises:
        InvalidValueError: The array is empty.
        CompileError: The elements are complex numbers, which have no order.
    """
    return _index_of(values, _FIRST_MIN)


def dot(first: ArrayLike, second: ArrayLike) -> np.generic:
    """Add up the products of the elements of two arrays.

    Args:
        first: Any array or list. It is flattened.
        second: Another, of the same size.

    Returns:
        A NumPy scalar. As in `sum`, and unlike in `np.dot`, bools and small integers are widened to 64 bits.

    Raises:
        InvalidValueError: The sizes differ.
    """
    x = common.flat(first)
    y = common.flat(second, x)
    if x.size != y.size:
        raise InvalidValueError(f"expected arrays of one size, got {x.size} and {y.size} elements")
    if x.dtype.names or y.dtype.names:
        raise InvalidTypeError(f"expected arrays of numbers, got {x.dtype} and {y.dtype}")
    result = np.promote_types(x.dtype, y.dtype)
    if result.kind in "biu":
        result = np.dtype("u8" if result.kind == "u" else "i8")
    elif result not in (x.dtype, y.dtype):
        result = operations.supported(result, x)
    running = np.dtype("f4") if result == "f2" else result
    return result.type(_reduce((x, y), [running], _product, operator.add, True) if x.size else 0)
