"""The work-groups that a plain range gets."""

import math

import numpy as np
import pytest

from jitsycl.drivers import shapes


def large_ranges():
    rng = np.random.default_rng(0)
    yield from [(1_000_003,), (2053, 2053), (100_003, 3), (3, 100_003), (101, 101, 101), (50_021, 3, 3)]
    yield from ((100_003, last) for last in range(1, 300))
    for ndim in (2, 3) * 150:
        short = np.exp(rng.uniform(0, 6, ndim - 1)).astype(int).tolist()
        yield tuple(rng.permutation([*short, 500_000 // math.prod(short) + 1]).tolist())


@pytest.mark.parametrize("limit", [128, 1024])
def test_a_gpu_fills_its_lanes(limit):
    for size in large_ranges():
        group = shapes.for_gpu(size, limit)
        threads = math.prod(-(-n // side) for n, side in zip(size, group, strict=True)) * -(
            -math.prod(group) // 32
        )
        assert 32 * threads <= 1.25 * math.prod(size), (size, group)
        assert math.prod(group) <= min(limit, 256) and (len(size) < 3 or group[0] <= 64)


def test_a_cpu_gets_whole_vectors_and_work_for_every_core():
    for size in large_ranges():
        group = shapes.for_cpu(size, 8192, 8)
        assert group[-1] >= min(16, size[-1]) and 64 <= math.prod(group) <= math.prod(size) // 64, (
            size,
            group,
        )
    assert [shapes.for_cpu((n,), 8192, 2) for n in (1, 2, 64)] == [(1,), (1,), (16,)]
