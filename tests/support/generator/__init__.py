"""Seeded random kernels, each with a twin for CPython and NumPy.

The twin is the same text, but for explicit casts wherever the number rules differ from NumPy's. A plain
kernel has numbers, branches, loops and helpers. Each of the `shapes` adds a family of constructs to those.

    python -m tests.support.generator FIRST COUNT [--jobs N] [--shapes A,B]
"""

from tests.support.generator.comparison import check
from tests.support.generator.shapes import NDARRAYS, SHAPES, shapes_of

__all__ = ["NDARRAYS", "SHAPES", "check", "shapes_of"]
