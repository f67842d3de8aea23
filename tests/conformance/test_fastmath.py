"""A set of fast-math flags turns on only those."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js


def special(item, x, out):
    i = item.get_id(0)
    y = x[i] * x[4] + x[i] / x[4]
    out[0, i], out[1, i], out[2, i] = y != y, math.isinf(y), x[i] ** 0.5 == math.inf


@pytest.mark.parametrize(
    "flags", [{"contract"}, {"reassoc"}, ["arcp", "afn", "nsz"], {"contract": True, "nnan": False}, set()]
)
def test_other_flags_keep_nan_and_inf(flags):
    x, out = np.array([np.nan, np.inf, -np.inf, 0, 2], "f4"), np.zeros((3, 5), bool)
    js.kernel(special, fastmath=flags)[5](x, out)
    assert_array_equal(out, [[1, 0, 0, 0, 0], [0, 1, 1, 0, 0], [0, 1, 1, 0, 0]])
