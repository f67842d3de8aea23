"""The special functions, against SciPy."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_array_equal

import jitsycl as js
from benchmarks import accuracy
from jitsycl.lang.special import FUNCTIONS, digamma, erf, erfc, erfinv, expit, gamma, gammaln, logit, xlogy
from jitsycl.lang.special.bessel import j0, j1, y0, y1
from jitsycl.lang.special.modified_bessel import i0, i1, k0, k1
from tests.support.aspects import fp64

#: In ulp. SciPy's own error in float64 is most of the larger ones.
BOUNDS = dict.fromkeys(FUNCTIONS, 10) | {"gamma": 16, "erfc": 16, "expit": 4, "logit": 4, "xlogy": 4}
BOUNDS_OF_FLOAT64 = BOUNDS | {"j0": 14, "j1": 14, "y0": 32, "y1": 20, "i0": 14, "i1": 24, "k0": 14, "k1": 14}
#: Poles, the ends of pieces, and either side of overflows and underflows.
EDGES = [0, 0.25, 0.75, 1, 2, 3, 8, 10.1, 26.6, 26.7, 35.03, 35.05, 64, 88.5, 89, 91.8, 92, 103, 170.5]
EDGES += [170.7, 171.6, 171.7, 200.5, 201.5, 709.7, 709.9, 740, 746, 1e30, np.inf]


def edges(name, dtype):
    if name == "xlogy":
        values = np.array([0, -0.0, 1, -1, 2, np.inf, -np.inf, np.nan], dtype)
        return [a.ravel() for a in np.meshgrid(values, values)]
    info = np.finfo(dtype)
    sizes = np.array([*EDGES, info.tiny, info.tiny / 8, info.max, 1 - info.epsneg, 1 + info.eps], dtype)
    return [np.concatenate([sizes, -sizes, [np.nan]], dtype=dtype)]


def points(name, dtype, count):
    pairs = zip(edges(name, dtype), accuracy.arguments(name, dtype, count), strict=True)
    return [np.concatenate(pair) for pair in pairs]


def check(name, args, found):
    wanted = accuracy.reference(name, args)
    errors = accuracy.errors(name, args, found, wanted)
    bound = (BOUNDS if found.dtype == "f4" else BOUNDS_OF_FLOAT64)[name]
    assert errors.max() <= bound, (name, [a[errors.argmax()] for a in (*args, found, wanted)])
    special = ~np.isfinite(args[-1]) | (args[-1] == 0)
    assert_array_equal(found[special], getattr(scipy.special, name)(*args)[special], name)
    zeros = (found == 0) & (wanted == 0)
    if name == "gamma":
        zeros &= args[0] > -(2**31)  # beyond, SciPy loses the sign
    assert_array_equal(np.signbit(found[zeros]), np.signbit(wanted[zeros]), name)


def results(x, y):
    """In the order of `FUNCTIONS`, each at its own element of `x`."""
    first = erf(x[0]), erfc(x[1]), erfinv(x[2]), gamma(x[3]), gammaln(x[4]), digamma(x[5])
    bessel = j0(x[9]), j1(x[10]), y0(x[11]), y1(x[12]), i0(x[13]), i1(x[14]), k0(x[15]), k1(x[16])
    return (*first, expit(x[6]), logit(x[7]), xlogy(x[8], y), *bessel)


def every(item, x, y, out):
    i = item.get_id(0)
    found = results(x[i], y[i])
    if sum(found).dtype != x.dtype:
        raise TypeError("a result is wider than its argument")
    out[i] = found


@pytest.mark.parametrize(
    ("dtype", "real"),
    [
        ("f4", "float32"),
        fp64("f8", "float32"),
        pytest.param("f4", "float64", marks=[pytest.mark.needs("fp64"), pytest.mark.slow]),
    ],
)
@pytest.mark.slow
def test_results_are_scipys(dtype, real, device):
    count = 20 if device.backend == "sim" else 10_000
    args = {name: [np.resize(a, count + 72) for a in points(name, dtype, count)] for name in FUNCTIONS}
    x = np.stack([given[0] for given in args.values()], axis=1)
    out = np.zeros_like(x)
    js.kernel(every, real=real)[len(x)](x, args["xlogy"][1], out)
    for name, found in zip(FUNCTIONS, out.T, strict=True):
        check(name, args[name], found)


@pytest.mark.parametrize("device", ["default"], indirect=True)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_host_raises_nothing(dtype):
    for name, function in FUNCTIONS.items():
        args = points(name, dtype, 100)
        with np.errstate(all="ignore"):
            found = np.array(list(map(function, *args)))
        assert found.dtype == dtype
        check(name, args, found)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["default"], indirect=True)
def test_other_targets():
    launcher, x = js.kernel(every)[4], np.zeros((4, len(FUNCTIONS)), "f4")
    code = launcher.compile(x, x[:, 0], x, target="spirv", aspects=[]).llvm
    assert "double" not in code and "vec_type_hint" not in code
    for a in x, x.astype("f8"):
        assert launcher.compile(a, a[:, 0], a, target="ptx").code
