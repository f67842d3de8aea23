"""Arrays whose elements are picked from others: by an array of indices, or one array after another."""

import functools
import operator
from typing import Any

import numpy as np

from jitsycl.compiler.core import extents
from jitsycl.compiler.core.control import Variable, when
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import Value, wrap
from jitsycl.compiler.rules import arrays
from jitsycl.compiler.rules.conversion import common_type, convert
from jitsycl.compiler.rules.ndarrays import broadcasting, elements, expressions
from jitsycl.compiler.rules.ndarrays.elements import Index, Reader
from jitsycl.compiler.rules.ndarrays.expressions import (
    array_rule,
    deferred,
    dtype_of,
    ndim_of,
    operand,
    reader,
)


def _picked(source: Value, indices: Value) -> Reader:
    rows, picks = reader(source), reader(indices)

    def element(index: Index) -> Value:
        row = arrays.position(source, picks.at(index[: len(picks.axes)]), 0, rows.axes[0].size)
        return rows.at([row, *index[len(picks.axes) :]])

    return Reader([*picks.axes, *rows.axes[1:]], element)


def gather(source: Value, indices: Value) -> Value:
    """`source[indices]`, which is a copy."""
    source, indices = expressions.settle(operand(source)), operand(indices)
    if dtype_of(indices).kind not in "iu":
        raise Refusal(
            f"an array of {dtype_of(indices)} cannot be an index in a kernel",
            "In place of a mask, use np.where(mask, a, b) or a loop.",
        )
    return deferred(_picked, (), source, indices)


def _joined(along: int, *parts: Value) -> Reader:
    readers, type_ = list(map(reader, parts)), common_type([Scalar(dtype_of(part)) for part in parts])
    message = ["cannot concatenate arrays of the shapes", *(x for r in readers for x in (" ", list(r.axes)))]

    def common(n: int, a: elements.Axis, b: elements.Axis) -> elements.Axis:
        if n != along:
            return broadcasting.matched(a, b, message)
        return elements.axis(a.size + b.size, extents.derived(operator.add, a.extent, b.extent))

    def element(index: Index) -> Value:
        found, place = Variable(convert(0, type_)), index[along]
        for each in readers:
            is_inside = (place >= 0) & (place < each.axes[along].size)
            if not is_inside.is_constant or is_inside.type.value:
                with when(is_inside):
                    found.set(convert(each.at([*index[:along], place, *index[along + 1 :]]), type_))
            place = place - each.axes[along].size
        return found.get()

    columns = enumerate(zip(*(each.axes for each in readers), strict=True))
    return Reader([functools.reduce(functools.partial(common, n), axes) for n, axes in columns], element)


@array_rule(np.concatenate)
def _concatenate(arrays: Value, axis: Any = 0) -> Value:
    parts = list(map(operand, arrays.parts)) if arrays.kind == "tuple" else []
    if len(counts := set(map(ndim_of, parts))) != 1 or 0 in counts:
        raise Refusal("np.concatenate() needs a tuple or a list of arrays, all with as many axes")
    return deferred(_joined, (elements.normalized(wrap(axis), counts.pop()),), *parts)
