"""What is refused, and how it is explained."""

import inspect
import pickle

import numpy as np
import pytest

import jitsycl as js

NAMES, TABLE = {"x": 1}, np.zeros(2)


def a_list(item, a):
    values = [1, 2]
    values[0] = a[0]  # here


def a_dict(item, a):
    a[0] = {1: 2}[1]  # here


def a_try(item, a):
    try:
        a[0] = 1  # here
    except IndexError:
        a[1] = 1


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)  # here


def two_kinds(item, a):
    x = a if a[0] else 1  # here
    a[0] = x


def assignment(function):
    def assign(item, a):
        a[0] = function(item, a)

    return assign


def overwrite(item, a):
    TABLE[0] = 1  # here


def unassigned(item, a):
    a[0] = later  # noqa: F821  # here


@pytest.mark.parametrize(
    ("kernel", "culprit", "words"),
    [
        (a_list, a_list, "list(.|\n)*np.array"),
        (a_dict, a_dict, "dicts(.|\n)*named tuple"),
        (a_try, a_try, "`try`(.|\n)*`if`"),
        (
            assignment(lambda item, a: factorial(int(a[0]))),
            factorial,
            "recursion(.|\n)*called from assign(.|\n)*loop",
        ),
        (two_kinds, two_kinds, "array on one path and int on another|int on one path"),
        (overwrite, overwrite, "captured(.|\n)*read-only"),
        (unassigned, unassigned, "'later' is not defined"),
    ],
)
def test_the_message_is_short_and_shows_the_line(kernel, culprit, words):
    with pytest.raises(js.CompileError, match=words) as caught:
        js.kernel(kernel)[1](np.zeros(2))
    lines, first = inspect.getsourcelines(culprit)
    number = next(n for n, line in enumerate(lines) if "# here" in line)
    message = str(caught.value).splitlines()
    assert f"line {first + number}" in message[1]
    assert message[2].strip() == lines[number].strip() and set(message[3]) == {" ", "^"}
    assert len(message) <= 12
    assert type(caught.value.__cause__).__mro__[1].__module__.startswith("numba")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (lambda item, a: np.random.random(), r"js\.random"),
        (lambda item, a: item.get_id(1), "dimension 1 does not exist in a 1-D launch"),
        (lambda item, a: item.get_global_id(0), "NdRange"),
        (lambda item, a: a[a[0]], r"needs integers(.|\n)*int\(x\)"),
        (lambda item, a: a[0, 0], "is 1-D, got 2"),
        (lambda item, a: a.tobytes(), "no attribute 'tobytes'(.|\n)*shape"),
        (lambda item, a: NAMES["x"], "dicts"),
        (lambda item, a: np.unique(a), r"numpy\.unique\(\)(.|\n)*language.md"),
        (
            lambda item, a: (a if a[0] else js.PrivateArray(2, "i4"))[0],
            "float64 array(.|\n)*int32 array|int32 array",
        ),
        (lambda item, a: a[0, ...][0], r"a\[\(\)\]"),
        (lambda item, a: int(a[0]) % 2**200, "128 bits"),
        (lambda item, a: js.PrivateArray(int(a[0]), a.dtype)[0], "known when the kernel is compiled"),
        (lambda item, a: js.LocalAccessor(4, a.dtype)[0], "work-groups"),
        (lambda item, a: 1j * a[0], "complex"),
        (lambda item, a: (1, 2)[2], "out of range"),
        (lambda item, a: factorial(1, 2), r"wrong call of factorial\(\)"),
        (lambda item, a: np.sqrt(1, 2, 3), "takes 1 value"),
        (lambda item, a: breakpoint(), "JITSYCL_DEVICE=sim"),
        (lambda item, a: f"{a[0]:d}", "cannot format"),
        (lambda item, a: print(a), "one at a time"),
    ],
)
def test_the_cause_is_in_plain_words(expression, words):
    with pytest.raises(js.CompileError, match=words):
        js.kernel(assignment(expression))[1].compile(np.zeros(2), target="spirv")


def test_an_object_that_cannot_be_examined():
    class Shy:
        __class__ = property(lambda _: 1 / 0)

    shy = Shy()
    with pytest.raises(js.CompileError, match=r"ZeroDivisionError(.|\n)*test_diagnostics.py"):
        js.kernel(lambda item, a: a.fill(shy.x))[1](np.zeros(1))


def test_tuples_that_hold_one_another_twice_over():
    doubled = ()
    for _ in range(40):
        doubled = doubled, doubled
    scope = {"doubled": doubled}
    with pytest.raises(js.CompileError, match="more than 500,000 values"):
        js.kernel(eval("lambda item, a: a.fill(len(doubled))", scope))[1](np.zeros(1))


def test_a_loop_cannot_keep_an_earlier_local_array():
    @js.kernel
    def steps(item, a):
        previous = js.LocalAccessor(1, a.dtype)
        for value in a:
            current = js.LocalAccessor(1, a.dtype)
            current[0] = value
            a[0] = current[0] - previous[0]
            previous = current

    with pytest.raises(js.CompileError, match=r"same memory(.|\n)*current = js.LocalAccessor"):
        steps[js.NdRange(1, 1)](np.zeros(2))


def test_a_long_tuple_that_changes_type_a_place_at_a_time():
    @js.kernel
    def shifts(item, a):
        window = (0,) * 4000
        for value in a:
            window = (*window[1:], value)
        a[0] = window[0]

    with pytest.raises(js.CompileError, match=r"4,000 values in 'window'(.|\n)*PrivateArray"):
        shifts[1](np.zeros(1))


def test_a_kernel_returns_nothing():
    with pytest.raises(js.CompileError, match="cannot return a value"):
        js.kernel(lambda item, a: a[0])[1](np.zeros(1))


def test_a_deep_chain_of_helpers_stays_short():
    helper = a_list
    for number in range(12):
        scope = {"inner": helper}
        exec(f"def level{number}(item, a):\n    inner(item, a)", scope)
        helper = scope[f"level{number}"]
    with pytest.raises(js.CompileError, match="more calls") as caught:
        js.kernel(helper)[1](np.zeros(1))
    assert len(str(caught.value).splitlines()) <= 12


@pytest.mark.parametrize(
    "misuse", [lambda: js.kernel(3), lambda: js.kernel(fast=True), lambda: js.kernel(real="i4")]
)
def test_misuse_of_the_decorator(misuse):
    with pytest.raises(js.Error):
        misuse()
