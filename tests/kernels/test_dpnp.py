import gc

import numpy as np
import pytest

import jitsycl as js

dpnp = pytest.importorskip("dpnp")
dpctl = pytest.importorskip("dpctl")


@js.kernel
def slowly_add(item, a, amount):
    for _ in range(amount):
        js.AtomicRef(a, item.get_id(0)).fetch_add(1)


@pytest.mark.parametrize("own_queue", [None, "in_order", "default"])
def test_work_is_ordered_both_ways_with_no_copy(own_queue):
    queue = own_queue and dpctl.SyclQueue(property=own_queue)
    a = dpnp.zeros(1 << 16, dtype="i4", sycl_queue=queue)
    expected = 0
    for _ in range(8):
        a *= 3
        slowly_add[a.size](a, 20)
        a += 1
        expected = expected * 3 + 21
    slowly_add[a.size // 2](a[::-2], 100)
    assert set(a.asnumpy()[1::2]) == {expected + 100} and set(a.asnumpy()[::2]) == {expected}


def test_a_dropped_array_lives_until_the_kernel_ends():
    copy, total = js.kernel(lambda item, a, out: out.fill(sum(a))), js.zeros(1, "i8")
    for n in range(5):
        copy[1](dpnp.full(1 << 20, n, dtype="i8"), total)
        gc.collect()
        dpnp.full(1 << 20, -1, dtype="i8")
        assert total.item() == n << 20


def test_dlpack_and_dpctl_memory_pass_too():
    class OnlyDlpack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    on_device, on_host, block = dpnp.zeros(2, dtype="i4"), np.zeros(2, "i4"), dpctl.memory.MemoryUSMDevice(8)
    block.memset()
    for argument in (OnlyDlpack(on_device), OnlyDlpack(on_host), js.asarray(block).view("i4")):
        slowly_add[2](argument, 3)
    js.wait()
    assert (
        on_device.asnumpy().tolist() == on_host.tolist() == block.copy_to_host().view("i4").tolist() == [3, 3]
    )


def test_read_only_and_foreign_context_arrays_are_refused():
    a = dpnp.zeros(2, dtype="i4")
    a.flags.writable = False
    with pytest.raises(js.LaunchError, match="read-only"):
        slowly_add[2](a, 1)
    context = js.Context()
    elsewhere = dpnp.zeros(
        2, dtype="i4", sycl_queue=dpctl.SyclQueue(context.to_dpctl(), context.devices[0].to_dpctl())
    )
    with pytest.raises(js.LaunchError, match="context"):
        slowly_add[2].on(js.Queue())(elsewhere, 1)
    slowly_add[2](elsewhere, 1)
    assert js.pointer_attributes(elsewhere).context is context and elsewhere.asnumpy().tolist() == [1, 1]
