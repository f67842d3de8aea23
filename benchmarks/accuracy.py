"""python -m benchmarks.accuracy [--mpmath] [--points N] [name ...]

The largest error of each special function on the current device, against SciPy in float64.
With --mpmath, ours and SciPy's against mpmath, at fewer points.
"""

import argparse

import numpy as np
import scipy
import scipy.special

import jitsycl as js
from jitsycl.lang.special import FUNCTIONS

#: Where each function does most, beside every magnitude of either sign.
SPANS = {
    "erf": [(-6, 6)],
    "erfc": [(-6, 11), (0, 27)],
    "erfinv": [(-1, 1)],
    "gamma": [(-5, 5), (-42, 36), (-180, 172)],
    "gammaln": [(0, 4), (-20, 20), (-200, 200)],
    "digamma": [(0, 4), (-20, 20), (-200, 200)],
    "expit": [(-20, 20), (-105, 0), (-750, 0)],
    "logit": [(0, 1)],
    "xlogy": [(0, 4)],
    **{name: [(-4, 4), (-30, 30), (0, 1000)] for name in ("j0", "j1", "y0", "y1")},
    **{name: [(-10, 10), (-93, 93), (0, 715)] for name in ("i0", "i1")},
    **{name: [(0, 3), (0, 105), (0, 750)] for name in ("k0", "k1")},
}
WAVES = "j0", "j1", "y0", "y1"
#: For arguments that are subnormal or nearly so, on which SciPy overflows or loses digits.
LEADING_TERMS = {
    "gammaln": lambda x: -np.log(abs(x)),
    "j1": lambda x: x / 2,
    "y1": lambda x: np.where(x > 0, -2 / np.pi / x, np.nan),
    "k0": lambda x: np.log(2) - np.euler_gamma - np.log(x),
    "k1": lambda x: np.where(x > 0, 1 / x, np.nan),
}


def arguments(name, dtype, count):
    """About `count` seeded points, as an array for each parameter."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    each = count // (len(SPANS[name]) + 2)
    signs = rng.choice([-1, 1], each)
    parts = [rng.uniform(*span, each) for span in SPANS[name]]
    parts.append(signs * 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.01, each))
    small = 2 ** rng.uniform(-info.nmant - 1, 0, each)
    if name in ("erfinv", "logit"):
        parts.append(1 - small)
    elif "gamma" in name:
        parts.append(rng.integers(-30, 3, each) + signs * small)
    else:
        parts.append(1 / small)
    x = np.concatenate(parts).astype(dtype)
    return (rng.uniform(-9, 9, len(x)).astype(dtype), x) if name == "xlogy" else (x,)


@js.kernel
def unary(item, function, out, x):
    i = item.get_id(0)
    out[i] = function(x[i])


@js.kernel
def binary(item, function, out, x, y):
    i = item.get_id(0)
    out[i] = function(x[i], y[i])


def on_device(name, args):
    out = np.empty_like(args[0])
    (unary if len(args) == 1 else binary)[len(out)](FUNCTIONS[name], out, *args)
    return out


@np.errstate(all="ignore")
def reference(name, args):
    """SciPy's result in float64, by another of its routes where the function itself is no yardstick."""
    x, *others = (a.astype("f8") for a in args)
    direct = getattr(scipy.special, name)(x, *others)
    if name == "expit":  # it underflows early, at a point that depends on the type
        return np.where(scipy.special.expit(args[0]) == 0, 0, direct)
    if name in LEADING_TERMS:
        direct = np.where((x != 0) & (abs(x) < 1e-300), LEADING_TERMS[name](x), direct)
    if name == "erfc":  # it rounds x^2
        high = x.astype("f4").astype("f8")
        split = scipy.special.erfcx(x) * np.exp((high - x) * (high + x)) * np.exp(-high * high)
        return np.where((x > 1) & (direct > 0), split, direct)
    if name == "digamma":  # it rounds away the distance to a pole
        fraction = x - np.rint(x)
        reflected = scipy.special.digamma(1 - x) - np.pi / np.tan(np.pi * fraction)
        return np.where((x < 0) & (fraction != 0), reflected, direct)
    if name in WAVES:  # they round x - pi / 4, and so lose the phase
        order, size = int(name[1]), abs(x)
        leading = (1 - 1j) * (-1j) ** order * (1 + 0.125j * (4 * order - 1) / size) / np.sqrt(np.pi)
        slow = np.where(size < 1e8, scipy.special.hankel1e(order, size), leading / np.sqrt(size))
        wave = slow * np.exp(1j * size)
        far = wave.real * np.sign(x) ** order if name[0] == "j" else np.where(x > 0, wave.imag, np.nan)
        return np.where(size > 8, far, direct)
    return direct


@np.errstate(all="ignore")
def errors(name, args, found, wanted):
    """In units in the last place, which near a zero are those of the function's size around it."""
    x, info = args[-1].astype("f8"), np.finfo(args[0].dtype)
    size = abs(wanted)
    if name in WAVES:
        size = np.maximum(size, np.where(abs(x) > 0.5, np.sqrt(2 / np.pi) / np.sqrt(abs(x)), 0))
    elif name in ("digamma", "gammaln"):
        # Below 0, each is the difference of two terms that grow.
        term = getattr(scipy.special, name)(1 - x)
        size = np.maximum(size, np.where(x < 0, np.maximum(1, term), 1))
    unit = np.ldexp(1.0, np.frexp(np.clip(size, info.tiny, info.max))[1] - 1 - info.nmant)
    same = (found == wanted.astype(info.dtype)) & np.isinf(found) | np.isnan(found) & np.isnan(wanted)
    return np.where(same, 0, np.nan_to_num(abs(found - wanted) / unit, nan=np.inf, posinf=np.inf))


def against_scipy(name, dtype, count):
    args = arguments(name, dtype, count)
    return [errors(name, args, on_device(name, args), reference(name, args)).max()]


def exact(name, args):
    import mpmath as mp

    def logit(x):
        return mp.log(x / (1 - x))

    others = {
        "gammaln": lambda x: mp.loggamma(x).real,
        "erfc": lambda x: mp.erfc(max(min(x, 30), -30)),
        "expit": lambda x: 1 / (1 + mp.exp(-x)),
        "logit": logit,
        "xlogy": lambda x, y: x * mp.log(y),
        "digamma": lambda x: (
            mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)
        ),
    }
    if name[1:] in ("0", "1"):
        others[name] = lambda x: getattr(mp, f"bessel{name[0]}")(int(name[1]), x)
    function = others.get(name) or getattr(mp, name)
    with mp.workdps(30):
        rows = zip(*(a.tolist() for a in args), strict=True)
        return np.array([np.longdouble(mp.nstr(function(*map(mp.mpf, row)), 25)) for row in rows])


def against_mpmath(name, dtype, count):
    """Ours and SciPy's, where SciPy's result is a normal number."""
    args = arguments(name, dtype, count)
    theirs = getattr(scipy.special, name)(*args)
    kept = np.isfinite(theirs) & (abs(theirs) >= np.finfo(dtype).tiny)
    args = [a[kept] for a in args]
    wanted = exact(name, args)
    return [errors(name, args, found, wanted).max() for found in (on_device(name, args), theirs[kept])]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--mpmath", action="store_true")
    parser.add_argument("--points", type=int)
    options = parser.parse_args()
    if unknown := set(options.names) - FUNCTIONS.keys():
        parser.error(f"no such function: {', '.join(sorted(unknown))}")
    device = js.current_device()
    dtypes = ["float32", "float64"][: 1 + device.has("fp64")]
    measure, count = (against_mpmath, 2000) if options.mpmath else (against_scipy, 1_000_000)
    count = options.points or count
    columns = [who + dtype for dtype in dtypes for who in ("", "SciPy's ")[: 1 + options.mpmath]]
    print(f"{device.name}, SciPy {scipy.__version__}: the largest error in ulp at {count:,} points\n")
    print("| function |", " | ".join(columns), "|")
    print("|---|" + "--:|" * len(columns))
    for name in options.names:
        found = [error for dtype in dtypes for error in measure(name, dtype, count)]
        print(
            f"| `{name}` |", " | ".join(f"{e:.1f}" if e < 1e4 else f"{e:.0e}" for e in found), "|", flush=True
        )


if __name__ == "__main__":
    main()
