"""Sees an array of any shape as lines along one of its axes."""

import math

from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.devices.queue import Queue
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The number of elements in the axes before `axis`, in it, and in those after it."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis:][1:])


def reshaped(view: View, shape: Shape, queue: Queue) -> View:
    """Its elements in C order, in a form that a kernel takes. It is a copy only if it has to be."""
    if view.values is not None:
        if view.layout.is_contiguous:
            return view if view.shape == shape else view.at(view.address, view.dtype, shape)
        try:
            strides = view.as_numpy().reshape(shape, copy=False).strides
        except ValueError:
            pass  # no strides describe it
        else:
            return view.at(view.address, view.dtype, shape, strides)
    packed = copies.packed_copy(view, "device", queue)
    return packed.at(packed.address, packed.dtype, shape)
