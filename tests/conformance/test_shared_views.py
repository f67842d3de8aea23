"""One piece of memory, reached in one launch or copy by several names."""

import numpy as np
import pytest

import jitsycl as js


@js.kernel
def write_both(item, a, b):
    i = item.get_id(0)
    a[i] += 1
    b[i] += 10 * a[i]


@pytest.mark.parametrize("usm", ["shared", "host"])
def test_an_array_and_its_host_view(usm):
    for order in (1, -1):
        a = js.zeros(4, "i4", usm=usm)
        write_both[4](*(a, a.host_view())[::order])
        assert a.tolist() == [11] * 4


def test_views_of_parts_and_a_bound_launch():
    a = js.zeros(8, "i4", usm="shared")
    view = a.host_view()
    write_both[4](a[::2], view[::-2])
    write_both[4].bind(view[:4], a[4:])()
    assert view.tolist() == [2, 11, 2, 11, 21, 120, 21, 120]


def test_a_view_that_overlaps_only_another_view():
    @js.kernel
    def chain(item, first, others):
        first[0] = 1
        others[0][1] = others[0][0] + 1
        others[1][1] = others[1][0] + 1

    a = js.zeros(3, "i4", usm="shared")
    view = a.host_view()
    chain[1](a[:1], (view[:2], view[1:]))
    assert a.tolist() == [1, 2, 3]


def test_overlapping_numpy_arguments():
    x = np.zeros(4, "i4")
    write_both[4](x, x.view("u4"))
    assert x.tolist() == [11] * 4


def test_a_global_and_its_view():
    counts = js.DeviceGlobal("i4", 4, region="shared")

    @js.kernel
    def write(item, view):
        counts[item.get_id(0)] += 1
        view[item.get_id(0)] += 10

    write[4](counts.view())
    assert counts.read().tolist() == [11] * 4


def test_views_that_cannot_be_passed_in_place_are_refused():
    a = js.zeros(4, "i4", usm="shared")
    view = a.host_view()
    with pytest.raises(js.LaunchError, match="shares memory"):
        write_both[4](a, view.view(">i4"))
    view.flags.writeable = False
    with pytest.raises(js.LaunchError, match="read-only"):
        write_both[4](a, view)


def test_copies_between_an_array_and_its_host_view():
    expected = np.arange(100_000, dtype="i4")
    a = js.asarray(expected, usm="shared")
    a[1:] = a.host_view()[:-1]
    js.memcpy(a.host_view()[3:], a[:-3])
    expected[1:] = expected[:-1]
    expected[3:] = expected[:-3]
    assert (a.numpy() == expected).all()
