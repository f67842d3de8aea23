"""Integers of 128 bits, as two words, since no device has them.

They hold `int()` of a uint64, and what comes of a constant beyond 64 bits. LLVM drops the high word wherever
nothing depends on it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from jitsycl.abi.classes import COMPARISONS
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import INT, MIXED, WIDE, Scalar
from jitsycl.compiler.core.values import Value, apply, compilation, wrap
from jitsycl.compiler.library import routines
from jitsycl.compiler.rules import conversion, messages
from jitsycl.compiler.rules.conversion import as_int, choose, convert, make_wide, scalar_type, words

_WORD = Scalar("u8")
_HALF = 2**32 - 1


#: Where the sign matters. The others with a constant from 2^63 are a hash's, and wrap as a uint64.
_SIGNED = operator.sub, operator.floordiv, operator.mod, divmod


def _add(a: Value, b: Value) -> Value:
    (a_low, a_high), (b_low, b_high) = words(a), words(b)
    low = a_low + b_low
    return make_wide(low, a_high + b_high + (low < a_low))


def _subtract(a: Value, b: Value) -> Value:
    (a_low, a_high), (b_low, b_high) = words(a), words(b)
    return make_wide(a_low - b_low, a_high - b_high - (a_low < b_low))


def _upper(word: Value) -> Value:
    return apply(operator.rshift, word, 32)


def _multiply(a: Value, b: Value) -> Value:
    (a_low, a_high), (b_low, b_high) = words(a), words(b)
    a0, a1, b0, b1 = a_low & _HALF, _upper(a_low), b_low & _HALF, _upper(b_low)
    first = a1 * b0 + _upper(a0 * b0)
    second = a0 * b1 + (first & _HALF)
    carried = a1 * b1 + _upper(first) + _upper(second)
    return make_wide(a_low * b_low, as_int(carried) + as_int(a_low) * b_high + a_high * as_int(b_low))


def _by_words(function: Any, *values: Value) -> Value:
    low, high = (apply(function, *same) for same in zip(*map(words, values), strict=True))
    return make_wide(low, high)


def _count(count: Value) -> Value:
    low, high = words(count)
    return as_int(choose(high.equals(0) & (low < 128), low, 128))


# A word that is shifted by 64 or more, or by less than 0, has lost all its bits.


def _shift_left(a: Value, count: Value) -> Value:
    (low, high), n = words(a), _count(count)
    left, right = (functools.partial(apply, f) for f in (operator.lshift, operator.rshift))
    return make_wide(left(low, n), left(high, n) | as_int(right(low, 64 - n) | left(low, n - 64)))


def _shift_right(a: Value, count: Value) -> Value:
    (low, high), n = words(a), _count(count)
    left, right = (functools.partial(apply, f) for f in (operator.lshift, operator.rshift))
    brought = convert(choose(n < 64, left(high, 64 - n), right(high, n - 64)), _WORD)
    return make_wide(right(low, n) | brought, right(high, n))


def _divmod(a: Value, b: Value) -> Value:
    known = b.type.value if b.is_constant else 0
    if known > 0 and not known & (known - 1):
        return wrap(
            (_shift_right(a, wrap(int(known).bit_length() - 1)), _by_words(operator.and_, a, wrap(known - 1)))
        )
    return compilation().call(routines.wide_divmod, [convert(a, WIDE), convert(b, WIDE)])


def _power(base: Value, exponent: Value) -> Value:
    messages.fail_if(
        exponent < 0,
        ValueError,
        "integers cannot be raised to a negative integer power: convert the base with float()",
    )
    operands = [convert(value, WIDE) for value in (wrap(1), base, exponent)]
    return compilation().call(routines.integer_power, operands)


def _compare(function: Any, a: Value, b: Value) -> Value:
    (a_low, a_high), (b_low, b_high) = words(a), words(b)
    answer = choose(a_high.equals(b_high), apply(function, a_low, b_low), apply(function, a_high, b_high))
    return Value(Scalar("?", conversion.common_type([a.type, b.type]).python), answer.ir)


def _negate(a: Value) -> Value:
    return _subtract(wrap(0), a)


_OPERATIONS: dict[Any, Callable[..., Value]] = {
    operator.add: _add,
    operator.sub: _subtract,
    operator.mul: _multiply,
    operator.floordiv: lambda a, b: _divmod(a, b).part(0),
    operator.mod: lambda a, b: _divmod(a, b).part(1),
    operator.pow: _power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
    operator.neg: _negate,
    **{
        f: functools.partial(_by_words, f)
        for f in (operator.and_, operator.or_, operator.xor, operator.invert)
    },
    **{f: functools.partial(_compare, f) for f in COMPARISONS},
}
OPERATORS = tuple(_OPERATIONS)


def _typed(result: Value, operands: tuple[Value, ...]) -> Value:
    """NumPy's uint64 takes a Python int into its own type. A mixed value is one unless it is negative."""
    if any(
        scalar_type(value.type) == _WORD and not (value.is_constant and type(value.type.value) is int)
        for value in operands
    ):
        return convert(result, _WORD)
    mixed = [value for value in operands if value.type == MIXED]
    if not mixed:
        return result
    low, high = words(result)
    is_negative = functools.reduce(operator.and_, (words(value)[1] < 0 for value in mixed))
    return make_wide(low, choose(is_negative, high, 0), MIXED)


def _has_large_literal(values: tuple[Value, ...]) -> bool:
    """Whether all are Python's ints, and one is a constant that only a uint64 holds."""
    literals = [value for value in values if value.is_constant and type(value.type.value) is int]
    are_ints = len(literals) + sum(
        not value.is_constant and scalar_type(value.type) == INT for value in values
    ) == len(values)
    return are_ints and any(scalar_type(value.type) == _WORD for value in literals)


def extended(function: Any, narrow: Callable[..., Any]) -> Callable[..., Any]:
    """The rule `narrow`, for wide operands too."""

    def emit(*values: Value) -> Any:
        if function in _SIGNED and _has_large_literal(values):
            values = tuple(convert(value, WIDE) for value in values)
        types = [scalar_type(value.type) for value in values]
        if not (all(type_ and type_.kind in "biu" for type_ in types) and any(t and t.wide for t in types)):
            return narrow(*values)
        if function is operator.pow and values[1].is_constant and values[1].type.value < 0:
            return narrow(apply(float, values[0]), values[1])
        if len(values) != (1 if function in (operator.neg, operator.invert) else 2):
            raise Refusal(f"wrong call of {function.__name__}()")
        result = _OPERATIONS[function](*values)
        return _typed(result, values) if result.type.wide else result

    return emit
