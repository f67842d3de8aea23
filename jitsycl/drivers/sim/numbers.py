"""Numbers that follow the kernel language's rules under Python's operators."""

from __future__ import annotations

import contextvars
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitsycl.abi.classes import plain_number
from jitsycl.drivers.sim import surprises
from jitsycl.lang.dtypes import fits, promoted_dtype, python_dtype

#: The type of Python floats in the kernel that is running.
real: contextvars.ContextVar[np.dtype] = contextvars.ContextVar("real")
#: Whether an `@njit` function is running.
in_numba: contextvars.ContextVar[bool] = contextvars.ContextVar("in_numba", default=False)
BOOL, INT, UINT = np.dtype("?"), np.dtype("i8"), np.dtype("u8")
_PYTHON = bool, int, float, complex
_BITWISE = np.bitwise_and, np.bitwise_or, np.bitwise_xor
_SHIFTS = np.left_shift, np.right_shift
#: With a literal from 2^63, these have 128 bits. The others wrap as a uint64.
_SIGNED = np.subtract, np.floor_divide, np.remainder, np.divmod


class View:
    """An array. A 0-D one is read when it is used as a number."""

    __slots__ = ()
    view_of: np.ndarray

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError


def is_number(thing: Any) -> bool:
    cls = type(thing)
    if issubclass(cls, View):
        return not thing.view_of.ndim and not thing.view_of.dtype.names
    return issubclass(cls, (Number, np.number, np.bool_, *_PYTHON))


def number(thing: Any) -> Number:
    """A bare Python number counts as a literal."""
    if isinstance(thing, Number):
        return thing
    if not is_number(thing):
        raise TypeError(f"expected a number, got {type(thing).__name__}")
    return thing[()] if isinstance(thing, View) else Number(thing, not isinstance(thing, np.generic))


def integer(value: int) -> Number:
    """A Python int that is known only while the kernel runs."""
    return Number(cast(value, INT), True)


def wide_integer(value: int) -> Number:
    return _Wide((value + 2**127) % 2**128 - 2**127, True)


def boxed(result: Any) -> Any:
    """Numba hands its integers to Python as Python's."""
    if type(result) is tuple:
        return tuple(map(boxed, result))
    if type(result) is not Number or result.literal or result.dtype.kind not in "iu":
        return result
    return wide_integer(int(result)) if result.dtype == UINT else integer(int(result))


def is_wide(x: Number) -> bool:
    return isinstance(x, _Wide) or (isinstance(x.value, int) and not -(2**63) <= x.value < 2**64)


def cast(value: Any, dtype: np.dtype) -> Any:
    if isinstance(value, Number):
        value = value.value
    if type(value) is dtype.type:
        return value
    value = plain_number(value)
    if dtype.kind in "iu" and not isinstance(value, np.integer):
        whole = int(value) if isinstance(value, int) or math.isfinite(value) else 0
        value = np.uint64(whole % 2**64)
    return np.asarray(value).astype(dtype)[()] if isinstance(value, np.generic) else dtype.type(value)


def common_dtype(operands: Sequence[Number]) -> np.dtype:
    adapting = [
        x.value for x in operands if x.literal and isinstance(x.value, int) and type(x.value) is not bool
    ]
    others = [x.dtype for x in operands if not (x.literal and x.dtype.kind in "iu")]
    dtype = functools.reduce(promoted_dtype, others, BOOL)
    for value in adapting:
        if not fits(value, dtype):
            dtype = promoted_dtype(dtype, number(value).dtype)
    return dtype


def _compute_wide(ufunc: Any, operands: Sequence[Number]) -> Any:
    if ufunc is np.divmod:
        return _compute_wide(np.floor_divide, operands), _compute_wide(np.remainder, operands)
    a, *others = map(int, operands)
    if ufunc is np.power:
        exact = pow(a, others[0], 2**128)
    elif ufunc in (np.floor_divide, np.remainder, np.fmod) and not others[0]:
        exact = 0
    elif ufunc in _SHIFTS:
        exact = ufunc(a, others[0] if 0 <= others[0] < 128 else 128, dtype=object)
    elif ufunc is np.fmod:
        exact = abs(a) % abs(others[0]) * (-1 if a < 0 else 1)
    else:
        exact = ufunc(a, *others, dtype=object)
    if isinstance(exact, bool | np.bool_):
        return Number(np.bool_(exact), False)
    is_unsigned = any(isinstance(x.value, np.uint64) for x in operands)
    return Number(cast(exact, UINT), False) if is_unsigned else wide_integer(exact)


def compute(ufunc: Any, operands: Sequence[Number], python: bool) -> Any:
    """A ufunc on operands in their common type, which is the real type if it needs floats."""
    dtype = common_dtype(operands)
    if dtype == BOOL and python and ufunc not in _BITWISE:
        dtype = INT
    if dtype.kind in "biu" and (ufunc is np.divide or not any(loop[0] in "lq" for loop in ufunc.types)):
        dtype = real.get()
    if ufunc is np.power and dtype.kind == "i" and operands[1].value < 0:
        if not (python and operands[1].literal):
            raise ValueError(
                "integers cannot be raised to a negative integer power: convert the base with float()"
            )
        dtype = real.get()
    keeps_sign = (
        python and dtype == UINT and ufunc in _SIGNED and all(x.literal or x.dtype == INT for x in operands)
    )
    if keeps_sign or (dtype.kind in "iu" and any(map(is_wide, operands))):
        result = _compute_wide(ufunc, operands)
    else:
        values = [cast(x, dtype) for x in operands]
        raw = operator.pow(*values) if ufunc is np.power else ufunc(*values)  # the ufunc takes sqrt for 0.5
        if (
            ufunc is np.power
            and dtype.kind == "f"
            and operands[1].dtype.kind in "iu"
            and int(operands[1]) % 2
        ):
            raw = np.copysign(raw, values[0])  # rounding may have made the exponent even
        result = tuple(Number(part, python) for part in raw) if ufunc.nout > 1 else Number(raw, python)
    if dtype.kind in "fc":
        for x in operands:
            surprises.check_conversion(x, dtype)
    else:
        surprises.check_result(ufunc, operands, result)
    return result


def _as_in_numba(ufunc: Any, operands: list[Number]) -> list[Number]:
    """Integers have 64 bits, and are unsigned only if all are. A shift goes by its left operand."""
    kinds = [x.dtype.kind for x in operands]
    is_logic = set(kinds) == {"b"} and ufunc in _BITWISE
    keeps_width = ufunc in (np.invert, np.absolute) or (ufunc is np.negative and kinds != ["b"])
    if is_logic or keeps_width or not set(kinds) <= set("biu") or ufunc is np.divide:
        return operands
    is_unsigned = set(kinds[:1] if ufunc in _SHIFTS else kinds) == {"u"} and ufunc is not np.power
    return [
        x if x.python and (x.literal or x.dtype == INT) else x.astype(UINT if is_unsigned else INT)
        for x in operands
    ]


def _operator(
    function: Any, ufunc: Any, reflected: bool = False, in_place: bool = False
) -> Callable[..., Any]:
    comparing = function in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)

    def apply(self: Number, *others: Any) -> Any:
        if not all(map(is_number, others)):
            return NotImplemented
        operands = [self, *map(number, others)][:: -1 if reflected else 1]
        python = all(x.python for x in operands)
        # `n += 1` makes a counter, which a compiled kernel does not know in advance either.
        if (
            not in_place
            and all(x.literal for x in operands)
            and not (function is operator.pow and abs(operands[1].value) > 4096)
        ):
            try:
                folded = function(*(x.value for x in operands))
                return tuple(map(number, folded)) if isinstance(folded, tuple) else number(folded)
            except ArithmeticError:
                pass
        if comparing and all(x.dtype.kind in "biu" for x in operands):
            return Number(np.bool_(function(*(int(x.value) for x in operands))), python)
        if in_numba.get():
            operands = _as_in_numba(ufunc, operands)
        return compute(ufunc, operands, all(x.python for x in operands))

    return apply


class Number:
    """`value` is a NumPy scalar, or for a literal the Python number itself."""

    __slots__ = ("python", "value")
    __array_ufunc__ = None

    def __init__(self, value: Any, python: bool) -> None:
        self.value, self.python = value, python

    @property
    def literal(self) -> bool:
        return not isinstance(self.value, np.generic)

    @property
    def dtype(self) -> np.dtype:
        value = self.value
        if isinstance(value, np.generic):
            return value.dtype
        if isinstance(value, int):
            return BOOL if type(value) is bool else UINT if 2**63 <= value < 2**64 else INT
        return python_dtype("f" if isinstance(value, float) else "c", real.get())

    @property
    def plain(self) -> Any:
        """What CPython would hold here."""
        if self.literal or not self.python:
            return self.value
        item = self.value.item()
        return type(item)(str(self.value)) if self.dtype.kind in "fc" else item

    real = property(lambda self: Number(self.value.real, self.python))
    imag = property(lambda self: Number(self.value.imag, self.python))

    def conjugate(self) -> Number:
        return Number(self.value.conjugate(), self.python)

    conj = conjugate

    def astype(self, dtype: Any) -> Number:
        return Number(cast(self, np.dtype(dtype)), False)

    def view(self, dtype: Any) -> Number:
        return Number(cast(self, self.dtype).view(dtype), False)

    def bit_count(self) -> Number:
        return integer(int(self).bit_count())

    def bit_length(self) -> Number:
        return integer(int(self).bit_length())

    def is_integer(self) -> bool:
        return float(self).is_integer()

    def __index__(self) -> int:
        return int(self.value) if self.dtype.kind == "b" else operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __complex__(self) -> complex:
        return complex(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return str(self.plain)

    def __repr__(self) -> str:
        return repr(self.plain)

    def __format__(self, spec: str) -> str:
        return format(self.plain, spec)


class _Wide(Number):
    """A Python int of 128 bits that is known only while the kernel runs."""

    __slots__ = ()
    literal = False
    dtype = INT
    plain = property(int)
    real, imag = property(lambda self: self), property(lambda _: wide_integer(0))


for _name, _ufunc in {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift, "divmod": np.divmod,
}.items():  # fmt: skip
    _function = getattr(operator, f"__{_name}__", divmod)
    setattr(Number, f"__{_name}__", _operator(_function, _ufunc))
    setattr(Number, f"__r{_name}__", _operator(_function, _ufunc, reflected=True))
    setattr(Number, f"__i{_name}__", _operator(_function, _ufunc, in_place=True))
for _name, _ufunc in {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal,
    "ne": np.not_equal, "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}.items():  # fmt: skip
    setattr(Number, f"__{_name}__", _operator(getattr(operator, _name), _ufunc))
