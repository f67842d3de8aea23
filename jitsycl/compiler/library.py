"""Built-in operations that loop, written in the kernel language and compiled like any helper."""

from __future__ import annotations

from typing import Any

import numpy as np


def integer_power(result: Any, base: Any, exponent: Any) -> Any:
    while exponent > 0:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


def _modular_product(a: Any, b: Any, modulus: Any) -> Any:
    """By doubling, as the full product may not fit 64 bits."""
    if modulus <= 2**32:
        return a * b % modulus
    product = np.uint64(0)
    while b:
        if b & 1:
            product = (product + a) % modulus
        a = (a + a) % modulus
        b >>= 1
    return product


def modular_power(base: int, exponent: int, modulus: int) -> int:
    if modulus <= 0 or exponent < 0:
        raise ValueError("pow() in a kernel needs a positive modulus and no negative exponent")
    size = np.uint64(modulus)
    square, result = np.uint64(base % modulus), np.uint64(1) % size
    while exponent:
        if exponent & 1:
            result = _modular_product(result, square, size)
        square = _modular_product(square, square, size)
        exponent >>= 1
    return int(np.int64(result))


def gcd(a: Any, b: Any) -> Any:
    while b:
        a, b = b, a % b
    return abs(a)


def lcm(a: Any, b: Any) -> Any:
    return abs(a) // gcd(a, b) * abs(b)


def isqrt(n: Any) -> Any:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    rest, root, bit = np.uint64(n), np.uint64(0), np.uint64(2**62)
    while bit:
        if rest >= root + bit:
            rest -= root + bit
            root += 2 * bit
        root >>= 1
        bit >>= 2
    return root


def perm(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("factorials are not defined for negative numbers")
    if k > n:
        return 0
    product = 1
    for factor in range(n - k, n):
        product *= factor + 1
    return product


def comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("comb() is not defined for negative numbers")
    if k > n:
        return 0
    ways = 1
    for taken in range(1, min(k, n - k) + 1):
        shared = gcd(ways, taken)  # dividing first keeps every step within the result's size
        ways = ways // shared * ((n - taken + 1) // (taken // shared))
    return ways


def bit_length(n: Any) -> int:
    rest, length = -np.uint64(n) if n < 0 else np.uint64(n), 0
    while rest:
        rest >>= 1
        length += 1
    return length


def reduce(combine: Any, items: Any, total: Any) -> Any:
    for item in items:
        total = combine(total, item)
    return total


def either(found: bool, item: Any) -> bool:
    return found or bool(item)


def both(found: bool, item: Any) -> bool:
    return found and bool(item)


def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110 - kernels have no generators
        if item == wanted:
            return True
    return False


def extreme(items: Any, beats: Any, key: Any) -> Any:
    if len(items) == 0:
        raise ValueError("min() or max() of an empty sequence")
    best = items[0]
    for item in items:
        if beats(item, best) if key is None else beats(key(item), key(best)):
            best = item
    return best


def fsum(items: Any) -> float:
    """Neumaier's compensated sum."""
    total = lost = 0.0
    for item in items:
        x = float(item)
        larger, smaller = (total, x) if abs(total) >= abs(x) else (x, total)
        total += x
        lost += (larger - total) + smaller
    return total + lost if abs(total) < np.inf else total


def fill(view: Any, value: Any) -> None:
    for n in range(len(view)):
        view[n] = value


def assign(view: Any, values: Any) -> None:
    if len(view) != len(values):
        raise ValueError(f"cannot assign {len(values)} values to {len(view)} elements")
    for n in range(len(view)):
        view[n] = values[n]
