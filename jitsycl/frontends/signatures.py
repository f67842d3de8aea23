"""Reads the signatures of a ufunc, which may have arrays: Numba's objects, and its strings."""

import ast
from typing import NamedTuple

import numpy as np

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.kernels import declarations
from jitsycl.lang.dtypes import as_dtype


class Parameter(NamedTuple):
    dtype: np.dtype
    ndim: int


class Signature(NamedTuple):
    #: None if it is void, or left out.
    result: Parameter | None
    parameters: tuple[Parameter, ...]


def _is_one(thing: object) -> bool:
    return declarations.is_signature(thing) or isinstance(thing, tuple)


def parsed(given: object, decorator: str) -> list[Signature]:
    """`given` is one signature or several. A tuple of types is one."""
    if given is None:
        return []
    is_many = isinstance(given, list) or (isinstance(given, tuple) and all(map(_is_one, given)))
    return [_signature(each, decorator) for each in (given if is_many else [given])]  # type: ignore[attr-defined]


def _signature(given: object, decorator: str) -> Signature:
    if isinstance(given, str):
        return _from_text(given, decorator)
    if isinstance(given, tuple):
        return Signature(None, tuple(map(_from_type, given)))
    if not declarations.is_signature(given):
        raise InvalidTypeError(
            f'@js.{decorator} expected a function, or signatures such as "f4(f4, i4)" or '
            f'"void(f4[:], f4[:])", got {type(given).__name__}'
        )
    result, args = given.return_type, given.args  # type: ignore[attr-defined]
    return Signature(
        None if str(result) in ("none", "None") else _from_type(result), tuple(map(_from_type, args))
    )


def _from_type(type_: object) -> Parameter:
    if not isinstance(type_, type | np.dtype) and hasattr(type_, "ndim") and hasattr(type_, "dtype"):
        return Parameter(as_dtype(type_.dtype), type_.ndim)
    return Parameter(as_dtype(type_), 0)


def _from_text(text: str, decorator: str) -> Signature:
    def problem(reason: str) -> InvalidValueError:
        return InvalidValueError(f"@js.{decorator} cannot use the signature {text!r}: {reason}")

    def parameter(node: ast.expr) -> Parameter:
        element, axes = node, []
        if isinstance(node, ast.Subscript):
            element, axes = node.value, node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        dtype = declarations.number_dtype(ast.unparse(element))
        if dtype is None or not all(isinstance(axis, ast.Slice) for axis in axes):
            raise problem(f"expected a type such as f4, int32 or float64[:], got {ast.unparse(node)}")
        return Parameter(dtype, len(axes))

    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise problem('expected types, as in "f4(f4, i4)" or "void(f4[:], f4[:])"') from None
    if not isinstance(tree, ast.Call) or tree.keywords:
        return Signature(None, tuple(map(parameter, tree.elts if isinstance(tree, ast.Tuple) else [tree])))
    result = None if ast.unparse(tree.func) in ("void", "none") else parameter(tree.func)
    return Signature(result, tuple(map(parameter, tree.args)))
