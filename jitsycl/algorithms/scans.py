"""Prefix scans, and stream compaction."""

from typing import Any

from jitsycl.algorithms import common, operations
from jitsycl.algorithms.operations import Operation
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidValueError
from jitsycl.kernels.kernel import kernel
from jitsycl.lang.dtypes import ArrayLike, DTypeLike
from jitsycl.lang.memory import Const
from jitsycl.primitives import compacting, cutting, lines
from jitsycl.primitives.reducing import Combine
from jitsycl.primitives.replaying import Steps, Views, replayed
from jitsycl.primitives.scanning import scan_along, scan_line
from jitsycl.runtime.transfers.fills import fill_async
from jitsycl.runtime.view import View


@kernel(wraparound=False)
def _put_in_front(
    item: Any, x: Any, out: Any, init: Any, combine: Any, exclusive: Const, line: Any, first: int
) -> None:
    """Make the elements whose plain scan is that of `x` from `init`. Both arrays are flat."""
    i, (length, step) = first + item.get_id(0), line
    is_first = i % (length * step) < step
    if exclusive:
        out[i] = init if is_first else out.dtype.type(x[i - step])
    else:
        out[i] = combine(init, out.dtype.type(x[i])) if is_first else out.dtype.type(x[i])


def _inclusive(x: Array, out: Array, axis: int, operation: Operation) -> None:
    scan_along(common.view(x), common.view(out), axis, operation.combine, operation.commutes)


def _from_init(x: Array, out: Array, axis: int, operation: Operation, exclusive: bool) -> None:
    source, started = common.flat(x), common.beside(x, x.size, out.dtype)
    line = lines.around(x.shape, axis)[1:]
    for first, count in cutting.launches(x.size):
        _put_in_front[count](source, started, operation.init, operation.combine, exclusive, line, first)
    _inclusive(common.reshaped(started, x.shape), out, axis, operation)


def _from_neutral(x: Array, out: Array, axis: int, operation: Operation) -> None:
    """The neutral value is not combined with the rest: 0.0 would take the sign from a sum of -0.0."""
    before = (slice(None),) * axis
    fill_async(out[*before, :1], operation.neutral)
    rest = out[*before, 1:]
    scanned = rest if rest.is_contiguous else common.beside(x, rest.shape, rest.dtype)
    _inclusive(x[*before, :-1], scanned, axis, operation)
    common.deliver(scanned, rest)


@replayed
def _scan_by_name(steps: Steps, given: Views, name: str) -> View:
    combine, dtype, _ = operations.resolve(name, Array(given[0]), None, None)
    return scan_line(steps, given[0], dtype, combine, True)


def scan(
    values: ArrayLike,
    op: str | Combine = "add",
    *,
    exclusive: bool = False,
    init: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    axis: int | None = None,
    out: ArrayLike | None = None,
) -> Array:
    """Compute running results over an array, as `np.cumsum` does for sums.

    Args:
        values: Any array or list.
        op: "add", "mul", "min", "max", "and", "or", "xor", a NumPy ufunc, or an associative function of two
            values that a kernel can call.
        exclusive: Whether each result leaves its own element out. The first is then `init`, or the identity.
        init: A value that goes in front of the elements, of each line if there is an `axis`.
        dtype: The type to work in. By default NumPy's, so sums of bools and small integers have 64 bits.
        axis: Scan each line along this axis. By default the array is flattened.
        out: A device array of the result's shape and dtype, which may be `values`.

    Returns:
        An `Array` of the same shape, or with no `axis` a 1-D one of the same size.

    Raises:
        InvalidTypeError: `out` has another dtype.
        InvalidValueError: `op` is known not to be associative, or is a function of yours in an exclusive
            scan with no `init`. `out` has another shape, or there is no such axis.

    Example:
        >>> js.algorithms.scan([3, 1, 4], exclusive=True).tolist()
        [0, 3, 4]
        >>> js.algorithms.scan([[1, 2], [3, 4]], axis=0).tolist()
        [[1, 2], [4, 6]]
    """
    if (
        type(op) is str
        and init is dtype is axis is out is None
        and not exclusive
        and (view := common.ready(values))
    ):
        return Array(_scan_by_name(view.queue, (view,), op))
    wanted, exclusive = common.as_out(out), bool(exclusive)
    x, axis = common.along(common.on_device(values, wanted), axis)
    operation = operations.resolve(op, x, init, dtype)
    if exclusive and init is None and operation.neutral is None:
        raise InvalidValueError("an exclusive scan with this function needs a first value: pass init=")
    common.check_out(wanted, x.shape, operation.dtype, x)
    result = common.workspace(wanted, x.shape, operation.dtype, x)
    if init is not None:
        _from_init(x, result, axis, operation, exclusive)
    elif exclusive:
        _from_neutral(x, result, axis, operation)
    else:
        _inclusive(x, result, axis, operation)
    return common.deliver(result, wanted)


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
    return Array(compacting.compact(common.view(x), common.view(tested), test))
