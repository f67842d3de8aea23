"""Kernel times beside every peer."""

import contextlib
import functools
import importlib.util
import itertools
import statistics
from pathlib import Path

import numpy as np
from tqdm import tqdm

import jitsycl as js
from benchmarks import cpu_peers, gpu_peers, peers, timing, worker, workloads

#: Data for a GPU, over that for a CPU. N-body needs more items to fill one.
GPU_SCALE = {
    "nbody": 400,
    "matmul": 16,
    "histogram": 16,
    "black_scholes": 8,
    "pairwise": 16,
    "mandelbrot": 16,
}


def _checked(name, workload, run, fetch):
    run()
    if not workload.accepts(fetch()):
        raise SystemExit(f"{name} gave a wrong answer for {workload.function.__name__}")


def _contenders(workload, makers):
    contenders = {}
    for peer, make in makers.items():
        with contextlib.suppress(NotImplementedError):
            contenders[peer], fetch = make(workload)
            _checked(peer, workload, contenders[peer], fetch)
    return contenders


def _on_cpu(name, rounds):
    makers = {
        "jitsycl": peers.with_jitsycl,
        "OpenCL C": peers.with_opencl_c,
        "Numba": cpu_peers.with_numba,
        "Numba, as written": cpu_peers.with_numba_as_written,
        "NumPy": cpu_peers.with_numpy,
    }
    contenders = _contenders(workloads.make(name), makers)
    wanted = dict.fromkeys(["stock", "stock, as written"], worker.STOCK.exists())
    wanted["Taichi"] = importlib.util.find_spec("taichi")
    workers = {peer: worker.Worker(peer, name, 1) for peer, is_there in wanted.items() if is_there}
    contenders |= {peer: child for peer, child in workers.items() if child.works}
    times = timing.race(contenders, rounds, timing.after_a_pause)
    for child in workers.values():
        child.close()
    return times


def _on_gpu(name, rounds, **form):
    import cupy

    workload, contenders = workloads.make(name, GPU_SCALE.get(name, 4), **form), {}
    numba_makers = {
        "numba-cuda": gpu_peers.with_numba_cuda,
        "numba-cuda, as written": functools.partial(gpu_peers.with_numba_cuda, is_tuned=False),
    }
    makers = {"CUDA C": gpu_peers.with_cuda_c, "jitsycl": peers.with_jitsycl_async}
    expected = None
    for peer, make in (makers if form else makers | numba_makers).items():
        launch, wait, output = make(workload)
        launch(), wait()
        result = cupy.asarray(output.copy())
        expected = result if expected is None else expected  # NumPy would take minutes at these sizes
        if not workload.accepts(result, expected):
            raise SystemExit(f"{peer} and CUDA C disagree on {name}")
        contenders[peer] = launch
    return gpu_peers.race(contenders, cupy.cuda.Device().synchronize, rounds // 2)


def _other_forms(rounds, on_cuda):
    """C's time over ours, for each form and workload."""
    forms, twin, ratios = {"odd sizes": {"is_odd": True}}, "CUDA C" if on_cuda else "OpenCL C", {}
    if js.current_device().has("fp64"):
        forms["float64"] = {"real": np.float64}
    for (form, options), name in tqdm(list(itertools.product(forms.items(), workloads.NAMES)), "other forms"):
        if on_cuda:
            times = _on_gpu(name, rounds, **options)
        else:
            makers = {"jitsycl": peers.with_jitsycl, twin: peers.with_opencl_c}
            contenders = _contenders(workloads.make(name, **options), makers)
            times = timing.race(contenders, rounds, timing.after_a_pause)
        ratios.setdefault(f"{twin}, {form}", {})[name] = timing.ratio(times, twin, "jitsycl")
    return ratios


def _plot(ratios, path):
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    for (peer, by_name), marker in zip(ratios.items(), "osD^v<>", strict=False):
        axes.plot(list(by_name.values()), list(by_name), marker, label=peer)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(
        xscale="log",
        xlabel="time over jitsycl's (to the right, jitsycl is faster)",
        title=js.current_device().name,
    )
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=90)


def run(rounds=11):
    on_cuda = js.current_device().backend == "cuda"
    times = {
        name: (_on_gpu if on_cuda else _on_cpu)(name, rounds) for name in tqdm(workloads.NAMES, "kernels")
    }
    others = list(dict.fromkeys(peer for row in times.values() for peer in row if peer != "jitsycl"))
    ratios = {
        peer: {name: timing.ratio(row, peer, "jitsycl") for name, row in times.items() if peer in row}
        for peer in others
    }
    _plot(ratios, Path("build/kernels.png"))
    ratios |= _other_forms(rounds, on_cuda)
    others = list(ratios)
    rows = [
        [
            name,
            f"{1e3 * statistics.median(row['jitsycl']):.3g}",
            *(f"{ratios[p][name]:.2f}" if name in ratios[p] else "n/a" for p in others),
        ]
        for name, row in times.items()
    ]
    means = {peer: statistics.geometric_mean(ratios[peer].values()) for peer in others}
    print(
        timing.table(
            ["workload", "jitsycl, ms", *others],
            [*rows, ["geometric mean", "", *(f"{m:.2f}" for m in means.values())]],
        )
    )
    verdicts = []
    for twin in (peer for peer in others if peer.startswith(("OpenCL C", "CUDA C"))):
        verdicts.append(timing.verdict(f"kernel time over {twin}: geometric mean", 1 / means[twin], 1))
        verdicts.append(
            timing.verdict(f"kernel time over {twin}: worst", 1 / min(ratios[twin].values()), 1.25)
        )
    if on_cuda:
        verdicts.append(
            timing.verdict("kernel time over numba-cuda: geometric mean", 1 / means["numba-cuda"], 1)
        )
    if "stock" in means:
        verdicts.append(
            timing.verdict("stock numba-dpex over ours: geometric mean", means["stock"], 2, at_most=False)
        )
    return verdicts
