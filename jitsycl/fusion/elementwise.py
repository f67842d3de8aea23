"""Ufuncs, conversions and assignment, with NumPy's types and broadcasting. Errors come before any write."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.fusion import elements
from jitsycl.fusion import instructions as op
from jitsycl.fusion.instructions import Function, Loop, loop_of
from jitsycl.fusion.trace import PYTHON_NUMBERS, Floats, Operand, Trace, Value, caller
from jitsycl.lang.dtypes import Shape, fits
from jitsycl.runtime.memory.layout import contiguous_strides
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
#: An operand's dtype, or the class of a Python number.
Kind = np.dtype | type
BOOL, INDEX = np.dtype("?"), np.dtype("i8")
_COMPARISONS = frozenset([np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal])
_ORDERING = (_COMPARISONS - {np.equal, np.not_equal}) | {np.minimum, np.maximum, np.fmin, np.fmax}
#: For these, the value of a Python integer matters as well as its type.
_BY_VALUE = _COMPARISONS | {np.power}


class ScalarOverflowError(InvalidValueError, OverflowError):
    """NumPy raises the second for a Python integer that the array's dtype cannot hold."""


def kind_of(operand: Operand) -> Kind:
    if isinstance(operand, Value):
        return operand.weak or operand.dtype
    return getattr(operand, "dtype", type(operand))


def shape_of(operand: Operand) -> Shape:
    return operand.shape if isinstance(operand, Value) else ()


def result_type(trace: Trace, *operands: Operand) -> np.dtype:
    kinds = [kind() if isinstance(kind, type) else kind for kind in map(kind_of, operands)]
    return trace.floats.nearest(np.result_type(*kinds))


@functools.lru_cache(maxsize=1024)
def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise InvalidValueError(f"operands could not be broadcast together with shapes {listed}") from None


def _scalar(number: complex | np.generic, dtype: np.dtype) -> np.generic:
    try:
        return (
            dtype.type(number) if type(number) in PYTHON_NUMBERS else np.asarray(number).astype(dtype).flat[0]
        )
    except OverflowError as error:
        raise ScalarOverflowError(str(error)) from None
    except (TypeError, ValueError) as error:
        raise InvalidTypeError(f"cannot convert {number!r} to {dtype}: {error}") from None


def slot_as(trace: Trace, operand: Operand, dtype: np.dtype) -> int:
    """A number of the host's is converted here, and anything else in the kernel."""
    return trace.slot_of(operand) if isinstance(operand, Value) else trace.scalar(_scalar(operand, dtype))


def run(trace: Trace, loop: Loop, operands: Sequence[Operand]) -> Value:
    """The operands are `ready`."""
    shape: Shape = ()
    instruction: list[object] = [op.APPLY, loop]
    for operand in operands:
        if isinstance(operand, Value):
            if operand.shape != shape:
                shape = broadcast(shape, operand.shape) if shape else operand.shape
            instruction.append(trace.slot_of(operand))
        else:
            instruction.append(trace.scalar(_scalar(operand, loop.inputs[len(instruction) - 2])))
    trace.code.append(tuple(instruction))
    value = trace.computed(shape, loop.result, len(trace.code) - 1)
    value.is_number = not shape
    return value


def call(trace: Trace, function: Function, dtypes: Sequence[np.dtype], *operands: object) -> Value:
    """Any function that a kernel can call. `dtypes` are those of its arguments, and then of its result."""
    return run(trace, loop_of(function, tuple(dtypes[:-1]), dtypes[-1]), trace.ready(*operands))


@functools.lru_cache(maxsize=4096)
def _loops(ufunc: np.ufunc, floats: Floats, wanted: np.dtype | None, *kinds: Kind) -> tuple[Loop, ...]:
    given = [
        kind if kind in (int, float, complex) and isinstance(kind, type) else np.dtype(kind) for kind in kinds
    ]
    try:
        if ufunc.signature is not None:
            raise TypeError("it works on whole axes")
        if all(isinstance(kind, type) for kind in given):
            given = [np.dtype(kind) for kind in given]
        keywords = {} if wanted is None else {"signature": (*[None] * ufunc.nin, *[wanted] * ufunc.nout)}
        found = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), **keywords)  # type: ignore[arg-type]
        if ufunc in _ORDERING and found[0].kind == "c":
            raise TypeError("complex numbers have no order")
        if any(dtype.kind not in "biufc" or dtype.char in "gG" for dtype in found):
            raise TypeError("a device has no such loop")
    except TypeError as error:
        names = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
        raise InvalidTypeError(f"cannot apply {ufunc.__name__} to {names}: {error}") from None
    dtypes = [floats.nearest(dtype) for dtype in found]
    function = np.power if ufunc is np.float_power else ufunc  # a kernel's would use its own real type
    if ufunc in _COMPARISONS and dtypes[0] != dtypes[1]:
        function = elements.of_mixed_signs(ufunc)
    picks = range(ufunc.nout) if ufunc.nout > 1 else [None]
    return tuple(
        loop_of(function, tuple(dtypes[: ufunc.nin]), dtypes[ufunc.nin + (n or 0)], n) for n in picks
    )


def _power(trace: Trace, loop: Loop, base: Operand, exponent: Operand) -> Value:
    kind = loop.result.kind
    if type(exponent) is int and exponent == 2 and kind != "b":
        return run(trace, loop_of(np.square, loop.inputs[:1], loop.result), [base])
    if kind == "i":
        problem = "integers cannot be raised to a negative integer power"
        if isinstance(exponent, Value):
            is_valid = apply(trace, np.greater_equal, exponent, 0)
            base, exponent = trace.ready(base, required(trace, is_valid, exponent, ValueError, problem))
        elif exponent < 0:  # type: ignore[operator]
            raise InvalidValueError(problem)
    elif kind in "fc" and not shape_of(exponent):
        loop = loop_of(elements.raised, loop.inputs, loop.result)
    return run(trace, loop, [base, exponent])


def _comparable(number: Operand, dtype: np.dtype) -> Operand:
    """NumPy compares an integer exactly, even if the array's dtype cannot hold it."""
    if type(number) is not int or dtype.kind not in "iu" or fits(number, dtype):
        return number
    return np.int64(number) if fits(number, INDEX) else np.float32(math.inf if number > 0 else -math.inf)


def apply_all(trace: Trace, ufunc: np.ufunc, things: Sequence[object], dtype: np.dtype | None) -> list[Value]:
    """Each result of the ufunc."""
    operands = trace.ready(*things)
    loops = _loops(ufunc, trace.floats, dtype, *map(kind_of, operands))
    if ufunc is np.power:
        return [_power(trace, loops[0], *operands)]
    if ufunc in _COMPARISONS and int in map(type, operands):
        operands = list(map(_comparable, operands, loops[0].inputs))
        loops = _loops(ufunc, trace.floats, dtype, *map(kind_of, operands))
    return [run(trace, loop, operands) for loop in loops]


def apply(trace: Trace, ufunc: np.ufunc, *things: object) -> Value:
    if ufunc in _BY_VALUE:
        return apply_all(trace, ufunc, things, None)[0]
    operands = trace.ready(*things)
    return run(trace, _loops(ufunc, trace.floats, None, *map(kind_of, operands))[0], operands)


def operate(trace: Trace, ufunc: np.ufunc, *things: object) -> Value:
    """`apply`, for an operator."""
    if ufunc is np.power and type(things[1]) is int and things[1] == 2:
        if isinstance(base := things[0], Value) and not base.is_number:
            return apply(trace, np.square, base)  # as NumPy's arrays do, which makes int8 of bools
    return apply(trace, ufunc, *things)


def required(trace: Trace, condition: Value, value: Value, error: type[Exception], message: str) -> Value:
    """`value`. Where `condition` is false, the kernel fails at the user's line."""
    slots = [trace.slot_of(each) for each in trace.ready(condition, value)]  # type: ignore[arg-type]
    return trace.computed(
        value.shape, value.dtype, trace.emit((op.REQUIRE, (error, message, *caller()), *slots))
    )


def converted(
    trace: Trace, thing: object, dtype: np.dtype | None = None, shape: Shape | None = None
) -> Value:
    """A copy, which `shape` may broadcast. A complex number that becomes real loses its imaginary part."""
    (operand,) = trace.ready(thing)
    dtype = result_type(trace, operand) if dtype is None else dtype
    if isinstance(operand, Value) and operand.dtype != dtype:
        if operand.dtype.names or dtype.names:
            raise InvalidTypeError(f"cannot convert {operand.dtype} to {dtype}")
        if operand.dtype.kind == "c" and dtype.kind not in "cb":
            operand = call(trace, np.real, [operand.dtype, np.finfo(operand.dtype).dtype], operand)
        slot = trace.emit((op.APPLY, loop_of(None, (dtype,), dtype), trace.slot_of(operand)))
    else:
        slot = slot_as(trace, operand, dtype)
    return trace.computed(shape_of(operand) if shape is None else shape, dtype, slot)


def as_value(trace: Trace, thing: object) -> Value:
    operand = trace.operand(thing)
    return operand if isinstance(operand, Value) else converted(trace, operand)


def positions(trace: Trace, shape: Shape, steps: Shape | None = None) -> Value:
    """The sum of each index times its step. By default that is the flat index."""
    steps = contiguous_strides(shape, 1) if steps is None else steps
    return trace.computed(shape, INDEX, trace.emit((op.POSITION, shape, steps)))


def where(trace: Trace, condition: object, x: object, y: object) -> Value:
    operands = list(trace.ready(condition, x, y))
    dtype = result_type(trace, *operands[1:])
    for n in 1, 2:
        if type(number := operands[n]) is int and dtype.kind in "iu" and not fits(number, dtype):
            operands[n] = np.where(True, number, dtype.type(0)).flat[0]  # unlike a ufunc, it may wrap
    return run(trace, loop_of(np.where, (BOOL, dtype, dtype), dtype), operands)


def check_fits(source: Shape, target: Shape) -> None:
    if source != target:
        extra = len(source) - len(target)
        if extra > 0 or any(n not in (1, m) for n, m in zip(source, target[-extra:], strict=True)):
            raise InvalidValueError(f"cannot assign shape {source} to shape {target}")


@functools.lru_cache(maxsize=1024)
def _can_cast(given: np.dtype, wanted: np.dtype, casting: Casting) -> bool:
    return bool(np.can_cast(given, wanted, casting))


def check_cast(given: np.dtype, wanted: np.dtype, casting: Casting) -> None:
    if given is not wanted and not _can_cast(given, wanted, casting):
        raise InvalidTypeError(f"cannot cast {given} to {wanted} with the casting rule {casting!r}")
    if given.kind == "c" and wanted.kind not in "cb":
        raise InvalidTypeError(f"cannot assign {given} to {wanted}: it would lose parts")


def writable(trace: Trace, view: View) -> View:
    if view.read_only or 0 in view.strides:
        copies.writable(view)
    trace.changed(view)
    return view


def store(trace: Trace, target: Value, thing: object, casting: Casting = "unsafe") -> None:
    """`target[...] = thing`."""
    (source,) = trace.ready(thing)
    if isinstance(source, Value) and (source.shape != target.shape or source.dtype is not target.dtype):
        check_fits(source.shape, target.shape)
        check_cast(source.dtype, target.dtype, casting)
    if (view := target.stored) is None:  # nothing else can see its elements, so they need no memory yet
        value = converted(trace, source, target.dtype)
        if target.stored is None:
            target.slot, target.known = value.slot, None
            return
        view, source = target.stored, value
    writable(trace, view)
    if view.values is None:
        copies.memcpy_async(view, trace.result(converted(trace, source, view.dtype, view.shape)))
    elif view.size:
        slot = slot_as(trace, source, view.dtype)
        trace.write((op.STORE, trace.number_of(view), slot))


def update(trace: Trace, ufunc: np.ufunc, target: Value, other: object) -> None:
    """`target += other`, and its like."""
    store(trace, target, apply(trace, ufunc, target, other), "same_kind")
