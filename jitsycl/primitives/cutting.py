"""How work is cut up among a device's work-groups and items."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.kernels.kernel import Kernel, kernel
from jitsycl.lang.ranges import NdRange
from jitsycl.runtime.devices.device import Device, native_of

#: The width of a group whose items a CPU runs as the lanes of a vector.
VECTOR_WIDTH = 16

_space = functools.lru_cache(maxsize=64)(NdRange)


class Chunks(NamedTuple):
    """`count` work-groups of `width` items, each with `size` consecutive elements but the last."""

    count: int  # type: ignore[assignment]
    width: int
    size: int

    @property
    def space(self) -> NdRange:
        return _space(self.count * self.width, self.width)


def takes_long_runs(device: Device) -> bool:
    """Whether an item should work through consecutive elements alone, as a CPU's does."""
    return native_of(device).prefers_long_runs


def group_size(device: Device) -> int:
    return min(native_of(device).usual_group_size, device.info.max_work_group_size)


def sub_group_size(device: Device) -> int:
    """For ballots: the largest on offer that fits a 32-bit mask. 0 if the device is to do without them.

    A group has several, so the simulator finds their races.
    """
    sizes = () if takes_long_runs(device) else device.info.sub_group_sizes
    return max((size for size in sizes if size <= min(32, group_size(device) // 2)), default=0)


@functools.cache
def with_sub_groups(function: Callable[..., None], size: int) -> Kernel:
    """As a kernel that requires them to be of this size."""
    return kernel(function, wraparound=False, sub_group_size=size)


def busy_groups(device: Device) -> int:
    """How many work-groups keep it busy: a few for each compute unit."""
    return 8 * device.info.max_compute_units


def chunks(device: Device, total: int, vector_width: int, least_each: int = 16) -> Chunks:
    """A few large chunks for each compute unit. On a CPU, `vector_width` is 1 or a vector's width."""
    width = vector_width if takes_long_runs(device) else group_size(device)
    unit = width * least_each * (64 if takes_long_runs(device) else 1)
    size = max(1, -(-total // (busy_groups(device) * unit))) * unit
    return Chunks(-(-total // size), width, size)


def covering(device: Device, count: int) -> NdRange:
    """At least `count` items. On a CPU each is a group by itself, so that its loops are vectorized."""
    width = 1 if takes_long_runs(device) else group_size(device)
    return _space(-(-count // width) * width, width)


def launches(total: int, items_each: int = 1) -> list[tuple[int, int]]:
    """The first element and the count for each of the launches that it takes, as a range is limited."""
    most = max(1, INDEX_LIMIT // 2 // items_each)
    return [(first, min(most, total - first)) for first in range(0, total, most)]
