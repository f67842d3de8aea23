"""CUDA C and numba-cuda. Each takes a workload, and gives how to launch it, how to wait, and its output."""

import functools
import inspect
import operator
import re
from collections import deque

import numpy as np

from benchmarks import peers, timing, worker, workloads

_PRELUDE = """
#define get_group_id(d) (d ? blockIdx.y : blockIdx.x)
#define get_local_id(d) (d ? threadIdx.y : threadIdx.x)
#define get_global_id(d) (d ? blockIdx.y * blockDim.y + threadIdx.y : blockIdx.x * blockDim.x + threadIdx.x)
#define barrier(fence) __syncthreads()
#define atomic_add atomicAdd
#define restrict __restrict__
#define M_SQRT1_2 0.7071067811865476
__device__ float work_group_reduce_add(float x) {  // only the first thread needs the total
    __shared__ float totals[8];
    for (int d = 16; d; d /= 2) x += __shfl_down_sync(~0u, x, d);
    if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = x;
    __syncthreads();
    if (threadIdx.x == 0) for (int w = 1; w < 8; w++) x += totals[w];
    return x;
}
"""


def burst(launch, wait):
    """Gives the seconds of one launch among several for one wait, so the kernel's and not the host's."""
    launch(), wait()
    count = max(2, min(20, round(0.05 / timing.seconds(lambda: (launch(), wait())))))
    return lambda: timing.seconds(lambda: (deque((launch() for _ in range(count)), maxlen=0), wait())) / count


def race(launches, wait, rounds=7):
    return timing.race(
        {name: burst(launch, wait) for name, launch in launches.items()}, rounds, operator.call
    )


def _shapes(workload):
    blocks = (
        [workload.local[::-1]]
        if workload.local
        else [(256,), (64,)]
        if len(workload.size) == 1
        else [(128, 2), (32, 8)]
    )
    return [
        (tuple(-(-n // b) for n, b in zip(workload.size[::-1], block, strict=True)), block)
        for block in blocks
    ]


def fastest(launches, wait):
    times = race(dict(enumerate(launches)), wait, rounds=2)
    return launches[min(times, key=lambda n: min(times[n]))]


def _on_gpu(workload):
    import cupy

    return [
        cupy.asarray(arg) if arg.ndim else arg
        for arg in workload.args
        if isinstance(arg, np.ndarray | np.generic)
    ]


def with_cuda_c(workload):
    import cupy

    is_guarded = not workload.local and workload.size[-1] % workloads.GROUP != 0
    source = peers.c_source(workload.real, is_guarded)
    source = re.sub(r"__attribute__\(\(.*?\)\)\)|\bglobal ", "", source).replace("local ", "__shared__ ")
    source = re.sub(r"^kernel ", 'extern "C" __global__ ', source, flags=re.MULTILINE)
    prelude = _PRELUDE.replace("float", "double") if workload.real == np.float64 else _PRELUDE
    kernel = cupy.RawKernel(
        prelude + source.replace("long ", "int "), workload.function.__name__, ("-DINDEX=int",)
    )
    args = _on_gpu(workload)
    words = (*args, *map(np.int32, [*workload.sizes, *[1, *workload.size][-2:] * is_guarded]))
    wait = cupy.cuda.Device().synchronize
    launch = fastest([functools.partial(kernel, *shape, words) for shape in _shapes(workload)], wait)
    args[-1].fill(0)
    return launch, wait, args[-1]


_NUMBA_REDUCTION = """
def reduction(x, out):
    cells, i = cuda.shared.array(256, np.float32), cuda.threadIdx.x
    cells[i] = x[cuda.grid(1)]
    for level in range(8):
        cuda.syncthreads()
        if i < 128 >> level:
            cells[i] += cells[i + (128 >> level)]
    if i == 0:
        out[cuda.blockIdx.x] = cells[0]
"""


def with_numba_cuda(workload, is_tuned=True):
    """The same source, with numba-cuda's names for the ids, the barrier and memory."""
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs it
    from numba import cuda
    from numba.cuda import libdevice

    name, last = workload.function.__name__, len(workload.size) - 1
    text = _NUMBA_REDUCTION if name == "reduction" else inspect.getsource(workload.function)
    for pattern, replacement in (
        (r"item\.get_(?:global_)?id\((\d)\)", lambda m: f"cuda.grid(2)[{last - int(m[1])}]"),
        (r"item\.get_local_id\((\d)\)", lambda m: f"cuda.threadIdx.{'xy'[last - int(m[1])]}"),
        (r"js\.group_barrier\(.*", "cuda.syncthreads()"),
        (r"js\.PrivateArray.*", "cuda.local.array(9, np.float32)"),
        (r"js\.AtomicRef\((.*)\)\.fetch_add\(", r"cuda.atomic.add(\1, "),
        (
            r"tile_a, tile_b, out\):",
            "out):" + "".join(f"\n    tile_{t} = cuda.shared.array((TILE, TILE), np.float32)" for t in "ab"),
        ),
        (r"\(item, ", "("),
    ):
        text = re.sub(pattern, replacement, text)
    if is_tuned:
        text = worker.with_float32_constants(text, "libdevice.rsqrtf")
    scope, args = {**vars(workloads), "cuda": cuda, "libdevice": libdevice}, _on_gpu(workload)
    exec(text, scope)
    kernel, views = (
        cuda.jit(scope[name]),
        [cuda.as_cuda_array(arg, sync=False) if arg.ndim else arg for arg in args],
    )
    launch = fastest(
        [functools.partial(kernel[shape], *views) for shape in _shapes(workload)], cuda.synchronize
    )
    args[-1].fill(0)
    return launch, cuda.synchronize, args[-1]
