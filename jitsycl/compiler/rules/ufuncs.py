"""NumPy's functions on scalars. dpnp's are mapped to these."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import Value, apply, builder, compilation, is_plain, rule, wrap
from jitsycl.compiler.library import routines
from jitsycl.compiler.rules import complexes, conversion, floats, math_modules, sequences
from jitsycl.compiler.rules.conversion import choose, complex_parts, convert, number, promote, reinterpret
from jitsycl.compiler.rules.floats import as_floats, device_math


def _as_numpy(result: Any) -> Any:
    if isinstance(result, tuple) or result.kind == "tuple":
        return tuple(map(_as_numpy, wrap(result).parts))
    result = number(result, "this")
    return result if result.type.wide else convert(result, Scalar(result.dtype))


def _define(names: str, implementation: Callable[..., Any]) -> None:
    for name in names.split():
        ufunc = getattr(np, name)

        def emit(*values: Value, name: str = name, count: int = ufunc.nin) -> Any:
            if len(values) != count:
                raise sequences.wrong_count(f"np.{name}()", count, len(values))
            conversion.require_numbers(f"np.{name}()", values)
            return _as_numpy(implementation(*(v if is_plain(v) else _as_numpy(v) for v in values)))

        rule(ufunc)(emit)


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*as_floats("this function", *values))


def _elementary(name: str, *values: Value) -> Value:
    args = as_floats(f"np.{name}()", *values, kinds="biufc" if name in complexes.FUNCTIONS else "biuf")
    return complexes.FUNCTIONS[name](*args) if args[0].type.kind == "c" else device_math(name, *args)


for _name in (
    "acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh exp exp2 expm1 fabs hypot log "
    "log10 log1p log2 rint sin sinh sqrt tan tanh"
).split():
    _define(_name, functools.partial(_elementary, _name))

for _names, _function in {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "divmod": divmod,
    "power": operator.pow,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "invert": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_not": operator.not_,
}.items():
    _define(_names, functools.partial(apply, _function))


def _rounding(name: str, x: Value) -> Value:
    x = number(x, f"np.{name}()", "biuf")
    return device_math(name, x) if x.type.kind == "f" else x


def _extreme(wins: Any, nan_wins: bool, a: Value, b: Value) -> Value:
    a, b = promote("a minimum or maximum", a, b, kinds="biuf")
    return choose(apply(wins, a, b) | floats.is_nan(a if nan_wins else b), a, b)


def _sign(x: Value) -> Value:
    x = number(x, "np.sign()", "iufc")
    if x.type.kind == "c":
        return choose(x.equals(0), x, conversion.make_complex(*(part / abs(x) for part in complex_parts(x))))
    one = convert(1, x.type)
    return choose(x > 0, one, choose(x < 0, -one, choose(x.equals(0), 0, x)))


def _fmod(a: Value, b: Value) -> Value:
    a, b = promote("np.fmod()", a, b, kinds="iuf")
    if a.type.kind == "f":
        return device_math("fmod", a, b)
    rest = a % b
    return choose(rest.differs(0) & (rest < 0).differs(a < 0), rest - b, rest)


def _reciprocal(x: Value) -> Value:
    x = number(x, "np.reciprocal()")
    return 1 / x if x.type.kind in "fc" else choose(abs(x).equals(1), x, 0)


def _log_add_exp(exponential: str, factor: float, a: Value, b: Value) -> Value:
    larger = choose(a > b, a, b)
    gap = choose(a.equals(b), 0.0, -abs(a - b))
    return larger + device_math("log1p", device_math(exponential, gap)) * factor


def _next_after(a: Value, b: Value) -> Value:
    if a.type.bits > 16:
        return device_math("nextafter", a, b)
    bits = reinterpret(a, "u2")  # the device's function would step by a float32's spacing
    stepped = choose((a < b).equals(a > 0), bits + 1, bits - 1)
    stepped = choose(a.equals(0), reinterpret(b, "u2") & 0x8000 | 1, stepped)
    return choose(
        floats.is_nan(a) | floats.is_nan(b), a + b, choose(a.equals(b), a, reinterpret(stepped, "f2"))
    )


def _spacing(x: Value) -> Value:
    # NumPy steps away from zero, except that a float16 steps upwards.
    away = choose((x < 0) & (x.type.bits > 16), -math.inf, convert(math.inf, x.type))
    return choose(floats.is_finite(x), _next_after(x, away) - x, math.nan)


def _with_integer_helper(helper: Any, a: Value, b: Value) -> Value:
    a, b = promote(f"np.{helper.__name__}()", a, b, kinds="iu")
    return convert(compilation().call(helper, [a, b]), a.type)


def count_bits(x: Value) -> Value:
    if number(x, "a bit count", "iu").type.wide:
        return operator.add(*map(count_bits, conversion.words(abs(x))))
    x = convert(abs(number(x, "a bit count", "iu")), Scalar(f"u{number(x, 'this').dtype.itemsize}"))
    return convert(Value(x.type, builder().ctpop(x.ir)), Scalar("u1"))


def _either_part(test: Callable[[Value], Value], combine: Any, x: Value) -> Value:
    (x,) = as_floats("this function", x, kinds="biufc")
    return combine(*map(test, complex_parts(x)))


def conjugate(x: Value) -> Value:
    x = number(x, "conjugate()")
    return complexes.conjugate(x) if x.type.kind == "c" else x


def _float_power(a: Value, b: Value) -> Value:
    return apply(operator.pow, *math_modules.python_floats("np.float_power()", a, b, kinds="biufc"))


for _name in ("floor", "ceil", "trunc"):
    _define(_name, functools.partial(_rounding, _name))
_define("minimum", functools.partial(_extreme, operator.le, True))
_define("maximum", functools.partial(_extreme, operator.ge, True))
_define("fmin", functools.partial(_extreme, operator.le, False))
_define("fmax", functools.partial(_extreme, operator.ge, False))
_define("logical_and", lambda a, b: apply(bool, a) & apply(bool, b))
_define("logical_or", lambda a, b: apply(bool, a) | apply(bool, b))
_define("logical_xor", lambda a, b: apply(bool, a) ^ apply(bool, b))
_define("isnan", functools.partial(_either_part, floats.is_nan, operator.or_))
_define("isinf", functools.partial(_either_part, floats.is_infinite, operator.or_))
_define("isfinite", functools.partial(_either_part, floats.is_finite, operator.and_))
_define("signbit", _on_floats(lambda x: reinterpret(x, f"i{x.dtype.itemsize}") < 0))
_define("degrees rad2deg", _on_floats(lambda x: x * (180 / math.pi)))
_define("radians deg2rad", _on_floats(lambda x: x * (math.pi / 180)))
_define("heaviside", _on_floats(lambda x, at_zero: choose(x.equals(0), at_zero, choose(x < 0, 0, _sign(x)))))
_define("logaddexp", _on_floats(functools.partial(_log_add_exp, "exp", 1.0)))
_define("logaddexp2", _on_floats(functools.partial(_log_add_exp, "exp2", 1 / math.log(2))))
_define("nextafter", _on_floats(_next_after))
_define("spacing", _on_floats(_spacing))
_define("frexp", _on_floats(math_modules.split_exponent))
_define("modf", _on_floats(math_modules.split_fraction))
_define("ldexp", lambda x, i: math_modules.ldexp(as_floats("np.ldexp()", x)[0], i))
_define("gcd", functools.partial(_with_integer_helper, routines.gcd))
_define("lcm", functools.partial(_with_integer_helper, routines.lcm))
_define("square", lambda x: x * x)
_define("sign", _sign)
_define("fmod", _fmod)
_define("reciprocal", _reciprocal)
_define("conjugate", conjugate)
_define("float_power", _float_power)
_define("bitwise_count", count_bits)


@rule(np.where)
def _where(condition: Value, x: Value, y: Value) -> Any:
    return _as_numpy(choose(apply(bool, condition), *promote("np.where()", x, y)))


@rule(np.clip)
def _clip(
    a: Value, a_min: Value | None = None, a_max: Value | None = None, *, min: Any = None, max: Any = None
) -> Value:
    for ufunc, limit in ((np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)):
        if limit is not None and not limit.is_none:
            a = apply(ufunc, a, limit)
    return a


@rule(np.round, np.around)
def round_to(a: Value, decimals: Value | None = None) -> Value:
    a = number(a, "round()", "biuf")
    digits = wrap(0) if decimals is None else decimals
    conversion.require_numbers("round()'s digits", [digits], "biu")
    if a.type.kind != "f":
        unit = 10 ** max(0, -digits.constant("the digits to which an integer is rounded"))
        quotient, twice_rest = a // unit, a % unit * 2
        goes_up = (twice_rest > unit) | twice_rest.equals(unit) & (quotient & 1).equals(1)
        return convert(choose(goes_up, quotient + 1, quotient) * unit, a.type) if unit > 1 else a
    unit_ = convert(apply(operator.pow, 10, abs(digits)), a.type)
    return choose(digits < 0, device_math("rint", a / unit_) * unit_, device_math("rint", a * unit_) / unit_)


rule(np.real)(lambda val: complex_parts(val)[0])
rule(np.imag)(lambda val: complex_parts(val)[1])
rule(np.angle)(lambda z: complexes.phase(as_floats("np.angle()", z, kinds="biufc")[0]))
