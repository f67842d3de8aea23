"""Order, host tasks and the errors of asynchronous work."""

import threading

import numpy as np
import pytest

import jitsycl as js


@js.kernel
def step(item, source, target, digit):
    i = item.get_id(0)
    target[i] = source[i] * 10 + digit


@js.kernel
def fail(item, number):
    raise ValueError(number)


@pytest.fixture
def gate():
    opened = threading.Event()
    yield opened
    opened.set()


@pytest.mark.parametrize("in_order", [True, False])
def test_an_array_is_ordered_across_queues(in_order, gate):
    first, second = js.Queue(in_order=in_order), js.Queue(in_order=in_order)
    a, b = js.zeros(64, "i8"), js.zeros(64, "i8")
    step[64].on(first, after=first.host_task(gate.wait))(a, a, 1)
    step[64].on(second)(a, b, 2)  # a read after a write
    step[64].on(first)(a, a, 3)  # a write after a read
    last = step[64].on(second)(a, a, 4)
    assert not last.done
    gate.set()
    assert (set(a.tolist()), set(b.tolist())) == ({134}, {12})


def test_an_out_of_order_queue_lets_independent_work_pass_until_a_barrier(gate):
    queue, a = js.Queue(in_order=False), js.zeros(1, "i8")
    held = queue.host_task(gate.wait)
    step[1].on(queue)(a, a, 1).wait(timeout=60)
    queue.barrier()
    behind = step[1].on(queue)(a, a, 2)
    with pytest.raises(TimeoutError):
        behind.wait(timeout=0.05)
    assert not held.done
    gate.set()
    queue.wait()
    assert a.item() == 12


def test_host_tasks_run_in_the_queues_order():
    a, seen = js.zeros(1, "i8", usm="shared"), []
    view = a.host_view()
    for digit in (1, 2, 3):
        step[1](a, a, digit)
        a.queue.host_task(lambda: seen.append(int(view[0])))
    js.wait()
    assert seen == [1, 12, 123]


def test_an_event_of_another_context_is_honoured(gate):
    a = js.zeros(1, "i8")
    event = step[1].on(after=[js.Queue(context=js.Context()).host_task(gate.wait, 0.3)])(a, a, 1)
    event.wait()
    assert a.item() == 1


def test_a_host_task_cannot_wait_for_its_own_queue():
    queue = js.Queue()
    with pytest.raises(js.HostTaskError, match="its own queue"):
        queue.host_task(queue.wait).wait()


def test_no_error_is_lost_and_each_is_raised_once():
    queue = js.Queue()
    fail[1].on(queue)(1)
    queue.host_task(lambda: 1 / 0)
    fail[1].on(queue)(3)
    with pytest.raises(js.KernelError, match="ValueError: 1") as caught:
        queue.wait()
    task, last = caught.value.others
    assert isinstance(task.__cause__, ZeroDivisionError) and "ValueError: 3" in str(last)
    queue.wait()


def test_a_handler_takes_the_errors_of_its_context_only():
    heard = []
    with js.Queue(context=js.Context(async_handler=heard.append)):
        fail[1](1)
        fail[1](2).wait()
    assert [error.kind for error in heard] == ["ValueError"] * 2
    with pytest.raises(js.KernelError):
        fail[1](3).wait()


def test_profiling():
    a = js.zeros(512, "i8")
    assert 0 < step[512].on(js.Queue(profiling=True))(a, a, 1).duration < 30
    with pytest.raises(js.UnsupportedError, match="profiling=True"):
        _ = step[512](a, a, 1).duration


def test_a_with_block_sets_the_queue_of_its_thread_only(device):
    queue, elsewhere = js.Queue(), []
    with queue:
        assert js.zeros(1).queue is js.current_queue() is queue
        thread = threading.Thread(target=lambda: elsewhere.append(js.current_queue()))
        thread.start()
        thread.join()
    assert queue not in (js.current_queue(), *elsewhere)


def test_closing_a_context_waits_frees_and_forbids_later_use():
    context = js.Context()
    queue, pool, ran = js.Queue(context=context), context.pool(), []
    a = js.zeros(1000, "i8", queue=queue)
    step[1](a, a, 1)
    queue.host_task(lambda: ran.append(threading.Event().wait(0.1)))
    context.close()
    assert ran and pool.reserved_bytes == 0
    for use in (
        a.numpy,
        queue.wait,
        lambda: step[1](a, a, 1),
        lambda: js.Queue(context=context),
        lambda: js.zeros(1, queue=queue),
    ):
        with pytest.raises(js.Error, match="closed"):
            use()
    context.close()


def test_numpy_memory_is_copied_in_the_queues_order(gate):
    a, between = js.arange(6), np.zeros(12, "i8")
    b = js.zeros(6, "i8")
    a.queue.host_task(gate.wait)
    js.memcpy_async(between[::2], a)
    js.memcpy_async(b, between[::2])
    gate.set()
    assert b.tolist() == [0, 1, 2, 3, 4, 5]
