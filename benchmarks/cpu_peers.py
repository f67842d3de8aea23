"""Numba and Taichi on the CPU. Each takes a workload, and gives how to run it and how to fetch its output."""

import inspect
import re
import types

import numpy as np

from benchmarks import workloads
from benchmarks.workloads import GROUP


def _by_hand(numba):
    """For workloads that use work-groups or atomics, which `prange` has not."""

    def matmul(a, b, out):
        for i in numba.prange(len(a)):
            out[i] = 0
            for k in range(a.shape[1]):
                for j in range(b.shape[1]):
                    out[i, j] += a[i, k] * b[k, j]

    def reduction(x, out):
        for g in numba.prange(len(out)):
            out[g] = x[g * GROUP : (g + 1) * GROUP].sum()

    def histogram(x, out):
        rows = np.zeros((8, len(out)), out.dtype)
        for part in numba.prange(8):
            for value in x[part * len(x) // 8 : (part + 1) * len(x) // 8]:
                rows[part, int(value * len(out))] += 1
        out += rows.sum(0)

    return {"matmul": matmul, "reduction": reduction, "histogram": histogram}


def looped(workload, header):
    """The kernel's own text inside `header(name, extent)` loops, with the ids as their counters."""
    signature, body = inspect.getsource(workload.function).split("\n", 1)
    body = re.sub(r"item\.get_id\((\d)\)", r"id\1", body)
    lines = [signature.replace("item, ", "")]
    for depth, extent in enumerate(workload.size):
        lines.append("    " * (depth + 1) + header(depth, extent))
    return "\n".join(lines + ["    " * len(workload.size) + line for line in body.splitlines()])


def with_numba(workload):
    import numba

    name = workload.function.__name__
    args = [arg.copy() for arg in workload.args if isinstance(arg, np.ndarray | np.generic)]
    scope = {**vars(workloads), "numba": numba, "js": types.ModuleType("js")}
    if name not in _by_hand(numba):
        text = looped(
            workload, lambda depth, n: f"for id{depth} in {'range' if depth else 'numba.prange'}({n}):"
        )
        # One scratch array a row: Numba would allocate it for each cell.
        text = text.replace("js.PrivateArray(9, np.float32)", "scratch")
        text = text.replace("        for id1", "        scratch = np.empty(9, np.float32)\n        for id1")
        exec(re.sub(r"\bid0\b(?! in)", "np.int64(id0)", text), scope)
    function = numba.njit(_by_hand(numba).get(name) or scope[name], parallel=True, error_model="numpy")
    return (lambda: function(*args)), lambda: args[-1]


def with_numpy(workload):
    results = [None]
    return (lambda: results.__setitem__(0, workload.numpy(*workload.args[:-1]))), lambda: results[0]


_TAICHI_BY_HAND = {
    "matmul": """def matmul(a, b, out):
    for i, j in out:
        t = 0.0
        for k in range(a.shape[1]):
            t += a[i, k] * b[k, j]
        out[i, j] = t""",
    "reduction": """def reduction(x, out):
    for g in out:
        t = 0.0
        for k in range(GROUP):
            t += x[g * GROUP + k]
        out[g] = t""",
    "histogram": "def histogram(x, out):\n for i in x:\n  out[int(x[i] * out.shape[0])] += 1",
}


def with_taichi(workload):
    import linecache

    import taichi as ti

    name = workload.function.__name__
    if name == "black_scholes":
        raise NotImplementedError("Taichi has no erf")
    ti.init(ti.cpu, fast_math=False, offline_cache=False)
    text = _TAICHI_BY_HAND.get(name)
    if text is None:
        loops = f"for {', '.join(f'id{n}' for n in range(len(workload.size)))} in ti.ndrange{workload.size}:"
        text = looped(workload, lambda depth, n: "if True:" if depth else loops)
        text = text.replace("math.", "ti.").replace("js.PrivateArray(9, np.float32)", "ti.Vector([0.0] * 9)")
        text = text.replace("in range(9)", "in ti.static(range(9))")
    args = [arg.copy() for arg in workload.args if isinstance(arg, np.ndarray | np.generic)]
    names, rest = re.match(r"def \w+\((.*?)\)(.*)", text, re.DOTALL).groups()
    typed = [
        f"{n}: {'ti.types.ndarray()' if arg.ndim else 'float'}"
        for n, arg in zip(names.split(", "), args, strict=True)
    ]
    text, scope = f"def {name}({', '.join(typed)}){rest}\n", {**vars(workloads), "ti": ti}
    linecache.cache[name] = len(text), None, text.splitlines(True), name  # Taichi reads the source
    exec(compile(text, name, "exec"), scope)
    kernel = ti.kernel(scope[name])
    return (lambda: (kernel(*args), ti.sync())), lambda: args[-1]
