"""Expressions over views of any length inside a kernel: overlap, extents and refusals."""

import math

import numpy as np
import pytest

import jitsycl as js
from tests.support.aspects import real
from tests.support.kernels import agree
from tests.support.rows import ROWS, integers


@js.kernel
def nearest(item, x, centres, labels, scaled):
    i = item.get_id(0)
    labels[i] = min((k for k in range(len(centres))), key=lambda k: np.sum((x[i] - centres[k]) ** 2))
    scaled[i] = (x[i] - x[i].mean()) * np.arange(x.shape[1])
    scaled[i] += centres.sum(axis=0)


def test_views_of_any_length_share_one_variant(device):
    rng, before = np.random.default_rng(0), None
    for length in (5, 1, 17, 70):
        x, centres = rng.normal(size=(2, 4, length)).astype(real())
        nearest[4](x, centres[:3], labels := np.zeros(4, "i4"), scaled := np.zeros_like(x))
        assert labels.tolist() == ((x[:, None] - centres[:3]) ** 2).sum(2).argmin(1).tolist()
        wanted = (x - x.mean(1, keepdims=True)) * np.arange(length) + centres[:3].sum(0)
        np.testing.assert_allclose(scaled, wanted, rtol=1e-4, atol=1e-4)
        before = before or nearest.compiled[-1].image
        assert any(compiled.image.digest == before.digest for compiled in nearest.compiled)


@pytest.mark.parametrize("length", [3, 40])
@pytest.mark.slow
def test_overlapping_views_of_any_length(length):
    def shifts(item, a, b, m):
        a[1:] += a[:-1]
        b[:-1] = b[1:] * b[:-1]
        m[:, 0] = m[:, 1] + m[:, 0]
        m[1] -= m[0, 0] * m[2]
        m -= m[0]

    arrays = np.arange(length), np.arange(length), np.arange(3 * length).reshape(length, 3)
    wanted = [array.copy() for array in arrays]
    shifts(None, *wanted)
    js.kernel(shifts)[1](*arrays)
    assert all(map(np.array_equal, arrays, wanted))


def test_arrays_that_may_have_been_swapped_need_not_be_as_long():
    def swap(item, a, b, rounds, out):
        for _ in range(rounds):
            a, b = b, a
        out[0] = np.sum(a * b)

    js.kernel(swap)[1](np.arange(6), np.full(1, 10), 2, out := np.zeros(1, "i8"))
    assert out[0] == 150
    with pytest.raises(js.KernelError, match="broadcast"):
        js.kernel(swap)[1](np.arange(6), np.arange(9), 1, out)


def test_a_list_comprehension_is_worked_out_ahead_of_later_calls():
    def bump(a):
        a[0] += 100
        return 0

    agree([lambda a: sum([a[k] for k in range(3)], bump(a))], *integers((3,)))


def test_a_copy_that_does_not_fit_may_be_in_a_branch_that_is_not_taken():
    def kernel(item, a):
        short, long = js.PrivateArray(2, "i4", True), js.PrivateArray(3, "i4", True)
        if a[0]:
            short[:] = long
        a[0] = short[0] + 7

    js.kernel(kernel)[1](a := np.zeros(1, "i4"))
    assert a[0] == 7


def test_arguments_that_overlap_each_other():
    def add(item, target, source):
        target += source

    whole = js.arange(30)
    js.kernel(add)[1](whole[1:], whole[:-1])
    assert whole.numpy().tolist() == [0, *range(1, 58, 2)]


def test_an_overlap_that_needs_a_temporary_is_right_or_refused(device):
    def smooth(item, u):
        u[1:-1] = u[:-2] + u[2:]

    u = np.arange(10)
    if device.backend == "sim":
        js.kernel(smooth)[1](u)
        assert u.tolist() == [0, *range(2, 18, 2), 9]
    else:
        with pytest.raises(js.KernelError, match="overlap in a way that needs a temporary"):
            js.kernel(smooth)[1](u)
        assert u.tolist() == list(range(10))


def test_windows_have_the_length_of_their_span(device):
    def median_filter(item, a, out):
        i = item.get_id(0) + 1
        out[i] = np.median(a[i - 1 : i + 2])

    a = np.array([5, 1, 4, 2, 8], real())
    js.kernel(median_filter)[3](a, out := np.zeros_like(a))
    assert out.tolist() == [0, 4, 2, 4, 0]
    if device.backend != "sim":  # which keeps arrays of any shape
        with pytest.raises(js.KernelError, match=r"compiled for the shape \(3,\), and has \(2,\)"):
            js.kernel(median_filter)[4](a, out)


def test_a_record_is_copied():
    def swap(item, a):
        first = a[0].copy()
        a[0] = a[1]
        first["x"] += 10
        a[1] = first
        a[0].x *= a[1].n

    a = np.array([([1, 2], 3), ([4, 5], 6)], [("x", "i4", 2), ("n", "i4")])
    js.kernel(swap)[1](a)
    assert a["x"].tolist() == [[12, 15], [11, 12]] and a["n"].tolist() == [6, 3]


def test_only_the_extents_that_a_value_needs_are_compiled_in():
    @js.kernel
    def normalize(item, p):
        d = p[item.get_id(0)] * 2
        p[item.get_id(0)] = d / d.sum()

    digests = []
    for shape in (2, 6), (5, 6), (2, 7), (9, 6):
        normalize[shape[0]](p := js.ones(shape, "f4"))
        np.testing.assert_allclose(p.numpy(), 1 / shape[1], rtol=1e-6)
        digests.append(js.cache_info().compiles)
    assert np.diff(digests).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda a, n: np.zeros(3) + np.zeros(4), r"broadcast together with shapes \(3,\) \(4,\)"),
        (lambda a, n: a + np.zeros(4), r"shapes \(3,\) \(4,\)"),
        (lambda a, n: np.eye(2) @ a, "do not fit in a matrix product"),
        (lambda a, n: np.cross(a, np.ones(2)), "3 components"),
        (lambda a, n: np.zeros(n), "shape is not known while compiling"),
        (lambda a, n: a[:n] * 2, "shape is not known while compiling"),
        (lambda a, n: np.zeros((40, 40)), "1,024 elements"),
        (lambda a, n: np.array([a, a[:2]]), "rows must have one shape"),
        (lambda a, n: np.array([x for x in a if x]), "length is not known"),
        (lambda a, n: np.zeros(6).reshape(4, -1), "cannot reshape"),
        (lambda a, n: a.sum(axis=1), "axis 1 is out of bounds"),
        (lambda a, n: 1 if a > 0 else 2, r"a\.any\(\)"),
        (lambda a, n: math.sqrt(a * a), "needs real numbers"),
        (lambda a, n: np.add(np.arange(3), a, out=np.arange(3)), "cannot update an array of int64"),
        (lambda a, n: np.linalg.inv(np.ones((2, 3))), "square"),
        (lambda a, n: np.sum(x for x in a), "generator only to"),
        (lambda a, n: a[a > 0], "index"),
    ],
)
def test_what_is_refused(function, words):
    def kernel(item, a, n):
        function(a, n)

    with pytest.raises(js.CompileError, match=words):
        js.kernel(kernel)[1](np.ones(3, "f4"), 2)


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda a, b: np.sum(a * b), r"broadcast together with shapes \(5,\) \(6,\)"),
        (lambda a, b: a @ b, "(do not fit|mismatch)"),
        (lambda a, b: np.add(a, 1, out=b), "cannot assign 5 values to 6 elements"),
        (lambda a, b: a[len(b) :].max(), "(empty|zero-size)"),
    ],
)
def test_shapes_that_only_the_kernel_can_test(function, words):
    def kernel(item, a, b):
        function(a, b)

    with pytest.raises(js.KernelError, match=words):
        js.kernel(kernel)[1](np.ones(5, "f4"), b := np.ones(6, "f4"))
    assert b.tolist() == [1] * 6


def test_a_call_cannot_change_what_an_expression_has_yet_to_read():
    def clear(a):
        a[0] = 0
        return 1

    def kernel(item, a, out):
        out[0] = np.sum(a * 2 + clear(a))

    with pytest.raises(js.CompileError, match="may change an array"):
        js.kernel(kernel)[1](np.ones(9), np.ones(1))


def test_atomics_take_a_row():
    def deposit(item, v, totals, highest):
        i = item.get_id(0)
        js.AtomicRef(totals, i % 2).fetch_add(v[i] * 2)
        js.AtomicRef(highest, ...).fetch_max(v[i])

    (v,) = integers((3,))
    js.kernel(deposit)[ROWS](v, totals := np.zeros((2, 3), "i4"), highest := np.zeros(3, "i4"))
    assert np.array_equal(totals, [2 * v[::2].sum(0), 2 * v[1::2].sum(0)]) and np.array_equal(
        highest, v.max(0)
    )


def test_group_operations_take_a_small_array():
    def combine(item, v, out):
        i, group = item.get_global_id(0), item.get_group()
        out[0, i] = js.reduce_over_group(group, v[i] * 2)
        out[1, i] = js.exclusive_scan_over_group(group, v[i], "max", init=0)
        out[2, i] = js.inclusive_scan_over_group(group, v[i], lambda a, b: b if b[0] > a[0] else a)
        out[3, i] = js.group_broadcast(group, v[i] + 1, 2)

    v = np.random.default_rng(0).permutation(16).reshape(8, 2).astype("i4")
    js.kernel(combine)[js.NdRange(8, 8)](v, out := np.zeros((4, 8, 2), "i4"))
    assert np.array_equal(out[0], [2 * v.sum(0)] * 8) and np.array_equal(out[3], [v[2] + 1] * 8)
    assert np.array_equal(out[1], [[0, 0], *np.maximum.accumulate(v)[:-1]])
    assert np.array_equal(out[2], [v[v[: i + 1, 0].argmax()] for i in range(8)])


def test_the_id_as_a_tuple():
    def place(item, out):
        y, x = item.get_id()
        out[item.get_id()] = np.array(item.get_range()) @ (y, x)

    js.kernel(place)[2, 3](out := np.zeros((2, 3), "i4"))
    assert out.tolist() == [[0, 3, 6], [2, 5, 8]]
