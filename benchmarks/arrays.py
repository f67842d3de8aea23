"""What users do around their kernels on a CPU: NumPy's arrays, boundary conditions and stencils' edges."""

import numpy as np

import jitsycl as js
from benchmarks import timing, workloads
from benchmarks.timing import verdict


def numpy_arrays():
    import numba

    from benchmarks import numba_programs

    rng, rows = np.random.default_rng(0), []
    ours, theirs = js.kernel(workloads.triad), numba.njit(numba_programs.triad, parallel=True)
    for dtype, n in ("f4", 1 << 24), ("f8", (1 << 23) - 3):
        a, b, out, factor = (
            rng.random(n, dtype),
            rng.random(n, dtype),
            np.zeros(n, dtype),
            np.dtype(dtype).type(3),
        )
        args = a, b, factor, out
        ours[n](*args)
        np.testing.assert_array_equal(out, a + factor * b)
        contenders = {"ours": lambda n=n, args=args: ours[n](*args), "Numba": lambda args=args: theirs(*args)}
        ratio = timing.ratio(timing.race(contenders, 25, timing.after_a_pause), "ours", "Numba")
        rows.append(
            verdict(f"a kernel on {np.dtype(dtype)} NumPy arrays of 64 MB, over Numba's `prange`", ratio, 1.1)
        )
    return rows


def _copy_faces(v):
    for _ in range(20):
        v[0], v[-1] = v[1], v[-2]
        v[:, 0], v[:, -1] = v[:, 1], v[:, -2]
        v[:, :, 0], v[:, :, -1] = v[:, :, 1], v[:, :, -2]


def faces():
    rows = []
    for dtype in "f4", "f8":
        host = np.random.default_rng(0).random((96, 96, 96), dtype)
        ours = js.asarray(host)
        times = timing.race(
            {"ours": lambda v=ours: (_copy_faces(v), js.wait()), "NumPy": lambda v=host: _copy_faces(v)}, 25
        )
        np.testing.assert_array_equal(ours.numpy(), host)
        measure = f"six face assignments on a {host.dtype} 96-cube, over NumPy's"
        rows.append(verdict(measure, timing.ratio(times, "ours", "NumPy"), 3))
    return rows


def interior(item, a, out):
    i, j = item.get_id(0) + 1, item.get_id(1) + 1
    out[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def clamped(item, a, out):
    (i, j), (n, m) = item.get_id(), a.shape
    out[i, j] = 0.25 * (
        a[max(i - 1, 0), j] + a[min(i + 1, n - 1), j] + a[i, max(j - 1, 0)] + a[i, min(j + 1, m - 1)]
    )


def periodic(item, a, out):
    (i, j), (n, m) = item.get_id(), a.shape
    out[i, j] = 0.25 * (a[i - 1, j] + a[(i + 1) % n, j] + a[i, j - 1] + a[i, (j + 1) % m])


def stencils():
    """The worst of a grid that fits the cache, an odd one and a large one."""
    forms = {"a boundary `if`": workloads.stencil, "clamped indices": clamped, "periodic indices": periodic}
    kernels = {name: js.kernel(function) for name, function in {**forms, "interior": interior}.items()}
    worst = dict.fromkeys(forms, 0)
    for n in 512, 1021, 4096:
        a, out, contenders = (
            js.asarray(np.random.default_rng(0).random((n, n), "f4")),
            js.zeros((n, n), "f4"),
            {},
        )
        expected = workloads.make("stencil", 1e-9).numpy(a.numpy())[1:-1, 1:-1]
        for name, kernel in kernels.items():
            side = n - 2 * (name == "interior")
            launch, out[...] = kernel[side, side].bind(a, out), 0
            launch()
            np.testing.assert_allclose(out.numpy()[1:-1, 1:-1], expected, 1e-6)
            contenders[name] = lambda launch=launch: ([launch() for _ in range(5)], js.wait())
        times = timing.race(contenders, 25)
        worst = {name: max(worst[name], timing.ratio(times, name, "interior")) for name in forms}
    print(
        timing.table(["a stencil with", "over its interior alone"], [[n, f"{worst[n]:.2f}"] for n in forms]),
        "\n",
    )
    return [verdict("a stencil with a boundary `if`, over its interior alone", worst["a boundary `if`"], 1.2)]


def run():
    return [*numpy_arrays(), *faces(), *stencils()] if js.current_device().info.kind == "cpu" else []
