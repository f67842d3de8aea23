"""numba-dpex's own kernel tests, read from its wheel, with the imports pointed at us."""

import dpnp
import pytest

import jitsycl as js
import jitsycl.compat
from tests.support.numba_dpex_wheel import Loader, dpnp_compares_with_numpy  # noqa: F401

FILES = """
    atomic_fence atomic_fetch_phi atomic_load_store_cmp_exchg atomic_ref barriers complex_array_kernel_arg
    dpnp_ndarray_args func func_qualname_disambiguation func_specialization index_space_ids local_accessors
    math_functions memory_enum_compilation ndrange_exceptions private_array scalar_arg_types
    strided_dpnp_array_in_kernel supported_array_types_as_kernel_args usm_ndarray_args
""".split()
MARKS = {
    "test_atomic_ref_compilation_local_accessor": pytest.mark.skip(
        reason="adds to local memory that it never initialises"
    ),
    # One item spins until its neighbour acts. On a GPU they share a sub-group, and it may spin for ever.
    "test_atomic_fence": pytest.mark.needs("cpu"),
}
LOADERS = {"Test": Loader("jitsycl"), "Test_compat": Loader("jitsycl.compat")}
pytestmark = pytest.mark.slow

globals().update(
    {
        f"{prefix}_{name}": loader.test_class(f"tests/kernel_tests/test_{name}.py", MARKS)
        for prefix, loader in LOADERS.items()
        for name in FILES
    }
)


def test_the_suite_runs_against_us():
    assert [loader.importing("numba_dpex") for loader in LOADERS.values()] == [js, jitsycl.compat]


def test_atomics_on_initialised_local_memory():
    """In place of their test that takes local memory to start at zero."""

    @js.kernel
    def count(item, out, shared):
        if item.get_local_id(0) == 0:
            shared[0] = 0
        js.group_barrier(item.get_group())
        js.AtomicRef(shared, 0).fetch_add(out.dtype.type(3))
        js.group_barrier(item.get_group())
        out[item.get_global_id(0)] = shared[0]

    out = dpnp.zeros(64)
    js.call_kernel(count, js.NdRange((64,), (16,)), out, js.LocalAccessor(1, out.dtype))
    assert out.asnumpy().tolist() == [48] * 64
