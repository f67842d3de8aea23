"""What a work-item has when it waits on a pipe, it still has afterwards. Small pipes make it wait often."""

import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from tests.support import generator

WAIT = 60
pytestmark = pytest.mark.usefixtures("scheme")


def feed(pipe, values):
    threading.Thread(target=lambda: (pipe.write(values, WAIT), pipe.close())).start()


@pytest.mark.parametrize("seed", range(4000, 4004))
def test_generated_kernels_that_wait_between_their_statements(seed):
    generator.check(seed, waits=True)


@pytest.mark.needs("fp16")
def test_numbers_of_every_kind_live_through_waits_in_helpers():
    down, up = js.Pipe("i4", 1), js.Pipe("c8", 1)

    def take(scale):
        return down.read() * scale

    def pair(flag):
        first = take(2)
        return (first, take(3)) if flag else (take(5), first)

    @js.kernel
    def mix(item, out):
        small, half, z, wide, flag = np.int8(-3), np.float16(0.5), np.complex64(1j), 2**40, True
        for _ in range(4):
            a, b = pair(flag)
            small, half, z, wide, flag = small * np.int8(3), half * 2, z * 1j + a, wide + b, not flag
            up.write(z)
        out[0], out[1], out[2], out[3] = small, half, wide, flag

    out = js.zeros(4, "i8")
    mix[1](out)
    feed(down, np.arange(8))
    assert up.read(4, WAIT).tolist() == [-1, 15 - 1j, 9 + 15j, 20 + 9j]
    assert out.tolist() == [13, 8, 2**40 + 3 + 4 + 15 + 12, 1]


def test_private_arrays_and_views_of_any_memory_live_through_waits():
    down, up = js.Pipe("i4", 2), js.Pipe("i4", 3)

    @js.kernel
    def sort_out(item, first, second):
        even, odd = js.PrivateArray(40, "i4", fill_zeros=True), js.PrivateArray(5, "i4", fill_zeros=True)
        for value in down:
            cells, row = (odd[1:], first[value % 2]) if value % 3 else (even[::2], second[1])
            up.write(value)
            cells[value % 4] += value
            row[value % 4] += 1
        for k in range(4):
            up.write(odd[1 + k] * 1000 + even[2 * k])

    values, first, second = np.arange(30), js.zeros((2, 4), "i4"), js.zeros((2, 4), "i4")
    sort_out[1](first, second)
    feed(down, values)
    assert_array_equal(up.read(30, WAIT), values)
    thirds = values % 3 == 0
    totals = np.bincount(values % 4, np.where(thirds, 1, 1000) * values)
    assert_array_equal(up.read(4, WAIT), totals)
    assert_array_equal(first.numpy().sum(0), np.bincount(values[~thirds] % 4))
    assert_array_equal(second.numpy(), [[0] * 4, np.bincount(values[thirds] % 4)])


@pytest.mark.parametrize("space", [(7, 5), (3, 2, 5), js.NdRange((4, 6), (2, 3))], ids=str)
def test_each_item_knows_its_ids_and_the_range(space):
    shape = tuple(getattr(space, "global_range", space))
    pipe = js.Pipe([("id", "i4"), ("last", "i4"), ("size", "i4")], 4)

    @js.kernel
    def tell(item):
        last = item.dimensions - 1
        for _ in range(2):
            pipe.write((item.get_linear_id(), item.get_id(last), item.get_range(0)))

    event = tell[space]()
    told = np.sort(pipe.read(2 * np.prod(shape), WAIT))
    event.wait(WAIT)
    assert told.tolist() == [(n, n % shape[-1], shape[0]) for n in range(np.prod(shape)) for _ in range(2)]


def test_far_more_items_than_run_at_once(device):
    count, pipe = 300 if device.backend == "sim" else 100_003, js.Pipe("i4", 5000)
    event = js.kernel(lambda item: pipe.write(item.get_id(0)))[count]()
    assert_array_equal(np.sort(pipe.read(count, WAIT)), np.arange(count))
    event.wait(WAIT)


def test_a_pipe_larger_than_one_copy(device):
    count = 500 if device.backend == "sim" else 2_500_000
    down, up = js.Pipe("i4", 2**20 + 77), js.Pipe("i8", 300_000)

    @js.kernel
    def widen(item):
        for value in down:
            up.write(value)

    widen[1]()
    feed(down, np.arange(count))
    assert_array_equal(up.read(count, WAIT), np.arange(count))


def test_a_large_pipe_is_drained_before_it_counts_as_closed(device):
    each = 3 if device.backend == "sim" else 2**14 + 9
    pipe, total = js.Pipe("i1", 64 * each), js.zeros(64, "i4")

    @js.kernel
    def add(item, total):
        for _ in range(each):
            total[item.get_id(0)] += pipe.read()

    pipe.write(np.ones(64 * each, "i1"))
    pipe.close()
    add[64](total).wait(WAIT)
    assert total.tolist() == [each] * 64


def test_a_kernel_may_name_a_pipe_that_it_never_calls():
    log = js.Pipe("i4", 7)

    @js.kernel
    def measure(item, out, verbose: js.Const):
        if verbose:
            log.write(1)
        out[item.get_id(0)] = log.capacity

    out = np.zeros(3, "i4")
    measure[3](out, False)
    assert out.tolist() == [7] * 3 and log.try_read() == (False, None)


def test_cancelling_is_prompt_after_a_cheap_loop_has_turned_costly(device):
    orders, answers = js.Pipe("i4"), js.Pipe("i4")

    @js.kernel
    def work(item, turns):
        steps, ticks = 0, 0
        while True:
            ok, order = orders.try_read()
            if ok:
                steps = order
                answers.write(ticks)
            ticks += 1
            for _ in range(steps):
                js.AtomicRef(turns, 1).fetch_add(1)
            turns[0] += steps > 0

    turns = js.zeros(2, "u4")
    event = work[1](turns)
    time.sleep(0.5)
    orders.write(100 if device.backend == "sim" else 1_000_000)
    answers.read(timeout=WAIT)
    event.cancel()
    event.wait(WAIT)
    assert turns[0] < 2000


def test_a_group_keeps_its_local_memory_and_its_barriers():
    down, up = js.Pipe("i4", 3), js.Pipe("i4", 2)

    @js.kernel
    def rotate(item, spare, out):
        group, i = item.get_group(), item.get_local_id(0)
        cells = js.LocalAccessor(9, "i2")
        cells[i], spare[i] = i, 100 * group.get_group_id(0)
        for turn in range(3):
            mine = (cells if turn % 2 else cells[::-1][1:])[i:]
            if i == turn:
                spare[i] += down.read()
            js.group_barrier(group)
            mine[0] += spare[turn]
            js.group_barrier(group)
        up.write(js.reduce_over_group(group, cells[i]))
        out[item.get_global_id(0)] = cells[7 - i]

    out = js.zeros(24, "i4")
    rotate[js.NdRange(24, 8)](js.LocalAccessor(8, "i4"), out)
    feed(down, [7] * 9)
    expected = np.arange(8)[::-1] + 3 * (100 * np.arange(3)[:, None] + 7)
    assert_array_equal(np.sort(up.read(24, WAIT)), np.repeat(expected.sum(1), 8))
    assert_array_equal(out.numpy(), expected.ravel())


def test_a_sub_group_waits_for_its_slowest_item():
    down = js.Pipe("i4", 2)

    @js.kernel
    def share(item, out, sizes):
        lanes, i = item.get_sub_group(), item.get_global_id(0)
        mine = down.read() if i % 3 == 0 else 0
        out[i] = js.reduce_over_group(lanes, mine) + js.shift_group_left(lanes, i + mine, 0)
        sizes[i] = lanes.get_local_range()

    out, sizes = js.zeros(32, "i4"), js.zeros(32, "i4")
    share[js.NdRange(32, 32)](out, sizes)
    feed(down, [10] * 11)
    width, mine = sizes.numpy()[0], np.where(np.arange(32) % 3, 0, 10)
    assert_array_equal(out.numpy(), np.repeat(mine.reshape(-1, width).sum(1), width) + np.arange(32) + mine)


def test_an_item_that_fails_after_a_wait_does_not_hang_its_group(capsys):
    down = js.Pipe("i4", 1)

    @js.kernel
    def check(item):
        for _ in range(5):
            if item.get_global_id(0) == 5:
                value = down.read()
                print("took", value)
                if value > 1:
                    raise ValueError(f"{value} is too large")
            js.group_barrier(item.get_group())

    event = check[js.NdRange(8, 4)]()
    down.write([0, 1, 2], WAIT)
    with pytest.raises(js.KernelError, match="2 is too large") as caught:
        event.wait(WAIT)
    assert caught.value.item == (5,) and capsys.readouterr().out == "took 0\ntook 1\ntook 2\n"


def test_a_kernel_that_polls_goes_on_working_and_sees_each_pipe():
    orders, stop, answers = js.Pipe("i4"), js.Pipe("i4"), js.Pipe("i8", 1)

    @js.kernel
    def serve(item):
        steps = 0
        while not stop.try_read()[0]:
            steps += 1
            if steps == 3000:
                answers.write(-1)
            ok, order = orders.try_read()
            while ok and not answers.try_write(2 * order):
                pass

    event = serve[1]()
    assert answers.read(timeout=WAIT) == -1  # with no help from the host
    orders.write([1, 2, 3])
    assert answers.read(3, WAIT).tolist() == [2, 4, 6]
    stop.write(0)
    event.wait(WAIT)


def test_values_arrive_and_cancelling_works_while_the_pipe_has_room():
    pipe = js.Pipe("i8", 2**20)

    @js.kernel
    def count(item, total):
        step = 0
        while True:
            pipe.write(step)
            for _ in range(200):
                js.AtomicRef(total, 0).fetch_add(1)
            step += 1

    total = js.zeros(1, "u4")
    event = count[1](total)
    assert pipe.read(3, WAIT).tolist() == [0, 1, 2]
    assert event.cancel()
    event.wait(WAIT)
    assert total.item() < 200 * 2**20


@pytest.mark.parametrize("how", ["read", "write", "poll", "poll three"])
def test_a_kernel_that_waits_costs_no_launches(device, how, monkeypatch):
    first, second, third, full = (js.Pipe("i4", 1) for _ in range(4))

    @js.kernel
    def wait(item, how: js.Const):
        if how == "write":
            full.write(1)
        elif how == "read":
            first.read()
        else:
            while not first.try_read()[0]:
                if how == "poll three" and (second.try_read()[0] or third.try_read()[0]):
                    break

    kind, launches = type(device.default_queue._commands.streams[0].native), []
    launch = kind.launch
    monkeypatch.setattr(kind, "launch", lambda *args: (launches.append(1), launch(*args))[1])
    full.write(0)
    event, seen, deadline = wait[1](how), 0, time.monotonic() + 20
    while not launches or seen < len(launches):
        assert time.monotonic() < deadline, "it is launched again and again"
        seen = len(launches)
        time.sleep(0.3)
    assert seen < 20 and not event.done
    first.write(1), full.read()
    event.wait(WAIT)
