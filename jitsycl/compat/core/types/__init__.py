"""numba-dpex's type names. They are Numba's objects, so that `float32(int64)` is a signature."""

from numba.core.types import boolean, float32, float64, int32, int64, none, uint32, uint64

from jitsycl.compat.core.types.arrays import DpnpNdArray, USMNdArray, usm_ndarray
from jitsycl.compat.core.types.kernel_api.index_space_ids import ItemType, NdItemType
from jitsycl.compat.core.types.kernel_api.local_accessor import LocalAccessorType

void = none
b1 = bool_ = boolean
i4, i8, u4, u8 = int32, int64, uint32, uint64
f4 = float_ = float32
f8 = double = float64

__all__ = [
    "DpnpNdArray", "ItemType", "LocalAccessorType", "NdItemType", "USMNdArray", "b1", "bool_", "boolean",
    "double", "f4", "f8", "float32", "float64", "float_", "i4", "i8", "int32", "int64", "none", "u4", "u8",
    "uint32", "uint64", "usm_ndarray", "void",
]  # fmt: skip
