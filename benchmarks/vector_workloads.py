"""Three kernels of particle physics, each written with small arrays and with scalars."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SOFTENING, CUTOFF = 0.01, 2.5


def nbody(item, position, mass, out):
    i, total = item.get_id(0), np.zeros(3)
    for j in range(len(position)):
        d = position[j] - position[i]
        total += d * (mass[j] * (d @ d + SOFTENING) ** -1.5)
    out[i] = total


def nbody_scalars(item, position, mass, out):
    i, ax, ay, az = item.get_id(0), 0.0, 0.0, 0.0
    x, y, z = position[i, 0], position[i, 1], position[i, 2]
    for j in range(len(position)):
        dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
        pull = mass[j] * (dx * dx + dy * dy + dz * dz + SOFTENING) ** -1.5
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


def cell_list(item, position, starts, side, out):
    """The atoms are sorted by cell, and `starts` has each cell's first."""
    i, total, box = item.get_id(0), np.zeros(3), side * CUTOFF
    home = (position[i] / CUTOFF).astype(np.int32)
    for a in range(-1, 2):
        for b in range(-1, 2):
            for c in range(-1, 2):
                near = (home + np.array([a, b, c]) + side) % side
                cell = (near[0] * side + near[1]) * side + near[2]
                for j in range(starts[cell], starts[cell + 1]):
                    d = position[i] - position[j]
                    d -= box * np.rint(d / box)
                    if 0 < (squared := d @ d) < CUTOFF**2:
                        inverse = 1 / squared
                        total += d * (24 * inverse**4 * (2 * inverse**3 - 1))
    out[i] = total


def cell_list_scalars(item, position, starts, side, out):
    i, fx, fy, fz, box = item.get_id(0), 0.0, 0.0, 0.0, side * CUTOFF
    x, y, z = position[i, 0], position[i, 1], position[i, 2]
    hx, hy, hz = np.int32(x / CUTOFF), np.int32(y / CUTOFF), np.int32(z / CUTOFF)
    for a in range(-1, 2):
        for b in range(-1, 2):
            for c in range(-1, 2):
                cell = ((hx + a + side) % side * side + (hy + b + side) % side) * side + (
                    hz + c + side
                ) % side
                for j in range(starts[cell], starts[cell + 1]):
                    dx, dy, dz = x - position[j, 0], y - position[j, 1], z - position[j, 2]
                    dx = dx - box * np.rint(dx / box)
                    dy = dy - box * np.rint(dy / box)
                    dz = dz - box * np.rint(dz / box)
                    if 0 < (squared := dx * dx + dy * dy + dz * dz) < CUTOFF**2:
                        inverse = 1 / squared
                        push = 24 * inverse**4 * (2 * inverse**3 - 1)
                        fx += dx * push
                        fy += dy * push
                        fz += dz * push
    out[i, 0], out[i, 1], out[i, 2] = fx, fy, fz


def solves(item, a, b, out):
    i = item.get_id(0)
    out[i] = np.linalg.solve(a[i], b[i])


def solves_scalars(item, a, b, out):
    """As `np.linalg.solve` does, it pivots and tests for a singular matrix."""
    i = item.get_id(0)
    p = a[i, 0, 0], a[i, 0, 1], a[i, 0, 2], b[i, 0]
    q = a[i, 1, 0], a[i, 1, 1], a[i, 1, 2], b[i, 1]
    r = a[i, 2, 0], a[i, 2, 1], a[i, 2, 2], b[i, 2]
    if abs(q[0]) > abs(p[0]):
        p, q = q, p
    if abs(r[0]) > abs(p[0]):
        p, r = r, p
    f, g = q[0] / p[0], r[0] / p[0]
    u = q[1] - f * p[1], q[2] - f * p[2], q[3] - f * p[3]
    v = r[1] - g * p[1], r[2] - g * p[2], r[3] - g * p[3]
    if abs(v[0]) > abs(u[0]):
        u, v = v, u
    f = v[0] / u[0]
    last = v[1] - f * u[1]
    if (p[0] == 0) | (u[0] == 0) | (last == 0):
        raise ValueError("singular matrix")
    z = (v[2] - f * u[2]) / last
    y = (u[2] - u[1] * z) / u[0]
    out[i, 0], out[i, 1], out[i, 2] = (p[3] - p[1] * y - p[2] * z) / p[0], y, z


class Workload(NamedTuple):
    with_arrays: Callable
    with_scalars: Callable
    #: All but the output, which has a row of 3 for each row of the first.
    args: tuple
    #: The first rows of the output, from NumPy in float64.
    expected: np.ndarray

    def accepts(self, out):
        return np.abs(out[: len(self.expected)] - self.expected).max() < 1e-3 * np.abs(self.expected).max()


def _nbody(rng, is_gpu):
    count = 2**17 if is_gpu else 2**13
    position, mass = rng.normal(size=(count, 3)).astype("f4"), rng.uniform(size=count).astype("f4")
    d = position.astype("f8") - position[:8, None]
    expected = (d * (mass * ((d * d).sum(2) + SOFTENING) ** -1.5)[..., None]).sum(1)
    return Workload(nbody, nbody_scalars, (position, mass), expected)


def _cell_list(rng, is_gpu):
    side = 64 if is_gpu else 16
    lattice = np.array(list(itertools.product(range(2 * side), repeat=3))) + 0.5
    position = ((lattice + rng.uniform(-0.1, 0.1, lattice.shape)) * CUTOFF / 2).astype("f4")
    cells = np.ravel_multi_index((position // CUTOFF).astype(int).T, (side,) * 3)
    position, starts = position[np.argsort(cells)], np.searchsorted(np.sort(cells), np.arange(side**3 + 1))
    d = position[:8, None].astype("f8") - position
    d -= side * CUTOFF * np.rint(d / (side * CUTOFF))
    squared = (d * d).sum(2, keepdims=True)
    inverse = np.divide(1, squared, np.zeros_like(squared), where=(squared > 0) & (squared < CUTOFF**2))
    expected = (d * 24 * inverse**4 * (2 * inverse**3 - 1)).sum(1)
    return Workload(cell_list, cell_list_scalars, (position, starts.astype("i4"), side), expected)


def _solves(rng, is_gpu):
    a = rng.uniform(-1, 1, (10**6, 3, 3)) + 4 * np.eye(3)[rng.random((10**6, 3)).argsort()]
    a, b = a.astype("f4"), rng.normal(size=(10**6, 3)).astype("f4")
    return Workload(
        solves, solves_scalars, (a, b), np.linalg.solve(a[:99].astype("f8"), b[:99, :, None])[..., 0]
    )


MAKERS = {"nbody": _nbody, "cell_list": _cell_list, "solves": _solves}


def make(name, is_gpu=False):
    return MAKERS[name](np.random.default_rng(0), is_gpu)
