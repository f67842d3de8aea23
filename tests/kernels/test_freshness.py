"""A kernel is compiled once for each signature, and again as soon as anything that it uses changes."""

import concurrent.futures
import types

import numpy as np
import pytest

import jitsycl as js
from tests.support.aspects import real

pytestmark = pytest.mark.usefixtures("fresh_cache")
CELL = """
def inner(x, extra=0):
    return x * FACTOR + extra
def outer(x):
    return inner(x) + settings.offset + TABLE[0]
def fill(item, out):
    out[0] = outer(1)
"""


@pytest.fixture
def notebook():
    scope = {"FACTOR": 2, "settings": types.ModuleType("settings"), "TABLE": np.zeros(1, "i8")}
    scope["settings"].offset = 0
    exec(CELL, scope)
    return scope


def work_since(before):
    return tuple(now - then for now, then in zip(js.cache_info(), before, strict=True))[:3]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("FACTOR = 3", 3),
        ("FACTOR = 2.5", 2.5),
        ("def inner(x): return 9", 9),
        ("inner.__defaults__ = (5,)", 7),
        ("inner.__code__ = (lambda x, extra: -1).__code__", -1),
        ("settings.offset = 10", 12),
        ("TABLE[0] = 100", 102),
        ("TABLE = TABLE + 0.5", 2.5),
    ],
)
@pytest.mark.parametrize("bound", [False, True])
def test_a_change_takes_effect_at_the_next_launch(notebook, change, expected, bound):
    out, kernel = js.zeros(1, real()), js.kernel(notebook["fill"])
    launch = kernel[1].bind(out) if bound else lambda: kernel[1](out)
    launch()
    assert out.item() == 2
    exec(change, notebook)
    launch()
    assert out.item() == expected


def test_a_closure_variable_is_watched_and_typed():
    value, out = 1, np.zeros(1, real())
    kernel = js.kernel(lambda item, out: out.fill(np.copysign(isinstance(value, float) + 1, value)))
    for value, expected in ((1, 1), (1.0, 2), (0.0, 2), (-0.0, -2)):  # noqa: B007
        kernel[1](out)
        assert out[0] == expected


def test_once_for_each_signature_and_once_for_each_context(notebook):
    kernel, before = js.kernel(notebook["fill"]), js.cache_info()
    first, second = js.Queue(context=js.Context()), js.Queue(context=js.Context())
    for queue in (first, js.Queue(context=first.context), second):
        for n in (1, 5):
            kernel[1](js.zeros(n, "f4", queue=queue))
    assert work_since(before) == (1, 0, 2)
    kernel[1](js.zeros(1, "i4", queue=first))
    assert work_since(before) == (2, 0, 3)
    statistics = first.context.program_statistics
    assert (statistics.size, statistics.misses) == (2, 2) and statistics.hits >= 3


def test_rerunning_a_cell_compiles_nothing(notebook):
    js.kernel(notebook["fill"])[1](np.zeros(1, real()))
    before = js.cache_info()
    exec("\n\n" + CELL, notebook)
    js.kernel(notebook["fill"])[1](np.zeros(1, real()))
    assert work_since(before) == (0, 1, 0)


def test_a_moved_function_is_not_recompiled_yet_errors_give_its_new_line():
    text, before, lines = "def check(item, a):\n    a[0] = 1\n{}    raise ValueError", js.cache_info(), []
    for source in (text.format(""), "\n" * 10 + text.format("    # a comment\n")):
        scope = {}
        exec(source, scope)
        with pytest.raises(js.KernelError) as caught:
            js.kernel(scope["check"])[1](np.zeros(1, real()))
        lines.append(caught.value.line)
    assert lines == [3, 14] and work_since(before)[:2] == (1, 1)


def test_threads_share_one_compile_and_one_build(notebook):
    kernel, before, context = js.kernel(notebook["fill"]), js.cache_info(), js.Context()
    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: kernel[1].on(js.Queue(context=context))(np.zeros(1, real())), range(6)))
    assert work_since(before) == (1, 0, 1)


def test_changing_sizes_cause_a_bounded_number_of_compiles():
    @js.kernel
    def reverse(item, a, cells):
        i = item.get_local_id(0)
        cells[i] = a[i]
        js.group_barrier(item.get_group())
        a[i] = cells[-1 - i]

    before = js.cache_info()
    for n in range(1, 20):
        a = np.arange(n)
        reverse[js.NdRange(n, n)](a, js.LocalAccessor(n, "i8"))
        assert a.tolist() == list(range(n))[::-1]
    assert work_since(before)[0] == 5


def test_an_object_without_end_is_read_as_far_as_the_kernel_goes():
    class Endless:
        value = 4
        next = property(lambda self: Endless())

    chain, out = Endless(), np.zeros(1, real())
    kernel = js.kernel(lambda item, out: out.fill(chain.next.next.value))
    for Endless.value in (4, 5):
        kernel[1](out)
        assert out[0] == Endless.value
