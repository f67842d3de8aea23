"""The forms of a launch, its arguments, and what it refuses."""

import collections
import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from tests.support.aspects import complex_type, real


@js.kernel
def axpy(item, x, y, a=2):
    i = item.get_id(0)
    y[i] += a * x[i]


@js.kernel
def with_local(item, y, scratch):
    scratch[0] = y[0] = 1


def test_every_form_of_launch():
    x, y, queue = js.ones(4, "f4"), js.zeros(4, "f4"), js.Queue()
    first = axpy[4](x, y)
    axpy[x.shape](x, y, a=3)
    axpy[js.Range(np.int64(4))](y=y, x=x)
    axpy[js.NdRange(4, 2)].on(queue, after=[first])(x, y, 10)
    again = axpy[np.int32(4)].bind(x, y, 100)
    again()
    again()
    js.call_kernel(axpy, js.Range(4), x, y, 1000)
    js.call_kernel_async(axpy, js.Range(4), (first,), x, y, 10_000)[1].wait()
    assert y.tolist() == [11217] * 4


def test_call_kernel_may_leave_out_the_item_and_the_decorator():
    def set_first(a, value):
        a[0] = value

    a = np.zeros(1, real())
    js.call_kernel(set_first, js.Range(1), a, 3)
    assert a[0] == 3
    with pytest.raises(js.LaunchError, match="expected the 3 arguments"):
        js.call_kernel(axpy, js.Range(1), a, a, 1, 2)


def test_scalars_and_tuples():
    @js.kernel
    def store(item, out, values, options, *rest):
        out[:9] = values
        out[9] = options.scale * options.table[1] + rest[1]

    values = (
        True,
        -(2**40),
        0.1,
        1 + 2j,
        np.int8(-3),
        np.int16(-300),
        np.float16(1.5) if js.current_device().has("fp16") else np.float32(1.5),
        np.complex64(3j),
        2**63 + 2**20,
    )
    options, out = (
        collections.namedtuple("Options", "scale table")(2, np.array([1, 4], real())),
        np.zeros(10, complex_type()),
    )
    store[1](out, values, options, 0, np.uint8(200))
    assert out.tolist() == np.array([*values, 208], out.dtype).tolist()


def test_a_float_beyond_float32_becomes_infinite():
    y = np.zeros(1, "f4")
    with pytest.warns(RuntimeWarning, match="becomes inf"):
        axpy[1](np.ones(1, "f4"), y, 1e300)
    assert y[0] == np.inf


def test_const_parameters_are_compiled_in():
    @js.kernel
    def ramp(item, out, n: js.Const, mode: js.Const = "up"):
        cells = js.PrivateArray(n, out.dtype)
        for k in range(n):
            cells[k] = k if mode == "up" else -k
        out[0] = sum(cells)

    out = js.zeros(1, "i4")
    for args, expected in (((4,), 6), ((5,), 10), ((5, "down"), -10)):
        ramp[1](out, *args)
        assert out.item() == expected


@pytest.mark.parametrize("view", [lambda a: a[::3], lambda a: a[::-2][:4], lambda a: a.reshape(4, 3)[:, 1]])
def test_numpy_views_are_written_in_place_and_nothing_else_is(view):
    base, expected = np.arange(12, dtype=real()), np.arange(12.0)
    axpy[4](np.broadcast_to(base.dtype.type(5), 4), view(base))
    view(expected)[...] += 10
    assert_array_equal(base, expected)


def test_overlapping_numpy_views_share_memory_on_the_device():
    @js.kernel
    def propagate(item, behind, ahead):
        for k in range(len(ahead)):
            ahead[k] = behind[k] + 1

    a = np.zeros(9, "i4")
    propagate[1](a[:-2:2], a[2::2])
    assert a.tolist() == [0, 0, 1, 0, 2, 0, 3, 0, 4]
    axpy[9](a, a)
    assert a[-1] == 12


def test_big_endian_and_unaligned_numpy_arrays():
    unaligned = np.zeros(33, "u1")[1:].view(real())[:4]
    big = np.arange(4, dtype=f">{real()}")
    axpy[4](big, unaligned)
    axpy[4](unaligned, big)
    assert (unaligned.tolist(), big.tolist()) == ([0, 2, 4, 6], [0, 5, 10, 15])


def test_arguments_outlive_their_names():
    y = js.zeros(256, "f4")
    for n in range(20):
        axpy[256](js.full(256, n, "f4"), y)
    gc.collect()
    assert set(y.tolist()) == {380}


def test_an_empty_range_does_nothing():
    y = js.ones(2, "f4")
    for space in (0, js.NdRange(0, 4)):
        axpy[space](y, y).wait()
    axpy[0](np.zeros(0), np.zeros(0))
    assert y.tolist() == [1, 1]


def read_only():
    return np.broadcast_to(np.float32(1), 4)


@pytest.mark.parametrize(
    ("launch", "kind", "words"),
    [
        (lambda y: axpy[4](y), TypeError, "axpy.*expected the 3 arguments.*got 1"),
        (lambda y: axpy[4](y, y, 1, 2), TypeError, "axpy.*expected the 3 arguments.*got 4"),
        (lambda y: axpy[4](y, y, b=1), TypeError, "axpy.*'b'"),
        (lambda y: axpy[4]([1, 2], y), TypeError, "axpy.*'x'.*expected an array.*got list"),
        (lambda y: axpy[4](y, y, "2"), TypeError, "axpy.*'a'.*got str"),
        (lambda y: axpy[4](np.array(["a"]), y), TypeError, "axpy.*'x'.*<U1"),
        (lambda y: axpy[4](np.ma.ones(4), y), TypeError, "axpy.*'x'.*mask"),
        (lambda y: axpy[4](y, y, 2**64), ValueError, "axpy.*'a'.*64 bits"),
        (lambda y: axpy(y, y), TypeError, "axpy.*needs a range"),
        (lambda y: axpy[-1](y, y), ValueError, "axpy.*negative.*-1"),
        (lambda y: axpy[js.Range(-1)](y, y), ValueError, "negative"),
        (lambda y: axpy[2.0](y, y), TypeError, "axpy.*integers.*2.0"),
        (lambda y: axpy[1, 1, 1, 1](y, y), TypeError, "axpy.*1 to 3"),
        (lambda y: axpy[2**31](y, y), ValueError, r"axpy.*2\*\*31.*2147483648"),
        (lambda y: axpy[2**16, 2**16](y, y), ValueError, r"axpy.*2\*\*31"),
        (lambda y: axpy[js.NdRange(4, 0)](y, y), ValueError, "axpy.*positive local size"),
        (lambda y: axpy[js.NdRange(4, 3)](y, y), ValueError, r"axpy.*divides.*\(4,\).*\(3,\)"),
        (lambda y: axpy[js.NdRange((4, 1), 2)](y, y), ValueError, "axpy.*dimensions"),
        (lambda y: axpy[js.NdRange(2**20, 2**20)](y, y), ValueError, "axpy.*at most.*1048576"),
        (
            lambda y: with_local[js.NdRange(1, 1)](y, js.LocalAccessor(2**30, "f4")),
            ValueError,
            "with_local.*'scratch'.*4294967296",
        ),
        (lambda y: with_local[1](y, js.LocalAccessor(1, "f4")), TypeError, "with_local.*'scratch'.*NdRange"),
        (lambda y: axpy[4](y, read_only()), ValueError, "axpy.*'y'.*read-only"),
        (
            lambda y: axpy[4](y, js.ones(4, "f4", queue=js.Queue(context=js.Context()))),
            ValueError,
            "axpy.*'y'.*context",
        ),
        (lambda y: axpy[4].on(js.Queue(context=js.Context()))(y, y), ValueError, "axpy.*'x'.*context"),
    ],
)
def test_a_bad_launch_raises_before_anything_runs(launch, kind, words):
    y = js.full(4, 7, "f4")
    with pytest.raises(js.LaunchError, match=words) as caught:
        launch(y)
    assert isinstance(caught.value, kind)
    assert y.tolist() == [7] * 4


def test_too_much_memory_declared_inside_a_kernel_is_refused():
    @js.kernel
    def greedy(item, out, make: js.Const):
        cells = make(2**24, np.float32)
        cells[out[0]] = 1
        out[0] = cells[0]

    for make, words in ((js.LocalAccessor, "local memory"), (js.PrivateArray, "private arrays")):
        with pytest.raises(js.LaunchError, match=words):
            greedy[js.NdRange(1, 1)](np.zeros(1, "i4"), make)


def test_a_read_only_array_can_be_read():
    y = np.zeros(4, "f4")
    axpy[4](read_only(), y)
    assert y.tolist() == [2] * 4


@pytest.mark.parametrize("shape", [(2**20 + 37,), (2**20 + 128,), (1031, 1021), (3, 677, 523), (40_000, 33)])
def test_large_ragged_ranges_run_each_item_once_and_in_its_own_order(device, shape):
    """A GPU thread runs several items of such a kernel at once. Here the two arrays are the same."""
    if device.backend == "sim":
        pytest.skip("too large to simulate")

    @js.kernel
    def mix(item, a, b):
        i = item.get_linear_id()
        a[i] += i
        if i % 3:
            b[i] = b[i] * 2 + a[i]

    count = np.prod(shape)
    a, ids = js.ones(count + 200, "i8"), np.arange(count)
    mix[shape](a, a)
    assert np.array_equal(a.numpy(), np.append(np.where(ids % 3, 3 * (ids + 1), ids + 1), [1] * 200))


def test_a_kernel_that_writes_and_never_reads_an_axis_warns():
    def first_axis(item, a):
        js.AtomicRef(a, item.get_id(0)).fetch_add(1)

    kernel, a = js.kernel(first_axis), js.zeros(4, "i4")
    with pytest.warns(RuntimeWarning, match=r"axis 1 of the range \(4, 8\).*NdRange\(32, 8\)") as caught:
        kernel[4, 8](a)
    assert caught[0].filename == __file__ and a.tolist() == [8] * 4


@pytest.mark.filterwarnings("error")
def test_an_axis_of_one_or_work_that_is_shared_out_does_not_warn():
    def by_ticket(item, a):
        a[1 + js.AtomicRef(a, 0).fetch_add(1)] = 1

    def by_linear_id(item, a):
        a[item.get_linear_id()] += 1

    def by_row(item, a):
        a[item.get_id(0)] += 1

    a = js.zeros(5, "i4")
    js.kernel(by_ticket)[2, 2](a)
    js.kernel(by_linear_id)[2, 2](a)
    js.kernel(by_row)[5, 1](a)
    assert a.tolist() == [6, 3, 3, 3, 2]
