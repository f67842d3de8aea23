"""Launches, start-up, copies, the pool and memory over a long run."""

import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tqdm import tqdm

import jitsycl as js
from benchmarks import timing, worker
from benchmarks.timing import verdict

N, BATCH = 256, 500


@js.kernel
def add(item, a, b, c):
    i = item.get_id(0)
    c[i] = a[i] + b[i]


@js.kernel
def add_in_a_loop(item, a, b, c, count):
    for i in range(item.get_id(0), N * count, N):
        c[i] = a[i] + b[i]


def _repeated(action, wait, count=BATCH):
    def run():
        start = time.perf_counter()
        for _ in range(count):
            action()
        wait()
        return (time.perf_counter() - start) / BATCH

    return run


def launches():
    a, b, c = js.ones(N, "f4"), js.ones(N, "f4"), js.zeros(N, "f4")
    with js.Graph() as graph:
        for _ in range(10):
            add[N](a, b, c)
    contenders = {
        "plain": _repeated(lambda: add[N](a, b, c), js.wait),
        "bound": _repeated(add[N].bind(a, b, c), js.wait),
        "replayed": _repeated(graph.replay, js.wait, BATCH // 10),
    }
    on_cuda, stock = js.current_device().backend == "cuda", None
    if on_cuda:
        import cupy
        import torch

        source = 'extern "C" __global__ void add(float *a, float *b, float *c)'
        source += "{ c[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x]; }"
        raw, arrays = cupy.RawKernel(source, "add"), tuple(cupy.ones(N, "f4") for _ in range(3))
        contenders["CuPy"] = _repeated(lambda: raw((1,), (N,), arrays), cupy.cuda.Device().synchronize)
        looping = add_in_a_loop[N]
        contenders["looping"] = _repeated(lambda: looping(a, b, c, 1), js.wait)
        foreign = {"CuPy": [cupy.ones(N, "f4") for _ in range(3)]}
        foreign["PyTorch"] = [torch.ones(N, device="cuda") for _ in range(3)]
        for name, (x, y, z) in foreign.items():
            contenders[name, "arrays"] = _repeated(lambda x=x, y=y, z=z: add[N](x, y, z), js.wait)
    else:
        import dpctl.memory
        import dpctl.program
        import dpnp

        queue = dpctl.SyclQueue(js.current_device().to_dpctl(), property="in_order")
        image = add[N].compile(a, b, c)
        kernel = dpctl.program.create_program_from_spirv(queue, image.code).get_sycl_kernel(image.entry)
        blocks = [dpctl.memory.MemoryUSMDevice(4 * N, queue=queue) for _ in range(3)]
        for block in blocks:
            block.memset()
        words = [*blocks, {"i": ctypes.c_int, "q": ctypes.c_longlong}[image.parameters[-1].code](N)]
        contenders["dpctl"] = _repeated(lambda: queue.submit_async(kernel, words, [N]), queue.wait)
        theirs = [dpnp.ones(N, dtype="f4", device=js.current_device().to_dpctl()) for _ in range(3)]
        contenders["dpnp"] = _repeated(lambda: add[N](*theirs), js.wait)
        contenders["blocking"] = _repeated(lambda: add[N](*theirs).wait(), js.wait)
        if worker.STOCK.exists():
            stock = contenders["stock"] = worker.Worker("stock", "launch", 1)
    times = timing.race(contenders, 25, lambda run: run())
    assert set(c.tolist()) == {2}
    microseconds = {name: 1e6 * statistics.median(taken) for name, taken in times.items()}
    if on_cuda:
        assert all(set(arrays[2].tolist()) == {2} for arrays in foreign.values())
        labels = {name: f"{name} launch ({microseconds[name]:.1f} µs)" for name in microseconds}
        return [
            *(
                verdict(f"{labels[name]} over CuPy's", timing.ratio(times, name, "CuPy"), 1.5)
                for name in ("plain", "looping", "bound", "replayed")
            ),
            *(
                verdict(
                    f"a launch on {name}'s arrays over one on ours",
                    timing.ratio(times, (name, "arrays"), "plain"),
                    2,
                )
                for name in foreign
            ),
        ]
    rows = [
        verdict(
            f"{name} launch ({microseconds[name]:.0f} µs) over dpctl's `submit_async`",
            timing.ratio(times, name, "dpctl"),
            bound,
        )
        for name, bound in (("plain", 1.5), ("bound", 1), ("replayed", 1))
    ]
    assert set(theirs[2].asnumpy()) == {2}
    rows.append(
        verdict("a launch on dpnp's arrays over one on ours", timing.ratio(times, "dpnp", "plain"), 2)
    )
    if stock:
        stock.close()
        measure = f"blocking launch on dpnp's arrays, stock over ours ({microseconds['blocking']:.0f} µs)"
        rows.append(verdict(measure, timing.ratio(times, "stock", "blocking"), 8, at_most=False))
    return rows


_SCRIPT = """
import numpy as np, {0} as library
@library.kernel
def double(item, a):
    a[item.get_id(0)] *= 2
a = {1}.ones(8)
library.call_kernel(double, library.Range(8), a)
assert float(a[0]) == 2
"""


def start_up():
    peaks = {}

    def script(name, text, python=sys.executable, environment=os.environ, cold=False):
        def run():
            with tempfile.TemporaryDirectory() as empty:
                env = {**environment, "JITSYCL_CACHE_DIR": empty if cold else warm}
                report = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
                peaks[name] = (
                    int(
                        subprocess.check_output(
                            [python, "-c", text + report], env=env, stderr=subprocess.DEVNULL
                        )
                    )
                    / 1024
                )

        return run

    with tempfile.TemporaryDirectory() as warm:
        ours = _SCRIPT.format("jitsycl", "library")
        scripts = {
            "warm": script("warm", ours),
            "cold": script("cold", ours, cold=True),
            "dpctl": script("dpctl", "import dpctl; dpctl.SyclQueue()"),
        }
        if worker.STOCK.exists():
            theirs = "import dpnp" + _SCRIPT.format("numba_dpex", "dpnp")
            scripts["stock"] = script(
                "stock", theirs, worker.STOCK / "bin/python", worker.stock_environment()
            )
        times = timing.race(scripts, 5)
    seconds = {name: f"{statistics.median(taken):.2f} s" for name, taken in times.items()}
    rows = [
        verdict(
            f"one-kernel script, warm cache ({seconds['warm']}), over making a dpctl queue",
            timing.ratio(times, "warm", "dpctl"),
            1.4,
        ),
        verdict("its peak memory, MB", peaks["warm"], 250),
    ]
    if "stock" in times:
        rows.append(
            verdict(
                f"with a cold cache ({seconds['cold']}), over stock numba-dpex",
                timing.ratio(times, "cold", "stock"),
                0.7,
            )
        )
    return rows


def memory():
    import dpctl.memory

    size, device = 64 << 20, js.current_device()
    queue = dpctl.SyclQueue(device.to_dpctl(), property="in_order")
    source, target = js.full(size, 7, "u1"), js.malloc(size)
    blocks = [dpctl.memory.MemoryUSMDevice(size, queue=queue) for _ in range(2)]
    blocks[1].memset(7)
    copies = timing.race(
        {"ours": lambda: js.memcpy(target, source), "dpctl": lambda: queue.memcpy(*blocks, size)}, 25
    )
    assert js.algorithms.min(target) == 7
    pooled, unpooled = js.Queue(context=js.Context()), js.Queue(context=js.Context())
    unpooled.context.pool().release_threshold = 0
    fills = timing.race(
        {q: lambda q=q: (js.ones(4 << 20, "f4", queue=q).size, q.wait()) for q in (pooled, unpooled)}, 25
    )
    return [
        verdict("a contiguous copy of 64 MiB over dpctl's", timing.ratio(copies, "ours", "dpctl"), 1.1),
        verdict(
            "allocate and fill 16 MiB, unpooled over pooled",
            timing.ratio(fills, unpooled, pooled),
            3,
            at_most=False,
        ),
    ]


def _growth(action, count):
    """Megabytes that the process grows by over `count` calls, after a tenth as many to settle."""
    resident = []
    for calls in (count // 10, count):
        for _ in range(calls):
            action()
        js.wait()
        resident.append(
            int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
        )
    return resident[1] - resident[0]


def long_runs():
    def use_a_context():
        a = js.ones(N, "f4", queue=js.Queue(context=js.Context()))
        add[N](a, a, a)

    a = js.zeros(N, "f4")
    return [
        verdict("growth over 1,000,000 launches, MB", _growth(lambda: add[N](a, a, a), 1_000_000), 10),
        verdict("growth over 1,000 contexts that each run a kernel, MB", _growth(use_a_context, 1000), 10),
    ]


@js.kernel
def add_or_fail(item, a, b, c):
    i = item.get_id(0)
    assert a[i] > 0
    c[i] = a[i] + b[i]


@js.kernel
def add_or_print(item, a, b, c):
    i = item.get_id(0)
    if a[i] < 0:
        print(i)
    c[i] = a[i] + b[i]


def reports():
    arrays = js.ones(N, "f4"), js.ones(N, "f4"), js.zeros(N, "f4")
    kernels = {"plain": add, "fail": add_or_fail, "print": add_or_print}
    contenders = {name: _repeated(lambda k=k: k[N](*arrays), js.wait) for name, k in kernels.items()}
    times = timing.race(contenders, 15, lambda run: run())
    assert set(arrays[2].tolist()) == {2}
    return [
        verdict(f"a launch that could {name}, over a plain one", timing.ratio(times, name, "plain"), 2)
        for name in ("fail", "print")
    ]


def run():
    parts = [
        launches,
        reports,
        *([] if js.current_device().backend == "cuda" else [start_up, memory, long_runs]),
    ]
    return [row for part in tqdm(parts, "overheads") for row in part()]
