import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitsycl as js
from jitsycl import algorithms
from tests.support.aspects import fp64, real


@pytest.fixture
def sizes(device):
    return (
        [0, 1, 2, 15, 16, 17, 113, 700]
        if device.backend == "sim"
        else [0, 1, 2, 16, 17, 255, 1793, 16385, 300_007]
    )


def data(n, dtype):
    rng = np.random.default_rng(n)
    return (rng.normal(0, 50, n) if np.dtype(dtype).kind == "f" else rng.integers(-(2**40), 2**40, n)).astype(
        dtype
    )


def then(f, g):
    """Composes the maps x -> a x + b, each packed as a << 16 | b, modulo 2**16. It does not commute."""
    a, b, c, d = f >> 16, f & 0xFFFF, g >> 16, g & 0xFFFF
    return (a * c & 0xFFFF) << 16 | (b * c + d) & 0xFFFF


@pytest.mark.parametrize("dtype", ["f4", pytest.param("i2", marks=pytest.mark.slow)])
def test_reductions(dtype, sizes):
    for n in sizes:
        x = data(n, dtype)
        assert algorithms.sum(x).dtype == x.sum().dtype
        assert_allclose(algorithms.sum(x), x.sum(dtype="f8"), rtol=0, atol=1e-3 * n**0.5 * (dtype == "f4"))
        assert_allclose(
            algorithms.dot(x, x[::-1]), x.astype("f8") @ x[::-1], rtol=0, atol=0.1 * n**0.5 * (dtype == "f4")
        )
        if n:
            assert [f(x) for f in (algorithms.min, algorithms.max, algorithms.argmax)] == [
                x.min(),
                x.max(),
                x.argmax(),
            ]


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        (np.add, "u1"),
        (np.add, "?"),
        (np.multiply, "i1"),
        (np.hypot, "i2"),
        (np.logical_xor, "f4"),
        (np.gcd, "i4"),
        (np.bitwise_and, "u2"),
    ],
)
@pytest.mark.slow
def test_ufuncs_give_numpys_types(ufunc, dtype):
    x = np.array([-100, 100, 120, 110, 90]).astype(dtype)
    for n in (0, 1, 5):
        assert_allclose(algorithms.reduce(x[:n], ufunc), ufunc.reduce(x[:n]), rtol=1e-6, strict=True)
    assert_allclose(algorithms.scan(x, ufunc).numpy(), ufunc.accumulate(x), rtol=1e-6, strict=True)
    assert algorithms.scan(x, ufunc, exclusive=True)[0] == ufunc.reduce(x[:0])


@pytest.mark.slow
def test_init_raises_the_kind_of_the_result():
    x = np.arange(10)
    assert_array_equal(algorithms.reduce(x, init=0.5), np.array(45.5, real()), strict=True)
    assert algorithms.scan(x[:3], init=0.5).tolist() == [0.5, 1.5, 3.5]
    assert algorithms.reduce(x, "min", init=np.inf) == 0
    assert algorithms.reduce(x[:0], init=0.5) == 0.5
    assert int(algorithms.reduce(x + 2**59, init=0.0)) == 10 * 2**59 + 45
    assert algorithms.reduce(x > 3, "max", init=7) == 7
    assert algorithms.reduce(x.astype("f4"), init=1j) == 45 + 1j
    assert algorithms.reduce(x.astype("f4"), init=np.float64(1)).dtype == "f4"
    assert algorithms.reduce(x.astype("u8"), init=np.int64(2**62)) == 2**62 + 45


def test_a_functions_result_is_not_cut_to_the_elements_type():
    x = np.uint8([200, 100, 1])
    assert_allclose(algorithms.reduce(x, math.hypot), math.hypot(200, 100, 1), rtol=1e-6)
    assert algorithms.scan(x, lambda a, b: int(a) + int(b)).tolist() == [200, 300, 301]
    assert algorithms.reduce(x, lambda a, b: a if a > b else b).dtype == "u1"


def test_extremes_of_bools_and_products_of_mixed_types():
    assert algorithms.scan([True, False, True], "min", exclusive=True).tolist() == [True, True, False]
    assert algorithms.dot(np.int32([1, 2]), np.float32([0.5, 0.25])) == 1


def test_nan_and_ties_follow_numpy():
    x = np.array([1, 5, 5, -2, -2] * 20, "f4")
    assert (algorithms.argmax(x), algorithms.argmin(x)) == (1, 3)
    x[[40, 70]] = np.nan
    assert algorithms.argmax(x) == 40 and np.isnan(algorithms.max(x))


def test_a_function_that_does_not_commute(sizes):
    for n in sizes[1:]:
        x = data(n, "u4").astype("i8") | 1 << 16
        expected = np.frompyfunc(then, 2, 1).accumulate(x.astype(object)).astype("i8")
        assert algorithms.reduce(x, then) == expected[-1]
        assert_array_equal(algorithms.scan(x, then).numpy(), expected)
    assert algorithms.reduce(x[1:], then, init=x[0]) == expected[-1]
    assert_array_equal(algorithms.scan(x[1:], then, exclusive=True, init=x[0]).numpy(), expected[:-1])


def test_scans(sizes):
    for n in sizes:
        x = data(n, "i4")
        assert_array_equal(algorithms.scan(x).numpy(), x.cumsum(), strict=True)
        assert_array_equal(algorithms.scan(x, exclusive=True).numpy(), x.cumsum() - x)
    assert algorithms.scan(js.asarray([[1.0, 3], [2, 5]]).T, "max", init=1.5).tolist() == [1.5, 2, 3, 5]


@pytest.mark.parametrize(
    ("dtype", "bins", "span"),
    [
        ("f4", 37, (-60.1, 80)),
        ("f4", 10, None),
        fp64("f8", 9000, (-1, 1)),
        ("f4", 9000, (-1, 1)),
        ("i1", 7, (-99.5, 100)),
        ("u4", 3, None),
    ],
)
def test_histograms_equal_numpys(dtype, bins, span, sizes, device):
    for n in sizes[::2] if device.backend != "sim" or bins < 100 else sizes[:1]:
        x = data(n, dtype)
        if n and dtype[0] == "f":  # values on the edges and just beside them
            edges = np.histogram_bin_edges(x, bins, span)[1:-1]
            x = np.concatenate(
                [x, edges, np.nextafter(edges, -np.inf), [np.nan] if span else []], dtype=dtype
            )
        assert_array_equal(algorithms.histogram(x, bins, span).numpy(), np.histogram(x, bins, span)[0])


TIMES = 1_700_000_000_000_000_000 + np.random.default_rng(0).integers(0, 10**4, 300)


@pytest.mark.parametrize(
    ("x", "bins", "span"),
    [
        (TIMES, 10, None),
        (-TIMES, 10, None),
        (TIMES, 7, (int(TIMES[0]) - 5001, int(TIMES[0]) + 3)),
        (TIMES, 7, (float(TIMES[0]) - 5001, float(TIMES[0]))),
        (np.uint64([0, 1, 2]), 4, (-8, -1)),
        (np.uint64([0, 2**63, 2**64 - 1]), 4, (0, 1e20)),
        (np.int64([-(2**63), 0, 2**63 - 1]), 5, (-1e45, 1e45)),
        (np.int64([2**63 - 1]), 2, (1e19, 2e19)),
        (np.int64([0, 1]), 3, (0.25, 0.75)),
        (np.float32([0.1, 0.2, 0.3, 0.7]), 6, (np.float64(0.1), np.float64(0.7))),
    ],
)
def test_histograms_at_the_limits_of_a_type(x, bins, span):
    assert_array_equal(algorithms.histogram(x, bins, span).numpy(), np.histogram(x, bins, span)[0])


@pytest.mark.parametrize("dtype", ["i2", *(pytest.param(t, marks=pytest.mark.slow) for t in ("f4", "u8"))])
def test_sorting_is_stable(dtype, sizes, device):
    for n in (0, 1, 40) if device.backend == "sim" else sizes:
        keys = data(n, dtype)
        keys[::3] = keys[:1]
        if dtype == "f4" and n > 10:
            keys[:7] = [np.nan, 0.0, -0.0, np.inf, -np.nan, 0.0, -np.inf]
        sorted_keys, order = algorithms.sort(keys, np.arange(n))
        assert_array_equal(order.numpy(), np.argsort(keys, kind="stable"))
        assert_array_equal(sorted_keys.numpy(), np.sort(keys))
    on_device = js.asarray(keys)
    assert_array_equal(algorithms.sort(on_device).numpy(), np.sort(keys))
    assert_array_equal(on_device.numpy(), keys)


def test_compaction(sizes):
    for n in sizes:
        x = data(n, "f4")
        assert_array_equal(algorithms.compact(x, lambda v: v > 10).numpy(), x[x > 10])
        assert_array_equal(algorithms.compact(x, x < 0).numpy(), x[x < 0])


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (33, 70)])
def test_transposition(shape):
    a = data(shape[0] * shape[1], "f4").reshape(shape)
    assert_array_equal(algorithms.transpose(a).numpy(), a.T)


@pytest.mark.parametrize(
    "bad",
    [
        lambda x: algorithms.min(x[:0]),
        lambda x: algorithms.argmax(x[:0]),
        lambda x: algorithms.reduce(x, "mean"),
        lambda x: algorithms.reduce(x, np.subtract),
        lambda x: algorithms.scan(x, operator.truediv),
        lambda x: algorithms.reduce(x, "and", init=0.5),
        lambda x: algorithms.reduce(x, init=0.5, dtype="i8"),
        lambda x: algorithms.reduce(x.astype("u1"), "max", init=np.int64(-1)),
        lambda x: algorithms.reduce(x, init=[1, 2]),
        lambda x: algorithms.dot(x, x[1:]),
        lambda x: algorithms.scan(x, then, exclusive=True),
        lambda x: algorithms.histogram(x, 0),
        lambda x: algorithms.histogram(x, 3, (1, 0)),
        lambda x: algorithms.sort(x * 1j),
        lambda x: algorithms.sort(x, x[1:]),
        lambda x: algorithms.compact(x, x[1:]),
        lambda x: algorithms.transpose(x),
    ],
)
def test_bad_input(bad):
    with pytest.raises(js.Error):
        bad(np.arange(4))
