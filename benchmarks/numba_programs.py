"""The workloads as a Numba expert would write them: constants of the arrays' type, C's square root, no test
in an inner loop, and indices that cannot be negative. `cpu_peers` compiles them with `fastmath`.
"""

import math

import numba
import numpy as np

from benchmarks.workloads import EX, EY, GROUP, WEIGHTS


def triad(a, b, s, out):
    for i in numba.prange(len(out)):
        out[i] = a[i] + s * b[i]


def black_scholes(price, strike, years, rate, volatility, out):
    half, root = out.dtype.type(0.5), out.dtype.type(0.7071067811865476)
    for i in numba.prange(len(out)):
        spread = volatility * math.sqrt(years[i])
        d1 = (math.log(price[i] / strike[i]) + (rate + half * volatility * volatility) * years[i]) / spread
        n1, n2 = half + half * math.erf(d1 * root), half + half * math.erf((d1 - spread) * root)
        out[i] = price[i] * n1 - strike[i] * math.exp(-rate * years[i]) * n2


def stencil(a, out):
    quarter = out.dtype.type(0.25)
    for i in numba.prange(1, len(a) - 1):
        above, row, below, result = a[i - 1], a[i], a[i + 1], out[i]
        for j in range(len(row) - 2):
            result[j + 1] = quarter * (above[j + 1] + below[j + 1] + row[j] + row[j + 2])


def convolution(x, weights, out):
    for block in numba.prange(-(-len(out) // 1024)):
        start = np.int64(block) * 1024
        part = out[start : start + 1024]
        part[:] = 0
        for k in range(len(weights)):
            shifted, weight = x[start + k :], weights[k]
            for i in range(len(part)):
                part[i] += shifted[i] * weight


def nbody(position, mass, out):
    zero, one, softening = out.dtype.type(0), out.dtype.type(1), out.dtype.type(0.01)
    x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
    for i in numba.prange(len(x)):
        ax = ay = az = zero
        for j in range(len(x)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            inverse = one / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
            pull = mass[j] * inverse * inverse * inverse
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


def pairwise(points, out):
    columns = points.T.copy()
    for i in numba.prange(len(points)):
        row = out[i]
        for j in range(len(row)):
            row[j] = 0
        for k in range(len(columns)):
            own, others = points[i, k], columns[k]
            for j in range(len(row)):
                row[j] += (own - others[j]) * (own - others[j])
        for j in range(len(row)):
            row[j] = math.sqrt(row[j])


def matmul(a, b, out):
    for i in numba.prange(len(a)):
        out[i] = 0
        for k in range(a.shape[1]):
            factor = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] += factor * b[k, j]


def reduction(x, out):
    rows = x.reshape(-1, GROUP)
    for g in numba.prange(len(out)):
        total = out.dtype.type(0)
        for k in range(GROUP):
            total += rows[g, k]
        out[g] = total


def histogram(x, out):
    rows, bins = np.zeros((8, len(out)), out.dtype), x.dtype.type(len(out))
    for part in numba.prange(8):
        for value in x[part * len(x) // 8 : (part + 1) * len(x) // 8]:
            rows[part, np.uint32(value * bins)] += 1
    out += rows.sum(0)


def mandelbrot(step, out):
    """Every point of a row takes each step, so that the loop over them is vectorized."""
    real = type(step)
    for i in numba.prange(len(out)):
        cy, counts = real(i) * step - real(1.5), out[i]
        cx, xs, ys = np.empty(len(counts), real), np.zeros(len(counts), real), np.zeros(len(counts), real)
        for j in range(len(counts)):
            cx[j], counts[j] = real(j) * step - real(2), 0
        for _ in range(100):
            going = np.int32(0)
            for j in range(len(counts)):
                x, y = xs[j], ys[j]
                inside = x * x + y * y < real(4)
                xs[j], ys[j] = x * x - y * y + cx[j] if inside else x, real(2) * x * y + cy if inside else y
                counts[j] += np.int32(inside)
                going |= np.int32(inside)
            if not going:
                break


def spmv(starts, columns, values, x, out):
    for row in numba.prange(len(out)):
        total = out.dtype.type(0)
        for k in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            total += values[k] * x[np.uint32(columns[k])]
        out[row] = total


def boltzmann(f, omega, out):
    """A row at a time, with the loops over its cells innermost."""
    real, width = out.dtype.type, f.shape[2] - 2
    for row in numba.prange(f.shape[1] - 2):
        y = np.int64(row) + 1
        density, ux, uy = np.zeros(width, real), np.zeros(width, real), np.zeros(width, real)
        for q in range(9):
            arrived, ex, ey = f[q, y - EY[q], 1 - EX[q] :], real(EX[q]), real(EY[q])
            for x in range(width):
                density[x] += arrived[x]
                ux[x] += ex * arrived[x]
                uy[x] += ey * arrived[x]
        for x in range(width):
            ux[x] /= density[x]
            uy[x] /= density[x]
        for q in range(9):
            arrived, result = f[q, y - EY[q], 1 - EX[q] :], out[q, y, 1:]
            ex, ey, weight = real(3 * EX[q]), real(3 * EY[q]), real(WEIGHTS[q])
            for x in range(width):
                along, speed = ex * ux[x] + ey * uy[x], ux[x] * ux[x] + uy[x] * uy[x]
                settled = (
                    weight * density[x] * (real(1) + along + real(0.5) * along * along - real(1.5) * speed)
                )
                result[x] = arrived[x] + omega * (settled - arrived[x])
