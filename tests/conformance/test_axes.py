"""Scans and sorts along an axis, into `out`, and in a graph."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from jitsycl import algorithms

slow = pytest.mark.slow


def data(shape, dtype="i4", seed=0):
    return np.random.default_rng(seed).integers(-20, 20, shape).astype(dtype)


def same(found, expected):
    assert_array_equal(found.numpy(), expected, strict=True)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_scans(axis):
    for shape in (3, 5, 4), (2, 0, 3), (1, 1, 1):
        x = data(shape, "i8")
        a, sums = js.asarray(x), x.cumsum(axis)
        before = sums - x.reshape(sums.shape)
        same(algorithms.scan(a, axis=axis), sums)
        same(algorithms.scan(a, axis=axis, exclusive=True), before)
        same(algorithms.scan(a, axis=axis, init=7), sums + 7)
        same(algorithms.scan(a, axis=axis, init=7, exclusive=True), before + 7)


def test_scans_into_out():
    x = data((6, 6), "i8")
    a = js.asarray(x)
    assert algorithms.scan(a, axis=1, out=a) is a
    same(a, x.cumsum(1))
    a[...] = x
    algorithms.scan(a, axis=0, exclusive=True, out=a.T)
    same(a.T, x.cumsum(0) - x)
    line = js.asarray(x.ravel())
    algorithms.scan(line[:-1], out=line[1:])
    same(line[1:], x.cumsum()[:-1])


@pytest.mark.parametrize("axis", [None, 0, -2, 2])
def test_short_lines_sort_stably(axis):
    for shape in (3, 5, 2), (2, 0, 3):
        x = data(shape, "f4") // 8
        x.flat[: min(x.size, 5)] = [np.nan, 0.0, -0.0, -np.inf, -np.nan]
        same(algorithms.argsort(js.asarray(x)[::-1], axis=axis), np.argsort(x[::-1], axis, kind="stable"))
        same(algorithms.sort(x, axis=axis), np.sort(x, axis))


@pytest.mark.parametrize("dtype", ["i1", *(pytest.param(t, marks=slow) for t in ("?", "i2", "f4", "u8"))])
def test_long_lines_sort_stably(dtype, device):
    for shape in [(131, 2)] if device.backend == "sim" else [(131, 37), (40_003, 3)]:
        x = data(shape, dtype)
        order = np.argsort(x, 0, kind="stable")
        same(algorithms.argsort(x, axis=0), order)
        keys, values = algorithms.sort(x, np.indices(shape)[0], axis=0)
        same(keys, np.sort(x, 0))
        same(values, order)


def test_rows_as_values():
    keys, rows = data((4, 3), "f4"), data((4, 3, 2, 5), seed=1)
    flat = rows.reshape(12, 2, 5)
    for given in rows, flat:
        same(algorithms.sort(keys, given)[1], flat[np.argsort(keys, None, kind="stable")])
    order = np.argsort(keys, 0, kind="stable")[..., None, None]
    same(algorithms.sort(keys, rows, axis=0)[1], np.take_along_axis(rows, order, 0))
    assert algorithms.sort(keys, rows[:, :, :0], axis=1)[1].shape == (4, 3, 0, 5)


def test_values_of_the_keys_size_are_flattened_unless_there_is_an_axis():
    keys, values = np.float32([3, 1, 2, 0]), np.int32([[0], [1], [2], [3]])
    assert algorithms.sort(keys, values.reshape(2, 2))[1].tolist() == [3, 1, 2, 0]
    assert algorithms.sort(keys, values)[1].tolist() == [3, 1, 2, 0]
    assert algorithms.sort(keys, values, axis=0)[1].tolist() == [[3], [1], [2], [0]]


def test_sorts_into_out():
    x = data((9, 3), "i8")
    table = js.asarray(x)
    pair = table[:, 0], table[:, 1:]
    found = algorithms.sort(*pair, out=pair)
    assert found[0] is pair[0] and found[1] is pair[1]
    same(table, x[np.argsort(x[:, 0], kind="stable")])
    table[...] = x
    assert algorithms.argsort(table, axis=1, out=table) is table
    same(table, np.argsort(x, 1, kind="stable"))


def test_a_square_is_transposed_into_itself():
    a = js.asarray(x := data((35, 35), "f4"))
    assert algorithms.transpose(a, out=a) is a
    same(a, x.T)


def test_a_graph_replays_them_on_new_contents():
    a, rows, sums = js.zeros((2, 131), "i1"), js.asarray(r := data((2, 131, 2))), js.empty((2, 131), "i8")
    with js.Graph() as graph:
        algorithms.scan(a, axis=1, exclusive=True, out=sums)
        started = algorithms.scan(a, axis=0, init=3)
        order = algorithms.argsort(a, axis=0)
        keys, moved = algorithms.sort(a, rows, axis=1)
    for seed in 1, 2:
        a[...] = x = data(a.shape, "i1", seed)
        graph.replay()
        same(sums, x.cumsum(1) - x)
        same(started, x.cumsum(0) + 3)
        same(order, np.argsort(x, 0, kind="stable"))
        same(keys, np.sort(x, 1))
        same(moved, np.take_along_axis(r, np.argsort(x, 1, kind="stable")[..., None], 1))


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (lambda x, out: algorithms.scan(x, out=out), js.InvalidValueError, r"shape \(6,\)"),
        (lambda x, out: algorithms.scan(x, axis=0, dtype="i4", out=out), js.InvalidTypeError, "dtype int32"),
        (lambda x, out: algorithms.scan(x, axis=2, out=out), js.InvalidValueError, "no axis 2"),
        (lambda x, out: algorithms.scan(x, axis=(0, 1), out=out), js.InvalidTypeError, "as axis"),
        (lambda x, out: algorithms.sort(x, axis=0, out=x), js.InvalidTypeError, "device array"),
        (lambda x, out: algorithms.sort(x, x, axis=0, out=out), js.InvalidTypeError, "a pair"),
        (lambda x, out: algorithms.sort(x, x, axis=0, out=(out, out)), js.InvalidValueError, "share"),
        (
            lambda x, out: algorithms.sort(x, x > 0, axis=0, out=(out, out.copy())),
            js.InvalidTypeError,
            "bool",
        ),
        (lambda x, out: algorithms.sort(x, x.T, axis=0, out=(out, None)), js.InvalidValueError, "or a row"),
        (lambda x, out: algorithms.argsort(x, axis=-3, out=out), js.InvalidValueError, "no axis -3"),
        (lambda x, out: algorithms.transpose(x, out=out), js.InvalidValueError, r"shape \(3, 2\)"),
    ],
)
def test_bad_input_writes_nothing(bad, error, message):
    out = js.full((2, 3), 99, "i8")
    with pytest.raises(error, match=message):
        bad(data((2, 3), "i8"), out)
    assert (out.numpy() == 99).all()
