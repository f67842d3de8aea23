"""`dpjit`: array statements, and the Python around them."""

import collections
import dataclasses
import functools
import math
import traceback

import numba
import numpy as np
import pytest
import scipy.sparse
import scipy.special

import jitsycl as js
from tests.support.dpjit import agrees, assert_same, kinds, numbers

slow = pytest.mark.slow
X, M = numbers(37), numbers(6, 9)


def relax(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])
    return u


def test_a_stencil_reads_before_it_writes_and_gives_back_its_argument():
    decorated, u, a = agrees(relax, X, 3), X.copy(), js.asarray(X)
    assert decorated(u, 1) is u and decorated(a, 1) is a
    assert_same(a.numpy(), u)


def test_new_sizes_and_numbers_compile_nothing():
    @js.dpjit
    def scaled(x, alpha):
        total = 0.0
        for i in js.prange(len(x)):
            total += alpha * x[i]
        return total + (alpha * x).sum()

    scaled(X, 2.0)
    before = js.cache_info()
    for size, alpha in (1, 0.5), (64, -1.0), (1001, 4.0):
        assert scaled(numbers(size), alpha) == 2 * alpha * numbers(size).sum()
    after = js.cache_info()
    assert (after.compiles, after.disk_hits) == (before.compiles, before.disk_hits)


def test_statements_fuse_and_dead_temporaries_get_no_memory():
    def chain(x, y, steps):
        for _ in range(steps):
            a = np.exp(x) + y
            b = a * a
            y += np.sqrt(b) - a

    (step,) = agrees(chain, X, numbers(37, seed=1), 2).explain(X, X.copy(), 2).steps
    assert (step.kind, step.runs, len(step.lines)) == ("fused", 2, 3)
    assert "a2" not in step.source


@slow
def test_softmax_is_one_kernel():
    def softmax(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    agrees(softmax, numbers(9, 70))
    assert kinds(softmax, numbers(9, 70)) == ["fused"]


def conjugate_gradients(matrix, b):
    x, r, p, steps = np.zeros_like(b), b.copy(), b.copy(), 0
    squared = r @ r
    while math.sqrt(squared) > 1e-3:
        q = matrix @ p
        alpha = squared / (p @ q)
        x += alpha * p
        r -= alpha * q
        squared, before = r @ r, squared
        p = r + squared / before * p
        steps += 1
    return x, steps


@slow
def test_a_while_loop_on_a_reduction_with_a_dense_or_a_sparse_matrix():
    matrix = (4 * np.eye(12) - np.eye(12, k=1) - np.eye(12, k=-1)).astype("f4")
    wanted = conjugate_gradients(matrix, numbers(12))
    decorated = agrees(conjugate_gradients, matrix, numbers(12), rtol=1e-3)
    assert_same(decorated(scipy.sparse.csr_array(matrix), numbers(12)), wanted, 1e-3)


def test_shapes_that_do_not_fit_raise_at_the_line_before_anything_is_written():
    @js.dpjit
    def add(a, b):
        a[0] = 7
        a += b

    a = np.zeros(3, "f4")
    with pytest.raises(ValueError, match=r"\(3,\) \(4,\)") as caught:
        add(a, np.ones(4, "f4"))
    assert a.tolist() == [7, 0, 0]
    assert [f.line for f in traceback.extract_tb(caught.tb) if f.name == "add"] == ["a += b"]


def test_results_are_of_the_kind_that_was_passed():
    @js.dpjit
    def parts(x):
        doubled = 2 * x
        return {"new": [doubled, doubled[1:]], "view": x[::2], "number": x[3], "python": len(x)}

    host = parts(given := X.copy())
    assert np.shares_memory(host["view"], given) and np.shares_memory(*host["new"])
    assert_same(host, parts.py_func(given))
    device = parts(js.asarray(X))
    assert {type(each) for each in (*device["new"], device["view"])} == {js.Array}
    assert_same(device["number"], X[3])


@slow
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[40::-2],
        lambda a: a.reshape(-1, 500)[:, 3],
        lambda a: a.astype(">f4")[:9],
        lambda a: np.frombuffer(bytearray(b"\0" + a[:9].tobytes()), "f4", offset=1),
    ],
)
def test_numpy_arguments_in_any_layout(view):
    whole = numbers(50_000)
    given, wanted = view(whole), relax(view(whole).astype("f4"), 1)
    js.dpjit(relax)(given, 1)
    assert given.tolist() == wanted.tolist()


def test_numpy_arguments_that_overlap_do_so_on_the_device():
    def shift(a, b):
        a += 1
        b += a

    ours, theirs = numbers(100_000), numbers(100_000)
    js.dpjit(shift)(ours[10:30], ours[15:35])
    shift(theirs[10:30], theirs[15:35])
    assert_same(ours, theirs)
    with pytest.raises(ValueError, match="read-only"):
        js.dpjit(shift)(np.broadcast_to(X, (37,)), X.copy())


@dataclasses.dataclass
class Vector:
    data: np.ndarray

    def __add__(self, other):
        return Vector(self.data + other.data)


class Field:
    def __init__(self, u):
        self.u, self.__steps, self.history = u + 0, 0, []

    @property
    def total(self):
        return self.u.sum()

    def step(self, dt):
        self.u = self.u + dt
        self.u[0] += 1
        self.__steps += 1
        self.history.append(self.total)


class Damped(Field):
    @js.dpjit
    def step(self, dt):
        super().step(dt)
        self.u *= 0.5


@slow
def test_objects_methods_properties_and_operators():
    def run(field, x):
        field.step(0.25)
        other = Field(x)
        other.step(1)
        return other, Vector(x) + Vector(field.u), field.total

    agrees(run, Field(X), X)
    damped = Damped(X)
    damped.step(1)
    assert_same(damped.u, (X + 1 + (np.arange(37) == 0)) / 2)
    assert type(damped.history[0]) is np.float32


TOTAL = None


@slow
def test_globals_closures_and_containers_never_hold_a_stand_in():
    Pair = collections.namedtuple("Pair", "first second")

    def run(x, out, scale=2, *rest, **named):
        global TOTAL

        def scaled(y):
            return y * scale + sum(named.values())

        TOTAL = scaled(x).sum()
        out["a"] = functools.partial(np.add, 1)(x)
        out["b"] += [(lambda y: -y)(x)]
        first, *others = (row.max() for row in x.reshape(3, -1))
        return Pair(first, others), isinstance(x, np.ndarray), f"{x[0]:.2f} {x[:2]}"

    agrees(run, numbers(6), {"b": []})
    assert_same(TOTAL, 2 * numbers(6).sum())


@js.kernel
def doubling(item, a):
    a[item.get_id(0)] *= 2


@js.vectorize
def relu(x):
    return max(x, 0)


@slow
def test_it_calls_kernels_algorithms_ufuncs_and_other_functions():
    inner, helper = js.dpjit(relax), numba.njit(lambda x, n: x * n)
    theirs = numba.vectorize(lambda a, b: a - b)
    widths = js.guvectorize("(n)->()")(lambda row, out: out.fill(row.max() - row.min()))

    @js.dpjit
    def run(x):
        y = inner(x + 1, 1)
        doubling[len(x)](x)
        return theirs(relu(y), helper(x, 2)), js.algorithms.sort(x), widths(x.reshape(2, -1))

    x = numbers(8)
    wanted = np.maximum(relax(x + 1, 1), 0) - 4 * x, np.sort(2 * x), np.ptp(2 * x.reshape(2, -1), 1)
    assert_same(run(x), wanted)
    assert_same(x, 2 * numbers(8))
    assert kinds(lambda x: relu(x) + 1, x) == ["fused"]


def test_work_on_the_host_warns_once_and_keeps_its_writes():
    def shuffled(x):
        x += 1
        np.random.default_rng(0).shuffle(x)
        return x + 1

    decorated = agrees(shuffled, X, warns="shuffle() runs on the host")
    assert_same(decorated(js.asarray(X)).numpy(), shuffled(X.copy()))


def test_printing_shows_the_present_values(capsys):
    @js.dpjit
    def show(x):
        held = [x]
        x += 1
        print(x, x[0], held)

    show(np.zeros(2, "f4"))
    assert capsys.readouterr().out == "[1. 1.] 1.0 [array([1., 1.], dtype=float32)]\n"


def test_a_function_with_no_source_still_runs_on_the_device():
    scope = {"np": np, "prange": js.prange}
    exec("def f(x):\n y = np.zeros(3, x.dtype)\n for i in prange(3): y[i] = x[i:].sum()\n return y", scope)
    agrees(scope["f"], X, warns="Python has no source")


def test_it_can_be_recorded_in_a_graph():
    u, wanted = js.asarray(X), relax(X.copy(), 2)
    with js.Graph() as graph:
        js.dpjit(relax)(u, 1)
    graph.replay()
    graph.replay()
    assert_same(u.numpy(), wanted)


@slow
def test_signatures_choose_and_convert():
    @js.dpjit(["i8(i4[:], i4)", numba.float32(numba.float32[:], numba.float32)], parallel=True, cache=True)
    def first(x, scale):
        return x[0] * scale

    assert_same(first(np.int32([3]), 2.5), np.int64(6))
    assert_same(first(np.float32([3]), 2.5), np.float32(7.5))
    with pytest.raises(TypeError, match=r"takes \(int32\[:\], int32\) or .*, got \(int8\[:\], int\)"):
        first(np.int8([3]), 2)


def test_bad_decorations_are_refused():
    with pytest.raises(TypeError, match="no option 'paralel'"):
        js.dpjit(paralel=True)
    with pytest.raises(TypeError, match="takes a Python function"):
        js.dpjit(np.sin)
    with pytest.raises(TypeError, match="no generator"):
        js.dpjit(lambda: (yield))


def test_explain_leaves_its_arguments_and_shows_as_text_and_html():
    u = X.copy()
    explanation = js.dpjit(relax).explain(u, 3)
    assert_same(u, X)
    line = relax.__code__.co_firstlineno + 2
    assert f"3 times\n  {line:>4}  u[1:-1] = 0.5" in str(explanation)
    assert "def fused_add_multiply(" in explanation._repr_html_()


# Each gives a list, so that its statements share kernels.
FUNCTIONS = {
    "creation": lambda x, m, k: [
        *(
            np.zeros((2, 3), x.dtype),
            np.ones(4, int),
            np.full(3, x[1]),
            np.full_like(k, 2.5),
            np.eye(3, 4, 1),
        ),
        *(np.arange(5), np.arange(1, 2, 0.25), np.linspace(0, 1, 7), np.array([x[0], 2]), np.array([x, x])),
        *(np.zeros((2, 3), order="F").flags.f_contiguous, np.asarray(k, "f4"), np.indices((2, 3))),
    ],
    "views": lambda x, m, k: [
        *(m.T, np.flip(m, 0), m.reshape(3, -1), m.T.ravel(), np.moveaxis(m[None], 0, 2), m.diagonal(1)),
        *(np.broadcast_to(x, (2, 37)), np.split(m, 3, 1), np.atleast_2d(x), m.reshape(9, 6, order="F")),
        *((1j * x).imag, np.shape(m), x.view("i4"), m.flat[7]),
    ],
    "joining": lambda x, m, k: [
        *(np.concatenate([x, k]), np.stack([x, -x], 1), np.vstack([m, m[0]]), np.hstack([x, 1])),
        *(np.roll(m, (1, -2), (0, 1)), np.tile(x, (2, 2)), np.repeat(m, 2, 1), np.column_stack([x, x])),
        *(
            np.pad(m, 1),
            np.pad(m, (1, 2), "edge"),
            np.meshgrid(x[:3], x[:4]),
            np.triu(m, 1),
            np.diag(x[:3], -1),
        ),
    ],
    "reducing": lambda x, m, k: [
        *(
            np.ptp(m, 0),
            m.std(1),
            np.count_nonzero(m),
            np.average(x, weights=abs(x)),
            np.linalg.norm(m, axis=1),
        ),
        *(
            np.trace(m),
            np.vdot(m, m),
            np.inner(m, m),
            m.argmax(),
            np.add.reduce(m),
            np.cumsum(k),
            np.nansum(x),
        ),
        *(
            sum(x),
            max(x),
            any(x > 1),
            np.allclose(x, x + 1e-9),
            np.array_equal(x, -x),
            np.maximum.accumulate(x),
        ),
    ],
    "elements": lambda x, m, k: [
        *(np.where(x > 0, x, 0), x.clip(-1, 1), np.round(x, 1), np.diff(m, 2), np.outer(x, k), divmod(k, 3)),
        *(np.cross(m[:, :3], m[:, 3:6]), np.subtract.outer(k, k), scipy.special.erf(x), np.angle(x + 1j)),
        *(
            np.nan_to_num(np.where(x > 0, np.inf, x)),
            np.add(x, 1, out=x.copy(), where=x > 0),
            np.float32(k[1]),
        ),
    ],
    "searching": lambda x, m, k: [
        *(x[x > 0], x[k], np.take(m, [1, 0], 1), np.nonzero(m > 1), np.argwhere(m > 1), np.sort(m)),
        *(np.argsort(x, kind="stable"), np.median(m, 0), np.bincount(abs(k)), np.histogram(x, 4, (-2, 2))[0]),
    ],
}


@slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_functions(name):
    agrees(FUNCTIONS[name], X, M, numbers(5, dtype="i8"))


@slow
def test_functions_that_write():
    def run(x, m, k):
        np.add.at(x, k, 1)
        np.copyto(m, x[:9], where=m > 0)
        np.fill_diagonal(m, 5)
        x[x < 0] = 0
        x[k] *= 2
        m.sort()
        k.fill(3)

    agrees(run, X, M, np.array([1, 1, -2, 5]))
