"""Products of vectors and matrices, and diagonals."""

import operator
from typing import Any

import numpy as np

from jitsycl.compiler.core import extents
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import Value, apply, wrap
from jitsycl.compiler.rules import arrays
from jitsycl.compiler.rules.conversion import as_int, choose, common_type, convert
from jitsycl.compiler.rules.ndarrays import (
    assignment,
    broadcasting,
    elements,
    expressions,
    reductions,
    reshaping,
)
from jitsycl.compiler.rules.ndarrays.elements import Index, Reader
from jitsycl.compiler.rules.ndarrays.expressions import (
    array_rule,
    computed,
    deferred,
    dtype_of,
    ndim_of,
    operand,
    reader,
)


def _factor(value: Value) -> Value:
    return expressions.settled_if_small(operand(value))


def _matrix_product(left: Value, right: Value) -> Reader:
    a, b = reader(left), reader(right)
    rows, columns = list(a.axes[-2:-1]), list(b.axes[-1:]) * (len(b.axes) > 1)
    message = ["the shapes ", list(a.axes), " and ", list(b.axes), " do not fit in a matrix product"]
    inner = broadcasting.matched(a.axes[-1], b.axes[-1 - len(columns)], message)
    stack = broadcasting.broadcast(a.axes[:-2], b.axes[:-2])
    a, b = (broadcasting.stretched(each, [*stack, *each.axes[-2:]]) for each in (a, b))
    dtype = common_type([Scalar(dtype_of(left)), Scalar(dtype_of(right))]).dtype

    def element(index: Index) -> Value:
        outer, row, column = (
            index[: len(stack)],
            index[len(stack) :][: len(rows)],
            index[len(stack) + len(rows) :],
        )
        wide = Scalar("f4" if dtype == "f2" else dtype)

        def term(k: Index) -> Value:
            return convert(a.at([*outer, *row, *k]), wide) * convert(b.at([*outer, *k, *column]), wide)

        return reductions.summed(Reader([inner], term), dtype)

    return Reader([*stack, *rows, *columns], element)


@array_rule(operator.matmul, np.matmul)
def _matmul(a: Value, b: Value, out: Value | None = None) -> Value:
    if not (
        {a.kind, b.kind} <= {"array", "expression", "either", "tuple"}
        and ndim_of(a := _factor(a))
        and ndim_of(b := _factor(b))
    ):
        raise Refusal(
            f"`@` needs two arrays, got {a.describe()} and {b.describe()}", "Multiply numbers with *."
        )
    product = computed(_matrix_product, (), a, b)
    return product if out is None or out.is_none else assignment.into(out, product)


@array_rule(np.dot, methods="dot")
def _dot(a: Value, b: Value) -> Value:
    a, b = operand(a), operand(b)
    if ndim_of(b) > 2 and ndim_of(a) > 1:
        raise Refusal(
            "np.dot() takes at most a matrix on the right in a kernel", "For stacks of them, write @."
        )
    return _matmul(a, b) if a.is_array and b.is_array else apply(np.multiply, a, b)


def _cross_product(left: Value, right: Value) -> Reader:
    a, b = reader(left), reader(right)
    for each in a, b:
        message = ["np.cross() needs vectors of 3 components, got the shape ", list(each.axes)]
        if not each.axes:
            raise broadcasting.refusal(message)
        broadcasting.matched(each.axes[-1], elements.fixed(3)[0], message)
    stack = broadcasting.broadcast(a.axes[:-1], b.axes[:-1])
    a, b = (broadcasting.stretched(each, [*stack, each.axes[-1]]) for each in (a, b))

    def element(index: Index) -> Value:
        following, last = ([*index[:-1], (index[-1] + n) % 3] for n in (1, 2))
        return a.at(following) * b.at(last) - a.at(last) * b.at(following)

    return Reader([*stack, *elements.fixed(3)], element)


array_rule(np.cross, np.linalg.cross)(lambda a, b: computed(_cross_product, (), _factor(a), _factor(b)))


def _outer_product(left: Value, right: Value) -> Reader:
    a, b = reader(left), reader(right)
    return Reader([*a.axes, *b.axes], lambda index: a.at(index[:1]) * b.at(index[1:]))


@array_rule(np.outer, np.linalg.outer)
def _outer(a: Value, b: Value) -> Value:
    return deferred(_outer_product, (), _factor(reshaping.flat(a)), _factor(reshaping.flat(b)))


def _length(rows: int, columns: int, k: int) -> int:
    return max(0, min(rows + min(k, 0), columns - max(k, 0)))


def _diagonal_axis(matrix: Reader, k: int) -> elements.Axis:
    if len(matrix.axes) != 2:
        raise Refusal(f"a diagonal needs a matrix, got a {len(matrix.axes)}-D array")
    rows, columns = matrix.axes
    size = apply(max, apply(min, rows.size + min(k, 0), columns.size - max(k, 0)), 0)
    return elements.axis(size, extents.derived(_length, rows.extent, columns.extent, k))


def _diagonal(k: int, source: Value) -> Reader:
    matrix = reader(source)
    return Reader(
        [_diagonal_axis(matrix, k)], lambda index: matrix.at([index[0] - min(k, 0), index[0] + max(k, 0)])
    )


def _spread(k: int, source: Value) -> Reader:
    (own,), at = reader(source)
    side = elements.axis(own.size + abs(k), extents.derived(operator.add, own.extent, abs(k)))

    def element(index: Index) -> Value:
        is_on = (index[1] - index[0]).equals(k)
        return choose(is_on, at([choose(is_on, index[k < 0], 0)]), convert(0, Scalar(dtype_of(source))))

    return Reader([side, side], element)


@array_rule(np.diag)
def _diag(v: Value, k: Any = 0) -> Value:
    v, offset = operand(v), int(wrap(k).constant("a diagonal's offset"))
    if ndim_of(v) == 1:
        return deferred(_spread, (offset,), _factor(v))
    if v.kind != "array":
        return deferred(_diagonal, (offset,), v)
    along, (down, across) = _diagonal_axis(reader(v), offset), elements.strides_of(v)[:2]
    start = as_int(elements.times(across if offset > 0 else down, wrap(abs(offset))))
    return arrays.view_at(v, start, [(along.size, down + across, along.extent)])


@array_rule(np.trace, methods="trace")
def _trace(a: Value, offset: Any = 0) -> Value:
    return apply(
        np.sum, deferred(_diagonal, (int(wrap(offset).constant("a diagonal's offset")),), operand(a))
    )
