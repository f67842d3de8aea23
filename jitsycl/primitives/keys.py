"""What the kernels of the sorts share."""

from typing import Any


def ordered(key: Any, unsigned: Any) -> Any:
    """An unsigned integer that sorts as NumPy sorts the key: zeros of both signs together, and nan last."""
    top = unsigned(1 << 8 * key.dtype.itemsize - 1)
    if key.dtype.kind == "f":
        bits = (key + key.dtype.type(0)).view(unsigned)
        # With no branch: all the bits of a negative number are flipped, and the sign of any other.
        flipped = bits ^ (top | unsigned(0) - (bits >> 8 * key.dtype.itemsize - 1))
        return flipped | unsigned(0) - unsigned(key != key)
    return unsigned(key) ^ top if key.dtype.kind == "i" else unsigned(key)


def move(source: Any, i: int, start: int, target: Any, place: Any) -> None:
    """A key, and its value. A second target with no second source gets the key's place in its line."""
    target[0][place] = source[0][i]
    if len(source) == 2:
        target[1][place] = source[1][i]
    elif len(target) == 2:
        target[1][place] = i - start
