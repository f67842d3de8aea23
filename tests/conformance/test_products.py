"""`algorithms.matmul`, and `@` on arrays."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jitsycl as js
from jitsycl import algorithms
from jitsycl.primitives import panel_product, tile_product
from tests.support.aspects import fp64


def whole(*shape, dtype="f4"):
    """Their sums of products are exact, in any order."""
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


@pytest.fixture
def large(device):
    if device.backend == "sim":
        pytest.skip("too large to simulate")


@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 4), (4, 2)),
        ((4,), (4, 2)),
        ((2, 3, 4), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 1, 3, 4), (3, 4, 2)),
        ((0, 4), (4, 2)),
        ((3, 0), (0, 2)),
    ],
)
def test_shapes_are_numpys(shapes):
    a, b = whole(*shapes[0], dtype="i4"), whole(*shapes[1], dtype="i2")
    assert_array_equal(algorithms.matmul(a, b).numpy(), a @ b, strict=True)


def test_two_vectors_give_a_number_unless_there_is_an_out():
    assert repr(algorithms.matmul(np.float32([1, 2]), js.asarray([3, 4], "f4"))) == "np.float32(11.0)"
    assert algorithms.matmul([1, 2], [3, 4], out=js.empty((), "i8")).item() == 11


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize("dtype", ["f4", fp64("f8")])
def test_tiles_cover_any_size_and_stack(dtype):
    for left, right in [
        ((96, 64), (64, 128)),
        ((67, 1100), (1100, 83)),
        ((300, 17), (17, 16)),
        ((3, 25, 40), (40, 65)),
        ((25, 40), (3, 40, 65)),
        ((2, 1, 30, 20), (3, 20, 33)),
    ]:
        a, b = whole(*left, dtype=dtype), whole(*right, dtype=dtype)
        assert_array_equal(algorithms.matmul(a, b, library=False).numpy(), a @ b, strict=True)


@pytest.mark.usefixtures("large")
def test_operands_may_have_any_strides_and_dtypes():
    a, b = whole(140, 140), whole(140, 141)
    x, y = js.asarray(a), js.asarray(b)
    assert_array_equal((x.T[::2] @ y[:, ::-2]).numpy(), a.T[::2] @ b[:, ::-2])
    assert_array_equal((x[1:71, 5:] @ y.T[6:]).numpy(), a[1:71, 5:] @ b.T[6:])
    assert_array_equal(algorithms.matmul(a[:70].astype(">i2"), y).numpy(), a[:70] @ b, strict=True)
    assert_array_equal(js.dpjit(lambda p, q: (p[:70] + 1) @ q - 1)(x, y).numpy(), (a[:70] + 1) @ b - 1)


@pytest.mark.usefixtures("large")
def test_a_nan_stays_in_its_row_and_an_infinity_in_its_column():
    a, b = np.ones((70, 20), "f4"), np.ones((20, 70), "f4")
    a[-1, 3], b[4, -1] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        assert_array_equal(algorithms.matmul(a, b).numpy(), a @ b)


@pytest.mark.usefixtures("large")
def test_a_long_sum_is_accurate():
    a = np.random.default_rng(0).random((64, 20_000), "f4")
    assert_allclose(algorithms.matmul(a, a.T, library=False).numpy(), a.astype("f8") @ a.T, rtol=1e-5)


@pytest.mark.parametrize("n", [3, 72])
def test_out_may_be_an_operand_or_strided(n, device):
    if n > 3 and device.backend == "sim":
        pytest.skip("too large to simulate")
    a = whole(n, n)
    x, wide = js.asarray(a), js.zeros((n, 2 * n), "f4")
    algorithms.matmul(x, x, out=wide[:, ::2])
    assert algorithms.matmul(x, x, out=x) is x
    x @= js.asarray(a)
    assert_array_equal(x.numpy(), a @ a @ a)
    assert_array_equal(wide.numpy(), np.dstack([a @ a, 0 * a]).reshape(n, -1))


@pytest.mark.usefixtures("large")
def test_a_graph_records_it():
    a, out = js.zeros((512, 512), "f4"), js.empty((512, 512), "f4")
    with js.Graph() as graph:
        algorithms.matmul(a, a, out=out)
    a[...] = host = whole(512, 512)
    graph.replay()
    assert_array_equal(out.numpy(), host @ host)


@pytest.mark.parametrize(
    "error, text, call",
    [
        (ValueError, "not aligned", lambda a: algorithms.matmul(a, a)),
        (ValueError, "not aligned", lambda a: algorithms.matmul(a, 2)),
        (ValueError, "broadcast", lambda a: algorithms.matmul(whole(2, 1, 1), whole(3, 1, 1))),
        (ValueError, "shape", lambda a: algorithms.matmul(a, a.T, out=a)),
        (TypeError, "dtype", lambda a: algorithms.matmul(a, a.T, out=js.empty((2, 2), "i4"))),
        (TypeError, "numbers", lambda a: algorithms.matmul(np.zeros(3, "f4,f4"), a.T)),
    ],
)
def test_refusals(error, text, call):
    with pytest.raises(error, match=text):
        call(js.ones((2, 3), "f4"))


def test_dot_pairs_stacks_that_matmul_could_not():
    a, b = whole(2, 3, 4), whole(5, 4, 6)
    assert_array_equal(js.dpjit(lambda p, q: np.dot(p, q))(a, b), np.dot(a, b))


@pytest.mark.usefixtures("large")
def test_it_does_not_wait_for_a_host_task(monkeypatch, fresh_cache):
    monkeypatch.setattr(panel_product, "_tiles", {})
    monkeypatch.setattr(tile_product, "_parts", {})
    host, gate, made = whole(512, 512), threading.Event(), []
    a = js.asarray(host)
    a.queue.host_task(lambda: made.append(gate.wait(60) and a @ a))
    a += 0
    made.append(a @ a)
    gate.set()
    js.wait()
    assert len(made) == 2 and all(np.array_equal(each, host @ host) for each in made)
