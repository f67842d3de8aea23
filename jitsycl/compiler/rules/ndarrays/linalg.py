"""`np.linalg`. It checks the operands and copies them for `library/linalg.py`, which has the algorithms."""

import math
import operator
from typing import Any

import numpy as np

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import Value, apply, bundle, compilation, wrap
from jitsycl.compiler.library import linalg
from jitsycl.compiler.rules import arrays
from jitsycl.compiler.rules.conversion import common_type
from jitsycl.compiler.rules.ndarrays import creation, elements, expressions, reductions
from jitsycl.compiler.rules.ndarrays.expressions import array_rule, copied, dtype_of, ndim_of, operand


def _working_dtype(*operands: Value) -> np.dtype:
    dtype = reductions.inexact(common_type([Scalar(dtype_of(each)) for each in operands]).dtype)
    if dtype == "f2":
        raise Refusal("np.linalg does not take float16", 'Convert with astype("f4").')
    return dtype


def _matrix(name: str, a: Value, dtype: np.dtype | None = None, is_square: bool = True) -> Value:
    """A copy that the algorithm may overwrite."""
    a = operand(a)
    if ndim_of(a) != 2:
        advice = "Give it one matrix at a time." * (ndim_of(a) > 2)
        raise Refusal(f"np.linalg.{name}() needs a matrix, got a {ndim_of(a)}-D array", advice)
    matrix = copied(a, dtype or _working_dtype(a))
    if is_square and len(set(matrix.type.extents)) > 1:
        raise Refusal(f"np.linalg.{name}() needs a square matrix, got the shape {matrix.type.extents}")
    return matrix


def _call(function: Any, *args: Any) -> Value:
    return compilation().call(function, list(map(wrap, args)))


def _identity(count: int, dtype: np.dtype) -> Value:
    return elements.filled(elements.fresh((count, count), dtype), lambda index: index[0].equals(index[1]))


def _adjoint(matrix: Value) -> Value:
    return copied(apply(np.conjugate, arrays.transposed(matrix)))


array_rule(np.linalg.det)(lambda a: _call(linalg.det, _matrix("det", a)))


@array_rule(np.linalg.solve)
def _solve(a: Value, b: Value) -> Value:
    a, b = operand(a), operand(b)
    matrix = _matrix("solve", a, _working_dtype(a, b))
    sides = copied(b, matrix.dtype)
    if ndim_of(b) not in (1, 2) or sides.type.extents[0] != matrix.type.extents[0]:
        shapes = " and ".join(str(each.type.extents) for each in (matrix, sides))
        raise Refusal(f"the shapes {shapes} do not fit in np.linalg.solve()")
    _call(linalg.solve, matrix, sides if ndim_of(b) == 2 else arrays.select(sides, wrap((..., None))))
    return sides


@array_rule(np.linalg.inv)
def _inv(a: Value) -> Value:
    matrix = _matrix("inv", a)
    _call(linalg.solve, matrix, inverse := _identity(matrix.type.extents[0], matrix.dtype))
    return inverse


@array_rule(np.linalg.cholesky)
def _cholesky(a: Value, *, upper: Any = False) -> Value:
    matrix, is_upper = _matrix("cholesky", a), wrap(upper).constant("upper")
    _call(linalg.cholesky, factor := _adjoint(matrix) if is_upper else matrix)
    return _adjoint(factor) if is_upper else factor


def _real_vector(count: int, dtype: np.dtype) -> Value:
    return elements.fresh([count], np.finfo(dtype).dtype)


def _eigen(name: str, a: Value, triangle: Value, has_vectors: bool) -> Value:
    matrix, side = _matrix(name, a), str(triangle.constant("UPLO")).upper()
    if side not in ("L", "U"):
        raise Refusal("UPLO must be 'L' or 'U'")
    values = _real_vector(matrix.type.extents[0], matrix.dtype)
    vectors = _identity(matrix.type.extents[0], matrix.dtype) if has_vectors else None
    _call(linalg.eigh, matrix if side == "L" else _adjoint(matrix), values, vectors)
    return bundle("tuple", [values, vectors], linalg.EighResult) if has_vectors else values


array_rule(np.linalg.eigh)(lambda a, UPLO="L": _eigen("eigh", a, wrap(UPLO), True))
array_rule(np.linalg.eigvalsh)(lambda a, UPLO="L": _eigen("eigvalsh", a, wrap(UPLO), False))


@array_rule(np.linalg.svd)
def _svd(a: Value, full_matrices: Any = True, compute_uv: Any = True) -> Value:
    matrix = _matrix("svd", a, is_square=False)
    is_wide = matrix.type.extents[0] < matrix.type.extents[1]
    tall = _adjoint(matrix) if is_wide else matrix
    rows, columns = tall.type.extents
    values = _real_vector(columns, tall.dtype)
    if not wrap(compute_uv).constant("compute_uv"):
        _call(linalg.svd, tall, values, None, None)
        return values
    _call(
        linalg.svd, tall, values, left := _identity(rows, tall.dtype), right := _identity(columns, tall.dtype)
    )
    if not wrap(full_matrices).constant("full_matrices"):
        left = copied(arrays.select(left, wrap((..., slice(columns)))))
    left, right = (right, left) if is_wide else (left, right)
    return bundle("tuple", [left, values, _adjoint(right)], linalg.SVDResult)


def _squared_size(x: Value) -> Value:
    return apply(np.real, x * apply(np.conjugate, x))


def _matrix_norm(x: Value, order: Any) -> Value:
    if order in (2, -2, "nuc"):
        return apply({2: np.max, -2: np.min, "nuc": np.sum}[order], _svd(x, compute_uv=False))
    if order not in (1, -1, math.inf, -math.inf):
        raise Refusal(f"a matrix has no norm of order {order!r}")
    return apply(np.max if order > 0 else np.min, apply(np.sum, abs(x), int(abs(order) != 1)))


@array_rule(np.linalg.norm)
def _norm(x: Value, ord: Any = None, axis: Value | None = None, keepdims: Any = False) -> Value:
    x, order = operand(x), wrap(ord).constant("a norm's order")
    if dtype_of(x).kind not in "fc":
        x = creation.converted(x, compilation().real)
    count, along = len(reductions.chosen_axes(axis, ndim_of(x))), {"axis": axis, "keepdims": keepdims}
    if order is None or (order, count) in ((2, 1), ("fro", 2)):
        return apply(np.sqrt, apply(np.sum, expressions.elementwise(_squared_size, x), **along))
    if count == ndim_of(x) == 2 and wrap(axis).is_none and not wrap(keepdims).constant("keepdims"):
        return _matrix_norm(x, order)
    if count != 1 or isinstance(order, str):
        raise Refusal(f"kernels cannot take a norm of order {order!r} over {count} of {ndim_of(x)} axes")
    size = abs(x)
    if abs(order) == math.inf:
        return apply(np.max if order > 0 else np.min, size, **along)
    if order in (0, 1):
        return apply(np.sum, size if order else size.differs(0), dtype=dtype_of(size), **along)
    power, root = (dtype_of(size).type(n) for n in (order, 1 / order))
    return apply(operator.pow, apply(np.sum, apply(operator.pow, size, power), **along), root)
