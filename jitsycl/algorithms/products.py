"""Matrix products."""

import numpy as np

from jitsycl.algorithms import common
from jitsycl.arrays import vendor
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError
from jitsycl.fusion import elementwise, products
from jitsycl.fusion.trace import Trace
from jitsycl.lang.dtypes import ArrayLike
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.view import queue_for


def matmul(
    a: ArrayLike, b: ArrayLike, *, out: ArrayLike | None = None, library: bool = True
) -> Array | np.generic:
    """Multiply matrices, or stacks of them, as `np.matmul` does, and as `a @ b` does on `Array`s.

    Args:
        a: Any array or list of numbers. Axes ahead of its last two are broadcast with those of `b`.
        b: The same. Either may be a vector.
        out: A device array of the result's shape and dtype, which may be `a` or `b`.
        library: Whether a large product of floats goes to dpnp or CuPy, if the device's one is installed.

    Returns:
        An `Array`, or `out`. Two vectors with no `out` give a NumPy scalar, where `@` gives a 0-D `Array`.

    Raises:
        InvalidTypeError: An operand has records, or `out` has another dtype.
        InvalidValueError: The shapes are not aligned, or `out` has another shape.

    Example:
        >>> js.algorithms.matmul([[1, 2], [3, 4]], [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]).tolist()
        [[[1, 2], [3, 4]], [[2, 1], [4, 3]]]
    """
    wanted = common.as_out(out)
    place = next((Array(view) for each in (a, b) if (view := view_of(each)) is not None), wanted)
    x, y = common.on_device(a, place), common.on_device(b, place)
    if x.dtype.names or y.dtype.names:
        raise InvalidTypeError(f"expected arrays of numbers, got {x.dtype} and {y.dtype}")
    trace = Trace(queue_for([common.view(x), common.view(y)], None))
    left, right = trace.stored(common.view(x)), trace.stored(common.view(y))
    shape, dtype = products.shape_of(left, right), elementwise.result_type(trace, left, right)
    common.check_out(wanted, shape, dtype, x)
    result = common.workspace(wanted, shape, dtype, x, y)
    target = common.view(result)
    if library:
        product = vendor.matmul(trace, left, right, Array, target)
    else:
        product = products.matmul(trace, left, right, target)
    if product.stored is not target:
        elementwise.store(trace, trace.stored(target), product)
    trace.flush()
    return result.numpy().flat[0] if out is None and not shape else common.deliver(result, wanted)
