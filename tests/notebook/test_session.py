"""A real Jupyter kernel, used as a person would."""

import json
import re
import signal
import textwrap
import threading

import nbformat
import pytest

from tests.support import aspects, notebooks

SET_UP = """
import gc, threading, time, weakref
import numpy as np
import jitsycl as js
%load_ext jitsycl
"""
DEFINE = """
def helper(x):
    return x + 1

@js.kernel
def apply(item, a):
    a[item.get_id(0)] = helper(a[item.get_id(0)])

a = js.zeros(1 << 16, "i4")
"""


class Session:
    def __init__(self, client):
        self.client = client

    def outputs(self, source):
        self.client.nb.cells = [cell := nbformat.v4.new_code_cell(textwrap.dedent(source))]
        self.client.execute_cell(cell, 0)
        return cell.outputs

    def run(self, source, fails=False):
        outputs = self.outputs(source)
        errors = [f"{out.ename}: {out.evalue}" for out in outputs if out.output_type == "error"]
        assert bool(errors) == fails, errors
        return "".join(
            [out.get("text") or out.get("data", {}).get("text/plain", "") for out in outputs] + errors
        )

    def interrupt(self, source):
        timer = threading.Timer(1.5, self.client.km.provisioner.process.send_signal, [signal.SIGINT])
        timer.start()
        assert "KeyboardInterrupt" in self.run(source, fails=True)


@pytest.fixture(scope="module")
def session():
    client = notebooks.client(nbformat.v4.new_notebook())
    client.allow_errors = True
    with client.setup_kernel(env=notebooks.environment()):
        Session(client).run(SET_UP)
        yield Session(client)


def test_rerunning_a_cell_compiles_nothing_and_keeps_nothing(session):
    census = """
        js.wait(); gc.collect()
        kinds = js.Kernel, js.Array, js.Queue, js.Event, js.KernelImage
        print([sum(type(o) is kind for o in gc.get_objects()) for kind in kinds], js.cache_info().compiles)
        print(js.current_device().pool.used_bytes, js.cache_info().builds)
    """
    cell = DEFINE + "for _ in range(3):\n    apply[len(a)](a)\nassert a[0].item() == 3\ndisplay(a, apply)"
    counts = []
    for runs in (2, 15):
        for _ in range(runs):
            session.run(cell)
        counts.append(session.run(census))
    assert counts[0] == counts[1]


def test_a_redefined_helper_reaches_launches_bound_ones_and_graphs(session):
    session.run(DEFINE + "bound = apply[1].bind(a)\nwith js.Graph() as graph:\n    apply[1](a)")
    use = "js.fill(a, 0); apply[1](a); bound(); graph.replay(); a[0].item()"
    assert session.run(use) == "3"
    session.run("def helper(x):\n    return x + 10")
    assert session.run(use) == "30"
    session.run("def helper(x):\n    return {x: 1}")
    assert re.search(
        r"dicts\n  Cell In\[\d+\], line 2, in helper\n    return \{x", session.run(use, fails=True)
    )
    session.run("def helper(x):\n    return x + 1")
    assert session.run(use) == "3"


@aspects.spins
def test_an_interrupted_wait_leaves_the_kernel_running_and_all_usable(session):
    session.run("""
        @js.kernel
        def spin(item, flag):
            while js.AtomicRef(flag, 0, js.MemoryOrder.ACQUIRE, js.MemoryScope.SYSTEM).load() == 0:
                pass
            flag[1] = 7
        flag = js.zeros(2, "i4", usm="shared")
        view = flag.host_view()
        event = spin[1](flag)
    """)
    for wait in ("event.wait()", "flag.numpy()", "js.wait()"):
        session.interrupt(wait)
    assert session.run("view[0] = 1; flag.tolist()") == "[1, 7]"


RELAY = """
@js.kernel
def relay(item, source, sink):
    while True:
        sink.write(source.read() + 1)
"""
PIPELINE = """
first, second, third = (js.Pipe("i4", 4) for _ in range(3))
events = [relay[1](first, second), relay[1](second, third)]
first.write(1)
assert third.read() == 3
"""


def test_interrupting_a_pipe_ends_its_kernels(session):
    session.run(RELAY + PIPELINE)
    session.interrupt("third.read()")
    assert session.run("js.wait(); [event.done for event in events]") == "[True, True]"


def test_rerunning_a_cell_ends_the_kernels_on_its_old_pipes(session):
    session.run(RELAY.replace("+ 1", "+ 2 - 1") + PIPELINE + "old = events")
    session.run(PIPELINE)
    shown = session.run("[event.wait(20) for event in old]; print([event.done for event in events])")
    session.run("[event.cancel() for event in events]; js.wait()")
    assert "[False, False]\n" in shown  # before or after the notices, which are on another stream


def test_kernel_time_warms_up_and_times_the_device_alone(session):
    session.run(DEFINE)
    session.run("result = %kernel_time -r 4 -w 2 -o time.sleep(0.2); apply[1](a); {'unused': a}")
    assert (
        session.run("a[0].item(), len(result.kernels), 0 < result.best <= result.median < 0.2")
        == "(6, 4, True)"
    )
    text = session.run("%%kernel_time\napply[8](np.zeros(8, 'i4'))")
    assert re.fullmatch(
        r"[\d.]+ \w?s in kernels on the device .*, and [\d.]+ \w?s in copies and fills\n", text
    )
    assert "no kernel ran" in session.run("%kernel_time apply[1]")
    assert "after -r, got 0" in session.run("%kernel_time -r 0 apply[1](a)")
    assert "got -n" in session.run("%kernel_time -n 5 apply[1](a)")
    assert "median of 2 runs" in session.run("runs = 2\n%kernel_time -r $runs js.fill(a, 0)")
    assert "no directory" in session.run("%%kernel_profile --trace nowhere/t.json\napply[1](a)", fails=True)
    assert session.run("a[0].item()") == "0"


def test_kernel_profile_runs_the_cell_once_and_shows_it(session, tmp_path):
    session.run(DEFINE)
    (output,) = session.outputs(
        f"%%kernel_profile kept --trace '{tmp_path}/a b.json'\napply[1](a)\nb = a.numpy()"
    )
    assert all(word in output.data["text/html"] for word in ("<svg", "apply", "copy to host"))
    assert session.run("int(b[0]), kept.records[-1].name") == "(1, 'copy to host')"
    assert "apply" in [
        event["name"] for event in json.loads((tmp_path / "a b.json").read_text())["traceEvents"]
    ]


def test_the_switch_for_checks_reaches_a_bound_launch_too(session):
    session.run(DEFINE + "beyond = apply[3].bind(a[:2])\nbeyond().wait()")
    assert session.run("%kernel_check on") == "Index checks are on.\n"
    for launch in ("beyond()", "apply[3](a[:2])"):
        assert "index 2 is out of bounds" in session.run(launch + ".wait()", fails=True)
    assert session.run("%kernel_check off\nbeyond().wait()\n%kernel_check") == "Index checks are off.\n" * 2
    assert "expected %kernel_check" in session.run("%kernel_check maybe")


def test_a_mistake_in_a_kernel_is_shown_in_a_few_lines(session):
    session.run("@js.kernel\ndef typo(item, a):\n    a[0] = missing")
    (error,) = session.outputs("typo[1](np.zeros(1))")
    lines = "\n".join(error.traceback).splitlines()
    assert len(lines) < 10 and lines[1].strip() == "typo[1](np.zeros(1))" and "    a[0] = missing" in lines
    assert "Event failed" in session.run(
        "e = js.kernel(lambda i, a: a.fill(a[3]), check=True)[1](js.zeros(1))\nwhile not e.done: pass\ne"
    )
    assert "index 3" in session.run("js.wait()", fails=True)
