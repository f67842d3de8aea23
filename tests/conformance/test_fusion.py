"""The engine of array statements, where no operator of an `Array` reaches it."""

import numpy as np
import pytest

import jitsycl as js
from jitsycl.fusion import elementwise, indexing, reductions
from jitsycl.fusion.trace import Trace
from jitsycl.runtime.interop.importing import view_of
from tests.support import statements


@pytest.mark.parametrize("seed", [9, 12])
def test_a_few_random_functions(seed):
    statements.check(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 130))
def test_random_functions(seed):
    statements.check(seed)


def test_a_temporary_outlives_a_write_to_its_operand():
    trace = Trace(js.current_queue())
    a = trace.stored(view_of(js.arange(5)))
    doubled = elementwise.apply(trace, np.multiply, a, 2)
    indexing.put(trace, a, slice(1, None), 0)
    total = reductions.reduce(trace, np.add, doubled)
    del doubled
    assert trace.read(total) == 20


@pytest.mark.parametrize("compare", [np.less, np.equal])
def test_signed_and_unsigned_integers_are_compared_exactly(compare):
    signed, unsigned = np.int64([[-1], [0], [2**63 - 1]]), np.uint64([0, 2**63 - 1, 2**63, 2**64 - 1])
    trace = Trace(js.current_queue())
    for pair in (signed, unsigned), (unsigned, signed), (unsigned, -1):
        np.testing.assert_array_equal(trace.read(elementwise.apply(trace, compare, *pair)), compare(*pair))


@pytest.mark.filterwarnings("error")
def test_integers_wrap_without_a_warning_as_in_numpy():
    assert (js.asarray([1], "u1") - 2).tolist() == [255]


def test_where_takes_an_integer_that_its_dtype_cannot_hold_as_numpy_does():
    trace, operands = Trace(js.current_queue()), (np.array([True, False]), np.uint32([1, 2]), -1)
    try:
        expected = np.where(*operands)
    except OverflowError:
        pytest.skip("this NumPy refuses it")
    np.testing.assert_array_equal(trace.read(elementwise.where(trace, *operands)), expected, strict=True)
