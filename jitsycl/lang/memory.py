"""Local and private memory, and the names of the memory model."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from jitsycl.errors import InvalidStateError, InvalidTypeError
from jitsycl.lang.dtypes import as_dtype, as_shape


class MemoryOrder(IntEnum):
    RELAXED = 0
    ACQUIRE = 1
    CONSUME_UNSUPPORTED = 2
    RELEASE = 3
    ACQ_REL = 4
    SEQ_CST = 5


class MemoryScope(IntEnum):
    WORK_ITEM = 0
    SUB_GROUP = 1
    WORK_GROUP = 2
    DEVICE = 3
    SYSTEM = 4


class AddressSpace(IntEnum):
    PRIVATE = 0
    GLOBAL = 1
    CONSTANT = 2
    LOCAL = 3
    GENERIC = 4


class LocalAccessor:
    """An array that the items of one work-group share. Its contents start undefined.

    Pass one as an argument, or make one inside a kernel with a constant shape.
    """

    __slots__ = ("dtype", "nbytes", "shape")

    def __init__(self, shape: Any, dtype: Any) -> None:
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


class PrivateArray(np.ndarray[Any, Any]):
    """A small array of constant shape that belongs to one work-item."""

    def __new__(cls, shape: Any, dtype: Any, fill_zeros: bool = False) -> PrivateArray:
        return np.zeros(as_shape(shape), as_dtype(dtype)).view(cls)


if TYPE_CHECKING:
    Const: TypeAlias = Any  # the argument is a number, a tuple or a function, never an instance
else:

    class Const:
        """Annotates a kernel parameter whose value is compiled in: `def k(item, n: js.Const)`."""
