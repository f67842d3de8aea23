"""Whole programs, as NumPy source that every contender runs: `np` and `erf` are replaced by its own."""

from typing import NamedTuple

import numpy as np
from scipy.special import erf

from jitsycl import prange


def black_scholes(price, strike, years, rate, volatility):
    growth = years * -rate
    spread = np.sqrt(years * (volatility * volatility + volatility * volatility))
    middle, quarter = (np.log(price / strike) - growth) / spread, spread * np.float32(0.25)
    first = np.float32(0.5) + np.float32(0.5) * erf(middle + quarter)
    second = np.float32(0.5) + np.float32(0.5) * erf(middle - quarter)
    discounted = strike * np.exp(growth)
    call = price * first - discounted * second
    return call, call - price + discounted


def jacobi(u, v, steps):
    for _ in range(steps):
        v[1:-1, 1:-1] = np.float32(0.25) * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u[1:-1, 1:-1] = np.float32(0.25) * (v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:])
    return (u,)


def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return (e / e.sum(axis=1, keepdims=True),)


def softmax_by_rows(x):
    """Numba has no `max` over an axis."""
    out = np.empty_like(x)
    for i in prange(len(x)):
        e = np.exp(x[i] - x[i].max())
        out[i] = e / e.sum()
    return (out,)


def k_means(x, centres, steps):
    """Under Numba, the updates of `sums` would race."""
    (n, d), k = x.shape, len(centres)
    for _ in range(steps):
        sums, counts = np.zeros((k, d), x.dtype), np.zeros(k, x.dtype)
        for i in prange(n):
            best, label = np.float32(np.inf), 0
            for j in range(k):
                distance = np.float32(0)
                for c in range(d):
                    distance += (x[i, c] - centres[j, c]) ** 2
                if distance < best:
                    best, label = distance, j
            counts[label] += 1
            for c in range(d):
                sums[label, c] += x[i, c]
        centres = sums / counts.reshape(k, 1)
    return (centres,)


def k_means_for_numba(x, centres, steps):
    """Each block of points has its own sums."""
    (n, d), k, blocks = x.shape, len(centres), 64
    for _ in range(steps):
        sums, counts = np.zeros((blocks, k, d), x.dtype), np.zeros((blocks, k), x.dtype)
        for block in prange(blocks):
            for i in range(block * n // blocks, (block + 1) * n // blocks):
                best, label = np.float32(np.inf), 0
                for j in range(k):
                    distance = np.float32(0)
                    for c in range(d):
                        distance += (x[i, c] - centres[j, c]) ** 2
                    if distance < best:
                        best, label = distance, j
                counts[block, label] += 1
                for c in range(d):
                    sums[block, label, c] += x[i, c]
        centres = sums.sum(0) / counts.sum(0).reshape(k, 1)
    return (centres,)


def k_means_with_arrays(x, centres, steps):
    """For libraries that have no loops."""
    for _ in range(steps):
        labels = ((centres * centres).sum(1) - 2 * (x @ centres.T)).argmin(1)
        members = np.where(labels[:, None] == np.cumsum(np.ones_like(centres[:, 0]), 0) - 1, 1, x[0, 0] * 0)
        centres = (members.T @ x) / members.sum(0)[:, None]
    return (centres,)


def monte_carlo(z, drift, volatility):
    """The mean payoff of an option, over normal draws that all contenders share."""
    total = np.float32(0)
    for i in prange(len(z)):
        total += max(np.exp(drift + volatility * z[i]) - np.float32(1), np.float32(0))
    return (total / len(z),)


def monte_carlo_with_arrays(z, drift, volatility):
    return (np.clip(np.exp(drift + volatility * z) - 1, 0, None).mean(),)


def conjugate_gradients(b, steps):
    """Poisson's equation on a square, with zeros round it."""
    x, r = np.zeros_like(b[1:-1, 1:-1]), b[1:-1, 1:-1] * 1
    padded = b * 1
    p = padded[1:-1, 1:-1]
    squared = np.sum(r * r)
    for _ in range(steps):
        q = 4 * p - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]
        alpha = squared / np.sum(p * q)
        x += alpha * p
        r -= alpha * q
        before, squared = squared, np.sum(r * r)
        p[:] = r + squared / before * p
        if squared < 1e-20:
            break
    return (x,)


class Program(NamedTuple):
    source: object
    args: tuple
    #: Where Numba, or a library of arrays, cannot run `source`: the same work as its expert would write it.
    for_numba: object = None
    with_arrays: object = None


def make(is_gpu):
    """Sizes that leave the caches."""
    rng, f4, scale = np.random.default_rng(0), np.float32, 4 if is_gpu else 1

    def uniform(low, high, *shape):
        return low + (high - low) * rng.random(shape, f4)

    options, side = 2**22 * scale**2, 2048 * scale
    points = uniform(0, 1, 2**19 * scale**2, 8) + rng.integers(0, 4, (2**19 * scale**2, 1)).astype(f4)
    return {
        "Black-Scholes": Program(
            black_scholes,
            (*(uniform(10, 50, options) for _ in "ps"), uniform(1, 2, options), f4(0.1), f4(0.2)),
        ),
        "Jacobi": Program(jacobi, (uniform(0, 1, side, side), np.zeros((side, side), f4), 5)),
        "softmax": Program(softmax, (uniform(-5, 5, 4096 * scale**2, 1000),), softmax_by_rows),
        "k-means": Program(k_means, (points, points[:16].copy(), 3), k_means_for_numba, k_means_with_arrays),
        "Monte Carlo": Program(
            monte_carlo,
            (rng.standard_normal(4 * options, f4), f4(0.03), f4(0.2)),
            None,
            monte_carlo_with_arrays,
        ),
        "conjugate gradients": Program(conjugate_gradients, (poisson(512 * scale), 50)),
    }


def poisson(side):
    return np.pad(np.random.default_rng(0).random((side, side)), 1)
