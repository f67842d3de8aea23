"""Ranges and `for` loops.

Everything that can be looped over, but for a pipe, has a length and an item at each position.
One counter therefore serves every loop, and LLVM can see that it is never negative.
"""

import functools
import operator
from typing import Any

from numba.core import cgutils, types

from jitsycl.abi.resources import PipeSpec
from jitsycl.compiler.core.control import Variable, when
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.extents import Extent
from jitsycl.compiler.core.types import I64, INT, Scalar, Size
from jitsycl.compiler.core.values import (
    MAX_TUPLE,
    Value,
    apply,
    attribute,
    builder,
    bundle,
    compilation,
    frame,
    rule,
    wrap,
)
from jitsycl.compiler.frontend.bytecode import is_sequence
from jitsycl.compiler.library import routines
from jitsycl.compiler.rules import arrays, conversion, messages, pipes, sizes, tuples
from jitsycl.compiler.rules.conversion import as_int, bounded, choose, convert, exceeds_int

_COUNTER = types.CPointer(INT, addrspace=0)
_UNSIGNED = Scalar("u8")
#: Years of running. With a bound, LLVM can tell that sums of counters and ids do not wrap.
_LONGEST_LOOP = 2**56
#: Stands for the end of a range that no loop will get to.
_ENDLESS = 2**62


def wrong_count(what: str, expected: int, given: int) -> Refusal:
    return Refusal(f"{what} takes {expected} value{'s' * (expected != 1)}, got {given}")


@rule(range)
def _range(*bounds: Value) -> Value:
    if not 1 <= len(bounds) <= 3:
        raise Refusal(f"range() takes 1 to 3 values, got {len(bounds)}")
    conversion.require_numbers("range()", bounds, "biu")
    start, stop, step = [wrap(0), *bounds, wrap(1)] if len(bounds) == 1 else [*bounds, wrap(1)][:3]
    is_endless = False
    if exceeds_int(stop) and step.is_constant and 0 < step.type.value <= _ENDLESS // _LONGEST_LOOP:
        beyond = (stop >= 2**63) & (abs(as_int(start)) < _ENDLESS // 2)
        is_endless = stop.is_constant and not exceeds_int(start)
        stop = wrap(_ENDLESS) if is_endless else choose(beyond, _ENDLESS, as_int(stop))
    start, stop, step = (_bound(bound) for bound in (start, stop, step))
    if step.is_constant or compilation().options.check:
        messages.fail_if(step.equals(0), ValueError, "range() arg 3 must not be zero")
    return bundle("range", [start, stop, step], "endless" if is_endless else None)


def _bound(bound: Value) -> Value:
    if bound.is_constant and exceeds_int(bound) and not -(2**63) <= bound.type.value < 2**63:
        raise Refusal(f"range() cannot reach {bound.type.value} in a kernel", "Use a `while` loop.")
    if isinstance(bound.type, Size):
        return bound
    return wrap(int(bound.type.value)) if bound.is_constant else as_int(bound)


def _finite(sequence: Value) -> Value:
    """For what depends on where a sequence ends."""
    if sequence.kind == "range" and sequence.type.detail:
        raise Refusal("the end of this range is beyond 64 bits, so a kernel can only loop over it")
    return sequence


for _index, _name in enumerate(("start", "stop", "step")):
    attribute("range slice", _name)(lambda whole, index=_index: _finite(whole).part(index))


def range_length(start: Value, stop: Value, step: Value) -> Value:
    low, high = choose(step > 0, start, stop), choose(step > 0, stop, start)
    if compilation().traits.narrow and step.is_constant and 1 < abs(step.type.value) < 2**16:
        # Rounding up leaves no -1 to divide, so that the length of a range within an array fits 32 bits.
        size = abs(step.type.value)
        span = convert(choose(low < high, high - low, 0), _UNSIGNED)
        return as_int(span // size + (span % size).differs(0))
    if (step.is_constant and abs(step.type.value) == 1) or all(v.is_constant for v in (start, stop, step)):
        count = (high - low - 1) // abs(step) + 1
    else:  # an unsigned division needs no correction for rounding
        count = as_int(convert(high - low - 1, _UNSIGNED) // convert(abs(step), _UNSIGNED) + 1)
    return choose((low < high) & step.differs(0), count, 0)


def _count_of_range(start: int, stop: int, step: int) -> int:
    return len(range(start, stop, step)) if step else 0


def _least(*counts: int) -> int:
    return min(counts)


def length(sequence: Value) -> Value:
    match sequence.kind:
        case "tuple":
            if "__iter__" in compilation().objects.overridden(sequence):
                raise Refusal(f"kernels cannot call the __iter__ of {sequence.describe()}", "Use its fields.")
            return wrap(len(sequence.type.parts))
        case "range":
            return sizes.following(range_length(*sequence.parts), _count_of_range, sequence.parts)
        case "array" if sequence.type.ndim:
            return arrays.sizes_of(sequence)[0]
        case "either":
            return apply(len, sequence)
        case "enumerate" | "reversed":
            return length(sequence.parts[0])
        case "zip":
            counts = list(map(length, sequence.parts))
            return sizes.following(apply(min, tuple(counts)), _least, counts)
    raise Refusal(f"{sequence.describe()} has no length, and cannot be looped over")


def item(sequence: Value, position: Value) -> Value:
    """The item at a position that is known to be in range."""
    match sequence.kind:
        case "tuple":
            return (
                tuples.getitem(sequence, position)
                if position.is_constant
                else tuples.pick(sequence.parts, position)
            )
        case "range":
            start, _, step = (as_int(part).ir for part in sequence.parts)
            offset = builder().mul(as_int(position).ir, step, flags=["nsw"])
            return Value(INT, builder().add(start, offset, flags=["nsw"]))
        case "array":
            return arrays.item(sequence, position)
        case "either":
            return apply(operator.getitem, sequence, position)
        case "enumerate":
            inner, first = sequence.parts
            return wrap((first + position, item(inner, position)))
        case "reversed":
            (inner,) = sequence.parts
            return item(inner, length(inner) - 1 - position)
    return wrap(tuple(item(inner, position) for inner in sequence.parts))


def _looped_over(kind: str, sequences: Any, *extra: Value) -> Value:
    for sequence in sequences:
        length(sequence)  # refuses what cannot be looped over
    return bundle(kind, [*sequences, *extra])


rule(enumerate)(lambda iterable, start=0: _looped_over("enumerate", [iterable], as_int(start)))
rule(reversed)(lambda sequence: _looped_over("reversed", [_finite(sequence)]))


@rule(zip)
def _zip(*sequences: Value, strict: Value | None = None) -> Value:
    if strict is not None and strict.constant("strict"):
        for other in sequences[1:]:
            messages.fail_if(
                length(other).differs(length(sequences[0])), ValueError, "zip() got unequal lengths"
            )
    return _looped_over("zip", sequences)


def _extents_of(sequence: Value) -> list[Extent]:
    """Those that decide how often a loop over it turns."""
    if sequence.kind == "array":
        return list(sequence.type.extents[:1])
    if sequence.kind in ("range", "enumerate", "reversed", "zip"):
        return [extent for part in sequence.parts for extent in _extents_of(part)]
    return [sequence.type.extent] if isinstance(sequence.type, Size) else []


def iterator(sequence: Value) -> Value:
    if sequence.kind == "iterator" or (sequence.is_constant and isinstance(sequence.type.value, PipeSpec)):
        return sequence
    for extent in _extents_of(sequence):
        compilation().compile_in_if_short(extent, is_trip_count=True)
    if sequence.kind == "range" and not sequence.parts[2].is_constant:
        # Its length would take a 64-bit division, so the loop counts the distance down instead.
        start, stop, step = sequence.parts
        low, high = choose(step > 0, start, stop), choose(step > 0, stop, start)
        progress = _cell(high - low - 1), _cell((low < high) & step.differs(0))
    elif sequence.kind == "range" and sequence.parts[2].type.value == 1 and compilation().traits.narrow:
        # Bounds that were loaded fit 32 bits, where their difference may not.
        progress = _cell(sequence.parts[0]), as_int(sequence.parts[1])
    else:
        progress = wrap(None), length(sequence)
    return bundle("iterator", [_cell(wrap(0)), *progress, sequence])


def _cell(initial: Value) -> Value:
    cell = cgutils.alloca_once(builder(), I64)
    builder().store(as_int(initial).ir, cell)
    return Value(_COUNTER, cell)


def _has_more(position: Value, progress: Value, limit: Value, sequence: Value) -> Value:
    """Whether there is an item at `position`. It moves `progress` on, as `iterator` has laid that out."""
    if progress.is_constant:
        return position < limit
    emit = builder()
    now = emit.load(progress.ir)
    if limit.type != _COUNTER:
        emit.store(emit.add(now, I64(1), flags=["nsw"]), progress.ir)
        return Value(INT, now) < limit
    stride, more = abs(as_int(sequence.parts[2])).ir, Value(INT, emit.load(limit.ir)).differs(0)
    emit.store(emit.zext(emit.icmp_unsigned(">=", now, stride), I64), limit.ir)
    emit.store(emit.sub(now, stride), progress.ir)
    return more


def advance(state: Value) -> Value:
    """The pair of the next item and whether there is one."""
    if state.is_constant:
        return pipes.next_value(state)
    emit = builder()
    counter, progress, count, sequence = state.parts
    position = bounded(emit.load(counter.ir), 0, _LONGEST_LOOP)
    if count.is_constant and count.type.value == 0:
        return wrap((0, False))
    remains = _has_more(position, progress, count, sequence)
    with compilation().scratch_frame(frame().code):
        item_type = item(Value(sequence.type), Value(INT)).type
    result = Variable(Value(item_type))
    with when(remains):
        result.set(item(sequence, position))
        emit.store(emit.add(position.ir, I64(1), flags=["nuw", "nsw"]), counter.ir)
    return wrap((result.get(), True if sequence.kind == "range" and sequence.type.detail else remains))


def fixed_items(sequence: Value) -> list[Value]:
    count = length(sequence).constant("the length of this sequence")
    if count > MAX_TUPLE:
        raise Refusal(f"a tuple can hold {MAX_TUPLE:,} values in a kernel, and this one would have {count:,}")
    return [item(sequence, wrap(n)) for n in range(count)]


def unpack(sequence: Value, count: int) -> Value:
    if sequence.kind == "array" and not sequence.type.ndim:
        sequence = wrap(tuple(arrays.field(sequence, name) for name in sequence.type.element.names or ()))
    actual = length(sequence)
    if actual.is_constant and actual.type.value != count:
        raise Refusal(f"cannot unpack {actual.type.value} values into {count} names")
    messages.fail_if(
        actual.differs(count), ValueError, "cannot unpack ", actual, f" values into {count} names"
    )
    return bundle("tuple", [item(sequence, wrap(n)) for n in range(count)])


rule(len, fold=True)(lambda obj: len(obj.type.parts) if obj.kind == "tuple" else length(_finite(obj)))
rule(tuple)(lambda iterable: tuple(fixed_items(iterable)))
rule(is_sequence)(lambda subject: subject.kind in ("tuple", "range"))


@rule(slice)
def _slice(*bounds: Value) -> Value:
    return bundle("slice", [None, *bounds, None] if len(bounds) == 1 else [*bounds, None][:3])


@rule(operator.contains, fold=True)
def _contains(sequence: Value, wanted: Value) -> Value:
    if sequence.kind == "tuple":
        matches = (apply(bool, part.equals(wanted)) for part in sequence.parts)
        return functools.reduce(operator.or_, matches, wrap(False))
    if sequence.is_constant and isinstance(sequence.type.value, frozenset):
        return _contains(wrap(tuple(sorted(sequence.type.value, key=repr))), wanted)
    return compilation().call(routines.contains, [_finite(sequence), wanted])


@rule(operator.getitem)
def _getitem(container: Value, index: Value) -> Any:
    if container.kind == "array":
        return arrays.getitem(container, index)
    if container.kind == "tuple":
        return tuples.getitem(container, index)
    if container.kind == "range":
        position = as_int(index, "a range index")
        return item(container, choose(position < 0, position + length(_finite(container)), position))
    raise Refusal(f"{container.describe()} cannot be indexed")
