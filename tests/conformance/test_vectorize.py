"""`vectorize` and `guvectorize`, ours and Numba's."""

import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from jitsycl.frontends import core_loops
from jitsycl.frontends.guvectorize import generalized
from jitsycl.frontends.vectorize import vectorized
from tests.support import children
from tests.support.aspects import real
from tests.support.kernels import each

f4, f8, i1, i4, i8, u1, c8 = map(np.dtype, "f4 f8 i1 i4 i8 u1 c8".split())
ROWS = np.float32([[1, -2, 3, 0, 5], [4, 5, -6, 1, 1], [-7, 8, 9, 2, -3]])
slow = pytest.mark.slow


def add(a, b):
    return a + b


def running(x, start, out):
    for k in range(len(x)):
        start += x[k]
        out[k] = start


def extremes(x, low, high):
    low[0] = high[0] = x[0]
    for value in x:
        low[0], high[0] = min(low[0], value), max(high[0], value)


@js.vectorize
def relu(x):
    return x if x > 0 else 0


plus = js.vectorize(add)
typed_plus = js.vectorize(["i4(i4, i4)", "f4(f4, f4)", "f8(f8, f8)"], identity=0)(add)
cumulative = js.guvectorize("(n),()->(n)")(running)
bounds = js.guvectorize(["void(i4[:], i4[:], i4[:])", "f4[:], f4[:], f4[:]"], "(n)->(),()")(extremes)


def refusal(function, *args):
    with pytest.raises(js.CompileError) as raised:
        js.kernel(function)[1](*args)
    return str(raised.value)


def test_a_vectorized_function_in_a_kernel():
    @js.kernel
    def use(item, x, out):
        i = item.get_id(0)
        out[0, i] = relu(x[i, 1])
        out[1, i] = 2 * relu(plus(x[i], x[0]))
        typed_plus(x[i], 1, out=out[2, i])
        out[3, i] = plus(x[i][:, None], (1, 2)).sum(axis=1)
        out[4, i] = x[i]
        relu(out[4, i, :-1], out[4, i, 1:])

    use[3](ROWS, out := np.zeros((5, *ROWS.shape), "f4"))
    positive = np.maximum(ROWS, 0)
    assert_array_equal(out[0], np.broadcast_to(positive[:, 1:2], ROWS.shape))
    assert_array_equal(out[1:4], [2 * np.maximum(ROWS + ROWS[0], 0), ROWS + 1, 2 * ROWS + 3])
    assert_array_equal(out[4], np.column_stack([ROWS[:, 0], positive[:, :-1]]))


@slow
def test_numbas_widen_integers_and_ours_do_not():
    free, typed = numba.vectorize(add), numba.vectorize(["u1(u1, u1)", "f8(f8, f8)"])(add)
    wrapper = vectorized(free)

    @js.kernel
    def use(item, a, out):
        out[0], out[1], out[2], out[3] = free(a, a), typed(a, a), plus(a, a), typed_plus(a, a)
        out[4] = free(a[0], a[1]), wrapper(a[0], a[1])

    use[1](a := np.uint8([200, 100]), out := np.zeros((5, 2), "i8"))
    assert_array_equal(out, [free(a, a), typed(a, a), a + a, [400, 200], [300, 300]])
    assert out[0, 0] == 400


def test_a_generalized_function_in_a_kernel():
    @js.kernel
    def use(item, x, sums, ends):
        i = item.get_id(0)
        cumulative(x[i], 10, sums[0, i])
        sums[1, i] = cumulative(-x[i], x[i, 0])[::-1]
        bounds(x[i], out=(ends[0, i, ...], ends[1, i : i + 1]))
        ends[2, i], ends[3, i] = bounds(x[i].astype(np.int8))

    use[3](ROWS, sums := np.zeros((2, *ROWS.shape), "f4"), ends := np.zeros((4, 3), "f4"))
    assert_array_equal(sums, [ROWS.cumsum(1) + 10, (ROWS[:, :1] - ROWS.cumsum(1))[:, ::-1]])
    assert_array_equal(ends, [ROWS.min(1), ROWS.max(1)] * 2)


@pytest.mark.parametrize("signatures", [(), ["void(u1[:], u1[:], i8[:])"]])
@slow
def test_numbas_generalized_function(signatures):
    def doubled(x, unused, out):
        out[0] = x[0] + x[1]

    theirs = numba.guvectorize(*[signatures] * bool(signatures), "(n),()->()")(doubled)
    x, wanted = np.uint8([[200, 100], [255, 255]]), [300, 510]

    @js.kernel
    def use(item, x, out):
        theirs(x[item.get_id(0)], 1, out[item.get_id(0), ...])

    use[2](x, out := np.zeros(2, "i8"))
    ours = generalized(theirs)
    assert out.tolist() == wanted == ours(js.asarray(x), 1, js.zeros(2, "i8")).tolist()
    assert theirs(x, 1, np.zeros(2, "i8")).tolist() == wanted
    assert generalized(theirs) is ours is generalized(ours) and vectorized(theirs) is None


@slow
@pytest.mark.parametrize("target", ["spirv", "ptx"])
def test_float64_in_a_signature_needs_no_fp64(target):
    ours, theirs = js.vectorize("f8(f8, f8)")(add), numba.vectorize("f8(f8, f8)")(add)
    rows = js.guvectorize("void(f8[:], f8, f8[:])", "(n),()->(n)")(running)

    @js.kernel
    def use(item, x):
        x[0] = rows(ours(x[1], theirs(x[2], 1)), 0.5)

    assert "double" not in use[1].compile(ROWS, target=target, aspects=[]).llvm
    assert "double" in use[1].compile(ROWS, target=target, aspects=["fp64"]).llvm


def test_wrong_calls_in_a_kernel():
    pair, exact = js.vectorize(lambda x: (x, x)), js.vectorize("u1(u1)")(lambda x: x)
    for function, message in [
        (lambda item, x: plus(x[0]), "takes 2 inputs"),
        (lambda item, x: relu(x[0], where=True), "no keyword but `out`"),
        (lambda item, x: relu(None), "needs numbers"),
        (lambda item, x: pair(x[0, 0]), "must return a number"),
        (lambda item, x: exact(x[0]), "no signature that (float32) casts to"),
        (lambda item, x: exact(300), "300 does not fit uint8"),
        (lambda item, x: cumulative(x, 0, x), "input 0 must be 1-D"),
        (lambda item, x: bounds(x[0], x[1, 0], x[1, 1]), "pass a[i, ...]"),
        (lambda item, x: bounds(x[0], np.zeros(1, np.int8)), "cannot store float32 in its output 0"),
        (lambda item, x: cumulative(np.ones(2), 0, np.ones(3)), "needs a length of 2"),
    ]:
        assert message in refusal(function, ROWS)


def test_core_dimensions_that_differ_while_a_kernel_runs():
    @js.kernel
    def use(item, x, n):
        cumulative(x[0], 0, x[1, :n])

    with pytest.raises(js.KernelError, match="needs a length of 5"):
        use[1](x := ROWS.copy(), 4)
    assert_array_equal(x, ROWS)


@slow
def test_a_parallel_ufunc_is_refused_even_with_numpys_name():
    function = np.add

    @js.kernel
    def use(item, x):
        x[0] = function(x[0], x[1])

    use[1](np.float32([1, 2]))
    function = numba.vectorize("f4(f4, f4)", target="parallel")(add)
    with pytest.raises(js.CompileError, match='target="parallel"'):
        use[1](np.float32([1, 2]))
    assert vectorized(function) is None


@pytest.mark.parametrize("decorator", [js.vectorize, pytest.param(numba.vectorize, marks=slow)])
def test_a_redefined_helper_is_noticed(decorator):
    def step(x):
        return x

    function, x = decorator(lambda x: step(x)), np.int32([1, 2])
    assert vectorized(function).loop((i4,), True) == (i4, i4) and each(function, x).tolist() == [1, 2]

    def step(x):  # noqa: F811
        return np.float32(x) * 3

    assert vectorized(function).loop((i4,), True) == (i4, f4) and each(function, x).tolist() == [3, 6]


@slow
def test_signatures_are_chosen_as_numpy_does():
    theirs = numba.vectorize(["i4(i4, i4)", "f4(f4, f4)", "f8(f8, f8)"], identity=0)(add)
    operands = [np.dtype("?"), i1, i4, i8, f4, f8, int, float]
    for pair in [(a, b) for a in operands for b in operands]:
        wanted = theirs(*(x(1) if isinstance(x, type) else np.ones(1, x) for x in pair)).dtype
        assert typed_plus.loop(pair, True) == vectorized(theirs).loop(pair, True) == (wanted,) * 3, pair
    assert (vectorized(theirs).identity, vectorized(theirs).nin) == (0, 2)
    assert vectorized(theirs) is vectorized(theirs)


def test_loops():
    assert typed_plus.loop((i1, int), True) == (i4,) * 3 and typed_plus.loop((i8, f4), False) == (f4,) * 3
    assert typed_plus.loop((f4, float), True) == (f4,) * 3 and typed_plus.loop((f4, f8), True) == (f8,) * 3
    assert js.vectorize("f4(f4)")(lambda x: x).loop((float,), True) == (f4, f4)
    assert js.vectorize("(i4, i4)")(lambda a, b: a < b).loop((i1, i1), True) == (i4, i4, bool)
    assert plus.loop((u1, int), True) == (u1,) * 3 and plus.loop((f4, complex), True) == (f4, c8, c8)
    assert plus.loop((i4, float), False) == (i4, f4, f4) and plus.loop((f4, int), True) == (f4, i8, f4)
    assert js.vectorize(lambda x: 1).loop((f4,), True) == (f4, i8)
    assert typed_plus(1, np.int8(2)) == 3 and vectorized(add) is None and vectorized(plus) is plus
    with pytest.raises(js.InvalidTypeError, match=r"no signature that \(complex64, int\)"):
        typed_plus.loop((c8, int), True)
    with pytest.raises(js.InvalidTypeError, match="takes 2 inputs"):
        plus.loop((f4,), True)


@pytest.mark.parametrize("shape", [(), (0,), (3,), pytest.param((2, 3, 2), marks=slow), (2, 3, 1, 2, 2)])
def test_any_number_of_loop_dimensions(shape):
    x = np.arange(np.prod(shape, dtype=int) * 5, dtype="i4").reshape(*shape, 5)
    start = np.arange(np.prod(shape[-1:], dtype=int), dtype="i4").reshape(shape[-1:])
    assert_array_equal(cumulative(x, start), x.cumsum(-1, "i4") + start[..., None], strict=True)


def test_where_results_are():
    low, high = bounds(js.asarray(ROWS))
    assert type(low) is js.Array and (low.tolist(), high.tolist()) == ([-2, -6, -7], [5, 5, 9])
    assert bounds(ROWS[0]) == (-2, 5) and type(bounds(ROWS[0])[0]) is np.float32
    assert_array_equal(cumulative([[0.5, 1]], 1), np.array([[1.5, 2.5]], real()), strict=True)
    host, device = np.zeros(6, "f4")[::2], js.zeros(3, "f4")
    first, second = bounds(js.asarray(ROWS), host, device)
    assert (
        first is host and second is device and (host.tolist(), device.tolist()) == ([-2, -6, -7], [5, 5, 9])
    )


@slow
def test_arrays_are_converted_to_the_signature_and_back():
    small, out, host = js.asarray(ROWS.astype("i1")), js.zeros(3, "c8"), np.zeros(3, ">i8")
    bounds(small, out=(out, host))
    assert (out.tolist(), host.tolist()) == ([-2, -6, -7], [5, 5, 9]) and bounds(small)[0].dtype == i4


@slow
def test_another_librarys_arrays():
    dpnp = pytest.importorskip("dpnp")
    if js.current_device().backend not in ("opencl", "level_zero"):
        pytest.skip("dpnp needs a SYCL device")
    x = dpnp.asarray(ROWS, sycl_queue=js.zeros(1).sycl_queue)
    assert type(cumulative(x, 0)) is type(x) and cumulative(x, 1, out=x) is x
    assert_array_equal(dpnp.asnumpy(x), ROWS.cumsum(1) + 1)


@pytest.mark.parametrize("place", [np.array, js.asarray])
def test_an_output_that_overlaps_an_input(place):
    a = place(ROWS)
    cumulative(a[:-1, ::-1], 0, a[1:])
    assert_array_equal(np.asarray(a)[1:], ROWS[:-1, ::-1].cumsum(1))


def test_scalars_as_arrays_and_writable_inputs():
    def swap(a, b, out):
        out[0] = a[0]
        a[0] = b[0]

    types = numba.float32[:], numba.float32[:], numba.float32[:]
    a = np.float32([1, 2])
    assert js.guvectorize([types], "(),()->()", writable_args=("a",))(swap)(a, 7).tolist() == [1, 2]
    assert a.tolist() == [7, 7]
    with pytest.raises(js.InvalidValueError, match=r"'a'.*writable_args"):
        js.guvectorize(numba.void(*types), "(),()->()")(swap)(a, 8)


def test_new_sizes_compile_nothing_and_a_graph_records():
    cumulative(js.zeros((2, 5), "f4"), 1)
    compiles, x = js.cache_info().compiles, js.ones((7, 3), "f4")
    assert cumulative(js.ones((1, 9), "f4"), 2).tolist() == [list(range(3, 12))]
    with js.Graph() as graph:
        sums = cumulative(x, 0)
        with pytest.raises(js.InvalidTypeError, match="host array"):
            cumulative(ROWS, 0)
    x[...] = 2
    graph.replay()
    assert len(graph) == 1 and sums.tolist() == [[2, 4, 6]] * 7 and js.cache_info().compiles == compiles


def test_a_range_beyond_the_limit_is_split(monkeypatch):
    monkeypatch.setattr(core_loops, "INDEX_LIMIT", 2)
    assert_array_equal(cumulative(ROWS, 0), ROWS.cumsum(1))


def test_wrong_calls_write_nothing():
    x, out = js.asarray(ROWS), js.zeros((3, 5), "f4")
    first = js.guvectorize("(3)->(m)")(lambda x, out: None)
    for call, error, message in [
        (lambda: cumulative(x[:, :4], 0, out), ValueError, "length of 4 for the core dimension n"),
        (lambda: cumulative(1, 0, out), ValueError, "at least 1-D"),
        (lambda: cumulative(x, [1, 2], out), ValueError, "cannot broadcast"),
        (lambda: cumulative(x, 0, out[0]), ValueError, r"needs the shape \(3, 5\)"),
        (lambda: cumulative(x, 0, np.broadcast_to(ROWS, (3, 5))), ValueError, "output 0: .* read-only"),
        (lambda: cumulative(x, 0, [0]), TypeError, "must be an array"),
        (lambda: cumulative(x, "a", out), TypeError, "input 1"),
        (lambda: cumulative(x, 0, out, out=out), TypeError, "takes 2 inputs"),
        (lambda: bounds(ROWS.astype("c8")), TypeError, "no signature"),
        (lambda: bounds(x, out[:, 0].view("i4")), TypeError, "cannot store float32"),
        (lambda: first(x, out), ValueError, "length of 3"),
        (lambda: first(x[:, :3]), ValueError, "no input has the dimension m"),
    ]:
        with pytest.raises(error, match=message) as raised:
            call()
        assert isinstance(raised.value, js.Error)
    assert not out.numpy().any()


def test_wrong_decorations():
    for decorate, message in [
        (lambda: js.vectorize(3), "expected a function, or signatures"),
        (lambda: js.vectorize("f4(f5)"), "got f5"),
        (lambda: js.vectorize("f4(f4)")(add), "has 2 parameters"),
        (lambda: js.vectorize("f4(f4[:], f4)")(add), "only numbers"),
        (lambda: js.vectorize(lambda *x: 0), "one positional parameter"),
        (lambda: js.vectorize(target="tpu"), "expected a target"),
        (lambda: js.vectorize(identity="none"), "identity"),
        (lambda: js.vectorize(forceobj=True), "no option 'forceobj'"),
        (lambda: js.guvectorize(running), "needs a layout"),
        (lambda: js.guvectorize("(n)->n"), "expected a layout"),
        (lambda: js.guvectorize("(n)->(n)")(running), "has 3"),
        (lambda: js.guvectorize("f4[:], f4, f4", "(n)->(),()")(extremes), "array of one element"),
        (lambda: js.guvectorize("f4(f4[:], f4, f4[:])", "(n),()->(n)")(running), "must return void"),
        (lambda: js.guvectorize("(n),()->(n)", writable_args=["out"])(running), "must name inputs"),
    ]:
        with pytest.raises((js.InvalidTypeError, js.InvalidValueError), match=message):
            decorate()


def test_pickling():
    assert pickle.loads(pickle.dumps(relu)) is relu
    twin, rows = pickle.loads(pickle.dumps((typed_plus, bounds)))
    assert (twin.identity, twin.__name__, twin.loop((i1, i1), True)) == (0, "add", (i4,) * 3)
    assert_array_equal(rows(ROWS), [ROWS.min(1), ROWS.max(1)])


@slow
def test_decorating_does_not_import_numba():
    children.run(
        "import sys, jitsycl as js\n"
        "js.vectorize(['f4(f4)'], target='parallel', nopython=True, cache=True)(lambda x: x)\n"
        "js.guvectorize(['void(f4[:, ::1], f4[:])'], '(m,n)->()', fastmath=True)(lambda x, out: None)\n"
        "assert 'numba' not in sys.modules",
        prelude="",
    )
