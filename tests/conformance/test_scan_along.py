"""The scan along one axis that the public scans stand on, in each way that it cuts up its work."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from jitsycl.primitives.scanning import scan_along


def then(f, g):
    """Composes the maps x -> a x + b, each packed as a << 16 | b, modulo 2**16. It does not commute."""
    a, b, c, d = f >> 16, f & 0xFFFF, g >> 16, g & 0xFFFF
    return (a * c & 0xFFFF) << 16 | (b * c + d) & 0xFFFF


@pytest.fixture
def shapes(device):
    if device.backend == "sim":
        return [(500,), (2, 470), (70, 3), (3, 2, 5), (0, 3), (1, 1)]
    return [(70_001,), (2, 40_003), (40_003, 3), (37, 2051), (5, 301, 7), (0, 3), (1, 1)]


def test_every_axis_with_a_function_that_does_not_commute(shapes):
    for shape in shapes:
        x = np.random.default_rng(0).integers(0, 2**32, shape) | 1 << 16
        for axis in range(-x.ndim, 0):
            out = js.empty(shape, "i8")
            scan_along(js.asarray(x)._view, out._view, axis, then, False)
            expected = np.frompyfunc(then, 2, 1).accumulate(x.astype(object), axis).astype("i8")
            assert_array_equal(out.numpy(), expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_strides_and_conversion(axis):
    x = np.random.default_rng(0).integers(-100, 100, (4, 70, 3)).astype("i1")
    for pick in (lambda a: a[::-1, ::2], lambda a: a.transpose(2, 0, 1)):
        out = js.empty(pick(x).shape, "i4")
        scan_along(pick(js.asarray(x))._view, out._view, axis, np.add, True)
        assert_array_equal(out.numpy(), pick(x).cumsum(axis))
