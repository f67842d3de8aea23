"""Assignment to an element, a view or a field, where the two sides may overlap."""

import itertools
import operator

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import I64, INT
from jitsycl.compiler.core.values import (
    ASSIGN,
    RULES,
    SETTLE,
    Value,
    apply,
    builder,
    compilation,
    frame,
    method,
    rule,
)
from jitsycl.compiler.library import copying
from jitsycl.compiler.rules import surprises
from jitsycl.compiler.rules.arrays import (
    CAPTURED,
    TABLE,
    address,
    byte_strides,
    field_view,
    fill,
    load,
    mark_written,
    select,
    shape_of,
    strides_of,
    view_at,
)
from jitsycl.compiler.rules.conversion import as_int, scalar_type
from jitsycl.lang.memory import AddressSpace


def may_overlap(view: Value, other: Value) -> bool:
    """Whether two arguments do is left to the launch, since few do, and the test would slow all down.

    An argument or a captured js.Array may be a view of a device global. A captured NumPy array is a copy.
    """
    if other.kind != "array" or view.type.addrspace != other.type.addrspace:
        return False
    if view.type.origins & other.type.origins:
        return True
    if view.type.addrspace != AddressSpace.GLOBAL:
        return False
    state = compilation()
    for first, second in itertools.product(view.type.origins, other.type.origins):
        if first.kind == second.kind == "argument" and not state.traits.overlapping:
            state.apart.update(() if frame().scratch else [(first.index, second.index)])
        elif second.name != TABLE and any(
            o.kind == "argument" or o.name == CAPTURED for o in (first, second)
        ):
            return True
    return False


def _assign(view: Value, value: Value) -> None:
    if RULES[ASSIGN](view, value):
        return
    if view.type.ndim and value.kind == "array" and scalar_type(value.type):
        value = load(value)
    if scalar_type(value.type):
        surprises.check_store(value, view.type.element)
    if view.type.ndim and may_overlap(view, value) and value.type.ndim <= view.type.ndim:
        mark_written(view)
        compilation().call(copying.copy, [view, value])
        return
    for part in value.leaves if value.kind == "tuple" and view.type.ndim else ():
        if may_overlap(view, part):
            compilation().call(copying.refuse_overlap, [view, part])
    fill(view, value)


@rule(copying.distance)
def _distance(first: Value, second: Value) -> Value:
    start, end = (builder().ptrtoint(address(view), I64) for view in (first, second))
    return Value(INT, builder().sub(end, start))


@rule(copying.byte_bounds)
def _bounds(view: Value) -> tuple[Value, Value]:
    low, high = as_int(0), as_int(view.type.element.itemsize)
    for size, stride in zip(shape_of(view), byte_strides(view), strict=True):
        reach = (size - 1) * stride
        low, high = low + apply(min, reach, 0), high + apply(max, reach, 0)
    return low, high


@rule(copying.shares_memory)
def _shares_memory(first: Value, second: Value) -> Value:
    (low, high), (other_low, other_high), apart = _bounds(first), _bounds(second), _distance(first, second)
    return (low < other_high + apart) & (other_low + apart < high)


@rule(copying.element)
def _element(view: Value, number: Value) -> Value:
    offset = as_int(0)
    for axis, (size, stride) in reversed(list(enumerate(zip(shape_of(view), strides_of(view), strict=True)))):
        offset, number = offset + (number % size if axis else number) * stride, number // size
    return view_at(view, offset)


@rule(operator.setitem)
def _setitem(array: Value, index: Value, value: Value) -> None:
    array = RULES[SETTLE](array)
    if array.kind != "array":
        advice = "Use np.array() for values that change." if array.kind == "tuple" else ""
        raise Refusal(f"cannot assign to an item of {array.describe()}", advice)
    _assign(select(array, index), value)


def set_field(record: Value, name: str, value: Value) -> None:
    _assign(field_view(record, name), value)


method("array", "fill")(_assign)
