"""The reductions of `js.algorithms` with `axis`, `keepdims` and `out`."""

import numpy as np
import pytest

import jitsycl as js
from tests.support import aspects

X = np.random.default_rng(0).integers(-9, 9, (3, 35, 2)).astype("i4")
slow = pytest.mark.slow


def assert_same(found, expected):
    assert isinstance(found, js.Array)
    dtype = aspects.real() if expected.dtype == "f8" else expected.dtype
    np.testing.assert_allclose(found.numpy(), np.asarray(expected, dtype), rtol=1e-5, strict=True)


@pytest.mark.parametrize("axis", [0, *(pytest.param(axis, marks=slow) for axis in (-2, None, (0, 2), ()))])
@pytest.mark.parametrize("name", ["sum", "min", "max", "argmin", "argmax", "mean", "norm"])
def test_axes(name, axis):
    if name.startswith("arg") and isinstance(axis, tuple):
        with pytest.raises(TypeError):
            getattr(js.algorithms, name)(X, axis=axis)
        return
    theirs = np.linalg.vector_norm if name == "norm" else getattr(np, name)
    for keepdims in {True, axis is None}:
        found = getattr(js.algorithms, name)(js.asarray(X)[::-1], axis=axis, keepdims=keepdims)
        assert_same(found, theirs(X[::-1], axis=axis, keepdims=keepdims))


@slow
@pytest.mark.parametrize("order", [0, 1, 3, -1, np.inf, -np.inf])
def test_other_norms(order):
    x = (X[0] + 1j * X[1] + 0.5).astype("c8")
    assert_same(js.algorithms.norm(x, order, axis=1), np.linalg.vector_norm(x, ord=order, axis=1))


def test_without_the_keywords_the_result_is_a_number():
    x = np.float32([[3, 0], [0, 4]])
    results = js.algorithms.mean(x), js.algorithms.norm(x)
    assert results == (1.75, 5) and {type(result) for result in results} == {np.float32}


def test_a_function_meets_the_elements_in_their_order():
    def last_odd(a, b):
        return b if b % 2 else a

    found = js.algorithms.reduce(X, last_odd, 101, axis=(2, 0), keepdims=True)
    expected = [[101, *(n for n in X[:, column].flat if n % 2)][-1] for column in range(35)]
    assert_same(found, np.int32(expected).reshape(1, 35, 1))


def test_init_and_empty_axes():
    assert js.algorithms.reduce([[1, 2], [3, 4]], "add", 0.5, axis=0).tolist() == [4.5, 6.5]
    assert js.algorithms.reduce(js.zeros((0, 2), "i4"), "max", 7, axis=0).tolist() == [7, 7]
    assert js.algorithms.sum(js.zeros((0, 2), "i4"), axis=0).tolist() == [0, 0]
    assert js.algorithms.reduce(js.zeros((0, 2), "i4"), max, axis=1).shape == (0,)


def test_dot_widens_as_it_does_without_an_axis():
    x = np.full((2, 3), 100, "i1")
    assert_same(js.algorithms.dot(x, x, axis=0), np.full(3, 20000))


def test_out_may_overlap_and_a_graph_replays_on_new_contents():
    x, total = js.zeros((3, 4), "f4"), js.zeros((), "f4")
    with js.Graph() as graph:
        assert js.algorithms.norm(x, out=total) is total
        js.algorithms.sum(x, axis=0, out=x[1, ::-1])
        largest = js.algorithms.reduce(x, lambda a, b: max(a, b), axis=1)
    for shift in 0, 5:
        x[...] = host = np.arange(12, dtype="f4").reshape(3, 4) + shift
        graph.replay()
        assert_same(total, np.linalg.norm(host))
        host[1, ::-1] = host.sum(0)
        assert_same(x, host)
        assert_same(largest, host.max(1))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("sum(x, axis=2, out=out)", js.InvalidValueError),
        ("sum(x, axis=(0, -2), out=out)", js.InvalidValueError),
        ("sum(x, axis=0.0, out=out)", js.InvalidTypeError),
        ("sum(x, axis=1, out=out)", js.InvalidValueError),
        ("sum(x, axis=0, out=out.numpy())", js.InvalidTypeError),
        ("argmax(x, axis=0, out=out)", js.InvalidTypeError),
        ("min(x[:0], axis=0, out=out)", js.InvalidValueError),
        ("max(x * 1j, axis=0, out=out)", js.InvalidTypeError),
        ("mean(x, axis=0, keepdims=True, out=out)", js.InvalidValueError),
        ("norm(x, 'fro', axis=0, out=out)", js.InvalidValueError),
        ("dot(x, x.T, axis=0, out=out)", js.InvalidValueError),
        ("reduce(x, lambda a, b: a + b, axis=1, out=out)", js.InvalidValueError),
    ],
)
def test_bad_input_writes_nothing(text, error):
    x, out = js.ones((2, 3), "f4"), js.zeros(3, "f4")
    with pytest.raises(error):
        eval(f"js.algorithms.{text}", {"js": js, "x": x, "out": out})
    assert out.tolist() == [0, 0, 0]
