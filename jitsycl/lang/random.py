"""Counter-based random numbers: Philox4x32-10, of Salmon, Moraes, Dror and Shaw (SC '11).

A draw depends only on the seed, the stream and how many draws came before it, so it is the same
for any launch shape and device. This is ordinary kernel code, and runs on the host too.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from jitsycl.lang.memory import PrivateArray

_LOW, _ALL = 2**32 - 1, 2**64 - 1


def _round(counter: Any, key: Any, number: int) -> Any:
    first, second = np.uint64(counter[0]) * 0xD2511F53, np.uint64(counter[2]) * 0xCD9E8D57
    key0 = np.uint32((np.uint64(key[0]) + (number * 0x9E3779B9)) & _LOW)
    key1 = np.uint32((np.uint64(key[1]) + (number * 0xBB67AE85)) & _LOW)
    return (
        np.uint32(second >> 32) ^ counter[1] ^ key0,
        np.uint32(second & _LOW),
        np.uint32(first >> 32) ^ counter[3] ^ key1,
        np.uint32(first & _LOW),
    )


def philox(counter: Any, key: Any) -> Any:
    """Four random uint32 from a counter of four and a key of two."""
    block = np.uint32(counter[0]), np.uint32(counter[1]), np.uint32(counter[2]), np.uint32(counter[3])
    for number in range(10):
        block = _round(block, key, number)
    return block


class Generator(NamedTuple):
    """One work-item's stream of numbers. Make it with `generator`."""

    seed: Any
    stream: Any
    state: Any  # the draws made so far, and the second half of the last block

    def bits(self) -> Any:
        """A uint64. Each of the other draws takes one of these, and `normal` takes two."""
        drawn = self.state[0]
        self.state[0] = drawn + 1
        if drawn & 1:
            return self.state[1]
        counter = (drawn >> 1) & _LOW, drawn >> 33, self.stream & _LOW, self.stream >> 32
        a, b, c, d = philox(counter, (self.seed & _LOW, self.seed >> 32))
        self.state[1] = np.uint64(c) << 32 | d
        return np.uint64(a) << 32 | b

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """From `low` up to `high`. By default it is never 1."""
        fraction = float(self.bits() >> 11) * 2.0**-53
        return low + (high - low) * (fraction if fraction < 1 else 1 - 2.0**-24)  # float32 rounds up

    def normal(self, mean: float = 0.0, deviation: float = 1.0) -> float:
        """By the Box-Muller transform."""
        radius = math.sqrt(-2 * math.log(float((self.bits() >> 11) + 1) * 2.0**-53))
        return mean + deviation * radius * math.cos(math.tau * self.uniform())

    def integers(self, low: int, high: int | None = None) -> int:
        """From `low` up to but not including `high`, or from 0 up to `low`."""
        start, stop = (0, low) if high is None else (low, high)
        return int(start) + int(np.int64(self.bits() % np.uint64(int(stop) - int(start))))


def generator(seed: int, stream: int = 0, skip: int = 0) -> Generator:
    """The numbers of one `stream`, such as a work-item's id, after the first `skip` draws."""
    state = PrivateArray(2, np.uint64)
    state[0], state[1] = skip & ~1, 0
    made = Generator(np.uint64(int(seed) & _ALL), np.uint64(int(stream) & _ALL), state)
    if skip & 1:
        made.bits()
    return made
