"""Ids, ranges and barriers."""

import functools
import operator
from collections.abc import Iterable

from llvmlite import ir

from jitsycl.abi.signature import INDEX_LIMIT
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.values import Value, attribute, compilation, frame, method, rule, wrap
from jitsycl.compiler.dpex import parts as dpex
from jitsycl.compiler.rules import atomics, messages, tuples
from jitsycl.compiler.rules.arrays import SHARED
from jitsycl.compiler.rules.conversion import as_int, bounded, require_numbers
from jitsycl.compiler.targets.base import CONVERGENT, call_external
from jitsycl.lang.atomics import group_barrier
from jitsycl.lang.items import current_item
from jitsycl.lang.memory import MemoryScope

_RANGE_OF = {"global_id": "global_size", "local_id": "local_size", "group_id": "num_groups"}


@rule(current_item)
def launch_item() -> Value:
    signature = compilation().signature
    return Value((dpex.NdItemType if signature.grouped else dpex.ItemType)(signature.ndim))


def _all_dimensions(query: str) -> list[Value]:
    signature, target = compilation().signature, compilation().target
    fixed = signature.local_size
    if fixed and query == "local_size":
        return list(map(as_int, fixed))
    # The device's axis 0 moves fastest, and so does our last dimension.
    return [
        bounded(
            target.index(query, signature.ndim - 1 - dim),
            int(query not in _RANGE_OF),
            fixed[dim] if fixed and query == "local_id" else INDEX_LIMIT,
        )
        for dim in range(signature.ndim)
    ]


def _note_read(query: str, axes: Iterable[int]) -> None:
    if query in _RANGE_OF and not frame().scratch:
        compilation().axes_read.update(map(int, axes))


def _along(query: str, item: Value, idx: Value | None = None, *, dim: Value | None = None) -> Value:
    dim = dim if idx is None else idx
    if dim is None:
        _note_read(query, range(item.type.ndim))
        return wrap(tuple(_all_dimensions(query)))
    require_numbers("a dimension", [dim], "iu")
    ndim = item.type.ndim
    if dim.is_constant:
        if not 0 <= dim.type.value < ndim:
            raise Refusal(
                f"dimension {dim.type.value} does not exist in a {ndim}-D launch",
                "Launch over more dimensions, as in kernel[rows, columns](...).",
            )
        _note_read(query, [dim.type.value])
        return _all_dimensions(query)[dim.type.value]
    messages.fail_if(
        (dim < 0) | (dim >= ndim), IndexError, "dimension ", dim, f" does not exist in a {ndim}-D launch"
    )
    _note_read(query, range(ndim))
    return tuples.pick(_all_dimensions(query), dim)


def linear_id(query: str, item: Value | None = None) -> Value:
    position = as_int(0)
    _note_read(query, range(compilation().signature.ndim))
    for index, size in zip(_all_dimensions(query), _all_dimensions(_RANGE_OF[query]), strict=True):
        position = position * size + index
    return bounded(position.ir, 0, INDEX_LIMIT)


def linear_range(query: str, item: Value | None = None) -> Value:
    return bounded(functools.reduce(operator.mul, _all_dimensions(_RANGE_OF[query])).ir, 1, INDEX_LIMIT)


for _kinds, _prefix, _query in (
    ("item nditem", "get_", "global_id"),
    ("nditem", "get_global_", "global_id"),
    ("nditem group", "get_local_", "local_id"),
    ("group", "get_group_", "group_id"),
):
    method(_kinds, f"{_prefix}id")(functools.partial(_along, _query))
    method(_kinds, f"{_prefix}range")(functools.partial(_along, _RANGE_OF[_query]))
    method(_kinds, f"{_prefix}linear_id")(functools.partial(linear_id, _query))
    method(_kinds, f"{_prefix}linear_range")(functools.partial(linear_range, _query))

attribute("item nditem group", "dimensions")(lambda item: item.type.ndim)
attribute("group", "leader")(lambda group: linear_id("local_id").equals(0))
method("nditem", "get_group")(lambda item: Value(dpex.GroupType(item.type.ndim)))


def scope_of(group: Value, what: str) -> MemoryScope:
    if group.kind not in ("group", "sub-group"):
        raise Refusal(f"{what} needs a group, got {group.describe()}", "Pass item.get_group().")
    return MemoryScope.WORK_GROUP if group.kind == "group" else MemoryScope.SUB_GROUP


def converge() -> None:
    """Mark a place where the whole work-group comes together. `llvm.early_exits` has the use of it."""
    if not compilation().traits.suspends:  # where every operation of a group goes through the entry
        call_external("jitsycl.converge", ir.VoidType(), [], (*CONVERGENT, "noduplicate"))


@rule(group_barrier)
def _barrier(group: Value, fence_scope: Value | None = None) -> None:
    among = scope_of(group, "group_barrier()")
    compilation().effects.add(SHARED)
    fence = among if fence_scope is None else atomics.member(MemoryScope, fence_scope)
    if among == MemoryScope.WORK_GROUP:
        converge()
    compilation().target.barrier(among, max(fence, among))
