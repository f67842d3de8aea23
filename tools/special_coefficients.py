"""Fit the polynomials of `jitsycl.lang.special`, and write its `coefficients.py`. This needs mpmath.

    python tools/special_coefficients.py

Each function is interpolated at Chebyshev nodes. Its series is cut where the rest is under an eighth of
the type's epsilon, relative to the function's size, and rewritten in powers of `x - centre`.
"""

import pathlib
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 50
NODES = 48
TARGET = pathlib.Path(__file__).parent.parent / "jitsycl/lang/special/coefficients.py"
HEADER = '''"""Fitted polynomials. tools/special_coefficients.py writes this file, so edit that one."""

from jitsycl.lang.special.polynomials import fitted

# fmt: off
'''
Function = Callable[[mp.mpf], mp.mpf]
ROOT = mp.findroot(mp.digamma, 1.5)


class Fit(NamedTuple):
    name: str
    meaning: str
    function: Function
    low: float
    high: float
    centre: float  # exact in float32


def erfinv_ratio(w: mp.mpf) -> mp.mpf:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def digamma_near(x: mp.mpf) -> mp.mpf:
    return mp.digamma(x) * x / (x - ROOT)


def digamma_far(z: mp.mpf) -> mp.mpf:
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 1 / (2 * x) - mp.digamma(x)) / z


def first_kind(bessel: Callable[..., mp.mpf], n: int, z: mp.mpf) -> mp.mpf:
    x = mp.sqrt(z)
    return (bessel(n, x) / x**n - mp.mpf(2) ** -n) / z


def y_near(n: int, z: mp.mpf) -> mp.mpf:
    x = mp.sqrt(z)
    return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n


def k_near(n: int, z: mp.mpf) -> mp.mpf:
    x = mp.sqrt(z)
    return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n


def hankel(n: int, part: Function, u: mp.mpf) -> mp.mpf:
    x = 1 / u - 2
    wave = mp.mpc(mp.besselj(n, x), mp.bessely(n, x))
    return part(wave * mp.sqrt(x) * mp.expj(-x))


def i_far(n: int, u: mp.mpf) -> mp.mpf:
    return mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)


def k_far(n: int, u: mp.mpf) -> mp.mpf:
    x = 1 / u - 1
    return mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)


def fits() -> Iterator[Fit]:
    yield Fit("ERFINV_NEAR", "erfinv(x) / x, in w = -log(1 - x^2)", erfinv_ratio, 0, 4, 2)
    yield Fit("ERFINV_FAR", "erfinv(x) / x, in sqrt(w)", lambda s: erfinv_ratio(s * s), 2, 4, 3)
    yield Fit("ERFINV_LAST", "erfinv(x) / x, in sqrt(w)", lambda s: erfinv_ratio(s * s), 4, 6.01, 5)
    yield Fit("DIGAMMA_NEAR", "digamma(x) x / (x - root), in x", digamma_near, 1, 3, 2)
    yield Fit("DIGAMMA_FAR", "(log(x) - 1 / 2x - digamma(x)) x^2, in 1 / x^2", digamma_far, 0, 1 / 9, 0.0625)
    for n in 0, 1:
        over, first = (" / x", "1 / 2") if n else ("", "1")
        j_near, i_near = partial(first_kind, mp.besselj, n), partial(first_kind, mp.besseli, n)
        y_rest = "(y1(x) - 2 (log(x) j1(x) - 1 / x) / pi) / x" if n else "y0(x) - 2 log(x) j0(x) / pi"
        k_rest = "(k1(x) - log(x) i1(x) - 1 / x) / x" if n else "k0(x) + log(x) i0(x)"
        wave = f"(j{n}(x) + i y{n}(x)) sqrt(x) exp(-ix), in 1 / (x + 2)"
        yield Fit(f"J{n}_NEAR", f"(j{n}(x){over} - {first}) / x^2, in x^2", j_near, 0, 9, 4)
        yield Fit(f"Y{n}_NEAR", f"{y_rest}, in x^2", partial(y_near, n), 0, 9, 4)
        yield Fit(f"H{n}_REAL", f"The real part of {wave}", partial(hankel, n, mp.re), 0, 0.2, 0.09375)
        yield Fit(f"H{n}_IMAG", f"The imaginary part of {wave}", partial(hankel, n, mp.im), 0, 0.2, 0.09375)
        yield Fit(f"I{n}_NEAR", f"(i{n}(x){over} - {first}) / x^2, in x^2", i_near, 0, 64, 0)
        yield Fit(f"I{n}_FAR", f"i{n}(x) sqrt(x) exp(-x), in 1 / x", partial(i_far, n), 0, 0.125, 0.0625)
        yield Fit(f"K{n}_NEAR", f"{k_rest}, in x^2", partial(k_near, n), 0, 1, 0)
        yield Fit(f"K{n}_FAR", f"k{n}(x) sqrt(x) exp(x), in 1 / (x + 1)", partial(k_far, n), 0, 0.5, 0.25)


def chebyshev_series(fit: Fit) -> tuple[list[mp.mpf], mp.mpf]:
    """Its coefficients, and the size against which an error counts: the least, unless it passes 0."""
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [fit.function(fit.low + (mp.mpf(fit.high) - fit.low) * (1 + mp.cos(a)) / 2) for a in angles]
    series = [mp.fdot(values, [mp.cos(k * a) for a in angles]) * 2 / NODES for k in range(NODES)]
    size = (max if min(values) < 0 < max(values) else min)(map(abs, values))
    return [series[0] / 2, *series[1:]], size


def powers(fit: Fit, series: list[mp.mpf], tolerance: mp.mpf) -> list[mp.mpf]:
    """The coefficients in `x - centre`, highest power first."""
    count = next(n for n in range(NODES - 4) if mp.fsum(series[n:], absolute=True) < tolerance)
    half = (mp.mpf(fit.high) - fit.low) / 2
    unit = np.polynomial.Polynomial([(fit.centre - fit.low - half) / half, 1 / half])
    previous, current, total = unit, 0 * unit + 1, 0 * unit
    for coefficient in series[:count]:
        total += current * coefficient
        previous, current = current, 2 * unit * current - previous
    return list(total.coef[::-1])


def source(fit: Fit) -> str:
    series, size = chebyshev_series(fit)
    lines = [f"#: {fit.meaning}, from {fit.low:.4g} to {fit.high:.4g}.", f"{fit.name} = fitted("]
    lines.append(f"    centre={fit.centre},")
    for name, real in ("single", np.float32), ("double", np.float64):
        found = powers(fit, series, size * float(np.finfo(real).eps) / 8)
        text = ", ".join(str(real(float(c))) for c in found) + ","
        lines += [f"    {name}=(", textwrap.indent(textwrap.fill(text, 102), " " * 8), "    ),"]
        print(fit.name, name, len(found), "terms")
    return "\n".join([*lines, ")\n"])


def main() -> None:
    high = mp.floor(ROOT * 2**20) / 2**20
    root = "#: The positive zero of digamma, as a part that float32 holds exactly and the rest.\n"
    root += f"DIGAMMA_ROOT = {float(high)}, {float(ROOT - high)}\n"
    TARGET.write_text(HEADER + "\n".join([root, *map(source, fits())]))


if __name__ == "__main__":
    main()
