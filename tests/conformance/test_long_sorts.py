"""Sorts of lines that a CPU deals into buckets, with keys that make those uneven."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from jitsycl import algorithms
from tests.support.aspects import fp64

N = (1 << 17) + 77


@pytest.fixture(autouse=True)
def large(device):
    if device.backend == "sim":
        pytest.skip("too large to simulate")


def distributions(dtype):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    any_bits = rng.integers(0, 256, N * dtype.itemsize, "u1").view(dtype)
    small = rng.integers(0, 50, N).astype(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        ends = np.array(
            [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, info.max, info.smallest_subnormal], dtype
        )
        yield rng.standard_normal(N).astype(dtype)
        yield -rng.random(N).astype(dtype)
    else:
        ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1, 0, 1], dtype)
    yield from (any_bits, small, rng.choice(ends, N), np.arange(N)[::-1].astype(dtype))
    yield from (np.full(N, end) for end in ends[:3])
    for share in 0.0001, 0.5, 0.999:
        yield np.where(rng.random(N) < share, rng.choice(ends, N), small)
        yield np.where(rng.random(N) < share, any_bits, np.arange(N).astype(dtype))


@pytest.mark.parametrize("dtype", ["f4", "i4", "u8", fp64("f8")])
def test_the_order_is_numpys_stable_one(dtype):
    for keys in distributions(dtype):
        order = np.argsort(keys, kind="stable")
        ordered, moved = algorithms.sort(keys, np.arange(N, dtype="i4"))
        assert_array_equal(moved.numpy(), order)
        assert ordered.numpy().tobytes() == keys[order].tobytes()


def test_several_lines_and_strides():
    keys = np.random.default_rng(0).integers(-999, 999, (N, 2), "i4")
    on_device = js.asarray(keys)
    assert_array_equal(algorithms.argsort(on_device, axis=0).numpy(), np.argsort(keys, 0, kind="stable"))
    assert_array_equal(algorithms.sort(on_device[::-1, 1]).numpy(), np.sort(keys[:, 1]))
