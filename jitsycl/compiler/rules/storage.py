"""Arrays that are not arguments: private and local memory, device globals and captured tables."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from jitsycl.abi.resources import GlobalSpec, table_dtype
from jitsycl.compiler.diagnostics import Refusal
from jitsycl.compiler.rules import arrays, calls
from jitsycl.compiler.slots import Slot
from jitsycl.compiler.types import Array, memory_type
from jitsycl.compiler.values import METHODS, Value, compilation, frame, rule, wrap
from jitsycl.errors import Error
from jitsycl.lang import dtypes
from jitsycl.lang.memory import AddressSpace, LocalAccessor, PrivateArray


def allocate(space: AddressSpace, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Value:
    kind = space.name.lower()
    slot = Slot(kind, max(1, math.prod(shape)), memory_type(dtype).as_pointer(int(space)), dtype.itemsize)
    origin = arrays.Origin(kind, frame().offset, f"a {kind} array")
    type_ = Array(dtype, len(shape), space, frozenset([origin]))
    return arrays.make_array(type_, compilation().provided(slot), shape)


def _constant_shape(shape: Value, what: str) -> tuple[int, ...]:
    try:
        return dtypes.as_shape(shape.constant(f"the shape of a {what}"))
    except Error as error:
        raise Refusal(str(error)) from None


@rule(PrivateArray)
def _private(shape: Value, dtype: Value, fill_zeros: Value | None = None) -> Value:
    sizes = _constant_shape(shape, "PrivateArray")
    array = allocate(AddressSpace.PRIVATE, sizes, calls.constant_dtype(dtype))
    if fill_zeros is not None and fill_zeros.constant("fill_zeros"):
        METHODS["array", "fill"](array, wrap(0))
    return array


@rule(LocalAccessor)
def _local(shape: Value, dtype: Value) -> Value:
    if not compilation().signature.grouped:
        raise Refusal(
            "local memory needs work-groups", "Launch with kernel[js.NdRange(global_size, local_size)]."
        )
    return allocate(AddressSpace.LOCAL, _constant_shape(shape, "LocalAccessor"), calls.constant_dtype(dtype))


@rule(GlobalSpec)
def _captured(resource: Any) -> Value:
    """The launch passes its address, so that cached code holds none."""
    index = compilation().resource_index(resource)
    if isinstance(resource, GlobalSpec):
        dtype, name = resource.dtype, "a device global"
        read_only = 'It was declared with region="constant".' if resource.region == "constant" else ""
    else:
        dtype, name = table_dtype(resource.dtype, compilation().fp64), "a captured NumPy array"
        read_only = "Captured arrays are read-only: pass it as an argument, or use a js.DeviceGlobal."
        if not dtypes.is_storable(dtype):
            raise Refusal(f"a device cannot hold this captured array of {dtype}")
    origins = frozenset([arrays.Origin("resource", index, name, read_only)])
    slot = Slot("resource", index, memory_type(dtype).as_pointer(int(AddressSpace.GLOBAL)))
    type_ = Array(dtype, len(resource.shape), AddressSpace.GLOBAL, origins)
    return arrays.make_array(type_, compilation().provided(slot), resource.shape)
