"""Sums, extremes and the like, over all of an array or along some axes. They add in C order."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitsycl.compiler.core.control import Variable
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import BOOL, Scalar
from jitsycl.compiler.core.values import Value, apply, compilation, wrap
from jitsycl.compiler.rules import arrays, floats, messages
from jitsycl.compiler.rules.conversion import as_int, choose, common_type, convert, number
from jitsycl.compiler.rules.ndarrays import creation, elements, expressions, reshaping
from jitsycl.compiler.rules.ndarrays.elements import Index, Reader
from jitsycl.compiler.rules.ndarrays.expressions import array_rule, dtype_of, ndim_of, operand, reader

#: Makes one number of some elements, given the type of the result.
Fold = Callable[[Reader, np.dtype], Value]
BUILT_IN = sum, math.prod, min, max, any, all


def accumulated(items: Reader, start: Value, step: Callable[[Value, Value], Value]) -> Value:
    total = Variable(start)
    elements.each(
        items.axes, lambda index: total.set(convert(step(total.get(), items.at(index)), start.type))
    )
    return total.get()


def _working(dtype: np.dtype) -> Scalar:
    return Scalar("f4" if dtype == "f2" else dtype)


def summed(items: Reader, dtype: np.dtype) -> Value:
    type_ = _working(dtype)
    start = convert(0, type_)
    if type_.kind == "f":  # LLVM can drop the addition of -0.0, and not that of 0.0
        start = choose(elements.size_of(items.axes).equals(0), start, convert(-0.0, type_))
    return convert(accumulated(items, start, lambda total, x: total + convert(x, type_)), Scalar(dtype))


def _product(items: Reader, dtype: np.dtype) -> Value:
    type_ = _working(dtype)
    return convert(
        accumulated(items, convert(1, type_), lambda total, x: total * convert(x, type_)), Scalar(dtype)
    )


def _mean(items: Reader, dtype: np.dtype) -> Value:
    total = summed(items, _working(dtype).dtype)
    return convert(
        total
        / convert(
            elements.size_of(items.axes), Scalar(abs(total).dtype if dtype.kind == "c" else total.dtype)
        ),
        Scalar(dtype),
    )


def _first(items: Reader, what: str) -> Value:
    if any(each.extent == 0 for each in items.axes):
        raise Refusal(f"{what} of an empty array")
    messages.fail_if(elements.size_of(items.axes).equals(0), ValueError, f"{what} of an empty array")
    return number(items.at([wrap(0)] * len(items.axes)), what, "biuf")


def _extreme(ufunc: np.ufunc, items: Reader, dtype: np.dtype) -> Value:
    return accumulated(items, _first(items, f"the {ufunc.__name__}"), functools.partial(apply, ufunc))


def _place_of_extreme(beats: Any, items: Reader, dtype: np.dtype) -> Value:
    """The first nan, if there is one."""
    place, count = Variable(as_int(0)), Variable(as_int(0))

    def step(best: Value, x: Value) -> Value:
        wins = apply(beats, x, best) | floats.is_nan(x) & ~floats.is_nan(best)
        place.set(choose(wins, count.get(), place.get()))
        count.set(count.get() + 1)
        return choose(wins, x, best)

    accumulated(items, _first(items, "argmin() or argmax()"), step)
    return place.get()


def _logical(combine: Any, items: Reader, dtype: np.dtype) -> Value:
    return accumulated(
        items,
        convert(combine is operator.and_, BOOL),
        lambda so_far, x: apply(combine, so_far, apply(bool, x)),
    )


def _along(fold: Fold, dtype: np.dtype, reduced: tuple[int, ...], keeps: bool, source: Value) -> Reader:
    axes, at = reader(source)
    kept = [n for n in range(len(axes)) if keeps or n not in reduced]

    def element(outer: Index) -> Value:
        def item(inner: Index) -> Value:
            index = dict(zip(kept, outer, strict=True)) | dict(zip(reduced, inner, strict=True))
            return at([index[n] for n in range(len(axes))])

        return fold(Reader([axes[n] for n in reduced], item), dtype)

    return Reader([elements.fixed(1)[0] if n in reduced else axes[n] for n in kept], element)


def chosen_axes(axis: Value | None, ndim: int) -> tuple[int, ...]:
    if axis is None or axis.is_none:
        return tuple(range(ndim))
    numbers = [elements.normalized(n, ndim) for n in (axis.parts if axis.kind == "tuple" else [axis])]
    if len(set(numbers)) < len(numbers):
        raise Refusal("an axis is named twice")
    return tuple(sorted(numbers))


def reduce(fold: Fold, dtype: np.dtype, a: Value, axis: Value | None, keepdims: Any = False) -> Value:
    options = fold, dtype, chosen_axes(axis, ndim_of(a)), bool(wrap(keepdims).constant("keepdims"))
    return expressions.computed(_along, options, a)


def _widened(dtype: np.dtype) -> np.dtype:
    return np.dtype({"b": "i8", "i": "i8", "u": "u8"}.get(dtype.kind, dtype))


def inexact(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.kind in "fc" else compilation().real


def _define_arithmetic(function: Any, fold: Fold, usual: Callable[[np.dtype], np.dtype]) -> None:
    @array_rule(function, methods=function.__name__)
    def emit(
        a: Value, axis: Value | None = None, dtype: Value | None = None, *, keepdims: Any = False
    ) -> Value:
        a = operand(a)
        return reduce(fold, creation.given_dtype(dtype) or usual(dtype_of(a)), a, axis, keepdims)


def _define(name: str, fold: Fold, *aliases: Any) -> None:
    @array_rule(getattr(np, name), *aliases, methods=name)
    def emit(a: Value, axis: Value | None = None, *, keepdims: Any = False) -> Value:
        a = operand(a)
        return reduce(fold, dtype_of(a), a, axis, keepdims)


_define_arithmetic(np.sum, summed, _widened)
_define_arithmetic(np.prod, _product, _widened)
_define_arithmetic(np.mean, _mean, inexact)
_define("min", functools.partial(_extreme, np.minimum), np.amin)
_define("max", functools.partial(_extreme, np.maximum), np.amax)
_define("argmin", functools.partial(_place_of_extreme, operator.lt))
_define("argmax", functools.partial(_place_of_extreme, operator.gt))
_define("any", functools.partial(_logical, operator.or_))
_define("all", functools.partial(_logical, operator.and_))


@array_rule(np.cumsum, methods="cumsum")
def _cumsum(a: Value, axis: Value | None = None, dtype: Value | None = None) -> Value:
    a, axis = (reshaping.flat(a), wrap(0)) if axis is None or axis.is_none else (operand(a), axis)
    sums = expressions.copied(a, creation.given_dtype(dtype) or _widened(dtype_of(a)))

    def add_up(_: Index, lane: Value) -> None:
        place = elements.places(lane)

        def add(index: Index) -> None:
            here = place([index[0] + 1])
            arrays.initialize(here, arrays.load(place(index)) + arrays.load(here))

        elements.each(elements.fixed(max(lane.type.extents[0] - 1, 0)), add)

    elements.each_lane(sums, elements.normalized(axis, ndim_of(a)), add_up)
    return sums


def _as_python_would(function: Any, items: Reader, dtype: np.dtype) -> Value:
    if function in (any, all):
        return _logical(operator.or_ if function is any else operator.and_, items, dtype)
    if function in (min, max):
        return accumulated(items, _first(items, f"{function.__name__}()"), functools.partial(apply, function))
    total = common_type([Scalar(dtype), wrap(0).type]).dtype
    return summed(items, total) if function is sum else _product(items, total)


_PYTHONS = {function: functools.partial(_as_python_would, function) for function in BUILT_IN}


def built_in(function: Any, values: list[Value], named: dict[str, Value]) -> Value | None:
    """Python's own reductions of an expression, and its sum of rows. None where the plain rule serves."""
    if len(values) != 1 or named or (values[0].kind == "array" and values[0].type.ndim == 1):
        return None
    a = operand(values[0])
    if ndim_of(a) > 1 and function not in (sum, math.prod):
        raise Refusal(f"{function.__name__}() would compare whole rows", f"Write np.{function.__name__}().")
    return reduce(_PYTHONS[function], dtype_of(a), a, wrap(0))
