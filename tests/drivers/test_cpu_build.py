"""Builds on Intel's CPU runtime: what keeps the vectorizer, and what happens after a crash or a hang."""

import os
import signal

import numpy as np
import pytest

import jitsycl as js
from benchmarks import workloads
from jitsycl.drivers.sycl import cpu_build
from jitsycl.drivers.sycl.environment import installed_file
from jitsycl.workers.worker import WorkerError
from tests.support import children

pytestmark = pytest.mark.usefixtures("on_the_cpu", "fresh_cache")


@pytest.fixture
def on_the_cpu():
    with js.Queue(context=js.Context(js.cpu_device())):
        yield


@pytest.fixture
def crashes(monkeypatch):
    """Put in it how many builds are to crash. It then gets each job."""
    ask, jobs = cpu_build._worker.ask, []

    def failing(job, *args, **keywords):
        jobs.append(job)
        if len(jobs) - 1 <= jobs[0]:
            raise WorkerError("its process ended")
        return ask(job, *args, **keywords)

    monkeypatch.setattr(cpu_build._worker, "ask", failing)
    return jobs


def squares(item, out):
    out[item.get_id(0)] = item.get_id(0) ** 2


def scan(item, out, once: js.Const):
    total = 1
    for _ in range(1 if once else out[item.get_global_id(0)]):
        total = js.inclusive_scan_over_group(item.get_sub_group(), total)
    out[item.get_global_id(0)] = total


def nearest(item, out, x):
    least, best = 1 << 30, 0
    for k in range(len(x)):
        if abs(x[k] - item.get_id(0)) < least:
            least, best = abs(x[k] - item.get_id(0)), k
    out[item.get_id(0)] = best


@pytest.mark.parametrize("name", workloads.NAMES)
def test_the_workloads_keep_the_vectorizer_unless_they_mostly_gather(name):
    workload = workloads.make(name, 0.001)
    space = js.NdRange(workload.size, workload.local) if workload.local else workload.size
    llvm = js.kernel(workload.function)[space].compile(*workload.args).llvm
    assert ("vec_type_hint" in llvm) == (name in workloads.GATHERING)


def test_noting_a_counter_is_no_recurrence():
    assert "vec_type_hint" not in js.kernel(nearest)[8].compile(np.zeros(8, "i8"), np.arange(8)).llvm


def test_a_real_crash_of_the_vectorizer_is_survived():
    """The module is stripped of the hint that would have prevented it."""
    children.run(
        """
        import struct
        from jitsycl.compiler.llvm import client
        from jitsycl.drivers.sycl import cpu_build
        from tests.conformance.test_vectorizer import recurrence

        def unhinted(*args, emit=client.emit):
            emitted = emit(*args)
            at = emitted.code.index(struct.pack("2I", 30, 4 << 16 | 5)) - 8
            return emitted._replace(code=emitted.code[:at] + emitted.code[at + 16 :])

        @js.kernel
        def run(item, out, x, n):
            out[item.get_id(0)] = recurrence(item.get_id(0), x, n, None)

        client.emit, out = unhinted, np.zeros(64, "i8")
        run[64](out, np.arange(64), 5)
        assert out.tolist() == [31 * i for i in range(64)], out
        """,
        JITSYCL_DEVICE="cpu",
    )


@pytest.mark.parametrize("count", [1, 2])
def test_a_build_is_tried_without_the_vectorizer_and_then_without_the_optimizer(crashes, count):
    crashes.append(count)
    js.kernel(squares)[64](out := np.zeros(64, "i8"))
    assert out.tolist() == [i * i for i in range(64)]
    assert crashes[1]["code"] != crashes[2]["code"]
    assert ("-cl-opt-disable" in crashes[-1]["options"]) == (count == 2)


def test_sub_groups_keep_their_size_without_the_vectorizer(crashes):
    crashes.append(1)
    js.kernel(scan, sub_group_size=4)[js.NdRange(64, 16)](out := np.zeros(64, "i8"), True)
    assert out.tolist() == [1, 2, 3, 4] * 16 and len(crashes) == 3


def test_sub_groups_that_may_part_are_never_emulated(crashes):
    crashes.append(1)
    with pytest.raises(js.CompileError, match=r"crashed(.|\n)*group operation"):
        js.kernel(scan)[js.NdRange(64, 16)](np.ones(64, "i8"), False)


def test_a_build_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(cpu_build, "_SECONDS", 0.3)
    monkeypatch.setattr(cpu_build, "_LAST_CHANCE", 100)
    library = js.cpu_device()._native.intel_cpu_runtime
    worker = cpu_build._worker.start(library, settings=cpu_build.cpu_settings())
    os.kill(worker.pid, signal.SIGSTOP)
    js.kernel(squares)[64](out := np.zeros(64, "i8"))
    assert out[-1] == 63 * 63 and worker.returncode == -signal.SIGKILL


def test_a_build_that_computes_for_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr(cpu_build, "_SECONDS", 1e-5)
    monkeypatch.setattr(cpu_build, "_SECONDS_PER_BYTE", 0)
    monkeypatch.setattr(cpu_build, "_CLOCK_FACTOR", 1e7)
    with pytest.raises(js.CompileError, match="ran out of time"):
        js.kernel(squares)[64](np.zeros(64, "i8"))


def test_loop_counts_are_right_where_the_runtime_started_before_jitsycl():
    """Whether the runtime would mask a remainder depends on the processor, so the option is checked too."""
    children.run(
        """
        import ctypes, os
        for name in ("libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so", "libOpenCL.so.1"):
            ctypes.CDLL(os.path.join(os.path.dirname(os.environ["OCL_ICD_FILENAMES"]), name))
        import dpctl
        dpctl.SyclQueue("cpu")
        import warnings
        import numpy as np, jitsycl as js
        warnings.simplefilter("error", RuntimeWarning)

        @js.kernel
        def count(item, out):
            i, a, b = item.get_global_id(0), 0, 1
            while a < 10 * i:
                a, b = a + b, b + 1
            out[i] = a

        for size in (5, 7, 13, 22):
            out, expected = np.zeros(size, "i8"), np.zeros(size, "i8")
            count[js.NdRange(size, size)](out)
            with js.select_device("sim").default_queue:
                count[js.NdRange(size, size)](expected)
            js.select_device("cpu")
            assert out.tolist() == expected.tolist(), out

        from jitsycl.drivers.sycl import cpu_build
        assert b"remainder=false" in open(f"/proc/{cpu_build._worker._process.pid}/environ", "rb").read()
        """,
        prelude="",
        OCL_ICD_FILENAMES=installed_file("lib/libintelocl.so"),
        JITSYCL_DEVICE="cpu",
    )


def test_a_warm_start_has_no_worker():
    script = "add_one[4](np.zeros(4)); print('jitsycl.workers.worker' in sys.modules, 'numba' in sys.modules)"
    said = [children.run(script, JITSYCL_DEVICE="cpu").stdout for _ in range(2)]
    assert said == ["True True\n", "False False\n"]
