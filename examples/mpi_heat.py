"""Heat spreading through a plate, with the rows shared out among MPI ranks.

mpiexec -n 2 python examples/mpi_heat.py [size] [steps] [result.npy]
"""

import sys

import numpy as np
from mpi4py import MPI

import jitsycl as js

RATE = 0.2


@js.kernel
def diffuse(item, old, new):
    """The outermost rows and columns are halos, or the plate's cold edge."""
    y, x = item.get_id(0) + 1, item.get_id(1) + 1
    around = old[y - 1, x] + old[y + 1, x] + old[y, x - 1] + old[y, x + 1]
    new[y, x] = old[y, x] + RATE * (around - 4 * old[y, x])


def choose_device(world):
    """The ranks of one machine take its cards in turn. `js.devices()` may list a card twice."""
    machine, cards = world.Split_type(MPI.COMM_TYPE_SHARED), js.cards()
    local_rank = machine.rank
    machine.Free()
    return js.select_device(cards[local_rank % len(cards)])


def hot_spots(rows, size):
    y, x = np.meshgrid((rows + 0.5) / size, (np.arange(size) + 0.5) / size, indexing="ij")
    return ((np.hypot(x - 0.4, y - 0.45) < 0.2) + 2.0 * (np.hypot(x - 0.8, y - 0.6) < 0.12)).astype("f4")


def exchange_halos(world, grid):
    """Through the host, since few MPI libraries can read a device's memory."""
    above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
    below = world.rank + 1 if world.rank + 1 < world.size else MPI.PROC_NULL
    for edge, receiver, halo, sender in ((1, above, -1, below), (-2, below, 0, above)):
        arrived = np.zeros(grid.shape[1], grid.dtype)  # stays cold if there is no neighbour
        world.Sendrecv(grid[edge].numpy(), receiver, recvbuf=arrived, source=sender)
        grid[halo] = arrived


def main(size=512, steps=200, path=None):
    world = MPI.COMM_WORLD
    if size < world.size:
        sys.exit(f"{world.size} ranks need a plate of at least as many rows")
    device = choose_device(world)
    rows = np.array_split(np.arange(size), world.size)[world.rank]
    old = js.asarray(np.pad(hot_spots(rows, size), 1))
    new = js.zeros(old.shape, old.dtype)
    for _ in range(steps):
        exchange_halos(world, old)
        diffuse[len(rows), size](old, new)
        old, new = new, old
    # The ranks share the disk cache: one compiles the kernel, and the others wait for it and load it.
    cache, place = js.cache_info(), f"card {device.card}, {device.name}"
    report = f"rank {world.rank}: {len(rows)} rows on {place}, {cache.compiles} kernels compiled"
    gathered = world.gather((report, old.numpy()[1:-1, 1:-1]))
    if world.rank == 0:
        reports, parts = zip(*gathered, strict=True)
        plate = np.concatenate(parts)
        print(*reports, f"After {steps} steps the hottest point is at {plate.max():.4f}.", sep="\n")
        if path:
            np.save(path, plate)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
