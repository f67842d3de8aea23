"""`jitsycl.algorithms` beside the best of the other libraries."""

import itertools
import statistics
import tracemalloc

import numpy as np
from tqdm import tqdm

import jitsycl as js
from benchmarks import gpu_peers, timing, workloads
from jitsycl import algorithms

BINS = 256
FORMS = ("f4", 1 << 24), ("f4", (1 << 24) - 3), ("f8", 1 << 23)
OURS = {
    "reduce": algorithms.sum,
    "scan": algorithms.scan,
    "histogram": lambda x: algorithms.histogram(x, BINS, (0, 1)),
    "sort": algorithms.sort,
}


def _like_numpy(module):
    return {
        "reduce": module.sum,
        "scan": module.cumsum,
        "histogram": lambda x: module.histogram(x, BINS, (0, 1))[0],
        "sort": module.sort,
    }


def _with_numba():
    import numba

    jit, parts = numba.njit(parallel=True, fastmath=True), numba.get_num_threads()

    def scan(x):
        out, totals, size = np.empty_like(x), np.zeros(parts + 1, x.dtype), -(-len(x) // parts)
        for part in numba.prange(parts):
            totals[part + 1] = x[part * size : (part + 1) * size].sum()
        for part in numba.prange(parts):
            total = totals[: part + 1].sum()
            for i in range(part * size, min((part + 1) * size, len(x))):
                total += x[i]
                out[i] = total
        return out

    def histogram(x):
        rows, size = np.zeros((parts, BINS), np.int64), -(-len(x) // parts)
        for part in numba.prange(parts):
            for value in x[part * size : (part + 1) * size]:
                if 0 <= value <= 1:
                    rows[part, min(int(value * BINS), BINS - 1)] += 1
        return rows.sum(0)

    return {"reduce": jit(lambda x: x.sum()), "scan": jit(scan), "histogram": jit(histogram)}


def _race(name, host, peers):
    """`peers` gives each library's function, its copy of the input, and how it waits and fetches."""
    contenders = {"jitsycl": (OURS[name], js.asarray(host), js.wait, np.asarray), **peers}
    expected = _like_numpy(np)[name](host.astype("f8") if name in ("reduce", "scan") else host)
    for peer, (function, x, _, fetch) in contenders.items():
        # A plain float32 running sum, as NumPy's is, drifts far at this length.
        np.testing.assert_allclose(
            fetch(function(x)), expected, 1e-3 if peer == "jitsycl" else 0.1, err_msg=peer
        )
    runs = {
        peer: (lambda f=f, x=x, wait=wait: (f(x), wait())) for peer, (f, x, wait, _) in contenders.items()
    }
    on_cuda = js.current_device().backend == "cuda"
    return timing.race(runs, 3 if name == "sort" else 11, timing.seconds if on_cuda else timing.after_a_pause)


def _scaling():
    worst_time = worst_memory = 0
    for function in OURS.values():
        runs, peaks = {}, []
        for n in (2_000_000, 20_000_000):
            queue = js.Queue(context=js.Context())
            x = js.asarray(np.random.default_rng(0).random(n, "f4"), queue=queue)
            runs[n] = lambda function=function, x=x: (function(x), x.queue.wait())
            runs[n]()
            tracemalloc.start()
            runs[n]()
            peaks.append(queue.context.pool().reserved_bytes + tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        worst_time = max(worst_time, timing.ratio(timing.race(runs, 5), 20_000_000, 2_000_000))
        worst_memory = max(worst_memory, peaks[1] / peaks[0])
    return [
        timing.verdict("ten times the input: time, worst", worst_time, 12),
        timing.verdict("ten times the input: memory, worst", worst_memory, 10),
    ]


def _on_cpu():
    import dpnp

    numba_versions, rows, worst = _with_numba(), [], dict.fromkeys(OURS, 0)
    forms = [form for form in FORMS if form[0] == "f4" or js.current_device().has("fp64")]
    for name, (dtype, size) in tqdm(list(itertools.product(OURS, forms)), "algorithms"):
        host = np.random.default_rng(0).random(size, dtype)
        theirs = dpnp.asarray(host)
        peers = {"dpnp": (_like_numpy(dpnp)[name], theirs, theirs.sycl_queue.wait, dpnp.asnumpy)}
        for peer, table in ("NumPy", _like_numpy(np)), ("Numba", numba_versions):
            peers |= {peer: (table[name], host, tuple, np.asarray)} if name in table else {}
        times = _race(name, host, peers)
        best = min(peers, key=lambda peer: statistics.median(times[peer]))
        ratio, milliseconds = timing.ratio(times, "jitsycl", best), 1e3 * statistics.median(times["jitsycl"])
        rows.append([f"`{name}`", f"{size:,} {host.dtype}", f"{milliseconds:.3g}", best, f"{ratio:.2f}"])
        worst[name] = max(worst[name], ratio)
    print(timing.table(["block", "input", "ms", "fastest peer", "ours over it"], rows), "\n")
    return [
        timing.verdict(f"`{name}` over the fastest peer, worst", ratio, 1 if name == "sort" else 1.1)
        for name, ratio in worst.items()
    ] + _scaling()


def _on_gpu():
    import cupy

    host, verdicts = np.random.default_rng(0).random(1 << 27, "f4"), []
    for name in ("scan", "histogram"):
        times = _race(
            name,
            host,
            {
                "CuPy": (
                    _like_numpy(cupy)[name],
                    cupy.asarray(host),
                    cupy.cuda.Device().synchronize,
                    cupy.asnumpy,
                )
            },
        )
        verdicts.append(
            timing.verdict(
                f"`{name}` of 128 M float32 over CuPy's", timing.ratio(times, "jitsycl", "CuPy"), 1.3
            )
        )
    n = 1 << 30
    a, b, c, triad = js.ones(n, "f4"), js.ones(n, "f4"), js.empty(n, "f4"), js.kernel(workloads.triad)
    launches = {
        "copy": lambda: js.memcpy_async(c, a),
        "triad": lambda: triad[n](a, b, 3.0, c),
        "reduce": lambda: algorithms.sum(a),
    }
    times = timing.race({name: gpu_peers.burst(launch, js.wait) for name, launch in launches.items()}, 5)
    triad[n](a, b, 3.0, c)
    assert algorithms.sum(c) == 4 * n
    for name, arrays in (("triad", 3), ("reduce", 1)):
        share = timing.ratio(times, "copy", name) * arrays / 2
        verdicts.append(
            timing.verdict(f"{name}'s bandwidth over a copy's, on 4 GiB arrays", share, 0.9, at_most=False)
        )
    return verdicts


def run():
    return _on_gpu() if js.current_device().backend == "cuda" else _on_cpu()
