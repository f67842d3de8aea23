"""Device state that kernels use by name, and the layouts that both sides agree on."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


class GlobalSpec:
    """What the compiler knows of a device global."""

    dtype: np.dtype
    shape: tuple[int, ...]
    region: str
    image_scope: bool
    #: What it starts as, or None for zeros.
    initial_bytes: bytes | None


class DeviceArray:
    """A `js.Array`, which a kernel may capture."""

    _view: Any
    dtype: Any


class ArraySpec(NamedTuple):
    """What is compiled in of a captured `js.Array`."""

    dtype: np.dtype
    shape: tuple[int, ...]
    #: In bytes. None if a kernel cannot take it.
    strides: tuple[int, ...] | None
    read_only: bool


def array_spec(array: DeviceArray) -> ArraySpec:
    view = array._view  # noqa: SLF001
    return ArraySpec(view.dtype, view.shape, view.values and view.strides, view.read_only)


def span(resource: Any) -> int:
    """How many bytes a captured array or a device global reaches over."""
    if not isinstance(resource, DeviceArray):
        return int(math.prod(resource.shape) * resource.dtype.itemsize)
    dtype, shape, strides, _ = array_spec(resource)
    return dtype.itemsize + sum((n - 1) * abs(step) for n, step in zip(shape, strides or (), strict=False))


class PipeSpec:
    """What the compiler knows of a pipe.

    Its memory is a header of int64 words, then one int64 turn for each slot, then the slots.
    Position `p` uses slot `p % capacity`, which is free for it when its turn is
    `2 * (p // capacity)` and holds its value when the turn is one more.
    """

    dtype: np.dtype
    capacity: int

    # Word offsets, a cache line apart so that the two ends do not disturb each other.
    READ_POSITION = 0
    WRITE_POSITION = 8
    CLOSED = 16
    TURNS = 24
    #: In the CLOSED word: the pipe is open, but the other end is gone for good.
    ABANDONED = 3

    @property
    def nbytes(self) -> int:
        """The size of its buffer."""
        return self.slots_offset + self.capacity * self.dtype.itemsize

    @property
    def slots_offset(self) -> int:
        """Where the values start in its buffer, in bytes."""
        return (self.TURNS + -(-self.capacity // 8) * 8) * 8


def has_pipes(resources: Iterable[object]) -> bool:
    return any(isinstance(resource, PipeSpec) for resource in resources)


class Report:
    """Word offsets in the int64 buffer through which a launch reports a failure and prints."""

    FAILED = 0  # the first item to fail claims the record by swapping a 1 in
    CANCELLED = 1  # set by the host, for a kernel that waits on a pipe while it runs
    LOG_USED = 2  # words of the log that items have asked for
    SITE = 3
    ITEM = 4  # three ids
    VALUES = 8
    MAX_VALUES = 56
    WARNED = 64  # a bit for each site that warns, in their order
    MAX_WARNINGS = 2048
    LOG = 96  # records, each a site number plus one and then its values
    LOG_WORDS = 2**17


def table_dtype(dtype: np.dtype, fp64: bool) -> np.dtype:
    """How a captured NumPy array is stored on a device."""
    if not fp64 and dtype.kind in "fc" and dtype.char in "dD":
        return np.dtype(dtype.char.replace("d", "f").replace("D", "F"))
    return dtype.newbyteorder("=")
