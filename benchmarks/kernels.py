"""Kernel times beside every peer."""

import importlib.util
import statistics
from pathlib import Path

from tqdm import tqdm

import jitsycl as js
from benchmarks import cpu_peers, gpu_peers, peers, timing, worker, workloads

#: Data for a GPU, over that for a CPU. N-body needs more items to fill one.
GPU_SCALE = {"nbody": 400, "matmul": 64, "histogram": 16}


def _checked(name, workload, run, fetch):
    run()
    if not workload.accepts(fetch()):
        raise SystemExit(f"{name} gave a wrong answer for {workload.function.__name__}")


def _on_cpu(name, rounds):
    workload, contenders = workloads.make(name), {}
    makers = {
        "jitsycl": peers.with_jitsycl,
        "OpenCL C": peers.with_opencl_c,
        "Numba": cpu_peers.with_numba,
        "NumPy": cpu_peers.with_numpy,
    }
    for peer, make in makers.items():
        contenders[peer], fetch = make(workload)
        _checked(peer, workload, contenders[peer], fetch)
    wanted = {"stock": worker.STOCK.exists(), "Taichi": importlib.util.find_spec("taichi")}
    workers = {peer: worker.Worker(peer, name, 1) for peer, is_there in wanted.items() if is_there}
    contenders |= {peer: child for peer, child in workers.items() if child.works}
    times = timing.race(contenders, rounds, timing.after_a_pause)
    for child in workers.values():
        child.close()
    return times


def _on_gpu(name, rounds):
    workload, contenders = workloads.make(name, GPU_SCALE.get(name, 8)), {}
    makers = {
        "CUDA C": gpu_peers.with_cuda_c,
        "jitsycl": peers.with_jitsycl_async,
        "numba-cuda": gpu_peers.with_numba_cuda,
    }
    expected = None
    for peer, make in makers.items():
        launch, wait, fetch = make(workload)
        launch(), wait()
        expected = fetch() if expected is None else expected  # NumPy would take minutes at these sizes
        if not workload.accepts(fetch(), expected):
            raise SystemExit(f"{peer} and CUDA C disagree on {name}")
        contenders[peer] = gpu_peers.burst(launch, wait)
    return timing.race(contenders, rounds, lambda action: timing.seconds(action) / gpu_peers.BURST)


def _plot(ratios, path):
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    for (peer, by_name), marker in zip(ratios.items(), "osD^v", strict=False):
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


def run(rounds=7):
    on_cuda = js.current_device().backend == "cuda"
    times = {
        name: (_on_gpu if on_cuda else _on_cpu)(name, rounds) for name in tqdm(workloads.NAMES, "kernels")
    }
    others = list(dict.fromkeys(peer for row in times.values() for peer in row if peer != "jitsycl"))
    ratios = {
        peer: {name: timing.ratio(row, peer, "jitsycl") for name, row in times.items() if peer in row}
        for peer in others
    }
    rows = [
        [
            name,
            f"{1e3 * statistics.median(row['jitsycl']):.3g}",
            *(f"{ratios[p][name]:.2f}" if p in row else "n/a" for p in others),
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
    _plot(ratios, Path("build/kernels.png"))
    if on_cuda:
        return [
            timing.verdict("kernel time over CUDA C, geometric mean", 1 / means["CUDA C"], 1.05),
            timing.verdict("kernel time over numba-cuda, geometric mean", 1 / means["numba-cuda"], 1),
        ]
    return [
        timing.verdict("kernel time over OpenCL C, geometric mean", 1 / means["OpenCL C"], 1.1),
        timing.verdict("kernel time over OpenCL C, worst", 1 / min(ratios["OpenCL C"].values()), 1.5),
        *(
            [timing.verdict("stock numba-dpex over ours, geometric mean", means["stock"], 2, at_most=False)]
            if "stock" in means
            else []
        ),
    ]
