"""Kernels written with small arrays, over the same with scalars, and over Taichi and Warp on a CPU."""

import importlib.util
import os
import tempfile
from unittest import mock

import numpy as np

import jitsycl as js
from benchmarks import timing, vector_peers, vector_workloads, worker


def _contender(function, workload, burst):
    """How to run it, and the seconds that its first launch took."""
    args = [js.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in workload.args]
    out = js.zeros((len(args[0]), 3), "f4")
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, JITSYCL_CACHE_DIR=empty):
        kernel = js.kernel(function)[len(out)]
        first = timing.seconds(lambda: kernel(*args, out))
    assert workload.accepts(out.numpy()), function.__name__
    launch = kernel.bind(*args, out)
    return (lambda: ([launch() for _ in range(burst)], js.wait())), first


def _rows(name, is_gpu):
    workload = vector_workloads.make(name, is_gpu)
    burst = {"nbody": 1, "cell_list": 10, "solves": 500}[name] if is_gpu else 1
    scalars, _ = _contender(workload.with_scalars, workload, burst)
    arrays, first = _contender(workload.with_arrays, workload, burst)
    installed = [peer for peer, (module, _) in vector_peers.PEERS.items() if importlib.util.find_spec(module)]
    peers = {} if is_gpu else {peer: worker.Worker(peer, name, "vectors") for peer in installed}
    assert all(child.works for child in peers.values())
    times = timing.race({"arrays": arrays, "scalars": scalars}, 41)
    rows = [
        timing.verdict(f"`{name}` with arrays over scalars", timing.ratio(times, "arrays", "scalars"), 1.05)
    ]
    times = timing.race({"arrays": arrays, **peers}, 9, timing.after_a_pause)
    for peer, child in peers.items():
        rows.append(
            timing.verdict(f"`{name}` with arrays over {peer}", timing.ratio(times, "arrays", peer), 1)
        )
        child.close()
    return [*rows, timing.verdict(f"`{name}` with arrays, seconds to compile and build", first, 1)]


def run():
    is_gpu = js.current_device().info.kind == "gpu"
    return [row for name in vector_workloads.MAKERS for row in _rows(name, is_gpu)]
