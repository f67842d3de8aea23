"""Runs a `prange` loop as a kernel, and finishes its reductions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jitsycl.frontends.dpjit.call import Call
from jitsycl.frontends.dpjit.deferred import NUMBER_TYPES
from jitsycl.frontends.dpjit.loops.aliases import still_hold
from jitsycl.frontends.dpjit.loops.dependences import NotAKernel, collision_refusal
from jitsycl.frontends.dpjit.loops.launching import Number
from jitsycl.frontends.dpjit.loops.scope import Scope, shown
from jitsycl.frontends.dpjit.loops.writing import Plan
from jitsycl.frontends.dpjit.syntax.loops import Loop
from jitsycl.fusion import elementwise, reductions
from jitsycl.fusion.geometry import Machine
from jitsycl.fusion.trace import Value
from jitsycl.lang.dtypes import Shape

#: With more iterations, an item's sum of float32 would lose accuracy.
_LONGEST_SHARE = 4096
#: Elements in all the copies of an array that is accumulated into, even for a short loop.
_FREE_ELEMENTS = 2**16
#: The others can start from the variable's own value, as often as there are items.
_NEUTRAL = {"add": 0, "multiply": 1, "bitwise_xor": 0}


class _Shares(NamedTuple):
    #: Bands, pieces and lanes.
    size: Shape
    #: Those of each band, and of each piece.
    rows: int
    rounds: int


def _shares(machine: Machine, counts: Shape) -> _Shares:
    """They depend on the counts and the device alone, so a sum is the same from run to run."""
    rows, length = math.prod(counts[:-1]), counts[-1]
    each = min(_LONGEST_SHARE, -(-rows * length // (machine.groups * machine.width)))
    lanes = min(machine.width, length)
    rounds = min(each, -(-length // lanes))
    in_band = max(1, each // rounds)
    return _Shares((-(-rows // in_band), -(-length // (rounds * lanes)), lanes), in_band, rounds)


def _check_overlap(scope: Scope, plan: Plan) -> None:
    """The source cannot show that two names are one array."""
    for name, other, may_be_same in plan.pairs:
        first, second = (getattr(scope.call.take(scope.find(each)), "stored", None) for each in (name, other))
        if first is None or second is None:
            continue
        if first.memory is second.memory or not (first.memory.allocator and second.memory.allocator):
            if first.may_overlap(second) and np.shares_memory(first.as_numpy(), second.as_numpy()):
                if not (may_be_same and first.is_same_as(second)):
                    raise NotAKernel(
                        f"it writes to '{shown(name)}', which shares memory with '{shown(other)}'"
                    )


def _start(call: Call, value: Any, merge: str) -> Any:
    """A number of the same type, so that the kernel's total has the type that Python's would."""
    if type(value) not in NUMBER_TYPES and not isinstance(value, Value):
        raise NotAKernel(f"it reduces into a {type(value).__name__}, which is neither a number nor an array")
    if merge not in _NEUTRAL:
        return value
    if isinstance(value, Value):
        return elementwise.converted(call, _NEUTRAL[merge], value.dtype, value.shape)
    return type(value)(_NEUTRAL[merge])


def _copies(call: Call, array: Any, merge: str, items: int, iterations: int) -> Any:
    """One for each item if those are few. Otherwise some that items share, or else the array itself."""
    size = max(1, array.size)
    count = items if items * size <= max(_FREE_ELEMENTS, 2 * iterations) else _FREE_ELEMENTS // size
    if count <= 1:
        return None
    return elementwise.converted(call, _NEUTRAL.get(merge, array), array.dtype, (count, *array.shape))


def _with_start(call: Call, start: Any, total: Value, merge: str) -> Value:
    if merge in _NEUTRAL and (isinstance(start, Value) or start != _NEUTRAL[merge]):
        return elementwise.apply(
            call, getattr(np, merge), elementwise.converted(call, start, total.dtype), total
        )
    return total


def _launch(scope: Scope, plan: Plan, ranges: Sequence[range]) -> dict[str, Any]:
    call, counts, passed = scope.call, tuple(map(len, ranges)), dict(scope.values)
    own: list[object] = [*itertools.chain(*((each.start, each.step, len(each)) for each in ranges))]
    done: dict[str, Any] = {name: elementwise.converted(call, passed[name]) for name in plan.rebound}
    targets, size, copies = passed | done, counts, dict[str, Any]()
    passed |= done
    if plan.has_shares:
        size, *sizes = _shares(Machine.of(call.queue.device), counts)
        own += sizes
    items = math.prod(size)
    for name, merge in plan.variables.reduced.items():
        passed[name] = _start(call, passed[name], merge)
    for name, merge in plan.accumulated.items():
        elementwise.writable(call, call.view(array := targets[name]))
        copies[name] = _copies(call, array, merge, items, math.prod(counts))
        passed[name] = array[None] if copies[name] is None else copies[name]
        own.append(len(passed[name]) == items)
    own += [int(np.random.randint(2**63))] if plan.draws else []
    parts: list[Value] = []

    def make_results(types: Sequence[Number]) -> list[Value]:
        for (name, merge), each in zip(plan.variables.reduced.items(), types, strict=True):
            if merge.startswith("logical") and each.dtype != bool:
                raise NotAKernel(
                    f"'{name}' is not a bool, so its value depends on the order of the iterations"
                )
            parts.append(call.empty((items,), each.dtype))
        return parts

    args = [*own, *(scope.argument(passed[name]) for name in plan.kernel.parameters)]
    types = plan.kernel.launch(call, size, args, make_results)
    call.note("prange", scope.loop.name, plan.kernel.lines, plan.kernel.source)
    for name, array in copies.items():
        if array is not None:
            ufunc = getattr(np, plan.accumulated[name])
            elementwise.update(
                call, ufunc, targets[name], reductions.reduce(call, ufunc, array, 0, array.dtype)
            )
    merges = plan.variables.reduced
    pairs = zip(merges.values(), parts, strict=True)
    totals = [reductions.reduce(call, getattr(np, merge), part, None, part.dtype) for merge, part in pairs]
    call.flush()  # or a later statement whose array happens to have that many elements would join these
    for (name, merge), total, number in zip(merges.items(), totals, types, strict=True):
        done[name] = number.marked(_with_start(call, scope.values[name], total, merge))
    return done


def _plan(scope: Scope, ranges: Sequence[range]) -> Plan:
    """With as many of the ranges as have no iterations that depend on each other."""
    plans, key = scope.loop.plans, (scope.key, len(ranges))
    if (plan := plans.get(key)) is None or not still_hold(plan.assumed, scope):
        plan = plans[key] = Plan(scope, len(ranges))
    if (collision := plan.search.first(scope, ranges[: plan.depth])) is None:
        return plan
    if plan.depth == 1:
        raise collision_refusal(scope.loop, collision)
    return _plan(scope, ranges[: plan.depth - 1])


def run(
    call: Call, loop: Loop, local: dict[str, Any], shared: dict[str, Any], ranges: Sequence[range]
) -> dict[str, Any] | None:
    """The variables that it assigned, or None if Python has to run it."""
    scope = Scope(call, loop, local, shared)
    try:
        plan = _plan(scope, ranges)
        _check_overlap(scope, plan)
        done = _launch(scope, plan, ranges[: plan.depth]) if all(ranges[: plan.depth]) else {}
    except NotAKernel as problem:
        call.warn(
            f"this prange loop cannot be a kernel, so it runs an iteration at a time: {problem}", loop.where
        )
        return None
    if plan.doubt:
        call.warn(plan.doubt, loop.where)
    call.changes += 1
    reached = itertools.takewhile(lambda pair: pair[1], zip(loop.nest, ranges, strict=True))
    return done | {node.target.id: each[-1] for node, each in reached}  # type: ignore[attr-defined]
