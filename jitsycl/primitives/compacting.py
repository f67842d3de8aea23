"""Keeps some elements, in their order. One launch counts what each run keeps, and another moves them.

A run belongs to one item on a CPU, and mostly to a sub-group on a GPU. Both kernels count if they get no
`out`. Otherwise `counts` has the running totals.
"""

from typing import Any

import numpy as np

from jitsycl.kernels.kernel import Kernel, kernel
from jitsycl.lang.groups import group_ballot
from jitsycl.lang.memory import Const, PrivateArray
from jitsycl.lang.ranges import NdRange
from jitsycl.primitives import cutting
from jitsycl.primitives.reducing import Combine
from jitsycl.primitives.replaying import Steps, Views, replayed
from jitsycl.primitives.scanning import scan_line
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, allocate, queue_for

#: Loads that a GPU's item has in flight, and how many times it makes them.
_EACH, _ROUNDS = 8, 4
#: Larger records would not stay in its registers.
_MOST_BYTES = 64
_INDEX = np.dtype("i8")


@kernel(wraparound=False)
def _compact_runs(
    item: Any, x: Any, tested: Any, keep: Any, run: int, counts: Any, out: Any, lanes: int
) -> None:
    number = item.get_global_id(0)
    position = counts[number - 1] if out is not None and number else 0
    for i in range(number * run, min(len(x), (number + 1) * run)):
        if keep(tested[i]):
            if out is not None:
                out[position] = x[i]
            position += 1
    if out is None:
        counts[number] = position


def _compact_by_ballot(
    item: Any, x: Any, tested: Any, keep: Any, run: Const, counts: Any, out: Any, lanes: Const
) -> None:
    sub_group, group = item.get_sub_group(), item.get_group()
    number = group.get_group_id(0) * (item.get_local_range(0) // lanes) + sub_group.get_group_id()
    lane, last = sub_group.get_local_id(), len(x) - 1
    position = counts[number - 1] if out is not None and number else 0
    tests, held = PrivateArray(_EACH, tested.dtype), PrivateArray(_EACH, x.dtype)
    for start in range(number * run, min(len(x), (number + 1) * run), _EACH * lanes):
        for k in range(_EACH):
            tests[k] = tested[min(start + k * lanes + lane, last)]
            if out is not None:
                held[k] = x[min(start + k * lanes + lane, last)]
        for k in range(_EACH):
            is_kept = start + k * lanes + lane <= last and bool(keep(tests[k]))
            kept = np.uint32(group_ballot(sub_group, is_kept))
            if out is not None and is_kept:
                out[position + (kept & (np.uint32(1) << np.uint32(lane)) - 1).bit_count()] = held[k]
            position += kept.bit_count()
    if out is None and lane == 0:
        counts[number] = position


def _plan(device: Device, total: int, itemsize: int) -> tuple[Kernel, NdRange, int, int]:
    """The kernel, its range, the elements in a run and the items that share one."""
    if cutting.takes_long_runs(device):
        cut = cutting.chunks(device, total, vector_width=1)
        return _compact_runs, cut.space, cut.size, 1
    width, lanes = cutting.group_size(device), cutting.sub_group_size(device)
    if not lanes or itemsize > _MOST_BYTES:
        return _compact_runs, cutting.covering(device, -(-total // _EACH)), _EACH, 1
    cut = cutting.Chunks(-(-total // (width * _EACH * _ROUNDS)), width, width * _EACH * _ROUNDS)
    return cutting.with_sub_groups(_compact_by_ballot, lanes), cut.space, lanes * _EACH * _ROUNDS, lanes


@replayed
def _count(steps: Steps, given: Views, keep: Combine, itemsize: int) -> View:
    """The running totals."""
    (tested,) = given
    chosen, space, run, lanes = _plan(steps.device, tested.size, itemsize)
    counts = steps.allocate((space.global_range[0] // lanes,), _INDEX)
    steps.launch(chosen, space, tested, tested, keep, run, counts, None, lanes)
    return scan_line(steps, counts, _INDEX, np.add, True)


def compact(x: View, tested: View, keep: Combine) -> View:
    """The elements of `x` where `keep` is true of that of `tested`. Both are 1-D, and not empty."""
    queue = queue_for([x, tested], None)
    itemsize = max(x.dtype.itemsize, tested.dtype.itemsize)
    ends = _count(queue, (tested,), keep, itemsize)
    chosen, space, run, lanes = _plan(queue.device, x.size, itemsize)
    launch = chosen[space].on(queue)
    last = ends.at(ends.address + ends.nbytes - _INDEX.itemsize, _INDEX, (1,))
    out = allocate((int(copies.first_element(last)),), x.dtype, "device", x.queue)
    launch(x, tested, keep, run, ends, out, lanes)
    return out
