"""A user's own Numba and dpnp must not notice us."""

import pytest

from tests.support import children

THEIRS = """
import numba, dpnp
from numba.core import cgutils, compiler, dispatcher
from numba.np.ufunc import array_exprs

def observe():
    def function(a, x):
        total = 0
        for k in range(len(a)):
            total += a[::-1][k] * 2 + k
        return total, x + x, (a * 1.5).sum(), math.sqrt(2)
    jitted = numba.njit(function)
    result = jitted(np.arange(5, dtype="f4"), np.int32(2**31 - 1))
    try:
        numba.njit(lambda x: 1 // x)(0)
    except ZeroDivisionError:
        result += ("raised",)
    patchable = cgutils, compiler.Flags, dispatcher.Dispatcher, array_exprs, dpnp, dpnp.sqrt
    return (
        result,
        str(jitted.nopython_signatures),
        len(jitted.inspect_asm(jitted.signatures[0]).splitlines()),
        dpnp.sqrt(dpnp.arange(3.0) ** 2).asnumpy().tolist(),
        [{name: id(member) for name, member in vars(thing).items() if name[:2] != "__"}
         for thing in patchable],
    )
"""
OURS = """
import jitsycl as js
def compile_ours():
    a = np.zeros(2, "f4")
    js.kernel(lambda item, a: a.fill(math.sqrt(a[0] + 4)))[1](a)
    assert a[1] == 2 and js.cache_info().compiles == 1
    assert not [name for name in sys.modules if name.startswith("numba_dpex")]
"""
COMMON = "import math, sys\nimport numpy as np\n"


@pytest.mark.parametrize("imports", [THEIRS + OURS, OURS + THEIRS], ids=["theirs first", "ours first"])
def test_numba_and_dpnp_behave_the_same_before_and_after(imports, fresh_cache):
    children.run("before = observe(); compile_ours(); assert observe() == before", COMMON + imports)


def test_numba_and_dpnp_behave_the_same_if_first_imported_after_a_compile(fresh_cache):
    alone, after = (
        children.run("print(observe()[:4])", COMMON + OURS + first + THEIRS).stdout
        for first in ("", "compile_ours()")
    )
    assert alone == after and "raised" in alone


def test_importing_loads_nothing_heavy():
    children.run("assert not {'numba', 'llvmlite', 'dpctl', 'greenlet'} & set(sys.modules)")


def test_longlong_arrays_do_not_change_what_64_bit_integers_are():
    children.run(
        """
import numpy as np, jitsycl as js

@js.kernel
def convert(item, signed, unsigned, x):
    signed[0] = isinstance(np.int64(x), np.int64)
    unsigned[0] = np.uint64(x)

signed, unsigned = np.zeros(1, np.longlong), np.zeros(1, np.ulonglong)
convert[1](signed, unsigned, np.float32(3 * 2**62))
assert (signed[0], unsigned[0]) == (1, 3 * 2**62), (signed, unsigned)
"""
    )
