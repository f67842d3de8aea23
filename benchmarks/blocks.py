"""`jitsycl.algorithms` beside the best of the other libraries."""

import itertools
import statistics
import tracemalloc

import numpy as np
from tqdm import tqdm

import jitsycl as js
from benchmarks import gpu_blocks, timing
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
    return timing.race(runs, 3 if name == "sort" else 11, timing.after_a_pause)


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


def run():
    return gpu_blocks.run() if js.current_device().backend == "cuda" else _on_cpu()
