"""`jitsycl.algorithms` on an NVIDIA GPU, beside CuPy and PyTorch. Each call in a loop waits."""

import statistics

import numpy as np
from tqdm import tqdm

import jitsycl as js
from benchmarks import gpu_peers, timing, workloads
from jitsycl import algorithms

BINS = 256
FORMS = {"float32": ("f4", 1 << 26), "odd size": ("f4", (1 << 26) - 3), "float64": ("f8", 1 << 26)}
BOUNDS = {"sum": 1.1, "scan": 1.1, "compact": 1.1, "sort": 1.75, "sort with values": 1.75}


def _programs():
    """Functions of the numbers, a mask and int32 values. A sum ends on the host, as ours does.

    The values are the keys' positions, which is all that the peers' sorts can move.
    """
    import cupy
    import torch

    def sorted_by_cupy(x, *_):
        order = cupy.argsort(x)
        return x[order], order

    return {
        "jitsycl": {
            "sum": lambda x, *_: algorithms.sum(x),
            "scan": lambda x, *_: algorithms.scan(x),
            "compact": lambda x, mask, _: algorithms.compact(x, mask),
            "histogram": lambda x, *_: algorithms.histogram(x, BINS, (0, 1)),
            "sort": lambda x, *_: algorithms.sort(x),
            "sort with values": lambda x, _, values: algorithms.sort(x, values),
        },
        "CuPy": {
            "sum": lambda x, *_: x.sum().item(),
            "scan": lambda x, *_: cupy.cumsum(x),
            "compact": lambda x, mask, _: x[mask],
            "histogram": lambda x, *_: cupy.histogram(x, BINS, (0, 1))[0],
            "sort": lambda x, *_: cupy.sort(x),
            "sort with values": sorted_by_cupy,
        },
        "PyTorch": {
            "sum": lambda x, *_: x.sum().item(),
            "scan": lambda x, *_: torch.cumsum(x, 0),
            "compact": lambda x, mask, _: x[mask],
            "histogram": lambda x, *_: torch.histc(x, BINS, 0, 1),
            "sort": lambda x, *_: torch.sort(x)[0],
            "sort with values": lambda x, *_: torch.sort(x, stable=True),
        },
    }


def _inputs(dtype, size):
    import cupy
    import torch

    rng = np.random.default_rng(0)
    hosts = rng.random(size, dtype), rng.random(size, "f4") < 0.5, np.arange(size, dtype="i4")
    makers = {"jitsycl": js.asarray, "CuPy": cupy.asarray, "PyTorch": lambda x: torch.from_numpy(x).cuda()}
    return {peer: list(map(make, hosts)) for peer, make in makers.items()}


def _race(name, inputs, rounds):
    """Our milliseconds, the fastest peer, and our time over its."""
    import cupy

    calls = {peer: (lambda f=table[name], args=inputs[peer]: f(*args)) for peer, table in _programs().items()}
    ours, expected = (calls[peer]() for peer in ("jitsycl", "PyTorch"))
    for mine, theirs in zip(ours, expected, strict=True) if type(ours) is tuple else [(ours, expected)]:
        tolerance = 1e-3 if name in ("sum", "scan", "histogram") else 0
        assert cupy.allclose(cupy.asarray(mine), cupy.asarray(theirs), tolerance, 0), name
    wait = (lambda: None) if name == "sum" else cupy.cuda.Device().synchronize
    times = timing.race(
        {peer: lambda call=call: (call(), wait()) for peer, call in calls.items()},
        rounds,
        lambda action: statistics.median(timing.seconds(action) for _ in range(9)),
    )
    best = min(["CuPy", "PyTorch"], key=lambda peer: statistics.median(times[peer]))
    return 1e3 * statistics.median(times["jitsycl"]), best, timing.ratio(times, "jitsycl", best)


def _bandwidths():
    n = 1 << 30
    a, b, c, triad = js.ones(n, "f4"), js.ones(n, "f4"), js.empty(n, "f4"), js.kernel(workloads.triad)
    launches = {
        "copy": lambda: js.memcpy_async(c, a),
        "triad": lambda: triad[n](a, b, 3.0, c),
        "reduce": lambda: algorithms.sum(a),
    }
    times = gpu_peers.race(launches, js.wait, 5)
    triad[n](a, b, 3.0, c)
    assert algorithms.sum(c) == 4 * n
    return [
        timing.verdict(
            f"{name}'s bandwidth over a copy's, on 4 GiB arrays",
            timing.ratio(times, "copy", name) * arrays / 2,
            0.9,
            at_most=False,
        )
        for name, arrays in (("triad", 3), ("reduce", 1))
    ]


def run():
    results = {name: [] for name in _programs()["jitsycl"]}
    for form in tqdm(FORMS.values(), "algorithms"):
        inputs = _inputs(*form)
        for name, found in results.items():
            found.append(_race(name, inputs, 7))
    rows = [
        [name, f"{found[0][0]:.3g}", *(f"{ratio:.2f}, {peer}" for _, peer, ratio in found)]
        for name, found in results.items()
    ]
    print(timing.table(["block", "ms, float32", *FORMS], rows), "\n")
    milliseconds, peer, small = _race("sum", _inputs("f4", 4096), 101)
    return [
        *(
            timing.verdict(
                f"{name} of 64 M over the faster peer, worst", max(r for *_, r in found), BOUNDS[name]
            )
            for name, found in results.items()
            if name in BOUNDS
        ),
        timing.verdict(f"sum of 4,096 ({1e3 * milliseconds:.0f} µs) over {peer}'s", small, 1.5),
        *_bandwidths(),
    ]
