"""Contenders that need a process of their own: stock numba-dpex, in its own environment, Taichi and Warp.

The parent sends one line for each thing to do, so that their runs interleave with the others'.
"""

import inspect
import os
import re
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
STOCK = Path(os.environ.get("STOCK_DPEX", ROOT / ".venv" / "stock"))


def stock_environment():
    lib = STOCK / "lib"
    kept = {name: value for name, value in os.environ.items() if not name.startswith("CL_CONFIG")}
    return {
        **kept,
        "LD_LIBRARY_PATH": str(lib),
        "OCL_ICD_FILENAMES": str(lib / "libintelocl.so"),
        "PYTHONPATH": str(ROOT),
    }


class Worker:
    def __init__(self, peer, name, scale):
        stock = peer.startswith("stock")
        self._child = subprocess.Popen(
            [
                STOCK / "bin/python" if stock else sys.executable,
                "-m",
                "benchmarks.worker",
                peer,
                name,
                str(scale),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd=ROOT,
            env=stock_environment() if stock else None,
        )
        #: False if it could not compile the workload, crashed, or gave a wrong answer.
        self.works = self._answer() == "right"

    def _answer(self):
        return next((line[1:].strip() for line in self._child.stdout if line.startswith("=")), None)

    def __call__(self):
        """The seconds that one run took."""
        print(file=self._child.stdin, flush=True)
        return float(self._answer())

    def close(self):
        self._child.kill()
        self._child.communicate()


def with_float32_constants(text, reciprocal_root):
    """A workload's source as an expert in Numba's typing writes it, and with C's square root."""
    text = re.sub(
        r"pull = mass\[j\] \* (\(.*\)) \*\* -1.5",
        rf"r = {reciprocal_root}\1; pull = mass[j] * r * r * r",
        text,
    )
    return re.sub(
        r"\b\d+\.\d+\b|\b[ij](?= \* step)|\b(?:E[XY]|WEIGHTS)\[q\](?= \*)|out\.shape\[0\](?=\))",
        r"np.float32(\g<0>)",
        text,
    )


def _for_stock(workload, is_tuned):
    """Its expert also makes the first id the fastest."""
    from benchmarks import workloads

    text = inspect.getsource(workload.function).replace(
        "js.PrivateArray(9, f.dtype)", "js.PrivateArray(9, np.float32)"
    )
    scope = dict(vars(workloads))
    if is_tuned:
        text = with_float32_constants(text, "1.0 / math.sqrt")
        if len(workload.size) == 2:  # the ranges are square
            text = re.sub(r"(?<=_id\()[01]", lambda axis: str(1 - int(axis[0])), text)
    exec(text, scope)
    return scope[workload.function.__name__]


def _with_stock(name, scale, is_tuned):
    import dpnp
    import numba_dpex
    from numba_dpex import kernel_api

    sys.modules["jitsycl"] = types.ModuleType("jitsycl")
    vars(sys.modules["jitsycl"]).update({key: getattr(kernel_api, key) for key in kernel_api.__all__})
    from benchmarks import workloads

    def reduction(item, x, cells, out):  # it has no group algorithms
        i, group = item.get_local_id(0), item.get_group()
        cells[i] = x[item.get_global_id(0)]
        half = item.get_local_range(0) // 2
        while half > 0:
            kernel_api.group_barrier(group)
            if i < half:
                cells[i] += cells[i + half]
            half //= 2
        if i == 0:
            out[group.get_group_id(0)] = cells[0]

    workload = workloads.make("triad", 1e-9) if name == "launch" else workloads.make(name, scale)
    args = [dpnp.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in workload.args]
    if name == "reduction":
        args.insert(1, kernel_api.LocalAccessor(workloads.GROUP, np.float32))
    kernel = numba_dpex.kernel(reduction if name == "reduction" else _for_stock(workload, is_tuned))
    space = (
        kernel_api.NdRange(workload.size, workload.local)
        if workload.local
        else kernel_api.Range(*workload.size)
    )
    return workload, (lambda: numba_dpex.call_kernel(kernel, space, *args)), args[-1].asnumpy


def _serve(peer, name, scale):
    if scale == "vectors":
        from benchmarks import vector_peers, vector_workloads

        workload = vector_workloads.make(name)
        run, fetch = vector_peers.PEERS[peer][1](name, workload)
    elif peer.startswith("stock"):
        workload, run, fetch = _with_stock(name, float(scale), is_tuned=peer == "stock")
    else:
        from benchmarks import cpu_peers, workloads

        workload = workloads.make(name, float(scale))
        run, fetch = cpu_peers.with_taichi(workload)
    run()
    print("=right" if workload.accepts(fetch()) else "=wrong", flush=True)
    repeats = 200 if name == "launch" else 1
    for _ in sys.stdin:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        print(f"={(time.perf_counter() - start) / repeats}", flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
