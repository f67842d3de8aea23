"""The functions of `lang/special` and `lang/numerics.py`, on numbers and on each element of an array."""

from typing import Any

import numpy as np

from jitsycl.abi.source import special_function
from jitsycl.compiler.core.types import Scalar
from jitsycl.compiler.core.values import Value, bundle, compilation, rule, wrap
from jitsycl.compiler.rules import floats, sequences
from jitsycl.compiler.rules.conversion import convert, number
from jitsycl.compiler.rules.ndarrays.expressions import array_rule, elementwise, operand, settle
from jitsycl.lang import numerics


def _in_one_float_type(function: Value, *args: Value) -> Value:
    given = floats.as_floats(f"{function.type.value.__name__}()", *args)
    type_ = Scalar(np.promote_types(given[0].dtype, "f4"))
    return convert(compilation().call(function.type.value, [convert(x, type_) for x in given]), type_)


@rule(special_function)
def _special(function: Value, *args: Value) -> Value:
    known = function.type.value
    if len(args) != known.__code__.co_argcount:
        raise sequences.wrong_count(f"{known.__name__}()", known.__code__.co_argcount, len(args))
    return elementwise(_in_one_float_type, function, *map(operand, args))


array_rule(np.sinc)(lambda x: _special(wrap(numerics.sinc), x))


def _on_one(function: Value, place: Value, x: Value, others: Value) -> Value:
    args, x = others.parts[:], number(x, f"np.{function.type.value.__name__}()")
    args.insert(place.type.value, convert(x, Scalar(x.dtype)))
    return compilation().call(function.type.value, args)


def _each(function: Any, place: int, *args: Any) -> Value:
    """The argument at `place` may be an array. The others are the same for each of its elements."""
    others = [settle(wrap(arg)) for n, arg in enumerate(args) if n != place]
    others = [operand(arg) if arg.kind in ("either", "range") else arg for arg in others]
    return elementwise(_on_one, wrap(function), wrap(place), operand(args[place]), bundle("tuple", others))


@array_rule(np.interp)
def _interp(x: Value, xp: Value, fp: Value, left: Any = None, right: Any = None, period: Any = None) -> Value:
    return _each(numerics.interp, 0, x, xp, fp, left, right, period)


array_rule(np.polyval)(lambda p, x: _each(numerics.polyval, 1, p, x))
array_rule(np.searchsorted, methods="searchsorted")(
    lambda a, v, side="left": _each(numerics.searchsorted, 1, a, v, side)
)
