"""Built-in operations that loop, written in the kernel language and compiled like any helper."""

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


def wide_divmod(a: int, b: int) -> tuple[int, int]:
    if b == 0:
        return b, b
    x, y = abs(a), abs(b)
    if (x | y) >> 64 == 0:
        quotient, rest = int(np.uint64(x) // np.uint64(y)), int(np.uint64(x) % np.uint64(y))
    else:
        quotient = rest = x - x
        for n in range(127, -1, -1):
            quotient, rest = quotient << 1, rest << 1 | x >> n & 1
            if rest >= y or rest < 0:
                quotient, rest = quotient | 1, rest - y
    if (a < 0) != (b < 0):
        quotient, rest = (~quotient, y - rest) if rest else (-quotient, rest)
    return quotient, -rest if b < 0 else rest


def _wide_modular_product(a: int, b: int, modulus: int) -> int:
    if (a | b) >> 63 == 0:
        return a * b % modulus
    product = a - a
    while b:
        if b & 1:
            product += a - modulus if product >= modulus - a else a
        a += a - modulus if a >= modulus - a else a
        b >>= 1
    return product


def wide_modular_power(base: int, exponent: int, modulus: int) -> int:
    if modulus <= 0 or exponent < 0:
        raise ValueError("pow() in a kernel needs a positive modulus and no negative exponent")
    square, result = base % modulus, 1 % modulus
    while exponent:
        if exponent & 1:
            result = _wide_modular_product(result, square, modulus)
        square = _wide_modular_product(square, square, modulus)
        exponent >>= 1
    return result


def wide_to_float(n: int, scale: Any) -> Any:
    """`scale` is 1 in the float's type. Bits that are shifted out stay in the lowest, so it rounds once."""
    size = abs(n)
    while np.uint64(size >> 64):
        size = size >> 1 & 2**127 - 1 | size & 1
        scale += scale
    return (-scale if n < 0 else scale) * np.uint64(size)


def power_wraps(base: int, exponent: int, result: int) -> bool:
    """Whether `result` is not the true power, which dividing it shows."""
    if -1 <= base <= 1:
        return False
    while exponent > 0 and result and result % base == 0:
        result //= base
        exponent -= 1
    return exponent != 0 or result != 1


def gcd(a: Any, b: Any) -> Any:
    while b:
        a, b = b, a % b
    return abs(a)


def lcm(a: Any, b: Any) -> Any:
    return abs(a) // gcd(a, b) * abs(b)


def isqrt(n: Any, bit: Any) -> Any:
    """`bit` is the largest power of 4 in an integer type that holds `n`."""
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = bit - bit
    rest = root + n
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


def bit_length(n: int) -> int:
    """Of a wide integer."""
    rest, length = abs(n), 0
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
