"""In-place operators and assignment on an `Array`."""

import gc
import operator
import time
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitsycl as js
from jitsycl.fusion import trace, writing
from jitsycl.runtime.transfers import strided

ARITHMETIC = "iadd isub imul ifloordiv imod ipow".split()
BITWISE = "iand ior ixor ilshift irshift".split()


def data(shape, dtype, low=1, high=6):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


def check(name, host, operand, on_device=False):
    array = js.asarray(host)
    assert getattr(operator, name)(array, js.asarray(operand) if on_device else operand) is array
    expected = getattr(operator, name)(host.copy(), operand)
    assert array.dtype == expected.dtype
    if host.dtype.kind in "fc":
        assert_allclose(array.numpy(), expected, rtol=1e-5)
    else:
        assert_array_equal(array.numpy(), expected)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, "i2") for name in ARITHMETIC + BITWISE), *((name, "f4") for name in [*ARITHMETIC, "itruediv"])],
)
def test_each_operator_updates_the_device_array(name, dtype):
    check(name, data((4, 3), dtype, -50, 50), data(3, dtype), on_device=True)


@pytest.mark.parametrize(
    ("name", "dtype", "operand"),
    [
        ("iadd", "u1", 255),
        ("iadd", "?", True),
        ("imul", "c8", 1 + 2j),
        ("imul", "f4", np.float64(0.1)),
        ("itruediv", "f4", np.int64(7)),
        ("iadd", "f4", [0.5, 1.5, 2.5]),
        ("isub", "f4", np.arange(4.0).reshape(4, 1)),
        ("ifloordiv", "i1", np.int64([300, -300, 2])),  # in int64, and not in int8
        ("ipow", "f4", 0.5),
        ("ipow", "f4", -1),
    ],
)
def test_host_operands(name, dtype, operand):
    check(name, data((4, 3), dtype), operand)


def test_normalizing_and_squaring():
    a = alias = js.asarray(np.float32([1, 3, 4]))
    a /= js.algorithms.sum(a)
    a **= 2
    assert a is alias and a.tolist() == [1 / 64, 9 / 64, 1 / 4]


@pytest.mark.parametrize(
    "statement",
    [
        "a[1:] += a[:-1]",
        "a += a.T",
        "a *= a",
        "a -= a[0]",
        "a += a[1, 1]",
        "a[::-1, ::2] *= a[:, 1:3]",
        "a[2, 3] += 5",
        "a[:0] += 1",
        "a @= a",
        "a[0] @= a.T",
        "a[1:] = a[2]",
        "a[:] = a[:, :1].T",
        "a[0] = a[None, None, 1]",
        "b = a.reshape(2, 2, 2, 2); b += b.T",
        "b = a.reshape(2, 2, 2, 2); b @= b[1]",
        "b = a.view('u2'); b[:, :4] = a",
    ],
)
def test_views_and_overlap_give_numpys_result(statement):
    host = data((4, 4), "i4", 1, 50)
    array = js.asarray(host)
    for a in host, array:
        exec(statement, {"a": a})
    assert_array_equal(array.numpy(), host)


def test_an_element_acts_as_a_number():
    d = js.arange(3)
    total = d[1]
    total += np.float64(0.5)
    d[0] += 7
    d[2, ...] *= d[0]
    assert total == 1.5 and d.numpy().tolist() == [7, 1, 14]


def test_a_host_view_sees_the_update_at_once():
    a = js.zeros(1000, "i4", usm="shared")
    view = a.host_view()
    a[1:] += 1
    assert view.sum() == 999


def test_a_field_of_a_packed_record():
    host = np.zeros(5, [("tag", "u1"), ("x", "f4")])
    array = js.asarray(host)
    array["x"] += js.arange(5)
    assert array.tolist() == [(0, x) for x in range(5)]


def test_more_elements_than_a_range_has_items(monkeypatch):
    monkeypatch.setattr(writing, "INDEX_LIMIT", 8)
    monkeypatch.setattr(trace, "_plans", {})
    check("iadd", data((7, 3), "i2"), data(3, "i2"), on_device=True)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("a /= 2", TypeError),
        ("a += 0.5", TypeError),
        ("a += js.ones(3, 'f4')", TypeError),
        ("a += 'text'", TypeError),
        ("a += None", TypeError),
        ("a += 300", OverflowError),
        ("a **= -1", ValueError),
        ("a += js.ones((1, 3), 'i1')", ValueError),
        ("a += [1, 2]", ValueError),
        ("a @= a", ValueError),
        ("a @= 2", ValueError),
        ("a @= np.ones((2, 3, 3), 'i1')", ValueError),
        ("a[:] = js.ones(2, 'i1')", ValueError),
        ("a[:] = js.ones(3, 'c8')", TypeError),
    ],
)
def test_refusals_leave_the_array_alone(statement, error):
    a = js.ones(3, "i1")
    with pytest.raises(error) as caught:
        exec(statement, {"a": a, "js": js, "np": np})
    assert isinstance(caught.value, js.Error) and a.tolist() == [1, 1, 1]


def test_numpy_still_works_on_the_host_and_refuses_out():
    a, host = js.ones(3, "f4"), np.ones(3, "f4")
    host += a
    assert [type(x) for x in (host, host + a, a * host, np.sin(a), a < 2)] == [np.ndarray] * 5
    assert np.sum(a) == 3 and np.mean(a) == 1
    with pytest.raises(TypeError):
        np.add(a, a, out=a)
    with pytest.raises(TypeError):
        np.add.at(a, [0], 1)


def test_updates_are_recorded_in_a_graph():
    a = js.asarray(np.int32([1, 2, 3]))
    with js.Graph() as graph:
        a[1:] += a[:-1]
        a *= 2
        with pytest.raises(js.InvalidTypeError, match="Graph"):
            a += np.int32([1, 2, 3])
    assert a.tolist() == [1, 2, 3]
    graph.replay()
    graph.replay()
    assert a.tolist() == [4, 16, 32]


@pytest.mark.parametrize("dtype", ["i8", "f4", "?"])
def test_assignment_broadcasts_and_converts_a_device_array(dtype):
    d, expected = js.zeros((4, 3), dtype), np.zeros((4, 3), dtype)
    d[1:], expected[1:] = js.arange(3), np.arange(3)
    assert_array_equal(d.numpy(), expected)


def test_assignment_of_raw_bytes():
    a = js.zeros(2, "f4")
    a[:] = js.asarray(np.float32([1, 2]).view("u1"))
    assert a.tolist() == [1, 2]


def test_faces_are_assigned_in_order_at_every_step():
    def step(v):
        v[0], v[:, -1] = v[1], v[:, -2]
        v[:, :, 0] = v[:, :, 1]
        v[:, 1:] = v[:, :-1]
        v[:, :, ::2] = v[::-1, :, 1::2]
        v[2] = v[2].T
        v[1] += v[3]

    host = np.random.default_rng(0).integers(99, size=(4, 4, 4), dtype="i4")
    v = js.asarray(host)
    for _ in range(3):
        step(host), step(v)
    assert v.tolist() == host.tolist()
    js.free(v)
    with pytest.raises(js.InvalidStateError, match="freed"):
        step(v)


def test_a_repeated_assignment_follows_work_on_another_queue():
    v, other = js.zeros((64, 64), "i4"), js.Queue()
    for step in range(1, 5):
        js.fill_async(v[1:], step, queue=other if step % 2 else None)
        v[0], v[:, 0] = v[1], v[:, 1]
        assert set(v.numpy().flat) == {step}


@pytest.mark.parametrize("shift", [1, 63, 64])
def test_contiguous_views_that_overlap_or_just_touch_are_assigned_as_in_numpy(shift):
    host = np.arange(128, dtype="i4")
    for v in (ours := js.asarray(host)), host:
        for _ in range(3):
            v[shift : shift + 64] = v[:64]
            v[:64] = v[shift : shift + 64]
            v[0] = v[-1]
    assert ours.tolist() == host.tolist()


def test_a_repeated_assignment_stays_on_its_arrays_queue_after_that_is_replaced():
    with js.Context() as context:
        queue = js.Queue(context=context)
        v, done = js.zeros((8, 8), "i4", queue=queue), []
        v[0] = 1
        queue.close()
        v.queue.host_task(lambda: (time.sleep(0.1), done.append(True)))
        v[0] = 2  # which waits
        assert done
    with pytest.raises(js.InvalidStateError, match="closed"):
        v[0] = np.zeros(3)


def test_a_strided_assignment_lets_go_of_its_array_without_a_collection():
    def assigned():
        v = js.zeros((8, 8), "i4")
        v[:, 0] = v[:, 1]
        js.wait()
        return weakref.ref(v._view.memory)

    assigned()
    gc.disable()
    try:
        assert assigned()() is None
    finally:
        gc.enable()


def test_a_strided_assignment_too_large_for_one_launch_is_cut_each_time(monkeypatch):
    monkeypatch.setattr(strided, "INDEX_LIMIT", 8)
    host, ours = np.zeros((5, 7, 6), "i4"), js.zeros((5, 7, 6), "i4")
    source = js.empty((5, 7, 3), "i4")
    for step in range(3):
        source[...] = values = np.arange(105, dtype="i4").reshape(5, 7, 3) + step
        host[::-1, :, ::2], ours[::-1, :, ::2] = values, source
        assert ours.tolist() == host.tolist()
