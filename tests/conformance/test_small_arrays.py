"""NumPy's operations on whole arrays inside a kernel, against NumPy itself."""

import math

import numpy as np
import pytest

import jitsycl as js
from tests.support.aspects import complex_type, real
from tests.support.kernels import agree

ROWS = 5
TABLE = np.array([[1, 2, 3], [4, 5, 6]], "i4")


def floats(*shapes):
    rng = np.random.default_rng(0)
    return [rng.uniform(-2, 2, (ROWS, *shape)).astype(real()) for shape in shapes]


def integers(*shapes, dtype="i4"):
    rng = np.random.default_rng(1)
    return [rng.integers(1, 9, (ROWS, *shape)).astype(dtype) for shape in shapes]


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


@js.kernel
def nearest(item, x, centres, labels, scaled):
    i = item.get_id(0)
    labels[i] = min((k for k in range(len(centres))), key=lambda k: np.sum((x[i] - centres[k]) ** 2))
    scaled[i] = (x[i] - x[i].mean()) * np.arange(x.shape[1])
    scaled[i] += centres.sum(axis=0)


def test_views_of_any_length_share_one_variant(device):
    rng, before = np.random.default_rng(0), None
    for length in (5, 1, 17, 70):
        x, centres = rng.normal(size=(2, 4, length)).astype(real())
        nearest[4](x, centres[:3], labels := np.zeros(4, "i4"), scaled := np.zeros_like(x))
        assert labels.tolist() == ((x[:, None] - centres[:3]) ** 2).sum(2).argmin(1).tolist()
        wanted = (x - x.mean(1, keepdims=True)) * np.arange(length) + centres[:3].sum(0)
        np.testing.assert_allclose(scaled, wanted, rtol=1e-4, atol=1e-4)
        before = before or nearest.compiled[-1].image
        assert any(compiled.image.digest == before.digest for compiled in nearest.compiled)


@pytest.mark.parametrize("length", [3, 40])
@pytest.mark.slow
def test_overlapping_views_of_any_length(length):
    def shifts(item, a, b, m):
        a[1:] += a[:-1]
        b[:-1] = b[1:] * b[:-1]
        m[:, 0] = m[:, 1] + m[:, 0]
        m[1] -= m[0, 0] * m[2]
        m -= m[0]

    arrays = np.arange(length), np.arange(length), np.arange(3 * length).reshape(length, 3)
    wanted = [array.copy() for array in arrays]
    shifts(None, *wanted)
    js.kernel(shifts)[1](*arrays)
    assert all(map(np.array_equal, arrays, wanted))


def test_arrays_that_may_have_been_swapped_need_not_be_as_long():
    def swap(item, a, b, rounds, out):
        for _ in range(rounds):
            a, b = b, a
        out[0] = np.sum(a * b)

    js.kernel(swap)[1](np.arange(6), np.full(1, 10), 2, out := np.zeros(1, "i8"))
    assert out[0] == 150
    with pytest.raises(js.KernelError, match="broadcast"):
        js.kernel(swap)[1](np.arange(6), np.arange(9), 1, out)


def test_a_list_comprehension_is_worked_out_ahead_of_later_calls():
    def bump(a):
        a[0] += 100
        return 0

    agree([lambda a: sum([a[k] for k in range(3)], bump(a))], *integers((3,)))


def test_a_copy_that_does_not_fit_may_be_in_a_branch_that_is_not_taken():
    def kernel(item, a):
        short, long = js.PrivateArray(2, "i4", True), js.PrivateArray(3, "i4", True)
        if a[0]:
            short[:] = long
        a[0] = short[0] + 7

    js.kernel(kernel)[1](a := np.zeros(1, "i4"))
    assert a[0] == 7


def test_arguments_that_overlap_each_other():
    def add(item, target, source):
        target += source

    whole = js.arange(30)
    js.kernel(add)[1](whole[1:], whole[:-1])
    assert whole.numpy().tolist() == [0, *range(1, 58, 2)]


def test_an_overlap_that_needs_a_temporary_is_right_or_refused(device):
    def smooth(item, u):
        u[1:-1] = u[:-2] + u[2:]

    u = np.arange(10)
    if device.backend == "sim":
        js.kernel(smooth)[1](u)
        assert u.tolist() == [0, *range(2, 18, 2), 9]
    else:
        with pytest.raises(js.KernelError, match="overlap in a way that needs a temporary"):
            js.kernel(smooth)[1](u)
        assert u.tolist() == list(range(10))


def test_windows_have_the_length_of_their_span(device):
    def median_filter(item, a, out):
        i = item.get_id(0) + 1
        out[i] = np.median(a[i - 1 : i + 2])

    a = np.array([5, 1, 4, 2, 8], real())
    js.kernel(median_filter)[3](a, out := np.zeros_like(a))
    assert out.tolist() == [0, 4, 2, 4, 0]
    if device.backend != "sim":  # which keeps arrays of any shape
        with pytest.raises(js.KernelError, match=r"compiled for the shape \(3,\), and has \(2,\)"):
            js.kernel(median_filter)[4](a, out)


def test_a_record_is_copied():
    def swap(item, a):
        first = a[0].copy()
        a[0] = a[1]
        first["x"] += 10
        a[1] = first
        a[0].x *= a[1].n

    a = np.array([([1, 2], 3), ([4, 5], 6)], [("x", "i4", 2), ("n", "i4")])
    js.kernel(swap)[1](a)
    assert a["x"].tolist() == [[12, 15], [11, 12]] and a["n"].tolist() == [6, 3]


def test_only_the_extents_that_a_value_needs_are_compiled_in():
    @js.kernel
    def normalize(item, p):
        d = p[item.get_id(0)] * 2
        p[item.get_id(0)] = d / d.sum()

    digests = []
    for shape in (2, 6), (5, 6), (2, 7), (9, 6):
        normalize[shape[0]](p := js.ones(shape, "f4"))
        np.testing.assert_allclose(p.numpy(), 1 / shape[1], rtol=1e-6)
        digests.append(js.cache_info().compiles)
    assert np.diff(digests).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda a, n: np.zeros(3) + np.zeros(4), r"broadcast together with shapes \(3,\) \(4,\)"),
        (lambda a, n: a + np.zeros(4), r"shapes \(3,\) \(4,\)"),
        (lambda a, n: np.eye(2) @ a, "do not fit in a matrix product"),
        (lambda a, n: np.cross(a, np.ones(2)), "3 components"),
        (lambda a, n: np.zeros(n), "shape is not known while compiling"),
        (lambda a, n: a[:n] * 2, "shape is not known while compiling"),
        (lambda a, n: np.zeros((40, 40)), "1,024 elements"),
        (lambda a, n: np.array([a, a[:2]]), "rows must have one shape"),
        (lambda a, n: np.array([x for x in a if x]), "length is not known"),
        (lambda a, n: np.zeros(6).reshape(4, -1), "cannot reshape"),
        (lambda a, n: a.sum(axis=1), "axis 1 is out of bounds"),
        (lambda a, n: 1 if a > 0 else 2, r"a\.any\(\)"),
        (lambda a, n: math.sqrt(a * a), "needs real numbers"),
        (lambda a, n: np.add(np.arange(3), a, out=np.arange(3)), "cannot update an array of int64"),
        (lambda a, n: np.linalg.inv(np.ones((2, 3))), "square"),
        (lambda a, n: np.sum(x for x in a), "generator only to"),
        (lambda a, n: a[a > 0], "index"),
    ],
)
def test_what_is_refused(function, words):
    def kernel(item, a, n):
        function(a, n)

    with pytest.raises(js.CompileError, match=words):
        js.kernel(kernel)[1](np.ones(3, "f4"), 2)


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda a, b: np.sum(a * b), r"broadcast together with shapes \(5,\) \(6,\)"),
        (lambda a, b: a @ b, "(do not fit|mismatch)"),
        (lambda a, b: np.add(a, 1, out=b), "cannot assign 5 values to 6 elements"),
        (lambda a, b: a[len(b) :].max(), "(empty|zero-size)"),
    ],
)
def test_shapes_that_only_the_kernel_can_test(function, words):
    def kernel(item, a, b):
        function(a, b)

    with pytest.raises(js.KernelError, match=words):
        js.kernel(kernel)[1](np.ones(5, "f4"), b := np.ones(6, "f4"))
    assert b.tolist() == [1] * 6


def test_a_call_cannot_change_what_an_expression_has_yet_to_read():
    def clear(a):
        a[0] = 0
        return 1

    def kernel(item, a, out):
        out[0] = np.sum(a * 2 + clear(a))

    with pytest.raises(js.CompileError, match="may change an array"):
        js.kernel(kernel)[1](np.ones(9), np.ones(1))


def test_atomics_take_a_row():
    def deposit(item, v, totals, highest):
        i = item.get_id(0)
        js.AtomicRef(totals, i % 2).fetch_add(v[i] * 2)
        js.AtomicRef(highest, ...).fetch_max(v[i])

    (v,) = integers((3,))
    js.kernel(deposit)[ROWS](v, totals := np.zeros((2, 3), "i4"), highest := np.zeros(3, "i4"))
    assert np.array_equal(totals, [2 * v[::2].sum(0), 2 * v[1::2].sum(0)]) and np.array_equal(
        highest, v.max(0)
    )


def test_group_operations_take_a_small_array():
    def combine(item, v, out):
        i, group = item.get_global_id(0), item.get_group()
        out[0, i] = js.reduce_over_group(group, v[i] * 2)
        out[1, i] = js.exclusive_scan_over_group(group, v[i], "max", init=0)
        out[2, i] = js.inclusive_scan_over_group(group, v[i], lambda a, b: b if b[0] > a[0] else a)
        out[3, i] = js.group_broadcast(group, v[i] + 1, 2)

    v = np.random.default_rng(0).permutation(16).reshape(8, 2).astype("i4")
    js.kernel(combine)[js.NdRange(8, 8)](v, out := np.zeros((4, 8, 2), "i4"))
    assert np.array_equal(out[0], [2 * v.sum(0)] * 8) and np.array_equal(out[3], [v[2] + 1] * 8)
    assert np.array_equal(out[1], [[0, 0], *np.maximum.accumulate(v)[:-1]])
    assert np.array_equal(out[2], [v[v[: i + 1, 0].argmax()] for i in range(8)])


def test_the_id_as_a_tuple():
    def place(item, out):
        y, x = item.get_id()
        out[item.get_id()] = np.array(item.get_range()) @ (y, x)

    js.kernel(place)[2, 3](out := np.zeros((2, 3), "i4"))
    assert out.tolist() == [[0, 3, 6], [2, 5, 8]]
