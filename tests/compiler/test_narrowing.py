"""32-bit index arithmetic, which Intel's GPUs get. Here a CPU is given it too."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jitsycl as js
from benchmarks import workloads
from tests.support import generator


@pytest.fixture(autouse=True)
def narrow(monkeypatch):
    if js.current_device()._native.target != "spirv":
        pytest.skip("only SPIR-V is narrowed")
    monkeypatch.setattr(js.current_device()._native, "prefers_narrow_indices", True)


def wide_arithmetic(image):
    return re.findall(
        r"= (?:add|sub|mul|shl|phi|icmp|[su]div|[su]rem|select i1 \S+)[a-z ]* i64 .*", image.llvm
    )


@pytest.mark.parametrize("name", workloads.NAMES)
def test_the_workloads_are_right_and_need_no_64_bit_arithmetic(name):
    workload = workloads.make(name, 0.001)
    launch = js.kernel(workload.function)[
        js.NdRange(workload.size, workload.local) if workload.local else workload.size
    ]
    launch(*workload.args)
    assert workload.accepts(workload.args[-1])
    # Its loop indexes a private array, whose offsets are the device's own affair.
    assert name == "boltzmann" or not wide_arithmetic(launch.compile(*workload.args))


@pytest.mark.parametrize("seed", range(3000, 3012))
def test_generated_kernels(seed):
    generator.check(seed)


EXPRESSIONS = [
    "i * 2**30 // 7",
    "(i * n) ** 2 * 2**20 % 1000003",
    "int(i * 2**31 > n)",
    "int(i + 2**31 - 3 < n + 2**31 - 8)",
    "int(x * x > 2**31)",
    "(x - 2**31) >> 3",
    "x // -1 + x % (i - 3 or 1)",
    "min(x * 4, n) + max(x + 5, i)",
    "int(np.float32(x + 2**31) / 2**20)",
    "(x ^ 2**33) & (2**34 - 1) | i",
    "a[i + big - 2**40]",
    "a[(i * big + i) % n]",
    "a[big * 2**20 + i - big * 2**20]",
    "a[-1 - i] + a[i - n] + a[::-1][i] + a[n - 1 :: -2][i // 2]",
    "a[int(np.float32(i) * -0.5)] + a[int(np.float32(big + i * 2**20)) >> 20 & 7]",
    "sum(range(x, x + 3)) + len(range(x, i, 7)) + len(range(big, -n, -3))",
]


def test_nothing_that_needs_64_bits_loses_them():
    scope = {"np": np}
    body = "".join(f"\n    out[i, {n}] = {text}" for n, text in enumerate(EXPRESSIONS))
    exec(
        f"def table(item, a, big, out):\n    i, n = item.get_id(0), len(a)\n    x = int(a[i]){body}",
        scope,
    )
    a = np.array([0, 1, -1, 2**31 - 1, -(2**31), 46341, -46341, 2**30], "i4")
    got, expected = np.zeros((2, len(a), len(EXPRESSIONS)), "i8")
    js.kernel(scope["table"])[len(a)](a, 2**40, got)
    with np.errstate(over="ignore"):
        for i in range(len(a)):
            scope["table"](js.Item([len(a)], [i]), a, 2**40, expected)
    assert_array_equal(got, expected)


def test_names_beyond_ascii():
    def pick(a, θ):
        while θ > 3:
            θ -= len(a)
        return a[θ]

    a, out = np.arange(3, dtype="i4"), np.zeros(1, "i4")
    js.kernel(lambda item, a, ω, out: out.fill(pick(a, ω) + pick(a, ω + 1)))[1](a, 10, out)
    assert out[0] == 3


def test_counters_that_pass_32_bits():
    @js.kernel
    def count(item, a, out):
        i, steps = item.get_id(0), 0
        while i < len(a) * 2**29:
            i += 2**28
            steps += 1
        k = 2**31 - 3
        while k != 2**31 + len(a):
            k += 1
            steps += k > 2**31
        out[0], out[1] = i, steps

    out = np.zeros(2, "i8")
    count[1](np.zeros(9, "i4"), out)
    assert out.tolist() == [18 * 2**28, 18 + 9]


def test_a_view_that_reaches_2_gib_gets_64_bits():
    @js.kernel
    def number(item, a):
        a[item.get_id(0), 1] = item.get_id(0) + 1

    whole = js.empty(2**31 + 2**27, "u1").reshape(17, 2**27)  # only what is touched takes memory on a CPU
    for view in (whole[:3], whole[:3], whole, whole[::-1], whole[14:]):  # the second sets up the short way
        number[len(view)](view)
        assert [view[n, 1].item() for n in range(len(view))] == list(range(1, len(view) + 1))
    assert wide_arithmetic(number[17].compile(whole)) and not wide_arithmetic(number[3].compile(whole[14:]))
