"""What crashes, hangs or corrupts through dpctl alone. Each runs in a child, with a time limit."""

import signal

import pytest

from tests.support import aspects, children

PIPE_KERNEL = """
pipe = js.Pipe("i4")
@js.kernel
def drain(item):
    for value in pipe:
        pass
"""
SCRIPTS = {
    "threads on out-of-order queues": """
        def work(results):
            queue = js.Queue(in_order=False)
            arrays = [js.zeros(256, "i4", queue=queue) for _ in range(3)]
            for _ in range(300):
                for a in arrays:
                    add_one[256](a)
                queue.wait()
            results += [set(a.tolist()) for a in arrays]
        results = []
        threads = [threading.Thread(target=work, args=[results]) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert results == [{300}] * 12
    """,
    "a backlog is held back": """
        a, launched, seen = js.zeros(1, "i4"), 0, []
        add_one[1](a).wait()
        event, release = blocked()
        def look():
            seen.append(launched)
            release[0] = 1
        threading.Timer(2, look).start()
        for launched in range(20_000):
            add_one[1](a)
        assert a.item() == 20_001 and seen[0] <= 1024
    """,
    "Ctrl-C during a wait": """
        event, release = blocked()
        for wait in (event.wait, js.wait, js.zeros(1).numpy):
            interrupt_soon()
            raises(KeyboardInterrupt, wait)
        raises(TimeoutError, event.wait, 0.01)
        release[0] = 1
        event.wait()
    """,
    "Ctrl-C during a kernel on a large NumPy array": """
        flag, a = js.zeros(1, "i4", usm="shared"), np.zeros(1 << 16, "i4")
        release, held = flag.host_view(), js.kernel(lambda item, flag, a: spin.py_func(item, flag))
        release[0] = 1
        held[1](flag, a)
        release[0] = 0
        interrupt_soon()
        notes = getattr(raises(KeyboardInterrupt, held[1], flag, a), "__notes__", [])
        release[0] = 1
        device = js.current_device()
        is_in_place = device.info.kind == "cpu" and device.has("usm_system_allocations")
        assert any("js.wait()" in note for note in notes) == is_in_place
    """,
    "freeing what a running kernel uses": """
        flag = js.zeros(1, "i4", usm="shared")
        release, big = flag.host_view(), js.zeros(1 << 20, "i4")
        spin[1](flag)
        add_one[1 << 20](big)
        freed = js.free_async(big)
        js.current_device().pool.trim()
        assert not freed.done
        release[0] = 1
        freed.wait()
    """,
    "use after fork": """
        a = js.zeros(1, "i4")
        event = add_one[1](a)
        event.wait()
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12 warns of the fork
        if os.fork() == 0:
            for use in (lambda: event.done, event.wait, a.numpy, js.wait, js.Queue, js.Context,
                        lambda: js.zeros(1), lambda: add_one[1](a)):
                assert "spawn" in str(raises(js.Error, use))
            os._exit(0)
        assert os.wait()[1] == 0 and a.item() == 1
    """,
    "a context collected by its own host task": """
        queue = js.Queue(context=js.Context())
        pool, a = queue.context.pool(), js.zeros(1000, queue=queue)
        queue.host_task(lambda a: time.sleep(0.1), a)
        last = queue.host_task(time.sleep, 0)
        del queue, a
        last.wait()
        while pool.reserved_bytes:
            time.sleep(0.01)
    """,
    "Ctrl-C releases a kernel that waits on a pipe": """
        for wait in (lambda: event.wait(), js.Pipe("i4").read):
            event = drain[1]()
            interrupt_soon()
            raises(KeyboardInterrupt, wait)
            event.wait(30)
    """,
    "exit releases a kernel that waits on a pipe": "drain[4](); time.sleep(0.2)",
    "a read that nothing could ever satisfy": "assert 'no kernel' in str(raises(js.PipeClosed, pipe.read))",
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[aspects.spins] * ("blocked()" in script or "spin" in script))
        for name, script in SCRIPTS.items()
    ],
)
def test_it_holds(name):
    assert children.run(SCRIPTS[name], children.PRELUDE + PIPE_KERNEL).stderr == ""


@pytest.mark.parametrize("name", [name for name in SCRIPTS if "pipe" in name])
def test_it_holds_for_a_kernel_that_suspends(name):
    assert children.run(SCRIPTS[name], children.PRELUDE + PIPE_KERNEL, JITSYCL_PIPES="suspend").stderr == ""


def test_exit_waits_for_work_in_flight_and_reports_what_nobody_heard():
    script = """
        a = js.zeros(1 << 20, "i4")
        for _ in range(200):
            add_one[1 << 20](a)
        js.kernel(lambda item, a: print(a[-1], a[1 << 20]), check=True)[1](a)
        a.queue.host_task(print, "finished")
    """
    ended = children.run(script)
    assert ended.stdout == "finished\n" and "nobody waited" in ended.stderr and "IndexError" in ended.stderr


@aspects.spins
def test_ctrl_c_ends_a_script_whose_kernel_never_does():
    children.run("event, _ = blocked(); interrupt_soon(); event.wait()", status=-signal.SIGINT)
