"""Counter-based random numbers: Philox4x32-10, of Salmon, Moraes, Dror and Shaw (SC '11).

A draw depends only on the seed, the stream and how many draws came before it, so it is the same
for any launch shape and device. This is ordinary kernel code, and runs on the host too.
"""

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
    """Scramble a counter with Philox4x32-10. `generator` is built on this.

    Args:
        counter: Four 32-bit integers.
        key: Two more, which choose the sequence.

    Returns:
        A tuple of four random uint32.
    """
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
        """Draw random bits. Each of the other draws takes one of these, and `normal` takes two.

        Returns:
            A uint64.
        """
        drawn = self.state[0]
        self.state[0] = drawn + 1
        if drawn & 1:
            return self.state[1]
        counter = (drawn >> 1) & _LOW, drawn >> 33, self.stream & _LOW, self.stream >> 32
        a, b, c, d = philox(counter, (self.seed & _LOW, self.seed >> 32))
        self.state[1] = np.uint64(c) << 32 | d
        return np.uint64(a) << 32 | b

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """Draw from a uniform distribution.

        Args:
            low: The least value.
            high: The bound above.

        Returns:
            A float32 or float64, as the kernel's other floats are.
            With the default bounds it is never 1.
        """
        fraction = float(self.bits() >> 11) * 2.0**-53
        return low + (high - low) * (fraction if fraction < 1 else 1 - 2.0**-24)  # float32 rounds up

    def normal(self, mean: float = 0.0, deviation: float = 1.0) -> float:
        """Draw from a normal distribution, by the Box-Muller transform.

        Args:
            mean: Its centre.
            deviation: Its standard deviation.

        Returns:
            A float32 or float64, as the kernel's other floats are.
        """
        radius = math.sqrt(-2 * math.log(float((self.bits() >> 11) + 1) * 2.0**-53))
        return mean + deviation * radius * math.cos(math.tau * self.uniform())

    def integers(self, low: int, high: int | None = None) -> int:
        """Draw an integer, as NumPy's `integers` does.

        Args:
            low: The least value. Given alone it is `high`, and the least is 0.
            high: The bound above.

        Returns:
            One from `low` up to but not including `high`.
        """
        start, stop = (0, low) if high is None else (low, high)
        return int(start) + int(np.int64(self.bits() % np.uint64(int(stop) - int(start))))


def generator(seed: int, stream: int = 0, skip: int = 0) -> Generator:
    """Start a stream of random numbers, in a kernel or on the host. Both give the same bits.

    Args:
        seed: Any integer.
        stream: Which of that seed's streams. Give each work-item its own, such as its id.
        skip: How many draws to leave out, as when a later launch goes on with the stream.

    Returns:
        A `Generator`, with `uniform`, `normal`, `integers` and `bits`.

    Example:
        >>> @js.kernel
        ... def roll(item, dice, seed):
        ...     i = item.get_id(0)
        ...     dice[i] = js.random.generator(seed, i).integers(1, 7)
        >>> event = roll[100](dice := np.zeros(100, int), 42)
        >>> sorted(set(dice.tolist()))
        [1, 2, 3, 4, 5, 6]
    """
    state = PrivateArray(2, np.uint64)
    state[0], state[1] = skip & ~1, 0
    made = Generator(np.uint64(int(seed) & _ALL), np.uint64(int(stream) & _ALL), state)
    if skip & 1:
        made.bits()
    return made
