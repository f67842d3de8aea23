"""`math`, `cmath`, NumPy's functions and the builtins, against their originals."""

import cmath
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.aspects import fp16, fp64, real, tolerance
from tests.support.kernels import each, tabulate

UFUNCS = {
    u for u in vars(np).values() if isinstance(u, np.ufunc) and u.signature is None and u is not np.isnat
}


def compare(functions, *inputs, dtype=None, rtol=None, atol=0.0, convert=lambda x: x.item()):
    got = tabulate(functions, *inputs, dtype=dtype)
    rtol = tolerance(1e-12) if rtol is None else rtol
    for number, (function, row) in enumerate(zip(functions, got, strict=True)):
        with np.errstate(all="ignore"):
            expected = [function(*map(convert, args)) for args in zip(*inputs, strict=True)]
        assert_allclose(
            row, np.array(expected).astype(row.dtype), rtol, atol, err_msg=f"{number}: {function}"
        )


def named(module, names):
    return [getattr(module, name) for name in names.split()]


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-5), fp64("f8", 1e-13)])
def test_math_on_floats(dtype, rtol):
    x, y = np.array([0.1, 0.5, 0.93], dtype), np.array([2.5, -0.3, 7], dtype)
    unary = named(
        math,
        "acos asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp "
        "exp2 expm1 fabs floor gamma isfinite "
        "isinf isnan lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh trunc",
    )
    unary += [
        lambda x: math.acosh(x + 1),
        lambda x: math.log(x, 3),
        lambda x: math.ldexp(x, 5),
        lambda x: round(x * 6),
    ]
    unary += [lambda x, n=n, f=f: f(x * -77)[n] for f in (math.frexp, math.modf) for n in (0, 1)]
    compare(unary, x, rtol=rtol * 10)
    binary = named(math, "atan2 copysign fmod hypot isclose nextafter pow remainder")
    binary += [
        lambda x, y: math.hypot(x, y, 2),
        lambda x, y: math.dist((x, y), (1, x)),
        lambda x, y: math.fsum((x, 1e10, y, -1e10)),
        lambda x, y: math.prod((x, y), start=2),
        lambda x, y: math.isclose(x, y, abs_tol=1),
    ]
    compare(binary, x, y, rtol=rtol)


@pytest.mark.needs("fp64")
def test_ulp():
    compare([math.ulp], np.array([0.0, 1.0, -3e300, np.inf, np.finfo(float).max]))


def test_the_steps_of_float32():
    x = np.float32([1, -3e30, 0.1, np.inf, np.finfo("f4").max])
    assert each(math.ulp, x).tolist() == [*np.spacing(abs(x[:3])), np.inf, 2.0**104]
    assert each(math.nextafter, x, -x).tolist() == np.nextafter(x, -x).tolist()


def test_math_on_integers():
    n, k = np.array([1, 12, 20, 18]), np.array([1, 18, 3, 0])
    compare(named(math, "sqrt log exp floor isqrt factorial isnan cos"), n, dtype=real())
    compare(
        [
            *named(math, "gcd lcm comb perm"),
            lambda n, k: pow(n, k, 2**61 - 1),
            lambda n, k: math.gcd(-n, k, 4),
        ],
        n,
        k,
        rtol=0,
    )
    big = np.array([2**62 - 1, 2**62, 2**63 - 1])
    assert each(math.isqrt, big).tolist() == [math.isqrt(int(x)) for x in big]


def test_outside_its_domain_math_gives_what_numpy_gives():
    got = tabulate([math.sqrt, math.log, math.exp], np.array([-1, 0, 1000], real()))
    expected = [[np.nan, 0, 1000**0.5], [np.nan, -np.inf, math.log(1000)], [1 / math.e, 1, np.inf]]
    assert_allclose(got, expected, tolerance(1e-7))


@pytest.mark.parametrize(("dtype", "error"), [("c8", 1e-5), fp64("c16", 1e-13)])
def test_cmath(dtype, error):
    on_cuts = [complex(x, zero) for x in (-2, 2) for zero in (0.0, -0.0)] + [
        complex(0.0, 2),
        complex(-0.0, -2),
    ]
    z = np.array([0.3 + 0.4j, -2 + 1j, 1e-3 - 5j, *on_cuts], dtype)
    functions = named(
        cmath,
        "acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan "
        "log log10 phase sin sinh sqrt tan tanh",
    )
    functions += [
        lambda z: cmath.rect(*cmath.polar(z)),
        lambda z: cmath.log(z, 2),
        lambda z: cmath.isclose(z, 2),
    ]
    compare(functions, z, rtol=error, atol=error)


def loops_of(dtype, count):
    def takes(ufunc):
        wanted = np.dtype(dtype).char * count + "->"
        ordering = dtype[0] == "c" and any(
            word in ufunc.__name__ for word in ("less", "greater", "min", "max")
        )
        return ufunc.nin == count and any(loop.startswith(wanted) for loop in ufunc.types) and not ordering

    chosen = sorted(filter(takes, UFUNCS), key=lambda ufunc: ufunc.__name__)
    parts = [lambda *args, u=u, n=n: u(*args)[n] for u in chosen if u.nout == 2 for n in (0, 1)]
    return [ufunc for ufunc in chosen if ufunc.nout == 1] + parts


@pytest.mark.parametrize(
    ("dtype", "rtol"),
    [
        fp16("f2", 4e-3),
        ("f4", 1e-5),
        fp64("f8", 1e-13),
        ("i4", 0),
        ("u1", 0),
        ("c8", 1e-5),
        fp64("c16", 1e-12),
    ],
)
def test_every_ufunc(dtype, rtol):
    x, y = [0.25, -1.5, 2.5, 0.0, np.inf, np.nan, 7], [2, 0.5, -2.5, 0.0, 1, 3, np.nan]
    if dtype[0] in "iu":
        x, y = [12, 1, 100, -9 if dtype[0] == "i" else 9], [3, 0, 2, 6]
    elif dtype[0] == "c":
        x, y = [0.5 + 0.25j, -2 - 1j], [1.5 - 1j, 0.5j]
    x, y = np.array(x, dtype), np.array(y, dtype)
    compare(loops_of(dtype, 1), x, rtol=rtol, convert=lambda x: x)
    compare(loops_of(dtype, 2), x, y, rtol=rtol, convert=lambda x: x)


def test_other_numpy_functions_and_builtins():
    functions = [
        lambda x: np.clip(x, -1, 1),
        lambda x: np.clip(x, None, 0),
        lambda x: np.where(x > 0, x, 9),
        lambda x: np.round(x, 1),
        lambda x: np.ldexp(x, 3),
        lambda x: np.sqrt(int(abs(x))),
        lambda x: np.angle(complex(x, 1)),
        lambda x: round(x),
        lambda x: round(x * 100, -1),
        lambda x: round(int(x * 100), -1),
        lambda x: min(x, 0.5, 2) + max((x, 1)),
        lambda x: max(x, -2 * x, key=abs),
        lambda x: sum((x, 1, 2.5)) + sum(range(4)),
        lambda x: divmod(x, 0.75)[0],
        lambda x: any((x > 3, x < -1)) + 2 * all((x, x > 0)),
        lambda x: int(x).bit_length() + int(x * 9).bit_count(),
        lambda x: np.float32(x).view(np.int32),
        lambda x: x.is_integer(),
        lambda x: np.finfo(x.dtype).eps + float("inf") * 0 if x > 100 else np.iinfo(np.int16).max,
    ]
    compare(functions, np.array([-1.25, 0.0, 0.5, 2.5, 3.5], real()), convert=lambda x: x)


def test_dpnp_functions_mean_numpys():
    dpnp = pytest.importorskip("dpnp")
    root, x = dpnp.sqrt, np.array([0.5, 4], real())
    got = tabulate([root, lambda x: dpnp.arctan2(x, 2) + dpnp.abs(-x), lambda x: dpnp.clip(x, 1, dpnp.pi)], x)
    assert_allclose(got, [np.sqrt(x), np.arctan2(x, 2) + x, np.clip(x, 1, np.pi)], tolerance(1e-7))
