"""Launches that take the short way."""

import contextlib
import gc
import itertools
import operator
from typing import NamedTuple

import numpy as np
import pytest

import jitsycl as js
from jitsycl.kernels import binding


def test_repeated_launches_tell_equal_looking_scalars_apart():
    @js.kernel
    def store(item, out, value):
        out[0] = value

    outs = [js.zeros(1, "f4") for _ in range(2)]
    for value in [0.0, 0.0, 0.0, 0.0, -0.0, -0.0, 1.0, 1.0, 1.0, -0.0, 0.0, 2.0]:
        for out in outs:
            store[1](out, value)
            assert out.numpy().tobytes() == np.float32(value).tobytes()


def test_repeated_launches_tell_constants_functions_and_tuples_apart():
    @js.kernel
    def apply(item, out, function, pair, factor: js.Const):
        out[0] = function(pair[0][0], pair[1]) * factor

    out, arrays = js.zeros(1, "f4"), [js.full(1, n, "f4") for n in (2, 5)]
    choices = list(itertools.product((operator.add, max, lambda a, b: a - b), arrays, (1, 3.5), (2, 0.5)))
    for function, array, number, factor in [*choices, *choices, *choices]:
        apply[1](out, function, (array, number), factor)
        assert out.item() == function(array.item(), number) * factor


def test_repeated_launches_tell_local_shapes_apart():
    @js.kernel
    def measure(item, out, scratch):
        out[0] = scratch.size * scratch.itemsize

    out = js.zeros(1, "i8")
    for size, dtype in list(itertools.product(range(1, 8), ("f4", "i8"))) * 3:
        measure[js.NdRange(1, 1)](out, js.LocalAccessor(size, dtype))
        assert out.item() == size * np.dtype(dtype).itemsize


def test_a_repeat_still_refuses_what_a_first_launch_would():
    @js.kernel
    def store(item, out, value):
        out[0] = value

    out = js.zeros(1, "u8")
    for value in (1, 1, 1, 2**63 + 1, 2**63 + 1, 2**63 + 1, 2):
        store[1](out, value)
        assert out.item() == value
    with pytest.raises(js.LaunchError, match="fits 64 bits"):
        store[1](out, 2**64)
    js.free(out)
    with pytest.raises(js.LaunchError, match="freed"):
        store[1](out, 1)


class State(NamedTuple):
    values: js.Array
    scale: float


@js.kernel
def store_scale(item, state):
    state[0][0] = state[1]


@pytest.mark.parametrize("make", [State, lambda *items: items])
def test_a_tuple_with_new_arrays_and_numbers_is_not_bound_again(make, monkeypatch):
    store_scale[1](make(js.zeros(1, "f4"), 1.0))
    monkeypatch.setattr(binding, "bind", None)
    for scale in 2.0, -0.0, 3.5, 3.5:
        out = js.zeros(1, "f4")
        store_scale[1](make(out, scale))
        assert out.numpy().tobytes() == np.float32(scale).tobytes()


def test_a_refusal_names_the_part_of_a_tuple():
    with pytest.raises(js.LaunchError, match=r"argument 'state\.scale\[1\]': .* got list"):
        store_scale[1](State(js.zeros(1, "f4"), (1.0, [2.0])))


def test_a_bound_launch_survives_an_interrupted_rebinding(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    with js.Context() as context:
        out = js.zeros(1, "f4", queue=(queue := js.Queue(context=context)))
        again = store_scale[1].bind((out, 5.0))
        queue.close()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(binding, "prepare", interrupt)
            again()
        again()
        assert out.item() == 5


def test_a_closed_context_keeps_no_program_for_its_repeats():
    queue = js.Queue(context=js.Context())
    store_scale[1]((out := js.zeros(1, "f4", queue=queue), 1.0))
    assert queue._commands.launches
    queue.context.close()
    assert not queue._commands.launches
    with pytest.raises(js.InvalidStateError, match="context is closed"):
        store_scale[1]((out, 1.0))


def test_a_refused_launch_lets_go_of_its_arrays():
    with js.Context() as context, js.Queue(context=context), contextlib.ExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        with contextlib.suppress(js.LaunchError):
            store_scale[1]((js.empty(1000, "f4"), [1]))
        assert context.pool().used_bytes == 0


@pytest.mark.parametrize(("make", "given"), [(js.Device, ["cpu"]), (js.Array, [[1, 2]]), (js.Event, [])])
def test_a_handle_that_only_the_runtime_makes_says_where_to_get_one(make, given):
    with pytest.raises(js.InvalidTypeError, match=r"from|with js"):
        make(*given)
