"""Histograms with given edges, with weights, into `out`, and in a graph."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitsycl as js
from jitsycl.algorithms import histogram, histogram_bin_edges
from tests.support.aspects import real

slow = pytest.mark.slow
EDGES = [-np.inf, -50.1, -0.3, 0, 0, 0.1, 7, 90.7]


@pytest.fixture
def x(device):
    return np.random.default_rng(0).normal(0, 40, 301 if device.backend == "sim" else 50_001).astype("f4")


def same(found, expected):
    assert_array_equal(found.numpy(), expected, strict=True)


def lacking(monkeypatch, aspect):
    has = js.Device.has
    monkeypatch.setattr(js.Device, "has", lambda device, name: name != aspect and has(device, name))


def test_uneven_edges(x):
    near = np.float32(EDGES)
    x = np.concatenate([x, near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf), near * np.nan])
    for edges in EDGES, [-1e300, 1e-300, 1e300], [0.1, 0.1 + 1e-12], [3.0], near:
        same(histogram(x, edges), np.histogram(x, edges)[0])
    same(histogram(x[:0], EDGES), np.zeros(7, "i8"))
    same(histogram(x, js.asarray(near)), np.histogram(x, near)[0])


@pytest.mark.parametrize(
    ("dtype", "edge_type"),
    [
        ("i8", "f4"),
        *(
            pytest.param(*pair, marks=slow)
            for pair in [("f4", "i8"), ("u8", "i8"), ("i8", "i8"), ("u8", "f4"), ("i4", "f4"), ("i1", "u1")]
        ),
    ],
)
def test_numbers_of_two_types_are_compared_as_numpy_does(dtype, edge_type):
    steps = -1025, -513, -512, -65, -64, -1, 0, 1, 128, 129, 1024, 1025
    numbers = sorted({s * 2**p + d for s in (-1, 1) for p in (0, 24, 53, 60, 63, 64) for d in steps})

    def held(kind):
        limits = np.finfo(kind) if kind == "f4" else np.iinfo(kind)
        return np.array([n for n in numbers if int(limits.min) <= n <= int(limits.max)], kind)

    x, edges = held(dtype), held(edge_type)
    for given in edges, js.asarray(edges):
        same(histogram(x, given), np.histogram(x, edges)[0])


@pytest.mark.parametrize(
    "dtype", ["f4", "i2", *(pytest.param(t, marks=slow) for t in ("c8", "i8", "u8", "u1", "u4", "?"))]
)
def test_weights(dtype, x):
    numbers = np.random.default_rng(1).uniform(0, 1.5, (2, x.size)) * (x > -30) * (x < 30)
    weights = (numbers[0] + 1j * numbers[1] if dtype == "c8" else numbers[0]).astype(dtype)
    weights = weights if dtype != "u1" else weights * (np.arange(x.size) < 200).astype(dtype)
    expected, edges = np.histogram(x, 9, (-60, 80), weights=weights)
    for found in histogram(x, 9, (-60, 80), weights=weights), histogram(x, edges, weights=weights):
        assert found.dtype == expected.dtype
        assert_allclose(found.numpy(), expected, rtol=1e-5)


@slow
@pytest.mark.parametrize("aspect", ["fp64", "atomic64"])
def test_a_long_sum_of_weights_stays_accurate_on_a_lesser_device(aspect, device, monkeypatch):
    lacking(monkeypatch, aspect)
    n = 5000 if device.backend == "sim" else 3_000_000
    found = histogram(js.zeros(n, "f4"), 2, (0, 1), weights=js.full(n, 0.1, "f4"))
    assert_allclose(found.numpy(), [n / 10, 0], rtol=3e-5)


def test_infinite_weights_stay_in_their_bins(x):
    weights = np.where(np.arange(x.size) == np.argmax(x > 0), np.inf, 1).astype("f4")
    assert histogram(x, 2, (-500, 500), weights=weights).tolist() == [(x < 0).sum(), np.inf]


def test_out_may_be_strided_or_overlap_the_input(x):
    a, out = js.asarray(x), js.full(18, -1, "i8")
    histogram(a, 9, (-60, 80), out=out[::-2])
    same(out[::-2], np.histogram(x, 9, (-60, 80))[0])
    assert out[::2].tolist() == [-1] * 9
    weights = js.ones_like(a)
    front = weights[:9]
    assert histogram(a, 9, (-60, 80), weights=weights, out=front) is front
    assert front.tolist() == out[::-2].tolist()


def test_bin_edges(x):
    same(histogram_bin_edges(x, 7), np.histogram_bin_edges(x, 7))
    same(histogram_bin_edges([1, 2], 3, (0, 1)), np.histogram_bin_edges([1, 2], 3, (0, 1)).astype(real()))
    same(histogram_bin_edges(x[:0], 2), np.histogram_bin_edges(x[:0], 2))
    same(histogram_bin_edges(x, [1, 2, 5]), np.array([1, 2, 5]))
    same(histogram_bin_edges(x, js.asarray([1, 2, 5])), np.array([1, 2, 5]))


def test_a_graph_replays_on_new_values_weights_and_edges(x):
    a, weights, edges = js.zeros_like(x), js.zeros_like(x), js.zeros(4, "f4")
    with js.Graph() as graph:
        even = histogram(a, 9, (-60, 80), weights=weights)
        fixed, moving = histogram(a, EDGES), histogram(a, edges)
    for shift in 1, 9:
        a[...], weights[...], edges[...] = x + shift, shift, [-30, 0, shift, 50]
        graph.replay()
        assert_array_equal(even.numpy(), np.histogram(x + shift, 9, (-60, 80))[0] * shift)
        same(fixed, np.histogram(x + shift, EDGES)[0])
        same(moving, np.histogram(x + shift, edges.numpy())[0])
    edges[1] = 99
    with pytest.raises(js.KernelError, match="must not fall"):
        graph.replay().wait()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (lambda: {"bins": [0, 2, 1]}, js.InvalidValueError, "must not fall"),
        (lambda: {"bins": js.asarray([0, np.nan, 1])}, js.InvalidValueError, "or be nan"),
        (lambda: {"bins": [[0, 1, 2]]}, js.InvalidValueError, "1-D"),
        (lambda: {"bins": [0, 1j, 2]}, js.InvalidTypeError, "real numbers"),
        (lambda: {"bins": 2.0}, js.InvalidTypeError, "number of bins"),
        (lambda: {"bins": 3, "range": (0, 1)}, js.InvalidValueError, r"shape \(3,\)"),
        (
            lambda: {"bins": [0, 1, 2], "weights": [1, 2]},
            js.InvalidValueError,
            "weights of the values' shape",
        ),
        (lambda: {"bins": [0, 1, 2], "weights": np.ones(3, "f4")}, js.InvalidTypeError, "dtype float32"),
    ],
)
def test_bad_input_writes_nothing(options, error, message):
    out = js.full(2, 99, "i8")
    with pytest.raises(error, match=message):
        histogram([0, 1, 2], out=out, **options())
    assert out.tolist() == [99, 99]
