"""Vectorized functions that the host calls, or that join a trace."""

import math
import sys
import types

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitsycl as js
from jitsycl.frontends import folds, kinds
from jitsycl.frontends.guvectorize import generalized
from jitsycl.frontends.vectorize import applied, vectorized
from jitsycl.fusion import elementwise
from jitsycl.fusion.trace import Trace
from jitsycl.runtime.interop.importing import view_of

ROWS = np.float32([[1, -2, 3, 0, 5], [4, 5, -6, 1, 1], [-7, 8, 9, 2, -3]])
slow = pytest.mark.slow


def subtract(a, b):
    return a - b


def larger(a, b):
    return max(abs(a), abs(b))


def steps(n):
    count = 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        count += 1
    return count


def density(x, mean, sigma):
    return math.exp(-0.5 * ((x - mean) / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))


minus = js.vectorize(subtract)
farthest = js.vectorize(["i4(i4, i4)", "f4(f4, f4)"], identity=0)(larger)


def test_results_are_of_the_kind_that_was_passed():
    assert_array_equal(minus(ROWS, ROWS[0]), ROWS - ROWS[0], strict=True)
    result = minus(ROWS, js.asarray(ROWS[0]))
    assert type(result) is js.Array and result.tolist() == (ROWS - ROWS[0]).tolist()
    assert_array_equal(minus(ROWS, 0.5), ROWS - 0.5, strict=True)
    assert minus(5, 2) == 3 and type(minus(5, 2)) is np.int64
    assert minus(ROWS[:0], 0.5).shape == (0, 5)


@pytest.mark.parametrize("place", [np.array, js.asarray])
def test_out(place):
    a, wide = place(ROWS), place(np.zeros((2, 5), "c8"))
    minus(a[1:], a[:-1], a[1:])
    assert_array_equal(np.asarray(a)[1:], np.diff(ROWS, axis=0))
    assert minus(ROWS[0], 1, out=(wide,)) is wide and wide.tolist() == [(ROWS[0] - 1).tolist()] * 2


def test_wrong_calls_write_nothing():
    x, out, host = js.asarray(ROWS), js.zeros((3, 5), "i4"), np.zeros(5, "f4")
    for call, error, message in [
        (lambda: minus(x), TypeError, "takes 2 inputs"),
        (lambda: minus(x, x, out, out=out), TypeError, "got 4 arguments"),
        (lambda: minus(x, x[:, :2], out), ValueError, "broadcast"),
        (lambda: minus(x, x, out), TypeError, "cannot cast float32 to int32"),
        (lambda: minus(x, x, host), ValueError, "cannot assign shape"),
        (lambda: minus(x, x, [0]), TypeError, "must be an array"),
        (lambda: minus(x, x, np.broadcast_to(host, (3, 5))), ValueError, "read-only"),
        (lambda: minus(out, 2**40, out), ValueError, "out of bounds"),
        (lambda: farthest(x, 1j), TypeError, "no signature"),
        (lambda: applied(Trace(x.queue), minus, [x[0], x[1]], host), TypeError, "on the device"),
        (lambda: minus.reduce(x, None), ValueError, "not reorderable"),
        (lambda: minus.reduce(x[:0]), ValueError, "no identity"),
        (lambda: minus.reduce(x, 2), ValueError, "out of bounds"),
        (lambda: minus.accumulate(x, None), ValueError, "one axis"),
        (lambda: js.vectorize(steps).reduce(x), ValueError, "2 inputs"),
        (lambda: js.vectorize("b1(f4, f4)")(subtract).reduce(x), TypeError, "gives bool"),
    ]:
        with pytest.raises(error, match=message) as raised:
            call()
        assert isinstance(raised.value, js.Error)
    assert not out.numpy().any() and not host.any()


@slow
def test_a_refusal_names_the_users_function():
    @js.vectorize
    def twice(x):
        return x, x

    with pytest.raises(js.CompileError, match=r"(?s)'twice'.*test_vectorize_calls.py") as raised:
        twice(ROWS)
    assert "_typing" not in str(raised.value)


def test_it_fuses_in_a_trace_and_a_graph_records_it():
    x = js.asarray(ROWS)
    with js.Graph() as graph:
        trace = Trace(x.queue)
        inner = applied(trace, minus, [elementwise.apply(trace, np.square, x), 1])
        inner = farthest(inner, x)
        result = js.Array(trace.result(inner))
        assert len(graph) == 1
        minus(result, 0.5, out=result)
        with pytest.raises(js.InvalidTypeError, match="host array"):
            minus(1, 2)
    graph.replay()
    assert_array_equal(result.numpy(), np.maximum(abs(ROWS**2 - 1), abs(ROWS)) - 0.5)


@slow
def test_reducing_in_order():
    assert_array_equal(minus.reduce(ROWS), np.subtract.reduce(ROWS), strict=True)
    assert minus.accumulate(js.asarray(ROWS), -1).tolist() == np.subtract.accumulate(ROWS, -1).tolist()


@slow
@pytest.mark.parametrize("shape", [(1,), (700,), (3, 4, 5), (2, 0, 3)])
def test_reducing_agrees_with_numba(shape):
    theirs = numba.vectorize(["i4(i4, i4)", "f4(f4, f4)"], identity=0)(larger)
    x = np.random.default_rng(0).integers(-999, 0, shape, "i2")
    for axis in None, 0, -1, (), (0, 2)[: len(shape)]:
        for keepdims in False, True:
            wanted = theirs.reduce(x, axis, keepdims=keepdims)
            assert_array_equal(vectorized(theirs).reduce(x, axis, keepdims=keepdims), wanted, strict=True)
    assert_array_equal(farthest.accumulate(x, -1), theirs.accumulate(x, -1), strict=True)


@slow
@pytest.mark.needs("fp64")
@pytest.mark.parametrize(
    ("function", "signatures", "args"),
    [
        (steps, None, [np.arange(1, 30, dtype="u1")]),
        (subtract, None, [np.int8([-100, 100]), 100]),
        (subtract, None, [ROWS, 0.1]),
        (density, None, [ROWS.astype("f8"), 1, np.array([[1], [2], [3]])]),
        (density, ["f4(f4, f4, f4)", "f8(f8, f8, f8)"], [ROWS, 0.5, 2]),
        (density, ["f8(f8, f8, f8)"], [ROWS, 0.5, 2]),
        (larger, ["f4(c8, c8)"], [ROWS * 1j, ROWS[0]]),
    ],
)
def test_numbas_give_numbas_results(function, signatures, args):
    theirs = numba.vectorize(signatures)(function) if signatures else numba.vectorize(function)
    result, wanted = vectorized(theirs)(*args), theirs(*args)
    assert_allclose(result, wanted, rtol=1e-5 if wanted.dtype == "f4" else 1e-13, strict=True)


@slow
def test_the_ufuncs_that_numba_builds_are_known():
    def first(x, out):
        out[0] = x[0]

    simple, rows = (
        numba.vectorize("f4(f4, f4)")(subtract),
        numba.guvectorize("f4[:], f4[:]", "(n)->()")(first),
    )
    assert vectorized(simple.ufunc) is vectorized(simple) is not None
    assert generalized(rows.ufunc) is generalized(rows) is not None
    assert vectorized(rows.ufunc) is vectorized(np.add) is generalized(np.matmul) is None


@slow
def test_reducing_in_order_compiles_for_ptx():
    assert folds._in_order[1].compile(ROWS[None], minus, target="ptx").code


@slow
def test_dpnps_arrays():
    dpnp = pytest.importorskip("dpnp")
    if js.current_device().backend not in ("opencl", "level_zero"):
        pytest.skip("dpnp needs a SYCL device")
    import dpctl

    shared = js.zeros(1).sycl_queue
    for queue in shared, dpctl.SyclQueue(shared.sycl_context, shared.sycl_device):
        x = dpnp.asarray(ROWS, sycl_queue=queue)
        assert_array_equal(dpnp.asnumpy(minus(1, x) + x), np.ones_like(ROWS))
        assert farthest.reduce(x, None) == 9 and minus(x, x, out=x) is x and not x.any()
        ours = view_of(js.asarray(ROWS))
        assert view_of(kinds.like(x, ours)).address == ours.address


@pytest.mark.parametrize(("name", "device"), [("cupy", None), ("torch", "cuda"), ("torch", "cpu")])
def test_the_way_to_other_libraries(monkeypatch, name, device):
    library = types.SimpleNamespace(from_dlpack=lambda a: ("shared", type(a)), from_numpy=type)
    monkeypatch.setitem(sys.modules, name, library)
    model = type("Theirs", (), {"__module__": name, "device": types.SimpleNamespace(type=device)})()
    result = kinds.like(model, view_of(js.asarray(ROWS)))
    assert result == (np.ndarray if device == "cpu" else ("shared", js.Array))
