"""What only an NVIDIA GPU can show. The conformance suite covers the rest, when it is the default device."""

import contextlib
import gc
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jitsycl as js
from tests.support import children


@pytest.fixture
def gpu():
    if not any(device.backend == "cuda" for device in js.devices()):
        pytest.skip("needs an NVIDIA GPU")
    with js.Queue("cuda") as queue:
        yield queue.device


@js.kernel
def slowly_add(item, a, amount):
    for _ in range(amount):
        js.AtomicRef(a, item.get_id(0)).fetch_add(1)


def test_without_a_gpu_nothing_of_cuda_is_loaded():
    children.run("assert any(d.backend == 'cuda' for d in js.devices()) == ('cuda.bindings' in sys.modules)")


def test_info(gpu):
    assert 0 < gpu.free_memory <= gpu.total_memory
    assert (
        gpu.info.architecture == f"sm_{gpu.info.major_version}{gpu.info.minor_version}"
        and gpu.can_compile("ptx")
    )


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_other_libraries_arrays_are_ordered_with_their_streams(gpu, library):
    module = pytest.importorskip(library)
    is_cupy = library == "cupy"
    with module.cuda.Stream(non_blocking=True) if is_cupy else module.cuda.stream(module.cuda.Stream()):
        a, expected = module.zeros(1 << 22, dtype=module.int32, **{} if is_cupy else {"device": "cuda"}), 0
        for _ in range(8):
            a *= 3
            slowly_add[len(a)](a, 50)
            a += 1
            expected = expected * 3 + 51
        slowly_add[len(a) // 2](a[1::2], 1)
        assert (int(a[::2].max()), int(a[1::2].min()), int(a.min())) == (expected, expected + 1, expected)


@pytest.mark.parametrize("way", ["cupy.asarray", "cupy.from_dlpack", "torch.from_dlpack", "torch.as_tensor"])
def test_other_libraries_take_our_arrays_with_no_copy_and_in_order(gpu, way):
    library, function = way.split(".")
    a, expected = js.zeros(1 << 22, "i4"), 50
    slowly_add[len(a)](a, 50)
    theirs = getattr(pytest.importorskip(library), function)(a, **{"device": "cuda"} if "as_t" in way else {})
    for _ in range(8):
        theirs *= 3
        slowly_add[len(a)](a, 50)
        theirs += 1
        expected = expected * 3 + 51
    assert (int(theirs.min()), js.algorithms.max(a)) == (expected, expected)
    only_dlpack = types.SimpleNamespace(
        __dlpack__=theirs.__dlpack__, __dlpack_device__=theirs.__dlpack_device__
    )
    slowly_add[len(a)](only_dlpack, 1)
    assert int(theirs.min()) == expected + 1


def test_a_kernel_on_a_pipe_takes_their_array_without_blocking_and_their_work_follows_it(gpu):
    cupy, pipe = pytest.importorskip("cupy"), js.Pipe("i4", 4)

    @js.kernel
    def total(item, a):
        for value in pipe:
            a[0] += value

    # More streams than the GPU has hardware queues, all of which will wait for the kernel.
    streams, a = [cupy.cuda.Stream() for _ in range(40)], cupy.ones(1, "i4")
    a *= 1  # loading its module later would wait for them
    for turn in range(3):
        event = total[1](a)
        for stream in streams:
            with stream:
                a *= 1
        a *= 2
        pipe.write(np.arange(100), timeout=20)
        assert not event.done
        pipe.close()
        assert int(a[0]) == [9902, 29704, 69308][turn]
        event.wait()
        pipe.reset()


def test_a_kernel_that_suspends_feeds_one_that_waits_with_their_array(gpu):
    cupy, first, second = pytest.importorskip("cupy"), js.Pipe("i4", 4), js.Pipe("i4", 4)

    @js.kernel
    def double(item):
        for value in first:
            second.write(2 * value)
        second.close()

    @js.kernel
    def total(item, a):
        for value in second:
            a[0] += value

    a = cupy.zeros(1, "i4")
    double[1]()
    first.write(np.arange(8), timeout=20)
    event = total[1](a)
    first.write(np.arange(8, 100), timeout=20)
    first.close()
    event.wait(20)
    assert int(a[0]) == 9900


def test_modules_load_while_a_kernel_waits_on_a_pipe(gpu):
    cupy, pipe, a = pytest.importorskip("cupy"), js.Pipe("i4"), js.zeros(1, "i4")
    js.kernel(lambda item, a: a.fill(pipe.read()))[1](a)
    pipe.write(int(cupy.ElementwiseKernel("T x", "T y", "y = x + 41")(cupy.ones(1, "i4"))[0]))
    assert a.item() == 42


@pytest.mark.parametrize(
    "space", [(300_000, 300), (70_000 * 64, 1, 1), js.NdRange((70_000, 2), (1, 2)), 2**31 - 1], ids=str
)
def test_ranges_beyond_the_grids_limits(gpu, space):
    @js.kernel
    def mark(item, a):
        a[item.get_linear_id()] += 1

    a = js.zeros(np.prod(getattr(space, "global_range", space)) + 1, "u1")
    mark[space](a)
    assert (js.algorithms.min(a[:-1]), js.algorithms.max(a), a[-1].item()) == (1, 1, 0)


def test_a_fault_says_that_the_context_is_lost(gpu):
    launch = "js.kernel(lambda item, a: a.fill(a[2**42]))[1](js.zeros(1))"
    script = f"print(raises(js.DeviceError, lambda: {launch}.wait()))"
    assert "no longer usable" in children.run(script, JITSYCL_DEVICE="cuda").stdout


@js.kernel
def triple(item, a):
    a[item.get_id(0)] = 3 * a[item.get_id(0)] % 1009


def test_a_brief_launch_ends_ahead_of_later_work(gpu):
    a, b = js.ones(8, "i4"), js.zeros(1, "i4")
    triple[8](a), slowly_add[1](b, 1).wait()
    for _ in range(3):
        events = [triple[8](a) for _ in range(40)]
        long = slowly_add[1](b, 1_000_000)
        events[0].wait(), events[-1].wait()
        assert not long.done
        long.wait()
    event = triple[8](a)
    time.sleep(0.1)
    assert event.done and a.tolist() == [pow(3, 122, 1009)] * 8


def test_a_loop_that_numpy_implies_is_not_brief(gpu):
    a, many = js.ones(8, "i4"), js.ones(1 << 24, "i4")
    total = js.kernel(lambda item, many, out: out.fill(many.sum()))
    for _ in range(3):
        event, long = triple[8](a), total[1](many, js.empty(1, "i8"))
        event.wait()
        assert not long.done
        long.wait()


def test_an_array_outlasts_the_stream_that_was_current_when_we_took_it(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        a = js.asarray(cupy.ones(8, "i4"))
    gc.collect()
    for _ in range(3):
        triple[8](a)
    assert a.tolist() == [27] * 8


def test_brief_launches_from_threads_and_queues_keep_their_order(gpu):
    a, queues, lock = js.ones(8, "i4"), [js.Queue("cuda"), js.Queue("cuda")], threading.Lock()

    def work(number):
        for turn in range(500):
            with lock, queues[turn // 50 % 2]:
                event = triple[8](a)
            if turn % (number + 7) == 0:
                event.wait()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert a.tolist() == [pow(3, 2000, 1009)] * 8


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_repeated_launches_follow_their_current_stream_and_our_own(gpu, library):
    module, n = pytest.importorskip(library), 1 << 16
    is_cupy, ours = library == "cupy", js.zeros(n, "i4")
    a, expected, mine = module.zeros(n, dtype=module.int32, **{} if is_cupy else {"device": "cuda"}), 0, 0

    @js.kernel
    def mix(item, theirs, ours):
        i = item.get_id(0)
        theirs[i] = (3 * theirs[i] + ours[i]) % 1009
        ours[i] %= 7

    for turn in range(12):
        stream = (
            module.cuda.Stream(non_blocking=True) if is_cupy else module.cuda.stream(module.cuda.Stream())
        )
        with stream if turn % 3 else contextlib.nullcontext():
            for step in range(20):
                if step % 5 == 0:
                    slowly_add[n](ours, 500)
                    mine += 500
                mix[n](a, ours)
                a += 1
                expected, mine = (3 * expected + mine) % 1009 + 1, mine % 7
            assert (int(a.min()), int(a.max()), js.algorithms.max(ours)) == (expected, expected, mine)


def test_a_tensor_that_changes_in_place_or_is_lazy(gpu):
    torch, out = pytest.importorskip("torch"), js.zeros(1, "c8")
    t = torch.arange(6, device="cuda").reshape(2, 3) * (1 + 1j)
    kernel = js.kernel(lambda item, t, out: out.fill(t[1, 0]))
    for change, expected in (int, 3 + 3j), (t.t_, 1 + 1j), (lambda: t.set_(2 * t), 2 + 2j):
        change()
        for _ in range(60):
            kernel[1](t, out)
        assert out.item() == expected
    with pytest.raises(js.LaunchError, match="resolve_conj"):
        kernel[1](t.conj(), out)


def test_work_on_the_native_stream_follows_a_launch_on_theirs(gpu):
    cupy = pytest.importorskip("cupy")
    a, queue = cupy.zeros(1, "i4"), js.Queue("cuda")
    for turn in range(1, 5):
        slowly_add[1].on(queue)(a, 100_000)
        if turn > 2:
            theirs = types.SimpleNamespace(__cuda_stream__=lambda: (0, queue.native_handle))
            with cupy.cuda.Stream.from_external(theirs):
                assert int(a[0]) == turn * 100_000
