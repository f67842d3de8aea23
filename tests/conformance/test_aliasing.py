"""Arrays as values: private ones that are made in loops, and views that share memory."""

import random

import numpy as np
import pytest

import jitsycl as js
from tests.support.kernels import tabulate


def array(size):
    return js.PrivateArray(size, np.int64)


def on_the_host(function, i):
    scope = {**globals(), "array": lambda size: np.zeros(size, np.int64)}
    for name, value in globals().items():
        if isinstance(value, type(function)) and name != "array":
            scope[name] = type(function)(value.__code__, scope)
    return scope[function.__name__](i)


def step(y):
    new = array(2)
    new[0] = y[0] + y[1]
    new[1] = y[0] - 1
    return new


def start(i):
    y = array(2)
    y[:] = i, 1
    return y


def stepped(i):
    y = start(i)
    for _ in range(i % 5):
        y = step(step(y)) if i % 2 else step(y)
    return y[0] * 100 + y[1]


def history(i):
    oldest = previous = current = start(i)
    for n in range(i % 7):
        oldest, previous = previous, current
        current = array(2)
        current[0] = previous[0] + oldest[1] + n
        current[1] = previous[0] * 2 - oldest[0]
    return current[0] * 10_000 + previous[1] * 100 + oldest[0]


def best_kept(i):
    best = start(0)[1:]
    for n in range(6):
        trial = start((i + n * n) % 11)
        if trial[0] > best[0]:
            best = trial[:1]
    return best[0]


def solved(y, rounds):
    for _ in range(rounds):
        y = step(y)
    return y


def nested(i):
    pair = start(i), start(1)
    for n in range(i % 4):
        pair = solved(pair[1], n + 1), pair[0]
    return pair[0][0] * 100 + pair[1][1]


def chosen(i):
    a, b = array(4), array(4)
    for n in range(4):
        a[n], b[n] = i + n, i * n
    for _ in range(i % 3):
        a, b = b, a
        a[i % 4] += b[(i + 1) % 4]
    return (a if i % 5 else b)[i % 4]


def test_each_private_array_is_a_new_one():
    functions = [stepped, history, best_kept, nested, chosen]
    for function, row in zip(functions, tabulate(functions, np.arange(67)), strict=True):
        assert row.tolist() == [on_the_host(function, i) for i in range(67)], function.__name__


def assign(item, target, source):
    target[...] = source


def random_view(rng, whole, shape):
    view = whole.T if rng.random() < 0.3 else whole
    for axis, size in enumerate((1, *shape)[-2:]):
        stride = rng.choice([s for s in (1, 1, 2, 3) if (size - 1) * s < 6])
        first = rng.randrange(6 - (size - 1) * stride)
        view = view[(slice(None),) * axis + (slice(first, first + (size - 1) * stride + 1, stride),)]
        view = view[(slice(None),) * axis + (slice(None, None, rng.choice([1, 1, -1])),)]
    return view if len(shape) == 2 else view[0]


@pytest.mark.parametrize("dimensions", [(1, 1), (2, 2), (2, 1)])
@pytest.mark.slow
def test_views_that_overlap_are_assigned_as_in_numpy(dimensions):
    kernel = js.kernel(assign)
    for seed in range(150):
        host = np.arange(36).reshape(6, 6)
        device = js.asarray(host)
        views = []
        for whole in (host, device):
            rng = random.Random(seed)
            shape = rng.randint(1, 6), rng.randint(2, 6)
            views.append([random_view(rng, whole, shape[-ndim:]) for ndim in dimensions])
        views[0][0][...] = views[0][1].copy()
        kernel[1](*views[1])
        assert device.tolist() == host.tolist(), seed


def rearrange(item, a, records, z):
    a[0] = a[1]
    a[2, 1:] = a[2, :-1]
    a[:] = a.T
    a[1:] = a[2]
    records[:] = records[::-1]
    records["wide"][1:] = records["narrow"][:-1]
    z.real[:] = z.imag[::-1]
    corner = a[0, 0, ...]
    corner += 100
    a[3, 3] = corner * 2


@pytest.mark.slow
def test_rows_fields_and_parts_of_one_array():
    def made():
        records = np.array(
            [(n, -n) for n in range(5)], np.dtype([("wide", "i8"), ("narrow", "i2")], align=True)
        )
        return np.arange(16).reshape(4, 4), records, np.complex64([1 + 2j, 3 + 4j, 5 + 6j])

    wanted, got = made(), made()
    rearrange(None, *wanted)
    js.kernel(rearrange)[1](*got)
    assert [array.tolist() for array in got] == [array.tolist() for array in wanted]


def test_an_atomic_on_the_real_part():
    def count(item, z):
        js.AtomicRef(z.real, 0).fetch_add(1)

    z = js.zeros(1, "c8")
    js.kernel(count)[8](z)
    assert z.item() == 8


def test_rows_cannot_be_swapped_through_a_tuple():
    def swap(item, a):
        a[:] = a[1], a[0]

    with pytest.raises(js.KernelError, match="overlaps"):
        js.kernel(swap)[1](np.arange(4).reshape(2, 2))


def test_arguments_that_overlap_only_in_a_later_launch():
    def shift(item, a, b):
        a[1:] = b[:-1]

    kernel = js.kernel(shift)
    for overlaps in (False, False, True, False, True):
        a, b = js.arange(5), js.arange(5)
        kernel[1](a, a if overlaps else b)
        assert a.tolist() == [0, 0, 1, 2, 3]
