"""After any change to what a kernel can reach, it gives what a fresh compile and CPython give."""

import pytest

import jitsycl as js
from tests.support import children
from tests.support.worlds import FACETS, World

pytestmark = pytest.mark.usefixtures("fresh_cache")
SEEDS = range(len(FACETS) // 6)


def result(kernel, world):
    out = js.zeros(len(world.facets), "i8")
    kernel[1](out, *world.arguments)
    return out.tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_in_one_process(seed, monkeypatch):
    world, out = World(seed), js.zeros(6, "i8")
    kernel = js.kernel(world.function)
    bound = kernel[1].bind(out, *world.arguments)
    for change in world.changes():
        bound()
        assert out.tolist() == result(kernel, world) == world.in_python(), change
        assert result(js.kernel(world.function), world) == out.tolist(), f"from the disk, after {change}"
    monkeypatch.setenv("JITSYCL_CACHE_DIR", "off")
    assert result(js.kernel(world.function), world) == out.tolist()


REPLAY = """
import sys
import numpy as np
import jitsycl as js
from tests.support.worlds import World

for seed in {seeds}:
    world, out = World(seed), np.zeros(6, "i8")
    for change in world.changes():
        js.kernel(world.function)[1](out, *world.arguments)
        assert out.tolist() == world.in_python(), change
print("numba" in sys.modules)
"""


def test_another_process_finds_each_state_in_the_disk_cache_without_numba():
    script = REPLAY.format(seeds=SEEDS)
    assert [children.run(script).stdout.strip() for _ in range(2)] == ["True", "False"]
