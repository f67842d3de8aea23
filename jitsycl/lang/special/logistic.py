"""The logistic function, its inverse, and the terms of an entropy."""

from typing import Any

import numpy as np


def expit(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def logit(x: Any) -> Any:
    if 1 < 4 * x < 3:  # the quotient is near 1, and its logarithm would lose digits
        return 2 * np.arctanh(2 * x - 1)
    return np.log(x / (1 - x))


def xlogy(x: Any, y: Any) -> Any:
    return x.dtype.type(0) if x == 0 and not np.isnan(y) else x * np.log(y)
