"""Matrix products on a SYCL device: by dpnp through us over dpnp itself, and by our own kernel over NumPy."""

import statistics
import time

import numpy as np

import jitsycl as js
from benchmarks import timing

CASES = ("f4", (2048, 2048)), ("f4", (1021, 1021)), ("f4", (128, 128, 128)), ("f8", (1024, 1024))


def _after_a_long_pause(action):
    """The threads of OpenBLAS and MKL spin for a fifth of a second."""
    time.sleep(0.25)
    return timing.seconds(action)


def _times(dtype, shape):
    import dpnp

    host = np.random.default_rng(0).random((2, *shape), dtype)
    ours, theirs = list(map(js.asarray, host)), list(map(dpnp.asarray, host))
    for library in True, False:
        np.testing.assert_allclose(
            js.algorithms.matmul(*ours, library=library).numpy(), host[0] @ host[1], 1e-4
        )
    contenders = {
        "library": lambda: (ours[0] @ ours[1], js.wait()),
        "own": lambda: (js.algorithms.matmul(*ours, library=False), js.wait()),
        "dpnp": lambda: (theirs[0] @ theirs[1]).sycl_queue.wait(),
        "NumPy": lambda: host[0] @ host[1],
    }
    return timing.race(contenders, 15, _after_a_long_pause)


def run():
    if js.current_device().backend == "cuda":
        return []
    rows, library, own = [], [], []
    for dtype, shape in (case for case in CASES if case[0] == "f4" or js.current_device().has("fp64")):
        times = _times(dtype, shape)
        library.append(timing.ratio(times, "library", "dpnp"))
        own.append(timing.ratio(times, "own", "NumPy"))
        name = f"{' by '.join(map(str, shape))}, {np.dtype(dtype)}"
        rows.append(
            [name, f"{1e3 * statistics.median(times['own']):.3g}", f"{own[-1]:.2f}", f"{library[-1]:.2f}"]
        )
    print(timing.table(["operands", "our kernel, ms", "over NumPy", "`@` over dpnp's"], rows), "\n")
    return [
        timing.verdict("`@` over dpnp's, worst", max(library), 1.05),
        timing.verdict("our own matrix product over NumPy's, worst", max(own), 2),
    ]
