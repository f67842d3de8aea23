"""Arithmetic and elementary functions of complex numbers.

The inverse functions use Kahan's formulas, which follow the sign of zero across branch cuts.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from jitsycl.compiler.core.values import Value
from jitsycl.compiler.rules.conversion import choose, complex_parts, make_complex
from jitsycl.compiler.rules.floats import device_math, is_infinite


def multiply(z: Value, w: Value) -> Value:
    (a, b), (c, d) = complex_parts(z), complex_parts(w)
    return make_complex(a * c - b * d, a * d + b * c)


def divide(z: Value, w: Value) -> Value:
    """Smith's method, which does not overflow on the way to a representable result."""
    (a, b), (c, d) = complex_parts(z), complex_parts(w)
    flat = abs(c) >= abs(d)
    large, small = choose(flat, c, d), choose(flat, d, c)
    ratio = small / large
    size = large + small * ratio
    real = choose(flat, a + b * ratio, a * ratio + b) / size
    imag = choose(flat, b - a * ratio, b * ratio - a) / size
    return choose(w.equals(0), make_complex(a / abs(c), b / abs(d)), make_complex(real, imag))


def power(z: Value, w: Value) -> Value:
    c, _ = complex_parts(w)
    of_zero = choose(c > 0, 0.0, c * math.nan)
    result = choose(z.equals(0), make_complex(of_zero, of_zero), exp(w * log(z)))
    return choose(w.equals(0), 1, result)


def conjugate(z: Value) -> Value:
    x, y = complex_parts(z)
    return make_complex(x, -y)


def phase(z: Value) -> Value:
    x, y = complex_parts(z)
    return device_math("atan2", y, x)


def _scaled(size: Value, factor: Value) -> Value:
    """A product in which an exact zero wins over an overflow."""
    return choose(factor.equals(0), factor * device_math("copysign", 1.0, size), size * factor)


def rect(radius: Value, angle: Value) -> Value:
    return make_complex(radius * device_math("cos", angle), _scaled(radius, device_math("sin", angle)))


def exp(z: Value) -> Value:
    x, y = complex_parts(z)
    return rect(device_math("exp", x), y)


def expm1(z: Value) -> Value:
    x, y = complex_parts(z)
    half = device_math("sin", y * 0.5)
    real = device_math("expm1", x) * device_math("cos", y) - 2 * half * half
    return make_complex(real, complex_parts(exp(z))[1])


def log(z: Value) -> Value:
    x, y = complex_parts(z)
    size = abs(z)
    large, small = device_math("fmax", abs(x), abs(y)), device_math("fmin", abs(x), abs(y))
    near_one = device_math("log1p", (large - 1) * (large + 1) + small * small) * 0.5
    return make_complex(choose((size > 0.71) & (size < 1.73), near_one, device_math("log", size)), phase(z))


def _shifted(z: Value, sign: int, by: int) -> Value:
    """`sign * z + by`, keeping the sign of a zero imaginary part."""
    x, y = complex_parts(z)
    return make_complex(x * sign + by, y * sign)


def _times(z: Value, factor: float) -> Value:
    x, y = complex_parts(z)
    return make_complex(x * factor, y * factor)


def sqrt(z: Value) -> Value:
    x, y = complex_parts(z)
    large = device_math("sqrt", abs(x) * 0.5 + abs(_times(z, 0.5)))
    small = choose(large.equals(0), 0.0, abs(y) / (2 * large))
    real, imag = choose(x >= 0, large, small), choose(x >= 0, small, large)
    root = make_complex(real, device_math("copysign", imag, y))
    return choose(is_infinite(y), make_complex(abs(y), y), root)


def sinh(z: Value) -> Value:
    x, y = complex_parts(z)
    return make_complex(
        device_math("sinh", x) * device_math("cos", y), _scaled(device_math("cosh", x), device_math("sin", y))
    )


def cosh(z: Value) -> Value:
    x, y = complex_parts(z)
    return make_complex(
        device_math("cosh", x) * device_math("cos", y), _scaled(device_math("sinh", x), device_math("sin", y))
    )


def tanh(z: Value) -> Value:
    x, y = complex_parts(z)
    across, along, fade = device_math("tanh", x), device_math("tan", y), 1 / device_math("cosh", x)
    size = 1 + (across * along) * (across * along)
    return make_complex(across * (1 + along * along) / size, along / size * fade * fade)


def _times_i(z: Value) -> Value:
    x, y = complex_parts(z)
    return make_complex(-y, x)


def _turned(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    """`-i * function(i * z)`, which takes a hyperbolic function to its circular twin, and back."""

    def turned(z: Value) -> Value:
        x, y = complex_parts(function(_times_i(z)))
        return make_complex(y, -x)

    return turned


def asin(z: Value) -> Value:
    (a, b), (c, d) = (complex_parts(sqrt(_shifted(z, sign, 1))) for sign in (-1, 1))
    real = device_math("atan2", complex_parts(z)[0], a * c - b * d)
    return make_complex(real, device_math("asinh", a * d - b * c))


def acos(z: Value) -> Value:
    (a, b), (c, d) = (complex_parts(sqrt(_shifted(z, sign, 1))) for sign in (-1, 1))
    return make_complex(2 * device_math("atan2", a, c), device_math("asinh", c * b - d * a))


def acosh(z: Value) -> Value:
    (a, b), (c, d) = (complex_parts(sqrt(_shifted(z, 1, by))) for by in (-1, 1))
    return make_complex(device_math("asinh", a * c + b * d), 2 * device_math("atan2", b, c))


def atanh(z: Value) -> Value:
    x, y = complex_parts(z)
    distance = device_math("hypot", 1 - abs(x), y)
    real = device_math("log1p", 4 * (abs(x) / distance) / distance) * 0.25
    imag = device_math("atan2", 2 * y, (1 - x) * (1 + x) - y * y) * 0.5
    return make_complex(device_math("copysign", real, x), imag)


FUNCTIONS: dict[str, Callable[[Value], Value]] = {
    **{f.__name__: f for f in (exp, expm1, log, sqrt, sinh, cosh, tanh, asin, acos, acosh, atanh)},
    "sin": _turned(sinh),
    "tan": _turned(tanh),
    "asinh": _turned(asin),
    "atan": _turned(atanh),
    "cos": lambda z: cosh(_times_i(z)),
    "exp2": lambda z: exp(_times(z, math.log(2))),
    "log2": lambda z: _times(log(z), 1 / math.log(2)),
    "log10": lambda z: _times(log(z), 1 / math.log(10)),
    "log1p": lambda z: log(_shifted(z, 1, 1)),
    "rint": lambda z: make_complex(*(device_math("rint", part) for part in complex_parts(z))),
}
