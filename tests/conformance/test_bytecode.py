"""What CPython's versions compile differently."""

import itertools
import pickle
import sys
import textwrap
import types

import numpy as np
import pytest

import jitsycl as js
from jitsycl.compiler.frontend.reading import readings

since_3_14 = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")


def defined(source):
    scope = {"js": js, "np": np}
    exec(textwrap.dedent(source), scope)
    return scope["kernel"]


@pytest.mark.parametrize(
    "indices",
    [
        ["1:3", "1:4", "1:4:2", ":3", "3:", "::-1", "-2:", "True:3"],
        ["1:3, 0", "1:4, 0", "0, 1:3", "1:3, 1:4", "1:4, 1:3", "..., 1:3", "None, 1:3", ":, ::2"],
    ],
)
def test_kernels_that_differ_only_in_a_constant_slice(indices):
    for index in indices:
        function = defined(f"def kernel(item, a): a[{index}] = 7")
        function(None, expected := np.zeros((5, 5), "i4"))
        js.kernel(function)[1](a := np.zeros((5, 5), "i4"))
        assert np.array_equal(a, expected), index


def test_a_slice_as_a_constant_parameter():
    @js.kernel
    def mark(item, a, where: js.Const):
        a[where] = 1

    for stop in (3, 4, 3):
        mark[1](a := np.zeros(5, "i4"), slice(1, stop))
        assert a.sum() == stop - 1


@pytest.mark.parametrize("constant", [[5], (1, slice(bytearray(b"a"))), types.SimpleNamespace(real=5)])
def test_a_code_constant_of_an_unknown_kind_is_refused(constant):
    def kernel(item, a):
        a[0] = (5000).real

    code = kernel.__code__
    kernel.__code__ = code.replace(co_consts=tuple(constant if c == 5000 else c for c in code.co_consts))
    with pytest.raises(js.CompileError, match="constant of a kind that jitsycl does not know"):
        js.kernel(kernel)[1](np.zeros(1, "i4"))


@pytest.mark.parametrize("others", [0, 300])
def test_small_integers_follow_the_kernels_rules(others):
    """Python 3.14 keeps them out of a function's constants, which may be too many for a byte to number."""
    unused = "".join(f"n = {1000 + k}; " for k in range(others))
    function = defined(f"""
        def kernel(item, out, reals):
            {unused}n = 3
            for _ in (0, 1, 2, 3, 4, 5):
                n *= n
            out[0] = n // 5
            k = 0
            while k < len(out):
                k += 1
            reals[0] = (k / 3 + 1) - 1
    """)
    js.kernel(function)[1](out := np.zeros(1, "i8"), reals := np.zeros(1, "f4"))
    assert out[0] == ((3**64 + 2**63) % 2**64 - 2**63) // 5
    assert reals[0] == np.float32(1) / 3 + 1 - 1


LOOPS = ["while True:", "while a[0] < 5:", "while a[0] and a[1]:", "for _ in a:"]
ENDS = ["", "if a[2]: continue\na[3] += 1", "if a[2]:\n    a[3] += 1"]


def test_each_loop_of_the_source_has_one_header(device):
    """Items must meet at a barrier in the same turn of the same loop."""
    for outer, inner, first, last in itertools.product(LOOPS, LOOPS, ENDS, ENDS):
        body = textwrap.indent(f"a[0] += 1\nif a[1]: break\n{first}", "    ")
        nest = textwrap.indent(f"{inner}\n{body}\nif a[4]: break\n{last}", "    ")
        source = "def kernel(a):\n" + textwrap.indent(f"{outer}\n{nest}", "    ")
        assert len(readings(defined(source))[0]().loops) == 2, source


@since_3_14
def test_annotations_may_name_what_is_not_defined():
    function = defined("""
        def twice(x: Number) -> Number:
            return 2 * x

        def kernel(item: Item, a: Missing[int], n: jitsycl.Const):
            def inner(x: Real) -> Real:
                return twice(x)
            a[0] = inner(len(js.PrivateArray(n, "i4")))
    """)
    js.kernel(function)[1](a := np.zeros(1, "i4"), 3)
    assert a[0] == 6
    js.call_kernel(defined("def kernel(a: Missing): a[0] = 1"), 1, a)
    assert a[0] == 1


@since_3_14
def test_a_template_string_is_refused():
    with pytest.raises(js.CompileError, match="t-strings"):
        js.kernel(defined("def kernel(item, a): print(t'{a[0]}')"))[1](np.zeros(1, "i4"))


@since_3_14
def test_a_reflected_power_with_a_modulus_is_not_passed_over():
    function = defined("""
        class Exponent(int):
            def __rpow__(self, base, modulus=None):
                return 77
        THREE = Exponent(3)
        def kernel(item, a):
            a[0] = pow(int(a[0]), THREE, 5)
    """)
    with pytest.raises(js.CompileError, match="__rpow__"):
        js.kernel(function)[1](np.zeros(1, "i4"))


@since_3_14
def test_a_kernel_whose_annotations_name_nothing_is_pickled():
    function = defined("""
        def helper(n: list[Missing]) -> Missing:
            return n * 2
        def kernel(item, a: NotImported, n: js.Const):
            a[0] = helper(len(js.PrivateArray(n, "i4")))
    """)
    pickle.loads(pickle.dumps(js.kernel(function)))[1](a := np.zeros(1, "i4"), 3)
    assert a[0] == 6
