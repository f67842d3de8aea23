"""What a decorator adds to a helper: its signatures, and for `@njit`, Numba's integers."""

import operator
from typing import Any

import numpy as np

from jitsycl.abi.source import Declared, Helper, closest_signature
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import INT, Scalar
from jitsycl.compiler.core.values import Value, bundle
from jitsycl.compiler.rules.conversion import (
    common_type,
    convert,
    python_int,
    real_type,
    require_numbers,
    scalar_type,
)
from jitsycl.lang.dtypes import numba_dtype

#: The operators in which Numba widens integers to 64 bits.
WIDENING = frozenset(
    [
        divmod,
        pow,
        *(
            getattr(operator, f"__{name}__")
            for name in "add sub mul floordiv mod pow lshift rshift and or xor neg pos".split()
        ),
    ]
)
_BITWISE = operator.and_, operator.or_, operator.xor


def widened(function: Any, values: list[Value]) -> list[Value]:
    """Operands as Numba has them: 64 bits, unsigned only if all are.

    A shift goes by its left operand, and a number is negated at its own width.
    """
    types = [scalar_type(value.type) for value in values]
    if function not in WIDENING or not all(type_ and type_.kind in "biu" for type_ in types):
        return values
    kinds = {
        type_.kind
        for type_ in types[: 1 if function in (operator.lshift, operator.rshift) else None]
        if type_
    }
    if function in (_BITWISE if kinds == {"b"} else (operator.neg,)):
        return values
    to = Scalar("u8" if kinds == {"u"} and function is not operator.pow else "i8")
    return [
        value
        if type_ and (type_.wide or (type_.python and (value.is_constant or type_ == INT)))
        else convert(value, to)
        for value, type_ in zip(values, types, strict=True)
    ]


def as_declared(value: Value, dtype: np.dtype | None, is_numba: bool = True) -> Value:
    if dtype is None:
        return value
    require_numbers(f"a conversion to {dtype}", [value])
    given = common_type([value.type]).dtype
    return convert(value, Scalar(numba_dtype(dtype, given, real_type().dtype) if is_numba else dtype))


def boxed(result: Value) -> Value:
    """Numba hands its integers to Python as Python's."""
    if result.kind == "tuple" and result.type.detail is None:
        return bundle("tuple", list(map(boxed, result.parts)))
    return python_int(result) if isinstance(result.type, Scalar) and result.type.kind in "iu" else result


def signature(helper: Helper, args: list[Value]) -> Declared:
    """The one that fits best."""
    given = [getattr(scalar_type(arg.type), "dtype", None) for arg in args]
    found = closest_signature(helper.signatures, given)
    if found is None:
        raise Refusal(f"{helper.function.__name__}() has no signature with {len(given)} arguments")
    return found
