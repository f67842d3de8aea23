import concurrent.futures
import dataclasses
import threading
import time

import numpy as np
import pytest

import jitsycl as js
from jitsycl.runtime import program_cache
from jitsycl.runtime.once import OnceCache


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
    image = js.kernel(lambda item, a: a.fill(np.sqrt(a[0])))[1].compile(np.zeros(1, "f4"))
    programs, device = js.Context()._state.programs, js.current_device()._native
    with pytest.raises(js.CompileError, match="could not build") as caught:
        programs.get(dataclasses.replace(image, build_options="-cl-std=nonsense"), device)
    assert "OpenCL error" in caught.value.log
    with pytest.raises(js.CompileError, match="could not build 'missing'"):
        programs.get(dataclasses.replace(image, entry="missing"), device)
