"""Items that return ahead of a barrier or a group operation are left out of it, as on CUDA."""

import functools
import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js

SIZE, LOCAL = 320, 64


def staying():
    """Groups that are whole, with holes, with only a tail, with one item, and with none."""
    stays = np.ones((5, LOCAL), bool)
    stays[1] = np.random.default_rng(0).random(LOCAL) < 0.6
    stays[2, :37] = stays[3] = stays[4] = False
    stays[3, 21] = True
    return stays.ravel()


def numbers(dtype="i4"):
    return np.random.default_rng(1).integers(1, 99, SIZE).astype(dtype)


def teams(place, stays):
    return [np.flatnonzero((place == number) & stays) for number in np.unique(place[stays])]


@pytest.mark.parametrize("check", [False, True])
def test_a_bounds_guard(check):
    @js.kernel(check=check)
    def swap(item, a, out):
        cells, i, j = js.LocalAccessor(16, a.dtype), item.get_global_id(0), item.get_local_id(0)
        if i >= a.size:
            return
        cells[j] = a[i]
        js.group_barrier(item.get_group())
        out[i] = cells[j ^ 1]

    a, out = np.arange(1, 23, dtype="f4"), np.zeros(48, "f4")
    swap[js.NdRange(48, 16)](a, out)
    assert out.tolist() == [*a[np.arange(22) ^ 1], *[0] * 26]


def test_what_an_item_wrote_before_it_returned_is_seen():
    @js.kernel
    def padded(item, a):
        cells, j = js.LocalAccessor(16, a.dtype), item.get_local_id(0)
        cells[j] = j
        if j >= a.size:
            return
        js.group_barrier(item.get_group())
        a[j] = cells[15 - j]

    a = np.zeros(5, "i4")
    padded[js.NdRange(16, 16)](a)
    assert a.tolist() == [15, 14, 13, 12, 11]


def test_a_helper_returns_from_a_loop_of_barriers():
    def halve(group, cells, j):
        width = LOCAL // 2
        while width:
            js.group_barrier(group)
            if j >= width:
                return
            cells[j] += cells[j + width]
            width //= 2

    @js.kernel
    def totals(item, a, out):
        cells, group = js.LocalAccessor(LOCAL, a.dtype), item.get_group()
        cells[item.get_local_id(0)] = a[item.get_global_id(0)]
        halve(group, cells, item.get_local_id(0))
        if group.leader:
            out[group.get_group_id(0)] = cells[0]

    out = np.zeros(5, "i4")
    totals[js.NdRange(SIZE, LOCAL)](numbers(), out)
    assert_array_equal(out, numbers().reshape(5, -1).sum(axis=1))


def test_items_leave_a_loop_that_waits_only_in_some_rounds():
    @js.kernel
    def count(item, rounds, out):
        i, kept = item.get_global_id(0), js.PrivateArray(3, "i4", fill_zeros=True)
        for turn in range(12):
            if turn == rounds[i]:
                return
            for step in range(3):
                if (turn + step) % rounds[0] == 0:
                    kept[turn % 3] += js.reduce_over_group(item.get_group(), np.int32(1))
                out[i] = kept[0] + 2 * kept[1] + 3 * kept[2]

    rounds, out, expected = numbers() % 14, np.zeros(SIZE, "i4"), np.zeros(SIZE, "i4")
    rounds[0] = 5
    count[js.NdRange(SIZE, LOCAL)](rounds, out)
    for turn, step in itertools.product(range(12), range(3)):
        stays = (rounds > turn).reshape(5, -1)
        expected += ((turn + step) % 5 == 0) * (turn % 3 + 1) * (stays * stays.sum(1, keepdims=True)).ravel()
    assert_array_equal(out, expected)


def test_items_that_have_returned_stay_out_of_a_loop_of_votes():
    @js.kernel
    def settle(item, a, out):
        i, group = item.get_global_id(0), item.get_group()
        own, before, first, rounds = a[i], a[i - 1], a[0], a[1]
        js.group_barrier(group)
        if first < before:
            if own % 7 == 0:
                out[i] = own + 3 * before
                return
        n, flag = 0, own > 7
        while js.any_of_group(group, n < rounds % 4):
            n += 1
            flag = js.any_of_group(group, item.get_local_id(0) < 4)
        out[i] = own + 3 * before + 7 * first + 11 * rounds + flag

    a, out = numbers("i8"), np.zeros(SIZE, "i8")
    a[:2], a[::LOCAL] = 10, 10
    settle[js.NdRange(SIZE, LOCAL)](a, out)
    before = np.roll(a, 1)
    assert_array_equal(out, a + 3 * before + np.where((before > 10) & (a % 7 == 0), 0, 181))


def test_a_guard_on_two_axes():
    @js.kernel
    def mirror(item, a, out):
        row, column = item.get_global_id(0), item.get_global_id(1)
        y, x, tile = item.get_local_id(0), item.get_local_id(1), js.LocalAccessor((4, 8), a.dtype)
        if row >= a.shape[0] or column >= a.shape[1]:
            return
        tile[y, x] = a[row, column]
        js.group_barrier(item.get_group())
        out[row, column] = tile[y ^ 1, x ^ 1] + 1000 * js.reduce_over_group(item.get_group(), 1, max_of)

    a, out = np.arange(60, dtype="i4").reshape(6, 10), np.zeros((6, 10), "i4")
    mirror[js.NdRange((8, 16), (4, 8))](a, out)
    assert_array_equal(out, a[np.arange(6) ^ 1][:, np.arange(10) ^ 1] + 1000)


def max_of(a, b):
    return a if a > b else b


def last_digits(a, b):
    """Joins digits, so it does not commute. Each number is (digits, a power of ten)."""
    return (a[0] * b[1] + b[0]) % 10**6, min(a[1] * b[1], 10**6)


@js.kernel
def combine(item, stays, x, out, place, op: js.Const, init, among: js.Const):
    i = item.get_global_id(0)
    group = item.get_group() if among == "group" else item.get_sub_group()
    place[i] = i - group.get_local_linear_id()
    if not stays[i]:
        return
    out[0, i] = js.reduce_over_group(group, x[i], op)
    out[1, i] = js.inclusive_scan_over_group(group, x[i], op)
    out[2, i] = js.exclusive_scan_over_group(group, x[i], op, init)


@pytest.mark.parametrize("among", ["group", "sub-group"])
@pytest.mark.parametrize(
    ("dtype", "op", "function", "init"),
    [
        ("f4", "add", operator.add, 3),
        ("u4", "min", min, 70),
        ("i8", "max", max, -90),
        ("i4", "xor", operator.xor, 5),
    ],
)
def test_reductions_and_scans_cover_the_items_that_remain(among, dtype, op, function, init):
    stays, x = staying(), numbers(dtype) * (-1 if op == "max" else 1)
    out, place, expected = np.zeros((3, SIZE), dtype), np.zeros(SIZE, "i4"), np.zeros((3, SIZE), dtype)
    combine[js.NdRange(SIZE, LOCAL)](stays, x, out, place, op, init, among)
    for team in teams(place, stays):
        expected[0, team] = functools.reduce(function, x[team])
        expected[1, team] = list(itertools.accumulate(x[team], function))
        expected[2, team] = list(itertools.accumulate(x[team], function, initial=init))[:-1]
    assert_array_equal(out, expected)


def scan_digits(item, stays, x, out):
    i = item.get_global_id(0)
    if not stays[i]:
        return
    out[i] = js.exclusive_scan_over_group(item.get_group(), (x[i] % 10, np.int64(10)), last_digits, (7, 10))[
        0
    ]


def test_a_function_combines_them_in_order():
    stays, x, out, expected = staying(), numbers("i8"), np.zeros(SIZE, "i8"), np.zeros(SIZE, "i8")
    js.kernel(scan_digits)[js.NdRange(SIZE, LOCAL)](stays, x, out)
    for team in teams(np.arange(SIZE) // LOCAL, stays):
        digits = "7" + "".join(map(str, x[team] % 10))
        expected[team] = [int(digits[: n + 1][-6:]) for n in range(len(team))]
    assert_array_equal(out, expected)


def exchange(item, stays, x, out, place, pipe):
    i, group, lanes = item.get_global_id(0), item.get_group(), item.get_sub_group()
    place[i] = i - lanes.get_local_id()
    if not stays[i]:
        return
    out[0, i] = js.shift_group_left(lanes, x[i])
    out[1, i] = js.any_of_group(lanes, x[i] > 90)
    out[2, i] = js.all_of_group(group, stays[i])
    out[3, i] = js.group_broadcast(group, x[i], 21)
    out[4, i] = js.reduce_over_group(group, x[i])
    if pipe is not None and i == 0:
        pipe.write(1)


def check_exchange(kernel):
    stays, x, own = staying(), numbers(), np.arange(SIZE)
    out, place = js.zeros((5, SIZE), "i4"), js.zeros(SIZE, "i4")
    kernel[js.NdRange(SIZE, LOCAL)](js.asarray(stays), js.asarray(x), out, place).wait(60)
    place, expected = place.numpy(), np.zeros((5, SIZE), "i4")
    for team in teams(place, stays):
        expected[0, team] = x[np.where(np.isin(team + 1, team), team + 1, team)]
        expected[1, team] = (x[team] > 90).any()
    for team in teams(own // LOCAL, stays):
        source = team[0] // LOCAL * LOCAL + 21
        expected[2, team], expected[4, team] = True, x[team].sum()
        expected[3, team] = x[source if stays[source] else team]
    assert_array_equal(out.numpy(), expected)


def test_votes_leave_them_out_and_a_shuffle_from_one_gives_an_item_its_own_value():
    check_exchange(js.kernel(lambda item, stays, x, out, place: exchange(item, stays, x, out, place, None)))


@pytest.mark.usefixtures("scheme")
def test_in_a_kernel_with_a_pipe():
    pipe = js.Pipe("i4")
    check_exchange(js.kernel(lambda item, stays, x, out, place: exchange(item, stays, x, out, place, pipe)))


def test_sub_groups_take_their_own_time_to_reach_a_barrier():
    @js.kernel
    def uneven(item, stays, out, place):
        i, lanes, total = item.get_global_id(0), item.get_sub_group(), 0
        place[i] = lanes.get_group_id()
        if not stays[i]:
            return
        for _ in range(lanes.get_group_id() % 3):
            total += js.any_of_group(lanes, True)
        out[i] = js.reduce_over_group(item.get_group(), total)

    stays, out, place = staying(), np.zeros(SIZE, "i4"), np.zeros(SIZE, "i4")
    uneven[js.NdRange(SIZE, LOCAL)](stays, out, place)
    assert_array_equal(out, np.repeat((place % 3 * stays).reshape(5, -1).sum(axis=1), LOCAL) * stays)


@js.kernel
def checked(item, stays, x, out):
    i = item.get_global_id(0)
    if not stays[i]:
        return
    js.group_barrier(item.get_group())
    if x[i] < 0:
        raise ValueError(f"found {x[i]}")
    out[i] = js.reduce_over_group(item.get_group(), x[i])


def test_a_return_does_not_stop_the_group_and_a_failure_does():
    stays, x, out = staying(), numbers(), js.zeros(SIZE, "i4")
    checked[js.NdRange(SIZE, LOCAL)](stays, x, out)
    assert_array_equal(out.numpy(), np.repeat((x * stays).reshape(5, -1).sum(axis=1), LOCAL) * stays)
    x[170], out = -4, js.zeros(SIZE, "i4")
    with pytest.raises(js.KernelError, match="found -4"):
        checked[js.NdRange(SIZE, LOCAL)](stays, x, out)
    assert not out.numpy()[128:192].any()


def fails_ahead_of_a_shuffle(item, x, out):
    i = item.get_global_id(0)
    if x[i] < 0:
        raise ValueError(f"found {x[i]}")
    other = js.permute_group_by_xor(item.get_sub_group(), x[i], 1)
    js.group_barrier(item.get_group())
    out[i] = other


def test_a_sub_group_does_not_wait_for_an_item_that_has_failed():
    x, out, launch = (
        numbers(),
        np.zeros(SIZE, "i4"),
        js.kernel(fails_ahead_of_a_shuffle)[js.NdRange(SIZE, LOCAL)],
    )
    launch(x, out)
    assert_array_equal(out, x[np.arange(SIZE) ^ 1])
    x[70] = -4
    with pytest.raises(js.KernelError, match="found -4"):
        launch(x, out)


@pytest.mark.parametrize("check", [False, True])
def test_values_keep_apart_from_one_wait_to_the_next(check):
    @js.kernel(check=check)
    def rotate(item, x, rounds, out):
        i, group = item.get_global_id(0), item.get_group()
        a, b, c = x[i], x[0], x[1]
        for _ in range(rounds):
            a = (a + js.reduce_over_group(group, c, "xor") + js.reduce_over_group(group, a)) % 1009
        if i >= out.size:
            return
        for _ in range(rounds):
            a, b, c = b, c, (a + js.exclusive_scan_over_group(group, b, "add")) % 1009
        out[i] = a + 2 * b + 3 * c

    x, out = numbers("i8")[:LOCAL], np.zeros(27, "i8")
    rotate[js.NdRange(LOCAL, LOCAL)](x, 3, out)
    a, b, c = x, np.full(27, x[0]), np.full(27, x[1])
    for _ in range(3):
        a = (a + a.sum()) % 1009  # an even number of equal values has an xor of 0
    a = a[:27]
    for _ in range(3):
        a, b, c = b, c, (a + b.cumsum() - b) % 1009
    assert_array_equal(out, a + 2 * b + 3 * c)
