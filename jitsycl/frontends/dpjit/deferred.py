"""What a `dpjit` function holds in the place of an array, or of a number that is still on the device."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jitsycl.errors import InvalidIndexError, InvalidTypeError, UnsupportedError
from jitsycl.fusion import elementwise, indexing, methods, views
from jitsycl.fusion.trace import PYTHON_NUMBERS, Value
from jitsycl.lang.dtypes import NUMBERS, Shape, ShapeLike

Operator = Callable[..., Any]
NUMBER_TYPES = PYTHON_NUMBERS | {dtype.type for dtype in NUMBERS}
#: The host may go through an array of this many elements without a warning, as in `x, y, z = point`.
FEW_ELEMENTS = 64
#: The methods that are NumPy's function of the same name.
_AS_FUNCTIONS = frozenset(
    """
    all any argmax argmin argpartition argsort choose clip conj conjugate copy cumprod cumsum diagonal dot max
    mean min nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var
    """.split()
)


class Bound(functools.partial[Any]):
    """A method of a `Deferred`, which is called as it is."""


def _is_operand(thing: object) -> bool:
    return isinstance(thing, Value | np.ndarray | list | tuple) or hasattr(thing, "__dlpack__")


def _is_on_host(thing: object) -> bool:
    return thing.known is not None if isinstance(thing, Value) else type(thing) in NUMBER_TYPES


def _needs_python(number: Deferred, other: object) -> bool:
    """Whether the host does this operation. It does for Python's numbers, whose rules are not NumPy's."""
    if isinstance(other, Value):
        return other.is_number and bool(
            (number.weak and other.weak) or (_is_on_host(number) and _is_on_host(other))
        )
    if type(other) in NUMBER_TYPES:
        return number.known is not None or bool(number.weak and type(other) in PYTHON_NUMBERS)
    return not (
        other is None or other is ... or isinstance(other, np.ndarray) or hasattr(other, "__dlpack__")
    )


def plain(thing: object) -> Any:
    """A number as the host's, which waits for it. Anything else is left as it is."""
    if isinstance(thing, Value) and thing.is_number:
        number = thing.trace.read(thing)
        return thing.weak(number) if thing.weak else number
    return thing


def _binary(ufunc: np.ufunc, on_host: Operator) -> tuple[Operator, Operator, Operator]:
    """The operator, the reflected one and the one in place."""
    apply: Operator = elementwise.operate if ufunc is np.power else elementwise.apply
    apply = apply if ufunc.signature is None and ufunc.nout == 1 else _through_call

    def forward(self: Deferred, other: object) -> object:
        if self.is_number and _needs_python(self, other):
            return on_host(plain(self), plain(other))
        if type(other) in _OPERANDS or _is_operand(other):
            return apply(self.trace, ufunc, self, other)
        return NotImplemented

    def reflected(self: Deferred, other: object) -> object:
        if self.is_number and _needs_python(self, other):
            return on_host(plain(other), plain(self))
        if type(other) in _OPERANDS or _is_operand(other):
            return apply(self.trace, ufunc, other, self)
        return NotImplemented

    def in_place(self: Deferred, other: object) -> object:
        if self.is_number:
            return forward(self, other)
        elementwise.store(self.trace, self, apply(self.trace, ufunc, self, other), "same_kind")
        return self.trace.settled(self) if self.trace.is_over else self

    return forward, reflected, in_place


def _through_call(call: Any, ufunc: np.ufunc, *operands: object) -> Any:
    return call.callee(ufunc)(*operands)


def _unary(ufunc: np.ufunc, on_host: Operator) -> Operator:
    def method(self: Deferred) -> object:
        if self.weak or self.known is not None:
            return on_host(plain(self))
        return elementwise.apply(self.trace, ufunc, self)

    return method


def _read(convert: Any) -> Operator:
    return lambda self, *args: convert(self.on_host(), *args)


def _part(name: str) -> property:
    return property(lambda self: self.trace.callee(getattr(np, name))(self))


class Deferred(Value):
    __slots__ = ()
    #: A `Runtime`, which lies above this.
    trace: Any

    __add__, __radd__, __iadd__ = _binary(np.add, operator.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract, operator.sub)
    __mul__, __rmul__, __imul__ = _binary(np.multiply, operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide, operator.floordiv)
    __mod__, __rmod__, __imod__ = _binary(np.remainder, operator.mod)
    __pow__, __rpow__, __ipow__ = _binary(np.power, operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _binary(np.matmul, operator.matmul)
    __lshift__, __rlshift__, __ilshift__ = _binary(np.left_shift, operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _binary(np.right_shift, operator.rshift)
    __xor__, __rxor__, __ixor__ = _binary(np.bitwise_xor, operator.xor)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and, operator.and_)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or, operator.or_)
    __divmod__, __rdivmod__ = _binary(np.divmod, divmod)[:2]
    __eq__, __ne__ = _binary(np.equal, operator.eq)[0], _binary(np.not_equal, operator.ne)[0]
    __lt__, __le__ = _binary(np.less, operator.lt)[0], _binary(np.less_equal, operator.le)[0]
    __gt__, __ge__ = _binary(np.greater, operator.gt)[0], _binary(np.greater_equal, operator.ge)[0]
    __neg__, __pos__ = _unary(np.negative, operator.neg), _unary(np.positive, operator.pos)
    __abs__, __invert__ = _unary(np.absolute, abs), _unary(np.invert, operator.invert)
    __bool__, __int__, __float__, __complex__ = map(_read, (bool, int, float, complex))
    __index__, __round__, __hash__ = map(_read, (operator.index, round, hash))
    __floor__, __ceil__, __trunc__ = map(_read, (math.floor, math.ceil, math.trunc))
    __str__, __repr__, __format__ = map(_read, (str, repr, format))
    item, tolist = (
        _read(lambda a, *index: np.asarray(a).item(*index)),
        _read(lambda a: np.asarray(a).tolist()),
    )
    numpy = asnumpy = get = _read(np.asarray)
    real, imag = _part("real"), _part("imag")

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    strides = property(lambda self: self.trace.view(self).strides)
    flags = property(lambda self: self.trace.view(self).as_numpy().flags)
    T = property(lambda self: self.transpose())
    mT = property(lambda self: self.swapaxes(-1, -2))

    def on_host(self) -> Any:
        """A copy, or the number."""
        return plain(self) if self.is_number else self.trace.read(self)

    def __getitem__(self, index: object) -> Value:
        if type(index) is not str:
            return indexing.get(self.trace, self, index)
        if index not in (self.dtype.names or ()):
            raise InvalidIndexError(f"no field {index!r} in dtype {self.dtype}")
        field = views.changed_by(self.trace, self, lambda array: array[index])
        return field if field.shape or not self.is_number else indexing.get(self.trace, field, ())

    def __setitem__(self, index: object, values: object) -> None:
        if self.is_number:
            raise InvalidTypeError(
                "an element is a copy in a dpjit function, so assign to a[name][index]"
                if self.dtype.names
                else "a number cannot be assigned to"
            )
        target, index = (self[index], ...) if type(index) is str else (self, index)
        indexing.put(self.trace, target, index, values)
        self.trace.settled(self)

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidTypeError("a number or a 0-D array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[object]:
        return self._elements() if len(self) and self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def _elements(self) -> Iterator[object]:
        if len(self) > FEW_ELEMENTS:
            self.trace.warn(f"Python goes through the {len(self)} elements of an array on the host")
        seen = None
        for n in range(len(self)):
            if seen != self.trace.changes:
                seen, host = self.trace.changes, self.on_host()
            yield host[n]

    def __contains__(self, thing: object) -> bool:
        return bool((self == thing).any())

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if self.size > FEW_ELEMENTS:
            self.trace.warn(f"an array of shape {self.shape} is copied to the host")
        return np.asarray(self.on_host(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: object, **keywords: object) -> object:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.trace.callee(function)(*args, **keywords)

    def __array_function__(self, function: Operator, _: object, args: Any, keywords: Any) -> object:
        return self.trace.callee(function)(*args, **keywords)

    def __copy__(self, memo: object = None) -> Value:
        return methods.astype(self.trace, self, self.dtype)

    __deepcopy__ = __copy__

    def __reduce__(self) -> Any:
        return self.on_host().__reduce__()

    def astype(self, dtype: Any, *args: Any, **keywords: Any) -> Value:
        return methods.astype(self.trace, self, dtype, *args, **keywords)

    def flatten(self, order: str = "C") -> Value:
        return methods.flatten(self.trace, self, order)

    def reshape(self, *shape: ShapeLike, **keywords: object) -> Value:
        return self.trace.callee(np.reshape)(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def transpose(self, *axes: Shape | int | None) -> Value:
        return self if self.is_number else views.changed_by(self.trace, self, lambda a: a.transpose(*axes))

    def view(self, dtype: Any = None) -> Value:
        seen = views.changed_by(self.trace, self, lambda array: array.view(dtype or array.dtype))
        seen.is_number = self.is_number
        return seen

    def fill(self, number: object) -> None:
        self[...] = number

    def sort(self, axis: int = -1, **keywords: object) -> None:
        self[...] = self.trace.callee(np.sort)(self, axis, **keywords)

    @property
    def flat(self) -> Flat:
        if not self.flags.c_contiguous:
            raise UnsupportedError(
                "in a dpjit function, .flat needs a contiguous array. Use .ravel() to read."
            )
        return Flat(views.raveled(self.trace, self))

    def __getattr__(self, name: str) -> Any:
        if name in _AS_FUNCTIONS:
            return Bound(self.trace.callee(getattr(np, name)), self)
        if name.startswith("_"):
            raise AttributeError(name)
        return self.trace.other_attribute(self, name)


class Flat:
    """As with NumPy's `.flat`, a slice of it is a copy."""

    def __init__(self, line: Any) -> None:
        self.line = line

    def __getitem__(self, index: object) -> Value:
        return self.line[index].__copy__()

    def __setitem__(self, index: object, values: object) -> None:
        self.line[index] = values

    def __len__(self) -> int:
        return len(self.line)

    def __iter__(self) -> Iterator[object]:
        return iter(self.line)


class Adopted(Deferred):
    """One that stands for an array from outside, and turns back into that same object."""

    __slots__ = ("origin",)
    origin: Callable[[], object]


_OPERANDS = NUMBER_TYPES | {Deferred, Adopted}
