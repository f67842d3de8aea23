"""The device's own array library, dpnp or CuPy, which is an optional extra."""

import contextlib
import functools
import importlib
import importlib.util
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from jitsycl.fusion import elementwise, products
from jitsycl.fusion.trace import Trace, Value
from jitsycl.primitives import multiplying
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.devices.context import state_of
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.interop import borrowing
from jitsycl.runtime.view import HasView, View

#: By back end. Each is also the name of our extra that installs it.
LIBRARIES = {"opencl": "dpnp", "level_zero": "dpnp", "cuda": "cupy", "sim": "numpy"}
#: Below this many multiplications, a call of theirs takes longer than our own product, plain or tiled.
_LARGE_PRODUCT, _LARGE_TILED_PRODUCT = 2**21, 2**27

#: Two threads can deadlock in dpnp, if both are the first to use one of its extension modules.
_one_call = threading.RLock()

#: Makes an `Array`, which lies above this module.
Wrap = Callable[[View], HasView]


@functools.cache
def is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None


def _may_wait_for_the_caller(queue: Queue) -> bool:
    """A host task or a kernel with pipes may, and a library's work can only follow what a driver has."""
    return any(stream.backlog or stream.dedicated for stream in list(commands_of(queue).scheduler.active))


def takes_product(trace: Trace, left: Value, right: Value, out: View | None = None) -> bool:
    if len(left.shape) < 2 or len(right.shape) < 2 or left.shape[-1] != right.shape[-2]:
        return False
    counts = math.prod(left.shape[:-2]), math.prod(right.shape[:-2])
    shape = max(counts) if all(counts) else 0, left.shape[-2], right.shape[-1]
    queue, dtype = trace.queue, elementwise.result_type(trace, left, right)
    is_tiled = multiplying.suits(queue.device, dtype, shape, left.shape[-1])
    return (
        math.prod(shape) * left.shape[-1] >= (_LARGE_TILED_PRODUCT if is_tiled else _LARGE_PRODUCT)
        and dtype.char in "fdFD"
        and current_recording.get() is None  # a graph can record only our own work
        and all(view.device is queue.device for view in (left.stored, right.stored, out) if view)
        and not _may_wait_for_the_caller(queue)
        and is_installed(LIBRARIES[queue.device.backend])
    )


@contextlib.contextmanager
def lending(library: ModuleType, views: Sequence[View], queue: Queue, wrap: Wrap) -> Iterator[list[Any]]:
    """Gives the library's arrays over the same memory, for one call of it."""
    lent = list(map(borrowing.lent, views))
    if library.__name__ == "cupy":
        borrowing.meet(lent, queue)
    else:  # NumPy has no queue, and dpnp holds the GIL in some of its waits
        for view in views:
            view.wait(writing=True)
    with _one_call, contextlib.ExitStack() as stack:
        stack.callback(borrowing.meet, lent, queue)
        if library.__name__ == "cupy":  # it would copy them to its current device, and use any stream
            _, number = state_of(queue.context).native.dlpack_device(commands_of(queue).device, "device")
            stack.enter_context(library.cuda.Device(number))
            stack.enter_context(library.cuda.Stream.null)
        # The simulator's library is NumPy, and its memory is the host's.
        theirs: list[Any] = [
            view.as_numpy(lend=True) if library is np else library.asarray(wrap(view)) for view in lent
        ]
        # dpnp's work may be a host task that needs the GIL. SYCL keeps a lock while we wait for what follows
        # one, and another thread's dpnp call holds the GIL while it waits for that lock.
        if library.__name__ == "dpnp" and theirs:
            stack.callback(theirs[0].sycl_queue.wait)
        yield theirs


def _multiply(wrap: Wrap, a: View, b: View, out: View, queue: Queue) -> None:
    library = importlib.import_module(LIBRARIES[queue.device.backend])
    with lending(library, (a, b, out), queue, wrap) as (left, right, result):
        library.matmul(left, right, out=result)


def matmul(trace: Trace, a: object, b: object, wrap: Wrap, out: View | None = None) -> Value:
    """`products.matmul`, by the library if it `takes_product`."""
    left, right = elementwise.as_value(trace, a), elementwise.as_value(trace, b)
    multiply = functools.partial(_multiply, wrap) if takes_product(trace, left, right, out) else None
    return products.matmul(trace, left, right, out, multiply)
