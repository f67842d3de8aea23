"""`dpjit`: loops that become kernels."""

import math
import types

import numba
import numpy as np
import pytest

import jitsycl as js
from jitsycl import prange
from tests.support.aspects import real
from tests.support.dpjit import agrees, assert_same, kinds, numbers

slow = pytest.mark.slow
X, M, BINS = numbers(301), numbers(23, 19), abs(numbers(301, dtype="i8")) % 5


def test_start_step_and_the_counter_afterwards():
    def run(x, start, stop, step):
        i = None
        for i in numba.prange(start, stop, step):
            if x[i] < 0:
                continue
            x[i] = 2 * x[i] + 1
        return i

    for bounds in (0, 301, 1), (5, 290, 7), (300, -1, -3), (4, 4, 1):
        agrees(run, X, *bounds)


@slow
def test_a_perfect_nest_is_one_range_unless_that_would_collide():
    def stencil(a, out):
        for i in prange(1, a.shape[0]):
            for j in prange(a.shape[1] - 1):
                out[i, j] += a[i - 1, j] - a[i, j + 1]

    def rows(a, out):
        for i in prange(a.shape[0]):
            for j in prange(1, a.shape[1]):
                out[i] += a[i, j]
                a[i, j] += a[i, j - 1]

    def flat(a, out):
        n, m = a.shape
        for i in prange(n):
            for j in range(m):
                out[i * m + j] += a[i, j]

    for function, out, axes in (stencil, M * 0, 2), (rows, M[:, 0] * 0, 1), (flat, M.ravel() * 0, 1):
        (step,) = agrees(function, M, out).explain(M, out).steps
        assert step.source.count("_item.get_id") == axes and "_at(" not in step.source


def test_a_sum_has_pythons_type():
    def run(x):
        total, count = 1.0, 0
        for i in prange(len(x)):
            total += x[i]
            if x[i] > 0:
                count = count + 1
        return total, count

    agrees(run, X)


@slow
def test_every_kind_of_reduction():
    def run(m):
        low, high, best, product, rest, bits, found = np.inf, m[0, 0], -9.0, 1, np.float32(3), 0, False
        for i in prange(m.shape[0]):
            for j in prange(m.shape[1]):
                low = min(low, m[i, j])
                high = np.maximum(high, m[i, j])
                if j > 2 and abs(m[i, j]) > best:
                    best = abs(m[i, j])
                if i == j:
                    product *= 1 + (i % 2)
                rest = rest - m[i, j] + 1
                bits |= 1 << j
                if m[i, j] == 2:
                    found = True
        return low, high, best, product, rest, bits, found

    agrees(run, M)


@slow
def test_a_long_sum_is_accurate_and_the_same_in_each_run(device):
    @js.dpjit
    def total(x):
        s = np.float32(0)
        for i in prange(len(x)):
            s += x[i]
        return s

    x = np.random.default_rng(0).random(5000 if device.backend == "sim" else 5_000_000, "f4")
    (result,) = {total(js.asarray(x)) for _ in range(3)}
    assert result == pytest.approx(x.sum(dtype="f8"), 1e-5)


@slow
@pytest.mark.parametrize("bins", [5, 100_000])
def test_updates_that_collide(bins):
    def run(x, at, sums, counts, peaks, rows):
        for i in prange(len(x)):
            k = at[i]
            sums[k] = sums[k] + x[i]
            counts[k] -= 1
            if x[i] > peaks[k]:
                peaks[k] = x[i]
            row = rows[k % 2]
            row += x[i]

    agrees(
        run, X, BINS, np.ones(bins, "f4"), np.ones(bins, "i4"), np.zeros(bins, "f4"), np.ones((2, 3), "f4")
    )


@slow
def test_reductions_into_whole_arrays():
    def run(m):
        total, highest = np.zeros(m.shape[1], m.dtype), m[0]
        for i in prange(len(m)):
            total += m[i]
            highest = np.maximum(highest, m[i])
        return total, highest

    agrees(run, M)


@slow
def test_k_means():
    def run(x, centres):
        k, d = centres.shape
        for _ in range(2):
            sums, counts, inertia = np.zeros((k, d), x.dtype), np.zeros(k, x.dtype), 0.0
            for i in prange(len(x)):
                best, point = np.inf, np.zeros(d, x.dtype)
                point += x[i]
                for j in range(k):
                    distance = np.sum((point - centres[j]) ** 2)
                    if distance < best:
                        best, label = distance, j
                sums[label] += point
                counts[label] += 1
                inertia += best
            centres[:] = sums / counts[:, None]
        return inertia

    agrees(run, numbers(90, 3), numbers(90, 3)[:4], rtol=1e-4)


GAIN, TABLE = 2.0, numbers(4)


@slow
def test_bodies_reach_objects_globals_inner_functions_and_numbers_on_the_device():
    def run(state, weights):
        mean = state.x.mean()

        def centred(value):
            return GAIN * (value - mean)

        for i in prange(len(state.x)):
            state.out[i] = centred(state.x[i]) * weights[i % 2] + TABLE[i % 4] + math.cos(state.angle)
        return state.out + 1

    agrees(run, types.SimpleNamespace(x=X, out=X * 0, angle=0.5), [1.0, 2.0])


@slow
def test_random_numbers_follow_numpys_seed():
    @js.dpjit
    def draw(out):
        for i in prange(len(out)):
            out[i] = np.random.rand(), np.random.normal(5, 2), np.random.randint(3)
        return out

    np.random.seed(1)
    first, second = (draw(np.zeros((200, 3), "f4")) for _ in range(2))
    np.random.seed(1)
    assert (first == draw(first * 0)).all() and len({*first[:, 0], *second[:, 0]}) == 400
    assert [*first.mean(0), *first.std(0)] == pytest.approx([0.5, 5, 1, 0.29, 2, 0.82], rel=0.15)


def renamed(x):
    for i in prange(len(x)):
        i = 2 * i
    return i


def previous(x):
    last = 0.0
    for i in prange(len(x)):
        x[i], last = x[i] - last, x[i]


def running(x):
    total = 0.0
    for i in prange(len(x)):
        total += x[i]
        x[i] = total


def mixed(x):
    total = 0.0
    for i in prange(len(x)):
        total = total * 2 + x[i]


def afterwards(x):
    for i in prange(len(x)):
        value = x[i]
    return value


def recurrence(x):
    for i in prange(1, len(x)):
        x[i] += x[i - 1]


def scratch(x):
    spare = np.zeros(2, x.dtype)
    for i in prange(len(x)):
        spare[0] = x[i]
        x[i] = spare[0] + 1


def counter(x):
    ends = np.zeros(2, int)
    for i in prange(len(x)):
        x[ends[i % 2]] = 1
        ends[i % 2] += 1


@pytest.mark.parametrize(
    "function, name",
    [(renamed, "i"), (previous, "last"), (running, "total"), (mixed, "total"), (afterwards, "value"),
     (recurrence, "x"), (scratch, "spare"), (counter, "ends")],
)  # fmt: skip
def test_anything_else_that_is_carried_is_refused_by_name(function, name):
    with pytest.raises(js.CompileError, match=rf"(?s)'{name}'.*test_prange.py\", line \d+"):
        js.dpjit(function)(x := X.copy())
    assert_same(x, X)


@slow
def test_a_variable_that_an_iteration_did_not_assign_fails_by_name():
    @js.dpjit
    def run(x):
        for i in prange(len(x)):
            if x[i] > 0:
                kept = x[i]
            x[i] = kept

    with pytest.raises(js.KernelError, match=r"UnboundLocalError.*'kept'"):
        run(X.copy())


@slow
def test_a_red_black_sweep_is_no_recurrence():
    def run(x):
        for i in prange(1, len(x) - 1, 2):
            x[i] = x[i - 1] + x[i + 1]

    agrees(run, X)


def deposit(grid, k):
    grid[k] += 1


def with_a_dict(x):
    for i in prange(3):
        x[i] = {0: 5}.get(i, 1) * x[i]


def with_a_break(x):
    for i in prange(3):
        if i == 2:
            break
        x[i] = 7


def with_a_colliding_helper(x):
    for i in prange(3):
        deposit(x, i // 2)


def with_an_alias(x):
    later = x[1:]
    for i in prange(3):
        later[i] = x[i]


@slow
@pytest.mark.parametrize("function", [with_a_dict, with_a_break, with_a_colliding_helper, with_an_alias])
def test_a_body_that_cannot_be_a_kernel_warns_once_and_is_right(function, recwarn):
    line = function.__code__.co_firstlineno + 1 + (function is with_an_alias)
    decorated = agrees(function, X, warns=f"line {line}: this prange loop cannot be a kernel")
    decorated(X.copy())
    assert not recwarn


def test_an_ordinary_loop_over_elements_is_a_kernel_of_one_item():
    def run(x, decay):
        level = 0.0
        for i in range(1, len(x)):
            level = decay * level + x[i]
            x[i] = x[i - 1] + level
        return level, i

    agrees(run, X, 0.5)
    assert kinds(run, X, 0.5) == ["one item"]


@slow
def test_such_a_loop_can_search_and_return():
    def find(m, wanted):
        for i, _ in enumerate(m[:, 0]):
            j = 0
            while j < m.shape[1]:
                if m[i, j] == wanted:
                    return i, j
                j += 1
        return None

    def search(x, wanted):
        for value in x:
            if value > wanted:
                break
        else:
            value = -x[0]
        return value

    for wanted in 1.5, 99.0:
        agrees(find, M, wanted)
        agrees(search, X, wanted)
    assert kinds(search, X, 1.5) == ["one item"]


@slow
def test_such_a_loop_keeps_pythons_floats_and_errors():
    def clock(x, dt):
        t = 1e6
        for i in range(len(x)):
            t += dt
            x[i] = t - 1e6
            if i == 400:
                raise KeyError(i)

    def guarded(x):
        try:
            for i in range(9):
                x[i] = 1
        except IndexError:
            x[0] = 2

    if real() == np.float64:
        agrees(clock, X, 0.01)
    with pytest.raises(KeyError, match="400"):
        js.dpjit(clock)(numbers(500), 0.5)
    agrees(guarded, X[:3], warns="too late")


def advance(state):
    for i in prange(len(state.x)):
        state.x[i] += 1


def swap(x, i, j):
    x[i], x[j] = x[j], x[i]


@slow
def test_such_a_loop_is_judged_with_its_helpers():
    def stepping(state, trail):
        for step in range(2):
            advance(state)
            trail[step] = step

    def reversing(x):
        for i in range(len(x) // 2):
            swap(x, i, -1 - i)

    assert "one item" not in kinds(stepping, types.SimpleNamespace(x=X), X[:2])
    agrees(reversing, X)
    assert kinds(reversing, X) == ["one item"]


@slow
def test_a_new_range_compiles_nothing():
    def run(x, columns):
        for i in prange(len(x)):
            for j in columns:
                x[i, j] += 1

    decorated, before = agrees(run, M, range(1, 9, 2)), js.cache_info()
    decorated(M.copy(), range(7, 2, -1))
    assert (js.cache_info().compiles, js.cache_info().disk_hits) == (before.compiles, before.disk_hits)


@slow
def test_errors_in_loops_name_the_users_line():
    def ordinary(x):
        for i in range(len(x)):
            x[i] = x[i + 1]

    def parallel(x):
        for i in prange(len(x)):
            x[i] = X[i + 1]

    for function in js.dpjit(ordinary), js.dpjit(boundscheck=True)(parallel):
        with pytest.raises(js.KernelError, match="IndexError") as caught:
            function(X.copy())
        assert caught.value.line == function.py_func.__code__.co_firstlineno + 2
