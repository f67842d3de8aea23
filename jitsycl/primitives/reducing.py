"""Reduces each chunk of an array to one value, with a work-group for each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jitsycl.kernels.kernel import kernel
from jitsycl.lang.groups import reduce_over_group
from jitsycl.lang.memory import Const
from jitsycl.primitives.cutting import VECTOR_WIDTH, Chunks
from jitsycl.runtime.view import View, allocate

#: An associative function of two values.
Combine = Callable[..., object]


def element(inputs: Any, outputs: Any, i: int) -> Any:
    return outputs[0].dtype.type(inputs[0][i])


@kernel(wraparound=False)
def _reduce_chunks(
    item: Any, inputs: Any, outputs: Any, size: int, load: Any, combine: Any, commutes: Const
) -> None:
    group, member, width = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    start = group.get_group_id(0) * size
    count = min(size, len(inputs[0]) - start)
    rounds = count // width

    def at(step: int) -> Any:
        # Neighbouring items read neighbouring elements, unless order matters.
        return load(inputs, outputs, start + (step * width + member if commutes else member * rounds + step))

    def four(step: int, gap: int) -> Any:
        return combine(combine(at(step), at(step + gap)), combine(at(step + 2 * gap), at(step + 3 * gap)))

    def either(a: Any, b: Any) -> Any:
        return (a[0], combine(a[1], b[1])) if a[0] and b[0] else a if a[0] else b

    # Every item of the group makes the same number of rounds, which lets a CPU vectorize them.
    total = load(inputs, outputs, start)
    if rounds:
        total = at(0)
        # Eight loads are in flight. From eight distant places, they keep a CPU's prefetchers busier.
        eighth, apart = (rounds - 1) // 8, commutes and width <= VECTOR_WIDTH
        gap = eighth if apart else 1
        for number in range(eighth):
            step = 1 + (number if apart else 8 * number)
            total = combine(total, combine(four(step, gap), four(step + 4 * gap, gap)))
        for step in range(1 + 8 * eighth, rounds):
            total = combine(total, at(step))
    whole = reduce_over_group(group, (rounds > 0, total), either)
    if count % width:
        spare = rounds * width + member
        whole = either(
            whole,
            reduce_over_group(
                group, (spare < count, load(inputs, outputs, start + min(spare, count - 1))), either
            ),
        )
    if member == 0:
        results = whole[1] if len(outputs) == 2 else (whole[1],)
        outputs[0][group.get_group_id(0)] = results[0]
        if len(outputs) == 2:
            outputs[1][group.get_group_id(0)] = results[-1]


def chunk_totals(
    inputs: tuple[View, ...],
    dtypes: list[np.dtype],
    cut: Chunks,
    load: Combine,
    combine: Combine,
    commutes: bool,
) -> tuple[View, ...]:
    """A single total is put in host memory, which spares a copy."""
    queue = inputs[0].queue
    usm = "host" if cut.count == 1 and queue.device.has("usm_host_allocations") else "device"
    outputs = tuple([allocate((cut.count,), dtype, usm, queue) for dtype in dtypes])
    _reduce_chunks[cut.space](inputs, outputs, cut.size, load, combine, commutes)
    return outputs
