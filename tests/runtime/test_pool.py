import gc
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitsycl as js

MIB = 1 << 20


@pytest.fixture
def queue():
    with js.Context() as context, js.Queue(context=context) as queue:
        yield queue


def test_accounting_trim_and_the_release_threshold(queue):
    pool = queue.context.pool()
    a, b = js.malloc(MIB), js.malloc(2 * MIB)
    del a
    assert (pool.used_bytes, pool.reserved_bytes) == (2 * MIB, 3 * MIB)
    js.free(b)
    assert pool.trim(keep=2 * MIB) == MIB
    pool.release_threshold = 0
    assert (pool.used_bytes, pool.reserved_bytes) == (0, 0)


def test_a_busy_block_is_reused_on_its_own_queue_only(queue):
    gate = threading.Event()
    queue.host_task(gate.wait)
    address = js.zeros(MIB, "u1")._view.address
    try:
        assert js.malloc(MIB, queue=js.Queue(context=queue.context))._view.address != address
        assert queue.context.pool().trim() == MIB  # the idle one
        assert js.malloc(MIB)._view.address == address
    finally:
        gate.set()


def test_running_out_releases_the_pool_collects_garbage_and_then_says_the_sizes(queue):
    queue.context.pool().limit = 4 * MIB
    js.zeros(3 * MIB, "u1")
    cycle = [js.malloc(2 * MIB)]
    cycle.append(cycle)
    del cycle
    kept = js.malloc(3 * MIB)
    with pytest.raises(MemoryError, match=f"{2 * MIB} bytes.*{3 * MIB} bytes are in use.*{4 * MIB}"):
        js.malloc(2 * MIB)
    with pytest.raises(js.OutOfMemoryError):
        js.malloc(1 << 70)
    assert kept.nbytes == 3 * MIB


@js.kernel
def verify(item, a, tag, wrong):
    if a[item.get_id(0)] != tag:
        js.AtomicRef(wrong, ()).fetch_add(1)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["new", "new", "drop", "free", "trim", "stall"]),
            st.integers(0, 2),
            st.integers(0, 9),
        ),
        max_size=40,
    )
)
def test_a_block_in_use_is_never_handed_out(steps):
    with js.Context() as context:
        queues, live = [js.Queue(context=context, in_order=bool(n)) for n in range(3)], []
        counts = []
        for tag, (action, which, number) in enumerate(steps):
            queue = queues[which]
            if action == "new":
                live.append((js.full(500 * (1 + number % 2), tag, "i4", queue=queue), tag))
                assert len({array._view.address for array, _ in live}) == len(live)
            elif action == "stall":
                queue.host_task(threading.Event().wait, 0.003)
            elif action == "trim":
                context.pool().trim()
            elif live:  # its last use is still queued when it is let go
                array, expected = live.pop(number % len(live))
                counts.append(js.zeros((), "i4", queue=queue))
                verify[array.size].on(queue)(array, expected, counts[-1])
                if action == "free":
                    js.free_async(array)
                del array
        assert not any(count.item() for count in counts)


def test_a_context_is_freed_without_the_cycle_collector():
    counter, table = js.DeviceGlobal("i8"), np.arange(3)
    kernel = js.kernel(lambda item, a: counter.fill(a[0] + table[1]))
    gc.disable()
    try:
        context = js.Context()
        pool, alive = context.pool(), weakref.ref(context)
        a = js.ones(1000, "i8", queue=js.Queue(context=context))
        event = kernel[1](a)
        del context
        assert alive() is not None
        del a
        assert alive() is None and event.done and pool.reserved_bytes == 0
    finally:
        gc.enable()


def test_a_first_block_is_not_padded_and_growing_sizes_soon_share_one(queue):
    pool = queue.context.pool()
    js.malloc(MIB + 256)
    assert pool.reserved_bytes == MIB + 256
    for size in range(MIB + 512, MIB + 60_000, 700):
        assert js.full(size, 7, "u1").numpy().min() == 7
    assert pool.reserved_bytes == (MIB + 256) + (MIB + MIB // 16)


def test_blocks_that_are_a_little_too_small_do_not_hide_those_that_fit(queue):
    small = [js.malloc(MIB + 256) for _ in range(20)]
    small.clear()
    for _ in range(50):
        js.malloc(MIB + 1024)
    assert queue.context.pool().reserved_bytes == 20 * (MIB + 256) + (MIB + MIB // 16)
