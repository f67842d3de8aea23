import gc
import inspect
import sys

import numpy as np
import pytest

import jitsycl as js
from jitsycl.kernels import binding
from jitsycl.runtime.interop import importing
from tests.support import aspects, children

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


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_and_dpctl_memory_pass_too():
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


VIEWS = [
    ...,
    (slice(None, None, -1), slice(1, None)),
    (1, 1, ...),
    (slice(None), None, slice(None, None, -2)),
]


@pytest.mark.parametrize("usm", ["device", "shared", "host"])
@pytest.mark.parametrize("take", [dpnp.asarray, dpnp.from_dlpack], ids=["asarray", "from_dlpack"])
def test_dpnp_takes_our_arrays_and_views_with_no_copy(take, usm):
    for index in VIEWS:
        host = np.arange(6, dtype="f4").reshape(2, 3)
        a = js.asarray(host, usm=usm)
        theirs = take(a[index])
        assert theirs.usm_type == usm and np.array_equal(theirs.asnumpy(), host[index])
        theirs += dpnp.ones((), dtype="f4")
        host[index] += 1
        assert np.array_equal(a.numpy(), host)
    assert take(a[:0]).shape == (0, 3) and take(a.T).asnumpy().tolist() == host.T.tolist()


@pytest.mark.parametrize("take", [dpnp.asarray, dpnp.from_dlpack], ids=["asarray", "from_dlpack"])
def test_work_on_our_array_is_ordered_with_dpnps_from_then_on(take):
    a = js.zeros(1 << 16, "i4")
    add = slowly_add[a.size].bind(a, 20)
    add()
    theirs, expected = take(a), 20
    for _ in range(6):
        theirs *= 3
        add()
        theirs += 1
        slowly_add[a.size](a, 20)
        expected = expected * 3 + 41
    assert set(theirs.asnumpy()) == set(a.tolist()) == {expected}


def test_dpctl_takes_our_memory_in_any_context():
    with js.Context() as context:
        a = js.arange(4, dtype="u1", queue=js.Queue(context=context))
        block = dpctl.memory.as_usm_memory(a)
        block.memset(7)
        assert a.tolist() == [7] * 4 and dpnp.asarray(a).sycl_context == context.to_dpctl()
        with pytest.raises(BufferError, match="default context"):
            dpnp.from_dlpack(a)
    assert block.copy_to_host().tolist() == [7] * 4


@pytest.mark.parametrize("take", [dpnp.asarray, dpnp.from_dlpack], ids=["asarray", "from_dlpack"])
def test_memory_lasts_exactly_as_long_as_the_other_library_has_it(take):
    gc.collect()
    pool = js.current_device().pool
    before, a = pool.used_bytes, js.full(1 << 18, 5, "i4")
    theirs = take(a)
    js.free(a)
    del a
    js.full(1 << 18, -1, "i4").numpy()
    assert set(theirs.asnumpy()) == {5} and pool.used_bytes > before
    del theirs
    js.full(1, 0).__dlpack__()  # a capsule that nobody takes
    js.wait()
    assert pool.used_bytes == before


def test_from_dlpack_shares_and_keeps_the_read_only_flag():
    theirs = dpnp.arange(6, dtype="i4")
    shared, copied = js.from_dlpack(OnlyDlpack(theirs[::-2])), js.from_dlpack(theirs, copy=True)
    slowly_add[3](shared, 10)
    assert theirs.asnumpy().tolist() == [0, 11, 2, 13, 4, 15] and copied.tolist() == list(range(6))
    theirs.flags.writable = False
    ours = js.from_dlpack(OnlyDlpack(theirs))
    assert (
        ours.read_only and not dpnp.asarray(ours).flags.writable and not dpnp.from_dlpack(ours).flags.writable
    )


@js.kernel
def wait_for(item, flag):
    while js.AtomicRef(flag, 0, js.MemoryOrder.ACQUIRE, js.MemoryScope.SYSTEM).load() == 0:
        pass


@aspects.spins
def test_a_block_is_not_reused_while_another_library_is_still_writing_it():
    gate = js.zeros(1, "i4", usm="shared")
    signal, sevens = gate.host_view(), np.full(4096, 7, "u1")
    a = js.zeros(4096, "u1")
    block, address = dpctl.memory.as_usm_memory(a), a._view.address
    try:
        copied = block.sycl_queue.memcpy_async(
            block, sevens, 4096, [wait_for[1].on(js.Queue())(gate).to_dpctl()]
        )
        del a, block
        assert address not in [array._view.address for array in [js.malloc(4096) for _ in range(20)]]
    finally:
        signal[0] = 1
    copied.wait()


def test_an_array_of_another_dpnp_queue_is_ordered_when_it_is_handed_on():
    ours = js.asarray(dpnp.zeros(4, dtype="i4", sycl_queue=dpctl.SyclQueue()))
    theirs = dpnp.asarray(ours)
    slowly_add[4](ours, 3_000_000)
    assert theirs.asnumpy().tolist() == [3_000_000] * 4


def test_looking_at_every_attribute_hands_nothing_out():
    a = js.zeros(4)
    inspect.getmembers(a)
    assert a._view.memory.foreign == {}
    js.free(a)
    assert not hasattr(a, "__sycl_usm_array_interface__")


def test_a_repeated_launch_is_not_bound_again_and_stays_ordered(monkeypatch):
    a, expected = dpnp.zeros(1 << 16, dtype="i4"), 20
    slowly_add[a.size](a, 20)
    monkeypatch.setattr(binding, "bind", None)
    for _ in range(6):
        a *= 3
        slowly_add[a.size](a[:], 20)
        expected = expected * 3 + 20
    assert set(a.asnumpy()) == {expected}


def test_a_repeated_launch_sees_a_change_to_the_array():
    measure, out = js.kernel(lambda item, a, out: out.fill(len(a))), js.zeros(1, "i8")
    a = dpnp.zeros((6, 2), dtype="i4")
    for shape in (6, 2), (6, 2), (3, 4):
        a.shape = shape
        measure[1](a, out)
        assert out.item() == shape[0]
    b = dpnp.zeros(2, dtype="i4")
    slowly_add[2](b, 1)
    b.flags.writable = False
    with pytest.raises(js.LaunchError, match="read-only"):
        slowly_add[2](b, 1)


def test_a_repeated_launch_keeps_the_array_only_until_it_ends():
    a = dpnp.zeros(1 << 16, dtype="i4")
    slowly_add[a.size](a, 1).wait()
    view = a[:]
    counts = sys.getrefcount(a), sys.getrefcount(view)
    slowly_add[a.size](view, 300)
    assert sys.getrefcount(view) > counts[1]
    js.wait()
    assert (sys.getrefcount(a), sys.getrefcount(view)) == counts
    assert all(
        order.owner is None for like in importing.known.values() for order in like.memory.foreign.values()
    )


def test_two_queues_of_ours_take_turns_on_one_array():
    @js.kernel
    def triple(item, a):
        a[item.get_id(0)] *= 3

    a, queues, expected = dpnp.zeros(1 << 16, dtype="i4"), (js.Queue(), js.Queue()), 0
    for turn in range(6):
        slowly_add[a.size].on(queues[turn // 2 % 2])(a, 20)
        triple[a.size].on(queues[(turn + 1) // 2 % 2])(a)
        expected = (expected + 20) * 3
    assert set(a.asnumpy()) == {expected}


def test_a_large_product_goes_to_dpnp_and_leaves_our_arrays_unshared(monkeypatch):
    calls, matmul = [], dpnp.matmul
    monkeypatch.setattr(dpnp, "matmul", lambda *args, **keywords: calls.append(matmul(*args, **keywords)))
    host = np.random.default_rng(0).integers(-3, 4, (2, 512, 512)).astype("f4")
    a, b = js.asarray(host), js.asarray(host[0].astype("i2"))
    products = a @ b.T + 1, js.algorithms.matmul(a, b.T) + 1, js.algorithms.matmul(a, b.T, library=False) + 1
    assert len(calls) == 2 and not a._view.memory.foreign
    assert all(np.array_equal(each.numpy(), host @ host[0].T + 1) for each in products)


def test_a_large_product_takes_arrays_of_two_sub_devices():
    parts = js.cpu_device().partition(equally=1)[:2]
    context, host = js.Context(parts), np.eye(512, dtype="f4")[::-1]
    a, b = (js.asarray(host, queue=js.Queue(part, context)) for part in parts)
    assert np.array_equal(a @ b, np.eye(512))


def test_threads_can_hand_products_to_dpnp_at_once():
    script = """
    from concurrent.futures import ThreadPoolExecutor
    host = np.eye(512, dtype="f4")
    with ThreadPoolExecutor(3) as pool:
        print(set(pool.map(lambda _: float((js.asarray(host) @ js.asarray(host)).numpy().sum()), range(60))))
    """
    assert children.run(script).stdout.split() == ["{512.0}"]
