"""Takes the arguments of a ufunc to the device, in the types that it runs in, and back."""

import numpy as np

from jitsycl.abi.ufuncs import Operand
from jitsycl.arrays.array import Array
from jitsycl.arrays.eager import finish
from jitsycl.errors import InvalidValueError
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, allocate

#: An array on the device or on the host, or a Python number.
Given = View | np.ndarray | int | float | complex


def found(thing: object) -> Given:
    if isinstance(thing, int | float | complex) and type(thing) in (int, float, complex):
        return thing
    return (None if isinstance(thing, np.ndarray | np.generic) else view_of(thing)) or host_array(thing)


def type_of(given: Given) -> Operand:
    return given.dtype.newbyteorder("=") if isinstance(given, View | np.ndarray) else type(given)


def device_dtype(array: np.ndarray) -> np.dtype:
    return host_array(array).dtype.newbyteorder("=")


def is_number(given: Given) -> bool:
    """Whether a launch can take it by value."""
    return not isinstance(given, View) and not np.ndim(given)


def as_number(given: Given, dtype: np.dtype) -> np.generic:
    try:
        return np.asarray(given, dtype).flat[0]
    except OverflowError as error:
        raise InvalidValueError(str(error)) from None


def on_device(given: Given, dtype: np.dtype, queue: Queue) -> View:
    """`given` itself, if a kernel can take it as it is."""
    if not isinstance(given, View):
        return copies.from_host(np.asarray(given, dtype), "device", queue)
    if given.dtype == dtype:
        return given if given.values is not None else copies.packed_copy(given, "device", queue)
    converted = allocate(given.shape, dtype, "device", queue)
    # What an output held may be complex where the function's results are real.
    is_lossy = given.dtype.kind == "c" and dtype.kind != "c"
    real = given.with_layout_of(given.as_numpy().real) if is_lossy else given
    Array(converted)[...] = Array(real)
    return converted


def write_back(target: View | np.ndarray, result: View) -> None:
    if isinstance(target, View):
        if target is not result:
            Array(target)[...] = Array(result)
        finish(target)
    elif target.dtype == result.dtype:
        copies.memcpy(target, result)
    else:
        target[...] = copies.to_host(result)
