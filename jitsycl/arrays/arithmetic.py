"""The operators of an `Array`, and its methods that compute."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jitsycl.arrays import eager, vendor
from jitsycl.fusion import elementwise, methods
from jitsycl.fusion.trace import PYTHON_NUMBERS, Trace, Value
from jitsycl.lang.dtypes import ArrayLike, DTypeLike
from jitsycl.runtime.view import HasView, View

if TYPE_CHECKING:
    from jitsycl.arrays.array import Array

Operator = Callable[..., Any]
_AXES = """axis: An axis, or a tuple of them. By default, all.
        keepdims: Whether those axes stay, with length 1."""
_AXIS = "axis: An axis. By default, the array is flattened."
_DTYPE = "\n        dtype: The type to work in. By default, NumPy's."
_DDOF = "\n        ddof: It divides by the number of elements less this."
_REDUCTION_HELP = """Compute {what} on the device, as NumPy's `{name}` does. This does not wait.

    Args:
        {parameters}
        out: An array on the device that takes the result.

    Returns:
        An `Array`, which is 0-D for a single result. `float(result)` or `.item()` gives a number.

    Raises:
        InvalidTypeError: That is not defined for its dtype.
        ValueError: There is no such axis, `out` does not fit, or an empty array has no such result.
    """


class _HiddenFromNumpy:
    """NumPy's functions look for a method of their own name. Without one, they work on a host copy."""

    def __init__(self, method: Operator) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __get__(self, array: object, owner: type) -> Operator:
        if sys._getframe(1).f_globals.get("__name__", "").startswith("numpy."):  # noqa: SLF001
            raise AttributeError(self._method.__name__)
        return self._method if array is None else self._method.__get__(array, owner)


def _reduction(name: str, what: str, parameters: str) -> _HiddenFromNumpy:
    function = methods.REDUCTIONS[name]

    def method(self: Array, axis: object = None, *args: object, **keywords: object) -> Array:
        result, out = eager.evaluate(function, self, axis, *args, **keywords), keywords.get("out")
        return out if isinstance(out, Arithmetic) else self._of(result)  # type: ignore[return-value]

    method.__name__, method.__qualname__ = name, f"Array.{name}"
    method.__doc__ = _REDUCTION_HELP.format(what=what, name=name, parameters=parameters)
    return _HiddenFromNumpy(method)


def _applied(trace: Trace, wrap: vendor.Wrap, ufunc: np.ufunc, *operands: object) -> Value:
    if ufunc is np.matmul:
        return vendor.matmul(trace, operands[0], operands[1], wrap)
    return elementwise.operate(trace, ufunc, *operands)


def _binary(ufunc: np.ufunc) -> tuple[Operator, Operator, Operator]:
    """The operator, the reflected one and the one in place."""

    def either_way(order: int) -> Operator:
        def method(self: Array, other: object) -> object:
            if type(other) not in PYTHON_NUMBERS and not isinstance(other, Arithmetic | list | tuple):
                return NotImplemented  # the other library's, which for NumPy works on the host
            if self._is_element and ufunc is np.multiply and isinstance(other, list | tuple):
                return NotImplemented  # NumPy would repeat the list, as in `[0] * counts[0]`
            return self._of(
                eager.evaluate(lambda t, a: _applied(t, self._of, ufunc, *(a, other)[::order]), self)
            )

        return method

    def update(trace: Trace, target: Value, other: object, wrap: vendor.Wrap) -> None:
        methods.into(trace, _applied(trace, wrap, ufunc, target, other), target)

    def in_place(self: Array, other: ArrayLike) -> Array | np.generic:
        if self._is_element:  # as in NumPy, `x = a[0]` and `x += 1` leave `a` alone
            return ufunc(self.numpy(), other)
        eager.change(update, self._view, other, self._of)
        return self

    return either_way(1), either_way(-1), in_place


def _unary(ufunc: np.ufunc) -> Operator:
    return lambda self: self._of(eager.evaluate(lambda trace, a: elementwise.apply(trace, ufunc, a), self))


def _on_host(name: str) -> Operator:
    """Element by element. Comparing identities would make `a[0] == 1` quietly false."""
    compare = getattr(operator, name)
    return lambda self, other: compare(self.numpy(), other)


class Arithmetic(HasView):
    _of: Callable[[View], Array]

    __add__, __radd__, __iadd__ = _binary(np.add)
    __sub__, __rsub__, __isub__ = _binary(np.subtract)
    __mul__, __rmul__, __imul__ = _binary(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__, __imod__ = _binary(np.remainder)
    __pow__, __rpow__, __ipow__ = _binary(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _binary(np.matmul)
    __lshift__, __rlshift__, __ilshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _binary(np.right_shift)
    __xor__, __rxor__, __ixor__ = _binary(np.bitwise_xor)
    __and__, __rand__, __iand__ = _binary(np.bitwise_and)
    __or__, __ror__, __ior__ = _binary(np.bitwise_or)
    __neg__, __pos__, __abs__, __invert__ = map(_unary, (np.negative, np.positive, np.absolute, np.invert))
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_on_host, ("eq", "ne", "lt", "le", "gt", "ge"))
    __contains__ = _on_host("contains")
    __hash__ = None  # type: ignore[assignment]

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    sum = _reduction("sum", "the sum", _AXES + _DTYPE)
    prod = _reduction("prod", "the product", _AXES + _DTYPE)
    mean = _reduction("mean", "the mean", _AXES + _DTYPE)
    var = _reduction("var", "the variance", _AXES + _DTYPE + _DDOF)
    std = _reduction("std", "the standard deviation", _AXES + _DTYPE + _DDOF)
    min = _reduction("min", "the smallest element", _AXES)
    max = _reduction("max", "the largest element", _AXES)
    any = _reduction("any", "whether any element is true", _AXES)
    all = _reduction("all", "whether every element is true", _AXES)
    argmin = _reduction("argmin", "the index of the smallest element", _AXIS)
    argmax = _reduction("argmax", "the index of the largest element", _AXIS)
    cumsum = _reduction("cumsum", "running sums", _AXIS + _DTYPE)
    cumprod = _reduction("cumprod", "running products", _AXIS + _DTYPE)

    @_HiddenFromNumpy
    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """Convert its elements on the device. This does not wait.

        Args:
            dtype: The new type. Complex numbers that become real lose their imaginary parts.
            copy: If False, an array of that dtype is not copied.

        Returns:
            A contiguous `Array`.

        Raises:
            InvalidTypeError: A device cannot hold `dtype`, or only one of the two is a record.
        """
        return self._of(eager.evaluate(methods.astype, self, dtype, copy=copy))

    @_HiddenFromNumpy
    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
        """Limit its elements on the device, as NumPy's `clip` does. This does not wait.

        Args:
            min: The lowest value, as a number or an array, or None for no limit.
            max: The highest.

        Returns:
            A new `Array`.

        Raises:
            InvalidTypeError: Its elements have no order.
            InvalidValueError: The shapes do not broadcast.
        """
        return self._of(eager.evaluate(methods.clip, self, min, max))

    def ravel(self) -> Array:
        """Get its elements along one axis, in C order.

        Returns:
            A view if it is contiguous, and otherwise a copy.
        """
        return self._of(eager.evaluate(methods.ravel, self))
