"""`np.linalg` in kernels. Results are judged by their residuals in float64, and against LAPACK's values."""

import numpy as np
import pytest

import jitsycl as js
from tests.support.aspects import fp64, real
from tests.support.kernels import agree, on_rows

TYPES = ["f4", fp64("f8"), pytest.param("c8", marks=pytest.mark.slow)]
SIZES = [3, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 4, 8, 12))]


def adjoint(m):
    return m.conj().swapaxes(-1, -2)


def orthogonal(rng, n, dtype):
    z = rng.normal(size=(n, n)) + (1j * rng.normal(size=(n, n)) if np.dtype(dtype).kind == "c" else 0)
    return np.linalg.qr(z)[0]


def spectra(n, dtype):
    """Ordinary, nearly singular, repeated, clustered, and at the ends of the type's range."""
    info, rising = np.finfo(dtype), np.arange(1.0, n + 1)
    nearly = np.geomspace(1, 100 * info.eps, n)
    repeated = np.where(rising < n, 2.0, 5.0)
    return [
        rising,
        nearly,
        repeated,
        np.ones(n),
        1 + info.eps * rising,
        rising * info.max**0.7,
        rising * info.tiny**0.7,
    ]


def matrices(rows, columns, dtype, hermitian=False, singular=False):
    rng, n = np.random.default_rng(rows), min(rows, columns)
    made = []
    for values in spectra(n, dtype) + [np.zeros(n), np.arange(n) // 2 * 1.0] * singular:
        left = orthogonal(rng, rows, dtype)
        right = left if hermitian else orthogonal(rng, columns, dtype)
        made.append(left[:, :n] * values @ adjoint(right[:, :n]))
    if not hermitian:
        made.append(np.eye(rows, columns)[::-1] + 1e-20)  # whose first pivot is useless
    return np.array(made).astype(dtype)


def assert_small(residual, of, steps=20):
    """Relative to the largest element of each matrix of `of`."""
    size = np.abs(of).max(axis=tuple(range(1, of.ndim))).astype("f8")
    error = np.abs(residual).max(axis=tuple(range(1, residual.ndim)))
    assert (error <= steps * of.shape[1] * np.finfo(of.dtype).eps * size).all(), error / size


def wide(*arrays):
    return [array.astype("c16") for array in arrays]


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("dtype", TYPES)
def test_solve_inv_and_det_pivot(n, dtype):
    a = np.delete(matrices(n, n, dtype), [5, 6], axis=0)
    b = a @ np.arange(1, n + 1).astype(dtype)
    ((x, inverse, det),), ((_, _, wanted),) = on_rows(
        [lambda a, b: (np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a))], a, b
    )
    assert_small(np.matvec(*wide(a, x)) - b, a * n)
    assert_small(np.matmul(*wide(a, inverse)) - np.eye(n), inverse * n)
    condition = np.linalg.cond(wide(a)[0])
    assert (
        abs(det - wanted) <= 20 * condition * np.finfo(dtype).eps * abs(wanted) + np.finfo(dtype).tiny
    ).all()


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("dtype", TYPES)
def test_eigh_with_repeated_eigenvalues(n, dtype):
    a = matrices(n, n, dtype, hermitian=True, singular=True)
    a[0] -= 2 * np.eye(n, dtype=dtype)
    lower = np.tril(a) + np.triu(np.ones_like(a), 1)
    ((w, v, only),), ((wanted, _, _),) = on_rows(
        [lambda a: (*np.linalg.eigh(a), np.linalg.eigvalsh(a))], lower
    )
    assert_small(np.array([w, only]).swapaxes(0, 1) - wanted[:, None], a)
    assert_small(np.matmul(*wide(a, v)) - v * w[:, None], a)
    assert_small(adjoint(v) @ v - np.eye(n), np.ones_like(a))


@pytest.mark.parametrize(
    "shape",
    [(3, 3), *(pytest.param(s, marks=pytest.mark.slow) for s in [(1, 1), (2, 2), (2, 5), (6, 3), (8, 8)])],
)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.slow
def test_svd_with_lost_rank(shape, dtype):
    a, n = matrices(*shape, dtype, singular=True), min(shape)
    ((u, s, vh),), ((_, wanted, _),) = on_rows([lambda a: np.linalg.svd(a)], a)
    assert_small(s - wanted, a)
    assert_small(wide(u)[0][:, :, :n] * s[:, None] @ vh[:, :n] - a, a)
    for factor in u, vh:
        assert_small(adjoint(factor) @ factor - np.eye(factor.shape[1]), np.ones_like(factor))


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.slow
def test_cholesky(n, dtype):
    a = matrices(n, n, dtype, hermitian=True)
    ((lower, upper),), _ = on_rows([lambda a: (np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True))], a)
    assert np.array_equal(lower, np.tril(lower)) and np.array_equal(upper, np.triu(upper))
    assert_small(np.matmul(*wide(lower, adjoint(lower))) - a, a)
    assert_small(np.matmul(*wide(adjoint(upper), upper)) - a, a)


@pytest.mark.slow
def test_norms_and_options():
    norm = np.linalg.norm
    functions = [
        lambda m: (norm(m), norm(m[0]), norm(m[0], 1), norm(m[0], np.inf), norm(m[0], 3), norm(m[0], 0)),
        lambda m: (
            norm(m, axis=1),
            norm(m, 1, axis=0, keepdims=True),
            norm(m, "fro"),
            norm(m, 1),
            norm(m, 2),
        ),
        lambda m: (abs(np.linalg.svd(m, full_matrices=False).Vh), np.linalg.eigh(m[:, :2], "U").eigenvalues),
        lambda m: (np.linalg.solve(m[:, :2], m), np.linalg.det(np.array([[1, 2], [2, 4]], m.dtype))),
    ]
    agree(functions, np.random.default_rng(0).normal(size=(3, 2, 3)).astype(real()))


@pytest.mark.parametrize("name, words", [("inv", "Singular matrix"), ("cholesky", "not positive definite")])
def test_a_matrix_that_cannot_be_factored_is_an_error(name, words):
    function = getattr(np.linalg, name)

    def kernel(item, a):
        a[:] = function(a)

    with pytest.raises(js.KernelError, match=f"LinAlgError: .*{words}"):
        js.kernel(kernel)[1](np.array([[1, 2], [2, 4]], "f4"))
