"""NumPy's operations on whole arrays inside a kernel, against NumPy itself."""

import math

import numpy as np
import pytest

import jitsycl as js
from tests.support.aspects import complex_type, real
from tests.support.kernels import agree
from tests.support.rows import floats, integers

TABLE = np.array([[1, 2, 3], [4, 5, 6]], "i4")


def test_operators_and_ufuncs_broadcast():
    functions = [
        lambda a, b: (a + 0.5 * b, -a / b, abs(a) ** 1.5, a**2, a // b, a % b),
        lambda a, b: (a < b, (a > 0) & ~(b > 0), a == a),
        lambda a, b, m: (m * a, m - a[:, None], a[None, :, None] * m[:2, None, :]),
        lambda a, b, m, one: (a * one, one * m, one + one),
        lambda a, b: (np.sqrt(abs(a)), np.arctan2(a, b), np.maximum(a, 0), np.isnan(a), np.modf(a)),
        lambda a, b: (
            np.where(a > b, a, 0),
            np.clip(a, -1, b),
            a.clip(max=1),
            np.round(a, 1),
            divmod(a, 0.5),
        ),
        lambda a: (a * (1.0, 2.0, 3.0), [1.0, 2.0, 3.0] - a, np.sqrt((a[0] ** 2, 4.0))),
    ]
    agree(functions, *floats((3,), (3,), (3, 3), (1,)))


@pytest.mark.slow
def test_integers_keep_their_types():
    functions = [
        lambda a, b: (a + b, a * 2, a << 1, a ^ b, -a // b, a**2, a > 3, a + TABLE, a[0] * TABLE),
        lambda a: (a.sum(), a.prod(), (a > 3).sum(), a.cumsum(), a @ a, a.sum(dtype=np.int16), sum(a * a)),
        lambda a: (a.astype(np.uint8), a.astype("u1").sum(), np.sort(a > 3), (a > 3) @ (a > 4)),
    ]
    agree(functions, *integers((3,), (3,)))


@pytest.mark.slow
def test_complex_numbers():
    a, b = (x + 1j * x[::-1] for x in floats((3,), (3, 3)))
    functions = [
        lambda a, m: (a * m, m @ a, m.conj().T @ m, abs(a), np.real(a), a.sum(), a.mean(), np.linalg.norm(m)),
        lambda a, m: (np.linalg.solve(m, a), np.linalg.det(m), np.angle(a)),
    ]
    agree(functions, a.astype(complex_type()), b.astype(complex_type()))


def test_making_arrays():
    dtype = np.dtype(real())
    functions = [
        lambda a: (np.array([a[0], 1, 0.5]), np.array((a, 2 * a)), np.array([[1, 2], [3, 4]]), np.array(a)),
        lambda a: (np.zeros(3, dtype), np.ones((2, 2), "i4"), np.full(len(a), a[0]), np.full((2, 3), a)),
        lambda a: (np.eye(3, dtype=dtype), np.eye(2, 3, 1, "i4"), np.identity(len(a), a.dtype)),
        lambda a: (np.arange(4), np.arange(len(a), 0, -1), np.arange(0.5, 2, 0.5, dtype), np.array(range(3))),
        lambda a: (
            np.zeros_like(a),
            np.ones_like(a, "i4"),
            np.full_like(a, 7),
            np.zeros((*a.shape, 2), "?"),
        ),
        lambda a: (a.copy(), np.copy(a[::-1]), a.astype("i4"), np.asarray(a), np.array([*a, 1], dtype="f4")),
    ]
    agree(functions, *floats((3,)))


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.needs("fp64"))])
def test_floats_have_the_real_type(dtype):
    def sizes(item, out):
        made = (
            np.zeros(3),
            np.array([1.0, 2]),
            np.eye(2),
            np.full(2, 0.5),
            np.arange(3) / 2,
            np.empty(2, float),
        )
        out[0] = made[0].itemsize + made[2].itemsize + sum(array.itemsize for array in (made[1], *made[3:]))
        out[1] = np.arange(3).mean().dtype.itemsize

    js.kernel(sizes)[1](out := np.zeros(2, dtype))
    assert out.tolist() == [6 * out.itemsize, out.itemsize]


def test_reductions():
    functions = [
        lambda m: (m.sum(), m.prod(), m.mean(), m.min(), np.max(m), m.argmin(), np.argmax(m), m.cumsum()),
        lambda m: (m.sum(0), np.prod(m, axis=1), m.mean(-1), m.min(0), m.max(axis=1, keepdims=True)),
        lambda m: (
            m.argmin(0),
            m.argmax(1),
            (m > 0).any(0),
            np.all(m > -1, axis=1),
            m.cumsum(0),
            np.cumsum(m, 1),
        ),
        lambda m, c: (c.sum(axis=(0, 2)), c.max(1), (c - c.mean(0)).sum(2), np.any(c > 1), sum(m)),
        lambda m: (sum(m[0] * m[1]), max(abs(m[0])), min(m[0] + 1), np.sum(m[0, 0]), np.sum(m[0, :0])),
    ]
    agree(functions, *floats((2, 3), (2, 2, 3)))


@pytest.mark.slow
def test_sorting_is_stable_and_puts_nan_last():
    short, long, m = floats((5,), (21,), (3, 4))
    short[0, 1] = long[0, 7] = long[1, 3] = m[0, 1, 1] = np.nan
    long = np.round(long)

    def in_place(a, b):
        a.sort()
        b[::2].sort()
        return a, b

    functions = [
        lambda a: (np.sort(a), np.argsort(a, kind="stable"), np.median(a), a.min(), a.argmax(), a.argmin()),
        lambda a, b: (np.sort(b), b.argsort(kind="stable"), np.median(b[1:])),
        lambda a, b, m: (np.sort(m, 0), np.sort(m, None), np.argsort(m), np.median(m), np.median(m, axis=0)),
        in_place,
    ]
    agree(functions, short, long, m)


def test_products():
    functions = [
        lambda a, b, m: (
            a @ b,
            m @ a,
            a @ m,
            m @ m.T @ m,
            np.dot(m, a),
            a.dot(b),
            np.dot(a[0], b),
            np.matmul(m, m),
        ),
        lambda a, b, m: (
            np.cross(a, b),
            np.cross(m, a),
            np.outer(a, b[:2]),
            np.outer(m, a),
            m @ (1.0, 2.0, 3.0),
        ),
        lambda a, b, m: (np.trace(m), m.trace(1), np.diag(a), np.diag(a, -1), np.diag(m), np.diag(m @ m, 1)),
        lambda a, b, m, s: (s @ m, s @ a, a @ s),
    ]
    agree(functions, *floats((3,), (3,), (3, 3), (2, 3, 3)))


@pytest.mark.slow
def test_reshaping_gives_a_view_where_numpy_does():
    def through_views(a, m):
        a.reshape(2, 3)[1] = 7
        a[::2].reshape(3, 1)[0] = 8
        m.ravel()[1] = 9
        flat = m.T.ravel()
        flat[0] = 10
        m.flatten()[2] = 11
        m[:, ::2].reshape(-1)[3] = 12
        return a, m, flat

    functions = [
        lambda a, m: (a.reshape(2, 3), a.reshape((-1, 2)), np.reshape(a + 1, (3, 2)), m.T.reshape(2, 4) * 1),
        lambda a, m: (m.ravel(), np.ravel(m.T), m.flatten(), m.transpose(), np.transpose(m[None], (2, 0, 1))),
        through_views,
    ]
    agree(functions, *floats((6,), (2, 4)))


def test_gathering_and_concatenating():
    a, m = floats((4,), (4, 2))
    functions = [
        lambda a, m, n: (a[n], m[n], a[np.argsort(a)], (a + 1)[n - 4], a[n] @ a[:3], np.float32(n)),
        lambda a, m: (np.concatenate((a[:1] * 2, a, m[0])), np.concatenate([m, m[:, :1]], axis=-1)),
    ]
    agree(functions, a, m, integers((3,))[0] % 4)


def aliased(a):
    b = a * 1
    c, d = b, b.copy()
    c += 1
    b = b + 1
    c[0] = 5
    return b, c, d


def carried(a, b):
    x, previous = a, b * 1
    for _ in range(3):
        x, previous = 2 * x - previous, x + 0
    return x * 1, previous


def view_or_new(a, b):
    x = a
    if a[0] > 0:
        x = x + b
    x[1] = 5
    x *= 2
    x[:2][0] += x.sum() + x[::2].sum()
    np.real(x)[2] = 1
    return a, x * 1, x @ x


def chosen(a, b):
    first, second = a + 0, b + 0
    either = first if a[0] > b[0] else second
    either -= 1
    return first, second


def kept_from_earlier_rounds(a):
    best = a * 0
    for k in range(4):
        trial = np.sin(a + k)
        if trial[0] > best[0]:
            best = trial
        trial[1] += 1
    return best


def early_returns(a, b):
    def kernel_gradient(d):
        r = np.linalg.norm(d)
        if r > 2:
            return np.zeros(3, d.dtype)
        return d / r if r > 1 else d

    total = np.zeros(3, a.dtype)
    for k in range(3):
        total += kernel_gradient(a - k * b) * k
    return total


def test_names_alias_as_in_numpy():
    agree(
        [aliased, carried, view_or_new, chosen, kept_from_earlier_rounds, early_returns], *floats((3,), (3,))
    )


def updated(a, b, m):
    a += b
    a[:2] *= a[1:]
    b /= 2
    m[0] -= a
    m[:, 1] **= 2
    m += m.T
    m @= m
    np.multiply(a, b, out=b)
    a[::-1] = a + 1
    m[0], m[1] = m[1] + 1, m[0] * 2
    m[1], m[2] = m[2].copy(), m[1].copy()
    b[:] = m @ b
    np.matmul(m, a, out=a)
    return a, b, m


def test_in_place_operators_and_overlap():
    agree([updated], *floats((3,), (3,), (3, 3)))


def test_comprehensions_and_generators():
    def nested(a, m):
        total = sum(m[i, j] * a[j] for i in range(3) for j in range(i) if a[j] > 0) + a[0]
        return total, np.array([[m[i, j] + a[i] for j in range(3)] for i in range(len(a))])

    def unpacked(a):
        x, y, z = (2 * value for value in a)
        low, _, high = [a[k] + x for k in range(3)]
        return y + z, low * high

    functions = [
        lambda a: (
            sum(x * x for x in a),
            min(abs(x) for x in a),
            max([x + 1 for x in a]),
            math.prod(x for x in a),
        ),
        lambda a: (
            np.bool_(any(x > 1 for x in a)),
            np.bool_(all([x > -1 for x in a])),
            tuple(x + 1 for x in a),
        ),
        lambda a, m: (
            sum(row * x for row, x in zip(m, a, strict=True)),
            max((x for x in a), key=abs),
            np.array([x * a for x in a]),
        ),
        nested,
        unpacked,
    ]
    agree(functions, *floats((3,), (3, 3)))


def test_np_array_takes_a_generator():
    def squares(item, out):
        out[:] = np.array(k * k for k in range(4))

    js.kernel(squares)[1](out := np.zeros(4, "i4"))
    assert out.tolist() == [0, 1, 4, 9]
