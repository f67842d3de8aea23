"""Stores an array or an expression in a view, with NumPy's result even where they overlap."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import REGISTERS
from jitsycl.compiler.core.values import ASSIGN, Value, apply, compilation, rule, wrap
from jitsycl.compiler.frontend.bytecode import store_back
from jitsycl.compiler.library import copying
from jitsycl.compiler.rules import arrays, floats, messages, objects, surprises
from jitsycl.compiler.rules.assignment import may_overlap
from jitsycl.compiler.rules.conversion import as_int, choose
from jitsycl.compiler.rules.ndarrays import broadcasting, either, elements, expressions
from jitsycl.compiler.rules.ndarrays.elements import Axis, Index, Reader

#: Gives what is stored, from the target's element and the value's.
Combine = Callable[[Value, Value], Value]


def _as_broadcast(array: Value, axes: Sequence[Axis]) -> Value:
    """A view with a stride of 0 wherever it is repeated."""
    own = [*[(wrap(1), wrap(0), 1)] * len(axes), *arrays.axes_of(array)][array.type.ndim :]
    pairs = zip(axes, own, strict=True)
    strided = [(to.size, choose(size.equals(1), 0, stride), None) for to, (size, stride, _) in pairs]
    return arrays.view_at(array, as_int(0), strided)


def _is_backwards(target: Value, axes: Sequence[Axis], overlapping: list[Value]) -> Value:
    """Whether to go from the last element to the first, so as to read each before it is overwritten."""
    unsafe, whole = wrap(0), _as_broadcast(target, axes) if overlapping else target
    for source in overlapping:
        unsafe = unsafe | compilation().call(copying.unsafe_orders, [whole, _as_broadcast(source, axes)])
    messages.fail_if(
        unsafe.equals(copying.FORWARDS | copying.BACKWARDS),
        ValueError,
        "these views overlap in a way that needs a temporary: store the result in another array",
    )
    return unsafe.equals(copying.FORWARDS)


def _write(target: Value, value: Value, combine: Combine | None = None) -> None:
    arrays.mark_written(target)
    # A copy between views may be in a branch that this launch's shapes never take.
    is_new = combine is not None or value.kind != "array" or arrays.name_of(value) == elements.SMALL
    overlapping = [(s, in_step) for s, in_step in expressions.sources(value) if may_overlap(target, s)]
    if not all(in_step for _, in_step in overlapping):
        try:
            value, overlapping = expressions.settle(value), []
        except Refusal as refusal:
            cause = f"this reads the array that it is stored in, so it needs a temporary, but {refusal.cause}"
            raise Refusal(cause, "Store the result in another array, or loop over the rows.") from None
    source = elements.read(value, is_new) if value.kind == "array" else expressions.reader(value)
    axes = broadcasting.fitted(elements.axes_of(target, is_new), source.axes, is_new)
    # Reading all before any store also spares LLVM from proving that two arguments do not overlap.
    if source.axes and elements.known_size(source.axes) <= (
        elements.MAX_ELEMENTS if overlapping else REGISTERS
    ):
        if value.kind == "expression" or overlapping:
            held = elements.fresh([each.size.type.value for each in source.axes], expressions.dtype_of(value))
            source, overlapping = elements.read(elements.filled(held, source.at)), []
    if overlapping and not is_new:
        compilation().call(copying.copy, [target, _as_broadcast(value, axes[-value.type.ndim :])])
        return
    _write_each(target, broadcasting.stretched(source, axes), combine, [array for array, _ in overlapping])


def _write_each(target: Value, source: Reader, combine: Combine | None, overlapping: list[Value]) -> None:
    is_backwards, place = _is_backwards(target, source.axes, overlapping), elements.places(target)

    def write(index: Index) -> None:
        if overlapping:
            index = [choose(is_backwards, a.size - 1 - n, n) for a, n in zip(source.axes, index, strict=True)]
        element, value = place(index), source.at(index)
        value = value if combine is None else combine(arrays.load(element), value)
        surprises.check_store(value, target.dtype)
        arrays.store(element, value)

    elements.each(source.axes, write)


@rule(ASSIGN)
def _assign(target: Value, value: Value) -> bool:
    """False leaves it to the plain rule, which takes numbers, tuples and records."""
    if not value.is_array:
        return False
    value = expressions.operand(value)
    if expressions.dtype_of(value).names or target.dtype.names:
        if value.kind == "expression":
            apply(operator.setitem, target, ..., expressions.settle(value))
        return value.kind == "expression"
    if not target.is_array:
        raise Refusal("cannot store an array in a single element", "Index it, or reduce it, as with a.sum().")
    _write(target, value)
    return True


def _require_castable(given: np.dtype, target: Value) -> None:
    if not np.can_cast(given, target.dtype, "same_kind") and not (
        given.kind in "iu" and target.dtype.kind in "iu"
    ):
        raise Refusal(
            f"cannot update an array of {target.dtype} with {given} values",
            "Give the array a wider type, as np.array([0.0, 0.0]) has, or convert with astype().",
        )


def into(out: Value, value: Value) -> Value:
    """For a ufunc's `out`."""
    if out.kind not in ("array", "either"):
        raise Refusal(f"`out` needs an array, got {out.describe()}")
    _require_castable(expressions.dtype_of(value), out.part(1) if out.kind == "either" else out)
    apply(operator.setitem, out, ..., value)
    return out


def update(function: Any, target: Value, operand: Value, fuses: bool = False) -> Value:
    """An in-place operator. With `fuses`, a product is added with one rounding, as for numbers."""
    if function is operator.matmul:
        return into(target, expressions.settle(apply(function, target, operand)))
    operand = expressions.operand(operand)
    if target.kind == "either":
        operand = expressions.settle(operand)
        either.distribute(target, lambda half: wrap(update(function, half, operand).is_none))
        return target

    def combine(old: Value, given: Value) -> Value:
        result = apply(function, old, given)
        surprises.check(function, [old, given], result)
        _require_castable(expressions.dtype_of(result), target)
        return result

    if fuses and not any(may_overlap(target, array) for array, _ in expressions.sources(operand)):
        _accumulate(target, operand, combine, function is operator.sub)
    else:
        _write(target, operand, combine)
    return target


def _accumulate(total: Value, terms: Value, combine: Combine, subtracts: bool) -> None:
    source = expressions.reader(terms)
    axes = broadcasting.fitted(elements.axes_of(total), source.axes, True)
    _write_each(
        total,
        broadcasting.stretched(source, axes),
        lambda old, term: (
            combine(old, term) if (fused := floats.accumulate(old, term, subtracts)) is None else fused
        ),
        [],
    )


@rule(store_back)
def _store_back(assign: Value, owner: Value, key: Value, value: Value) -> None:
    """An array that was updated in place is already there."""
    setter = assign.type.value
    if value.is_array and (owner.kind in ("array", "either") or objects.holds(owner, setter, key)):
        with compilation().scratch_here():
            getter = getattr if setter is setattr else operator.getitem
            if apply(getter, Value(owner.type), Value(key.type)).is_array:
                return
    apply(setter, owner, key, value)


expressions.TAKE_EXPRESSIONS.update([store_back, operator.setitem, setattr])
