"""The benchmark's kernels, as a Python user would write them, with their inputs and NumPy answers.

`workloads.c` has the same algorithms in C. A workload's last array is its output.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import jitsycl as js

TILE, GROUP = 16, 256
f4 = np.float32


def triad(item, a, b, s, out):
    i = item.get_id(0)
    out[i] = a[i] + s * b[i]


def black_scholes(item, price, strike, years, rate, volatility, out):
    i = item.get_id(0)
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(price[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
    d2 = d1 - spread
    n1 = 0.5 + 0.5 * math.erf(d1 * 0.7071067811865476)
    n2 = 0.5 + 0.5 * math.erf(d2 * 0.7071067811865476)
    out[i] = price[i] * n1 - strike[i] * math.exp(-rate * years[i]) * n2


def stencil(item, a, out):
    i, j = item.get_id(0), item.get_id(1)
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        out[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def convolution(item, x, weights, out):
    i = item.get_id(0)
    total = 0.0
    for k in range(weights.shape[0]):
        total += x[i + k] * weights[k]
    out[i] = total


def nbody(item, position, mass, out):
    i = item.get_id(0)
    ax = ay = az = 0.0
    for j in range(position.shape[0]):
        dx = position[j, 0] - position[i, 0]
        dy = position[j, 1] - position[i, 1]
        dz = position[j, 2] - position[i, 2]
        pull = mass[j] * (dx * dx + dy * dy + dz * dz + 0.01) ** -1.5
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    out[i, 0] = ax
    out[i, 1] = ay
    out[i, 2] = az


def pairwise(item, points, out):
    i, j = item.get_id(0), item.get_id(1)
    total = 0.0
    for k in range(points.shape[1]):
        d = points[i, k] - points[j, k]
        total += d * d
    out[i, j] = math.sqrt(total)


def matmul(item, a, b, tile_a, tile_b, out):
    row, column = item.get_global_id(0), item.get_global_id(1)
    r, c = item.get_local_id(0), item.get_local_id(1)
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        tile_a[r, c] = a[row, start + c]
        tile_b[r, c] = b[start + r, column]
        js.group_barrier(item.get_group())
        for k in range(TILE):
            total += tile_a[r, k] * tile_b[k, c]
        js.group_barrier(item.get_group())
    out[row, column] = total


def reduction(item, x, out):
    group = item.get_group()
    total = js.reduce_over_group(group, x[item.get_global_id(0)])
    if group.leader:
        out[group.get_group_id(0)] = total


def histogram(item, x, out):
    js.AtomicRef(out, int(x[item.get_id(0)] * out.shape[0])).fetch_add(np.int32(1))


def mandelbrot(item, step, out):
    i, j = item.get_id(0), item.get_id(1)
    cx, cy = j * step - 2.0, i * step - 1.5
    x = y = 0.0
    count = 0
    while count < 100 and x * x + y * y < 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        count += 1
    out[i, j] = count


def spmv(item, starts, columns, values, x, out):
    row = item.get_id(0)
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    out[row] = total


EX, EY = (0, 1, 0, -1, 0, 1, -1, -1, 1), (0, 0, 1, 0, -1, 1, 1, -1, -1)
WEIGHTS = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)


def boltzmann(item, f, omega, out):
    y, x = item.get_id(0) + 1, item.get_id(1) + 1
    arrived = js.PrivateArray(9, f.dtype)
    density = ux = uy = 0.0
    for q in range(9):
        arrived[q] = f[q, y - EY[q], x - EX[q]]
        density += arrived[q]
        ux += EX[q] * arrived[q]
        uy += EY[q] * arrived[q]
    ux /= density
    uy /= density
    for q in range(9):
        along = 3.0 * (EX[q] * ux + EY[q] * uy)
        settled = WEIGHTS[q] * density * (1.0 + along + 0.5 * along * along - 1.5 * (ux * ux + uy * uy))
        out[q, y, x] = arrived[q] + omega * (settled - arrived[q])


class Workload(NamedTuple):
    function: Callable
    size: tuple
    args: tuple  # NumPy arrays, NumPy scalars and LocalAccessors
    sizes: tuple  # the ints that the C kernel takes after them
    numpy: Callable  # of `args` without the output
    local: tuple | None = None
    #: The share of elements that may differ, where rounding decides an integer.
    mismatch: float = 0.0

    @property
    def real(self):
        return next(arg.dtype.type for arg in self.args if arg.dtype.kind == "f")

    def accepts(self, output, expected=None):
        expected = self.numpy(*self.args[:-1]) if expected is None else expected
        close = np.isclose(output, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
        return 1 - close.mean() <= self.mismatch


def _black_scholes(price, strike, years, rate, volatility):
    def erf(x):  # Abramowitz and Stegun 7.1.26, since NumPy has none
        t = 1 / (1 + 0.3275911 * abs(x))
        series = t * (
            0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
        )
        return np.sign(x) * (1 - series * np.exp(-x * x))

    spread = volatility * np.sqrt(years)
    d1 = (np.log(price / strike) + (rate + volatility**2 / 2) * years) / spread
    n1, n2 = (0.5 + 0.5 * erf(d * 0.5**0.5) for d in (d1, d1 - spread))
    return price * n1 - strike * np.exp(-rate * years) * n2


def _nbody(position, mass):
    def pulls(part):
        d = position - part[:, None]
        return np.einsum("ijk,ij->ik", d, mass * (np.einsum("ijk,ijk->ij", d, d) + 0.01) ** -1.5)

    return np.concatenate([pulls(part) for part in np.array_split(position, len(position) // 64)])


def _pairwise(points):
    return np.sqrt(sum((column[:, None] - column) ** 2 for column in points.T))


def _mandelbrot(step, n):
    cy, cx = np.meshgrid(
        np.arange(n, dtype=step.dtype) * step - 1.5, np.arange(n, dtype=step.dtype) * step - 2, indexing="ij"
    )
    x, y, counts, going = np.zeros_like(cx), np.zeros_like(cx), np.zeros((n, n), "i4"), np.ones((n, n), bool)
    with np.errstate(all="ignore"):
        for _ in range(100):
            going &= x * x + y * y < 4
            x, y = x * x - y * y + cx, 2 * x * y + cy
            counts += going
    return counts


def _boltzmann(f, omega):
    arrived = np.stack([np.roll(f[q], (EY[q], EX[q]), (0, 1))[1:-1, 1:-1] for q in range(9)])
    ex, ey, weights = (np.array(table, f.dtype)[:, None, None] for table in (EX, EY, WEIGHTS))
    density = arrived.sum(0)
    ux, uy = (ex * arrived).sum(0) / density, (ey * arrived).sum(0) / density
    along = 3 * (ex * ux + ey * uy)
    settled = weights * density * (1 + along + 0.5 * along**2 - 1.5 * (ux**2 + uy**2))
    return np.pad(arrived + omega * (settled - arrived), ((0, 0), (1, 1), (1, 1)))


NAMES = (
    "triad black_scholes stencil convolution nbody pairwise matmul reduction histogram mandelbrot "
    "spmv boltzmann"
).split()
#: These are faster without the CPU's vectorizer.
GATHERING = "pairwise", "spmv"


def make(name, scale=1.0, real=f4, is_odd=False):
    """`scale` multiplies the amount of data, roughly. An odd size is an odd number of items, or of groups."""
    rng = np.random.default_rng(0)

    def random(*shape):
        return rng.random(shape, real)

    def zeros(*shape, dtype=real):
        return np.zeros(shape, dtype)

    def items(n, power=1.0, group=1):
        return max(1, round(n * scale**power / GROUP)) * GROUP - 3 * group * is_odd

    match name:
        case "triad":
            n = items(1 << 24)
            return Workload(
                triad, (n,), (random(n), random(n), real(3), zeros(n)), (), lambda a, b, s: a + s * b
            )
        case "black_scholes":
            n = items(1 << 22)
            args = random(n) + 1, random(n) + 1, random(n) + 0.5, real(0.02), real(0.3), zeros(n)
            return Workload(black_scholes, (n,), args, (), _black_scholes)
        case "stencil":
            n = items(4096, 0.5)
            answer = lambda a: np.pad(0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]), 1)  # noqa: E731
            return Workload(stencil, (n, n), (random(n, n), zeros(n, n)), (n, n), answer)
        case "convolution":
            n = items(1 << 22)
            return Workload(convolution, (n,), (random(n + 63), random(64), zeros(n)), (64,), np.correlate)
        case "nbody":
            n = items(6144, 0.5)
            return Workload(nbody, (n,), (random(n, 3), random(n) / n, zeros(n, 3)), (n,), _nbody)
        case "pairwise":
            n = items(2048, 0.5)
            return Workload(pairwise, (n, n), (random(n, 8), zeros(n, n)), (n, 8), _pairwise)
        case "matmul":
            n, tile = items(512, 0.5, TILE), js.LocalAccessor((TILE, TILE), real)
            args = random(n, n), random(n, n), tile, tile, zeros(n, n)
            return Workload(matmul, (n, n), args, (n,), lambda a, b, *_: a @ b, (TILE, TILE))
        case "reduction":
            n = items(1 << 24, group=GROUP)
            return Workload(
                reduction,
                (n,),
                (random(n), zeros(n // GROUP)),
                (),
                lambda x: x.reshape(-1, GROUP).sum(1),
                (GROUP,),
            )
        case "histogram":
            n = items(1 << 21)
            answer = lambda x: np.bincount((x * 4096).astype("i4"), minlength=4096)  # noqa: E731
            return Workload(histogram, (n,), (random(n), zeros(4096, dtype="i4")), (4096,), answer)
        case "mandelbrot":
            n = items(1536, 0.5)
            args = real(3 / n), zeros(n, n, dtype="i4")
            return Workload(mandelbrot, (n, n), args, (n,), lambda step: _mandelbrot(step, n), mismatch=0.01)
        case "spmv":
            n = items(1 << 19)
            starts = np.concatenate([[0], np.cumsum(rng.integers(4, 28, n))]).astype("i4")
            near = np.repeat(np.arange(n), np.diff(starts)) + rng.integers(-500, 500, starts[-1])
            args = starts, (near % n).astype("i4"), random(starts[-1]), random(n), zeros(n)
            return Workload(spmv, (n,), args, (), lambda s, c, v, x: np.add.reduceat(v * x[c], s[:-1]))
        case "boltzmann":
            n = items(1280, 0.5)
            args = random(9, n + 2, n + 2) + 0.5, real(1.2), zeros(9, n + 2, n + 2)
            return Workload(boltzmann, (n, n), args, (n + 2, n + 2), _boltzmann)
    raise ValueError(f"there is no workload {name}: expected one of {NAMES}")
