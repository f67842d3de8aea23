import gc
import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js

WAIT = 60
pytestmark = pytest.mark.usefixtures("scheme")


def stage(source, sink, amount=1):
    @js.kernel
    def forward(item):
        for value in source:
            sink.write(value + amount)
        sink.close()

    return forward


def producer(pipe):
    @js.kernel
    def produce(item, count):
        for k in range(count):
            pipe.write(item.get_id(0) * count + k)

    return produce


@pytest.mark.parametrize("capacity", [1, 3, 64])
def test_single_values_and_bulk_go_both_ways_while_the_kernel_runs(capacity):
    down, up = js.Pipe("i4", capacity), js.Pipe("i4", capacity)
    event = stage(down, up)[1]()
    for value in range(5):
        down.write(value)
        assert up.read(timeout=WAIT) == value + 1
    assert not event.done
    feeder = threading.Thread(target=lambda: (down.write(np.arange(500)), down.close()))
    feeder.start()
    assert_array_equal(up.read(400, timeout=WAIT), np.arange(1, 401))
    assert list(up) == list(range(401, 501))
    feeder.join()
    event.wait(WAIT)


def test_structured_values():
    dtype = np.dtype([("id", "i2"), ("at", "f4", (2,))])
    down, up = js.Pipe(dtype), js.Pipe(dtype)

    @js.kernel
    def swap(item):
        first, second = down.read(), down.read()
        second.id += 10
        up.write(second)
        up.write((first.id, (first.at[1], first.at[0])))

    down.write(np.array([(1, (2, 3)), (4, (5, 6))], dtype))
    swap[1]()
    assert_array_equal(up.read(2, WAIT), np.array([(14, (5, 6)), (1, (3, 2))], dtype))


def test_failed_tries_change_nothing():
    pipe, empty = js.Pipe("i8", 3), js.Pipe("i8")
    assert pipe.try_read() == (False, None)
    assert pipe.try_write([1, 2]) and not pipe.try_write([3, 4])
    assert not pipe.try_read(3)[0]

    @js.kernel
    def attempt(item, out):
        out[0], out[1] = pipe.try_write(3), pipe.try_write(4)
        out[2], _ = empty.try_read()

    out = np.zeros(3, "i4")
    attempt[1](out)
    assert out.tolist() == [1, 0, 0]
    assert pipe.try_read() == (True, 1)
    assert pipe.try_read(2)[1].tolist() == [2, 3]


def test_a_timeout_says_how_much_moved_and_loses_nothing():
    pipe = js.Pipe("i4", 4)
    with pytest.raises(js.PipeTimeout, match="4 of 6") as caught:
        pipe.write(np.arange(6), timeout=0.02)
    assert caught.value.moved == 4
    with pytest.raises(TimeoutError, match="4 of 6"):
        pipe.read(6, timeout=0.02)
    pipe.write([4, 5])
    assert [pipe.read(), *pipe.read(5)] == [0, 1, 2, 3, 4, 5]


def test_many_items_write_and_many_read_with_nothing_lost_or_doubled():
    pipe, count = js.Pipe("i8", 16), 7

    @js.kernel
    def consume(item, seen):
        for value in pipe:
            js.AtomicRef(seen, value).fetch_add(1)

    seen = js.zeros(128 * count, "i4")
    reading = consume[64](seen)
    producer(pipe)[128](count).wait(WAIT)
    pipe.close()
    reading.wait(WAIT)
    assert set(seen.tolist()) == {1}


def test_more_stages_than_cores_beside_ordinary_work():
    pipes = [js.Pipe("i4", 8) for _ in range(7)]
    events = [stage(*pair)[1]() for pair in reversed(list(itertools.pairwise(pipes)))]
    a = js.zeros(300, "i4")
    js.kernel(lambda item, a: a[item.get_id(0) :][:1].fill(3))[300](a)
    assert set(a.tolist()) == {3}
    js.free(a)
    js.current_device().pool.trim()
    pipes[0].write(np.arange(20), WAIT)
    pipes[0].close()
    assert list(pipes[-1]) == list(range(6, 26))
    for event in events:
        event.wait(WAIT)


def test_stages_may_share_an_array_and_later_work_follows_them():
    pipe, totals = js.Pipe("i8", 2), js.zeros(2, "i8")

    @js.kernel
    def send(item, totals):
        for k in range(20):
            pipe.write(k)
            totals[0] += k
        pipe.close()

    @js.kernel
    def receive(item, totals):
        for value in pipe:
            totals[1] += value

    send[1](totals)
    receive[1](totals)
    assert totals.tolist() == [190, 190]


def test_a_host_call_raises_when_the_kernel_has_ended_or_failed():
    pipe = js.Pipe("i8", 2)
    producer(pipe)[1](3)
    with pytest.raises(js.PipeClosed, match=r"has ended: 3 of 4"):
        pipe.read(4)
    assert list(pipe) == [0, 1, 2]

    @js.kernel
    def choke(item):
        raise ValueError(f"cannot take {pipe.read()}")

    choke[1]()
    with pytest.raises(js.KernelError, match="cannot take 0"):
        pipe.write(np.arange(10))


def test_a_failing_stage_releases_its_neighbour():
    middle, out = js.Pipe("i4"), js.Pipe("i4")

    @js.kernel
    def give_up(item):
        middle.write(1)
        raise RuntimeError("no more")

    stage(middle, out)[1]()
    give_up[1]()
    with pytest.raises(js.KernelError, match="no more"):
        js.current_queue().wait(WAIT)
    assert list(out) == [2]


def test_cancel_and_closing_the_context_release_a_waiting_kernel():
    down, up = js.Pipe("i4"), js.Pipe("i4")
    forward = stage(down, up)
    event = forward[1]()
    assert event.cancel()
    event.wait(WAIT)
    again = forward[1]()  # the pipes serve a new kernel
    down.write(1)
    assert up.read(timeout=WAIT) == 2
    again.cancel()
    context = js.Context()
    event = forward[1].on(js.Queue(context=context))()
    context.close()
    assert event.done and event.cancelled


def test_an_end_is_free_once_its_kernel_has_moved_its_last_value_or_been_cancelled():
    pipe = js.Pipe("i8")
    produce, drain = producer(pipe), js.kernel(lambda item: print(pipe.read()))
    for _ in range(30):
        produce[1](2)
        assert pipe.read(2, WAIT).tolist() == [0, 1]
    pipe.reset()
    drain[1]().cancel()
    pipe.reset()


def test_a_launch_may_take_an_end_over_from_one_that_it_follows():
    pipe = js.Pipe("i8", 1)
    produce = producer(pipe)
    produce[1].on(after=produce[1](3))(2)
    assert pipe.read(5, WAIT).tolist() == [0, 1, 2, 0, 1]
    with js.Graph() as graph:
        produce[1](2), produce[1](3)
    event = graph.replay()
    assert pipe.read(5, WAIT).tolist() == [0, 1, 0, 1, 2]
    event.wait(WAIT)


def test_closed_pipes():
    pipe = js.Pipe("i4")
    pipe.write(1)
    pipe.close()
    with pytest.raises(js.PipeClosed):
        pipe.write(2)
    with pytest.raises(js.KernelError, match="closed"):
        producer(pipe)[1](1).wait(WAIT)
    assert pipe.read() == 1
    with pytest.raises(js.PipeClosed):
        pipe.read()
    with pytest.raises(js.KernelError, match="closed"):
        js.kernel(lambda item: print(pipe.read()))[1]().wait(WAIT)
    pipe.reset()
    assert pipe.try_write(3) and not pipe.closed


def test_misuse_raises():
    down, up = js.Pipe("i4"), js.Pipe("i4")
    with pytest.raises(js.CompileError, match="both read and write"):
        stage(down, down)[1]()
    event = stage(down, up)[1]()
    with pytest.raises(js.LaunchError, match="another kernel"):
        stage(down, js.Pipe("i4"))[1]()
    with pytest.raises(js.Error, match="a kernel is reading"):
        down.read(timeout=0)
    with pytest.raises(ValueError, match="without loss"):
        down.write(1.5)
    down.close()
    event.wait(WAIT)


def test_a_pipe_that_is_collected_ends_only_a_kernel_that_would_wait_for_ever(device, capsys):
    if device.backend == "sim":
        pytest.skip("the simulator keeps a kernel's function, and so its pipes")

    def start(values, close):
        first, second, log = js.Pipe("i4", 64), js.Pipe("i4", 1), js.Pipe("i4", 2)

        @js.kernel
        def double(item):
            for value in first:
                second.write(2 * value)
            second.close()

        @js.kernel
        def add(item, total):
            for value in second:
                total[0] += value
                log.try_write(value)

        first.write(values)
        if close:
            first.close()
        total = js.zeros(1, "i4")
        double[1](), add[1](total)
        return total

    total = start(np.arange(50), close=True)
    gc.collect()
    js.current_queue().wait(timeout=30)
    assert total.item() == 49 * 50 and not capsys.readouterr().err

    total = start(np.arange(50), close=False)
    with pytest.raises(js.KernelError, match="dropped unclosed"):  # `add` did not get to its end
        js.current_queue().wait(timeout=30)
    assert total.item() == 49 * 50
    assert "ended kernel 'double'" in capsys.readouterr().err


def test_a_value_is_read_before_its_slot_is_given_back(device):
    """With one slot, the writer overwrites it at once."""
    pipe, count = (
        js.Pipe("i4", 1),
        2000 if device.backend == "opencl" and not device._native.suspends() else 20,
    )

    @js.kernel
    def produce(item):
        for value in range(count):
            pipe.write(value)
        pipe.close()

    @js.kernel
    def consume(item, out):
        position = 0
        for value in pipe:
            out[position] = value
            position += 1  # noqa: SIM113

    out = js.zeros(count, "i4")
    produce[1](), consume[1](out)
    assert out.tolist() == list(range(count))
