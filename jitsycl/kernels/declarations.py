"""Reads the signatures of a `@device_func`: Numba's objects, and its strings without importing it."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from jitsycl.abi.source import Declared
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.lang.dtypes import NUMBERS, as_dtype

_SAME_IN_NUMPY = "bool_ double int_ intc intp longlong short uint uintc uintp ulong ulonglong ushort".split()
#: The numbers of `numba.types`. NumPy gives some of these names, such as "byte", another meaning.
_TYPES: dict[str, np.dtype | str] = {
    **{name: dtype for dtype in NUMBERS for name in (dtype.name, dtype.str[1:])},
    **{name: name for name in _SAME_IN_NUMPY},
    "boolean": "?",
    "byte": "u1",
    "char": "i1",
    "uchar": "u1",
    "long_": "long",
    "size_t": "uintp",
    "ssize_t": "intp",
}


def number_dtype(name: str) -> np.dtype | None:
    return np.dtype(_TYPES[name]) if name in _TYPES else None


def is_signature(thing: object) -> bool:
    return isinstance(thing, str) or hasattr(thing, "return_type")


def declared(signature: object) -> Declared:
    if isinstance(signature, str):
        return _parsed(signature)
    if not is_signature(signature):
        raise InvalidTypeError(
            f'@js.device_func expected a signature such as "f8(f8, i4)", got {type(signature).__name__}'
        )
    numba: Any = signature
    result = numba.return_type
    return None if str(result) == "none" else as_dtype(result), tuple(map(as_dtype, numba.args))


def _parsed(text: str) -> Declared:
    """`"f8(f8, i4)"`, or the arguments alone, as in `"(f8, i4)"`."""

    def problem(reason: str) -> InvalidValueError:
        return InvalidValueError(f"@js.device_func cannot use the signature {text!r}: {reason}")

    def dtype_of(node: ast.expr) -> np.dtype:
        if (name := ast.unparse(node)) not in _TYPES:
            raise problem(
                f"expected a number type such as f4, float64 or int32, got {name}"
                + ". A helper that takes or gives arrays or tuples needs no signature"
                * (not isinstance(node, ast.Name))
            )
        return np.dtype(_TYPES[name])

    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        tree = None
    if isinstance(tree, ast.Tuple):
        return None, tuple(map(dtype_of, tree.elts))
    if not isinstance(tree, ast.Call) or tree.keywords:
        raise problem('expected a result type and argument types, as in "f8(f8, i4)"')
    result = None if ast.unparse(tree.func) in ("void", "none") else dtype_of(tree.func)
    return result, tuple(map(dtype_of, tree.args))
