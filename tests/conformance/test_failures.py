"""`assert`, `raise`, bounds checks and `print`."""

import inspect

import numpy as np
import pytest

import jitsycl as js
from tests.support.aspects import real


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(n for n, line in enumerate(lines) if text in line)


def positive(x):
    if x <= 0:
        raise ValueError(f"{x:.1f} is not positive")
    return x


@js.kernel
def invert(item, a):
    i, j = item.get_id(0), item.get_id(1)
    a[i, j] = 1 / positive(a[i, j])


def test_a_raise_arrives_with_its_message_place_and_item():
    values = np.full((2, 3), 4, real())
    values[1, 2] = -2
    a = js.asarray(values)
    invert[2, 3](a)
    with pytest.raises(js.KernelError, match=r"ValueError: -2\.0 is not positive") as caught:
        a.numpy()
    error = caught.value
    assert (error.filename, error.line, error.item) == (__file__, line_of(positive, "raise"), (1, 2))
    assert f"line {error.line}" in str(error) and "(1, 2)" in str(error)
    assert a.numpy()[1, 2] == -2  # the item ended there, and the error is raised once


def test_asserts_plain_and_as_rewritten_by_pytest():
    scope = {}
    exec("def plain(item, a):\n    assert a[0] > 0, 'needs a positive'", scope)

    def rewritten(item, a):
        assert a[0] > 0 and len(a) == 1

    for function, words in (
        (scope["plain"], "AssertionError: needs a positive"),
        (rewritten, "AssertionError"),
    ):
        js.kernel(function)[1](np.ones(1, real()))
        with pytest.raises(js.KernelError, match=words):
            js.kernel(function)[1](np.zeros(1, real()))


@js.kernel
def rounds(item, a, failing):
    group, i = item.get_group(), item.get_local_id(0)
    cells = js.LocalAccessor(64, a.dtype)
    for step in range(3):
        cells[i] = a[item.get_global_id(0)]
        js.group_barrier(group)
        if item.get_global_id(0) == failing and step == 1:
            raise RuntimeError("halfway")
        a[item.get_global_id(0)] = cells[63 - i] + js.reduce_over_group(group, step)
        js.group_barrier(group)


def test_a_failing_item_does_not_hang_its_group():
    a = np.arange(128)
    rounds[js.NdRange(128, 64)](a, -1)
    assert a.tolist() == (np.arange(128).reshape(2, 64)[:, ::-1].ravel() + 3 * 64).tolist()
    for failing in (0, 77, 127):
        with pytest.raises(js.KernelError, match="halfway") as caught:
            rounds[js.NdRange(128, 64)](a, failing)
        assert caught.value.item == (failing,)


def _positive(x):
    if x < 0:
        if x < -1:
            while x < -1:  # a loop on the way to a failure is no way out of it
                x = (x + 1) // 3
            raise ValueError(f"negative {x}")
        raise ArithmeticError("negative")
    return x


@pytest.mark.parametrize("when", ["before", "between", "after"])
def test_only_a_failure_before_a_barrier_costs_a_vote(when):
    @js.kernel
    def swap(item, a, when: js.Const):
        i, cells = item.get_local_id(0), js.LocalAccessor(64, a.dtype)
        cells[i] = _positive(a[i]) if when == "before" else a[i]
        js.group_barrier(item.get_group())
        a[i] = _positive(cells[63 - i]) if when == "between" else cells[63 - i]
        js.group_barrier(item.get_group())
        a[i] = _positive(a[i]) if when == "after" else a[i]

    launch, a = swap[js.NdRange(64, 64)], np.arange(64)
    assert ("%sync" in launch.compile(a, when, target="spirv").llvm) == (when != "after")
    launch(a, when)
    assert a.tolist() == list(range(64))[::-1]
    for a[5] in (-1, -2):
        with pytest.raises(js.KernelError, match="negative"):
            launch(a.copy(), when)


def poke(item, grid, row, column):
    grid[row][column] = 9


@pytest.mark.parametrize("index", [(0, 3), (2, 0), (-3, 0), (0, 2**40)])
@pytest.mark.parametrize("by_setting", [False, True])
def test_checking_reports_the_array_index_and_shape_and_touches_nothing(index, by_setting, monkeypatch):
    monkeypatch.setenv("JITSYCL_CHECK", str(int(by_setting)))
    around = js.zeros((6, 6), "i4")
    with pytest.raises(
        js.KernelError, match=rf"IndexError: index {max(index, key=abs)} .* of grid with shape \([23],"
    ):
        js.kernel(poke, check=not by_setting)[1](around[2:4, 1:4], *index).wait()
    assert not around.numpy().any()


def test_negative_indices_count_from_the_end_unless_that_is_switched_off():
    grid = np.zeros((2, 3), "i4")
    js.kernel(poke, check=True)[1](grid, -1, -3)
    assert grid[1, 0] == 9
    with pytest.raises(js.KernelError, match="index -1"):
        js.kernel(poke, check=True, wraparound=False)[1](grid, -1, 0)


def show(item, a, n):
    print(a[0], 7)
    print("text", n > 1, a[0] * 1j, np.uint8(n - 3), sep="|", end="!\n")
    print(f"{a[0]:8.3f} {n:#x} {n / 20} {(n, True)} {a[1]!r} 100%")
    print()


def test_print_matches_python(capsys):
    a = np.array([3.25, 0.1], "f4")
    js.kernel(show)[1](a, 2)
    assert (
        capsys.readouterr().out
        == "3.25 7\ntext|True|3.25j|255!\n   3.250 0x2 0.1 (2, True) np.float32(0.1) 100%\n\n"
    )


def test_every_item_prints_whole_lines(capsys):
    js.kernel(lambda item: print("item", item.get_id(0)))[300]().wait()
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(f"item {n}" for n in range(300))


def test_repeated_launches_each_have_their_own_report(capsys):
    @js.kernel
    def judge(item, a, n):
        if n % 7 == 0:
            print(n)
        if n % 50 == 49:
            raise ValueError(f"turn {n}")
        a[0] += 1

    a = js.zeros(1, "i4")
    bound = judge[1].bind(a, 98)
    for n in range(150):
        judge[1](a, n)
    bound(), bound()
    with pytest.raises(js.KernelError) as caught:
        js.wait()
    errors = [caught.value, *caught.value.others]
    assert [str(error).split()[2] for error in errors] == ["49", "99", "149"] and a.item() == 149
    assert capsys.readouterr().out.split() == [*map(str, range(0, 150, 7)), "98", "98"]


def test_a_log_that_overflowed_leaves_nothing_for_the_next_launch(device, capsys):
    if device.backend == "sim":
        pytest.skip("the simulator prints by itself")
    count = js.kernel(lambda item, first: print(first + item.get_id(0), 0.5 * first))
    count[100_000](0).wait()
    assert "printed too much" in capsys.readouterr().err
    count[1](8).wait()
    assert capsys.readouterr() == ("8 4.0\n", "")
