"""Compares a `dpjit` function with the same function in Python, on NumPy."""

import copy
import warnings

import numpy as np

import jitsycl as js
from tests.support.aspects import real


def numbers(*shape, dtype="f4", seed=0):
    """Multiples of 1/8 from -2 to 2, so that most sums are exact in any order."""
    values = np.random.default_rng([seed, *shape]).integers(-16, 17, shape)
    return (values / 8 if np.dtype(dtype).kind in "fc" else values).astype(dtype)


def assert_same(got, wanted, rtol=1e-5):
    if isinstance(wanted, tuple | list):
        assert len(got) == len(wanted)
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, rtol)
    elif isinstance(wanted, np.ndarray | np.generic):
        narrowed = {"d": real(), "D": np.result_type(real(), "c8")}.get(wanted.dtype.char, wanted.dtype)
        assert isinstance(got, np.ndarray) == isinstance(wanted, np.ndarray)
        assert (got.dtype, got.shape) == (narrowed, wanted.shape)
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(got, wanted, rtol, rtol)
        else:
            np.testing.assert_array_equal(got, wanted)
    elif isinstance(wanted, float | complex):
        assert type(got) is type(wanted)
        np.testing.assert_allclose(got, wanted, rtol)
    elif isinstance(wanted, dict):
        assert_same(list(got.items()), list(wanted.items()), rtol)
    elif hasattr(wanted, "__dict__") and not callable(wanted):
        assert_same(vars(got), vars(wanted), rtol)
    else:
        assert (type(got), got) == (type(wanted), wanted)


def agrees(function, *args, rtol=1e-5, warns=None):
    """In its result and in what it does to its arguments. It must give no warning but that one, once."""
    theirs, ours, decorated = copy.deepcopy(args), copy.deepcopy(args), js.dpjit(function)
    wanted = function(*theirs)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = decorated(*ours)
    messages = [str(each.message) for each in caught]
    assert [warns in message for message in messages] == [True] if warns else not messages, messages
    assert_same((got, ours), (wanted, theirs), rtol)
    return decorated


def kinds(function, *args):
    """Of each piece of work in a call."""
    return [step.kind for step in js.dpjit(function).explain(*args).steps]
