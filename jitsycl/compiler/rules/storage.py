"""Arrays that are not arguments: private and local memory, device globals and captured tables."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jitsycl.abi.resources import DeviceArray, GlobalSpec, array_spec, table_dtype
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.slots import Slot
from jitsycl.compiler.core.types import I64, INT, Array, Type, leaf_types, memory_type
from jitsycl.compiler.core.values import METHODS, Value, builder, compilation, frame, rule, wrap
from jitsycl.compiler.rules import arrays, calls
from jitsycl.compiler.rules.conversion import as_int, choose
from jitsycl.lang import dtypes
from jitsycl.lang.memory import AddressSpace, LocalAccessor, PrivateArray

_MADE = "private", "local"


def allocate(
    space: AddressSpace, shape: tuple[int, ...], dtype: np.dtype, origin: arrays.Origin | None = None
) -> Value:
    kind, here, state = space.name.lower(), frame(), compilation()
    origin = origin or arrays.Origin(kind, (id(here.code), here.offset), f"a {kind} array")
    type_ = Array(dtype, len(shape), space, frozenset([origin]), extents=shape, packed=True)
    count = max(1, math.prod(shape))
    start = state.provided(
        Slot(kind, count, memory_type(dtype).as_pointer(int(space)), dtype.itemsize, origin)
    )
    if space != AddressSpace.PRIVATE:
        return arrays.make_array(type_, start, shape)
    copy = Value(INT, state.provided(Slot("copy", len(state.slots), I64)))
    return arrays.make_array(
        type_, here.builder.gep(start, [(copy * count).ir], inbounds=True), shape, None, copy
    )


def made_origins(type_: Type) -> frozenset[Any]:
    """Those of its arrays that the kernel made itself."""
    arrays = (leaf for leaf in leaf_types(type_) if isinstance(leaf, Array))
    return frozenset(origin for array in arrays for origin in array.origins if origin.kind in _MADE)


@contextlib.contextmanager
def avoiding(earlier: Callable[[], list[Value]]) -> Iterator[None]:
    """Keep the private arrays that a statement makes apart from its `earlier` ones that are still needed.

    Their storage gets one copy more than there can be of those, and the statement takes one that none is in.
    A helper may already use several copies, so the number of a copy has a digit for each level of calls.
    """
    state, emit = compilation(), builder()
    first, block, before = len(state.slots), emit.block, emit.block.instructions[-1:]
    yield
    made = [n for n in range(first, len(state.slots)) if state.slots[n].kind in _MADE]
    if not made:
        return
    resume = emit.block
    emit.position_after(before[0]) if before else emit.position_at_start(block)
    needed = earlier()  # here, as taking them out of their bundles emits code
    restores = []
    for number in made:
        slot = state.slots[number]
        same = [array for array in needed if slot.origin in array.type.origins]
        if same and slot.kind == "local":
            raise Refusal(
                "this LocalAccessor is the same memory in each round, and an earlier one is still needed",
                "Make two ahead of the loop, and swap them.",
            )
        if same:
            count = len(same) + 1
            taken = [arrays.copy_number(array) // slot.copies % count for array in same]
            free = as_int(0)
            for digit in range(1, count):
                free = choose(functools.reduce(operator.and_, (n.differs(digit) for n in taken)), digit, free)
            cell = state.table_entry(number + 1)
            outer = Value(INT, emit.load(cell))
            emit.store((outer + free * slot.copies).ir, cell)
            restores.append((outer.ir, cell))
            state.slots[number] = slot._replace(copies=slot.copies * count)
    emit.position_at_end(resume)
    for outer_copy, cell in restores:
        emit.store(outer_copy, cell)


@rule(PrivateArray)
def _private(shape: Value, dtype: Value, fill_zeros: Value | None = None) -> Value:
    sizes = dtypes.as_shape(shape.constant("the shape of a PrivateArray"))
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
    sizes = dtypes.as_shape(shape.constant("the shape of a LocalAccessor"))
    return allocate(AddressSpace.LOCAL, sizes, calls.constant_dtype(dtype))


def resource(resource: Any) -> Value:
    """The launch passes its address, so that cached code holds none."""
    index = compilation().resource_index(resource)
    strides = None
    if isinstance(resource, GlobalSpec):
        dtype, name = resource.dtype, "a device global"
        read_only = 'It was declared with region="constant".' if resource.region == "constant" else ""
    elif isinstance(resource, DeviceArray):
        (dtype, shape, steps, is_frozen), name = array_spec(resource), arrays.CAPTURED
        read_only = "It is a read-only view." * is_frozen
        if steps is None:
            raise Refusal("a kernel needs aligned elements at whole strides, which this js.Array lacks")
        if any(
            n > 1 and step != dtype.itemsize * math.prod(shape[k + 1 :])
            for k, (n, step) in enumerate(zip(shape, steps, strict=True))
        ):
            strides = [step // dtype.itemsize for step in steps]
    else:
        dtype, name = table_dtype(resource.dtype, compilation().fp64), arrays.TABLE
        read_only = "Captured NumPy arrays are read-only: pass it as an argument, or capture a js.Array."
        if not dtypes.is_storable(dtype):
            raise Refusal(f"a device cannot hold this captured array of {dtype}")
    origins, shape = frozenset([arrays.Origin("resource", index, name, read_only)]), tuple(resource.shape)
    slot = Slot("resource", index, memory_type(dtype).as_pointer(int(AddressSpace.GLOBAL)))
    type_ = Array(dtype, len(shape), AddressSpace.GLOBAL, origins, extents=shape, packed=strides is None)
    return arrays.make_array(type_, compilation().provided(slot), shape, strides)
