"""What users have at hand: lists, pandas, odd NumPy arrays and matplotlib."""

import numpy as np
import pytest

import jitsycl as js

pandas = pytest.importorskip("pandas")


@js.kernel
def double(item, x, out):
    out[item.get_id(0)] = 2 * x[item.get_id(0)]


def unaligned():
    array = np.ndarray(3, "f4", bytearray(13), 1)
    array[:] = 1, 2, 3
    return array


def read_only():
    array = np.float32([1, 2, 3])
    array.flags.writeable = False
    return array


WRITABLE = {"big-endian": lambda: np.array([1, 2, 3], ">f4"), "unaligned": unaligned}
READ_ONLY = {
    "read-only": read_only,
    "Series": lambda: pandas.Series([1, 2, 3], index=[2, 0, 1], dtype="f4"),
    "nullable Series": lambda: pandas.Series([1, 2, 3], dtype="Int32"),
    "categorical Series": lambda: pandas.Series([1, 2, 3], dtype="category"),
    "column": lambda: pandas.DataFrame(np.float32([[1, 7], [2, 8], [3, 9]]))[0],
}


@pytest.mark.parametrize("name", [*WRITABLE, *READ_ONLY])
def test_each_is_read_and_is_written_or_refused(name):
    values, out = (WRITABLE | READ_ONLY)[name](), np.zeros(3, "f4")
    double[3](values, out)
    assert (out.tolist(), js.asarray(values).tolist(), js.algorithms.sum(values)) == ([2, 4, 6], [1, 2, 3], 6)
    if name in WRITABLE:
        double[3](out, values)
    else:
        with pytest.raises(js.LaunchError, match=r"argument 'out'.*read-only"):
            double[3](out, values)
    assert list(values) == ([4, 8, 12] if name in WRITABLE else [1, 2, 3])


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([1.0, 2.0], "got list: convert it with np.array"),
        (pandas.Series([True, None], dtype="boolean"), "missing values"),
        (pandas.Series(["a", "b"]), "text"),
        (pandas.Series(pandas.date_range("2020", periods=2)), "datetime64"),
        (np.ma.masked_array([1.0, 2.0], [0, 1]), "mask"),
    ],
)
def test_what_a_kernel_cannot_take_is_named(values, cause):
    with pytest.raises(js.LaunchError, match=f"argument 'x'.*{cause}"):
        double[2](values, np.zeros(2, "f4"))


def test_lists_become_arrays():
    assert js.asarray([[1, 2], [3, 4]]).tolist() == [[1, 2], [3, 4]] and js.algorithms.max([1.5, 2.5]) == 2.5
    with pytest.raises(js.InvalidValueError, match="inhomogeneous"):
        js.asarray([[1], [2, 3]])


def test_matplotlib_draws_an_array_as_it_does_numpys():
    figures = pytest.importorskip("matplotlib.figure")
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    def picture(x, grid):
        canvas = FigureCanvasAgg(figures.Figure(dpi=40))
        panels = canvas.figure.subplots(2, 3).flat
        panels[0].plot(x, x[::-1]), panels[1].scatter(x, x, c=x), panels[2].hist(x)
        panels[3].imshow(grid), panels[4].contourf(grid.T), panels[5].plot(grid)
        canvas.draw()
        return bytes(canvas.buffer_rgba())

    x, grid = np.random.default_rng(0).random(9, "f4"), np.random.default_rng(1).random((4, 5), "f4")
    assert picture(js.asarray(x), js.asarray(grid)) == picture(x, grid) != picture(x, grid[::-1])


@pytest.mark.parametrize("usm", ["device", "shared", "host"])
def test_numpy_takes_dlpack_and_shares_what_the_host_can_read(usm):
    a = js.arange(4, dtype="f4", usm=usm)
    double[4](a, a)
    theirs = np.from_dlpack(a[::-1], device="cpu")
    assert theirs.tolist() == [6, 4, 2, 0]
    theirs[0] = 9
    assert a[3].item() == (6 if usm == "device" else 9)
    assert not np.shares_memory(np.from_dlpack(a, device="cpu", copy=True), theirs)
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(a, device="cpu", copy=False) if usm == "device" else js.from_dlpack(theirs, copy=False)
    assert js.from_dlpack(theirs).tolist() == [9, 4, 2, 0]


def test_an_array_prints_and_compares_as_numpys_does():
    host = np.float32([1.5, -2])
    a = js.asarray(host)
    assert (str(a), f"{a}", f"{a[0]:.2f}") == (str(host), str(host), "1.50")
    assert a[0] > 0 >= a[1] and (a <= -2).tolist() == (a < 0).tolist() == [False, True]
    assert a.sum() == -0.5
    with pytest.raises(js.InvalidTypeError, match="number of bins or their edges"):
        js.algorithms.histogram(a, "auto")
    assert np.sum(a) == -0.5
