"""Sub-groups and the group algorithms.

A target's own instruction is used where it has one. Everything else is built from its shuffle.
Items that have returned are left out, as on CUDA.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from jitsycl.compiler.core.control import FALSE, TRUE, Variable, when
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import BOOL, INT, Scalar
from jitsycl.compiler.core.values import (
    Value,
    apply,
    attribute,
    builder,
    bundle,
    compilation,
    frame,
    method,
    rule,
    wrap,
)
from jitsycl.compiler.library import collectives
from jitsycl.compiler.rules import calls, conversion, messages, partial_groups, storage, work_items
from jitsycl.compiler.rules.conversion import as_int, choose, convert, make_wide, number, reinterpret, words
from jitsycl.lang import groups
from jitsycl.lang.atomics import group_barrier
from jitsycl.lang.memory import AddressSpace, MemoryScope

_LARGEST_GROUP = 8192
_BALLOT = Scalar("u8")
_QUERIES = {
    "local_id": "sub_group_local_id",
    "local_range": "sub_group_size",
    "max_local_range": "max_sub_group_size",
    "group_id": "sub_group_id",
    "group_range": "num_sub_groups",
}


def _query(name: str, sub_group: Value | None = None, dim: Value | None = None) -> Value:
    if dim is not None and dim.constant("a sub-group's dimension") != 0:
        raise Refusal("a sub-group has only dimension 0")
    if name.endswith("_id") and not frame().scratch:
        compilation().axes_read.update(range(compilation().signature.ndim))
    required = compilation().options.sub_group_size
    if name == "max_local_range" and required:
        return as_int(required)
    return conversion.bounded(
        compilation().target.sub_group_index(_QUERIES[name]), int("range" in name), _LARGEST_GROUP + 1
    )


for _name in _QUERIES:
    _linear = _name.replace("_id", "_linear_id").replace("_range", "_linear_range")
    method("sub-group", f"get_{_name}", f"get_{_linear}")(functools.partial(_query, _name))
attribute("sub-group", "leader")(lambda sub_group: _query("local_id").equals(0))
attribute("sub-group", "dimensions")(lambda sub_group: 1)
method("nditem", "get_sub_group")(lambda item: bundle("sub-group", []))


def _as_words(x: Value, move: Callable[[Value], Value]) -> Value:
    """Apply a move of 32- and 64-bit integers to any number, or tuple of numbers."""
    if x.kind == "tuple":
        return bundle("tuple", [_as_words(part, move) for part in x.parts], x.type.detail)
    x = number(x, "a group operation")
    if x.type.wide:
        low, high = map(move, map(as_int, words(x)))
        return make_wide(low, high, x.type)
    if x.type.kind == "c":
        return conversion.make_complex(*(_as_words(part, move) for part in conversion.complex_parts(x)))
    bits = reinterpret(x, f"i{x.dtype.itemsize}") if x.type.kind == "f" else x
    moved = convert(move(convert(bits, Scalar("i8" if x.type.bits == 64 else "i4"))), bits.type)
    return Value(x.type, reinterpret(moved, x.dtype).ir)


def _from_lane(x: Value, lane: Value) -> Value:
    source = convert(lane, Scalar("i4")).ir
    return _as_words(x, lambda word: Value(word.type, compilation().target.shuffle(word.ir, source)))


def _takes_part(lane: Value) -> Value:
    return Value(BOOL, compilation().target.takes_part(convert(lane, Scalar("i4")).ir))


def _vote(scope: MemoryScope, predicate: Value) -> Value:
    if scope == MemoryScope.WORK_GROUP:
        work_items.converge()
    return Value(BOOL, compilation().target.any(scope, predicate.ir))


def _require_sub_group(what: str, group: Value) -> None:
    if group.kind != "sub-group":
        raise Refusal(f"{what} needs a sub-group, got {group.describe()}", "Pass item.get_sub_group().")


def _shuffle(source: Callable[[Value, Value], Value], sub_group: Value, x: Value, operand: Any) -> Value:
    _require_sub_group("a shuffle", sub_group)
    own = _query("local_id")
    other = source(own, as_int(operand, "a shuffle"))
    lane = Variable(choose((other >= 0) & (other < _query("local_range")), other, own))
    code = frame().code
    if code is None or code.co_filename != collectives.__file__:  # which only whole groups enter
        with partial_groups.if_possible(MemoryScope.SUB_GROUP):
            lane.set(choose(_takes_part(lane.get()), lane.get(), own))
    return _from_lane(x, lane.get())


rule(groups.select_from_group)(
    lambda sub_group, x, remote_local_id: _shuffle(lambda _, n: n, sub_group, x, remote_local_id)
)
rule(groups.shift_group_left)(lambda sub_group, x, delta=1: _shuffle(Value.__add__, sub_group, x, delta))
rule(groups.shift_group_right)(lambda sub_group, x, delta=1: _shuffle(Value.__sub__, sub_group, x, delta))
rule(groups.permute_group_by_xor)(lambda sub_group, x, mask: _shuffle(Value.__xor__, sub_group, x, mask))


@rule(collectives.levels)
def _levels() -> int:
    state = compilation()
    items = math.prod(state.signature.local_size or [state.target.largest_group])
    return (min(items, state.options.sub_group_size or state.target.largest_sub_group) - 1).bit_length()


@rule(collectives.room)
def _room() -> int:
    """CPU devices begin a new sub-group with each row of the work-group, however short that is."""
    state = compilation()
    *rows, width = state.signature.local_size or [state.target.largest_group]
    return math.prod(rows) * -(-width // (state.options.sub_group_size or state.target.smallest_sub_group))


@rule(collectives.may_lack_room)
def _may_lack_room() -> bool:
    """A place for each item would use up local memory, yet each may be a sub-group of its own.

    With an unknown shape it may be a row.
    """
    state = compilation()
    may_be_scalar = state.target.may_run_items_singly(state) and not state.options.sub_group_size
    return may_be_scalar or (not state.signature.local_size and state.signature.ndim > 1)


def _scratch(x: Value, count: int) -> Value:
    """Local memory for `count` of `x`: an array, or a tuple of them."""
    if x.kind == "tuple":
        return bundle("tuple", [_scratch(part, count) for part in x.parts], x.type.detail)
    if x.type.wide:
        return bundle("words", [_scratch(word, count) for word in words(x)], x.type)
    return storage.allocate(AddressSpace.LOCAL, (count,), x.dtype)


@rule(collectives.fetch)
def _fetch(scratch: Value, index: Value) -> Value:
    if scratch.kind == "tuple":
        return bundle("tuple", [_fetch(part, index) for part in scratch.parts], scratch.type.detail)
    if scratch.kind == "words":
        return make_wide(_fetch(scratch.part(0), index), _fetch(scratch.part(1), index), scratch.type.detail)
    return apply(operator.getitem, scratch, index)


@rule(collectives.put)
def _put(scratch: Value, index: Value, x: Value) -> None:
    if scratch.kind == "array":
        apply(operator.setitem, scratch, index, x)
        return
    for array, part in zip(scratch.parts, words(x) if scratch.kind == "words" else x.parts, strict=True):
        _put(array, index, part)


def _contribution(x: Value, op: Any = None) -> Value:
    if x.kind == "tuple":
        return bundle("tuple", list(map(_contribution, x.parts)), x.type.detail)
    x = number(x, "a group operation")
    return convert(x, INT) if x.type.kind == "b" and op == "add" else x  # a sum of bools is a count


def _begin(group: Value) -> MemoryScope:
    scope = work_items.scope_of(group, "a group operation")
    if scope == MemoryScope.WORK_GROUP:
        work_items.converge()
    return scope


def _operation(op: Any) -> tuple[Any, Value]:
    """Its name if it has one, and the function."""
    op = wrap(op)
    name = op.type.value if op.is_constant else None
    if isinstance(name, str):
        if name not in groups.OPERATIONS:
            raise Refusal(
                f"there is no group operation {name!r}",
                f"Use one of {', '.join(groups.OPERATIONS)}, or a function.",
            )
        return name, wrap(groups.OPERATIONS[name])
    return next((key for key, function in groups.OPERATIONS.items() if function is name), None), op


def _combine_remaining(
    kind: str, group: Value, x: Value, function: Value, scratch: Any
) -> partial_groups.Total:
    """Within each sub-group, and then across them if there is `scratch`."""

    def combine(a: Value, b: Value) -> Value:
        return convert(calls.call(function, [a, b], {}), x.type)

    lane, lanes = _query("local_id"), _query("local_range")
    before, whole = partial_groups.fold(
        x, combine, lanes, lambda other: (_from_lane(x, other), _takes_part(other)), lane, lanes
    )
    total = whole if kind == "reduce" else before
    if scratch is not None:
        own, count = _query("group_id"), _query("group_range")

        def offer(other: Value) -> tuple[Value, Value]:
            apply(group_barrier, group)
            with when(other.equals(own) & ~before.exists.get()):
                _put(scratch, wrap(0), whole.value.get())
            apply(group_barrier, group)
            return _fetch(scratch, wrap(0)), _vote(MemoryScope.WORK_GROUP, other.equals(own))

        (total,) = partial_groups.fold(x, combine, count, offer, count if kind == "reduce" else own)
        if kind != "reduce":
            total.add(before.value.get(), before.exists.get())
    if kind == "scan_inclusive":
        total.add(x, TRUE)
    return total


def _combine(kind: str, group: Value, x: Value, op: Any = "add") -> tuple[Value, Value]:
    """The result, and whether an exclusive scan has none because all items before this one have returned."""
    name, function = _operation(op)
    x, scope, state = _contribution(x, name), _begin(group), compilation()
    is_void = Variable(FALSE)
    if name in ("add", "min", "max") and x.kind == "number" and x.type.kind in "iuf" and not x.type.wide:
        wide = convert(x, Scalar(f"{x.type.kind}4")) if x.type.bits < 32 else x
        native = state.target.collective(f"{kind}_{name}", scope, wide)
        if native is not None:
            if kind == "scan_exclusive":
                with partial_groups.if_possible(scope):
                    one = convert(1, Scalar("i4"))
                    is_void.set(
                        Value(one.type, state.target.collective("scan_exclusive_add", scope, one)).equals(0)
                    )
            return convert(Value(wide.type, native), x.type), is_void.get()
    scratch = _scratch(x, _room()) if scope == MemoryScope.WORK_GROUP else None
    result, is_whole = Variable(x), Variable(TRUE)
    with partial_groups.if_possible(scope):
        size = _query("local_range") if scratch is None else work_items.linear_range("local_id")
        is_whole.set(Value(BOOL, state.target.is_whole(scope, convert(size, Scalar("i4")).ir)))
    with builder().if_else(is_whole.get().ir) as (whole, partial):
        with whole:
            args = [bundle("sub-group", []), x, function, *([] if scratch is None else [group, scratch])]
            tree = getattr(collectives, kind if scratch is None else f"group_{kind}")
            result.set(convert(state.call(tree, args), x.type))
        with partial:
            total = _combine_remaining(kind, group, x, function, scratch)
            result.set(total.value.get())
            is_void.set(~total.exists.get())
    return result.get(), is_void.get()


rule(groups.reduce_over_group)(lambda group, x, op="add": _combine("reduce", group, x, op)[0])
rule(groups.inclusive_scan_over_group)(lambda group, x, op="add": _combine("scan_inclusive", group, x, op)[0])


@rule(groups.exclusive_scan_over_group)
def _exclusive_scan(group: Value, x: Value, op: Any = "add", init: Any = None) -> Value:
    name, function = _operation(op)
    x = _contribution(x, name)
    given = not wrap(init).is_none
    if not given and (name is None or x.kind != "number"):
        raise Refusal("an exclusive scan with a function needs a value for the first item", "Pass init=.")
    start = convert(init if given else wrap(groups.identity(name, x.dtype)), x.type)
    before, is_void = _combine("scan_exclusive", group, x, op)
    rest = convert(calls.call(function, [start, before], {}), x.type) if given else before
    return choose(apply(getattr, group, "leader") | is_void, start, rest)


@rule(groups.group_broadcast)
def _broadcast(group: Value, x: Value, local_linear_id: Any = 0) -> Value:
    if _begin(group) == MemoryScope.SUB_GROUP:
        return _shuffle(lambda _, n: n, group, x, local_linear_id)
    x, source = _contribution(x), as_int(local_linear_id, "group_broadcast()")
    sent = compilation().call(collectives.group_broadcast, [group, x, source, _scratch(x, 1)])
    result = Variable(convert(sent, x.type))
    with partial_groups.if_possible(MemoryScope.WORK_GROUP):
        is_source = work_items.linear_id("local_id").equals(source)
        result.set(choose(_vote(MemoryScope.WORK_GROUP, is_source), result.get(), x))
    return result.get()


@rule(groups.any_of_group)
def _any(group: Value, predicate: Value) -> Value:
    return _vote(work_items.scope_of(group, "a group operation"), convert(apply(bool, predicate), BOOL))


rule(groups.all_of_group)(lambda group, predicate: ~_any(group, ~predicate))
rule(groups.none_of_group)(lambda group, predicate: ~_any(group, predicate))


@rule(groups.group_ballot)
def _ballot(sub_group: Value, predicate: Value) -> Value:
    _require_sub_group("a ballot", sub_group)
    state, vote = compilation(), convert(apply(bool, predicate), BOOL)
    if state.target.sub_group_bound(state) > _BALLOT.bits:
        problem = "a ballot has 64 bits, and this sub-group has more items: use a smaller work-group"
        messages.fail_if(_query("local_range") > _BALLOT.bits, ValueError, problem)
    if (native := state.target.ballot(vote.ir)) is not None:
        return Value(_BALLOT, native)
    own_bit = apply(operator.lshift, convert(vote, _BALLOT), convert(_query("local_id"), _BALLOT))
    return _combine("reduce", sub_group, own_bit)[0]
