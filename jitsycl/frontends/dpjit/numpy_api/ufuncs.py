"""Ufuncs and their methods, with all that works element by element."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jitsycl.errors import InvalidTypeError
from jitsycl.frontends.dpjit.call import Call
from jitsycl.fusion import elements, elementwise, indexing, methods, reductions
from jitsycl.fusion.elementwise import apply, as_value
from jitsycl.fusion.trace import Value

_SINGLE = np.dtype("f4")
_ATOMIC = {
    np.add: elements.atomic_add,
    np.subtract: elements.atomic_add,
    np.multiply: elements.atomic_multiply,
    np.maximum: elements.atomic_maximum,
    np.minimum: elements.atomic_minimum,
}


def _delivered(
    call: Call, results: Sequence[Value], outs: Sequence[object], where: object, casting: Any
) -> Any:
    targets = [None if out is None else methods.target_of(call, out) for out in outs]
    for result, target in zip(results, targets, strict=True):
        if target is not None:
            shape = elementwise.broadcast(result.shape, elementwise.shape_of(call.operand(where)))
            elementwise.check_fits(shape, target.shape)
            elementwise.check_cast(result.dtype, target.dtype, casting)
    for result, target in zip(results, targets, strict=True):
        if target is not None:
            new = elementwise.converted(call, result, target.dtype)
            elementwise.store(
                call, target, new if where is True else elementwise.where(call, where, new, target)
            )
    given = tuple(
        result if target is None else target for result, target in zip(results, targets, strict=True)
    )
    return given if len(given) > 1 else given[0]


def called(
    ufunc: np.ufunc,
    call: Call,
    *args: object,
    out: Any = None,
    where: object = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
) -> Any:
    if len(args) == ufunc.nin and ufunc.nout == 1 and out is None and dtype is None:
        return apply(call, ufunc, *args)
    outs = args[ufunc.nin :] or (out if isinstance(out, tuple) else (out,))
    if len(args) < ufunc.nin or len(outs) > ufunc.nout or (args[ufunc.nin :] and out is not None):
        raise InvalidTypeError(f"{ufunc.__name__} takes {ufunc.nin} inputs and at most {ufunc.nout} outputs")
    if ufunc is np.power and where is not True and isinstance(args[1], Value):
        # A negative exponent would raise even where it is left out.
        args = args[0], elementwise.where(call, where, args[1], args[1].dtype.type(0))
    results = elementwise.apply_all(call, ufunc, args[: ufunc.nin], methods.dtype_for(call, dtype))
    return _delivered(call, results, (*outs, *[None] * (ufunc.nout - len(outs))), where, casting)


def special(function: Any, call: Call, *args: object, out: Any = None) -> Any:
    """One of `lang.special`, which works in float32 or float64."""
    count = function.__code__.co_argcount
    operands = call.ready(*args[:count])
    dtype = elementwise.result_type(call, *operands, 1.0)
    if dtype.kind == "c":
        return NotImplemented
    result = elementwise.call(call, function, [np.promote_types(dtype, _SINGLE)] * (count + 1), *operands)
    return _delivered(call, [result], args[count:] or [out], True, "same_kind")


def _reduce(ufunc: np.ufunc, call: Call, array: object, axis: Any = 0, *args: Any, **keywords: Any) -> Any:
    if ufunc not in reductions.COMMUTATIVE:
        return NotImplemented
    return methods.reduction(ufunc)(call, array, axis, *args, **keywords)


def _accumulate(
    ufunc: np.ufunc, call: Call, array: object, axis: int = 0, dtype: Any = None, out: Any = None
) -> Any:
    if ufunc not in reductions.COMMUTATIVE:
        return NotImplemented
    return methods.accumulation(ufunc)(call, array, axis, dtype, out)


def _outer(ufunc: np.ufunc, call: Call, a: object, b: object, **keywords: Any) -> Any:
    first: Any = as_value(call, a)
    second = as_value(call, b)
    return called(ufunc, call, first[..., *[None] * len(second.shape)], second, **keywords)


def _at(ufunc: np.ufunc, call: Call, a: object, indices: object, b: object) -> Any:
    target = methods.target_of(call, a)
    if ufunc not in _ATOMIC or target.dtype.itemsize < _SINGLE.itemsize:
        return NotImplemented
    if (
        target.dtype.kind in "iu"
        and elementwise.result_type(call, target, b := call.operand(b)).kind != target.dtype.kind
    ):
        return NotImplemented  # each step cuts off a fraction, so the order matters
    if ufunc is np.subtract:
        b = apply(call, np.negative, elementwise.converted(call, b, target.dtype))
    parts = indices if isinstance(indices, tuple) else (indices,)
    if not any(isinstance(part, list) or getattr(part, "shape", ()) for part in parts):
        new = apply(call, np.add if ufunc is np.subtract else ufunc, indexing.get(call, target, parts), b)
        return indexing.put(call, target, parts, new)
    return indexing.put(call, target, parts, b, _ATOMIC[ufunc])


_METHODS: dict[str, Any] = {"reduce": _reduce, "accumulate": _accumulate, "outer": _outer, "at": _at}


def method(ufunc: np.ufunc, name: str) -> Any:
    return functools.partial(_METHODS[name], ufunc) if name in _METHODS else None
