"""Code that Intel's CPU vectorizer gets wrong or crashes on, with enough items to engage it."""

import numpy as np
import pytest

import jitsycl as js
from tests.support import branching_kernels, guarded_kernels, private_kernels

ITEMS = 64
PACKED = np.dtype([("a", "u1"), ("x", "f4"), ("c", "c8")])


def chosen(i, x, n, private):
    a, b = private(4, np.int64), private(4, np.int64)
    a[:], b[:] = (i, 1, 2, 3), (10, 20, 30, i)
    return a[i % 4] if i % 3 else b[i % 4]


def carried_view(i, x, n, private):
    p = private(16, np.int64)
    for j in range(16):
        p[j] = j * j + i
    v = p[:]
    for _ in range(i % 5):
        v = v[2:]
    return v[0] + v[-1]


def updated_through_a_view(i, x, n, private):
    a, b = private(3, np.int64), private(3, np.int64)
    for j in range(3):
        a[j], b[j] = i + 8 * j, i + 5 * j
    view = a[:]
    for k in range(n - i % 3):
        view = b[:] if i in (1, 3, 4) else view
        view[k % 2 * 2] -= b[1]
    return b[2]


def swapped(i, x, n, private):
    a, b = private(4, np.int64), private(4, np.int64)
    a[:] = (i, 1, 2, 3)
    for _ in range(i % 5):
        for j in range(4):
            b[j] = a[j] + a[j - 1]
        a, b = b, a
    return a[i % 4]


def records(i, x, n, private):
    p = private(5, PACKED)
    for j in range(5):
        p[j] = (j, i * j, 1j * j)
    return int(p[i % 5]["x"] + p[(i + 1) % 5]["a"] + p[(i + 2) % 5]["c"].imag)


def partly_filled(i, x, n, private):
    p = private(5, np.int32)
    for j in range(5):
        p[j] = i + j
    if i % 4:
        p[2:] = 0
    return np.int64(p[i % 5])


def recurrence(i, x, n, private):
    a, b, total = x[1], x[2], 0
    for _ in range(n):
        a, b = b, a + b
        total += a * x[i]
    return total


def nested_recurrence(i, x, n, private):
    a, b, total = x[1], x[2], 0
    for k in range(n):
        c = a
        for j in range(k):
            c += x[j] * b
        a, b = b, c
        total += a * x[i]
    return total


def flag_after_unlike_loops(i, x, n, private):
    total = flag = 0
    if n > 0:
        if x[i] % 6 < 3:
            for _ in range(n):
                total = (total * 31 + x[i]) & 0xFFFF
            flag = 1
        else:
            for _ in range(n):
                total = (total * 33 + x[i]) & 0xFFFF
            flag = n - 1
    return 10 * total + flag


def counter_after_a_continue(i, x, n, private):
    total, last = 0, 9
    for k in range(n):
        total = (total * 31 + x[i]) & 0xFFFF
        if x[i] % 6 < 3:
            continue
        last = k
    return 10 * total + last


CASES = [
    chosen,
    carried_view,
    updated_through_a_view,
    swapped,
    records,
    partly_filled,
    recurrence,
    nested_recurrence,
    flag_after_unlike_loops,
    counter_after_a_continue,
]


def in_python(case):
    return np.array([case(i, np.arange(ITEMS), 5, np.zeros) for i in range(ITEMS)])


@pytest.mark.parametrize("case", CASES)
def test_it_gives_pythons_values(case):
    @js.kernel
    def run(item, out, x, n):
        out[item.get_id(0)] = case(item.get_id(0), x, n, js.PrivateArray)

    out = np.zeros(ITEMS, "i8")
    run[ITEMS](out, np.arange(ITEMS), 5)
    assert out.tolist() == in_python(case).tolist()


@pytest.mark.parametrize("case", CASES)
def test_also_where_sub_groups_take_different_paths(case, device):
    lanes = min(device.info.sub_group_sizes, default=ITEMS)
    if lanes == ITEMS:
        pytest.skip("it has no sub-groups of a fixed size")

    @js.kernel(sub_group_size=lanes)
    def run(item, out, x, n):
        i, sub_group = item.get_global_id(0), item.get_sub_group()
        total = case(i, x, n, js.PrivateArray)
        for _ in range(sub_group.get_group_id() % 3):
            total = js.inclusive_scan_over_group(sub_group, total)
        out[i] = total

    out, expected = np.zeros(ITEMS, "i8"), in_python(case).reshape(-1, lanes)
    run[js.NdRange(ITEMS, ITEMS)](out, np.arange(ITEMS), 5)
    for number, row in enumerate(expected):
        for _ in range(number % 3):
            row[:] = row.cumsum()
    assert out.tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("items", [1, 3, ITEMS])
def test_a_loop_updates_two_elements_in_turn(items):
    @js.kernel
    def run(item, sums, n):
        for k in range(n):
            sums[item.get_id(0), k % 2] += k

    sums = np.zeros((items, 2), "i8")
    run[items](sums, 40)
    assert sums.tolist() == [[380, 400]] * items


def test_local_arrays_are_swapped_in_a_loop():
    @js.kernel
    def run(item, out, n):
        i, own = item.get_global_id(0), item.get_local_id(0)
        a, b = js.LocalAccessor(16, np.int64), js.LocalAccessor(16, np.int64)
        a[own] = i
        for _ in range(n):
            b[own] = 2 * a[own] + 1
            a, b = b, a
        out[i] = a[own]

    out = np.zeros(ITEMS, "i8")
    run[js.NdRange(ITEMS, 16)](out, 5)
    assert out.tolist() == [32 * i + 31 for i in range(ITEMS)]


def stepped(old, private):
    new = private(3, np.int64)
    for j in range(3):
        new[j] = (old[j - 1] + 2 * old[j]) % 23
    return new


def carried_past_votes(x, shared, n, private, vote):
    p, q, is_large = private(3, np.int64), private(3, np.int64), x > 7
    for j in range(3):
        p[j], q[j] = x + j, shared + j
    for _ in range(n):
        k = 0
        while vote(k < 3):
            k += 1
        q = stepped(q if is_large else p, private)
    for _ in range(n):
        if is_large:
            p = stepped(p, private)
    return p[0], p[2], q[x % 3]


def test_private_arrays_are_carried_past_a_loop_of_votes():
    @js.kernel
    def run(item, out, x, n):
        i, group = item.get_global_id(0), item.get_group()
        out[i] = carried_past_votes(x[i], x[1], n, js.PrivateArray, lambda c: js.any_of_group(group, c))

    x, out = np.arange(ITEMS) * 5 % 19, np.zeros((ITEMS, 3), "i8")
    run[js.NdRange(ITEMS, ITEMS)](out, x, 3)
    np.testing.assert_array_equal(out, [carried_past_votes(value, x[1], 3, np.zeros, bool) for value in x])


def alternating(x):
    sign = 1.0
    for _ in range(3):
        sign = -sign
    return x * sign


NEGATIONS = {
    "minus": lambda x: -x,
    "decay": lambda x: np.exp(-x / 50),
    "product": lambda x: x * -1.0,
    "quotient": lambda x: x / -1.0,
    "difference": lambda x: -0.0 - x,
    "alternating": alternating,
}


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize("name", NEGATIONS)
def test_each_item_keeps_its_own_negated_float_across_a_barrier(name, fastmath):
    negated = NEGATIONS[name]

    @js.kernel(fastmath=fastmath)
    def run(item, out, x, n):
        i = item.get_global_id(0)
        out[i] = u = negated(x[i])
        js.group_barrier(item.get_group())
        for _ in range(n):
            out[i] = out[i] * np.trunc(u) + np.sin(u)

    x, out = np.arange(ITEMS, dtype="f4"), np.zeros(ITEMS, "f4")
    run[js.NdRange(ITEMS, ITEMS)](out, x, 1)
    u = negated(x)
    np.testing.assert_allclose(out, u * np.trunc(u) + np.sin(u), rtol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_random_uses_of_private_arrays(seed):
    private_kernels.check(seed)


@pytest.mark.parametrize("seed", [26, 43, 57, 100, 117, 50776, 920020, 921171])
def test_random_paths_to_values_that_all_items_share(seed):
    branching_kernels.compare(branching_kernels.source(seed))


@pytest.mark.parametrize("seed", [0, 1, 3, 5])
def test_a_search_that_all_items_start_alike(seed):
    branching_kernels.compare(branching_kernels.search_source(seed))


@pytest.mark.parametrize(
    "body",
    [
        "for q in range(i, n): out[j, i] += 1",
        "if k - i < n: out[j, i] = 1",
        "if np.int8(i + 120) > 0: out[j, i] = 1",
        "if i == n: out[j, i] = 1",
        "if abs(i) + (n - k) == n: out[j, i] = 1",
    ],
)
def test_a_test_of_the_id_round_the_whole_body(body):
    guarded_kernels.compare(body, is_local="==" in body)


@pytest.mark.slow
def test_random_tests_of_the_id():
    for seed in range(12):
        guarded_kernels.check(seed)
