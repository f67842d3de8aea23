"""Signatures of `@device_func`, as strings."""

import numba
import numpy as np
import pytest

import jitsycl as js
from tests.support import children


def declared(signature):
    return js.device_func(signature)(lambda *args: 0).declared


def test_strings_mean_what_numbas_objects_mean():
    numbers = numba.types.Number | numba.types.Boolean
    for name, type_ in vars(numba.types).items():
        if isinstance(type_, numbers) and not name.startswith(("c_", "py_", "np_")):  # experimental
            assert declared(f"{name}({name}, i4)") == declared(type_(type_, numba.int32)), name
    assert declared(" void(f4)") == declared("(f4,)") == declared(numba.void(numba.float32))
    assert declared(["i4()", numba.int8(numba.int8)]) == [("i4", ()), ("i1", ("i1",))]


@pytest.mark.parametrize(
    "text", ["", "f8", "f8(f8", "f9(f8)", "f8(float)", "f8(f8[:])", "f8(x=f8)", "f8(f8)(f8)"]
)
def test_a_bad_string_is_refused(text):
    with pytest.raises(js.InvalidValueError, match="cannot use the signature"):
        js.device_func(text)


def test_a_list_of_something_else_is_refused():
    with pytest.raises(js.InvalidTypeError, match="expected a signature"):
        js.device_func(["f8(f8)", np.float32])


def test_they_convert_and_a_warm_start_loads_no_numba(fresh_cache):
    script = """
        @js.device_func(["i4(i4)", "f4(f4)"])
        def square(x):
            return x * x

        @js.kernel
        def run(item, a, out):
            out[0], out[1] = square(a[0]), square(out[1])

        assert "numba" not in sys.modules
        out = np.float32([0, 1.5])
        run[1](np.uint8([200]), out)
        print(out.tolist(), "numba" in sys.modules)
    """
    assert [children.run(script).stdout.strip() for _ in range(2)] == [
        "[40000.0, 2.25] True",
        "[40000.0, 2.25] False",
    ]
