"""With `check=True`, warnings where the number rules give what a user may not expect."""

import cmath
import math
import operator
from typing import Any

import numpy as np

from jitsycl.abi.classes import COMPARISONS
from jitsycl.compiler.core.diagnostics import is_ours
from jitsycl.compiler.core.types import WIDE, Scalar
from jitsycl.compiler.core.values import Value, apply, compilation, frame, wrap
from jitsycl.compiler.library import copying, routines
from jitsycl.compiler.rules import messages
from jitsycl.compiler.rules.conversion import common_type, convert, real_type, scalar_type
from jitsycl.lang.dtypes import lost_digits_warning, wrap_warning

_WRAPPING: dict[Any, Any] = {
    **{f: f for f in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.neg, abs)},
    **{operator.pow: operator.pow, pow: operator.pow, operator.lshift: operator.lshift},
    **{np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.negative: operator.neg},
    **{np.power: operator.pow, np.absolute: abs},
}
_ON_FLOATS = {
    *(float, complex, min, max, divmod, operator.truediv, operator.mod, *COMPARISONS, *_WRAPPING),
    *(f for module in (math, cmath) for f in vars(module).values() if callable(f)),
} - {math.ldexp}


def _is_watched(*ours: Any) -> bool:
    """Our own functions wrap and round on purpose, but for those that sum and assign for the user."""
    here = frame()
    return (
        compilation().options.check
        and not here.scratch
        and here.code is not None
        and (not is_ours(here.code) or any(here.code is function.__code__ for function in ours))
    )


def _check_digits(value: Value, to: Scalar) -> None:
    source, digits = common_type([value.type]), np.finfo(to.dtype).nmant + 1
    if source.kind not in "iu" or source.bits <= digits:
        return
    if value.is_constant:  # whoever wrote `x * 10**30` has seen it
        return
    size = abs(convert(value, WIDE))
    lowest_bit = size & -size
    is_lost = apply(operator.rshift, size, digits) >= lowest_bit
    is_lost = is_lost & size.differs(0)
    if to.bits == 16:
        is_lost = is_lost | (size > int(np.finfo("f2").max))
    messages.warn_if(is_lost, lost_digits_warning(np.finfo(to.dtype).dtype))


def _has_wrapped(function: Any, operands: list[Value], result: Value) -> Value:
    a, *rest = (convert(operand, WIDE) for operand in operands)
    if function is operator.pow:
        return compilation().call(routines.power_wraps, [a, rest[0], convert(result, WIDE)])
    if function is operator.lshift:
        return apply(operator.rshift, convert(result, WIDE), rest[0]).differs(a)
    if function is operator.floordiv:
        return (a < 0) & (rest[0] < 0) & (result < 0)
    if not result.type.wide:
        return apply(function, a, *rest).differs(result)
    if function is operator.mul:
        return rest[0].differs(0) & (result // rest[0]).differs(a)
    if function in (operator.add, operator.sub):
        return (result < a).differs(rest[0] < 0 if function is operator.add else rest[0] > 0)
    return (a < 0) & (result < 0)


def check(function: Any, args: list[Value], result: Value) -> None:
    """After an operation of the source."""
    if not _is_watched(routines.reduce) or not args or not all(scalar_type(arg.type) for arg in args):
        return
    if function is np.square:
        function, args = operator.mul, args * 2
    type_ = result.part(0).type if result.kind == "tuple" and result.type.parts else result.type
    if not isinstance(type_, Scalar):
        return
    if type_.kind == "b" and function in COMPARISONS:
        type_ = common_type([arg.type for arg in args])
    if type_.kind in "fc" and (function in _ON_FLOATS or isinstance(function, np.ufunc)):
        for arg in args:
            _check_digits(arg, type_ if type_.bits >= 32 or function is not operator.truediv else real_type())
    elif function in _WRAPPING and type_.kind in "iu" and type_.dtype != "u8" and len(args) <= 2:
        if function is not operator.lshift or type_.python:  # shifting bits out is what NumPy's shift is for
            messages.warn_if(
                _has_wrapped(_WRAPPING[function], args, result), wrap_warning(type_.dtype, type_.wide)
            )


def check_store(value: Value, dtype: np.dtype) -> None:
    source = scalar_type(value.type)
    if not _is_watched(copying.assign, copying.copy) or source is None or source.kind not in "iu":
        return
    if dtype.kind in "fc":
        _check_digits(value, Scalar(dtype))
    elif dtype.kind in "iu" and dtype != "u8" and (source.wide or not np.can_cast(source.dtype, dtype)):
        limits = np.iinfo(dtype)
        messages.warn_if(
            (value < wrap(int(limits.min))) | (value > wrap(int(limits.max))), wrap_warning(dtype)
        )
