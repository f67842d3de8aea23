"""Random arguments."""

import math
from typing import Any, NamedTuple

import numpy as np

import jitsycl as js
from tests.support.generator.text import kind


class Argument(NamedTuple):
    twin: Any
    kernel: Any


def values(rng, dtype, shape):
    if kind(dtype) in "iu":
        limits = np.iinfo(dtype)
        pool = [
            0,
            1,
            2,
            3,
            7,
            64,
            limits.max,
            limits.min,
            limits.max - 1,
            *(rng.randint(limits.min, limits.max) for _ in range(4)),
        ]
        pool += [-1, -2, -9] * (kind(dtype) == "i")
    else:
        pool = [
            0.0,
            -0.0,
            1.0,
            -1.0,
            2.5,
            math.inf,
            -math.inf,
            math.nan,
            *(rng.uniform(-300, 300) for _ in range(16)),
        ]
        pool = [complex(x, rng.choice(pool)) for x in pool] if kind(dtype) == "c" else pool
    return np.array([rng.choice(pool) for _ in range(math.prod(shape))], dtype).reshape(shape)


def on_device(rng, host):
    """The same values in a random layout."""
    match rng.randrange(4):
        case 0:
            return js.asarray(host.T).T
        case 1:
            return js.asarray(np.repeat(host[::-1], 2, 1))[::-1, ::2]
        case 2:
            return js.asarray(np.pad(host, 1))[(slice(1, -1),) * host.ndim]
    return js.asarray(host)
