"""Control flow follows the source, whatever CPython's compiler copies."""

import numpy as np
import pytest

import jitsycl as js
from tests.support.kernels import ids, tabulate

ITEMS = 64


def vote_in_the_test(group, left):
    rounds = 0
    while js.any_of_group(group, left > 0):
        rounds += 1
        if left <= 0:
            continue
        left -= 1
    return rounds


def vote_after_and(group, left):
    rounds = 0
    while rounds < 9 and not js.all_of_group(group, left <= 0):
        rounds += 1
        if left % 2:
            left -= 1
            continue
        left -= 1
    return rounds


def barrier_in_while_true(group, left):
    cells, own, rounds = js.LocalAccessor(ITEMS, np.int64), group.get_local_id(0), 0
    while True:
        cells[own] = left
        js.group_barrier(group)
        most = max(cells)
        js.group_barrier(group)
        if most <= 0:
            return rounds
        rounds += 1
        if left <= 0:
            continue
        left -= 1


def nested_loops(group, left):
    rounds, laps = 0, 0
    while True:
        while js.reduce_over_group(group, left, "max") > 2 - 2 * laps:
            rounds += 1
            if left <= 0:
                continue
            left -= 1
        laps += 1
        if laps == 2:
            return rounds


def reduction_in_a_tail(group, left):
    if left % 2:  # noqa: SIM108
        most = left
    else:
        most = left + 0 * group.get_local_id(0)
    return js.reduce_over_group(group, most, "max")


def tail_after_a_choice(group, left):
    return js.reduce_over_group(group, left if left > 1 else -left, "max")


@pytest.mark.parametrize(
    "count",
    [
        vote_in_the_test,
        vote_after_and,
        barrier_in_while_true,
        nested_loops,
        reduction_in_a_tail,
        tail_after_a_choice,
    ],
)
def test_all_items_meet_at_one_operation(count):
    @js.kernel
    def run(item, out):
        out[item.get_global_id(0)] = count(item.get_group(), item.get_global_id(0) % 5)

    out = np.zeros(2 * ITEMS, "i8")
    run[js.NdRange(2 * ITEMS, ITEMS)](out)
    assert out.tolist() == [4] * len(out)


def walrus(i):
    total = (y := i * 2) + y
    while (y := y - 3) > 0 and (z := y % 4) != 3:
        total += y * z
    return total + (w if (w := i % 3) else 7)


def starts_as_none(i):
    best, n = None, 0
    while best is None or best < i:
        n += 1
        best = n * n
    return best


def fibonacci(i):
    a, b = i, i + 1
    for _ in range(i % 9):
        a, b = b, a + b
    return a


def closure_in_a_loop(i):
    total = 0
    for k in range(i % 4):
        total += (lambda x: x * k)(i)
    return total


def test_assignments_within_expressions_and_loops():
    functions = [walrus, starts_as_none, fibonacci, closure_in_a_loop]
    for function, row in zip(functions, tabulate(functions, np.arange(ITEMS)), strict=True):
        assert row.tolist() == [function(i) for i in range(ITEMS)], function.__name__


def nested_searches(i):
    outer, total = None, 0
    while total < 50 and (outer is None or outer < i):
        inner, total, steps = None, total + 1, 1
        outer = total * 2
        if total % 3 == 0:
            continue
        while inner is None or 0 < inner < total:
            inner = total + i % 3 - steps
            steps += 1
            if inner == 7:
                break
        total += steps
    return total


def test_loops_whose_tests_first_see_none():
    assert ids(nested_searches, 40) == [nested_searches(i) for i in range(40)]


def test_a_chained_assignment():
    def chained(item, out, v):
        y = out[0] = out[1] = v + 1
        out[2] = y

    out = np.zeros(3, "i8")
    js.kernel(chained)[1](out, 4)
    assert out.tolist() == [5, 5, 5]


def test_a_long_shift_register():
    names = [f"x{n}" for n in range(80)]
    lines = ["def shift(i):", f"    {' = '.join(names)} = 0", "    for n in range(100):"]
    lines += [f"        {names[n]} = {names[n + 1]}" for n in range(79)]
    scope = {}
    exec("\n".join([*lines, "        x79 = n * 0.5 + i", "    return x0"]), scope)
    assert ids(scope["shift"], 3) == [10, 11, 12]


def test_a_long_tuple_of_constants():
    floats, flags = tuple(n / 4 for n in range(1000)), tuple(n % 3 == 0 for n in range(40))
    pairs = tuple((n - 20, complex(0, n)) for n in range(40))

    def look_up(i):
        return floats[-i * 7] * 4 + flags[i] + pairs[i][0] * pairs[i][1].imag

    assert ids(look_up, 40) == [look_up(i) for i in range(40)]


def half_used_zip(i):
    pairs, total = zip(range(4), range(4), strict=True), 0
    for x, _ in pairs:
        if x == i:
            break
    for x, _ in pairs:
        total += x
    return total


def late_binding(i):
    k = i
    read = lambda: k  # noqa: E731
    k = 5
    return read()


@pytest.mark.parametrize(
    ("function", "words"), [(half_used_zip, "only once"), (late_binding, "assigned again")]
)
def test_what_would_need_pythons_objects_is_refused(function, words):
    with pytest.raises(js.CompileError, match=words):
        ids(function, 2)


def test_a_group_operation_is_never_compiled_once_for_each_path():
    def first_total(group, row):
        return js.reduce_over_group(group, row[0])

    def choose(group, a):
        return first_total(group, a if group.get_local_id(0) else (1, 2))

    with pytest.raises(js.CompileError, match="path"):
        js.kernel(lambda item, a: a.fill(choose(item.get_group(), a)))[js.NdRange(2, 2)](np.ones(2, "i8"))
