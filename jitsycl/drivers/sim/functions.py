"""`math`, `cmath`, NumPy's functions and the builtins, on the simulator's numbers."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jitsycl.abi import classes
from jitsycl.drivers.sim import mirrors, numbers, surprises
from jitsycl.drivers.sim.numbers import Number, cast, common_dtype, integer, is_number, number
from jitsycl.lang import dtypes

#: The special methods that a function tries.
_METHODS: dict[Any, tuple[str, ...]] = {
    int: ("__int__", "__index__"),
    float: ("__float__", "__index__"),
    complex: ("__complex__", "__float__", "__index__"),
    **{function: (f"__{function.__name__}__",) for function in (round, math.floor, math.ceil, math.trunc)},
}
_ON_INTEGERS = "int round floor ceil trunc pow gcd lcm isqrt factorial comb perm ldexp".split()


def _own_method(function: Any, thing: Any) -> Any:
    """What the user's class has for `function`."""
    if isinstance(type(thing), mirrors.Mirror):
        for name in _METHODS.get(function, ()):
            if name in classes.overridden(mirrors.original(type(thing))):
                return getattr(type(thing), name)
    return None


def _plain(thing: Any) -> Any:
    if is_number(thing):
        value = number(thing).value
        return value.item() if isinstance(value, np.generic) else value
    return [*map(_plain, thing)] if hasattr(thing, "__iter__") else thing


def _flat(things: Any) -> Iterator[Number]:
    for thing in things:
        yield from [number(thing)] if is_number(thing) else _flat(thing or ())


def _precision(operands: list[Number]) -> np.dtype:
    return np.finfo(dtypes.promoted_dtype(numbers.real.get(), common_dtype(operands))).dtype


def _python_result(result: Any, operands: list[Number]) -> Any:
    if isinstance(result, tuple):
        return tuple(_python_result(part, operands) for part in result)
    if all(x.literal for x in operands):
        return number(result)
    if isinstance(result, bool):
        return Number(np.bool_(result), True)
    if isinstance(result, int):
        is_wide = any(x.dtype == numbers.UINT or numbers.is_wide(x) for x in operands)
        return numbers.wide_integer(result) if is_wide else integer(result)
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


def _as_float(x: Any, operands: list[Number]) -> Any:
    x = number(x)
    if x.literal or x.dtype.kind not in "iu":
        return _plain(x)
    surprises.check_conversion(x, _precision(operands))
    return float(cast(x, _precision(operands)))


def like_math(function: Any) -> Callable[..., Any]:
    """Python's own function, with its result rounded to the kernel's types."""

    def call(*args: Any, **keywords: Any) -> Any:
        if args and isinstance(args[0], str):
            return number(function(*args))
        if args and (method := _own_method(function, args[0])):
            return (
                call(result) if is_number(result := method(*args)) and isinstance(function, type) else result
            )
        operands, plain = list(_flat(args)), list(map(_plain, args))
        if function is int and numbers.in_numba.get() and [x.dtype for x in operands] == [numbers.UINT]:
            return operands[0]
        if function.__name__ not in _ON_INTEGERS or function is math.pow:
            plain = [_as_float(x, operands) if is_number(x) else p for x, p in zip(args, plain, strict=True)]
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
            real = numbers.compute(np.fabs, operands[:1], False).dtype.type
            return Number(np.ldexp(real(operands[0].value), int(args[1])), False)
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
    if method := _own_method(round, x):
        return method(x) if ndigits is None else method(x, ndigits)
    if ndigits is None:
        return like_math(round)(x)
    x = number(x)
    if numbers.is_wide(x) or (x.python and x.dtype.kind == "f"):
        return _python_result(round(_plain(x), int(ndigits)), [x, number(ndigits)])
    return _np_round(x, ndigits)


def _extreme(function: Any) -> Callable[..., Any]:
    def call(*args: Any, **keywords: Any) -> Any:
        candidates = args if len(args) > 1 else tuple(args[0])
        best = function(candidates, **keywords)
        operands = list(map(number, candidates)) if all(map(is_number, candidates)) else []
        if all(x.literal for x in operands):
            return best
        dtype, best = common_dtype(operands), number(best)
        if dtype.kind in "fc":
            for x in operands:
                surprises.check_conversion(x, dtype)
        elif (dtype == numbers.UINT and best.value < 0) or any(map(numbers.is_wide, operands)):
            return numbers.wide_integer(int(best))
        return Number(cast(best, dtype), all(x.python for x in operands))

    return call


class Range:
    def __init__(self, *bounds: Any) -> None:
        self._range = range(*bounds)
        self.start, self.stop, self.step = map(
            integer, (self._range.start, self._range.stop, self._range.step)
        )

    def __iter__(self) -> Iterator[Number]:
        return map(integer, self._range)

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
        return isinstance(mirrors.original(thing), cls.original)

    def __eq__(cls, other: object) -> bool:
        return cls.original is getattr(other, "original", other)

    def __hash__(cls) -> int:
        return hash(cls.original)


@functools.cache
def number_type(original: type) -> Any:
    def convert(x: Any = 0) -> Any:
        if isinstance(x, numbers.View) and not is_number(x):
            return x if x.view_of.dtype == original else x.astype(original)  # type: ignore[attr-defined]
        return number(float(x) if isinstance(x, str) else x).astype(original)

    is_python = original in (int, float, complex)
    members = {"original": original, "convert": staticmethod(like_math(original) if is_python else convert)}
    if not is_python:
        members["dtype"] = np.dtype(original)
    # `case int(n)` needs a true subclass of int.
    return _StandsFor(original.__name__, (original,) if is_python else (), members)


def as_dtype(spec: Any) -> np.dtype:
    spec = mirrors.original(spec)
    if spec is float or spec is complex:
        return dtypes.python_dtype("f" if spec is float else "c", numbers.real.get())
    return dtypes.as_dtype(spec)


def _isinstance(thing: Any, wanted: Any) -> bool:
    if isinstance(wanted, tuple):
        return any(_isinstance(thing, cls) for cls in wanted)
    thing = thing.view_of if isinstance(thing, numbers.View) else mirrors.original(thing)
    if isinstance(type(thing), mirrors.Mirror):
        return issubclass(mirrors.original(type(thing)), mirrors.original(wanted))
    return isinstance(thing, mirrors.original(wanted))


def _type(thing: Any) -> Any:
    if isinstance(type(thing), mirrors.Mirror):
        return type(thing)._translate_(mirrors.original(type(thing)))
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
    range: Range,
    len: lambda sized: number(len(sized)) if isinstance(sized, tuple | list) else integer(len(sized)),
    enumerate: lambda items, start=0: ((integer(n + int(start)), item) for n, item in enumerate(items)),
    isinstance: _isinstance,
    type: _type,
}
