"""Launches that take the short way."""

import numpy as np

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
