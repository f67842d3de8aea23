import concurrent.futures
import dataclasses
import gc
import threading
import time
import weakref

import numpy as np
import pytest

import jitsycl as js
from jitsycl.runtime.cache import programs as program_cache
from jitsycl.runtime.cache.once import OnceCache


def test_waiters_share_the_makers_error_and_a_later_call_tries_again():
    cache, calls, start = OnceCache(4), [], threading.Barrier(5)

    def fail():
        calls.append(1)
        time.sleep(0.5)
        error = js.CompileError("no")
        error.log = "the log"
        raise error

    with concurrent.futures.ThreadPoolExecutor(5) as threads:
        futures = [threads.submit(lambda: (start.wait(), cache.get("key", fail))) for _ in range(5)]
    assert [future.exception().log for future in futures] == ["the log"] * 5 and len(calls) == 1
    assert cache.get("key", lambda: "built") == "built"


def test_it_is_bounded_and_an_evicted_program_is_built_again(monkeypatch):
    monkeypatch.setattr(program_cache, "_MAX_PROGRAMS", 2)
    queue, add = js.Queue(context=js.Context()), js.kernel(lambda item, a: a.fill(a[0] + 1))
    arrays = [js.zeros(1, dtype, queue=queue) for dtype in ("i1", "i2", "i4")]
    for array in arrays * 2:
        add[1](array)
    assert [array.item() for array in arrays] == [2, 2, 2]
    statistics = queue.context.program_statistics
    assert (statistics.size, statistics.misses, statistics.evictions) == (2, 6, 4)


def test_a_failed_build_carries_the_drivers_log():
    """On the CPU, as Level Zero ignores options that it does not know. `intel_gpu` has its logs."""
    cpu = js.cpu_device()
    with cpu.default_queue:
        image = js.kernel(lambda item, a: a.fill(np.sqrt(a[0])))[1].compile(np.zeros(1, "f4"))
    programs, device = js.Context(cpu)._state.programs, cpu._native
    with pytest.raises(js.CompileError, match="could not build") as caught:
        programs.get(dataclasses.replace(image, build_options="-cl-std=nonsense"), device)
    assert "OpenCL error" in caught.value.log
    with pytest.raises(js.CompileError, match="could not build 'missing'"):
        programs.get(dataclasses.replace(image, entry="missing"), device)


def test_programs_of_kernels_that_are_gone_make_way_and_those_in_use_stay(monkeypatch):
    def storing(value):
        return js.kernel(lambda item, a: a.fill(value))

    monkeypatch.setattr(program_cache, "_MAX_ORPHANS", 2)
    a, kept = js.zeros(1, "i4", queue=js.Queue(context=js.Context())), storing(-1)
    kept[1](a)
    for value in range(8):
        storing(value)[1](a).wait()
        gc.collect()
    builds = js.cache_info().builds
    kept[1](a), storing(7)[1](a)
    assert (a.context.program_statistics.size, js.cache_info().builds, a.item()) == (4, builds, 7)


def test_the_compiler_keeps_nothing_that_it_was_given(fresh_cache):
    def helper():
        return 1

    alive = weakref.ref(helper)
    js.kernel(lambda item, a, function: a.fill(function()))[1](np.zeros(1, "f4"), helper)
    del helper
    gc.collect()
    assert alive() is None
