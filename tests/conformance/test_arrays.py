"""Views and records inside kernels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from tests.support.aspects import real

LAYOUTS = {
    "C": lambda a: a[:12].reshape(4, 3),
    "transposed": lambda a: a[:12].reshape(3, 4).T,
    "padded": lambda a: a.reshape(6, 8)[1:5, 2:5],
    "reversed": lambda a: a.reshape(8, 6)[::-2, ::-2],
}


def views(item, a, out):
    i = item.get_id(0)
    out[i, 0] = a[i][1]
    out[i, 1] = a[i, :][-1] + a[:, 1][i] + a.T[2, i] + a[..., None][i, 0, 0]
    for row in a[i:]:
        out[i, 2] += row[0] * len(row)
    for x in a[i, ::-1][: i - 1]:
        out[i, 3] = out[i, 3] * 2 + x
    first, _, last = a[i]
    out[i, 4] = first - last + a[-9:i:2].size + a[i:-9:-1].shape[0]
    out[i, 5:7] = i
    out[i, 7:9] = i, 1
    out[i, 9:] = a[i]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_in_every_layout(layout):
    values = np.arange(48, dtype=real())
    out, expected = np.zeros((4, 12), real()), np.zeros((4, 12), real())
    js.kernel(views)[4](LAYOUTS[layout](js.asarray(values)), out)
    for i in range(4):
        views(js.Item([4], [i]), LAYOUTS[layout](values), expected)
    assert_array_equal(out, expected)


def test_local_memory_passed_or_declared_and_its_rows():
    @js.kernel
    def exchange(item, a, passed, out):
        r, c = item.get_local_id(0), item.get_local_id(1)
        declared = js.LocalAccessor((3, 2), a.dtype)
        passed[r][c] = declared.T[r, c] = a[item.get_global_id(0), c]
        js.group_barrier(item.get_group())
        out[item.get_global_id(0), c] = passed[1 - r, :][c] + 100 * sum(declared[c])

    a, out = np.arange(12, dtype="i4").reshape(4, 3), np.zeros((4, 3), "i4")
    exchange[js.NdRange((4, 3), (2, 3))](a, js.LocalAccessor((2, 3), "i4"), out)
    assert_array_equal(out, a[[1, 0, 3, 2]] + 100 * a.reshape(2, 2, 3).sum(1).repeat(2, 0))


@pytest.mark.parametrize("align", [False, True])
def test_structured_arrays(align):
    dtype = np.dtype(
        [("alive", "?"), ("mass", real()), ("at", "f4", (2,)), ("tag", [("id", "i2")])], align=align
    )

    @js.kernel
    def advance(item, bodies, copies):
        body = bodies[item.get_id(0)]
        body.mass *= 2
        body["at"][1] += body.at[0]
        body.alive = body.tag.id > 0
        copies[item.get_id(0)] = body

    bodies = np.array([(False, 1.5, (1, 2), (7,)), (True, 3, (5, 6), (-1,))], dtype)
    copies = np.zeros_like(bodies)
    advance[2](bodies, copies)
    assert_array_equal(bodies, np.array([(True, 3, (1, 3), (7,)), (False, 6, (5, 11), (-1,))], dtype))
    assert_array_equal(copies, bodies)


@pytest.mark.needs("fp16")
def test_float16_bool_and_zero_dimensional_arrays():
    @js.kernel
    def step(item, halves, mask, scale):
        i = item.get_id(0)
        if mask[i]:
            halves[i] = halves[i] * halves[i] + scale[()]
        mask[i] = not mask[i]

    halves, mask = np.array([1.001, 3, 300], "f2"), np.array([True, False, True])
    with np.errstate(over="ignore"):
        expected = np.where(mask, halves * halves + np.float16(0.5), halves)
    step[3](halves, mask, np.array(0.5, "f2"))
    assert_array_equal(halves, expected)
    assert mask.tolist() == [False, True, False]


def test_the_last_index_moves_fastest():
    @js.kernel
    def number(item, out):
        out[item.get_id(0), item.get_id(1), item.get_id(2)] = item.get_linear_id() + 1000 * item.get_range(2)

    for space in ((2, 3, 4), js.Range(2, 3, 4), js.NdRange((2, 3, 4), (1, 3, 2))):
        out = np.zeros((2, 3, 4), "i8")
        number[space](out)
        assert_array_equal(out, np.arange(24).reshape(2, 3, 4) + 4000)


@pytest.mark.needs("fp64")
@pytest.mark.parametrize("first", ["u1", "i2", "i4"])
def test_a_float_keeps_its_low_bits_at_any_offset_in_a_record(first):
    layout = np.dtype([("tag", first), ("x", "f8")])

    @js.kernel
    def through_private(item, n, out):
        i, own = item.get_id(0), js.PrivateArray(5, layout)
        for j in range(5):
            own[j] = (j, np.float64(n[i] + j))
        out[i] = (1, own[i % 5]["x"] + np.float64(n[i]))

    n, out = np.arange(3, 43, dtype="i4"), np.zeros(40, layout)
    through_private[40](n, out)
    assert_array_equal(out["x"], 2 * n + np.arange(40) % 5)
