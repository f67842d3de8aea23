"""The mistakes that only the simulator can see."""

import inspect
import subprocess
import sys

import numpy as np
import pytest

import jitsycl as js
from benchmarks import workloads
from tests.support import children


@pytest.fixture(autouse=True)
def simulator():
    with js.Queue("sim"):
        yield


def lost_update(item, a, cells):
    a[0] += 1  # here


def missing_barrier(item, a, cells):
    i = item.get_local_id(0)
    cells[i] = 0
    js.group_barrier(item.get_group())
    cells[i] = i  # here
    a[item.get_global_id(0)] = cells[3 - i]  # here


def across_groups(item, a, cells):
    i = item.get_global_id(0)
    a[i] = 1  # here
    js.group_barrier(item.get_group())
    cells[item.get_local_id(0)] = a[7 - i]  # here


def relaxed_flag(item, a, cells):
    if item.get_global_id(0) == 7:
        a[1] = 5  # here
        js.AtomicRef(a, 0).store(1)
    elif item.get_global_id(0) == 0:
        while not js.AtomicRef(a, 0).load():
            pass
        a[2] = a[1]  # here


def other_scope(item, a, cells):
    if item.get_local_id(0) == 2:
        js.group_barrier(item.get_sub_group())  # here
    js.group_barrier(item.get_group())  # here


def two_barriers(item, a, cells):
    if item.get_local_id(0) % 2:
        js.group_barrier(item.get_group())  # here
    else:
        js.group_barrier(item.get_group())  # here


def unwritten(item, a, cells):
    a[item.get_global_id(0)] = cells[1]  # here


def overrun(item, a, cells):
    a[item.get_global_id(0) + 1] = 1  # here


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lost_update, r"data race on a\[0\]: work-item \(0,\) writes.*work-item \(1,\) reads"),
        (missing_barrier, r"data race on cells\[\d\]: work-item \(\d,\).*work-item \(\d,\)"),
        (across_groups, "data race on a"),
        (relaxed_flag, r"data race on a\[1\]: work-item \(7,\) writes.*\(0,\) reads"),
        (other_scope, r"not all items reach this barrier: work-item \(2,\) waits at"),
        (two_barriers, "not all items reach this barrier"),
        (unwritten, r"cells\[1\], which is local memory that nothing has written"),
        (overrun, r"index 8 is out of bounds for axis 0 of a with shape \(8,\)"),
    ],
)
def test_it_names_the_mistake_its_lines_and_its_items(kernel, words):
    with pytest.raises(js.KernelError, match=words) as caught:
        js.kernel(kernel)[js.NdRange(8, 4)](np.zeros(8, "i4"), js.LocalAccessor(4, "i4"))
    lines, first = inspect.getsourcelines(kernel)
    for number in (first + n for n, line in enumerate(lines) if "# here" in line):
        assert f"line {number}" in str(caught.value)


def test_a_flag_with_release_and_acquire_is_no_race():
    @js.kernel
    def hand_over(item, a):
        flag = js.AtomicRef(a, 0, js.MemoryOrder.ACQ_REL)
        while flag.load() != 7 - item.get_id(0):
            pass
        a[1] = a[1] * 10 + item.get_id(0)
        flag.fetch_add(1)

    a = np.zeros(2, "i8")
    hand_over[8](a)
    assert a[1] == 76543210


@pytest.mark.parametrize("name", workloads.NAMES)
def test_no_false_alarm_on_the_benchmarks_kernels(name):
    workload = workloads.make(name, 1e-6)
    size = tuple(min(n, 2 * part) for n, part in zip(workload.size, workload.local or (4, 4), strict=False))
    args = [arg[:, :32] if name == "matmul" and arg is workload.args[0] else arg for arg in workload.args]
    js.kernel(workload.function)[js.NdRange(size, workload.local) if workload.local else size](*args)
    assert workload.args[-1].any()


def test_breakpoint_stops_in_the_kernel_with_no_dpctl(tmp_path, monkeypatch):
    script = tmp_path / "debugged.py"
    script.write_text(
        children.PRELUDE
        + "@js.kernel\ndef k(item, a):\n    x = a[item.get_id(0)] * 3\n    if x > 3:\n        breakpoint()\n"
        "    a[item.get_id(0)] = x\nk[2](np.array([1, 2]))\nassert 'dpctl' not in sys.modules"
    )
    monkeypatch.setenv("JITSYCL_DEVICE", "sim")
    monkeypatch.setenv("PYTHONPATH", str(children.ROOT))
    said = subprocess.check_output(
        [sys.executable, script], input="p x + 1, item.get_id(0)\nc\n", text=True, timeout=100
    )
    assert "(np.int64(7), 1)" in said
