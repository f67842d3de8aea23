"""Ranges of awkward sizes, beside their neighbours that are powers of two."""

import math

import jitsycl as js
from benchmarks import timing

#: Primes, each with its neighbour.
PAIRS = {
    (1_048_573,): (2**20,),
    (16_777_213,): (2**24,),
    (2039, 2039): (2048, 2048),
    (127, 127, 127): (128, 128, 128),
    (262_139, 3): (2**18, 3),
}
BURST = 5


@js.kernel
def triad(item, a, b, out):
    i = item.get_linear_id()
    out[i] = a[i] + 3 * b[i]


@js.kernel
def waves(item, a, b, out):
    i = item.get_linear_id()
    out[i] = math.sin(a[i]) * math.exp(b[i])


def run():
    rows = []
    for kernel, expected in ((triad, 4), (waves, math.sin(1) * math.e)):
        ratios = []
        for prime, even in PAIRS.items():
            a, b, out = (js.full(math.prod(even), value, "f4") for value in (1, 1, 0))
            kernel[prime](a, b, out)
            assert math.isclose(js.algorithms.sum(out), expected * math.prod(prime), rel_tol=1e-4)
            runs = {
                size: lambda launch=kernel[size], args=(a, b, out): (
                    [launch(*args) for _ in range(BURST)],
                    js.wait(),
                )
                for size in (prime, even)
            }
            ratios.append(timing.ratio(timing.race(runs), prime, even))
        measure = f"`{kernel.__name__}` over a prime range, over its even neighbour: worst of {len(PAIRS)}"
        rows.append(timing.verdict(measure, max(ratios), 1.1))
    return rows
