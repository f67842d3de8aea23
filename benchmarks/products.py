"""Matrix products: by the device's library through us over itself, and by our own kernel over a BLAS."""

import statistics
import time

import numpy as np

import jitsycl as js
from benchmarks import gpu_peers, timing

CASES = ("f4", (2048, 2048)), ("f4", (1021, 1021)), ("f4", (128, 128, 128)), ("f8", (1024, 1024))
GPU_CASES = ("f4", (4096, 4096)), ("f4", (4093, 4093)), ("f4", (512, 512, 512)), ("f8", (4096, 4096))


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


def _times_on_gpu(dtype, shape):
    import cupy

    host = np.random.default_rng(0).random((2, *shape), dtype)
    ours, theirs = list(map(js.asarray, host)), list(map(cupy.asarray, host))
    launches = {
        "library": lambda: ours[0] @ ours[1],
        "own": lambda: js.algorithms.matmul(*ours, library=False),
        "CuPy": lambda: theirs[0] @ theirs[1],
    }
    for launch in launches.values():
        cupy.testing.assert_allclose(cupy.asarray(launch()), theirs[0] @ theirs[1], 1e-4)
    return gpu_peers.race(launches, cupy.cuda.Device().synchronize)


def run():
    on_cuda, rows, library, own = js.current_device().backend == "cuda", [], [], []
    vendor, peer, bound = ("CuPy", "CuPy", 1.5) if on_cuda else ("dpnp", "NumPy", 2)
    for dtype, shape in GPU_CASES if on_cuda else CASES:
        if dtype == "f4" or js.current_device().has("fp64"):
            times = (_times_on_gpu if on_cuda else _times)(dtype, shape)
            ratios = timing.ratio(times, "own", peer), timing.ratio(times, "library", vendor)
            own += [ratios[0]] * (dtype == "f4" or not on_cuda)
            library.append(ratios[1])
            name = f"{' by '.join(map(str, shape))}, {np.dtype(dtype)}"
            rows.append([name, f"{1e3 * statistics.median(times['own']):.3g}", *(f"{r:.2f}" for r in ratios)])
    print(timing.table(["operands", "our kernel, ms", f"over {peer}", f"`@` over {vendor}'s"], rows), "\n")
    return [
        timing.verdict(f"`@` over {vendor}'s, worst", max(library), 1.05),
        timing.verdict(f"our own {'float32 ' * on_cuda}matrix product over {peer}'s, worst", max(own), bound),
    ]
