"""Numba and Taichi on the CPU. Each takes a workload, and gives how to run it and how to fetch its output."""

import inspect
import re

import numpy as np

from benchmarks import workloads


def looped(workload, header):
    """The kernel's own text inside `header(name, extent)` loops, with the ids as their counters."""
    signature, body = inspect.getsource(workload.function).split("\n", 1)
    body = re.sub(r"item\.get_id\((\d)\)", r"id\1", body)
    lines = [signature.replace("item, ", "")]
    for depth, extent in enumerate(workload.size):
        lines.append("    " * (depth + 1) + header(depth, extent))
    return "\n".join(lines + ["    " * len(workload.size) + line for line in body.splitlines()])


def _arguments(workload):
    return [arg.copy() for arg in workload.args if isinstance(arg, np.ndarray | np.generic)]


def with_numba(workload):
    import numba

    from benchmarks import numba_programs

    program, args = getattr(numba_programs, workload.function.__name__), _arguments(workload)
    function = numba.njit(program, parallel=True, fastmath=True, error_model="numpy")
    return (lambda: function(*args)), lambda: args[-1]


def with_numba_as_written(workload):
    """The kernel's own text, in which Numba takes a literal for a float64."""
    import numba

    name, args = workload.function.__name__, _arguments(workload)
    if workload.local or name == "histogram":
        raise NotImplementedError("prange has no work-groups and no atomics")
    scope = {**vars(workloads), "numba": numba}
    text = looped(workload, lambda depth, n: f"for id{depth} in {'range' if depth else 'numba.prange'}({n}):")
    # One scratch array a row: Numba would allocate it for each cell.
    text = text.replace("js.PrivateArray(9, f.dtype)", "scratch")
    text = text.replace("        for id1", "        scratch = np.empty(9, np.float32)\n        for id1")
    exec(re.sub(r"\bid0\b(?! in)", "np.int64(id0)", text), scope)
    function = numba.njit(scope[name], parallel=True, error_model="numpy")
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
        text = text.replace("math.", "ti.").replace("js.PrivateArray(9, f.dtype)", "ti.Vector([0.0] * 9)")
        text = text.replace("in range(9)", "in ti.static(range(9))")
    args = _arguments(workload)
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
