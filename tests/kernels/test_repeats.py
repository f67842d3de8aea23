"""Launches that take the short way."""

import itertools
import operator

import numpy as np
import pytest

import jitsycl as js


def test_repeated_launches_tell_equal_looking_scalars_apart():
    @js.kernel
    def store(item, out, value):
        out[0] = value

    outs = [js.zeros(1, "f4") for _ in range(2)]
    for value in [0.0, 0.0, 0.0, 0.0, -0.0, -0.0, 1.0, 1.0, 1.0, -0.0, 0.0, 2.0]:
        for out in outs:
            store[1](out, value)
            assert out.numpy().tobytes() == np.float32(value).tobytes()


def test_repeated_launches_tell_constants_functions_and_tuples_apart():
    @js.kernel
    def apply(item, out, function, pair, factor: js.Const):
        out[0] = function(pair[0][0], pair[1]) * factor

    out, arrays = js.zeros(1, "f4"), [js.full(1, n, "f4") for n in (2, 5)]
    choices = list(itertools.product((operator.add, max, lambda a, b: a - b), arrays, (1, 3.5), (2, 0.5)))
    for function, array, number, factor in [*choices, *choices, *choices]:
        apply[1](out, function, (array, number), factor)
        assert out.item() == function(array.item(), number) * factor


def test_repeated_launches_tell_local_shapes_apart():
    @js.kernel
    def measure(item, out, scratch):
        out[0] = scratch.size * scratch.itemsize

    out = js.zeros(1, "i8")
    for size, dtype in list(itertools.product(range(1, 8), ("f4", "i8"))) * 3:
        measure[js.NdRange(1, 1)](out, js.LocalAccessor(size, dtype))
        assert out.item() == size * np.dtype(dtype).itemsize


def test_a_repeat_still_refuses_what_a_first_launch_would():
    @js.kernel
    def store(item, out, value):
        out[0] = value

    out = js.zeros(1, "u8")
    for value in (1, 1, 1, 2**63 + 1, 2**63 + 1, 2**63 + 1, 2):
        store[1](out, value)
        assert out.item() == value
    with pytest.raises(js.LaunchError, match="fits 64 bits"):
        store[1](out, 2**64)
    js.free(out)
    with pytest.raises(js.LaunchError, match="freed"):
        store[1](out, 1)
