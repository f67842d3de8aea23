import concurrent.futures
import gc
import threading
import types

import numpy as np
import pytest

import jitsycl as js

HITS = js.DeviceGlobal(np.int32)
module = types.ModuleType("settings")
module.table = js.DeviceGlobal("f4", (2, 2, 2), init=np.arange(8).reshape(2, 2, 2), region="constant")


def counting(counter):
    def bump():
        js.AtomicRef(counter, ()).fetch_add(1)

    return js.kernel(lambda item: bump())


def deepest(i):
    js.AtomicRef(HITS, ()).fetch_add(1)
    return module.table[i, 1, -1]


def test_globals_by_name_attribute_and_closure_at_any_depth():
    offset = js.DeviceGlobal("f4", 2, init=[10, 20])

    @js.kernel
    def look_up(item, out):
        out[item.get_id(0)] = (lambda i: deepest(i))(item.get_id(0)) + offset[item.get_id(0)]

    HITS.write(5)
    # A second compile finds the same storage.
    for dtype in ("f4", "f8" if js.current_device().has("fp64") else "i4"):
        out = np.zeros(2, dtype)
        look_up[2](out)
        assert out.tolist() == [13, 27]
    assert HITS.read() == 9


def test_two_globals_of_one_type_and_two_contexts_stay_apart():
    first, second = js.DeviceGlobal("i4"), js.DeviceGlobal("i4", init=100)
    elsewhere = js.Queue(context=js.Context())
    counting(first)[3]()
    counting(second)[4]()
    counting(second)[5].on(elsewhere)()
    assert (first.read(), second.read(), second.read(queue=elsewhere), first.read(queue=elsewhere)) == (
        3,
        104,
        105,
        0,
    )


def test_it_is_initialised_once_when_threads_race(device):
    counter, start = js.DeviceGlobal("i4", init=1000), threading.Barrier(8)
    kernel = counting(counter)
    kernel[1].compile()

    def launch(queue):
        start.wait()
        kernel[10].on(queue)()

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        list(threads.map(launch, [js.Queue(device) for _ in range(8)]))
    assert counter.read() == 1080


def test_the_host_reads_and_writes_parts_in_order():
    cells = js.DeviceGlobal("i8", (2, 3), init=[[1], [2]])
    assert cells.read().tolist() == [[1, 0, 0], [2, 0, 0]]
    cells.write_async([7, 8], offset=2, queue=js.Queue())

    @js.kernel
    def double(item):
        cells[item.get_id(0), item.get_id(1)] *= 2

    double[2, 3]()
    values, event = cells.read_async(1, 3, queue=js.Queue())
    event.wait()
    assert values.tolist() == [0, 14, 16]
    for overrun in (
        lambda: cells.write([1, 2], offset=5),
        lambda: cells.read(4, 3),
        lambda: cells.write(1, offset=-1),
        lambda: cells.read(7),
    ):
        with pytest.raises(js.Error, match="overrun"):
            overrun()
    assert cells.read().tolist() == [[2, 0, 14], [16, 0, 0]]


def test_a_constant_global_cannot_be_written_even_through_a_view():
    def overwrite(item):
        row = module.table[0].T
        row[0, 0] = 1

    for kernel in (js.kernel(overwrite), counting(js.DeviceGlobal("i4", region="constant"))):
        with pytest.raises(js.CompileError, match="constant"):
            kernel[1]()


def test_a_shared_global_gives_the_host_a_view():
    counter = js.DeviceGlobal("i4", region="shared")
    counter.view()[()] = 40
    counting(counter)[2]()
    assert counter.view() == 42
    with pytest.raises(js.Error, match="shared"):
        HITS.view()


@pytest.mark.parametrize("access", ["read", "write", "none"])
def test_host_access_is_enforced(access):
    counter = js.DeviceGlobal("i4", host_access=access)
    for name, action in (("read", counter.read), ("write", lambda: counter.write(1))):
        if name == access:
            action()
        else:
            with pytest.raises(js.Error, match="host_access"):
                action()


def test_image_scope_allows_one_program():
    counter = js.DeviceGlobal("i4", image_scope=True)
    kernel = counting(counter)
    kernel[1]()
    kernel[2]()
    with pytest.raises(js.LaunchError, match="image_scope"):
        js.kernel(lambda item: counter.fill(0))[1]()
    assert counter.read() == 3


def test_storage_goes_with_the_global():
    context = js.Context()
    big = js.DeviceGlobal("u1", 1 << 20)
    big.read(0, 1, js.Queue(context=context))
    assert context.pool().used_bytes >= 1 << 20
    del big
    gc.collect()
    assert context.pool().used_bytes == 0
