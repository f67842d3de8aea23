"""The algorithms that a GPU gets, on every device, at the edges of their tiles."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from jitsycl import algorithms
from jitsycl.primitives import cutting, ordering, tile_product
from tests.support.aspects import fp64


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    """In a queue of its own, which knows no earlier algorithm's launches."""
    monkeypatch.setattr(cutting, "takes_long_runs", lambda device: False)
    with js.Queue():
        yield


@pytest.fixture
def large(device):
    if device.backend == "sim":
        pytest.skip("too large to simulate")


def any_bits(shape, dtype):
    bits = np.random.default_rng(0).integers(0, 256, (*np.atleast_1d(shape), np.dtype(dtype).itemsize), "u1")
    return bits[..., 0] > 99 if dtype == "?" else bits.view(dtype)[..., 0]


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize(
    "dtype", ["f4", *(pytest.param(t, marks=pytest.mark.slow) for t in ("?", "i2", "u8")), fp64("f8")]
)
def test_sorts(dtype):
    keys = any_bits(3 * 4096 + 1, dtype)
    keys[::5], keys[-3:] = keys[7], np.sort(keys)[-1]  # the largest key also fills a short tile
    for shape in (1, 2047), (1, 4096), (1, 3 * 4096 + 1), (2, 4097):
        lines = keys[-np.prod(shape) :].reshape(shape)
        order = np.argsort(lines, 1, kind="stable")
        ordered, moved = algorithms.sort(lines, np.indices(shape, "i4")[1], axis=1)
        assert_array_equal(moved.numpy(), order)
        assert ordered.numpy().tobytes() == np.take_along_axis(lines, order, 1).tobytes()


@pytest.mark.usefixtures("large")
def test_short_lines_and_chunks_of_several_tiles(monkeypatch):
    keys = any_bits((7, 129), "i1")
    assert_array_equal(algorithms.argsort(keys, axis=1).numpy(), np.argsort(keys, 1, kind="stable"))
    monkeypatch.setattr(cutting, "busy_groups", lambda device: 1)
    keys = any_bits(5 * 4096 + 9, "u1")
    assert_array_equal(algorithms.sort(keys).numpy(), np.sort(keys))


@pytest.mark.usefixtures("large")
def test_compaction():
    x = any_bits(3 * 8192 + 1, "i4")
    for n in 1, 31, 1024, 8193, len(x):
        for mask in x[:n] % 3 == 0, np.ones(n, "?"), np.zeros(n, "?"):
            assert_array_equal(algorithms.compact(x[:n], mask).numpy(), x[:n][mask])
    records = x[:-1].view("i4,i4")
    assert_array_equal(
        algorithms.compact(records, lambda r: r[0] > r[1]).numpy(), records[x[:-1:2] > x[1::2]]
    )


@pytest.mark.usefixtures("large")
def test_compaction_of_large_records():
    x = np.zeros(300, [("key", "i4"), ("rest", "f4", 5000)])
    x["key"], x["rest"][:, -1] = np.arange(300), np.arange(300)
    assert_array_equal(algorithms.compact(x, x["key"] % 3 == 0).numpy(), x[::3])


@pytest.mark.usefixtures("large")
def test_a_device_with_no_sub_groups_that_suit(monkeypatch):
    monkeypatch.setattr(cutting, "sub_group_size", lambda device: 0)
    x = any_bits((3, 5001), "i2")
    assert_array_equal(algorithms.sort(x, axis=1).numpy(), np.sort(x))
    assert_array_equal(algorithms.compact(x[0], x[0] > 0).numpy(), x[0][x[0] > 0])


@pytest.mark.usefixtures("large")
def test_more_lines_and_matrices_than_one_launch_takes(monkeypatch):
    monkeypatch.setattr(ordering, "_MOST_LINES", 3)
    keys = any_bits((7, 129), "i1")
    assert_array_equal(algorithms.argsort(keys, axis=1).numpy(), np.argsort(keys, 1, kind="stable"))
    monkeypatch.setattr(cutting, "INDEX_LIMIT", 4096)
    a = any_bits((19, 16, 16), "i1").astype("f4")
    for b in a[::-1], a[0]:
        assert_array_equal(algorithms.matmul(a, b, library=False).numpy(), a @ b)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_scans_of_long_lines(dtype, device, monkeypatch):
    monkeypatch.setattr(cutting, "busy_groups", lambda device: 1)
    for shape in [(1, 2000)] if device.backend == "sim" else [(1, 15360), (1, 3 * 15360 + 1), (2, 40_001)]:
        x = any_bits(shape, dtype)
        assert_array_equal(algorithms.scan(x, dtype=dtype, axis=1).numpy(), np.cumsum(x, 1, dtype))


@pytest.mark.usefixtures("large")
def test_every_part_of_a_product_gives_the_same_bits(monkeypatch):
    rng, results = np.random.default_rng(0), set()
    a, b = rng.random((2, 129, 19), "f4"), rng.random((131, 19), "f4").T
    for part in list(tile_product._PARTS):
        monkeypatch.setattr(tile_product, "_PARTS", [part])
        product = algorithms.matmul(a, js.asarray(b.T).T, library=False).numpy()
        np.testing.assert_allclose(product, a @ b, 1e-5)
        results.add(product.tobytes())
    assert len(results) == 1


def test_a_product_of_one_tile(monkeypatch):
    """Small enough for the simulator, which finds races."""
    monkeypatch.setattr(tile_product, "suits", lambda shape, depth: True)
    a, b = (any_bits(shape, "i1").astype("f4") for shape in ((5, 17), (17, 3)))
    assert_array_equal(algorithms.matmul(a, b).numpy(), a @ b)
