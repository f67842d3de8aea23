"""Atomics, barriers, sub-groups and the group algorithms."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from tests.support.aspects import fp64, real


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", fp64("f8")])
def test_atomics_under_contention(dtype, device):
    @js.kernel
    def update(item, cells, tickets):
        i = item.get_id(0)
        tickets[i] = js.AtomicRef(cells, 0).fetch_add(1)
        js.AtomicRef(cells, 1).fetch_sub(1)
        js.AtomicRef(cells, 2).fetch_min(i + 5)
        js.AtomicRef(cells, 3).fetch_max(i)
        seen, last = js.PrivateArray(1, cells.dtype, fill_zeros=True), js.AtomicRef(cells, -1)
        while not last.compare_exchange(seen, seen[0] + 2):
            pass

    n = 64 if device.backend == "sim" else 4096
    cells, tickets = np.array([0, n, 100, 0, 0], dtype), np.zeros(n, dtype)
    update[n](cells, tickets)
    assert cells.tolist() == [n, 0, 5, n - 1, 2 * n]
    assert_array_equal(np.sort(tickets), np.arange(n))


def test_unsigned_atomics_compare_without_a_sign():
    @js.kernel
    def update(item, cells):
        js.AtomicRef(cells, 0).fetch_max(2**31 + 1)
        js.AtomicRef(cells, 1).fetch_min(5)
        js.AtomicRef(cells, 2).fetch_xor(6)

    cells = np.array([1, 2**31, 3], "u4")
    update[1](cells)
    assert cells.tolist() == [2**31 + 1, 5, 5]


def test_the_last_group_sees_what_the_others_released():
    @js.kernel
    def total(item, parts, count, out):
        parts[item.get_id(0)] = item.get_id(0)
        js.atomic_fence(js.MemoryOrder.RELEASE, js.MemoryScope.DEVICE)
        if js.AtomicRef(count, 0).fetch_add(1) == len(parts) - 1:
            js.atomic_fence(js.MemoryOrder.ACQUIRE, js.MemoryScope.DEVICE)
            out[0] = sum(parts)

    out = js.zeros(1, "i8")
    total[js.NdRange(200, 1)](js.zeros(200, "i8"), js.zeros(1, "i4"), out)
    assert out.item() == 199 * 100


@js.kernel
def combine(item, x, out, place, op: js.Const, init, among: js.Const):
    i = item.get_global_linear_id()
    group = item.get_group() if among == "group" else item.get_sub_group()
    place[i] = item.get_group().get_group_linear_id() * 1000 + (
        0 if among == "group" else group.get_group_id()
    )
    out[0, i] = js.reduce_over_group(group, x[i], op)
    out[1, i] = js.inclusive_scan_over_group(group, x[i], op)
    out[2, i] = js.exclusive_scan_over_group(group, x[i], op, init)
    out[3, i] = js.group_broadcast(group, x[i], 1)
    out[4, i] = (
        js.any_of_group(group, x[i] == 6)
        + 2 * js.all_of_group(group, x[i] > 1)
        + 4 * js.none_of_group(group, x[i] == 1)
    )


def keep_last_odd(a, b):
    return b if b % 2 else a if a % 2 else b


@pytest.mark.parametrize("among", ["group", "sub-group"])
@pytest.mark.parametrize(
    ("dtype", "op", "function", "init", "first"),
    [
        ("f4", "add", np.add, None, 0),
        ("i8", "add", np.add, 5, 5),
        ("u4", "min", min, None, 2**32 - 1),
        ("i2", "max", max, None, -(2**15)),
        ("u1", "mul", np.multiply, None, 1),
        ("i4", "xor", np.bitwise_xor, None, 0),
        ("f4", keep_last_odd, keep_last_odd, 0, 0),
        fp64("f8", keep_last_odd, keep_last_odd, 0, 0),
    ],
)
def test_group_algorithms(among, dtype, op, function, init, first):
    x = np.random.default_rng(0).integers(1, 7, 140).astype(dtype)
    out, place = np.zeros((5, 140), dtype), np.zeros(140, "i8")
    combine[js.NdRange(140, 70)](x, out, place, op, init, among)
    for team in np.unique(place):
        values, got = list(x[place == team]), out[:, place == team]
        assert set(got[0]) == {functools.reduce(function, values)}
        assert list(got[1]) == list(itertools.accumulate(values, function))
        assert list(got[2]) == list(itertools.accumulate(values[:-1], function, initial=x.dtype.type(first)))
        assert set(got[3]) == {values[1]}
        assert set(got[4]) == {(6 in values) + 6 * (1 not in values)}


def test_a_function_combines_groups_of_any_shape(device):
    """A CPU makes a sub-group of each short row, and PoCL one of a long row. The last shapes share code."""

    @js.kernel
    def count(item, out):
        i, group = item.get_global_linear_id(), item.get_group()
        out[0, i] = js.reduce_over_group(group, np.int32(i), lambda a, b: a + b)
        out[1, i] = js.inclusive_scan_over_group(group, np.int32(i), lambda a, b: a + b)

    most = 256 if device.backend == "sim" else min(4096, device.info.max_work_item_sizes[0])
    for shape in ((64, 1), (20, 3), (1, 200), (2, 2), (3, 70), (most, 1)):
        ids = np.arange(np.prod(shape))
        out = np.zeros((2, len(ids)), "i4")
        count[js.NdRange(shape, shape)](out)
        assert_array_equal(out, [0 * ids + ids.sum(), ids.cumsum()], str(shape))


def test_tuples_reduce_too():
    @js.kernel
    def argmax(item, x, out):
        i = item.get_global_id(0)
        best = js.reduce_over_group(item.get_group(), (x[i], i), lambda a, b: b if b[0] > a[0] else a)
        out[i] = best[1]

    x, out = np.random.default_rng(1).random(96, real()), np.zeros(96, "i8")
    argmax[js.NdRange(96, 96)](x, out)
    assert set(out) == {x.argmax()}


def test_sub_groups_of_a_required_size_and_their_shuffles(device):
    size = min(size for size in device.info.sub_group_sizes if size >= 16)

    @js.kernel(sub_group_size=size)
    def shuffle(item, out):
        lanes, i = item.get_sub_group(), item.get_global_id(0)
        out[i, :4] = (
            lanes.get_local_id(),
            lanes.get_group_id(),
            lanes.get_local_range(),
            lanes.get_group_range(),
        )
        out[i, 4] = js.select_from_group(lanes, i * 0.5, 3)
        out[i, 5] = js.shift_group_left(lanes, np.int16(i), 2)
        out[i, 6] = js.shift_group_right(lanes, i)
        out[i, 7] = js.permute_group_by_xor(lanes, np.float32(i), 1)

    out, i = np.zeros((2 * size, 8), real()), np.arange(2 * size)
    shuffle[js.NdRange(2 * size, 2 * size)](out)
    lane = i % size
    expected = [
        lane,
        i // size,
        0 * i + size,
        0 * i + 2,
        (i - lane + 3) / 2,
        i + 2 * (lane + 2 < size),
        i - (lane > 0),
        i ^ 1,
    ]
    assert_array_equal(out.T, expected)
    unknown = next(size for size in itertools.count(3) if size not in device.info.sub_group_sizes)
    with pytest.raises(js.UnsupportedError, match=f"sub-groups of {unknown}"):
        js.kernel(shuffle, sub_group_size=unknown)[js.NdRange(6, 6)](out)
