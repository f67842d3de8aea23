"""The names of `numba_dpex.kernel_api`."""

from jitsycl.compat.calls import call_kernel
from jitsycl.lang.atomics import AtomicRef, atomic_fence, group_barrier
from jitsycl.lang.items import Group, Item, NdItem
from jitsycl.lang.memory import AddressSpace, LocalAccessor, MemoryOrder, MemoryScope, PrivateArray
from jitsycl.lang.ranges import NdRange, Range

__all__ = [
    "AddressSpace",
    "AtomicRef",
    "Group",
    "Item",
    "LocalAccessor",
    "MemoryOrder",
    "MemoryScope",
    "NdItem",
    "NdRange",
    "PrivateArray",
    "Range",
    "atomic_fence",
    "call_kernel",
    "group_barrier",
]
