"""Large NumPy arrays, which a CPU uses where they are."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from jitsycl.kernels import staging

N = 200


@js.kernel
def add(item, a, b):
    a[item.get_id()] += b[item.get_id()]


def table(dtype="i4"):
    return np.arange(N * N).reshape(N, N).astype(dtype)


def copies_in(launch):
    launch()
    with js.profile() as profile:
        launch()
    return sum(record.kind == "copy" for record in profile.records)


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda a: a[::-1, 1:-1]])
def test_a_cpu_copies_neither_way(view):
    whole, expected, ones = table(), table(), np.ones((), "i4")
    a = view(whole)
    with js.cpu_device().default_queue:
        assert copies_in(lambda: add[a.shape](a, np.broadcast_to(ones, a.shape))) == 0
    view(expected)[...] += 2
    assert_array_equal(whole, expected)


def unaligned():
    array = np.zeros(4 * N * N + 1, "u1")[1:].view("i4").reshape(N, N)
    array[...] = table()
    return array


@pytest.mark.parametrize("make", [lambda: table(">i4"), unaligned, lambda: table()[:2, :2]])
def test_what_a_kernel_cannot_use_or_is_small_is_still_copied(make):
    a = make()
    assert copies_in(lambda: add[a.shape](a, np.ones(a.shape, "i4"))) > 0
    assert_array_equal(a, make() + 2)


def test_views_that_overlap_see_each_others_writes():
    @js.kernel
    def chain(item, first, second):
        first[0, 1] = 7
        second[1, 1] = second[1, 0]

    a = table()
    chain[1](a, a.T)
    assert a[1, 1] == 7


def test_a_read_only_array_is_refused():
    a = table()
    a.flags.writeable = False
    with pytest.raises(js.LaunchError, match="read-only"):
        add[N, N](a, a)


def test_a_kernel_that_needs_packed_rows_gets_a_copy():
    @js.kernel
    def count(item, a):
        a.reshape(-1)[item.get_id(0)] = item.get_id(0)

    count[N * N]((a := np.zeros((N, N), "i4")).T)
    assert_array_equal(a.T, table())


@pytest.mark.parametrize("size", [9, N * N])
def test_a_records_subarray_may_have_the_other_byte_order(size):
    def double(records, i):
        records[i]["p"][1] *= 2

    @js.dpjit
    def double_all(records):
        for i in js.prange(len(records)):
            double(records, i)

    records = np.zeros(size, [("p", ">f4", (3,))])
    records["p"] = 3
    js.kernel(lambda item, a: double(a, item.get_id(0)))[size](records)
    double_all(records)
    assert_array_equal(records["p"], [[3, 12, 3]] * size)


@pytest.mark.parametrize("rows", [2, N])
def test_a_launch_lets_go_of_its_arrays_without_a_collection(rows):
    add[rows, N](table()[:rows], table()[:rows])
    gc.disable()
    try:
        a = table()[:rows].copy()
        add[rows, N](a, a)
        alive = weakref.ref(a)
        del a
        assert alive() is None
    finally:
        gc.enable()


def test_a_repeat_on_other_arrays_is_not_bound_again(monkeypatch):
    with js.cpu_device().default_queue:
        b = js.asarray(table())
        add[N, N](table(), b)
        monkeypatch.setattr(staging, "bind", None)
        for a in [table() + step for step in range(3)]:
            expected = a + 3 * table()
            for _ in range(3):
                add[N, N](a, b)
            assert_array_equal(a, expected)


def test_a_repeat_sees_what_is_new_about_its_arrays():
    @js.kernel
    def accumulate(item, out, values):
        assert values[0, 0] >= 0
        for i in range(N):
            out[0, 1] += values[0, i]

    for make in table, table, table, lambda: table(">i4"), unaligned, lambda: table().T.copy().T:
        accumulate[1](out := make(), make())
        assert out[0, 1] == 1 + sum(range(N))
    (both := table())[0, 0] = 5
    accumulate[1](both, both)
    assert both[0, 1] == 2 * (1 + 5) + sum(range(2, N))
    with pytest.raises(js.KernelError):
        accumulate[1](table(), table() - 1)
    with pytest.raises(js.LaunchError, match="read-only"):
        accumulate[1](np.broadcast_to(table(), (N, N)), table())


def test_a_launch_that_is_bound_after_all_counts_one_hit():
    add[N, N](a := table(), a)
    before = js.current_device().context.program_statistics.hits
    with js.profile():
        add[N, N](a, a)
    assert js.current_device().context.program_statistics.hits == before + 1


def test_a_number_dtype_with_fields_that_a_device_cannot_hold_is_refused():
    with pytest.raises(js.LaunchError, match="cannot hold"):
        add[N, N](table().view(np.dtype(("i4", [("text", "S4")]))), table())
