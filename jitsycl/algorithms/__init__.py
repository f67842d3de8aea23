"""Parallel building blocks, written as ordinary kernels.

They take any array that a kernel takes, and run where it is. Arrays come back as `js.Array`, and
single results as NumPy scalars, unless `axis`, `keepdims` or `out` is given.
"""

from jitsycl.algorithms.histograms import histogram, histogram_bin_edges
from jitsycl.algorithms.products import matmul
from jitsycl.algorithms.reductions import argmax, argmin, dot, max, min, reduce, sum
from jitsycl.algorithms.scans import compact, scan
from jitsycl.algorithms.sorting import argsort, sort
from jitsycl.algorithms.statistics import mean, norm
from jitsycl.algorithms.transposition import transpose

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "compact",
    "dot",
    "histogram",
    "histogram_bin_edges",
    "matmul",
    "max",
    "mean",
    "min",
    "norm",
    "reduce",
    "scan",
    "sort",
    "sum",
    "transpose",
]
