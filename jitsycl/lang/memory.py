"""Local and private memory, and the names of the memory model."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from jitsycl.errors import InvalidStateError, InvalidTypeError
from jitsycl.lang.dtypes import DTypeLike, ShapeLike, as_dtype, as_shape


class MemoryOrder(IntEnum):
    """Which other memory accesses an atomic operation or a fence keeps in order, as in C++.

    `RELAXED` orders nothing, which is enough for counters and sums. What an item wrote before a `RELEASE`
    is seen by an item that then reads the same element with `ACQUIRE`. `ACQ_REL` is both, and `SEQ_CST`
    adds one total order.
    """

    RELAXED = 0
    ACQUIRE = 1
    CONSUME_UNSUPPORTED = 2
    RELEASE = 3
    ACQ_REL = 4
    SEQ_CST = 5


class MemoryScope(IntEnum):
    """Among which work-items an atomic operation or a fence holds. A narrower scope can be faster.

    `SYSTEM` includes the host and other devices.
    """

    WORK_ITEM = 0
    SUB_GROUP = 1
    WORK_GROUP = 2
    DEVICE = 3
    SYSTEM = 4


class AddressSpace(IntEnum):
    """The kind of memory that an array lies in. jitsycl knows each array's own, so you need not name it."""

    PRIVATE = 0
    GLOBAL = 1
    CONSTANT = 2
    LOCAL = 3
    GENERIC = 4


class LocalAccessor:
    """An array that the items of one work-group share, in fast on-chip memory. Its contents start undefined.

    Pass one as an argument, or make one inside a kernel with a constant shape. The launch needs an `NdRange`.

    Args:
        shape: One to three positive lengths.
        dtype: That of its elements.

    Raises:
        InvalidTypeError: `shape` is something else, or a device cannot hold `dtype`.

    Example:
        >>> @js.kernel
        ... def reverse_groups(item, a):
        ...     i, own, tile = item.get_global_id(0), item.get_local_id(0), js.LocalAccessor(2, a.dtype)
        ...     tile[own] = a[i]
        ...     js.group_barrier(item.get_group())
        ...     a[i] = tile[1 - own]
        >>> event = reverse_groups[js.NdRange(4, 2)](a := np.arange(4))
        >>> a
        array([1, 0, 3, 2])
    """

    __slots__ = ("dtype", "nbytes", "shape")

    def __init__(self, shape: ShapeLike, dtype: DTypeLike) -> None:
        self.shape = as_shape(shape)
        if not 1 <= len(self.shape) <= 3 or 0 in self.shape:
            raise InvalidTypeError(f"a LocalAccessor needs 1 to 3 positive dimensions, got {self.shape}")
        self.dtype = as_dtype(dtype)
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, index: Any) -> Any:
        raise InvalidStateError("local memory exists only inside a kernel")

    def __setitem__(self, index: Any, value: Any) -> None:
        raise InvalidStateError("local memory exists only inside a kernel")

    def __repr__(self) -> str:
        return f"LocalAccessor({self.shape}, {self.dtype})"


class PrivateArray(np.ndarray):
    """A small array that belongs to one work-item. Make it inside a kernel. On the host it is a NumPy array.

    Args:
        shape: Its lengths, which must be known when the kernel is compiled.
        dtype: That of its elements.
        fill_zeros: Whether it starts as zeros. Otherwise its contents start undefined.

    Raises:
        CompileError: In a kernel, `shape` is not a constant.
    """

    def __new__(cls, shape: ShapeLike, dtype: DTypeLike, fill_zeros: bool = False) -> PrivateArray:
        return np.zeros(as_shape(shape), as_dtype(dtype)).view(cls)


if TYPE_CHECKING:
    Const: TypeAlias = Any  # the argument is a number, a tuple or a function, never an instance
else:

    class Const:
        """Annotates a kernel parameter whose value is compiled in: `def k(item, n: js.Const)`.

        It can then be the shape of a private or local array. Each new value compiles the kernel again.
        """


def annotation_name(annotation: object) -> str:
    """The last part of its name. It may be a class, a string or a forward reference."""
    given = getattr(annotation, "__forward_arg__", annotation)
    return str(getattr(given, "__name__", given)).rpartition(".")[2]


def is_const(annotation: object) -> bool:
    """Another library's class of that name does not count."""
    is_other = isinstance(annotation, type) and annotation is not Const
    return annotation_name(annotation) == "Const" and not is_other
