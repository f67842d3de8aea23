"""The warning for a Python float argument that float32 cannot hold."""

import collections
import math
import warnings

import numpy as np
import pytest

import jitsycl as js
from jitsycl.kernels.float_range import _OVERFLOW, _UNDERFLOW, _is_lost

pytestmark = pytest.mark.filterwarnings("error")
Settings = collections.namedtuple("Settings", "count gain")


@js.kernel
def store(item, out, value):
    out[0] = value


@js.kernel
def store_gain(item, out, nested):
    out[0] = nested[1].gain


@js.kernel
def store_constant(item, out, value: js.Const):
    out[0] = value


def record(out, value):
    with js.Graph() as graph:
        store[1](out, value)
    graph.replay()


ROUTES = {
    "plain": lambda out, value: store[1](out, value),
    "keyword": lambda out, value: store[1](out, value=value),
    "after": lambda out, value: store[1].on(after=js.fill_async(out, 0))(out, value),
    "staged": lambda out, value: store[1](np.zeros(1, "f4"), value),
    "bound": lambda out, value: store[1].bind(out, value)(),
    "graph": record,
    "tuple": lambda out, value: store_gain[1](out, (out, Settings(1, value))),
    "constant": lambda out, value: store_constant[1](out, value),
    "call_kernel": lambda out, value: js.call_kernel(store, 1, out, value),
    "complex": lambda out, value: store[1](js.zeros(1, "c8"), complex(1, value)),
    "tuned": lambda out, value: js.autotune(local_size=[1])(store)[1](out, value),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_warns_at_the_callers_line(route):
    out, launch = js.zeros(1, "f4"), ROUTES[route]
    for value, becomes in [(1e50, "inf"), (-1e-50, "0")]:
        for _ in range(3):  # the later ones are repeats
            with pytest.warns(
                RuntimeWarning, match=f"'(value|nested.1..gain)'.* becomes {becomes} in"
            ) as seen:
                launch(out, value)
            assert {(w.filename, w.lineno - 2 * (route == "graph")) for w in seen} == {
                (__file__, launch.__code__.co_firstlineno)
            }
            launch(out, 2.0)


def test_the_launch_still_runs():
    out = js.zeros(1, "f4")
    with warnings.catch_warnings(action="ignore"):
        store[1](out, -1e50)
    assert out.item() == -math.inf


def test_values_that_survive_are_quiet():
    out = js.zeros(1, "f4")
    for value in [0.0, -0.0, math.inf, math.nan, 3.4028235e38, 1e-45, np.float32(1e-45)] * 2:
        store[1](out, value)


@pytest.mark.needs("fp64")
def test_doubles_are_quiet():
    store[1](js.zeros(1, "f8"), 1e50)
    js.kernel(store.py_func, real="float64")[1](js.zeros(1, "f4"), 1e-50)


def test_the_limits_are_those_of_rounding():
    for limit in _UNDERFLOW, _OVERFLOW:
        for value in math.nextafter(limit, 0), limit, math.nextafter(limit, math.inf):
            with np.errstate(all="ignore"):
                assert _is_lost(value) == (np.float32(value) in (0, np.inf))
