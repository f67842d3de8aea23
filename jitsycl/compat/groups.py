"""Gives work-groups to a launch that names none, if its kernel uses them.

In OpenCL every launch has groups. A plain range of ours is rounded up, and so has none that a kernel may see.
"""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType

from jitsycl.compat import barriers, ids, local
from jitsycl.kernels.fingerprint import examined
from jitsycl.lang.dtypes import Shape
from jitsycl.lang.ranges import NdRange

_NEED_GROUPS = {
    "get_local_id": ids.get_local_id,
    "get_local_size": ids.get_local_size,
    "get_group_id": ids.get_group_id,
    "get_num_groups": ids.get_num_groups,
    "barrier": barriers.barrier,
    "sub_group_barrier": barriers.sub_group_barrier,
    "local": local,
    "array": local.array,
}
#: Every device takes this many items in a group, and CUDA no more than that along a third axis.
_LARGEST, _DEEPEST = 256, 64


def uses_groups(function: FunctionType) -> tuple[bool, Callable[[], bool]]:
    """Whether it or a helper names something that needs them, and a test of whether that still holds.

    Going by names needs no compiler, so a kernel that is in the disk cache still starts quickly.
    """
    walk = examined(function, ())
    reached, names = set(map(id, walk.objects)), walk.attribute_names
    # The walk does not look inside our own modules.
    modules = {thing.__name__ for thing in walk.objects if isinstance(thing, ModuleType)}
    has_package = __package__ in modules or ("jitsycl" in modules and "compat" in names)
    is_named = has_package and not names.isdisjoint(_NEED_GROUPS.keys() - {"array"})
    return is_named or not reached.isdisjoint(map(id, _NEED_GROUPS.values())), walk.guard()


@functools.lru_cache(maxsize=256)
def in_groups(size: Shape) -> NdRange:
    """A small range is one group, as OpenCL's drivers made it, which programs rely on."""
    room, group = _LARGEST, list[int]()
    for count, limit in zip(reversed(size), (_LARGEST, _LARGEST, _DEEPEST), strict=False):
        group.insert(0, next(n for n in range(min(room, limit, count or 1), 0, -1) if count % n == 0))
        room //= group[0]
    return NdRange(size, group)
