"""The device's own array library, dpnp or CuPy, which is an optional extra."""

import functools
import importlib
import importlib.util
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from jitsycl.fusion import elementwise, products
from jitsycl.fusion.trace import Trace, Value
from jitsycl.primitives import multiplying
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.interop import borrowing
from jitsycl.runtime.view import HasView, View

#: By back end. Each is also the name of our extra that installs it.
LIBRARIES = {"opencl": "dpnp", "level_zero": "dpnp", "cuda": "cupy", "sim": "numpy"}
#: Below this many multiplications, a call of theirs takes longer than our own product, plain or tiled.
_LARGE_PRODUCT, _LARGE_TILED_PRODUCT = 2**21, 2**27

#: Makes an `Array`, which lies above this module.
Wrap = Callable[[View], HasView]


@functools.cache
def is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def handed(library: ModuleType, view: View, wrap: Wrap) -> Any:  # noqa: ANN401 - the library's array
    """The simulator's library is NumPy, and its memory is the host's."""
    return view.as_numpy(lend=True) if library is np else library.asarray(wrap(view))


def takes_product(trace: Trace, left: Value, right: Value) -> bool:
    if len(left.shape) < 2 or len(right.shape) < 2 or left.shape[-1] != right.shape[-2]:
        return False
    shape, dtype = products.shape_of(left, right), elementwise.result_type(trace, left, right)
    is_tiled = multiplying.suits(trace.queue.device, dtype, shape, left.shape[-1])
    return (
        math.prod(shape) * left.shape[-1] >= (_LARGE_TILED_PRODUCT if is_tiled else _LARGE_PRODUCT)
        and dtype.char in "fdFD"
        and current_recording.get() is None  # a graph can record only our own work
        and is_installed(LIBRARIES[trace.queue.device.backend])
    )


def _multiply(wrap: Wrap, a: View, b: View, out: View, queue: Queue) -> None:
    library = importlib.import_module(LIBRARIES[queue.device.backend])
    lent = [borrowing.lent(view) for view in (a, b, out)]
    try:
        left, right, result = (handed(library, view, wrap) for view in lent)
        library.matmul(left, right, out=result)
    finally:
        borrowing.take_back(lent, queue)


def matmul(trace: Trace, a: object, b: object, wrap: Wrap, out: View | None = None) -> Value:
    """`products.matmul`, by the library if it `takes_product`."""
    left, right = elementwise.as_value(trace, a), elementwise.as_value(trace, b)
    multiply = functools.partial(_multiply, wrap) if takes_product(trace, left, right) else None
    return products.matmul(trace, left, right, out, multiply)
