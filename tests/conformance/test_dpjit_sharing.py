"""`dpjit`: an array is one array, whoever holds it and however it is reached."""

import array
import contextlib
import copy
import dataclasses
import functools
import types

import numpy as np
import pytest

import jitsycl as js
from tests.support.dpjit import agrees, assert_same, numbers

pytestmark = pytest.mark.slow
X, M = numbers(37), numbers(6, 6)


def test_parts_of_a_new_complex_array_are_views():
    def run(x):
        z = x * 1j
        part = z.imag
        z.real[:] = 3
        z += 1j
        return z, part

    agrees(run, X)


def test_a_slice_of_flat_is_a_copy():
    def run(m):
        first = m.flat[:3]
        m.flat[1:5] = 9
        m.flat[7] += 1
        return first, sum(m.flat), np.sum(m.flat)

    agrees(run, M)


def test_identity():
    def run(x, y):
        return np.asarray(x) is x, np.add(x, 1, out=y) is y, x[:] is x, x + 0 is not x

    agrees(run, X, X.copy())


def test_a_buffer_is_viewed():
    def run(buffer):
        np.asarray(buffer)[1:] += 1
        return np.array(buffer)

    agrees(run, array.array("f", [1, 2, 3]))


@pytest.mark.parametrize("size", [40, 100_000])
def test_a_view_in_a_container_stays_one(size):
    def run(x, sparse):
        big, held, box = x + 1, {}, types.SimpleNamespace()
        held["head"], box.tail, held["every"] = big[:3], big[-3:], sparse[1:]
        held["head"] += 1
        big += 1
        held["every"] += 1
        return big, held, box.tail

    ours, theirs = ([numbers(size), numbers(size)[:: size // 4]] for _ in range(2))
    assert_same((js.dpjit(run)(*ours), ours), (run(*theirs), theirs))


@dataclasses.dataclass
class State:
    u: object


@dataclasses.dataclass
class Measured(State):
    def __post_init__(self):
        self.total = self.u.sum()


def test_records_hold_the_callers_kind_of_array():
    def run(x):
        x += 1
        made = State(x), Measured(x * 2), types.SimpleNamespace(u=x[1:])
        made[0].u[1] = 7
        return made

    made = agrees(run, X)(js.asarray(X))
    assert [type(each.u) for each in made] == [js.Array] * 3


def test_pythons_own_functions_see_the_present_values():
    def run(a, b):
        arrays = [a, b]
        a += 100
        found = list(map(lambda x: x.max(), arrays)), sorted([0, 1], key=lambda n: arrays[n].max())
        b += 200
        total = functools.reduce(np.add, arrays)
        a += 200
        largest = max(arrays, key=np.sum) + 0
        b += 1
        text = str(arrays)
        b += 1
        text += "{} {x}".format(arrays, x=a) + "%s" % (arrays,)  # noqa: UP031, UP032
        b += 1
        return found, total, largest, text, copy.deepcopy(arrays), functools.partial(np.add, a)(1)

    agrees(run, X[:3], X[3:6])


def test_variables_outlive_a_swallowed_error_and_a_lazy_generator():
    def run(x):
        y, z = x + 1, x + 2
        with contextlib.suppress(ValueError):
            y = x + x[1:]
        later = iter(z * n for n in range(3))
        return y, list(later)

    agrees(run, X)


TABLE, ON_DEVICE = np.zeros(2, "f4"), None


def test_kernels_and_ufuncs_see_the_arrays_that_they_capture(monkeypatch):
    monkeypatch.setitem(globals(), "TABLE", np.zeros(2, "f4"))
    monkeypatch.setitem(globals(), "ON_DEVICE", js.zeros(2, "f4"))
    shifted = js.vectorize(lambda x: x + TABLE[0] + ON_DEVICE[0])

    @js.kernel
    def read(item, out):
        out[item.get_id(0)] = TABLE[0]

    @js.dpjit
    def run(x):
        TABLE[0], ON_DEVICE[0] = 1, 10
        y = shifted(x)
        TABLE[0], ON_DEVICE[0] = 2, 20
        read[len(x)](x)
        return y

    assert_same((run(x := X.copy()).numpy(), x), (X + 11, X * 0 + 2))


def test_integers_and_flags_mean_what_they_do_to_numpy():
    def run(k):
        small, out = (k * 7).astype("i1"), k * 0
        np.power(k, k % 4 - 1, out=out, where=k % 4 > 0)
        return np.average(small, weights=abs(small)), np.take(k, k > 0), out

    agrees(run, numbers(9, dtype="i8"))
