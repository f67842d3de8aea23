"""`vector_workloads` in Taichi and Warp on the CPU, with their own vector types and their default options."""

import numpy as np

from benchmarks.vector_workloads import CUTOFF, SOFTENING


def with_taichi(name, workload):
    import taichi as ti

    ti.init(ti.cpu, offline_cache=False)
    vectors, matrices = (ti.types.ndarray(dtype=t, ndim=1) for t in (ti.math.vec3, ti.math.mat3))
    numbers = ti.types.ndarray(ndim=1)

    @ti.kernel
    def nbody(position: vectors, mass: numbers, out: vectors):
        for i in position:
            total, own = ti.math.vec3(0), position[i]
            for j in range(position.shape[0]):
                d = position[j] - own
                total += d * (mass[j] * ti.rsqrt(d.norm_sqr() + SOFTENING) ** 3)
            out[i] = total

    @ti.kernel
    def cell_list(position: vectors, starts: numbers, side: int, out: vectors):
        for i in position:
            total, own, box = ti.math.vec3(0), position[i], side * CUTOFF
            home = ti.cast(own / CUTOFF, ti.i32)
            for step in ti.grouped(ti.ndrange((-1, 2), (-1, 2), (-1, 2))):
                near = (home + step + side) % side
                cell = (near[0] * side + near[1]) * side + near[2]
                for j in range(starts[cell], starts[cell + 1]):
                    d = own - position[j]
                    d -= box * ti.round(d / box)
                    squared = d.norm_sqr()
                    if 0 < squared < CUTOFF**2:
                        inverse = 1 / squared
                        total += d * (24 * inverse**4 * (2 * inverse**3 - 1))
            out[i] = total

    @ti.kernel
    def solves(a: matrices, b: vectors, out: vectors):
        for i in a:
            out[i] = ti.solve(a[i], b[i])

    kernel = {"nbody": nbody, "cell_list": cell_list, "solves": solves}[name]
    out = np.zeros((len(workload.args[0]), 3), "f4")
    return (lambda: (kernel(*workload.args, out), ti.sync())), lambda: out


def with_warp(name, workload):
    """It runs a CPU kernel on one thread, and has no solver, so it multiplies by the inverse."""
    import warp as wp

    vectors, matrices = wp.array(dtype=wp.vec3), wp.array(dtype=wp.mat33)
    floats, integers = wp.array(dtype=float), wp.array(dtype=int)

    @wp.kernel(enable_backward=False)
    def nbody(position: vectors, mass: floats, out: vectors):
        i = wp.tid()
        total, own = wp.vec3(), position[i]
        for j in range(position.shape[0]):
            d = position[j] - own
            inverse = 1.0 / wp.sqrt(wp.dot(d, d) + SOFTENING)
            total += d * (mass[j] * inverse * inverse * inverse)
        out[i] = total

    @wp.kernel(enable_backward=False)
    def cell_list(position: vectors, starts: integers, side: int, out: vectors):
        i = wp.tid()
        total, own, box = wp.vec3(), position[i], float(side) * CUTOFF
        x, y, z = int(own[0] / CUTOFF) + side, int(own[1] / CUTOFF) + side, int(own[2] / CUTOFF) + side
        for a in range(-1, 2):
            for b in range(-1, 2):
                for c in range(-1, 2):
                    cell = ((x + a) % side * side + (y + b) % side) * side + (z + c) % side
                    for j in range(starts[cell], starts[cell + 1]):
                        d = own - position[j]
                        d -= box * wp.vec3(wp.rint(d[0] / box), wp.rint(d[1] / box), wp.rint(d[2] / box))
                        squared = wp.dot(d, d)
                        if squared > 0.0 and squared < CUTOFF * CUTOFF:
                            inverse = 1.0 / squared
                            cubed = inverse * inverse * inverse
                            total += d * (24.0 * inverse * cubed * (2.0 * cubed - 1.0))
        out[i] = total

    @wp.kernel(enable_backward=False)
    def solves(a: matrices, b: vectors, out: vectors):
        i = wp.tid()
        out[i] = wp.inverse(a[i]) @ b[i]

    def passed(arg):
        if not isinstance(arg, np.ndarray):
            return arg
        return wp.array(
            arg,
            dtype={2: wp.vec3, 3: wp.mat33}.get(arg.ndim, float if arg.dtype.kind == "f" else int),
            device="cpu",
        )

    kernel, count = {"nbody": nbody, "cell_list": cell_list, "solves": solves}[name], len(workload.args[0])
    args = [*map(passed, workload.args), wp.zeros(count, wp.vec3, device="cpu")]
    return (lambda: wp.launch(kernel, count, args, device="cpu")), args[-1].numpy


PEERS = {"Taichi": ("taichi", with_taichi), "Warp": ("warp", with_warp)}
