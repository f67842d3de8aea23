"""`math`, `cmath`, NumPy's functions and the builtins, on the simulator's numbers."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jitsycl.drivers.sim import numbers
from jitsycl.drivers.sim.numbers import Number, cast, common_dtype, integer, is_number, number
from jitsycl.lang import dtypes


def _plain(thing: Any) -> Any:
    if isinstance(thing, Number):
        return thing.value if thing.literal else thing.value.item()
    return [*map(_plain, thing)] if hasattr(thing, "__iter__") else thing


def _flat(things: Any) -> Iterator[Number]:
    for thing in things:
        yield from [number(thing)] if is_number(thing) else _flat(thing or ())


def _precision(operands: list[Number]) -> np.dtype[Any]:
    return np.finfo(dtypes.meeting_dtype(numbers.real.get(), common_dtype(operands))).dtype


def _python_result(result: Any, operands: list[Number]) -> Any:
    if isinstance(result, tuple):
        return tuple(_python_result(part, operands) for part in result)
    if all(x.literal for x in operands):
        return number(result)
    if isinstance(result, int):
        wide = type(result) is int and any(x.dtype == numbers.UINT for x in operands) and result >= 2**63
        return (
            Number(np.bool_(result), True)
            if type(result) is bool
            else Number(np.uint64(result), False)
            if wide
            else integer(result)
        )
    kind = "c" if isinstance(result, complex) else "f"
    return Number(cast(result, dtypes.python_dtype(kind, _precision(operands))), True)


def _step_of_float32(function: Any, args: list[Any]) -> float:
    """A double's step, rounded to float32, would not be float32's."""
    if function is math.nextafter:
        return float(np.nextafter(np.float32(args[0]), np.float32(args[1])))
    size = abs(np.float32(args[0]))
    below_the_largest = np.nextafter(np.finfo("f4").max, np.float32(0))
    return math.inf if np.isinf(size) else float(np.spacing(np.minimum(size, below_the_largest)))


def _outside_the_domain(function: Any, args: list[Any], error: Exception) -> Any:
    """Python raises where a device gives nan or inf."""
    name = function.__name__
    if (
        name in ("isqrt", "factorial", "comb", "perm", "pow")
        and all(isinstance(x, int) for x in args)
        and function is not math.pow
    ):
        raise error
    if name in ("floor", "ceil", "trunc", "int", "round"):
        return 0
    if name == "log" and len(args) == 2:
        return np.divide(np.log(args[0]), np.log(args[1])).item()
    if hasattr(np, name) and name != "remainder":
        as_complex = getattr(function, "__self__", None) is cmath
        return getattr(np, name)(
            *(x if name == "ldexp" else complex(x) if as_complex else float(x) for x in args)
        ).item()
    return math.inf if isinstance(error, OverflowError) or name == "lgamma" or args == [0] else math.nan


def like_math(function: Any) -> Callable[..., Any]:
    """Python's own function, with its result rounded to the kernel's types."""

    def call(*args: Any, **keywords: Any) -> Any:
        if args and isinstance(args[0], str):
            return number(function(*args))
        operands, plain = list(_flat(args)), list(map(_plain, args))
        if function in (math.ulp, math.nextafter) and not keywords and _precision(operands) == "f4":
            if not all(x.literal for x in operands):
                return _python_result(_step_of_float32(function, plain), operands)
        try:
            result = function(*plain, **{name: _plain(value) for name, value in keywords.items()})
        except (ValueError, OverflowError, ZeroDivisionError) as error:
            result = _outside_the_domain(function, plain, error)
        return _python_result(result, operands)

    return call


def like_ufunc(ufunc: Any) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        operands = list(map(number, args))
        if ufunc is np.ldexp:
            return Number(
                np.ldexp(
                    numbers.compute(np.fabs, operands[:1], False).dtype.type(operands[0].value), int(args[1])
                ),
                False,
            )
        if ufunc is np.float_power:
            return like_ufunc(np.power)(operands[0] * Number(numbers.real.get().type(1), False), args[1])  # type: ignore[operator]
        return numbers.compute(ufunc, operands, False)

    return call


def _where(condition: Any, x: Any, y: Any) -> Number:
    return number(x if condition else y).astype(common_dtype([number(x), number(y)]))


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for ufunc, limit in ((np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)):
        a = a if limit is None else like_ufunc(ufunc)(a, limit)
    return a


def _np_round(a: Any, decimals: Any = 0) -> Number:
    a = number(a)
    return Number(np.round(cast(a, a.dtype), int(decimals)), a.python)


def _round(x: Any, ndigits: Any = None) -> Any:
    return like_math(round)(x) if ndigits is None else _np_round(x, ndigits)


def _extreme(function: Any) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        candidates = args if len(args) > 1 else tuple(args[0])
        best = function(candidates, **keywords)
        operands = list(map(number, candidates)) if all(map(is_number, candidates)) else []
        if all(x.literal for x in operands):
            return best
        return Number(cast(best, common_dtype(operands)), all(x.python for x in operands))

    return call


class _Range:
    def __init__(self, *bounds: Any) -> None:
        self._range = range(*bounds)
        self.start, self.stop, self.step = map(
            integer, (self._range.start, self._range.stop, self._range.step)
        )

    def __len__(self) -> int:
        return len(self._range)

    def __getitem__(self, index: Any) -> Number:
        return integer(self._range[index])


class _StandsFor(type):
    """The class of a callable that replaces a number type, and still serves as a class and a dtype."""

    original: Any
    convert: Any

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        return cls.convert(*args, **keywords)

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing.plain if isinstance(thing, Number) else thing, cls.original)

    def __eq__(cls, other: object) -> bool:
        return cls.original is getattr(other, "original", other)

    def __hash__(cls) -> int:
        return hash(cls.original)


@functools.cache
def number_type(original: type) -> Any:
    def convert(x: Any = 0) -> Number:
        return number(float(x) if isinstance(x, str) else x).astype(original)

    is_python = original in (int, float, complex)
    members = {"original": original, "convert": staticmethod(like_math(original) if is_python else convert)}
    if not is_python:
        members["dtype"] = np.dtype(original)
    # `case int(n)` needs a true subclass of int.
    return _StandsFor(original.__name__, (original,) if is_python else (), members)


def as_dtype(spec: Any) -> np.dtype[Any]:
    spec = getattr(spec, "original", spec)
    if spec is float or spec is complex:
        return dtypes.python_dtype("f" if spec is float else "c", numbers.real.get())
    return dtypes.as_dtype(spec)


def _isinstance(thing: Any, classes: Any) -> bool:
    if hasattr(thing, "view_of"):
        thing = thing.view_of
    return isinstance(thing.plain if isinstance(thing, Number) else thing, classes)


def _type(thing: Any) -> Any:
    found = type(thing.plain if isinstance(thing, Number) else thing)
    return number_type(found) if isinstance(thing, Number) and found is not bool else found  # type: ignore[arg-type]


REPLACED: dict[Any, Any] = {
    np.where: _where,
    np.clip: _clip,
    np.round: _np_round,
    np.around: _np_round,
    np.real: lambda val: number(val).real,
    np.imag: lambda val: number(val).imag,
    np.angle: lambda z: like_ufunc(np.arctan2)(number(z).imag, number(z).real),
    np.dtype: as_dtype,
    np.finfo: lambda dtype: np.finfo(as_dtype(dtype)),
    np.iinfo: lambda dtype: np.iinfo(as_dtype(dtype)),
    math.prod: math.prod,
    round: _round,
    pow: lambda base, exp, mod=None: number(base) ** exp if mod is None else like_math(pow)(base, exp, mod),
    min: _extreme(min),
    max: _extreme(max),
    range: _Range,
    len: lambda sized: number(len(sized)) if isinstance(sized, tuple) else integer(len(sized)),
    enumerate: lambda items, start=0: ((integer(n + int(start)), item) for n, item in enumerate(items)),
    isinstance: _isinstance,
    type: _type,
}
