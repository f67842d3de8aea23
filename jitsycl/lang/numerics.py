"""NumPy's `interp`, `searchsorted`, `polyval` and `sinc` for one number, as ordinary kernel code.

Their sequences are 1-D arrays or tuples. Where NumPy would widen to float64, these widen to the real type.
"""

import math
from typing import Any

import numpy as np


def _zero(values: Any) -> Any:
    """Of the type that NumPy would give the sequence's elements."""
    if isinstance(values, (tuple, list)):
        total: Any = sum(values) if len(values) else np.int64(0)
        return total.dtype.type(0)
    if values.ndim != 1:
        raise ValueError("expected a 1-D array")
    return values.dtype.type(0)


def _common(a: Any, b: Any) -> Any:
    """A zero of the type that holds both."""
    return np.where(True, a, b).dtype.type(0)


def _element(values: Any, index: Any, zero: Any) -> Any:
    """In `zero`'s type. With that among them, a tuple's constants do not pass through the real type."""
    if isinstance(values, (tuple, list)):
        return zero.dtype.type((*values, zero)[index])
    return zero.dtype.type(values[index])


def _precedes(a: Any, b: Any) -> Any:
    """The order of `np.sort`, which puts nan last."""
    return (a < b) | ((a == a) & (b != b))


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """Where `v` would go in the sorted `a`: ahead of its equals, or with `side="right"` after them."""
    if side != "left" and side != "right":
        raise ValueError("search side must be 'left' or 'right'")
    zero = _zero(a)
    if isinstance(zero, np.floating) != isinstance(v, (float, np.floating)):
        zero = _common(zero, np.float32(0) + 0.0)  # an integer meets a float in at least the real type
    if isinstance(zero, np.floating):
        zero = _common(zero, v)
        v = zero.dtype.type(v)
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        found = _element(a, middle, zero)
        if _precedes(found, v) if side == "left" else not _precedes(v, found):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def _on_line(x: Any, x0: Any, x1: Any, f0: Any, f1: Any) -> Any:
    """An infinite end gives nan from one side, and may give a number from the other."""
    slope = (f1 - f0) / (x1 - x0)
    result = slope * (x - x0) + f0
    if np.isnan(result):
        result = slope * (x - x1) + f1
    return f0 if np.isnan(result) and f0 == f1 else result


def _between(x: Any, x0: Any, x1: Any, f0: Any, f1: Any) -> Any:
    if np.isnan(x):
        return f0.dtype.type(x)
    if x in (x0, x1):
        return f1 if x == x1 else f0
    if isinstance(f0, np.complexfloating):
        real, imag = _on_line(x, x0, x1, f0.real, f1.real), _on_line(x, x0, x1, f0.imag, f1.imag)
        return f0.dtype.type(complex(real, imag))
    return _on_line(x, x0, x1, f0, f1)


def _periodic(x: Any, xp: Any, fp: Any, period: Any, zero: Any) -> Any:
    """One pass finds the neighbours on the circle, so the points need no sort."""
    if period == 0:
        raise ValueError("period must be a non-zero value")
    x = x % period
    below = above = 0
    x0, x1 = x.dtype.type(-math.inf), x.dtype.type(math.inf)
    for k in range(len(xp)):
        point = _element(xp, k, zero.real) % period
        behind, ahead = (point, point + period) if point <= x else (point - period, point)
        if behind >= x0:
            below, x0 = k, behind
        if ahead < x1:
            above, x1 = k, ahead
    return _between(x, x0, x1, _element(fp, below, zero), _element(fp, above, zero))


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """The value at `x` of the straight lines through the points `xp`, `fp`."""
    if len(xp) != len(fp):
        raise ValueError("fp and xp are not of the same length")
    if len(xp) == 0:
        raise ValueError("array of sample points is empty")
    zero = _common(_common(x, 0.0), _common(_common(_zero(xp), 0.0), _zero(fp)))
    real = zero.real
    x, last = real.dtype.type(x), len(xp) - 1
    if period is not None:
        return _periodic(x, xp, fp, abs(real.dtype.type(period)), zero)
    if x > _element(xp, last, real):
        return _element(fp, last, zero) if right is None else zero.dtype.type(right)
    if x < _element(xp, 0, real):
        return _element(fp, 0, zero) if left is None else zero.dtype.type(left)
    if last == 0:
        return _element(fp, 0, zero)  # even for nan
    above = min(max(searchsorted(xp, x, "right"), 1), last)
    x0, x1 = _element(xp, above - 1, real), _element(xp, above, real)
    return _between(x, x0, x1, _element(fp, above - 1, zero), _element(fp, above, zero))


def polyval(p: Any, x: Any) -> Any:
    """The polynomial with the coefficients `p`, highest power first."""
    if isinstance(p, (tuple, list)) and len(p) == 0:
        return x.dtype.type(0)
    zero = _common(_zero(p), x.dtype.type(0))
    total, x = zero, zero.dtype.type(x)
    for k in range(len(p)):
        total = total * x + _element(p, k, zero)
    return total


def sinc(x: Any) -> Any:
    """sin(pi x) / (pi x), in the type of `x`, which is a NumPy float."""
    angle = x.dtype.type(math.pi) * x
    return x.dtype.type(1) if angle == 0 else np.sin(angle) / angle


def fma(x: float, y: float, z: float) -> float:
    """What a kernel's `math.fma` is before Python 3.13. This body is for the host, and for constants."""
    from fractions import Fraction

    is_exact = all(map(math.isfinite, (x, y, z))) and x and y
    return float(Fraction(x) * Fraction(y) + Fraction(z)) if is_exact else x * y + z
