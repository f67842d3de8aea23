"""The same elements in another shape: as a view wherever NumPy gives one."""

import operator
from collections.abc import Sequence

import numpy as np

from jitsycl.compiler.core import extents
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.values import Value, method, rule, wrap
from jitsycl.compiler.rules import arrays
from jitsycl.compiler.rules.conversion import as_int, choose
from jitsycl.compiler.rules.ndarrays import broadcasting, creation, elements, expressions
from jitsycl.compiler.rules.ndarrays.elements import Axis, Index, Reader
from jitsycl.compiler.rules.ndarrays.expressions import array_rule, deferred, operand, reader

_MAY_BE_A_VIEW = (
    "It is a reshaped view with gaps, which NumPy may or may not copy. Call .copy() before reshape()."
)


def total(axes: Sequence[Axis]) -> Axis:
    """The one axis of as many elements."""
    if len(axes) == 1:
        return axes[0]
    return elements.axis(elements.size_of(axes), extents.derived(extents.product, *(a.extent for a in axes)))


def _new_axes(old: Sequence[Axis], shape: Value) -> list[Axis]:
    counts = shape.parts if shape.kind == "tuple" else [shape]
    free = [n for n, count in enumerate(counts) if count.is_constant and count.type.value == -1]
    if len(free) > 1:
        raise Refusal("a new shape can have only one -1")
    axes, whole = [creation.axis_of(count) for n, count in enumerate(counts) if n not in free], total(old)
    if free and not axes:
        return [whole]
    message, rest = (
        ["cannot reshape an array of shape ", list(old), " into ", list(axes), " and -1" * len(free)],
        total(axes),
    )
    if not free:
        broadcasting.matched(whole, rest, message)
        return axes
    if rest.extent == 0 or (type(whole.extent) is type(rest.extent) is int and whole.extent % rest.extent):
        raise broadcasting.refusal(message)
    broadcasting.fail_if(rest.size.equals(0) | (whole.size % rest.size).differs(0), message)
    extent = extents.derived(operator.floordiv, whole.extent, rest.extent)
    axes.insert(free[0], elements.axis(whole.size // rest.size, extent))
    return axes


def _regrouped(source: Value, shape: Value) -> Reader:
    old, at = reader(source)
    axes = _new_axes(old, shape)

    def element(index: Index) -> Value:
        number, places = wrap(0), []
        for each, n in zip(axes, index, strict=True):
            number = number * each.size + n
        for each in reversed(old[1:]):
            places.append(number % each.size)
            number //= each.size
        return at([number, *reversed(places)][: len(old)])

    return Reader(axes, element)


def flat(source: Value) -> Value:
    """For an operation that only reads it."""
    source = operand(source)
    return source if expressions.ndim_of(source) == 1 else deferred(_regrouped, (), source, wrap(-1))


def _even_step(array: Value) -> tuple[Value, Value]:
    """The stride from each element to the next in C order, and whether there is just one."""
    step, span, is_even = wrap(1), wrap(1), wrap(True)
    for size, stride, _ in reversed(arrays.axes_of(array)):
        step = choose(span.equals(1), choose(size.equals(1), 1, stride), step)
        is_even, span = is_even & (size.equals(1) | stride.equals(step * span)), span * size
    return step, is_even


def _reshaped(a: Value, shape: Value, needs_packed: bool = False) -> Value:
    if a.kind != "array":
        return deferred(_regrouped, (), operand(a), shape)
    axes = _new_axes(elements.axes_of(a), shape)
    step, is_even = (wrap(1), wrap(True)) if a.type.packed else _even_step(a)
    strides = [elements.times(elements.size_of(axes[n + 1 :]), step) for n in range(len(axes))]
    laid_out = [(each.size, stride, each.extent) for each, stride in zip(axes, strides, strict=True)]
    view = arrays.view_at(a, as_int(0), laid_out, a.type.packed)
    if a.type.packed or (a.type.ndim == 1 and not needs_packed):
        return view
    read_only = "" if needs_packed or len(axes) == 1 else _MAY_BE_A_VIEW
    copy = expressions.copied(deferred(_regrouped, (), a, shape), read_only=read_only)
    return choose(is_even & step.equals(1) if needs_packed else is_even, view, copy)


array_rule(np.reshape)(lambda a, shape: _reshaped(a, shape))
array_rule(methods="reshape")(lambda a, *shape: _reshaped(a, shape[0] if len(shape) == 1 else wrap(shape)))
array_rule(np.ravel, methods="ravel")(lambda a: _reshaped(a, wrap(-1), needs_packed=True))
array_rule(methods="flatten")(lambda a: deferred(_regrouped, (), operand(a), wrap(-1)))


@rule(np.transpose)
def _transpose(a: Value, axes: Value | None = None) -> Value:
    a = operand(a)
    if axes is None or axes.is_none:
        return arrays.transposed(a) if a.is_array else a
    order = [elements.normalized(n, a.type.ndim) for n in (axes.parts if axes.kind == "tuple" else [axes])]
    if sorted(order) != list(range(a.type.ndim)):
        raise Refusal(f"the axes {tuple(order)} do not match a {a.type.ndim}-D array")
    own = arrays.axes_of(a)
    return arrays.view_at(a, as_int(0), [own[n] for n in order])


method("array", "transpose")(
    lambda a, *axes: _transpose(a, wrap(axes) if len(axes) > 1 else next(iter(axes), None))
)
