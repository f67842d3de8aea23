"""Dense linear algebra for small matrices, in the kernel language. Each function overwrites its arguments.

No index depends on the data, so that a matrix can stay in registers: rows are exchanged by selection. Every
constant is an integer, as a Python float would widen float32 to the kernel's real type.
"""

from typing import Any, NamedTuple

import numpy as np

#: Jacobi's method converges quadratically, and takes about 6. Only a nan could use them all.
_MOST_SWEEPS = 40


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _exchange_rows_if(condition: Any, matrix: Any, i: int, j: int) -> None:
    for column in range(matrix.shape[1]):
        a, b = matrix[i, column], matrix[j, column]
        matrix[i, column], matrix[j, column] = b if condition else a, a if condition else b


def _eliminate(a: Any, sides: Any) -> Any:
    """Gaussian elimination with partial pivoting. Gives whether the rows' permutation is odd."""
    n, is_odd = len(a), False
    for k in range(n):
        for row in range(k + 1, n):
            is_larger = abs(a[row, k]) > abs(a[k, k])
            _exchange_rows_if(is_larger, a, k, row)
            if sides is not None:
                _exchange_rows_if(is_larger, sides, k, row)
            is_odd ^= is_larger
        for row in range(k + 1, n):
            factor = a[row, k] / (1 if a[k, k] == 0 else a[k, k])
            for column in range(k + 1, n):
                a[row, column] = a[row, column] - factor * a[k, column]
            if sides is not None:
                for column in range(sides.shape[1]):
                    sides[row, column] = sides[row, column] - factor * sides[k, column]
    return is_odd


def det(a: Any) -> Any:
    product = a.dtype.type(-1 if _eliminate(a, None) else 1)
    for k in range(len(a)):
        product = product * a[k, k]
    return product


def solve(a: Any, sides: Any) -> None:
    _eliminate(a, sides)
    n, is_singular = len(a), False
    for k in range(n):
        is_singular |= a[k, k] == 0
    if is_singular:
        raise np.linalg.LinAlgError("Singular matrix")
    for back in range(n):
        row = n - 1 - back
        for column in range(sides.shape[1]):
            rest = sides[row, column]
            for k in range(row + 1, n):
                rest = rest - a[row, k] * sides[k, column]
            sides[row, column] = rest / a[row, row]


def cholesky(a: Any) -> None:
    is_definite = True
    for j in range(len(a)):
        for i in range(j, len(a)):
            for k in range(j):
                a[i, j] = a[i, j] - a[i, k] * a[j, k].conjugate()
        is_definite &= a[j, j].real > 0
        root = np.sqrt(a[j, j].real)
        a[j, j] = root
        for i in range(j + 1, len(a)):
            a[i, j], a[j, i] = a[i, j] / root, 0
    if not is_definite:
        raise np.linalg.LinAlgError("Matrix is not positive definite")


def _normalize(a: Any) -> Any:
    """Scales it by a power of two, so that squares neither overflow nor vanish. Gives the exponent."""
    largest = abs(a.dtype.type(0))
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            largest = np.fmax(largest, abs(a[i, j]))
    limit = np.finfo(a.dtype).maxexp - 2
    exponent = min(max(np.frexp(largest)[1], -limit), limit)
    a *= np.ldexp(largest.dtype.type(1), -exponent)
    return exponent


def _rotation(first: Any, second: Any, coupling: Any) -> Any:
    """That which makes a Hermitian 2 by 2 diagonal: its cosine, its sine, and how far the diagonal moves."""
    size = abs(coupling)
    gap = (second - first) / 2
    tangent = np.copysign(size, gap) / (abs(gap) + np.sqrt(gap * gap + size * size))
    cosine = 1 / np.sqrt(1 + tangent * tangent)
    return cosine, tangent * cosine * (coupling / size), tangent * size


def _rotate_columns(matrix: Any, p: int, q: int, cosine: Any, sine: Any) -> None:
    if matrix is not None:
        for row in range(len(matrix)):
            x, y = matrix[row, p], matrix[row, q]
            matrix[row, p], matrix[row, q] = (
                cosine.conjugate() * x - sine.conjugate() * y,
                sine * x + cosine * y,
            )


def _sort_columns(values: Any, is_descending: bool, first: Any, second: Any) -> None:
    for end in range(1, len(values)):
        for i in range(len(values) - end):
            a, b = values[i], values[i + 1]
            is_behind = a < b if is_descending else b < a
            values[i], values[i + 1] = b if is_behind else a, a if is_behind else b
            if first is not None:
                _exchange_rows_if(is_behind, first.T, i, i + 1)
            if second is not None:
                _exchange_rows_if(is_behind, second.T, i, i + 1)


def eigh(a: Any, values: Any, vectors: Any) -> None:
    """By cyclic Jacobi rotations, from the lower triangle. `vectors` is None or the identity."""
    n, eps = len(a), np.finfo(a.dtype).eps
    for i in range(n):
        for j in range(i):
            a[j, i] = a[i, j].conjugate()
    exponent = _normalize(a)
    for i in range(n):
        values[i] = a[i, i].real
    sweeps, has_moved = 0, True
    while has_moved and sweeps < _MOST_SWEEPS:
        sweeps, has_moved = sweeps + 1, False
        for p in range(n):
            for q in range(p + 1, n):
                if not abs(a[p, q]) <= eps * max(np.sqrt(abs(values[p] * values[q])), eps):
                    cosine, sine, shift = _rotation(values[p], values[q], a[p, q])
                    values[p], values[q], has_moved = values[p] - shift, values[q] + shift, True
                    _rotate_columns(a, p, q, cosine, sine)
                    _rotate_columns(vectors, p, q, cosine, sine)
                    for k in range(n):
                        a[p, k], a[q, k] = a[k, p].conjugate(), a[k, q].conjugate()
                    a[p, q] = a[q, p] = 0
    for i in range(n):
        values[i] = np.ldexp(values[i], exponent)
    _sort_columns(values, False, vectors, None)


def _inner(a: Any, p: int, q: int) -> Any:
    total = a.dtype.type(0)
    for row in range(len(a)):
        total = total + a[row, p].conjugate() * a[row, q]
    return total


def _orthonormal_basis(a: Any, basis: Any) -> None:
    """Givens' QR of orthogonal columns. Dividing by their lengths would fail for those that are 0."""
    for j in range(a.shape[1]):
        for i in range(j + 1, len(a)):
            length = np.hypot(abs(a[j, j]), abs(a[i, j]))
            if length >= np.finfo(a.dtype).tiny:
                x, y = a[j, j] / length, a[i, j] / length
                _rotate_columns(a.T, j, i, x, -y)
                _rotate_columns(basis, j, i, x.conjugate(), -y.conjugate())
        if abs(a[j, j]) >= np.finfo(a.dtype).tiny:
            for row in range(len(basis)):
                basis[row, j] = basis[row, j] * (a[j, j] / abs(a[j, j]))


def svd(a: Any, values: Any, left: Any, right: Any) -> None:
    """By one-sided Jacobi rotations, of a matrix that is not wide. The last two are None or identities."""
    n, eps, exponent = a.shape[1], np.finfo(a.dtype).eps, _normalize(a)
    sweeps, has_moved = 0, True
    while has_moved and sweeps < _MOST_SWEEPS:
        sweeps, has_moved = sweeps + 1, False
        for p in range(n):
            for q in range(p + 1, n):
                first, second, coupling = _inner(a, p, p).real, _inner(a, q, q).real, _inner(a, p, q)
                if not abs(coupling) <= 2 * eps * max(np.sqrt(first) * np.sqrt(second), eps * np.sqrt(eps)):
                    cosine, sine, _ = _rotation(first, second, coupling)
                    _rotate_columns(a, p, q, cosine, sine)
                    _rotate_columns(right, p, q, cosine, sine)
                    has_moved = True
    for j in range(n):
        values[j] = np.ldexp(np.sqrt(_inner(a, j, j).real), exponent)
    _sort_columns(values, True, a, right)
    if left is not None:
        _orthonormal_basis(a, left)
