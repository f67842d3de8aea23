"""A plain range is rounded up to whole work-groups, which no item may notice."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js


@js.kernel
def mark(item, visits, ranges):
    js.AtomicRef(visits, item.get_linear_id()).fetch_add(1)
    if item.get_linear_id() == item.get_linear_range() - 1:
        for axis in range(item.dimensions):
            ranges[axis] = item.get_range(axis), item.get_id(axis)


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_every_item_runs_once_and_sees_its_range_with_nothing_compiled_anew(device, ndim):
    rng, largest = np.random.default_rng(ndim), 200 if device.backend == "sim" else 300_000
    awkward = [
        (1, 1, 1),
        (2, 2, 257),
        (1, 100_003, 3),
        (3, 523, 1),
        (67, 67, 67),
        (1, 1, 65_537),
        (2, 3000, 33),
    ]
    drawn = np.exp(rng.uniform(0, np.log(largest) / ndim, (12, 3))).astype(int).tolist()
    counts = None
    for shape in (tuple(sizes[-ndim:]) for sizes in [*awkward, *drawn] if np.prod(sizes[-ndim:]) <= largest):
        count = int(np.prod(shape))
        visits, ranges = js.zeros(2 * count + 5000, "i4"), js.zeros((ndim, 2), "i4")
        mark[shape](visits, ranges)
        assert_array_equal(visits.numpy(), np.arange(len(visits)) < count, str(shape))
        assert ranges.tolist() == [[size, size - 1] for size in shape]
        counts = counts or js.cache_info()
        assert js.cache_info() == counts


def test_spare_items_neither_fail_nor_print(capsys):
    @js.kernel(check=True)
    def show(item, a):
        print(a[item.get_id(0), item.get_id(1)])

    show[13, 3](np.arange(39, dtype="i4").reshape(13, 3))
    assert sorted(map(int, capsys.readouterr().out.split())) == list(range(39))


def test_ranges_whose_step_is_known_only_while_running():
    @js.kernel
    def walk(item, bounds, out):
        i = item.get_id(0)
        for value in range(bounds[i, 0], bounds[i, 1], bounds[i, 2]):
            out[i, 0] += 1
            out[i, 1] = value

    low, high = -(2**63), 2**63 - 1
    bounds = [(0, 10, 3), (0, 9, 3), (10, 0, -4), (5, 5, 1), (5, 0, 1), (0, 5, -1), (-7, 7, 100), (3, 4, 1)]
    bounds += [
        (high - 5, high, 4),
        (low + 5, low, -4),
        (0, high, 2**62),
        (2**40, 2**40 + 9, 2),
        (5, low, low),
    ]
    out = np.zeros((len(bounds), 2), "i8")
    walk[len(bounds)](np.array(bounds), out)
    assert out.tolist() == [[len(each), each[-1] if each else 0] for each in (range(*b) for b in bounds)]
