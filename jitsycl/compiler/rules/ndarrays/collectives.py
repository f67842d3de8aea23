"""Atomics and group operations on small arrays, which go an element at a time."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

from jitsycl.abi.source import signature_of
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar, Type
from jitsycl.compiler.core.values import RULES, Value, apply, bundle, compilation, rule, wrap
from jitsycl.compiler.rules import arrays, calls
from jitsycl.compiler.rules.conversion import convert
from jitsycl.compiler.rules.ndarrays import broadcasting, elements, expressions
from jitsycl.compiler.rules.ndarrays.elements import Index
from jitsycl.compiler.targets.base import Atomic
from jitsycl.lang import groups

_COMBINING = groups.reduce_over_group, groups.inclusive_scan_over_group, groups.exclusive_scan_over_group
_MOVING = (
    *(groups.group_broadcast, groups.select_from_group, groups.permute_group_by_xor),
    *(groups.shift_group_left, groups.shift_group_right),
)


def _mapped(shape: list[int], element: Callable[[Index], Value]) -> Value:
    with compilation().scratch_here():
        sample = element([wrap(0)] * len(shape))
    if sample.is_none:
        elements.each(elements.fixed(*shape), element)
        return sample
    return elements.filled(elements.fresh(shape, sample.dtype), element)


@rule(Atomic)
def _atomically(update: Callable[..., Value], ref: Value, *operands: Value) -> Value:
    """`update` is a method of an `AtomicRef` to one element, and `ref` is to several."""
    view = ref.part(0)
    axes, readers = (
        elements.axes_of(view),
        [expressions.reader(expressions.settle(expressions.operand(x))) for x in operands],
    )
    for reader in readers:
        axes = broadcasting.fitted(axes, reader.axes, True)
    place, readers = elements.places(view), [broadcasting.stretched(reader, axes) for reader in readers]
    return _mapped(
        expressions.shape_of(axes),
        lambda index: update(
            bundle("AtomicRef", [place(index)], ref.type.detail), *(r.at(index) for r in readers)
        ),
    )


def _has_arrays(value: Value) -> bool:
    return value.is_array or (value.kind in ("tuple", "object") and any(map(_has_arrays, value.parts)))


def _small(value: Value) -> Value:
    if value.kind in ("tuple", "object"):
        return bundle(value.kind, list(map(_small, value.parts)), value.type.detail)
    return expressions.copied(expressions.operand(value)) if value.is_array else value


def _as_tuples(value: Value, like: Type) -> Value:
    """With a tuple of its elements in the place of each array, and of its attributes in that of an object."""
    if Value(like).is_array:
        source = expressions.reader(expressions.operand(value))
        axes = broadcasting.fitted(elements.fixed(*like.extents), source.axes, True)
        numbers = map(broadcasting.stretched(source, axes).at, elements.indices(like.extents))
        return bundle("tuple", [convert(x, Scalar(like.element)) for x in numbers])
    if Value(like).kind in ("tuple", "object"):
        if value.kind != like.kind or len(value.type.parts) != len(like.parts):
            raise Refusal(f"this group operation needs {Value(like).describe()}, got {value.describe()}")
        return bundle("tuple", list(map(_as_tuples, value.parts, like.parts)))
    return value


def _as_arrays(value: Value, like: Type) -> Value:
    if Value(like).is_array:
        array = elements.fresh(like.extents, like.element)
        for index, x in zip(elements.indices(like.extents), value.parts, strict=True):
            arrays.initialize(elements.places(array)(index), x)
        return array
    if Value(like).kind in ("tuple", "object"):
        return bundle(like.kind, list(map(_as_arrays, value.parts, like.parts)), like.detail)
    return value


@dataclasses.dataclass(frozen=True)
class _OnTuples:
    """Calls the user's operation, which takes values of the type `like`."""

    like: Type

    def __call__(self, op: Value, a: Value, b: Value) -> Value:
        return _as_tuples(calls.call(op, [_as_arrays(x, self.like) for x in (a, b)], {}), self.like)


def on_arrays(function: Any, values: list[Value], named: dict[str, Value]) -> Value | None:
    """None unless this is a group operation on something that holds an array or is an object."""
    if function not in _COMBINING and function not in _MOVING:
        return None
    given = signature_of(RULES[function]).bind(*values, **named).arguments
    if not (_has_arrays(given["x"]) or given["x"].kind == "object"):
        return None
    x, op, init = _small(given["x"]), given.get("op", wrap("add")), given.get("init", wrap(None))
    is_named = op.is_constant and (
        isinstance(op.type.value, str) or op.type.value in groups.OPERATIONS.values()
    )
    operation = groups.OPERATIONS.get(op.type.value, op.type.value) if is_named else None
    # A device has instructions for these. Any other takes all the elements at once, with fewer barriers.
    is_alone = operation in (operator.add, min, max) or function is groups.exclusive_scan_over_group
    if function in _COMBINING and is_named and is_alone and x.is_array:
        start = expressions.reader(expressions.operand(init))
        start = broadcasting.stretched(start, broadcasting.fitted(elements.axes_of(x), start.axes, True))

        def element(index: Index) -> Value:
            own = {"x": elements.read(x).at(index)} | ({} if init.is_none else {"init": start.at(index)})
            return apply(function, **(given | own))

        return _mapped(list(x.type.extents), element)
    given["x"] = _as_tuples(x, x.type)
    if function in _COMBINING:
        combine = wrap(operation) if is_named else op
        given["op"] = bundle("method", [combine], ("op", _OnTuples(x.type)))
    if not init.is_none:
        given["init"] = _as_tuples(init, x.type)
    return _as_arrays(apply(function, **given), x.type)
