"""Which type two numbers are promoted to, and how a value changes type."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from jitsycl.abi import classes
from jitsycl.abi.signature import is_value
from jitsycl.compiler.core import extents
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import (
    BIT,
    BOOL,
    I64,
    INT,
    MIXED,
    NOTHING,
    WIDE,
    Array,
    Compound,
    Constant,
    Scalar,
    Size,
    Type,
    register_type,
)
from jitsycl.compiler.core.values import RULES, Value, builder, bundle, compilation, is_number, wrap
from jitsycl.compiler.library import routines
from jitsycl.lang.dtypes import fits, promoted_dtype, python_dtype
from jitsycl.lang.memory import AddressSpace

_TOO_LARGE = "Integers have at most 128 bits in a kernel, with their sign."


def real_type() -> Scalar:
    return Scalar(compilation().real, python=True)


def _is_int_literal(type_: Type) -> bool:
    return isinstance(type_, Constant) and isinstance(type_.value, int) and not isinstance(type_.value, bool)


def scalar_type(type_: Type) -> Scalar | None:
    """The type that a number has on its own, or None for anything else."""
    if isinstance(type_, Scalar):
        return INT if isinstance(type_, Size) else type_
    if isinstance(type_, Array) and not type_.ndim and not type_.element.names:
        return Scalar(type_.element)  # a 0-D view is read when it is used
    if not (isinstance(type_, Constant) and is_number(type_.value)):
        return None
    value = type_.value
    # A captured np.float64, as from np.sqrt(2), must not bar a kernel from a device without fp64.
    if isinstance(value, np.generic) and (compilation().fp64 or value.dtype.char not in "dD"):
        return Scalar(value.dtype)
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, int):
        return INT if -(2**63) <= value < 2**63 else Scalar("u8") if 0 < value < 2**64 else WIDE
    return Scalar(python_dtype("c" if isinstance(value, complex) else "f", compilation().real), True)


def _promote(first: Scalar, second: Scalar) -> Scalar:
    if (first.wide or second.wide) and first.kind in "biu" and second.kind in "biu":
        return MIXED if "u8" in (first.dtype, second.dtype) else WIDE
    return Scalar(promoted_dtype(first.dtype, second.dtype), first.python and second.python)


def common_type(types: Sequence[Type]) -> Scalar:
    """The type in which numbers are combined. An integer literal adapts if it fits."""
    known, key = compilation().common_types, tuple(types)
    if key not in known:
        known[key] = _common_type(types)
    return known[key]


def _common_type(types: Sequence[Type]) -> Scalar:
    scalars = [scalar_type(type_) for type_ in types if not _is_int_literal(type_)]
    result = functools.reduce(_promote, filter(None, scalars), BOOL)
    for type_ in filter(_is_int_literal, types):
        if not result.wide and not fits(type_.value, result.dtype):
            result = _promote(result, scalar_type(type_) or INT)
    return result


def shared_type(types: Sequence[Type]) -> Scalar:
    """One that can hold each of these numbers. A uint64 cannot hold -1."""
    type_ = common_type(types)
    if type_.dtype == "u8" and any(
        t.value < 0 if isinstance(t, Constant) else getattr(scalar_type(t), "kind", "") == "i" for t in types
    ):
        return MIXED
    return type_


def unify(first: Type, second: Type) -> Type | None:
    """The type of a variable that is `first` on one path and `second` on another."""
    if first == second:
        return first
    if NOTHING in (first, second):
        return second if first == NOTHING else first
    if isinstance(first, Array) and isinstance(second, Array) and first.key[:3] == second.key[:3]:  # type: ignore[index]
        origins, align = first.origins | second.origins, min(first.align, second.align)
        lengths, packed = (
            tuple(map(extents.joined, first.extents, second.extents)),
            first.packed and second.packed,
        )
        return Array(
            first.element, first.ndim, AddressSpace(first.addrspace), origins, align, lengths, packed
        )
    if Value(first).is_array and Value(second).is_array:
        return _either(first, second)
    if scalar_type(first) and scalar_type(second):
        # A number of a class with its own operators would lose them.
        is_plain = not any(map(has_own_operators, (first, second)))
        return shared_type([first, second]) if is_plain else None
    if isinstance(first, Compound) and isinstance(second, Compound):
        if first.kind == second.kind == "object" and first.detail.cls is second.detail.cls:
            first, second = _with_attributes_of(first, second), _with_attributes_of(second, first)
        parts = tuple(map(unify, first.parts, second.parts))
        if first.is_like(second) and not any(part is None for part in parts):
            return Compound(first.kind, parts, first.detail)
    return None


def _with_attributes_of(own: Compound, other: Compound) -> Compound:
    """An argument lacks those that the kernel never reads, so an object that meets one needs none of them."""
    names = own.detail.names
    kept = tuple(name for name in names if name in other.detail.names or not other.detail.is_argument)
    detail = own.detail._replace(names=kept, is_argument=own.detail.is_argument or other.detail.is_argument)
    return Compound("object", tuple(own.parts[names.index(name)] for name in kept), detail)


def _either(first: Type, second: Type) -> Type | None:
    """A view on one path and a small array on another, as in `x = p[i]` and later `x = x + dx`.

    No pointer can reach both kinds of memory quickly, so it is a flag, the view and the small array.
    """
    halves: list[Type] = [NOTHING, NOTHING]
    for type_ in first, second:
        if isinstance(type_, Compound) and type_.kind != "either":
            return None
        given = (
            type_.parts[1:]
            if isinstance(type_, Compound)
            else [type_, NOTHING][:: -1 if _is_private(type_) else 1]
        )
        for n, half in enumerate(given):
            if NOTHING not in (half, halves[n]) and half.addrspace != halves[n].addrspace:
                return None
            if NOTHING not in (half, halves[n]) and not _are_alike(half, halves[n]):
                return None
            halves[n] = unify(halves[n], half)
    view, own = halves
    if NOTHING in halves or not _are_alike(view, own) or not all(type(e) is int for e in own.extents):
        return None
    return None if own.element.names else Compound("either", (BOOL, view, own))


def _are_alike(first: Type, second: Type) -> bool:
    return bool(first.element == second.element and first.ndim == second.ndim)


def _is_private(array: Array) -> bool:
    return array.addrspace == AddressSpace.PRIVATE


def has_own_operators(type_: Type) -> bool:
    if not isinstance(type_, Constant) or is_value(type_.value):
        return False
    objects = compilation().objects
    return bool(objects.read(classes.has_own_operators, objects.class_of(type_.value)))


def require_numbers(what: str, values: Sequence[Value], kinds: str = "biufc") -> None:
    for value in values:
        scalar = scalar_type(value.type)
        if scalar is None or scalar.kind not in kinds:
            wanted = "numbers" if "c" in kinds else "real numbers" if "f" in kinds else "integers"
            given = " and ".join(v.describe() for v in values)
            advice = ""
            if value.is_array:
                advice = "Index the array, or reduce it, as with a.sum() or a.any()."
            elif wanted == "integers" and scalar is not None:
                advice = (
                    "For a power, write **." if "^" in what else "Convert with int(x), or divide with //."
                )
            raise Refusal(f"{what} needs {wanted}, got {given}", advice)


def promote(what: str, *values: Value, kinds: str = "biufc") -> list[Value]:
    require_numbers(what, values, kinds)
    type_ = common_type([value.type for value in values])
    return [convert(value, type_) for value in values]


def number(value: Value, what: str, kinds: str = "biufc") -> Value:
    return promote(what, value, kinds=kinds)[0]


def exceeds_int(value: Value) -> bool:
    """Whether it is an integer that an int64 may not hold."""
    type_ = scalar_type(value.type)
    return type_ is not None and (type_.wide or type_.dtype == "u8")


def python_int(value: Value | int, what: str = "this") -> Value:
    value = wrap(value)
    return convert(value, WIDE) if exceeds_int(value) else as_int(value, what)


def as_int(value: Value | int, what: str = "this") -> Value:
    value = wrap(value)
    require_numbers(what, [value], "biu")
    return convert(value, INT)


def _packed(type_: Scalar, first: Value, second: Value) -> Value:
    pair = builder().insert_value(ir.ArrayType(first.ir.type, 2)(None), first.ir, 0)
    return Value(type_, builder().insert_value(pair, second.ir, 1))


def _unpacked(pair: Value, first: Scalar, second: Scalar) -> tuple[Value, Value]:
    low, high = (builder().extract_value(pair.ir, n) for n in range(2))
    return Value(first, low), Value(second, high)


def words(value: Value) -> tuple[Value, Value]:
    """An integer's low 64 bits as a uint64, and its high ones as an int."""
    return _unpacked(convert(value, WIDE), Scalar("u8"), INT)


def make_wide(low: Value, high: Value, type_: Scalar = WIDE) -> Value:
    return _packed(type_, as_int(low), as_int(high))


def _to_wide(value: Value, to: Scalar) -> Value:
    if value.type.wide:
        return Value(to, value.ir)
    low = convert(value, INT)
    high = wrap(0) if value.type.kind in "bu" else Value(INT, builder().ashr(low.ir, I64(63)))
    return make_wide(low, high, to)


def _from_wide(value: Value, to: Scalar) -> Value:
    if to.kind != "f":
        return convert(words(value)[0], to)
    one = _constant(1, Scalar(to.dtype if to.bits > 16 else "f4"))
    return convert(compilation().call(routines.wide_to_float, [Value(WIDE, value.ir), one]), to)


def _constant(value: Any, to: Scalar) -> Value:
    if isinstance(value, int) and to.kind != "b":
        bits = 1023 if to.kind in "fc" else 127 if to.wide else 64
        if not -(2 ** (63 if bits == 64 else bits)) <= value < 2**bits:
            raise Refusal(f"an integer of {value.bit_length()} bits is too large here", _TOO_LARGE * to.wide)
    if to.wide:
        return make_wide(wrap(int(value) % 2**64), wrap(int(value) >> 64), to)
    if to.kind == "c":
        part = Scalar(f"f{to.bits // 16}")
        pair = make_complex(_constant(value.real, part), _constant(value.imag, part))
        return Value(to, pair.ir)
    if to.kind == "f":
        with np.errstate(all="ignore"):
            bits = to.dtype.type(value).view(f"u{to.bits // 8}")
        # As bits, because LLVM's reader is particular about how a float or half is spelled.
        return Value(to, ir.IntType(to.bits)(int(bits)).bitcast(register_type(to.dtype)))
    if to.kind == "b":
        return Value(to, BIT(int(bool(value))))
    if not isinstance(value, int) and not np.isfinite(value):
        raise Refusal(f"cannot convert {value} to an integer")
    half = 2 ** (to.bits - 1)
    return Value(to, ir.IntType(to.bits)((int(value) + half) % (2 * half) - half))


def convert(value: Value | complex, to: Type) -> Value:
    """Cast as NumPy's `astype` does. `to` is a number type or the result of `unify`."""
    value = wrap(value)
    source, emit = value.type, builder()
    if source == to:
        return value
    if source == NOTHING:
        return RULES[NOTHING](to)
    if isinstance(to, Array):
        return Value(to, value.ir)
    if isinstance(source, Array) and isinstance(to, Compound):  # an "either"
        halves = [Value(NOTHING), value] if _is_private(source) else [value, Value(NOTHING)]
        value = bundle("either", [not _is_private(source), *halves])
    if isinstance(to, Compound):
        parts = (
            [value.part(source.detail.names.index(n)) for n in to.detail.names]
            if to.kind == "object"
            else value.parts
        )
        return bundle(to.kind, list(map(convert, parts, to.parts)), to.detail)
    if not isinstance(source, Scalar):
        require_numbers(f"a conversion to {to}", [value])
    if common_type([source]).kind == "c" and to.kind not in "cb":
        raise Refusal(f"cannot convert a complex number to {to}", "Take z.real, z.imag or abs(z).")
    if value.is_constant:
        return _constant(classes.plain_number(source.value), to)
    if isinstance(source, Array):
        return convert(RULES[np.ndarray.item](value), to)
    if to.wide:
        return _to_wide(value, to)
    if source.wide and to.kind in "iuf":
        return _from_wide(value, to)
    if source.dtype == to.dtype:
        return Value(to, value.ir)
    if to.kind == "b":
        return Value(to, value.differs(0).ir)
    if to.kind == "c":
        part = Scalar(f"f{to.bits // 16}")
        return Value(to, make_complex(*(convert(p, part) for p in complex_parts(value))).ir)
    target = register_type(to.dtype)
    if source.kind == "f" and to.kind == "f":
        return Value(to, (emit.fpext if to.bits > source.bits else emit.fptrunc)(value.ir, target))
    if to.kind == "f":
        if source.kind == "b":
            return choose(value, _constant(1, to), _constant(0, to))
        return Value(to, (emit.sitofp if source.kind == "i" else emit.uitofp)(value.ir, target))
    if source.kind == "f":
        return _float_to_integer(value, to)
    if to.bits < source.bits:
        return Value(to, emit.trunc(value.ir, target))
    return Value(to, (emit.sext if source.kind == "i" else emit.zext)(value.ir, target))


def _float_to_integer(value: Value, to: Scalar) -> Value:
    emit = builder()
    if to.dtype.char == "L":
        signed = Value(to, emit.fptosi(value.ir, I64))
        return choose(value < 0, signed, Value(to, emit.fptoui(value.ir, I64)))
    # Through a wider signed integer, so that a negative value wraps as it does in NumPy.
    through = Scalar("i4" if to.bits < 32 or to.dtype.char == "i" else "i8")
    return convert(Value(through, emit.fptosi(value.ir, ir.IntType(through.bits))), to)


def reinterpret(value: Value, dtype: Any) -> Value:
    to = Scalar(dtype)
    return Value(to, builder().bitcast(value.ir, register_type(to.dtype)))


def make_complex(real: Value, imag: Any) -> Value:
    real, imag = promote("complex()", real, wrap(imag), kinds="biuf")
    if real.type.bits < 32 or real.type.kind != "f":
        part = real_type() if real.type.kind != "f" else Scalar("f4")
        real, imag = convert(real, part), convert(imag, part)
    return _packed(Scalar(f"c{real.type.bits // 4}", real.type.python), real, imag)


def complex_parts(value: Value) -> tuple[Value, Value]:
    value = number(value, "this")
    if value.type.kind != "c":
        return value, _constant(0, value.type)
    part = Scalar(f"f{value.type.bits // 16}", value.type.python)
    return _unpacked(value, part, part)


def _select(condition: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
    """Member by member: the SPIR-V back end cannot select between aggregates."""
    emit = builder()
    if not isinstance(yes.type, ir.Aggregate):
        return emit.select(condition, yes, no)
    whole = yes.type(None)
    for n in range(len(yes.type.elements)):
        chosen = _select(condition, emit.extract_value(yes, n), emit.extract_value(no, n))
        whole = emit.insert_value(whole, chosen, n)
    return whole


def choose(condition: Value, yes: Any, no: Any) -> Value:
    """`yes if condition else no`, with both already computed."""
    if type(yes) is float and isinstance(no, Value):
        yes = no.dtype.type(yes)
    if type(no) is float and isinstance(yes, Value):
        no = yes.dtype.type(no)
    yes, no = wrap(yes), wrap(no)
    if condition.is_constant:
        return yes if condition.type.value else no
    type_ = unify(yes.type, no.type)
    if type_ is None:
        raise Refusal(
            f"cannot pick between {yes.describe()} and {no.describe()} while the kernel runs",
            "Make them the same kind of value, or pick with a constant.",
        )
    if isinstance(type_, Compound):
        if type_.kind in ("either", "object") or NOTHING in (yes.type, no.type):
            yes, no = convert(yes, type_), convert(no, type_)
        parts = [choose(condition, *pair) for pair in zip(yes.parts, no.parts, strict=True)]
        return bundle(type_.kind, parts, type_.detail)
    if isinstance(type_, Constant):
        return yes
    return Value(type_, _select(condition.ir, convert(yes, type_).ir, convert(no, type_).ir))


def bounded(value: ir.Value, low: int, high: int) -> Value:
    """An int that LLVM may take to lie in [low, high)."""
    emit = builder()
    emit.assume(emit.icmp_unsigned("<", value, I64(high)))
    if low:
        emit.assume(emit.icmp_unsigned(">=", value, I64(low)))
    return Value(INT, value)
