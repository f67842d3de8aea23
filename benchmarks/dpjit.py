"""`dpjit` over Numba, dpnp and SciPy on a CPU, and over CuPy and `torch.compile` on an NVIDIA GPU."""

import math
import statistics
import types

import numpy as np

import jitsycl as js
from benchmarks import programs, timing


def _with(function, **names):
    return types.FunctionType(function.__code__, {**function.__globals__, **names})


def _converted(args, convert):
    return [convert(arg) if isinstance(arg, np.ndarray) else arg for arg in args]


def _ours(program):
    function, args = js.dpjit(program.source), _converted(program.args, js.asarray)
    return lambda: (function(*args), js.wait())[0]


def _numba(program):
    import numba

    erf = numba.vectorize(["f4(f4)"])(lambda x: math.erf(x))
    function = numba.njit(parallel=True)(
        _with(program.for_numba or program.source, prange=numba.prange, erf=erf)
    )
    args = _converted(program.args, np.copy)
    return lambda: function(*args)


def _of_library(program, library, erf, wait):
    scope = types.SimpleNamespace(**{**vars(library), "float32": float})
    function = _with(program.with_arrays or program.source, np=scope, erf=erf)
    args = [float(a) if isinstance(a, np.generic) else a for a in _converted(program.args, library.asarray)]
    return lambda: (function(*args), wait())[0]


def _dpnp(program):
    import dpnp.scipy.special

    return _of_library(program, dpnp, dpnp.scipy.special.erf, dpnp.empty(0).sycl_queue.wait)


def _cupy(program):
    import cupy
    import cupyx.scipy.special

    return _of_library(program, cupy, cupyx.scipy.special.erf, cupy.cuda.Device().synchronize)


def _torch(program):
    import torch

    from benchmarks import torch_programs

    function = getattr(torch_programs, program.source.__name__)
    args = _converted(program.args, lambda array: torch.asarray(array, device="cuda"))
    args = [float(arg) if isinstance(arg, np.generic) else arg for arg in args]
    return lambda: (function(*args), torch.cuda.synchronize())[0]


def _on_host(array):
    array = array.cpu() if hasattr(array, "cpu") else array
    return np.asarray(getattr(array, "get", getattr(array, "asnumpy", lambda: array))())


def _times(program, peers, is_gpu):
    contenders = {name: make(program) for name, make in {"jitsycl": _ours, **peers}.items()}
    first = {name: [_on_host(each) for each in run()] for name, run in contenders.items()}
    for name in peers:
        for ours, theirs in zip(first["jitsycl"], first[name], strict=True):
            np.testing.assert_allclose(ours.flat[::7], theirs.flat[::7], 5e-3, 1e-4, err_msg=name)
    return timing.race(contenders, 9, timing.seconds if is_gpu else timing.after_a_pause)


def _small_statement():
    """Within a function, and as a whole call."""

    @js.kernel
    def saxpy(item, x, alpha, p):
        x[item.get_id(0)] += alpha * p[item.get_id(0)]

    @js.dpjit
    def update(x, alpha, p):
        x += alpha * p

    @js.dpjit
    def updates(x, alpha, p, count):
        for _ in range(count):
            x += alpha * p

    x, p, count = js.zeros(256, "f4"), js.ones(256, "f4"), 1000
    contenders = {
        "launch": lambda: ([saxpy[256](x, 0.5, p) for _ in range(count)], js.wait()),
        "statement": lambda: (updates(x, 0.5, p, count), js.wait()),
        "call": lambda: ([update(x, 0.5, p) for _ in range(count)], js.wait()),
    }
    times = timing.race(contenders, 21)
    print(f"a call of one small statement over a plain launch: {timing.ratio(times, 'call', 'launch'):.2f}\n")
    return timing.verdict(
        "a small statement over a plain launch", timing.ratio(times, "statement", "launch"), 2
    )


def _over_scipy(side=512, steps=100):
    import scipy.sparse
    import scipy.sparse.linalg

    b, line = (
        programs.poisson(side),
        scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side)),
    )
    matrix, flat = scipy.sparse.kronsum(line, line, "csr"), b[1:-1, 1:-1].ravel()
    function = js.dpjit(programs.conjugate_gradients)
    contenders = {  # both start from NumPy's arrays, and end with one
        "jitsycl": lambda: function(b, steps)[0].ravel(),
        "SciPy": lambda: scipy.sparse.linalg.cg(matrix, flat, rtol=0, maxiter=steps)[0],
    }
    np.testing.assert_allclose(*(run() for run in contenders.values()), 1e-6)
    times = timing.race(contenders, 9, timing.after_a_pause)
    return timing.verdict(
        "conjugate gradients on 512 by 512 over SciPy", timing.ratio(times, "jitsycl", "SciPy"), 1
    )


def run():
    is_gpu = js.current_device().backend == "cuda"
    peers = {"CuPy": _cupy, "torch.compile": _torch} if is_gpu else {"Numba": _numba, "dpnp": _dpnp}
    bounds, ratios, rows = {"Numba": 1, "dpnp": 0.33, "CuPy": 0.5, "torch.compile": 1.1}, {}, []
    for name, program in programs.make(is_gpu).items():
        times = _times(program, peers, is_gpu)
        ratios[name] = {peer: timing.ratio(times, "jitsycl", peer) for peer in peers}
        rows.append(
            [
                name,
                f"{1e3 * statistics.median(times['jitsycl']):.2f}",
                *(f"{r:.2f}" for r in ratios[name].values()),
            ]
        )
    print(timing.table(["program", "ms", *(f"over {peer}" for peer in peers)], rows), "\n")
    means = {peer: statistics.geometric_mean(each[peer] for each in ratios.values()) for peer in peers}
    verdicts = [
        timing.verdict(f"`dpjit` over {peer}, geometric mean", means[peer], bounds[peer]) for peer in peers
    ]
    return [*verdicts, _small_statement(), *([] if is_gpu else [_over_scipy()])]
