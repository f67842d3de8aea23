"""Whether shapes fit. What is known while compiling is refused then, and the kernel tests the rest."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from jitsycl.compiler.core import extents
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.extents import Extent, Formula
from jitsycl.compiler.core.values import Value, compilation, wrap
from jitsycl.compiler.rules import messages
from jitsycl.compiler.rules.conversion import choose
from jitsycl.compiler.rules.ndarrays.elements import Axis, Index, Reader, axis, fixed

#: The pieces of an error's message: strings, numbers, and lists of axes for shapes.
Message = Sequence[Any]


def _shown(piece: Any) -> str:
    if not isinstance(piece, list):
        return str(piece.type.value if isinstance(piece, Value) else piece)
    counts = (compilation().compiled_in(each.extent) for each in piece)
    return str(tuple("n" if count is None else count for count in counts)).replace("'", "")


def refusal(message: Message) -> Refusal:
    return Refusal("".join(map(_shown, message)))


def fail_if(condition: Value, message: Message) -> None:
    pieces = (tuple(each.size for each in p) if isinstance(p, list) else p for p in message)
    if not condition.is_constant or condition.type.value:
        messages.fail_if(condition, ValueError, *pieces)


def _compiled_in(given: Axis, beside: Axis) -> Axis:
    """An argument's own extent that must match a fixed one has few values, so this costs few variants."""
    if type(beside.extent) is int and isinstance(given.extent, Formula) and given.extent.function is None:
        return fixed(compilation().resolve(given.extent))[0]
    return given


def _are_same(a: Axis, b: Axis) -> bool:
    return a is b or (a.extent == b.extent and extents.has_one_value(a.extent))


def _stretched_count(*counts: int) -> int:
    if len(others := sorted(set(counts) - {1})) > 1:
        raise Refusal(f"arrays of lengths {' and '.join(map(str, others))} cannot be broadcast together")
    return others[0] if others else 1


def _common_extent(a: Extent, b: Extent) -> Extent:
    """Of two that are not fixed."""
    if extents.is_exact(a) and extents.is_exact(b):
        given: list[Any] = [a, b]
        counts = {c for e in given for c in (e.operands if e.function is _stretched_count else [e])}
        return Formula(_stretched_count, tuple(sorted(counts, key=repr)))
    if a == b:
        return a
    likely = [e for e in (a, b) if e not in (None, extents.at_most(1))]
    likely.sort(key=extents.is_exact)
    return extents.at_most(likely[0]) if likely else None


def _common(a: Axis, b: Axis, message: Message) -> Axis:
    if a.extent != 1 and b.extent != 1:
        a, b = _compiled_in(a, b), _compiled_in(b, a)
    if a.extent == 1 or b.extent == 1 or _are_same(a, b):
        return b if a.extent == 1 else a
    if type(a.extent) is type(b.extent) is int:
        raise refusal(message)
    fail_if(a.size.differs(b.size) & a.size.differs(1) & b.size.differs(1), message)
    if int in (type(a.extent), type(b.extent)):
        return a if type(a.extent) is int else b
    return axis(choose(a.size.equals(1), b.size, a.size), _common_extent(a.extent, b.extent))


def broadcast(*shapes: Sequence[Axis]) -> list[Axis]:
    listed = [piece for shape in shapes if shape for piece in (" ", list(shape))]
    message = ["operands could not be broadcast together with shapes", *listed]
    common: Callable[[Axis, Axis], Axis] = functools.partial(_common, message=message)
    return [
        functools.reduce(common, [shape[-back] for shape in shapes if len(shape) >= back])
        for back in range(max(map(len, shapes)), 0, -1)
    ]


def matched(a: Axis, b: Axis, message: Message) -> Axis:
    """Two axes that must be equal."""
    a, b = _compiled_in(a, b), _compiled_in(b, a)
    if not _are_same(a, b):
        if type(a.extent) is type(b.extent) is int:
            raise refusal(message)
        fail_if(a.size.differs(b.size), message)
    return b if type(b.extent) is int or (b.size.is_constant and not a.size.is_constant) else a


def fitted(target: Sequence[Axis], given: Sequence[Axis], compiles_in: bool) -> list[Axis]:
    """`target`, once it is sure that `given` broadcasts to it."""
    message = ["cannot assign an array of shape ", list(given), " to one of shape ", list(target)]
    axes, spare = list(target), max(0, len(given) - len(target))
    for leading in given[:spare]:
        matched(leading, fixed(1)[0], message)
    for n, source in enumerate(given[spare:], len(target) - len(given) + spare):
        if compiles_in and source.extent != 1:
            axes[n], source = _compiled_in(axes[n], source), _compiled_in(source, axes[n])
        if source.extent != 1 and not _are_same(axes[n], source):
            if compiles_in and type(axes[n].extent) is type(source.extent) is int:
                raise refusal(message)
            counts = ["cannot assign ", source.size, " values to ", axes[n].size, " elements"]
            fail_if(source.size.differs(axes[n].size) & source.size.differs(1), counts)
            if type(source.extent) is int and type(axes[n].extent) is not int:
                axes[n] = source
    return axes


def stretched(reader: Reader, axes: Sequence[Axis]) -> Reader:
    """As it is once broadcast to `axes`, which it is known to fit."""
    targets = [*fixed(1) * len(reader.axes), *axes][len(axes) :]
    repeats = [
        wrap(False) if _are_same(own, to) else own.size.equals(1)
        for own, to in zip(reader.axes, targets, strict=True)
    ]

    def at(index: Index) -> Value:
        padded = [*[wrap(0)] * len(repeats), *index][len(index) :]
        return reader.at([choose(repeat, 0, n) for repeat, n in zip(repeats, padded, strict=True)])

    return Reader(axes, at)
