"""`dpjit` with dpnp, in other processes, and with source that has changed."""

import importlib
import sys

import numpy as np
import pytest

import jitsycl as js
from jitsycl.arrays import vendor
from tests.support import children
from tests.support.dpjit import agrees, assert_same, kinds, numbers

pytestmark = pytest.mark.slow
MATRIX = numbers(160, 160) + 50 * np.eye(160, dtype="f4")


def solve(a, b):
    return np.linalg.solve(a, b + 1) * 2, abs(np.fft.rfft(b)), np.linalg.det(a[:2, :2]), a @ a


def test_library_calls_go_to_dpnp_and_leave_our_arrays_unshared():
    agrees(solve, MATRIX, numbers(160), rtol=1e-3)
    assert kinds(solve, MATRIX, numbers(160)).count("library") == 3  # this product is small
    js.dpjit(solve)(a := js.asarray(MATRIX), js.asarray(numbers(160)))
    assert not a._view.memory.foreign


def test_a_librarys_writes_and_views_are_kept():
    def run(x, m):
        x[0] = np.nan
        np.nan_to_num(x, copy=False)
        np.einsum("ii->i", m)[:] = 5
        np.putmask(m, m < 0, -1)

    agrees(run, numbers(9), numbers(4, 4))


def test_a_library_call_takes_lists():
    agrees(lambda x: (np.convolve(x, [1, 2, 1], "same"), np.digitize(x, bins=[0.2, 0.5])), numbers(9))


def test_without_the_library_the_error_names_the_extra_and_products_work(monkeypatch):
    monkeypatch.setattr(vendor, "is_installed", lambda name: False)
    with pytest.raises(js.UnsupportedError, match=r"np.linalg.solve.*pip install 'jitsycl\[dpnp\]'"):
        js.dpjit(solve)(MATRIX, numbers(160))
    agrees(lambda a: (a @ a, np.dot(a, a.T)), MATRIX)


def test_dpnps_arrays_are_ordered_both_ways_and_keep_their_queue():
    import dpctl
    import dpnp

    @js.dpjit
    def step(x):
        for _ in range(5):
            x += dpnp.ones_like(x)
        return np.negative(x), x[1:]

    queue = dpctl.SyclQueue()
    x = dpnp.zeros(2**20, dtype="f4", usm_type="shared", sycl_queue=queue)
    for _ in range(4):
        x *= 2
        negative, view = step(x)
        view += 0 * negative[1:]
    assert (negative.usm_type, negative.sycl_queue) == ("shared", queue)
    assert set((view - negative[1:]).asnumpy().tolist()) == {150}


PROGRAM = """
    @js.dpjit
    def total(x):
        x *= 2
        s = 0.0
        for i in js.prange(len(x)):
            s += x[i]
        return s
"""


def test_a_second_process_compiles_nothing(fresh_cache):
    run = PROGRAM + "    assert total(np.ones(9, 'f4')) == 18\n"
    children.run(run + "    assert js.cache_info().compiles")
    children.run(run + "    assert not js.cache_info().compiles and 'numba' not in sys.modules")


def test_dask_workers_get_its_source_with_it():
    children.run(
        PROGRAM
        + """
    from dask.distributed import Client
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        assert client.submit(total, js.ones(9, "f4")).result() == 18
        steps = client.submit(lambda: total.explain(np.ones(9, "f4")).steps).result()
    assert [step.lines[-1][1].strip() for step in steps if step.kind == "prange"] == ["s += x[i]"]
    """
    )


def test_a_file_that_is_edited_after_its_import_is_not_believed(tmp_path, monkeypatch):
    text = "import jitsycl as js\ndef helper(x):\n    return x + 1\n"
    text += "@js.dpjit\ndef f(x):\n    return helper(x) + 1\n"
    (tmp_path / "edited.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited")
    del sys.modules["edited"]
    (tmp_path / "edited.py").write_text(text.replace("+ 1", "- 100"))
    assert_same(module.f(numbers(3)), numbers(3) + 2)
