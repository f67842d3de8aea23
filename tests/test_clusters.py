"""Two real processes, under Dask and under MPI, against one process and against NumPy."""

import os
import re
import subprocess
import sys

import numpy as np

from tests.support import children, tools


def test_dask_workers_run_a_kernel_that_they_cannot_import(fresh_cache):
    children.run("""
        from dask.distributed import Client
        gain = js.DeviceGlobal("f4")
        gain.write(3)

        def bent(x):
            return x * x + 1

        @js.kernel
        def transform(item, a):
            a[item.get_id(0)] = gain[()] * bent(a[item.get_id(0)])

        def task(a):
            transform[len(a)](a)
            return a, os.getpid()

        host = np.arange(100, dtype="f4")
        halves = js.asarray(host[:50]), js.asarray(host)[50:]
        with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
            futures = [client.submit(task, half, workers=at) for half, at in zip(halves, client.nthreads())]
            parts, ids = zip(*client.gather(futures))
            compiles = client.run(lambda: js.cache_info().compiles)
            failing = js.kernel(check=True)(lambda item, a: a.fill(a[7]))
            error = client.submit(lambda: failing[1](np.zeros(2, "f4"))).exception()
        assert len({*ids, os.getpid()}) == 3 and sum(compiles.values()) == 1 and type(parts[0]) is js.Array
        assert isinstance(error, js.KernelError) and error.kind == "IndexError"
        together = np.concatenate([part.numpy() for part in parts])
        assert np.array_equal(together, task(js.asarray(host))[0].numpy())
        assert np.array_equal(together, 3 * (host**2 + 1))
    """)


def test_the_mpi_example(fresh_cache, tmp_path):
    tools.require("mpiexec")
    settings = {"PYTHONPATH": children.python_path(), "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    if os.geteuid() == 0:
        settings |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

    def run(ranks, steps):
        path = tmp_path / "plate.npy"
        example = [sys.executable, children.ROOT / "examples/mpi_heat.py", "37", str(steps), path]
        command = ["mpiexec", "-n", str(ranks), *example] if ranks > 1 else example
        text = subprocess.check_output(command, env=os.environ | settings, text=True, timeout=120)
        return np.load(path), sorted(re.findall(r"(\d+) kernels compiled", text))

    split, compiles = run(2, 60)
    assert compiles == ["0", "1"] and np.array_equal(split, run(1, 60)[0])
    plate = np.pad(run(1, 0)[0].astype("f8"), 1)
    for _ in range(60):
        plate[1:-1, 1:-1] += 0.2 * (np.diff(plate, 2, 0)[:, 1:-1] + np.diff(plate, 2, 1)[1:-1])
    assert plate.max() > 0.5
    np.testing.assert_allclose(split, plate[1:-1, 1:-1], atol=1e-5)
