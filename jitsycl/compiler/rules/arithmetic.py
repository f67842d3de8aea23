"""Python's operators on numbers, with NumPy's results."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from jitsycl.abi.classes import COMPARISONS
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import BOOL, I64, INT, WIDE, Scalar
from jitsycl.compiler.core.values import (
    MAX_TUPLE,
    RULES,
    Value,
    apply,
    builder,
    bundle,
    compilation,
    frame,
    is_plain,
    rule,
    wrap,
)
from jitsycl.compiler.library import routines
from jitsycl.compiler.rules import complexes, conversion, messages, tuples, wide_integers
from jitsycl.compiler.rules.conversion import choose, common_type, complex_parts, convert, promote
from jitsycl.compiler.rules.floats import allows, device_math, float_flags

_UNROLLED_POWER = 16


def _operands(symbol: str, *values: Value, kinds: str = "biufc", bools: str | None = "i1") -> list[Value]:
    """Promoted operands. Python's bools count as ints, and NumPy's become `bools`."""
    promoted = promote(f"`{symbol}`", *values, kinds=kinds)
    type_ = promoted[0].type
    if type_.kind != "b":
        return promoted
    if not type_.python and bools is None:
        raise Refusal(f"NumPy has no `{symbol}` for bools", "Use ^ or `not`, or convert with int(x).")
    return [convert(value, INT if type_.python else Scalar(bools)) for value in promoted]


def _instruction(name: str, a: Value, b: Value) -> Value:
    flags = float_flags() if a.type.kind == "f" else ()
    return Value(a.type, getattr(builder(), name)(a.ir, b.ir, flags=flags))


def _in_single_precision(operation: Callable[..., Value]) -> Callable[..., Value]:
    """NumPy computes on float16 in float32, and rounds the result."""

    @functools.wraps(operation)
    def widened(*values: Value) -> Value:
        if (
            all(conversion.scalar_type(v.type) for v in values)
            and common_type([v.type for v in values]).dtype == "f2"
        ):
            wide = [convert(v, Scalar("f4")) for v in promote("this", *values)]
            return convert(operation(*wide), Scalar("f2"))
        return operation(*values)

    return widened


@rule(operator.add, fold=True)
def add(a: Value, b: Value) -> Value:
    if tuples.are_alike(a, b):
        return bundle("tuple", [*a.parts, *b.parts], list if a.type.detail is list else None)
    if messages.is_text(a) and messages.is_text(b):
        return messages.join([a, b])
    a, b = _operands("+", a, b, bools="?")
    if a.type.kind == "c":
        return conversion.make_complex(*map(add, complex_parts(a), complex_parts(b)))
    return _instruction({"f": "fadd", "b": "or_"}.get(a.type.kind, "add"), a, b)


@rule(operator.sub, fold=True)
def subtract(a: Value, b: Value) -> Value:
    a, b = _operands("-", a, b, bools=None)
    if a.type.kind == "c":
        return conversion.make_complex(*map(subtract, complex_parts(a), complex_parts(b)))
    return _instruction("fsub" if a.type.kind == "f" else "sub", a, b)


@rule(operator.mul, fold=True)
def multiply(a: Value, b: Value) -> Value:
    if "tuple" in (a.kind, b.kind):
        items, count = (a, b) if a.kind == "tuple" else (b, a)
        conversion.require_numbers("repeating a tuple", [count], "biu")
        times = min(count.constant("how often a tuple is repeated"), MAX_TUPLE + 1)
        return bundle("tuple", items.parts * times, list if items.type.detail is list else None)
    a, b = _operands("*", a, b, bools="?")
    if a.type.kind == "c":
        return complexes.multiply(a, b)
    return _instruction({"f": "fmul", "b": "and_"}.get(a.type.kind, "mul"), a, b)


@rule(operator.truediv, fold=True)
@_in_single_precision
def divide(a: Value, b: Value) -> Value:
    conversion.require_numbers("`/`", [a, b])
    type_ = common_type([a.type, b.type])
    if type_.kind in "biu":
        type_ = Scalar(conversion.real_type().dtype, type_.python)
    a, b = convert(a, type_), convert(b, type_)
    return complexes.divide(a, b) if type_.kind == "c" else _instruction("fdiv", a, b)


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    # Dividing by 0, or the lowest integer by -1, would trap.
    by_zero = b.equals(0)
    if a.type.kind == "u":
        safe = choose(by_zero, 1, b)
        return choose(by_zero, 0, _instruction("udiv", a, safe)), _instruction("urem", a, safe)
    by_minus_one = b.equals(-1)
    safe = choose(by_zero | by_minus_one, 1, b)
    quotient, rest = _instruction("sdiv", a, safe), _instruction("srem", a, safe)
    rounded_up = choose(b < 0, rest > 0, rest < 0)
    quotient = choose(by_minus_one, -a, choose(rounded_up, quotient - 1, quotient))
    return choose(by_zero, 0, quotient), choose(rounded_up, rest + b, rest)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    rest = device_math("fmod", a, b)
    quotient = (a - rest) / b
    rounded_up = rest.differs(0) & (b < 0).differs(rest < 0)
    quotient = choose(rounded_up, quotient - 1, quotient)
    rest = choose(rest.equals(0), device_math("copysign", rest, b), choose(rounded_up, rest + b, rest))
    whole = device_math("floor", quotient)
    whole = choose(quotient - whole > 0.5, whole + 1, whole)
    whole = choose(quotient.equals(0), device_math("copysign", quotient, a / b), whole)
    return choose(b.equals(0), a / b, whole), rest


def _divmod(symbol: str, a: Value, b: Value) -> tuple[Value, Value]:
    known = b.type.value if b.is_constant else 0
    a, b = _operands(symbol, a, b, kinds="biuf")
    if a.type.kind == "i" and known > 0:
        # Flipping a negative dividend's bits turns flooring into an unsigned division.
        sign = _instruction("ashr", a, convert(a.type.bits - 1, a.type))
        quotient = _instruction("xor", _instruction("udiv", _instruction("xor", a, sign), b), sign)
        rest = _instruction("urem", _instruction("xor", a, sign), b)
        return quotient, choose(a < 0, b - 1 - rest, rest)
    return _float_divmod(a, b) if a.type.kind == "f" else _integer_divmod(a, b)


@rule(operator.floordiv, fold=True)
@_in_single_precision
def floor_divide(a: Value, b: Value) -> Value:
    return _divmod("//", a, b)[0]


@rule(operator.mod, fold=True)
@_in_single_precision
def modulo(a: Value, b: Value) -> Value:
    if messages.is_text(a):
        raise Refusal("kernels cannot format with %", "Use an f-string.")
    return _divmod("%", a, b)[1]


@rule(divmod, fold=True)
def _both(a: Value, b: Value) -> tuple[Value, Value]:
    return a // b, a % b


def _repeated_product(base: Value, count: int) -> Value:
    if count < 2:
        return base if count else convert(1, base.type)
    half = _repeated_product(base, count // 2)
    return half * half * base if count % 2 else half * half


def _constant_power(base: Value, exponent: float) -> Value | None:
    """Small whole and half powers, at a fraction of the cost of `pow`."""
    size = abs(exponent)
    if not size <= _UNROLLED_POWER or size % 0.5:
        return None
    if size % 1 == 0:
        product = _repeated_product(base, int(size))
        return 1 / product if exponent < 0 else product
    if base.type.kind == "c" or size > 3:
        return None
    if not allows("ninf", "nsz"):  # pow takes -0 as 0 and -inf as inf, and sqrt does not
        base = choose(base.equals(-math.inf), math.inf, base + 0.0)
    if exponent < 0:
        return _repeated_product(device_math("rsqrt", base), int(2 * size))
    root = device_math("sqrt", base)
    return root if size < 1 else root * _repeated_product(base, int(size))


def _integer_power(base: Value, exponent: Value, known: Any) -> Value:
    problem = "integers cannot be raised to a negative integer power"
    if known is not None and known >= 0:
        return _repeated_product(base, int(known))
    if known is not None and base.type.python:
        return power(convert(base, conversion.real_type()), wrap(known))
    messages.fail_if(exponent < 0, ValueError, f"{problem}: convert the base with float()")
    return compilation().call(routines.integer_power, [convert(1, base.type), base, exponent])


@rule(operator.pow, fold=True)
def power(a: Value, b: Value) -> Value:
    base, exponent = _operands("**", a, b)
    type_ = base.type
    known = b.type.value if b.is_constant and not np.iscomplexobj(b.type.value) else None
    if type_.kind in "iu":
        return _integer_power(base, exponent, known)
    if type_.dtype == "f2":
        base, exponent = convert(base, Scalar("f4")), convert(exponent, Scalar("f4"))
    result = None if known is None else _constant_power(base, float(known))
    if result is None:
        result = complexes.power(base, exponent) if type_.kind == "c" else device_math("pow", base, exponent)
        if type_.kind == "f" and common_type([b.type]).kind in "iu":  # rounding may have made it even
            result = choose((b & 1).differs(0), device_math("copysign", result, base), result)
    return convert(result, type_)


@rule(pow, fold=True)
def _pow(base: Value, exp: Value, mod: Value | None = None) -> Value:
    if mod is None:
        return apply(operator.pow, base, exp)
    conversion.require_numbers("pow() with a modulus", [base, exp, mod], "biu")
    if any(conversion.exceeds_int(value) for value in (base, exp, mod)):
        return compilation().call(routines.wide_modular_power, [convert(v, WIDE) for v in (base, exp, mod)])
    return compilation().call(routines.modular_power, [convert(v, INT) for v in (base, exp, mod)])


def _bitwise(name: str, symbol: str, a: Value, b: Value) -> Value:
    a, b = promote(f"`{symbol}`", a, b, kinds="biu")
    return _instruction(name, a, b)


rule(operator.and_, fold=True)(functools.partial(_bitwise, "and_", "&"))
rule(operator.or_, fold=True)(functools.partial(_bitwise, "or_", "|"))
rule(operator.xor, fold=True)(functools.partial(_bitwise, "xor", "^"))


def _shift(symbol: str, a: Value, count: Value) -> Value:
    a, count = _operands(symbol, a, count, kinds="biu")
    top = a.type.bits - 1
    too_far = Value(BOOL, builder().icmp_unsigned(">", count.ir, count.ir.type(top)))
    if symbol == ">>" and a.type.kind == "i":
        return _instruction("ashr", a, choose(too_far, top, count))
    return choose(too_far, 0, _instruction("shl" if symbol == "<<" else "lshr", a, count & top))


rule(operator.lshift, fold=True)(functools.partial(_shift, "<<"))
rule(operator.rshift, fold=True)(functools.partial(_shift, ">>"))


@rule(operator.neg, fold=True)
def negate(a: Value) -> Value:
    (a,) = _operands("-", a, bools=None)
    if a.type.kind == "c":
        return conversion.make_complex(*map(negate, complex_parts(a)))
    return Value(a.type, builder().fneg(a.ir) if a.type.kind == "f" else builder().neg(a.ir))


@rule(operator.pos, fold=True)
def _positive(a: Value) -> Value:
    return _operands("+", a, bools=None)[0]


@rule(operator.invert, fold=True)
def _invert(a: Value) -> Value:
    (a,) = _operands("~", a, kinds="biu", bools="?")
    return Value(a.type, builder().not_(a.ir))


@rule(abs, operator.abs, fold=True)
def absolute(a: Value) -> Value:
    (a,) = _operands("abs()", a, bools="?")
    if a.type.kind == "c":
        return device_math("hypot", *complex_parts(a))
    if a.type.kind == "f":
        return device_math("fabs", a)
    return choose(a < 0, -a, a) if a.type.kind == "i" else a


@rule(bool, operator.truth, fold=True)
def truth(a: Value | None = None) -> Value:
    if a is None or a.kind == "tuple":
        return wrap(a is not None and bool(a.type.parts))
    if a.kind == "object":
        return wrap(True)
    if is_plain(a) or (
        a.is_constant and compilation().objects.overridden(a).isdisjoint(("__bool__", "__len__"))
    ):
        return wrap(bool(a.type.value))
    return convert(conversion.number(a, "a condition"), BOOL)


@rule(operator.not_, fold=True)
def _not(a: Value) -> Value:
    known = truth(a)
    return wrap(not known.type.value) if known.is_constant else Value(BOOL, builder().not_(known.ir))


def _compare_exactly(symbol: str, a: Value, b: Value) -> ir.Value:
    """Integers, of which one may be negative while the other is a uint64."""
    x, y = promote(f"`{symbol}`", a, b)
    if x.type.kind == "i":
        return builder().icmp_signed(symbol, x.ir, y.ir)
    result = builder().icmp_unsigned(symbol, x.ir, y.ir)
    for side, if_negative in ((a, symbol in ("<", "<=", "!=")), (b, symbol in (">", ">=", "!="))):
        if common_type([side.type]).kind == "i":
            negative = builder().icmp_signed("<", convert(side, INT).ir, I64(0))
            result = builder().select(negative, result.type(int(if_negative)), result)
    return result


def compare(function: Any, symbol: str, a: Value, b: Value) -> Value:
    if tuples.are_alike(a, b):
        return tuples.compare(function, a.parts, b.parts)
    if symbol in ("==", "!=") and "text" not in (a.kind, b.kind):
        if is_plain(a) and is_plain(b) and not a.kind == b.kind == "number":
            return wrap(function(a.type.value, b.type.value))
        if a.kind == b.kind == "tuple" or any(v.is_constant and v.kind != "number" for v in (a, b)):
            return wrap(symbol == "!=")
    x, y = promote(f"`{symbol}`", a, b, kinds="biufc" if symbol in ("==", "!=") else "biuf")
    result_type = Scalar("?", x.type.python)
    if x.type.kind == "c":
        real, imag = (apply(function, p, q) for p, q in zip(complex_parts(x), complex_parts(y), strict=True))
        return real & imag if symbol == "==" else real | imag
    if x.type.kind == "f":
        comparison = builder().fcmp_unordered if symbol == "!=" else builder().fcmp_ordered
        return Value(result_type, comparison(symbol, x.ir, y.ir))
    return Value(result_type, _compare_exactly(symbol, a, b))


for _function, _symbol in zip(COMPARISONS, "< <= > >= == !=".split(), strict=True):
    rule(_function, fold=True)(functools.partial(compare, _function, _symbol))


for _function in wide_integers.OPERATORS:
    RULES[_function] = wide_integers.extended(_function, RULES[_function])


@rule(operator.is_, fold=True)
def _is(a: Value, b: Value) -> Value:
    goes_first = a.is_constant and (a.kind != "number" or isinstance(a.type.value, bool))
    known, other = (a, b) if goes_first else (b, a)
    if known.is_constant and isinstance(known.type.value, bool):
        return other.equals(known) if other.type == BOOL else wrap(False)
    if known.is_constant and known.kind != "number":
        return wrap(other.is_constant and other.type.value is known.type.value)
    code = frame().code
    if "object" in (a.kind, b.kind) and code and (code.co_name, code.co_filename) == ("__eq__", "<string>"):
        return wrap(False)  # a dataclass's short cut, from Python 3.13
    raise Refusal("in a kernel, `is` only compares with None, True, False or a function", "Use ==.")


@rule(operator.is_not, fold=True)
def _is_not(a: Value, b: Value) -> Value:
    return ~_is(a, b)
