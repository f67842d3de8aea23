"""Horner's rule on an NVIDIA GPU, with and without fused multiply-adds, beside CUDA C, which fuses."""

import functools
import itertools

import numpy as np

import jitsycl as js
from benchmarks import gpu_peers, timing

N, DEGREE = 1 << 25, 256
COEFFICIENTS = tuple(1 / (k + 1) for k in range(DEGREE))
_C = """
#define IN const REAL *__restrict__
extern "C" __global__ void from_an_array(IN x, IN c, REAL *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    REAL y = 0, t = x[i];
    for (int k = 0; k < n; k++) y = y * t + c[k];
    out[i] = y;
}
extern "C" __global__ void from_constants(IN x, IN c, REAL *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    REAL y = 0, t = x[i];
    STEPS
    out[i] = y;
}
""".replace("STEPS", " ".join(f"y = y * t + REAL({c!r});" for c in COEFFICIENTS))


def from_an_array(item, x, c, out):
    y, t = 0.0, x[item.get_id(0)]
    for k in range(len(c)):
        y = y * t + c[k]
    out[item.get_id(0)] = y


def from_constants(item, x, c, out):
    y, t = 0.0, x[item.get_id(0)]
    for coefficient in COEFFICIENTS:
        y = y * t + coefficient
    out[item.get_id(0)] = y


def _times(function, dtype):
    import cupy

    hosts = np.random.default_rng(0).random(N, dtype), np.array(COEFFICIENTS, dtype), np.zeros(N, dtype)
    theirs, wait = list(map(cupy.asarray, hosts)), cupy.cuda.Device().synchronize
    raw = cupy.RawKernel(_C, function.__name__, (f"-DREAL={'float' if dtype == 'f4' else 'double'}",))
    words = (*theirs, np.int32(DEGREE))
    shapes = [functools.partial(raw, (N // width,), (width,), words) for width in (128, 256, 512)]
    launches = {"C": gpu_peers.fastest(shapes, wait)}
    for name, fastmath in ("fused", {"contract"}), ("default", False):
        ours = list(map(js.asarray, hosts))
        launches[name] = functools.partial(js.kernel(function, fastmath=fastmath)[N], *ours)
        launches[name]()
        cupy.testing.assert_allclose(cupy.asarray(ours[2].copy()), theirs[2], 1e-4)
    return gpu_peers.race(launches, wait)


def run():
    if js.current_device().backend != "cuda":
        return []
    rows = []
    for function, dtype in itertools.product([from_an_array, from_constants], ["f4", "f8"]):
        times = _times(function, dtype)
        ratios = [round(timing.ratio(times, name, "C"), 2) for name in ("fused", "default")]
        rows.append([function.__name__.replace("_", " "), np.dtype(dtype), *ratios])
    print(timing.table(["coefficients", "type", "with contract, over CUDA C", "by default"], rows), "\n")
    return [
        timing.verdict("Horner's rule with contract over CUDA C, worst", max(row[2] for row in rows), 1.05)
    ]
