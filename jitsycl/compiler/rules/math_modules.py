"""`math` and `cmath`. They give Python floats, so they compute in at least the real type."""

from __future__ import annotations

import cmath
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jitsycl.compiler.core.types import INT, WIDE, Scalar
from jitsycl.compiler.core.values import Value, apply, compilation, rule, wrap
from jitsycl.compiler.library import routines
from jitsycl.compiler.rules import complexes, conversion, floats, sequences
from jitsycl.compiler.rules.conversion import as_int, choose, complex_parts, convert, number, real_type
from jitsycl.compiler.rules.floats import device_math
from jitsycl.lang import numerics

SAME_NAME = (
    "acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh erf erfc exp exp2 expm1 fabs fma "
    "fmod lgamma log10 log1p log2 nextafter remainder sin sinh sqrt tan tanh"
).split()


def python_floats(what: str, *values: Value, kinds: str = "biuf") -> list[Value]:
    conversion.require_numbers(what, values, kinds)
    dtype = conversion.common_type([real_type(), *(value.type for value in values)]).dtype
    return [convert(value, Scalar(dtype, python=True)) for value in values]


def python_complexes(what: str, *values: Value) -> list[Value]:
    promoted = python_floats(what, *values, kinds="biufc")
    type_ = Scalar(np.promote_types(promoted[0].dtype, "c8"), python=True)
    return [convert(value, type_) for value in promoted]


def _define(module: Any, name: str, implementation: Callable[..., Any], count: int = 1) -> None:
    prepare = python_complexes if module is cmath else python_floats

    def emit(*values: Value) -> Any:
        if len(values) != count:
            raise sequences.wrong_count(f"{module.__name__}.{name}()", count, len(values))
        return implementation(*prepare(f"{module.__name__}.{name}()", *values))

    if hasattr(module, name):  # some came with later Pythons
        rule(getattr(module, name), fold=True)(emit)
    if name == "fma":
        rule(numerics.fma, fold=True)(emit)


def split_exponent(x: Value) -> tuple[Value, Value]:
    ordinary = floats.is_finite(x) & x.differs(0)
    exponent = choose(ordinary, floats.binary_exponent(x) + 1, 0)
    return floats.scale(x, -exponent), exponent


def split_fraction(x: Value) -> tuple[Value, Value]:
    whole = device_math("trunc", x)
    return device_math("copysign", choose(floats.is_infinite(x), 0.0, x - whole), x), whole


def ldexp(x: Value, i: Value) -> Value:
    return floats.scale(x, apply(max, apply(min, as_int(i, "an exponent"), 5000), -5000))


def _ulp(x: Value) -> Value:
    size = abs(x)
    above = device_math("nextafter", size, math.inf)
    gap = choose(floats.is_infinite(above), size - device_math("nextafter", size, 0.0), above - size)
    return choose(floats.is_finite(x), gap, size)


for _name in SAME_NAME:
    _count = 3 if _name == "fma" else 2 if _name in "atan2 copysign fmod nextafter remainder".split() else 1
    _define(math, _name, functools.partial(device_math, _name), _count)
_define(math, "gamma", functools.partial(device_math, "tgamma"))
_define(math, "degrees", lambda x: x * (180 / math.pi))
_define(math, "radians", lambda x: x * (math.pi / 180))
_define(math, "isnan", floats.is_nan)
_define(math, "isinf", floats.is_infinite)
_define(math, "isfinite", floats.is_finite)
_define(math, "modf", split_fraction)
_define(math, "frexp", lambda x: (split_exponent(x)[0], as_int(split_exponent(x)[1])))
_define(math, "ulp", _ulp)

for _name, _function in complexes.FUNCTIONS.items():
    _define(cmath, _name, _function)
_define(cmath, "phase", complexes.phase)
_define(cmath, "polar", lambda z: (abs(z), complexes.phase(z)))
_define(cmath, "rect", lambda r, phi: complexes.rect(complex_parts(r)[0], complex_parts(phi)[0]), 2)
_define(cmath, "isnan", floats.is_nan)
_define(cmath, "isinf", lambda z: operator.or_(*map(floats.is_infinite, complex_parts(z))))
_define(cmath, "isfinite", lambda z: operator.and_(*map(floats.is_finite, complex_parts(z))))


@rule(math.log, fold=True)
def _log(x: Value, base: Value | None = None) -> Value:
    logs = [device_math("log", v) for v in python_floats("math.log()", *_given(x, base))]
    return functools.reduce(operator.truediv, logs)


@rule(cmath.log, fold=True)
def _complex_log(z: Value, base: Value | None = None) -> Value:
    logs = map(complexes.log, python_complexes("cmath.log()", *_given(z, base)))
    return functools.reduce(operator.truediv, logs)


def _given(*values: Value | None) -> list[Value]:
    return [value for value in values if value is not None]


@rule(math.pow, fold=True)
def _pow(x: Value, y: Value) -> Value:
    base, exponent = python_floats("math.pow()", x, y)
    return apply(operator.pow, base, wrap(float(y.type.value)) if y.is_constant else exponent)


@rule(math.ldexp, fold=True)
def _ldexp(x: Value, i: Value) -> Value:
    return ldexp(python_floats("math.ldexp()", x)[0], i)


@rule(math.hypot, fold=True)
def _hypot(*coordinates: Value) -> Value:
    first, *rest = python_floats("math.hypot()", *coordinates or [wrap(0)])
    return functools.reduce(functools.partial(device_math, "hypot"), rest, abs(first))


@rule(math.dist)
def _dist(p: Value, q: Value) -> Value:
    start, end = sequences.fixed_items(p), sequences.fixed_items(q)
    if len(start) != len(end):
        raise sequences.wrong_count("math.dist()'s second point", len(start), len(end))
    return _hypot(
        *(operator.sub(*python_floats("math.dist()", *pair)) for pair in zip(start, end, strict=True))
    )


def to_whole(name: str, x: Value) -> Value:
    x = number(x, f"{name}()", "biuf")
    if x.type.kind == "f":
        x = device_math(name, x)
    return convert(x, WIDE if conversion.exceeds_int(x) else INT)


for _name in ("floor", "ceil", "trunc"):
    rule(getattr(math, _name), fold=True)(functools.partial(to_whole, _name))


@rule(math.isclose, cmath.isclose, fold=True)
def _isclose(a: Value, b: Value, *, rel_tol: Value | None = None, abs_tol: Value | None = None) -> Value:
    a, b = python_floats("isclose()", a, b, kinds="biufc")
    gap = abs(a - b)
    allowed = apply(max, abs(a), abs(b)) * (1e-9 if rel_tol is None else rel_tol)
    return a.equals(b) | floats.is_finite(gap) & (
        (gap <= allowed) | (gap <= (0 if abs_tol is None else abs_tol))
    )


def _on_integers(helper: Any, *values: Value) -> Value:
    return compilation().call(
        helper, [conversion.python_int(value, f"math.{helper.__name__}()") for value in values]
    )


@rule(math.gcd, fold=True)
def _gcd(*integers: Value) -> Value:
    return functools.reduce(functools.partial(_on_integers, routines.gcd), integers, wrap(0))


@rule(math.lcm, fold=True)
def _lcm(*integers: Value) -> Value:
    return functools.reduce(functools.partial(_on_integers, routines.lcm), integers, wrap(1))


@rule(math.isqrt, fold=True)
def _isqrt(n: Value) -> Value:
    n = number(n, "math.isqrt()", "biu")
    if n.type.wide:
        return compilation().call(routines.isqrt, [n, convert(2**126, WIDE)])
    return as_int(compilation().call(routines.isqrt, [n, convert(2**62, Scalar("u8"))]))


@rule(math.factorial, fold=True)
def _factorial(n: Value) -> Value:
    return _on_integers(routines.perm, n, n)


@rule(math.perm, fold=True)
def _perm(n: Value, k: Value | None = None) -> Value:
    return _on_integers(routines.perm, n, n if k is None or k.is_none else k)


@rule(math.comb, fold=True)
def _comb(n: Value, k: Value) -> Value:
    return _on_integers(routines.comb, n, k)
