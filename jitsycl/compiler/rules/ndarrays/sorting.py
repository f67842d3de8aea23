"""`sort`, `argsort` and `median`. All sorts are stable, and put nan last."""

from typing import Any

import numpy as np

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import Value, compilation, method, wrap
from jitsycl.compiler.library import ordering
from jitsycl.compiler.rules import arrays, floats
from jitsycl.compiler.rules.conversion import choose, convert
from jitsycl.compiler.rules.ndarrays import elements, expressions, reductions, reshaping
from jitsycl.compiler.rules.ndarrays.elements import Index, Reader
from jitsycl.compiler.rules.ndarrays.expressions import array_rule, copied, dtype_of, ndim_of, operand


def _sort_lanes(keys: Value, along: int, order: Value | None = None) -> None:
    if keys.dtype.kind not in "biuf":
        raise Refusal(f"kernels can sort only real numbers, got {keys.dtype}")

    def sort(index: Index, lane: Value) -> None:
        places = wrap((*index[:along], slice(None), *index[along:]))
        compilation().call(
            ordering.sort, [lane, wrap(None) if order is None else arrays.select(order, places)]
        )

    elements.each_lane(keys, along, sort)


def _keys(a: Value, axis: Value) -> tuple[Value, int]:
    keys = copied(reshaping.flat(a) if axis.is_none else operand(a))
    return keys, 0 if axis.is_none else elements.normalized(axis, ndim_of(keys))


@method("array", "sort")
def _sort_in_place(a: Value, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    _sort_lanes(a, elements.normalized(wrap(axis), a.type.ndim))


@array_rule(np.sort)
def _sort(a: Value, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Value:
    keys, along = _keys(a, wrap(axis))
    _sort_lanes(keys, along)
    return keys


@array_rule(np.argsort, methods="argsort")
def _argsort(a: Value, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Value:
    keys, along = _keys(a, wrap(axis))
    order = elements.filled(elements.fresh(keys.type.extents, np.dtype("i8")), lambda index: index[along])
    _sort_lanes(keys, along, order)
    return order


def _middle(items: Reader, dtype: np.dtype) -> Value:
    shape = expressions.shape_of(items.axes)
    count = int(np.prod(shape))
    if not count:
        return convert(np.nan, Scalar(dtype))
    held = elements.filled(elements.fresh(shape, dtype), items.at)
    keys = arrays.view_at(held, convert(0, Scalar("i8")), [(wrap(count), wrap(1), count)], packed=True)
    _sort_lanes(keys, 0)
    low, high, last = (elements.read(keys).at([wrap(n)]) for n in ((count - 1) // 2, count // 2, count - 1))
    wide = Scalar("f4" if dtype == "f2" else dtype)
    middle = low if count % 2 else convert((convert(low, wide) + high) / 2, low.type)
    return choose(floats.is_nan(last), last, middle)


@array_rule(np.median)
def _median(a: Value, axis: Value | None = None, *, keepdims: Any = False) -> Value:
    a = operand(a)
    return reductions.reduce(_middle, reductions.inexact(dtype_of(a)), a, axis, keepdims)
