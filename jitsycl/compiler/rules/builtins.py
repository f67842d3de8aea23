"""Python's built-in functions, number types as functions, and the attributes of numbers."""

import functools
import math
import operator
from typing import Any

import numpy as np

from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import INT, WIDE, Scalar
from jitsycl.compiler.core.values import Value, apply, attribute, compilation, frame, method, rule, wrap
from jitsycl.compiler.library import routines
from jitsycl.compiler.rules import calls, conversion, math_modules, ufuncs
from jitsycl.compiler.rules.conversion import as_int, choose, complex_parts, convert, number, python_int
from jitsycl.compiler.rules.floats import device_math, is_finite
from jitsycl.lang import dtypes


def cast(dtype: np.dtype, x: Value | None = None) -> Value:
    x = wrap(0) if x is None else x
    if x.is_constant and isinstance(x.type.value, str):
        x = apply(float, x)
    return convert(x, Scalar(dtype))


for _dtype in dtypes.NUMBERS:
    rule(_dtype.type)(functools.partial(cast, _dtype))
rule(np.longlong)(functools.partial(cast, np.dtype("i8")))
rule(np.ulonglong)(functools.partial(cast, np.dtype("u8")))


@rule(int, fold=True)
def _int(x: Value) -> Value:
    x = number(x, "int()", "biuf")
    if conversion.exceeds_int(x):
        return x if frame().numba else convert(x, WIDE)  # Numba's keeps a uint64
    return convert(x, INT)


rule(operator.index, fold=True)(python_int)


@rule(float, fold=True)
def _float(x: Value) -> Value:
    return math_modules.python_floats("float()", x)[0]


@rule(complex, fold=True)
def _complex(real: Value, imag: Value | None = None) -> Value:
    if imag is None:
        return math_modules.python_complexes("complex()", real)[0]
    return conversion.make_complex(*math_modules.python_floats("complex()", real, imag))


@rule(round, fold=True)
def _round(number: Value, ndigits: Value | None = None) -> Value:
    if ndigits is None or ndigits.is_none:
        return math_modules.to_whole("rint", number)
    type_ = conversion.scalar_type(number.type)
    if type_ is not None and type_.python and type_.kind == "f":
        return _round_exactly(convert(number, type_), as_int(ndigits, "round()'s digits"))
    return ufuncs.round_to(number, ndigits)


def _round_exactly(x: Value, digits: Value) -> Value:
    """Python rounds the float's exact value, where NumPy rounds its rounded product with a power of ten."""
    unit = compilation().call(routines.integer_power, [convert(1, x.type), convert(10, x.type), abs(digits)])
    is_coarse = digits < 0
    scaled = choose(is_coarse, x / unit, x * unit)
    error = choose(is_coarse, device_math("fma", -scaled, unit, x), device_math("fma", x, unit, -scaled))
    nearest = device_math("rint", scaled)
    seems_tied = abs(scaled - nearest).equals(0.5) & error.differs(0)
    whole = choose(seems_tied, scaled + device_math("copysign", 0.5, error), nearest)
    rounded = choose(whole.equals(0), whole, choose(is_coarse, whole * unit, whole / unit))
    has_fraction = abs(scaled) < 2.0 ** (np.finfo(x.dtype).nmant + 1)
    return choose(has_fraction, device_math("copysign", rounded, x), x)


def _extreme(function: Any, beats: Any, *values: Value, key: Value | None = None) -> Value:
    if len(values) == 1 and values[0].kind != "tuple":
        return compilation().call(routines.extreme, [values[0], wrap(beats), wrap(key)])
    candidates = list(values) if len(values) != 1 else values[0].parts
    if not candidates:
        raise Refusal(f"{function.__name__}() needs at least one value")
    scores = candidates if key is None else [calls.call(key, [value], {}) for value in candidates]
    best, best_score = candidates[0], scores[0]
    for candidate, score in zip(candidates[1:], scores[1:], strict=True):
        better = apply(beats, score, best_score)
        best, best_score = choose(better, candidate, best), choose(better, score, best_score)
    return best


rule(min, fold=True)(functools.partial(_extreme, min, operator.lt))
rule(max, fold=True)(functools.partial(_extreme, max, operator.gt))


def _reduce(combine: Any, items: Value, start: Any) -> Value:
    if items.kind == "tuple":
        return functools.reduce(
            lambda *pair: calls.call(wrap(combine), list(pair), {}), items.parts, wrap(start)
        )
    return compilation().call(routines.reduce, [wrap(combine), items, wrap(start)])


rule(sum)(lambda iterable, start=0: _reduce(operator.add, iterable, start))
rule(math.prod)(lambda iterable, *, start=1: _reduce(operator.mul, iterable, start))
rule(any)(lambda iterable: _reduce(routines.either, iterable, False))
rule(all)(lambda iterable: _reduce(routines.both, iterable, True))
rule(math.fsum)(lambda seq: compilation().call(routines.fsum, [seq]))


@rule(np.dtype, fold=True)
def _dtype_of(spec: Value) -> np.dtype:
    return calls.constant_dtype(spec)


rule(np.finfo)(lambda dtype: np.finfo(calls.constant_dtype(dtype)))
rule(np.iinfo)(lambda int_type: np.iinfo(calls.constant_dtype(int_type)))

attribute("number", "real")(lambda x: complex_parts(x)[0])
attribute("number", "imag")(lambda x: complex_parts(x)[1])
attribute("number", "dtype")(lambda x: number(x, "dtype").dtype)
method("number", "conjugate", "conj")(ufuncs.conjugate)
method("number", "astype")(lambda x, dtype: cast(calls.constant_dtype(dtype), x))
method("number", "bit_count")(lambda x: as_int(ufuncs.count_bits(x)))
method("number", "bit_length")(
    lambda x: compilation().call(routines.bit_length, [convert(number(x, "bit_length()", "biu"), WIDE)])
)


@method("number", "is_integer")
def _is_integer(x: Value) -> Value:
    x = number(x, "is_integer()", "biuf")
    return is_finite(x) & device_math("floor", x).equals(x) if x.type.kind == "f" else wrap(True)


@method("number", "view")
def _view(x: Value, dtype: Value) -> Value:
    conversion.require_numbers("view()", [x], "iuf")
    x, to = convert(x, Scalar(number(x, "view()").dtype)), calls.constant_dtype(dtype)
    if to.kind not in "iuf" or to.itemsize != x.dtype.itemsize:
        raise Refusal(f"cannot view {x.dtype} as {to}", "Pick an integer or float type of the same size.")
    return conversion.reinterpret(x, to)


@rule(breakpoint)
def _breakpoint() -> None:
    if not compilation().traits.interpreted:
        raise Refusal(
            "a device cannot stop at breakpoint()", "Run with JITSYCL_DEVICE=sim to stop inside a kernel."
        )
