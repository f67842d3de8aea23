"""`dpjit`: what passes between the iterations of a `prange` loop through its arrays."""

import gc
import types
import weakref

import numpy as np
import pytest

import jitsycl as js
from jitsycl import prange
from tests.support.dpjit import agrees, assert_same, kinds, numbers

slow = pytest.mark.slow
X, M, BINS = numbers(301), numbers(23, 23), abs(numbers(301, dtype="i8")) % 5


def copy_back(x, i):
    if i == 0:
        return
    x[i] = x[i - 1]


def is_red(i, j):
    return (i + j) % 2 == 0


def bumped(v, by):
    v = v.copy()
    v[0] += by
    return v.sum()


def ordered(a, b):
    return (b, a) if a > b else (a, b)


def loop(tmp_path, body):
    """A function with `body` in a prange loop over `i`."""
    lines = "".join(f"        {line}\n" for line in body.splitlines())
    (path := tmp_path / "loop.py").write_text(f"def run(x, m, k):\n    for i in prange(23):\n{lines}")
    exec(compile(path.read_text(), str(path), "exec"), scope := dict(globals()))
    return scope["run"]


@pytest.mark.parametrize(
    "name, body",
    [
        ("x", "if i > 0: x[i] = x[i - 1]"),
        ("x", "x[i + k] = x[i]"),
        ("x", "x[i] += x[i - k] if i >= k else 0"),
        ("x", "x[i] -= x[k]"),
        ("x", "x[2 * i] = x[i]"),
        ("x", "x[i] = x[22 - i]"),
        ("x", "x[i] = x[:i].sum()"),
        ("x", "if x[i] < 0: x[i] = x[i - 1]"),
        ("x", "x[i] = 1\nx[i + 1] = 2"),
        ("x", "x[i // 2] = i"),
        ("x", "x[i % 2] += m[i, 0]\nm[i, 1] = x[i % 2]"),
        ("x", "x[i % 2] += i\nx[i % 3] *= 2"),
        ("x", "for d in (-1, 1): x[i + 1] += x[i + 1 + d]"),
        ("x", "copy_back(x, i)"),
        ("m", "m[i] = m[i - 1]"),
        ("m", "m[i, :] = m[i - 1, k]"),
        ("m", "for j in range(len(m[i])): m[i, j] = m[j, i]"),
        ("m", "row, above = m[i], m[i - 1]\nfor j in range(23): row[j] += above[j]"),
    ],
)
def test_a_dependence_is_refused_with_an_example(tmp_path, name, body):
    x, m = X.copy(), M.copy()
    with pytest.raises(js.CompileError, match=rf"carries '{name}'.*: i = \d+ writes {name}\[\d"):
        js.dpjit(loop(tmp_path, body))(x, m, 9)
    assert_same((x, m), (X, M))


@slow
@pytest.mark.parametrize(
    "body",
    [
        "x[i + 23 + k] = x[i]",
        "if i % 2 and x[i] > 0: x[i] = x[i - 1] + x[i + 1]",
        "for j in range(1 + i % 2, 22, 2):\n if 0 < i < 22: m[i, j] = m[i - 1, j] + m[i + 1, j]",
        "if i == k: continue\nfor j in range(23): m[i, j] -= m[k, j]",
        "for j in range(23):\n if j == i: break\n m[i, j] = m[j, i]",
        "for j in range(23):\n if is_red(i, j) and i: m[i, j] = m[i - 1, j]",
        "for j in range(23):\n if i:\n  if np.mod(i + j, 2): continue\n  m[i, j] = m[i - 1, j]",
        "x[k] += x[k + 1] * m[i, 0]",
        "m[i // 4, i % 4] += 1\nx[i] = m[i // 4, i % 4]",
        "p = m[0]\np = p[:2] + x[i]\np[0] = 1\nx[i] = p.sum()",
        "x[i] = bumped(m[0, :2], i)",
        "for j in range(i, 23): m[i, j] = j",
        "a, b, c = m[i, :3]\n" + "a, b = ordered(a, b)\nb, c = ordered(b, c)\n" * 6 + "x[i] = b",
        "t0 = x[i]\n"
        + "".join(f"t{n + 1} = t{n} * t{n} / 2\n" for n in range(23))
        + "if t23: x[i] = x[i + 23]",
        "if i < 11: x[i], x[22 - i] = x[22 - i], x[i]",
        "if m[i, 0] == m[k, 0] and m[i, 1] == m[k, 1]: x[0] = i",
    ],
)
def test_iterations_that_never_meet_are_one_kernel(tmp_path, body):
    agrees(run := loop(tmp_path, body), X, M, 9)
    assert kinds(run, X, M, 9) == ["prange"]


@slow
def test_a_dependence_may_come_with_a_later_call(tmp_path):
    run = agrees(loop(tmp_path, "x[i + k] = x[i]"), X, M, 23)
    with pytest.raises(js.CompileError, match="carries 'x'"):
        run(X.copy(), M, 22)


@slow
def test_shortest_paths():
    def run(d, via):
        for k in range(len(d)):
            for i in prange(len(d)):
                for j in range(len(d)):
                    if d[i, k] + d[k, j] < d[i, j]:
                        d[i, j], via[i, j] = d[i, k] + d[k, j], via[k, j]

    agrees(run, abs(M[:6, :6]), np.arange(36).reshape(6, 6))


@slow
def test_a_dependence_in_the_inner_loop_of_a_nest_keeps_that_in_order():
    def run(m, k):
        for i in prange(len(m)):
            for j in prange(len(m)):
                if j >= k:
                    m[i, j] += m[i, j - k]

    agrees(run, M, 3)


def row_of(grid, n):
    return grid[n]


@slow
def test_updates_are_atomic_however_the_array_is_reached():
    def run(at, a, b, pair, grid, things):
        for i in prange(len(at)):
            k = at[i]
            pair[i % 2][k] += 1
            for counts in a, b:
                counts[k] += 1
            row_of(grid, 0)[k] += 1
            np.transpose(grid)[k, 1] += 1
            for n, thing in enumerate(things):
                thing.counts[k] += n + 1

    a, b, c, d, e, f = (np.zeros(5, "i4") for _ in range(6))
    things = types.SimpleNamespace(counts=e), types.SimpleNamespace(counts=f)
    args = BINS, a, b, (c, d), np.zeros((2, 5), "i4"), things
    (step,) = agrees(run, *args).explain(*args).steps
    assert step.source.count("_at(") == 5


def count_in(k, *arrays):
    for counts in arrays:
        counts[k] += 1


@slow
@pytest.mark.parametrize(
    "body",
    [
        "v = x[slice(0, 2)]\nv[i % 2] += 1",
        "np.add(m[0], 1, m[0])",
        "for v in (x,) + (x,): v[i % 2] += 1",
        "pair = (*(m[0], m[1]), x)\npair[1][i % 2] += 1",
        "v = (w := x)\nv[i % 2] += 1",
        "v = x[:]\nv = v[23 - i :]\nv[i] += 1",
    ],
)
def test_so_are_those_through_any_view(tmp_path, body):
    steps = agrees(loop(tmp_path, body), X, M, 9).explain(X, M, 9).steps
    (step,) = (each for each in steps if each.kind == "prange")
    assert "_at(" in step.source or "_whole(" in step.source


@slow
def test_a_helper_with_such_an_update_runs_in_order(tmp_path):
    agrees(loop(tmp_path, "count_in(*(i % 2, x))"), X, M, 9, warns="count_in() updates 'x'")


@slow
def test_a_gather_from_the_array_that_is_written_warns():
    def run(x, at):
        for i in prange(23):
            x[i] = x[at[i]]

    agrees(run, X, BINS + 23, warns="indices from the data")


@slow
def test_with_numpys_arrays_the_call_itself_fails():
    @js.dpjit
    def check(x):
        for i in prange(len(x)):
            if x[i] < 0:
                raise ValueError("negative")

    with pytest.raises(js.KernelError, match="negative"):
        check(X)


def put(x, i):
    x[i] = 1


def outer_put(x, i):
    put(x, i)


@slow
def test_a_helper_that_is_defined_again_is_read_again(monkeypatch):
    def run(x):
        for i in prange(len(x)):
            outer_put(x, i)

    decorated = agrees(run, X)
    monkeypatch.setitem(globals(), "put", copy_back)
    with pytest.raises(js.CompileError, match="carries 'x'"):
        decorated(X.copy())


@slow
def test_integer_elements_take_whole_floats_only():
    def run(counts, at, weight):
        for i in prange(len(at)):
            counts[at[i]] -= weight

    agrees(run, np.full(5, 99, "i4"), BINS, 2.0)
    with pytest.raises(js.KernelError, match="fractions"):
        js.dpjit(run)(np.full(5, 99, "i4"), BINS, 0.5)


def test_a_loop_does_not_keep_its_arrays():
    @js.dpjit
    def run(x):
        for i in prange(1, len(x), 2):
            x[i] = x[i - 1]

    run(x := X.copy())
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None
