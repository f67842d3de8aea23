"""An `Array`'s operators, methods and array indices, compared with NumPy's."""

import numpy as np
import pytest

import jitsycl as js
from tests.support import aspects


def host_arrays(seed=0):
    """Whole numbers, so that sums are exact in any order."""
    random = np.random.default_rng(seed)
    return {
        "a": random.integers(-9, 9, (4, 5, 3)).astype("f4"),
        "b": random.integers(-9, 9, (5, 3)).astype("i4"),
        "i": random.permutation([3, -1, 0, 3]),
        "m": random.random((4, 5)) < 0.5,
    }


def on_device(arrays):
    return {name: js.asarray(array) for name, array in arrays.items()}


def assert_same(found, expected):
    assert isinstance(found, js.Array)
    dtype = aspects.real() if expected.dtype == "f8" else expected.dtype
    np.testing.assert_allclose(found.numpy(), np.asarray(expected, dtype), rtol=1e-5, strict=True)


def slow(*texts):
    return [pytest.param(text, marks=pytest.mark.slow) for text in texts]


@pytest.mark.parametrize(
    "text",
    [
        "a[::-1] * b",
        "2 - b.T",
        "b.astype('u1')",
        "a.T.ravel()",
        "a.sum(1)",
        "b.argmax(0)",
        "a[i, :, 1]",
        "a[m]",
        *slow(
            "b / 2",
            "b // 4",
            "b % -4",
            "divmod(b, 3)[1]",
            "a.clip(0, b)",
            "b**3",
            "m**2",
            "-a",
            "abs(b)",
            "~m",
            "m ^ m[::-1]",
            "b << 2",
            "a + [1, 2, 3]",
        ),
        *slow("a @ b.T", "a @ a[0, 0]", "b[:, 0] @ b", "a.sum()", "m.sum()", "b.prod(1)", "a[:0].sum(0)"),
        *slow("a.max((0, 2), keepdims=True)", "a.argmin()", "b.mean(0)", "a.var(1, ddof=1)", "a.std()"),
        *slow(
            "a.sum().max(-1)",
            "a.sum().argmax(0)",
            "m.any(0)",
            "m.all()",
            "b.cumsum()",
            "b.cumprod(1)",
            "a[[0, 0]]",
            "a[i, :, i % 3]",
            "a[:, m[0]]",
        ),
    ],
)
def test_an_expression_gives_a_device_array(text):
    assert_same(eval(text, on_device(host_arrays())), eval(text, host_arrays()))


@pytest.mark.parametrize(
    "text",
    [
        "a[:] = b",
        "a[i] = a",
        "a[i] = 7",
        "a[m] = -1",
        *slow(
            "m[i] = True",
            "a[i] += b",
            "a[m] = b[0]",
            "a[m] *= 2",
            "a[:, i, 0] = a[:, :4, 1]",
            "i[i] = i[::-1] + 1",
        ),
        *slow("a.sum(0, out=a[1])", "b.max(1, out=b[::-1, 0])"),
    ],
)
def test_a_statement_changes_what_numpys_does(text):
    expected, found = host_arrays(), on_device(host_arrays())
    exec(text.replace("a[i] = a", "a[i] = a.copy()").replace("i[i]", "i[i.copy()]"), {}, expected)
    exec(text, {}, found)
    for name, array in expected.items():
        assert_same(found[name], array)


def test_ravel_is_a_view_only_of_a_contiguous_array():
    a = js.zeros((2, 3), "i4")
    a.ravel()[1] = 1
    a.T.ravel()[0] = 2
    assert a.tolist() == [[0, 1, 0], [0, 0, 0]]


def test_in_looks_at_every_element():
    a = js.asarray([[1, 2], [3, 4]])
    assert (3 in a, 5 in a) == (True, False)


def test_a_list_times_an_element_is_refused_since_numpy_would_repeat_it():
    with pytest.raises(TypeError, match="sequence"):
        [0, 1] * js.arange(3)[2]


def test_numpys_functions_comparisons_and_operands_stay_on_the_host():
    a = js.arange(3)
    results = a > 1, np.sum(a), np.cumsum(a), np.abs(a), a + np.ones(3), np.ones(3) * a, a * np.float32(2)
    assert all(isinstance(result, np.ndarray | np.generic) for result in results)


def test_a_graph_replays_them_on_new_contents():
    def work(a, b, i, m):
        a[m[:, :, None] | (b * 0).astype("?")] = 2
        a[i] = a[::-1] * b.astype("f4")
        return a[i].sum(1), a.max(), b.argmax(0)

    arrays = on_device(host_arrays())
    with js.Graph() as graph:
        results = work(**arrays)
    assert_same(arrays["a"], host_arrays()["a"])
    for seed in 1, 2:
        for name, array in (expected := host_arrays(seed)).items():
            arrays[name][...] = array
        graph.replay()
        for found, wanted in zip(results, work(**expected), strict=True):
            assert_same(found, wanted)


@pytest.mark.parametrize("text", ["a[m]", "a[m] = a[0, 0]", "a[[0, 1]]"])
def test_a_graph_refuses_what_needs_the_host(text):
    arrays = on_device(host_arrays())
    with pytest.raises(js.Error, match="Graph"), js.Graph():
        exec(text, arrays)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a + b.T", ValueError),
        ("b += a", ValueError),
        ("b += 0.5", TypeError),
        ("b += 2**40", OverflowError),
        ("b **= -1", ValueError),
        ("a & a", TypeError),
        ("a @ b", ValueError),
        ("a[:] = b.T", ValueError),
        ("a[i] = b.T", ValueError),
        ("a[m] = b[:2, :2]", ValueError),
        ("a[m.T] = 0", IndexError),
        ("a[i, i[:3]] = 0", IndexError),
        ("a[i, 5] = 0", IndexError),
        ("a[i, -6] = 0", IndexError),
        ("a[[0, 4]] = 0", IndexError),
        ("b[i, i, i] = 0", IndexError),
        ("b[a] = 0", IndexError),
        ("a[i] = 1j", TypeError),
        ("a.sum(3)", ValueError),
        ("a.sum(1, out=b)", ValueError),
        ("a[:0].max(0, out=a[0])", ValueError),
    ],
)
def test_bad_input_writes_nothing(text, error):
    arrays = on_device(host_arrays())
    with pytest.raises(error):
        exec(text, {}, arrays)
    for name, array in host_arrays().items():
        assert_same(arrays[name], array)


@pytest.mark.parametrize("index", [4, -5, np.uint64(2**40)])
def test_a_device_index_out_of_bounds_fails_at_the_users_line(index):
    a = js.zeros(6, "i4")
    with pytest.raises(js.KernelError, match=r"(?s)out of bounds.*test_array_operations"):
        a[1:5][js.asarray([index])] = 1
        js.wait()
    assert not a.numpy().any()
