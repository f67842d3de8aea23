"""A kernel's Python side: the function, and what it reaches by name."""

from __future__ import annotations

import itertools
import linecache
import sys
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from jitsycl.errors import KernelError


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


def location(filename: str, line: int) -> str:
    """As a traceback has it. A notebook's cell has only a made-up file."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and shell.compile.format_code_name(filename)
    return f"{' '.join(cell)}, line {line}" if cell else f'File "{filename}", line {line}'


def kernel_error(
    kernel: str, kind: str, message: str, filename: str, line: int, item: tuple[int, ...]
) -> KernelError:
    text = linecache.getline(filename, line).strip()
    return KernelError(
        f"{kind}{': ' * bool(message)}{message}\n  in kernel '{kernel}', work-item {item}\n"
        f"  {location(filename, line)}" + f"\n    {text}" * bool(text),
        kind=kind,
        filename=filename,
        line=line,
        item=item,
    )


def closest_signature(declared: Sequence[Any], given: Sequence[Any]) -> Any:
    """Of a `@device_func`'s (result, arguments) dtypes, those that `given` converts to best, if any."""

    def cost(signature: Any) -> int:
        return sum((a != b) + 4 * (not np.can_cast(a, b)) for a, b in zip(given, signature[1], strict=True))

    return min((s for s in declared if len(s[1]) == len(given)), key=cost, default=None)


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
