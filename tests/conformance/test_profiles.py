import itertools
import json
import threading
import time

import numpy as np
import pytest

import jitsycl as js


@js.kernel
def triple(item, a):
    a[item.get_id(0)] *= 3


def on_device(timeline):
    return [record for record in timeline.records if record.track != "host"]


@pytest.mark.parametrize("options", [{}, {"profiling": True}, {"in_order": False}], ids=str)
def test_every_way_to_launch_and_copy_is_recorded_in_order(options):
    with js.Queue(**options):
        a = js.ones(8, "i8")
        again = triple[8].bind(a)
        with js.Graph() as graph:
            triple[4](a)
            triple[2](a)
        for _ in range(3):  # so that each has found its short way
            triple[8](a), again(), graph.replay()
        started = time.perf_counter()
        with js.profile() as timeline:
            js.memcpy(a, np.arange(8))
            triple[8](a), again(), graph.replay()
            js.fill(a[6:], 0)
            result = a.numpy()
        elapsed = time.perf_counter() - started
        triple[8](a).wait()
    assert result.tolist() == [0, 81, 54, 81, 36, 45, 0, 0]
    records = on_device(timeline)
    assert [(r.name, r.details) for r in records if r.kind == "kernel"] == [
        ("triple", {"range": (n,)}) for n in (8, 8, 4, 2)
    ]
    ends = [(r.name, r.details["bytes"]) for r in (records[0], records[-1])]
    assert ends == [("copy to device", 64), ("copy to host", 64)]
    assert all(
        first.start + first.duration <= second.start + 2e-6 for first, second in itertools.pairwise(records)
    )
    assert records[0].start >= 0 and records[-1].start + records[-1].duration <= elapsed
    (total,) = (total for total in timeline.totals() if total.name == "triple" and total.kind == "kernel")
    assert total.calls == 4 and total.duration > 0


def test_the_chrome_trace(tmp_path):
    @js.kernel
    def fresh(item, a):
        a[0] = 7

    def pause():
        time.sleep(0.05)

    a = js.zeros(1, "i4")
    with js.profile(tmp_path / "trace.json"):
        js.current_queue().host_task(pause)
        fresh[js.NdRange(1, 1)](a)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    spans = {event["cat"]: event for event in events if event["ph"] == "X"}
    host, kernel = spans["host"], spans["kernel"]
    assert (host["name"], tracks[host["tid"]]) == ("pause", "host") and host["dur"] >= 50_000
    assert (kernel["name"], kernel["args"]) == ("fresh", {"range": [1], "local_size": [1]})
    assert kernel["ts"] >= host["ts"] + host["dur"] and js.current_device().name in tracks[kernel["tid"]]
    assert spans["compile"]["name"] == spans["build"]["name"] == "fresh"


def test_profiles_nest_and_hear_other_threads(device):
    a = js.ones(2, "i4")
    with js.profile() as outer:
        triple[2](a)
        with js.profile() as inner:
            (thread := threading.Thread(target=triple[1], args=(a,))).start()
            thread.join()
        with pytest.raises(js.InvalidStateError, match="ended"):
            outer.totals()
    assert (len(on_device(outer)), len(on_device(inner)), a.tolist()) == (2, 1, [9, 3])


def test_a_kernels_failure_is_raised_and_the_profile_is_kept():
    @js.kernel
    def fail(item):
        raise ValueError("no")

    with pytest.raises(js.KernelError, match="no"), js.profile() as timeline:
        fail[1]()
    assert [record.name for record in on_device(timeline)] == ["fail"]


def test_a_kernel_on_a_pipe_is_recorded_only_if_it_has_ended(scheme):
    pipe, total = js.Pipe("i4"), js.zeros(1, "i4")

    @js.kernel
    def drain(item, total):
        for value in pipe:
            total[0] += value

    with js.profile() as unfinished:
        event = drain[1](total)
    pipe.write([1, 2])
    pipe.close()
    event.wait()
    pipe.reset()
    pipe.write(4)
    pipe.close()
    with js.profile() as finished:
        drain[1](total).wait()
        assert total.item() == 7
    assert (on_device(unfinished), [r.name for r in on_device(finished)]) == ([], ["drain", "copy to host"])


def test_work_that_waits_for_a_pipe_does_not_hold_up_the_end(scheme):
    pipe, a, b = js.Pipe("i4"), js.zeros(1, "i4"), js.ones(2, "i4")
    with js.profile() as timeline:
        triple[2](b)
        js.kernel(lambda item, a: a.fill(pipe.read()))[1](a)
        triple[1](a)
        triple[1].on(js.Queue())(a)
    pipe.write(2)
    assert a.item() == 18 and [record.details for record in on_device(timeline)] == [{"range": (2,)}]
