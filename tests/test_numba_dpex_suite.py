"""numba-dpex's own kernel tests, read from its wheel, with the imports pointed at us."""

import ast
import builtins
import types

import dpnp
import numpy as np
import pytest

import jitsycl as js
from tests.support import numba_dpex_wheel

FILES = """
    atomic_fence atomic_fetch_phi atomic_load_store_cmp_exchg atomic_ref barriers complex_array_kernel_arg
    dpnp_ndarray_args func func_qualname_disambiguation func_specialization index_space_ids local_accessors
    math_functions memory_enum_compilation ndrange_exceptions private_array scalar_arg_types
    strided_dpnp_array_in_kernel supported_array_types_as_kernel_args usm_ndarray_args
""".split()
UNDEFINED = {"test_atomic_ref_compilation_local_accessor": "adds to local memory that it never initialises"}
#: One item spins until its neighbour acts. On a GPU they share a sub-group, and it may spin for ever.
NOT_IN_LOCKSTEP = {"test_atomic_fence"}
THEIR_TESTS = numba_dpex_wheel.unpacked() / "numba_dpex/tests"
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def dpnp_compares_with_numpy(monkeypatch):
    """One of their assertions compares a NumPy array with a dpnp one, which dpnp has since forbidden."""
    equal = dpnp.ndarray.__eq__
    monkeypatch.setattr(
        dpnp.ndarray, "__eq__", lambda a, b: a.asnumpy() == b if isinstance(b, np.ndarray) else equal(a, b)
    )


def _import(name, scope=None, local_scope=None, names=(), level=0):
    if name == "numba_dpex.tests._helper":
        return HELPER
    if name == "dpctl.tensor":  # it has moved into dpnp
        name = "dpnp.tensor"
    return __import__(name.replace("numba_dpex", "jitsycl"), scope, local_scope, names, level)


def _load(path, wanted=lambda statement: True):
    tree = ast.parse(path.read_text())
    tree.body = list(filter(wanted, tree.body))
    module = types.ModuleType(path.stem)
    module.__builtins__ = {**vars(builtins), "__import__": _import}
    exec(compile(tree, str(path), "exec"), vars(module))
    return module


# The helper's other statements set up marks for dpjit and the debugger.
HELPER = _load(
    THEIR_TESTS / "_helper.py",
    lambda s: (
        isinstance(s, ast.Import) or (isinstance(s, ast.FunctionDef) and s.name.startswith(("get_", "has_")))
    ),
)


def _as_class(name):
    """A class for each file, so that fixtures with one name in several files stay apart."""
    members = {}
    for key, member in vars(_load(THEIR_TESTS / "kernel_tests" / f"test_{name}.py")).items():
        if key in UNDEFINED:
            members[key] = staticmethod(pytest.mark.skip(reason=UNDEFINED[key])(member))
        elif key in NOT_IN_LOCKSTEP:
            members[key] = staticmethod(pytest.mark.needs("cpu")(member))
        elif key.startswith("test_"):
            members[key] = staticmethod(member)
        elif type(member).__module__ == "_pytest.fixtures":
            marker = member._fixture_function_marker
            members[key] = pytest.fixture(params=marker.params, name=key)(staticmethod(member.__wrapped__))
    return type(f"Test_{name}", (), members)


globals().update({f"Test_{name}": _as_class(name) for name in FILES})


def test_the_suite_runs_against_us():
    assert _import("numba_dpex") is js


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
