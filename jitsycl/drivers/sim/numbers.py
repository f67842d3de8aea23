"""Numbers that follow the kernel language's rules under Python's operators."""

from __future__ import annotations

import contextvars
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitsycl.lang.dtypes import fits, meeting_dtype, python_dtype

#: The type of Python floats in the kernel that is running.
real: contextvars.ContextVar[np.dtype[Any]] = contextvars.ContextVar("real")
BOOL, INT, UINT = np.dtype("?"), np.dtype("i8"), np.dtype("u8")
_PYTHON = bool, int, float, complex


def is_number(thing: Any) -> bool:
    return isinstance(thing, (Number, np.number, np.bool_, *_PYTHON))


def number(thing: Any) -> Number:
    """A bare Python number counts as a literal."""
    if isinstance(thing, Number):
        return thing
    if not is_number(thing):
        raise TypeError(f"expected a number, got {type(thing).__name__}")
    return Number(thing, not isinstance(thing, np.generic))


def integer(value: int) -> Number:
    """A Python int that is known only while the kernel runs."""
    return Number(cast(value, INT), True)


def cast(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, Number):
        value = value.value
    if type(value) is dtype.type:
        return value
    if dtype.kind in "iu" and not isinstance(value, np.integer):
        whole = int(value) if isinstance(value, int) or math.isfinite(value) else 0
        value = np.uint64(whole % 2**64)
    return np.asarray(value).astype(dtype)[()] if isinstance(value, np.generic) else dtype.type(value)


def common_dtype(operands: Sequence[Number]) -> np.dtype[Any]:
    adapting = [
        x.value for x in operands if x.literal and isinstance(x.value, int) and type(x.value) is not bool
    ]
    others = [x.dtype for x in operands if not (x.literal and x.dtype.kind in "iu")]
    dtype = functools.reduce(meeting_dtype, others, BOOL)
    for value in adapting:
        if not fits(value, dtype):
            dtype = meeting_dtype(dtype, number(value).dtype)
    return dtype


def compute(ufunc: Any, operands: Sequence[Number], python: bool) -> Any:
    """A ufunc on operands in their common type, which is the real type if it needs floats."""
    dtype = common_dtype(operands)
    if dtype == BOOL and python and ufunc not in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
        dtype = INT
    if dtype.kind in "biu" and (ufunc is np.divide or not any(loop[0] in "lq" for loop in ufunc.types)):
        dtype = real.get()
    if ufunc is np.power and dtype.kind == "i" and operands[1].value < 0:
        if not (python and operands[1].literal):
            raise ValueError(
                "integers cannot be raised to a negative integer power: convert the base with float()"
            )
        dtype = real.get()
    values = [cast(x, dtype) for x in operands]
    result = operator.pow(*values) if ufunc is np.power else ufunc(*values)  # the ufunc takes sqrt for 0.5
    return tuple(Number(part, python) for part in result) if ufunc.nout > 1 else Number(result, python)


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
        return compute(ufunc, operands, python)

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
    def dtype(self) -> np.dtype[Any]:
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
