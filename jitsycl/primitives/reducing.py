"""Reductions: each work-group reduces a chunk, and then one group reduces their results."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitsycl.kernels.kernel import kernel
from jitsycl.lang.groups import reduce_over_group
from jitsycl.lang.memory import Const
from jitsycl.primitives import cutting
from jitsycl.primitives.cutting import VECTOR_WIDTH, Chunks
from jitsycl.primitives.replaying import Steps, Views
from jitsycl.runtime.view import View

#: An associative function of two values.
Combine = Callable[..., object]
#: In a larger chunk, an item's running sum of float32 would lose accuracy.
_LARGEST_CHUNK = 2**16


def element(inputs: Any, outputs: Any, i: int) -> Any:
    return outputs[0].dtype.type(inputs[0][i])


def with_index(inputs: Any, outputs: Any, i: int) -> Any:
    return inputs[0][i], np.int64(i) if len(inputs) == 1 else inputs[1][i]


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
    steps: Steps,
    inputs: Views,
    dtypes: Sequence[np.dtype],
    cut: Chunks,
    load: Combine,
    combine: Combine,
    commutes: bool,
) -> Views:
    """A single total is put in host memory, which spares a copy."""
    usm = "host" if cut.count == 1 and steps.device.has("usm_host_allocations") else "device"
    outputs = tuple(steps.allocate((cut.count,), dtype, usm) for dtype in dtypes)
    steps.launch(_reduce_chunks, cut.space, inputs, outputs, cut.size, load, combine, commutes)
    return outputs


def reduce(
    steps: Steps, inputs: Views, load: Combine, combine: Combine, commutes: bool, *dtypes: np.dtype
) -> View:
    """One element of the last dtype. With two, the second is for the index of the first."""
    cut = cutting.chunks(steps.device, inputs[0].size, VECTOR_WIDTH)
    size = min(cut.size, _LARGEST_CHUNK)
    while True:
        cut = Chunks(-(-inputs[0].size // size), cut.width, size)
        inputs = chunk_totals(steps, inputs, dtypes, cut, load, combine, commutes)
        if cut.count == 1:
            return inputs[-1]
        load, size = with_index if len(dtypes) == 2 else element, _LARGEST_CHUNK
