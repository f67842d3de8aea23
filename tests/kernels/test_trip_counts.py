"""A loop over a short row has its length compiled in, but only in a kernel's first variants."""

import numpy as np
import pytest

import jitsycl as js

pytestmark = pytest.mark.usefixtures("fresh_cache")


def by_index(item, a, out):
    total = 0.0
    for k in range(a.shape[1]):
        total += a[item.get_id(0), k] * 1.1
    out[item.get_id(0)] = np.exp(total)


def by_element(item, a, out):
    total = 0.0
    for x in reversed(a[item.get_id(0)]):
        total += x * 1.1
    out[item.get_id(0)] = np.exp(total)


def run(kernel, width, rows=100):
    a, out = js.asarray(np.random.default_rng(width).random((rows, width), "f4")), js.empty(rows, "f4")
    before = js.cache_info()
    kernel[rows](a, out)
    after = js.cache_info()
    np.testing.assert_allclose(out.numpy(), np.exp(1.1 * a.numpy().sum(1)), 1e-4)
    return out.numpy().tobytes(), after.compiles + after.disk_hits > before.compiles + before.disk_hits


@pytest.mark.parametrize("function", [by_index, by_element])
def test_a_sweep_compiles_three_times_and_all_variants_agree(function):
    swept = js.kernel(function)
    results, are_new = zip(*(run(swept, width) for width in [*range(2, 20), 2, 3]), strict=True)
    assert are_new == (True,) * 3 + (False,) * 17
    assert results[8 - 2] == run(js.kernel(function), 8)[0]


def test_long_rows_and_the_number_of_rows_share_a_variant():
    kernel = js.kernel(by_index)
    sizes = (17, 5), (40, 9), (1, 3), (8, 5), (8, 6), (30, 7)
    assert [run(kernel, *size)[1] for size in sizes] == [True, False, False, True, False, False]


def test_dpjit_compiles_nothing_for_a_new_row_length():
    @js.dpjit
    def sums(a, out):
        for i in js.prange(len(a)):
            total = 0
            for k in range(a.shape[1]):
                total += a[i, k]
            out[i] = total

    sums(np.ones((9, 5), "i8"), out := np.zeros(9, "i8"))
    before = js.cache_info()
    sums(np.ones((9, 7), "i8"), out)
    assert js.cache_info() == before and set(out) == {7}
