"""Calls that are made so often that they are known by their objects, and algorithms that are replayed."""

import dataclasses
import weakref
from typing import NamedTuple

import numpy as np
import pytest

import jitsycl as js
from jitsycl import algorithms
from jitsycl.kernels import launch, recurrences
from jitsycl.primitives import replaying
from tests.support import children

OFTEN = 3 * recurrences.PERIOD
STEP = 1


def advance(item, a, amount):
    a[item.get_id(0)] += amount * STEP


@pytest.fixture
def warm():
    kernel, a = js.kernel(advance), js.zeros(4, "i4")
    for _ in range(OFTEN):
        kernel[4](a, 1)
    a[...] = 0
    return kernel[4], a


def test_the_arguments_are_not_walked_again(warm, monkeypatch):
    launcher, a = warm
    monkeypatch.setattr(launch, "Arguments", None)
    launcher(a, 1).wait()
    assert a.tolist() == [1] * 4


def test_other_objects_and_a_changed_constant_are_told_apart(warm, monkeypatch):
    launcher, a = warm
    launcher(a, 2), launcher(a, True), launcher(a[::-1], 1)
    monkeypatch.setitem(globals(), "STEP", 10)
    launcher(a, 1)
    assert a.tolist() == [14] * 4
    with pytest.raises(js.LaunchError):
        launcher(a, 1, amount=2)


def test_arrays_and_numbers_that_take_the_ids_of_earlier_ones():
    kernel = js.kernel(advance)
    for turn in range(20):
        a, amount = js.zeros(4 + turn % 3, "i4")[turn % 3 :], 1000 + turn
        for _ in range(OFTEN):
            kernel[4](a, amount)
        assert a.tolist() == [OFTEN * amount] * 4
        memory = weakref.ref(a._view.memory)
        del a, amount
        assert memory() is None


def test_the_queue_a_graph_and_a_profile_are_heeded(warm):
    launcher, a = warm
    with js.Queue(profiling=True):
        assert launcher(a, 1).duration > 0
    launcher(a, 1)
    with js.Graph() as graph:
        launcher(a, 1)
    assert a.tolist() == [2] * 4
    graph.replay()
    with js.profile() as profile:
        launcher(a, 1)
    assert a.tolist() == [4] * 4 and "advance" in str(profile)


def test_a_freed_array_is_refused(warm):
    launcher, a = warm
    js.free(a)
    with pytest.raises(js.Error, match="freed"):
        launcher(a, 1)


def test_a_dpnp_array_that_is_reshaped_in_place():
    dpnp = pytest.importorskip("dpnp")
    a, out = dpnp.zeros((2, 6), dtype="i4", device=js.current_device().to_dpctl()), js.zeros(1, "i4")
    kernel = js.kernel(lambda item, a, out: out.fill(len(a)))
    for _ in range(OFTEN):
        kernel[1](a, out)
    a.shape = 4, 3
    kernel[1](a, out)
    assert out.item() == 4


def test_an_algorithm_is_replayed_on_other_arrays(monkeypatch):
    host = np.random.default_rng(0).integers(-9, 9, 300_000, "i4")
    whole = js.asarray(host)
    for turn in range(5):
        if turn == 3:
            monkeypatch.setattr(replaying, "Steps", None)
        part = slice(7 * turn, 7 * turn + 200_000)
        x, expected = whole[part], host[part]
        assert algorithms.sum(x) == expected.sum() and algorithms.max(x) == expected.max()
        assert algorithms.argmin(x) == expected.argmin()
        assert algorithms.dot(x, js.asarray(expected)) == expected @ expected
        np.testing.assert_array_equal(algorithms.scan(x).numpy(), expected.cumsum())
        np.testing.assert_array_equal(
            algorithms.compact(x, expected > turn).numpy(), expected[expected > turn]
        )


def test_a_replay_tells_arrays_that_were_one_and_a_changed_function(monkeypatch):
    a, b = js.full(100, 2, "i4"), js.full(100, 3, "i4")
    assert [algorithms.dot(*pair) for pair in [(a, a)] * 3 + [(a, b)] * 3 + [(b, b)]] == [400] * 3 + [
        600
    ] * 3 + [900]

    def capped(x, y):
        return min(x + y, 50 * STEP)

    assert [algorithms.reduce(a, capped) for _ in range(4)] == [50] * 4
    monkeypatch.setitem(globals(), "STEP", 2)
    assert algorithms.reduce(a, capped) == 100


def test_a_replay_follows_other_queues_and_keeps_nothing_in_the_pool():
    queue = js.Queue(context=js.Context())
    a, other = js.ones(200_000, "i4", queue=queue), js.Queue(context=queue.context)
    used = queue.context.pool().used_bytes
    for turn in range(1, 8):
        with other if turn % 4 == 0 else queue:
            js.kernel(advance)[len(a)](a, 1)
        assert algorithms.sum(a) == (turn + 1) * len(a)
    assert queue.context.pool().used_bytes == used
    js.free(a)
    with pytest.raises(js.Error, match=r"^this array.s memory has been freed"):
        algorithms.sum(a)


def test_a_predicate_that_brings_an_array_with_it():
    class Listed(NamedTuple):
        table: object

        def __call__(self, value):
            return self.table[value] != 0

    x = js.asarray([0, 1, 2, 3, 1], "i4")
    for table in js.asarray([0, 1, 0, 1], "i4"), np.array([0, 1, 0, 1], "i4"):
        keep = Listed(table)
        assert [algorithms.compact(x, keep).tolist() for _ in range(4)] == [[1, 3, 1]] * 4


def test_a_predicate_whose_attribute_changes():
    @dataclasses.dataclass
    class Above:
        limit: int

        def __call__(self, value):
            return value > self.limit

    x, keep = js.arange(6, dtype="i4"), Above(0)
    for keep.limit in range(6):
        assert algorithms.compact(x, keep).tolist() == list(range(keep.limit + 1, 6))


def test_leaving_a_queue_before_the_device_has_a_default_one():
    pytest.importorskip("dpnp")
    script = f"""
    import dpnp
    a, kernel = dpnp.zeros(1, dtype="i4"), js.kernel(lambda item, a: a.fill(a[0] + 1))
    with js.Queue():
        for _ in range({OFTEN}):
            kernel[1](a)
    kernel[1](a)
    print(int(a[0]))
    """
    assert int(children.run(script).stdout) == OFTEN + 1


def test_a_result_has_the_queue_of_its_input():
    x = js.arange(9, dtype="i4", queue=js.Queue())
    with js.Queue():
        results = [algorithms.scan(x), algorithms.sort(x), algorithms.compact(x, lambda v: v > 2)]
    assert all(result.queue is x.queue for result in results)
