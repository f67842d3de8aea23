"""Arguments with one small array for each work-item."""

import numpy as np

from tests.support.aspects import real

ROWS = 5


def floats(*shapes):
    rng = np.random.default_rng(0)
    return [rng.uniform(-2, 2, (ROWS, *shape)).astype(real()) for shape in shapes]


def integers(*shapes, dtype="i4"):
    rng = np.random.default_rng(1)
    return [rng.integers(1, 9, (ROWS, *shape)).astype(dtype) for shape in shapes]
