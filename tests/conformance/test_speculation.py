"""What a kernel with a loop takes for granted about its arrays is tested at each launch."""

import re

import numpy as np
from numpy.testing import assert_array_equal

import jitsycl as js


def accumulate(item, out, x):
    for k in range(len(x)):
        out[0] += x[k]


def test_arrays_that_overlap_after_arrays_that_did_not():
    kernel, host = js.kernel(accumulate), np.arange(1, 9, dtype="i4")
    for is_on_device in True, False:
        for place in None, None, 3, None, 0, 7:
            x, apart = (js.asarray(a) if is_on_device else a for a in (host.copy(), np.zeros(1, "i4")))
            expected, alone = host.copy(), np.zeros(1, "i4")
            kernel[1](apart if place is None else x[place : place + 1], x)
            accumulate(None, alone if place is None else expected[place : place + 1], expected)
            assert (x.tolist(), apart.tolist()) == (expected.tolist(), alone.tolist())


def test_an_argument_may_be_a_captured_array():
    x = js.arange(1, 9, dtype="i4")
    js.kernel(lambda item, out, other: accumulate(item, out, x))[1](x[3:4], js.zeros(1, "i4"))
    assert x[3].item() == 2 * (4 + 1 + 2 + 3) + 5 + 6 + 7 + 8


def test_any_alignment_and_row_length_give_the_same_bits():
    @js.kernel
    def moments(item, points, out):
        total = 0.0
        for j in range(len(points)):
            total += points[j, 0] * points[j, 1] + points[j, -1]
        out[item.get_id(0)] = total

    rows, results = np.random.default_rng(0).random((37, 3), "f4"), set()
    for width, skew in (4, 0), (4, 1), (3, 0), (4, 0), (8, 2), (5, 3), (20, 0), (4, 2):
        points, out = js.zeros(37 * width + skew, "f4")[skew:].reshape(37, width), js.empty(2, "f4")
        points[:, :2], points[:, -1] = rows[:, :2], rows[:, 2]
        moments[2](points, out)
        results.add(out.numpy().tobytes())
    assert len(results) == 1
    assert_array_equal(np.isclose(out.numpy(), rows[:, 0] @ rows[:, 1] + rows[:, 2].sum()), True)


def loads_of(function, *args):
    ptx = js.kernel(function)[1].compile(*args, target="ptx").code.decode()
    return re.findall(r"ld\.global\S*", ptx)


def test_aligned_arrays_are_read_several_elements_at_a_time():
    def total(item, points, out):
        for j in range(len(points)):
            out[j] = points[j, 0] + points[j, 1] + points[j, 2] + points[j, 3]

    cells, out = js.zeros(41, "f4"), js.zeros(10, "f4")
    assert all(re.search(r"\.v[24]\.", load) for load in loads_of(total, cells[:40].reshape(10, 4), out))
    assert not any(".v" in load for load in loads_of(total, cells[1:].reshape(10, 4), out))


def test_nothing_is_kept_in_a_register_across_a_fence():
    def poll(item, flag, out):
        for n in range(len(out)):
            while flag[0] <= n:
                js.atomic_fence(js.MemoryOrder.SEQ_CST, js.MemoryScope.SYSTEM)
            out[n] = n

    arrays = js.zeros(100, "i4"), js.zeros(100, "i4")
    assert any(".nc" in load for load in loads_of(accumulate, *arrays))  # as for memory that never changes
    assert not any(".nc" in load for load in loads_of(poll, *arrays))
