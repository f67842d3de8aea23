"""Histograms, equal to NumPy's count for count."""

import operator

import numpy as np

from jitsycl.algorithms import binning, common, reductions, tallies
from jitsycl.arrays import creation
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.transfers.fills import memset_async
from jitsycl.runtime.view import supported_dtype, viewed

Range = tuple[float, float]


def _real(values: ArrayLike, beside: Array | None) -> Array:
    x = common.on_device(values, beside)
    if x.dtype.kind not in "iuf":
        raise InvalidTypeError(f"expected real numbers, got {x.dtype}")
    return x


def _given_edges(bins: ArrayLike) -> np.ndarray | Array | None:
    """None if `bins` is a number of bins."""
    view = None if isinstance(bins, np.ndarray) else view_of(bins)
    if not (np.iterable(bins) and not isinstance(bins, str) if view is None else view.shape):
        if not hasattr(bins, "__index__"):
            raise InvalidTypeError(f"expected a number of bins or their edges, got {type(bins).__name__}")
        return None
    edges = host_array(bins) if view is None else Array(view)
    if edges.dtype.kind not in "iuf":
        raise InvalidTypeError(f"expected edges that are real numbers, got {edges.dtype}")
    if edges.ndim != 1:
        raise InvalidValueError(f"expected a 1-D array of edges, got shape {edges.shape}")
    if view is None or current_recording.get() is None:
        seen = np.asarray(edges)
        if not (seen[:-1] <= seen[1:]).all():
            raise InvalidValueError(binning.UNORDERED_EDGES)
    return edges


def _even_edges(x: Array, bins: ArrayLike, span: Range | None) -> tuple[np.ndarray, Range | np.ndarray]:
    """NumPy's edges, and the range that they cover."""
    extremes = np.array([reductions.min(x), reductions.max(x)] if span is None and x.size else [], x.dtype)
    try:
        edges = np.histogram_bin_edges(extremes, operator.index(bins), span)  # type: ignore[arg-type]
    except (ValueError, TypeError) as error:
        raise InvalidValueError(str(error)) from None
    return edges, extremes if span is None else span


def _weights(weights: ArrayLike, x: Array) -> Array:
    found = common.on_device(weights, x)
    if found.dtype.names:
        raise InvalidTypeError(f"expected weights that are numbers, got {found.dtype}")
    if found.shape != x.shape:
        raise InvalidValueError(f"expected weights of the values' shape {x.shape}, got {found.shape}")
    return common.flat(found)


def _parts(array: Array) -> list[Array]:
    """Atomics take only real numbers."""
    if array.dtype.kind != "c":
        return [array]
    return [Array(viewed(common.view(array), part)) for part in (np.real, np.imag)]


def histogram(
    values: ArrayLike,
    bins: ArrayLike = 10,
    range: Range | None = None,
    *,
    weights: ArrayLike | None = None,
    out: ArrayLike | None = None,
) -> Array:
    """Count the elements that fall in each of some bins, or add up their weights.

    Args:
        values: Any array or list. It is flattened.
        bins: How many evenly spaced bins, or a 1-D array of their edges. A bin includes its lower edge, and
            the last also its upper one.
        range: The lower edge of the first, and the upper edge of the last. By default, the extreme elements.
            It is ignored if `bins` has the edges.
        weights: An array of the same shape as `values`, with what each adds to its bin in place of 1.
        out: A device array of the result's shape and dtype.

    Returns:
        An `Array` with the counts of `np.histogram`, as int64 or as the dtype of `weights`.
        `histogram_bin_edges` gives the edges.

    Raises:
        InvalidTypeError: The elements are not real numbers, `bins` is neither an integer nor edges, or `out`
            has another dtype.
        InvalidValueError: The range is not finite or is reversed, the edges fall, or `weights` or `out` has
            another shape.

    Example:
        >>> js.algorithms.histogram([0, 1, 1, 3], bins=2, range=(0, 4)).tolist()
        [3, 1]
        >>> js.algorithms.histogram([0, 1, 1, 3], bins=[0, 1, 10], weights=[5, 1, 1, 2]).tolist()
        [5, 4]
    """
    wanted = common.as_out(out)
    given = _real(values, wanted)
    x, amounts = common.flat(given), None if weights is None else _weights(weights, given)
    edges, span = _given_edges(bins), None
    if edges is None:
        edges, span = _even_edges(x, bins, range)
    shape, dtype = (max(len(edges) - 1, 0),), np.dtype("i8") if amounts is None else amounts.dtype
    common.check_out(wanted, shape, dtype, x)
    result = common.workspace(wanted, shape, dtype, x, *([] if amounts is None else [amounts]))
    found = None
    if x.size and result.size:
        found = binning.uneven(x, edges) if span is None else binning.even(x, np.asarray(edges), span)
    if found is None:
        memset_async(result, 0)
    elif amounts is None:
        tallies.tally(x, None, found, result)
    else:
        for part, totals in zip(_parts(amounts), _parts(result), strict=True):
            tallies.tally(x, part, found, totals)
    return common.deliver(result, wanted)


def histogram_bin_edges(values: ArrayLike, bins: ArrayLike = 10, range: Range | None = None) -> Array:
    """Find the edges of the bins that `histogram` uses for the same arguments.

    Args:
        values: Any array or list. It is flattened.
        bins: How many evenly spaced bins, or a 1-D array of their edges.
        range: The lower edge of the first, and the upper edge of the last. By default, the extreme elements.

    Returns:
        A new `Array`, equal to `np.histogram_bin_edges`. A device without float64 rounds those to float32.

    Raises:
        InvalidTypeError: The elements are not real numbers, or `bins` is neither an integer nor edges.
        InvalidValueError: The range is not finite or is reversed, or the edges fall.

    Example:
        >>> js.algorithms.histogram_bin_edges([0, 1, 1, 3], bins=2).tolist()
        [0.0, 1.5, 3.0]
    """
    x, edges = _real(values, None), _given_edges(bins)
    if isinstance(edges, Array):
        return edges.copy()
    if edges is None:
        edges, _ = _even_edges(x, bins, range)
    return creation.asarray(edges, supported_dtype(edges.dtype.newbyteorder("="), x.queue), queue=x.queue)
