"""A Lennard-Jones fluid in a periodic box, on the device and in NumPy.

python examples/lennard_jones.py [cells per side] [steps]
"""

import sys
import time

import numpy as np

import jitsycl as js

DENSITY, TEMPERATURE, CUTOFF, DT = 0.8, 1.0, 2.5, 0.004


def nearest(distance, box):
    """The shortest way from one atom to any periodic image of another."""
    return distance - box * np.rint(distance / box)


@js.kernel
def kick(item, position, velocity, energy, box):
    i = item.get_id(0)
    fx = fy = fz = potential = 0.0
    for j in range(position.shape[1]):
        dx = nearest(position[0, i] - position[0, j], box)
        dy = nearest(position[1, i] - position[1, j], box)
        dz = nearest(position[2, i] - position[2, j], box)
        r2 = dx * dx + dy * dy + dz * dz
        if j != i and r2 < CUTOFF**2:
            s6 = r2**-3
            push = 24 * s6 * (2 * s6 - 1) / r2
            fx += push * dx
            fy += push * dy
            fz += push * dz
            potential += 2 * s6 * (s6 - 1)  # half of each pair's
    velocity[0, i] += DT * fx
    velocity[1, i] += DT * fy
    velocity[2, i] += DT * fz
    energy[i] = potential


@js.kernel
def drift(item, position, velocity):
    axis, i = item.get_id(0), item.get_id(1)
    position[axis, i] += DT * velocity[axis, i]


def on_device(position, velocity, box, steps):
    position, velocity = js.asarray(position), js.asarray(velocity)
    energy = js.empty(position.shape[1], np.float32)
    for _ in range(steps):
        kick[energy.shape](position, velocity, energy, box)
        drift[position.shape](position, velocity)
    return position.numpy(), energy.numpy().mean()


def in_numpy(position, velocity, box, steps):
    position, velocity = position.copy(), velocity.copy()
    for _ in range(steps):
        apart = nearest(position[:, :, None] - position[:, None, :], box)
        r2 = np.einsum("aij,aij->ij", apart, apart)
        np.fill_diagonal(r2, np.inf)
        inverse = (r2 < CUTOFF**2) / r2
        s6 = inverse * inverse * inverse
        velocity += DT * np.einsum("ij,aij->ai", 24 * s6 * (2 * s6 - 1) * inverse, apart)
        position += DT * velocity
    return position, (2 * s6 * (s6 - 1)).sum(1).mean()


def crystal(cells):
    """A face-centred cubic lattice with thermal velocities, and the side of its box."""
    corners = np.indices((cells,) * 3).reshape(3, -1, 1)
    sites = (corners + np.array([[0, 0.5, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 0.5, 0.5]])[:, None]).reshape(
        3, -1
    )
    box = (sites.shape[1] / DENSITY) ** (1 / 3)
    velocity = np.random.default_rng(0).normal(0, TEMPERATURE**0.5, sites.shape)
    return (sites * box / cells).astype("f4"), (velocity - velocity.mean(1, keepdims=True)).astype("f4"), box


def main(cells=8, steps=50):
    start = crystal(cells)
    print(
        f"{start[0].shape[1]} atoms, {steps} steps, "
        f"on {js.current_device().name} ({js.current_device().backend})"
    )
    on_device(*start, 1)  # compiles, or loads from the cache
    results = []
    for name, simulate in (("jitsycl", on_device), ("NumPy", in_numpy)):
        began = time.perf_counter()
        position, energy = simulate(*start, steps)
        print(f"{name:8}{time.perf_counter() - began:7.3f} s   potential energy per atom {energy:.4f}")
        results.append(position)
    difference = np.abs(results[0] - results[1]).max()
    if not difference < 1e-3:
        sys.exit(f"the positions differ by {difference}")
    print(f"The positions agree to {difference:.1e}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
