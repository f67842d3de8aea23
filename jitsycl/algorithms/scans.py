"""Prefix scans, and stream compaction on top of them."""

from typing import Any

import numpy as np

from jitsycl.algorithms import common, operations
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.dtypes import ArrayLike, DTypeLike
from jitsycl.primitives import cutting
from jitsycl.primitives.reducing import Combine
from jitsycl.primitives.scanning import scan_along
from jitsycl.runtime.transfers.fills import fill_async


def inclusive(x: Array, out: Array, combine: Combine, commutes: bool) -> None:
    scan_along(common.view(x), common.view(out), 0, combine, commutes)


def scan(
    values: ArrayLike,
    op: str | Combine = "add",
    *,
    exclusive: bool = False,
    init: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Compute running results over an array, as `np.cumsum` does for sums.

    Args:
        values: Any array or list. It is flattened.
        op: "add", "mul", "min", "max", "and", "or", "xor", a NumPy ufunc, or an associative function of two
            values that a kernel can call.
        exclusive: Whether each result leaves its own element out. The first is then `init`, or the identity.
        init: A value that goes in front of the elements.
        dtype: The type to work in. By default NumPy's, so sums of bools and small integers have 64 bits.

    Returns:
        A 1-D `Array` of the same size.

    Raises:
        InvalidValueError: `op` is known not to be associative, or is a function of yours in an exclusive
            scan with no `init`.

    Example:
        >>> js.algorithms.scan([3, 1, 4], exclusive=True).tolist()
        [0, 3, 4]
    """
    x, exclusive = common.flat(values), bool(exclusive)
    operation = operations.resolve(op, x, init, dtype)
    combine, result, init = operation
    if exclusive and init is None and operation.neutral is None:
        raise InvalidValueError("an exclusive scan with this function needs a first value: pass init=")
    out = common.beside(x, x.size + (init is not None), result)
    if init is not None:
        fill_async(out[:1], init)
        if x.size:
            _convert[x.size](x, out[1:])
        inclusive(out.copy(), out, combine, operation.commutes)
        return out[:-1] if exclusive else out[1:]
    if exclusive and x.size:
        fill_async(out[:1], operation.neutral)
    if x.size > exclusive:
        inclusive(x[: x.size - exclusive], out[int(exclusive) :], combine, operation.commutes)
    return out


@kernel
def _convert(item: Any, x: Any, out: Any) -> None:
    out[item.get_id(0)] = x[item.get_id(0)]


@kernel(wraparound=False)
def _compact_runs(item: Any, x: Any, tested: Any, keep: Any, run: int, counts: Any, out: Any) -> None:
    """With no `out`, count what each run keeps. Otherwise `counts` has the running totals."""
    number = item.get_global_id(0)
    if number * run < len(x):
        position = counts[number - 1] if out is not None and number else 0
        for i in range(number * run, min(len(x), (number + 1) * run)):
            if keep(tested[i]):
                if out is not None:
                    out[position] = x[i]
                position += 1
        if out is None:
            counts[number] = position


def compact(values: ArrayLike, keep: Combine | ArrayLike) -> Array:
    """Keep some of the elements of an array, as `a[mask]` does.

    Args:
        values: Any array or list. It is flattened.
        keep: A mask of the same size, or a function of one element that a kernel can call.

    Returns:
        A 1-D `Array` of those for which `keep` is true, in their order.

    Raises:
        InvalidValueError: The mask has another size.

    Example:
        >>> js.algorithms.compact([3, -1, 4], lambda x: x > 0).tolist()
        [3, 4]
    """
    x = common.flat(values)
    tested, test = (x, keep) if callable(keep) else (common.flat(keep, x), bool)
    if tested.size != x.size:
        raise InvalidValueError(f"expected a mask of {x.size} elements, got {tested.size}")
    if not x.size:
        return common.beside(x, 0, x.dtype)
    run, count, space = cutting.runs(x.device, x.size, gpu_run=8)
    counts = common.beside(x, count, np.int64)
    _compact_runs[space](x, tested, test, run, counts, None)
    ends = scan(counts)
    out = common.beside(x, int(ends[-1]), x.dtype)
    _compact_runs[space](x, tested, test, run, ends, out)
    return out
