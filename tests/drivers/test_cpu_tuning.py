"""What makes kernels faster on Intel's CPU runtime must happen, and must change no result."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from tests.support import stencil_kernels


@pytest.fixture(autouse=True)
def on_the_cpu():
    with js.cpu_device().default_queue:
        yield


@pytest.mark.parametrize(
    "body",
    [
        "if 0 < i < len(a) - 1: out[place] += a[i - 1] + a[i + 1]",
        "if i == 0 or i == n - 1: return\n out[place] += i",
        "if k <= i < n - k: out[place] += i\n else: out[place] -= 1",
        "out[place] += a[max(i - 1, 0)] + 2 * a[min(i + 1, len(a) - 1)] + a[abs(i - 2)]",
        "out[place] += a[(i + 1) % len(a)] + 2 * a[i - 1]\n out[place] += (i - 1 + n) % n",
        "out[place] += (i - 1) % 200 + (i + k & 255)",
        "for d in range(-2, 3): out[place] += a[min(max(i + d, 0), len(a) - 1)] * d",
    ],
)
def test_a_stencils_rows_are_split(body):
    assert stencil_kernels.compare(body, (21, 200))


@pytest.mark.parametrize("body", ["out[place] += a[i]", "if i < n: out[place] += i % 3"])
def test_other_kernels_are_not(body):
    assert not stencil_kernels.compare(body, (21, 200))


@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 60), marks=pytest.mark.slow)])
def test_random_stencils(seeds):
    assert sum(map(stencil_kernels.check, seeds)) > len(seeds) / 2


@js.kernel(check=True)
def difference(item, a, out):
    i, j = item.get_id()
    out[i, j] += a[i, j + 1] - a[i, j - 1]


def test_every_length_of_row_runs_each_item_once():
    for width in *range(62, 100), 255, 256, 257, 1000:
        a, out = (
            np.random.default_rng(width).integers(99, size=(130, width + 1)),
            np.zeros((130, width), "i8"),
        )
        difference[out.shape](a, out)
        assert_array_equal(out, a[:, 1:] - np.roll(a, 1, 1)[:, :-1])


def test_a_failure_at_the_end_of_a_row_names_its_item():
    with pytest.raises(js.KernelError, match=r"index 300 is out of bounds(?s:.*)\(\d+, 299\)"):
        difference[99, 300](js.zeros((99, 300), "i8"), js.zeros((99, 300), "i8")).wait()


def is_scalar(function, *args):
    return "vec_type_hint" in js.kernel(function)[4].compile(*args).llvm


def test_only_loops_that_mostly_gather_lose_the_vectorizer():
    def along_rows(item, a, out):
        total = 0.0
        for k in range(a.shape[1]):
            total += a[item.get_id(0), k]
        out[item.get_id(0)] = total

    def along_columns(item, a, out):
        total = 0.0
        for k in range(len(a)):
            total += a[k, item.get_id(0)]
        out[item.get_id(0)] = total

    def costly(item, a, out):
        total = 0.0
        for k in range(a.shape[1]):
            total += np.exp(a[item.get_id(0), k])
        out[item.get_id(0)] = total

    args = np.zeros((40, 40), "f4"), np.zeros(40, "f4")
    assert [is_scalar(each, *args) for each in (along_rows, along_columns, costly)] == [True, False, False]


def test_an_id_becomes_a_float_through_32_bits_only_if_it_fits():
    @js.kernel
    def convert(item, out):
        i = item.get_id(0)
        out[i] = np.float32(i - 2), np.float32(i << 31), np.float32(np.uint64(i - 2))

    convert[40](out := np.zeros((40, 3), "f4"))
    i = np.arange(40)
    assert_array_equal(
        out.T, [(i - 2).astype("f4"), (i << 31).astype("f4"), (i - 2).astype("u8").astype("f4")]
    )
    assert convert[40].compile(out).llvm.count("sitofp i32") == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_contract_rounds_a_product_and_a_sum_once(dtype):
    def residues(item, x, out):
        out[0], out[1], out[2] = x[0] * x[1] - x[2], x[2] - x[3] * x[4], x[5] * x[6] - 1

    tiny = np.finfo(dtype).eps
    x, out = (
        np.array([1 + tiny, 1 - tiny, 1, 1 + tiny, 1 - tiny, 1 + tiny, 1 - tiny], dtype),
        np.ones(3, dtype),
    )
    js.kernel(residues)[1](x, out)
    assert out.tolist() == [0, 0, 0]
    js.kernel(residues, fastmath={"contract"})[1](x, out)
    assert out.tolist() == [-(tiny**2), tiny**2, -(tiny**2)]
