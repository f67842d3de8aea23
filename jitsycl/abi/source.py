"""A kernel's Python side: the function, and what it reaches by name."""

from __future__ import annotations

import itertools
import sys
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np


class Source(NamedTuple):
    """Images refer to `codes` and `resources` by index, in an order that is the same in every process."""

    function: FunctionType
    codes: tuple[CodeType, ...]
    resources: tuple[Any, ...]  # device globals, pipes and NumPy tables


def position(code: CodeType, offset: int) -> tuple[int, int | None, int | None]:
    """The line of the instruction at `offset`, and its columns as far as they are known."""
    nothing = (None, None, None, None)
    line, last_line, start, end = next(itertools.islice(code.co_positions(), offset // 2, None), nothing)
    return line or code.co_firstlineno, start, end if last_line == line else None


def python_function(callee: Any) -> FunctionType | None:
    """The function behind a plain function, a `@device_func` or an `@njit` dispatcher."""
    if type(callee).__module__.startswith(("jitsycl.", "numba.")):
        callee = getattr(callee, "py_func", None)
    return callee if isinstance(callee, FunctionType) else None


def numpy_twin(callee: Any) -> Any:
    """The NumPy function that means what a dpnp function means on scalars, or else `callee`."""
    if (getattr(callee, "__module__", None) or "").startswith("dpnp"):
        for name, member in vars(sys.modules["dpnp"]).items():
            if member is callee and name in vars(np):
                return vars(np)[name]
    return callee
