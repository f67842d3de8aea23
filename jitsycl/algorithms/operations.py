"""What a reduction or a scan combines with, and the type in which it does."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from jitsycl.abi.signature import ConstArg, ScalarArg
from jitsycl.abi.source import numpy_twin
from jitsycl.arrays.array import Array
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.kernels.result_types import result_type
from jitsycl.lang import dtypes
from jitsycl.lang.dtypes import ArrayLike, DTypeLike
from jitsycl.primitives.reducing import Combine
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.view import supported_dtype

#: The minimum and maximum are NumPy's, which pass a nan on.
_NAMED: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_LOGICAL = frozenset([np.logical_and, np.logical_or, np.logical_xor])
#: NumPy reduces with `equal` and `not_equal` only on bools, where they are associative.
_COMMUTATIVE = _LOGICAL.union(
    _NAMED.values(),
    [np.fmin, np.fmax, np.hypot, np.logaddexp, np.logaddexp2, np.gcd, np.lcm, np.equal, np.not_equal],
)
_NOT_ASSOCIATIVE = (
    *(getattr(operator, name) for name in "sub truediv floordiv mod pow lshift rshift lt le gt ge".split()),
    *(pow, math.pow, math.fmod, math.atan2),
)
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


class Operation(NamedTuple):
    combine: Combine
    #: That of the result, to which each element is converted first.
    dtype: np.dtype
    #: What goes in front of the elements, as that type, or None.
    init: np.generic | None

    @property
    def is_ufunc(self) -> bool:
        return isinstance(self.combine, np.ufunc)

    @property
    def commutes(self) -> bool:
        return self.is_ufunc and self.combine in _COMMUTATIVE

    @property
    def identity(self) -> np.generic | None:
        """What NumPy gives for no elements, or None."""
        if not isinstance(self.combine, np.ufunc) or self.combine.identity is None:
            return None
        return self.combine.reduce(np.empty(0, self.dtype), dtype=self.dtype)

    @property
    def neutral(self) -> np.generic | None:
        """What an exclusive scan starts with, or None. Unlike NumPy, it has one for the extremes."""
        if self.combine not in (np.minimum, np.fmin, np.maximum, np.fmax):
            return self.identity
        limits: tuple[float, float] = (False, True) if self.dtype.kind == "b" else (-np.inf, np.inf)
        if self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype).min, np.iinfo(self.dtype).max
        return self.dtype.type(limits[self.combine in (np.minimum, np.fmin)])


def _function(op: str | Combine) -> Combine:
    if isinstance(op, str):
        if op not in _NAMED:
            raise InvalidValueError(f"expected a function or one of {', '.join(_NAMED)}, got {op!r}")
        return _NAMED[op]
    if not callable(op):
        raise InvalidTypeError(f"expected a function or the name of an operation, got {type(op).__name__}")
    op = numpy_twin(op)
    is_unfit_ufunc = isinstance(op, np.ufunc) and op not in _COMMUTATIVE and op is not np.copysign
    if is_unfit_ufunc or op in _NOT_ASSOCIATIVE:
        raise InvalidValueError(
            f"expected an associative function, as elements are combined in parallel, got {op.__name__}"
        )
    return op


def _combined(combine: Any, a: Any, b: Any) -> Any:
    return combine(a, b) if a else a  # the choice gives even a constant result a type


def _function_dtype(combine: Combine, dtype: np.dtype, x: Array) -> np.dtype:
    """The narrowest type that holds both the elements and what a kernel's function makes of them."""
    while not dtype.names:
        args = ConstArg(combine), ScalarArg(dtype, False), ScalarArg(dtype, False)
        result = result_type(_combined, args, x.device.has("fp64")).dtype
        if result is None or (wider := dtypes.promoted_dtype(dtype, result)) == dtype:
            break
        dtype = wider
    return dtype


@functools.cache
def _ufunc_dtype(ufunc: np.ufunc, given: np.dtype, wanted: np.dtype | None) -> np.dtype:
    try:
        return ufunc.reduce(np.ones(1, given), dtype=wanted).dtype
    except TypeError as error:
        raise InvalidTypeError(f"NumPy cannot reduce {given} with {ufunc.__name__}: {error}") from None


def _with_init(dtype: np.dtype, init: complex | np.generic, combine: Combine) -> np.dtype:
    """A first value of a higher kind, such as 0.5 for integers, raises the elements to that kind.

    A whole float does not where that could only lose digits.
    """
    is_whole = type(init) is float and init.is_integer() and dtypes.fits(int(init), dtype)
    if is_whole and dtype.kind in "iu" and isinstance(combine, np.ufunc) and combine is not np.multiply:
        return dtype
    own = np.result_type(init)
    if dtype.names or own.names or _KINDS.get(own.kind, 0) <= _KINDS[dtype.kind]:
        return dtype
    return dtype if dtype.kind == "b" and own.kind in "iu" and init in (0, 1) else np.result_type(dtype, init)


def _converted(init: complex | np.generic, dtype: np.dtype) -> np.generic:
    value = init.item() if isinstance(init, np.generic) else init
    try:
        converted = np.array(value, dtype).flat[0]
        if dtype.kind not in "biu" or converted == value:
            return converted
    except (OverflowError, TypeError, ValueError):
        pass
    raise InvalidValueError(f"expected an init that the result's {dtype} can hold, got {value}: pass dtype=")


def _one_value(init: ArrayLike) -> complex | np.generic:
    if type(init) in (bool, int, float, complex):
        return init  # type: ignore[return-value]
    if (array := host_array(init)).ndim:
        raise InvalidValueError(f"expected one value as init, got shape {array.shape}")
    return array.flat[0]


def resolve(op: str | Combine, x: Array, first: ArrayLike | None, dtype: DTypeLike | None) -> Operation:
    """As in NumPy, sums of bools and small integers have 64 bits, and `np.hypot` of integers is a float."""
    combine, given = _function(op), x.dtype
    wanted = None if dtype is None else dtypes.as_dtype(dtype)
    init = None if first is None else _one_value(first)
    if init is not None and isinstance(combine, np.ufunc) and combine in _LOGICAL:
        init = bool(init)
    if init is not None and wanted is None:
        given = _with_init(given, init, combine)
    if isinstance(combine, np.ufunc):
        result = _ufunc_dtype(combine, given, wanted)
    elif wanted is None:
        result = _function_dtype(combine, given if given == x.dtype else supported(given, x), x)
    else:
        result = wanted
    if wanted is None and result != x.dtype:
        result = supported(result, x)
    return Operation(combine, result, None if init is None else _converted(init, result))


def supported(dtype: np.dtype, x: Array) -> np.dtype:
    """A float that only promotion asked for is float32 where the device lacks it."""
    if dtype == "f2" and not x.device.has("fp16"):
        return np.dtype("f4")
    return supported_dtype(dtype, x.queue)
