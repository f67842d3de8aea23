"""Warnings where the number rules give what a user may not expect."""

import contextvars
import operator
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jitsycl.lang.dtypes import lost_digits_warning, wrap_warning

#: The running launch's way to give a message with its file and line.
warn: contextvars.ContextVar[Callable[[str, str, int], None]] = contextvars.ContextVar("warn")
_PACKAGE = f"{Path(__file__).parents[2]}/"
#: These carry out what the kernel's own line says. The rest of the package wraps and rounds on purpose.
_OPERATIONS = (
    *(
        str(Path(__file__).with_name(name))
        for name in ("numbers.py", "functions.py", "arrays.py", "ndarrays.py", "kernel_api.py")
    ),
    f"{_PACKAGE}lang/atomics.py",
)
_EXACT: dict[Any, Any] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: lambda a, b: b and a // b,
    np.negative: operator.neg,
    np.absolute: abs,
    np.square: lambda a: a * a,
    np.power: lambda base, exponent: base ** min(exponent, 128 + exponent % 2),
    np.left_shift: lambda a, count: a << (count if 0 <= count < 128 else 128),
}


def _warn(message: str) -> None:
    frame: Any = sys._getframe(1)  # noqa: SLF001
    while frame.f_code.co_filename in (__file__, *_OPERATIONS):
        frame = frame.f_back
    # An array statement's kernel has no file here. It wraps as NumPy's arrays do, without a word.
    is_generated = frame.f_globals.get("__name__") == "jitsycl.fusion.writing"
    if not is_generated and not frame.f_code.co_filename.startswith(_PACKAGE):
        warn.get()(message, frame.f_code.co_filename, frame.f_lineno)


def check_result(ufunc: Any, operands: Sequence[Any], result: Any) -> None:
    """A uint64 is what hashes use, and shifting bits out is what NumPy's shift is for."""
    if ufunc in _EXACT and result.dtype.kind in "iu" and result.dtype != "u8":
        if ufunc is not np.left_shift or result.python:
            if _EXACT[ufunc](*map(int, operands)) != int(result):
                _warn(wrap_warning(result.dtype, type(result.value) is int))


def check_conversion(x: Any, dtype: np.dtype) -> None:
    """Whoever wrote `x * 10**30` has seen it."""
    if x.literal or x.dtype.kind not in "iu":
        return
    if dtype.kind in "fc":
        rounded = dtype.type(int(x)).real
        if np.isinf(rounded) or int(rounded) != int(x):
            _warn(lost_digits_warning(np.finfo(dtype).dtype))
    elif dtype.kind in "iu" and dtype != "u8" and not np.iinfo(dtype).min <= int(x) <= np.iinfo(dtype).max:
        _warn(wrap_warning(dtype))
