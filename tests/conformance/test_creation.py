"""Arrays that are made like another, and `linspace`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from tests.support.aspects import complex_type, real


@pytest.mark.parametrize("host", [np.ones((3, 5), "i2").T, np.ones((0, 2), "f4"), np.array(True)])
def test_the_shape_and_dtype_are_the_prototypes(host):
    for prototype in host, js.asarray(host.T).T, host.astype(host.dtype.newbyteorder(">")):
        empty = js.empty_like(prototype)
        assert (empty.shape, empty.dtype, empty.is_contiguous) == (host.shape, host.dtype, True)
        assert_array_equal(js.zeros_like(prototype).numpy(), np.zeros_like(host), strict=True)
        assert_array_equal(js.ones_like(prototype).numpy(), np.ones_like(host), strict=True)
        assert_array_equal(js.full_like(prototype, 2.5).numpy(), np.full_like(host, 2.5), strict=True)


def test_lists_and_overrides():
    assert_array_equal(js.ones_like([[0.5, 2]]).numpy(), np.ones((1, 2), real()), strict=True)
    assert_array_equal(
        js.full_like([1], 3, "u1", shape=(2, 2)).numpy(), np.full((2, 2), 3, "u1"), strict=True
    )
    assert js.zeros_like([1, 2], shape=()).shape == ()


def test_a_device_arrays_queue_and_memory_are_the_defaults():
    queue, other = js.Queue(), js.Queue()
    a = js.empty(3, "f4", usm="shared", queue=queue)
    assert (js.zeros_like(a).queue, js.zeros_like(a).usm) == (queue, "shared")
    moved = js.ones_like(a, usm="device", queue=other)
    assert (moved.queue, moved.usm) == (other, "device")


@pytest.mark.parametrize("num", [0, 1, 2, 37])
@pytest.mark.parametrize("endpoint", [True, False])
def test_linspace_has_numpys_values(num, endpoint):
    for start, dtype, result in [
        (0.1, None, real()),
        (0.1, "f4", "f4"),
        (9, "i2", "i2"),
        (1j, None, complex_type()),
        ([0, 1], None, real()),
    ]:
        expected = np.linspace(start, -7.3, num, endpoint, dtype=dtype).astype(result)
        assert_array_equal(
            js.linspace(start, -7.3, num, endpoint, dtype=dtype).numpy(), expected, strict=True
        )


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (lambda: js.linspace(0, 1, -1), js.InvalidValueError),
        (lambda: js.linspace(0, 1, 2.5), js.InvalidTypeError),
        (lambda: js.linspace("a", 1), js.InvalidTypeError),
        (lambda: js.zeros_like(["a"]), js.InvalidTypeError),
        (lambda: js.zeros_like([1], shape=-1), js.InvalidValueError),
        (lambda: js.full_like(np.uint8([1]), 300), js.InvalidValueError),
    ],
)
def test_bad_input(bad, error):
    with pytest.raises(error):
        bad()
