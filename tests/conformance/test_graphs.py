"""Repeated launches, graphs and autotuning."""

import numpy as np
import pytest

import jitsycl as js


@js.kernel
def step(item, a, digit):
    i = item.get_id(0)
    a[i] = a[i] * 10 + digit


def test_a_repeated_launch_takes_its_new_arguments_and_is_still_checked():
    a, b = js.zeros(4, "i8"), js.zeros(8, "i8")
    for digit, array in enumerate([a, a, b[4:], a, b[::2], a], 1):
        step[4](array, digit)
    assert (a.tolist(), b.tolist()) == ([1246] * 4, [5, 0, 5, 0, 35, 3, 35, 3])
    elsewhere = js.zeros(4, "i8", queue=js.Queue(context=js.Context()))
    with pytest.raises(js.LaunchError, match="context"):
        step[4].on(a.queue)(elsewhere, 1)
    js.free(a)
    with pytest.raises(js.LaunchError, match="freed"):
        step[4](a, 1)


def test_a_graph_runs_only_when_replayed_and_in_order():
    a, b, fetched, calls = js.zeros(4, "i8"), js.zeros(8, "i8"), np.zeros(4, "i8"), js.DeviceGlobal("i4")
    bound, count = step[4].bind(a, 2), js.kernel(lambda item: calls.fill(calls[()] + 1))
    with js.Graph() as graph:
        first = step[4](a, 1)
        js.memcpy(b[::2], a)
        count[1].on(after=[first])()
        bound()
        js.fill(b[1::2], -1)
        js.memcpy_async(fetched, a)
    assert a.tolist() == [0] * 4
    graph.replay()
    step[4].on(js.Queue())(a, 3)
    graph.replay().wait()
    assert (fetched.tolist(), b.tolist(), calls.read()) == ([12312] * 4, [1231, -1] * 4, 2)


def test_a_replay_follows_rebinding_and_reports_failures():
    limit, a = 5, js.zeros(1, "i8")

    @js.kernel
    def climb(item, a):
        a[0] += 1
        if a[0] > limit:
            raise ValueError("too high")

    with js.Graph() as graph:
        climb[1](a)
    graph.replay().wait()
    limit = 1
    with pytest.raises(js.KernelError, match="too high"):
        graph.replay().wait()
    js.Graph().replay().wait()


@pytest.mark.parametrize(
    "needs_the_host",
    [lambda a: a.numpy(), lambda a: step[1](a, 1).wait(), lambda a: step[1](np.zeros(1), 1), js.free],
)
def test_a_recording_cannot_give_results(needs_the_host):
    a = js.zeros(1, "i8")
    with js.Graph(), pytest.raises(js.Error, match="Graph"):
        needs_the_host(a)


@pytest.mark.usefixtures("fresh_cache")
def test_autotuning_picks_the_fastest_undoes_its_trials_and_remembers(device):
    launches, slow = js.DeviceGlobal("i4"), 40 if device.backend == "sim" else 1_000_000

    def bump(item, a, host, rounds: js.Const):
        i = item.get_global_id(0)
        for _ in range(rounds):
            js.AtomicRef(a, i).fetch_add(0)
        a[i] += 1
        host[i] += 2
        js.AtomicRef(launches, ()).fetch_add(1)

    tune = js.autotune(local_size=[4, 5], rounds=[slow, 1])
    first, second, a, host = tune(bump), tune(js.kernel(bump)), js.zeros(8, "i4"), np.zeros(8, "i4")
    for tuned in (first, first, second):
        tuned[8](a, host)
        assert tuned.best == {"local_size": (4,), "rounds": 1}
    assert (a.tolist(), host.tolist(), launches.read()) == ([3] * 8, [6] * 8, 24)
    assert (len(first.timings), second.timings) == (2, [])
    with pytest.raises(js.LaunchError, match="divides"):
        first[7](a, host)


def test_autotuning_skips_what_the_device_cannot_run():
    tuned, a = js.autotune({"cells": 2**24}, {"cells": 4})(_uses_local_memory), js.zeros(1, "i4")
    tuned[js.NdRange(1, 1)](a)
    assert (tuned.best, a.item()) == ({"cells": 4}, 4)
    with pytest.raises(js.Error, match="no parameter 'tile'"):
        js.autotune(tile=[1])(_uses_local_memory)


def _uses_local_memory(item, a, cells: js.Const):
    scratch = js.LocalAccessor(cells, a.dtype)
    scratch[a[0]] = cells
    a[0] = scratch[0]


@pytest.mark.parametrize(
    "read", [js.algorithms.sum, js.algorithms.argmax, js.Array.host_view, js.Array.__dlpack__]
)
def test_no_result_can_be_had_while_recording(read):
    a = js.ones(100, "f4", usm="shared")
    with js.Graph(), pytest.raises(js.InvalidStateError, match="cannot wait for results"):
        read(a)
