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
    i, force, potential = item.get_id(0), np.zeros(3), 0.0
    for j in range(len(position)):
        d = nearest(position[i] - position[j], box)
        r2 = d @ d
        if j != i and r2 < CUTOFF**2:
            s6 = r2**-3
            force += 24 * s6 * (2 * s6 - 1) / r2 * d
            potential += 2 * s6 * (s6 - 1)  # half of each pair's
    velocity[i] += DT * force
    energy[i] = potential


@js.kernel
def drift(item, position, velocity):
    i = item.get_id(0)
    position[i] += DT * velocity[i]


def on_device(position, velocity, box, steps):
    position, velocity, count = js.asarray(position), js.asarray(velocity), len(position)
    energy = js.empty(count, np.float32)
    for _ in range(steps):
        kick[count](position, velocity, energy, box)
        drift[count](position, velocity)
    return position.numpy(), energy.numpy().mean()


def in_numpy(position, velocity, box, steps):
    position, velocity = position.T.copy(), velocity.T.copy()  # NumPy is faster with the long axis last
    for _ in range(steps):
        apart = nearest(position[:, :, None] - position[:, None, :], box)
        r2 = np.einsum("aij,aij->ij", apart, apart)
        np.fill_diagonal(r2, np.inf)
        inverse = (r2 < CUTOFF**2) / r2
        s6 = inverse * inverse * inverse
        velocity += DT * np.einsum("ij,aij->ai", 24 * s6 * (2 * s6 - 1) * inverse, apart)
        position += DT * velocity
    return position.T, (2 * s6 * (s6 - 1)).sum(1).mean()


def crystal(cells):
    """A face-centred cubic lattice with thermal velocities, and the side of its box."""
    basis = np.array([[0, 0, 0], [1, 1, 0], [1, 0, 1], [0, 1, 1]]) / 2
    sites = np.concatenate([corner + basis for corner in np.ndindex(cells, cells, cells)])
    box = (len(sites) / DENSITY) ** (1 / 3)
    velocity = np.random.default_rng(0).normal(0, TEMPERATURE**0.5, (3, len(sites))).T
    return (sites * box / cells).astype("f4"), (velocity - velocity.mean(0)).astype("f4", order="C"), box


def main(cells=8, steps=50):
    start, device = crystal(cells), js.current_device()
    print(f"{len(start[0])} atoms, {steps} steps, on {device.name} ({device.backend})")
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
