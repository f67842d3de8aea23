"""OpenCL's barriers and fences, written in the kernel language."""

from jitsycl.lang.atomics import atomic_fence, group_barrier
from jitsycl.lang.items import current_item
from jitsycl.lang.memory import MemoryOrder, MemoryScope

LOCAL_MEM_FENCE = CLK_LOCAL_MEM_FENCE = 1
GLOBAL_MEM_FENCE = CLK_GLOBAL_MEM_FENCE = 2


def barrier(flags: int = GLOBAL_MEM_FENCE) -> None:
    """Wait until every item of the work-group is here, and make their writes visible to each other.

    Args:
        flags: `LOCAL_MEM_FENCE`, `GLOBAL_MEM_FENCE` or both. Either way it covers both kinds of memory.
    """
    group_barrier(current_item().get_group())


def sub_group_barrier() -> None:
    """Wait until every item of the sub-group is here, and make their writes visible to each other."""
    group_barrier(current_item().get_sub_group(), MemoryScope.SUB_GROUP)


def mem_fence(flags: int) -> None:
    """Keep this item's memory accesses before here and after here in order.

    Args:
        flags: With `GLOBAL_MEM_FENCE` the whole device sees that order, and otherwise the work-group.
    """
    if flags & GLOBAL_MEM_FENCE:
        atomic_fence(MemoryOrder.ACQ_REL, MemoryScope.DEVICE)
    else:
        atomic_fence(MemoryOrder.ACQ_REL, MemoryScope.WORK_GROUP)
