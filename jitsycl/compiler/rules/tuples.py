"""Indexing and comparing tuples."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir

from jitsycl.abi.classes import Record, plain_number
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import I64, Array, Scalar, memory_type
from jitsycl.compiler.core.values import Value, apply, builder, bundle, compilation, frame, wrap
from jitsycl.compiler.rules import arrays, conversion, messages
from jitsycl.compiler.rules.conversion import as_int, choose, convert, require_numbers, shared_type
from jitsycl.lang.memory import AddressSpace

#: From this length, constants are looked up in memory. A driver takes long to build a large tree of choices.
_TABLE_LENGTH = 17


def _look_up(items: list[Value], type_: Scalar, position: Value) -> Value:
    if frame().scratch:
        return Value(type_)
    with np.errstate(all="ignore"):
        table = np.array([type_.dtype.type(plain_number(item.type.value)) for item in items])
    # As integers, because LLVM's reader is particular about how a float is spelled.
    word = np.dtype(f"u{min(8, table.itemsize)}")
    contents = ir.Constant.literal_array([memory_type(word)(n) for n in table.view(word).tolist()])
    emit, space = builder(), int(compilation().target.constant_space)
    stored = ir.GlobalVariable(emit.module, contents.type, emit.module.get_unique_name("table"), space)
    stored.initializer, stored.global_constant, stored.linkage, stored.align = contents, True, "internal", 8
    # Without checks, an index that is out of range must still not read beyond it.
    inside = emit.select(emit.icmp_unsigned("<", position.ir, I64(len(items))), position.ir, I64(0))
    view = arrays.make_array(Array(type_.dtype, 1, AddressSpace(space)), stored, [len(items)])
    return Value(type_, arrays.item(view, Value(position.type, inside)).ir)


def _halved(items: list[Value], position: Value) -> Value:
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return choose(position < half, _halved(items[:half], position), _halved(items[half:], position - half))


def pick(items: list[Value], position: Value) -> Value:
    """`items[position]` for a position in range."""
    if len(items) < 2:
        return items[0] if items else wrap(0)
    first, types = items[0].type, dict.fromkeys(item.type for item in items)
    if all(item.kind == "tuple" for item in items) and all(map(first.is_like, types)):
        columns = zip(*(item.parts for item in items), strict=True)
        return bundle("tuple", [pick(list(column), position) for column in columns], first.detail)
    if (
        all(item.kind == "number" for item in items)
        and len(types) > 1
        and not any(map(conversion.has_own_operators, types))
    ):
        type_ = shared_type(list(types))  # all at once, or a pair could be promoted to too narrow a type
        if len(items) >= _TABLE_LENGTH and not type_.wide and all(item.is_constant for item in items):
            return _look_up(items, type_, as_int(position))
        items = [convert(item, type_) for item in items]
    return _halved(items, position)


def getitem(whole: Value, index: Value) -> Any:
    count, cls = len(whole.type.parts), whole.type.detail
    if index.kind == "slice":
        items = whole.parts[slice(*(part.constant("a slice of a tuple") for part in index.parts))]
        return bundle("tuple", items, list if cls is list else None)
    if cls and issubclass(cls, Record) and messages.is_text(index):
        if (name := index.constant("a field's name")) not in cls._names:
            raise Refusal(f"this record has no field '{name}'", f"Its fields are {cls._names}.")
        return whole.part(cls._names.index(name))
    require_numbers("a tuple index", [index], "biu")
    if index.is_constant:
        if not -count <= index.type.value < count:
            raise Refusal(f"index {index.type.value} is out of range for a tuple of {count}")
        return whole.part(int(index.type.value))
    index = as_int(index)
    position = choose(index < 0, index + count, index)
    if compilation().options.check:
        outside = (position < 0) | (position >= count)
        messages.fail_if(outside, IndexError, "index ", index, f" is out of range for a tuple of {count}")
    return pick(whole.parts, position)


def are_alike(first: Value, second: Value) -> bool:
    """Whether both are tuples, or both captured lists."""
    return first.kind == second.kind == "tuple" and (first.type.detail is list) == (
        second.type.detail is list
    )


def compare(function: Any, left: list[Value], right: list[Value]) -> Value:
    """The first pair that differs decides, and otherwise the lengths do."""
    result, tests_equality = wrap(function(len(left), len(right))), function in (operator.eq, operator.ne)
    if tests_equality and len(left) != len(right):
        return result
    for a, b in reversed(list(zip(left, right, strict=False))):
        if not (equal := apply(bool, a.equals(b))).is_constant or not equal.type.value:
            decided = wrap(function is operator.ne) if tests_equality else apply(bool, apply(function, a, b))
            result = choose(equal, result, decided)
    return result
