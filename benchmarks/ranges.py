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


def _ratio(kernel, expected, prime, even):
    a, b, out = (js.full(math.prod(even), value, "f4") for value in (1, 1, 0))
    kernel[prime](a, b, out)
    assert math.isclose(js.algorithms.sum(out), expected * math.prod(prime), rel_tol=1e-4)

    def burst(size):
        return lambda: ([kernel[size](a, b, out) for _ in range(BURST)], js.wait())

    return timing.ratio(timing.race({size: burst(size) for size in (prime, even)}, 31), prime, even)


def run():
    return [
        timing.verdict(
            f"`{kernel.__name__}{list(prime)}` over `{list(even)}`",
            _ratio(kernel, expected, prime, even),
            1.1,
        )
        for kernel, expected in ((triad, 4), (waves, math.sin(1) * math.e))
        for prime, even in PAIRS.items()
    ]
