"""Only a kernel in which part of a group may return ahead of the rest pays for that."""

import numpy as np
import pytest

import jitsycl as js
from tests.conformance import test_early_returns as early
from tests.support import tools

SPACE, STAYS, X = js.NdRange(early.SIZE, early.LOCAL), early.staying(), early.numbers()
CONDITIONS = {
    "an argument": (lambda item, a: a.size < 9, False),
    "a shared element": (lambda item, a: a[item.get_group().get_group_id(0)] < 0, False),
    "a group's share of the ids": (lambda item, a: item.get_global_id(0) // 64 >= a.size, False),
    "a vote": (lambda item, a: js.any_of_group(item.get_group(), a[item.get_global_id(0)] < 0), False),
    "an id": (lambda item, a: item.get_global_id(0) >= a.size, True),
    "its own element": (lambda item, a: a[item.get_local_id(0)] < 0, True),
    "an atomic": (lambda item, a: js.AtomicRef(a, 0).fetch_add(1) > 3, True),
    "a sub-group's vote": (lambda item, a: js.any_of_group(item.get_sub_group(), a[0] < 0), True),
}


def pays(kernel, *args):
    """The signs are the meeting's vote and, on NVIDIA, a count of the items that remain."""
    spirv, ptx = (kernel[SPACE].compile(*args, target=target).llvm for target in ("spirv", "ptx"))
    assert ("%sync" in spirv) == ("popc" in ptx)
    return "%sync" in spirv


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_return_on(name):
    condition, diverges = CONDITIONS[name]

    @js.kernel
    def guarded(item, a):
        if condition(item, a):
            return
        a[item.get_global_id(0)] = js.reduce_over_group(item.get_group(), a[1], "xor")

    assert pays(guarded, X) == diverges


def test_a_return_after_the_last_barrier_costs_nothing():
    @js.kernel
    def late(item, a):
        i, total = item.get_global_id(0), 0
        for j in range(i, a.size, 7):
            total += a[j]
        total = js.reduce_over_group(item.get_group(), total, "xor")
        if i >= a.size:
            return
        a[i] = total

    assert not pays(late, X)


def piped(item, stays, x, out, place):
    early.exchange(item, stays, x, out, place, PIPE)


PIPE, TABLE = js.Pipe("i4"), np.zeros((5, early.SIZE), "i4")
KERNELS = {
    "combine": (early.combine, STAYS, X, TABLE, X, "add", 0, "sub-group"),
    "checked": (early.checked, STAYS, X, X),
    "tuples": (js.kernel(early.scan_digits), STAYS, X.astype("i8"), X),
    "shuffle": (js.kernel(early.fails_ahead_of_a_shuffle), X, X),
    "piped": (js.kernel(piped), STAYS, X, TABLE, X),
}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.slow
def test_the_vendors_compilers_take_a_kernel_that_pays(name):
    kernel, *args = KERNELS[name]
    tools.assemble(kernel[SPACE].compile(*args, target="ptx").code)
    tools.require("ocloc")
    tools.build_for_gpu(kernel[SPACE].compile(*args, target="spirv").code, "dg2")
