"""Transposes a matrix through tiles in local memory, so that both reads and writes run along rows."""

from typing import Any

from jitsycl.algorithms import common
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.atomics import group_barrier
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.lang.memory import LocalAccessor
from jitsycl.lang.ranges import NdRange

_TILE, _ROWS = 32, 8


@kernel(wraparound=False)
def _transpose(item: Any, a: Any, out: Any) -> None:
    group, row, column = item.get_group(), item.get_local_id(0), item.get_local_id(1)
    top, left = group.get_group_id(0) * _TILE, group.get_group_id(1) * _TILE
    tile = LocalAccessor((_TILE, _TILE + 1), a.dtype)  # the spare column avoids bank conflicts
    for r in range(0, _TILE, _ROWS):
        if top + r + row < a.shape[0] and left + column < a.shape[1]:
            tile[r + row, column] = a[top + r + row, left + column]
    group_barrier(group)
    for r in range(0, _TILE, _ROWS):
        if left + r + row < a.shape[1] and top + column < a.shape[0]:
            out[left + r + row, top + column] = tile[column, r + row]


def transpose(matrix: ArrayLike, *, out: ArrayLike | None = None) -> Array:
    """Transpose a matrix in memory. `a.T` only gives a view.

    Args:
        matrix: Any 2-D array.
        out: A device array of the result's shape and dtype, which may be a square `matrix` itself.

    Returns:
        A contiguous `Array`, or `out`.

    Raises:
        InvalidTypeError: `out` has another dtype.
        InvalidValueError: `matrix` is not 2-D, or `out` has another shape.
    """
    wanted = common.as_out(out)
    a = common.on_device(matrix, wanted)
    if a.ndim != 2:
        raise InvalidValueError(f"expected a 2-D array, got shape {a.shape}")
    common.check_out(wanted, a.shape[::-1], a.dtype, a)
    result = common.workspace(wanted, a.shape[::-1], a.dtype, a)
    down, across = (-(-size // _TILE) for size in a.shape)
    _transpose[NdRange((down * _ROWS, across * _TILE), (_ROWS, _TILE))](a, result)
    return common.deliver(result, wanted)
