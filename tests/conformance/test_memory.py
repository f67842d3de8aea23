"""Arrays on the host side, copies and fills."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import jitsycl as js
from jitsycl.runtime.scheduling.stream import Stream
from tests.support.aspects import real

KINDS = ["device", "shared", "host"]


def make(values, where):
    return values.copy() if where == "numpy" else js.asarray(values, usm=where)


@pytest.mark.parametrize("usm", KINDS)
def test_creation(usm, device):
    made = [
        js.zeros((2, 3), "i2", usm=usm),
        js.ones(3, "c16", usm=usm),
        js.full(2, 2.5, usm=usm),
        js.arange(1, 9, 3, usm=usm),
    ]
    for array, expected in zip(
        made,
        [np.zeros((2, 3), "i2"), np.ones(3, "c16"), np.full(2, 2.5, real()), np.arange(1, 9, 3)],
        strict=True,
    ):
        assert_array_equal(np.asarray(array), expected, strict=True)
        assert (array.strides, *js.pointer_attributes(array)[:2]) == (expected.strides, usm, device)
    assert js.empty((0, 3), usm=usm).numpy().shape == (0, 3)
    assert js.pointer_attributes(np.zeros(1)).kind == "unknown"


def test_views_follow_numpy():
    values = np.arange(24, dtype="i4").reshape(2, 3, 4)
    array = js.asarray(values)
    for view in (
        lambda a: a[1, ::-1, 1:3],
        lambda a: a.T[2],
        lambda a: a.reshape(6, -1)[..., None],
        lambda a: a.view("u2")[1:],
        lambda a: a[1, 2, -1],
    ):
        assert_array_equal(view(array).numpy(), view(values), strict=True)
    array[0, :, 1] = [7, 8, 9]
    array[1] = -1
    assert (array[0, 2, 1] == 9, array.numpy()[1].max()) == (True, -1)
    for bad, kind in (
        (lambda: array[2], IndexError),
        (lambda: array[0.5], TypeError),
        (lambda: array.T.reshape(-1), ValueError),
    ):
        with pytest.raises(js.Error) as caught:
            bad()
        assert isinstance(caught.value, kind)


def test_the_host_views_only_memory_that_it_can_read():
    shared = js.zeros(3, "i4", usm="shared")
    view = shared.host_view()
    view[1] = 5
    assert shared.tolist() == [0, 5, 0]
    js.free(shared)
    js.full(3, 9, "i4", usm="shared").numpy()
    assert view.tolist() == [0, 5, 0]
    with pytest.raises(ValueError, match="cannot read device memory"):
        js.zeros(3).host_view()


@st.composite
def boxes(draw):
    """A shape, and two ways to cut a box of that shape out of a larger array."""
    shape = draw(st.lists(st.integers(0, 5), min_size=1, max_size=3))

    def cut():
        steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
        starts = [draw(st.integers(0, 2)) for _ in shape]
        order = draw(st.permutations(range(len(shape))))
        index = tuple(
            slice(start, start + size * abs(step))
            for start, size, step in zip(starts, shape, steps, strict=True)
        )
        return lambda a: a.transpose(order)[index][tuple(slice(None, None, step) for step in steps)]

    return len(shape), cut(), cut()


@pytest.mark.parametrize(
    ("to", "origin"), list(itertools.product(["device", "host", "numpy"], ["device", "shared", "numpy"]))
)
def test_box_copies_match_numpy(to, origin):
    @settings(max_examples=25, deadline=None, derandomize=True, database=None)
    @given(boxes(), st.sampled_from(["u1", "f4", "c16"]), st.booleans())
    def check(box, dtype, blocking):
        ndim, to_box, from_box = box
        values = np.arange(12**ndim).reshape((12,) * ndim).astype(dtype)
        expected = values[::-1] * 3
        destination, source = make(expected, to), make(values, origin)
        if blocking:
            js.memcpy(to_box(destination), from_box(source))
        else:
            js.memcpy_async(to_box(destination), from_box(source)).wait()
        to_box(expected)[...] = from_box(values)
        assert_array_equal(np.asarray(destination), expected)

    check()


def test_overlapping_copies_read_first():
    a = js.arange(1000)
    js.memcpy(a[1:], a[:-1])
    js.memcpy(a, a[::-1])
    assert a.tolist() == [*range(998, -1, -1), 0]


@pytest.mark.parametrize("where", ["device", "numpy"])
def test_fills_and_memsets_leave_the_surroundings(where):
    expected = np.full((3, 5, 8), 1, "u4")
    array = make(expected, where)
    for box, action, value in (
        (np.s_[:], lambda a: js.memset(a, 0xAB), 0xABABABAB),
        (np.s_[1], lambda a: js.memset(a, 0x1234, width=2), 0x12341234),
        (np.s_[:2, 1:4, 2:7], lambda a: js.memset_async(a, -2, width=4).wait(), 0xFFFFFFFE),
        (np.s_[2, :, ::3], lambda a: js.fill(a, 77), 77),
        (np.s_[0, 0, 1:2], lambda a: js.fill_async(a, 5).wait(), 5),
    ):
        action(array[box])
        expected[box] = value
        assert_array_equal(np.asarray(array), expected)


def test_byte_arrays_and_pitched_rows():
    raw, values = js.malloc(24), np.arange(6, dtype="f4").reshape(2, 3)
    js.memcpy(raw, values)
    assert_array_equal(raw.view("f4").numpy(), values.ravel())
    js.memset(raw, 0x01020304, width=4)
    assert raw.tolist() == [4, 3, 2, 1] * 6
    assert (js.malloc_host(3).usm, js.malloc_shared(3).usm) == ("host", "shared")
    pitched = js.malloc_pitched((2, 3, 9), "f4")
    assert (pitched.shape, pitched.strides) == ((2, 3, 9), (192, 64, 4))
    js.memcpy(pitched, np.arange(54, dtype="f4").reshape(2, 3, 9))
    assert pitched.numpy().ravel().tolist() == list(range(54))


def test_a_strided_copy_takes_a_few_submissions_however_many_rows(monkeypatch):
    submissions, submit = [], Stream.submit
    monkeypatch.setattr(
        Stream, "submit", lambda *args, **named: submissions.append(1) or submit(*args, **named)
    )
    big, host = js.empty((3000, 64), "u1"), np.ones((3000, 8), "u1")
    for destination, source in (
        (big[:, :3], host[:, :3]),
        (big[:, 9:12], big[:, :3]),
        (host[:, 4:7], big[:, 9:12]),
    ):
        submissions.clear()
        js.memcpy(destination, source)
        assert 1 <= len(submissions) <= 3


@pytest.mark.parametrize(
    "bad",
    [
        lambda a: js.memcpy(a, np.zeros(5, "f4")),
        lambda a: js.memcpy(a, np.zeros(4, "i4")),
        lambda a: js.memcpy(np.broadcast_to(np.float32(0), 4), a),
        lambda a: js.memcpy([0] * 4, a),
        lambda a: js.memcpy(a, js.zeros(4, "f4", queue=js.Queue(context=js.Context()))),
        lambda a: js.memset(a, 256),
        lambda a: js.memset(a, 1, width=3),
        lambda a: js.memset(a.view("u1")[:3], 1, width=2),
        lambda a: js.fill(a, [1, 2]),
        lambda a: js.fill(a.view("i1"), 1000),
        lambda a: js.zeros(-1),
        lambda a: js.zeros(1, usm="managed"),
        lambda a: js.zeros(1, object),
        lambda a: js.malloc_pitched(4, "f4"),
        lambda a: js.prefetch(a),
        lambda a: js.free(np.zeros(1)),
    ],
)
def test_bad_calls_raise_and_change_nothing(bad):
    a = js.full(4, 7, "f4")
    with pytest.raises(js.Error):
        bad(a)
    assert a.tolist() == [7] * 4


def test_hints_keep_the_data():
    a = js.arange(5000, usm="shared")
    js.advise(a, 0, after=js.prefetch(a[10:])).wait()
    assert a.tolist() == list(range(5000))


def test_freed_memory_cannot_be_used_through_any_view():
    a = js.zeros(8, "f4")
    view, touch = a[2:], js.kernel(lambda item, a: a.fill(1))
    bound = touch[1].bind(view)
    js.free_async(a, after=bound()).wait()
    for use in (
        a.numpy,
        view.numpy,
        bound,
        lambda: touch[1](view),
        lambda: js.fill(view, 1),
        lambda: js.free(a),
        lambda: view[1:],
    ):
        with pytest.raises(js.Error, match="freed"):
            use()


def test_asarray_moves_between_contexts_and_copies_only_when_it_must():
    a, elsewhere = js.arange(4), js.Queue(context=js.Context())
    moved = js.asarray(a, queue=elsewhere)
    assert js.asarray(a) is a
    assert (moved.context, moved.tolist()) == (elsewhere.context, [0, 1, 2, 3])
    assert js.asarray(a, "f4").dtype == "f4"


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_a_long_fill_covers_its_view_and_no_more(dtype):
    a, expected = js.zeros(900_001, dtype), np.zeros(900_001, dtype)
    js.fill(a[3:-2], 1234)
    expected[3:-2] = 1234
    assert_array_equal(a.numpy(), expected)
