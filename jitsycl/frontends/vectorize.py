"""`@js.vectorize`, which makes a ufunc of a function of numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from jitsycl.abi import ufuncs
from jitsycl.abi.resources import table_dtype
from jitsycl.abi.signature import ScalarArg
from jitsycl.abi.source import python_function
from jitsycl.abi.ufuncs import Form, Operand
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.frontends import folds, host_calls, signatures, ufunc
from jitsycl.frontends.ufunc import Fastmath, Identity, Ufunc
from jitsycl.fusion import elementwise, reductions
from jitsycl.fusion.trace import Trace, Value
from jitsycl.kernels.result_types import result_type
from jitsycl.lang.dtypes import NUMBERS, python_dtype

Loop = tuple[np.dtype, ...]


class Vectorized(Ufunc):
    """A function of numbers that also takes arrays, element by element. Make one with `@js.vectorize`.

    Attributes:
        py_func: The Python function.
        nin: The number of its inputs.
        identity: What a reduction of no elements gives, or None.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.nout = 1
        self._loops: dict[object, tuple[Loop, Callable[[], bool] | None]] = {}

    def loop(self, operands: tuple[Operand, ...], fp64: bool) -> Loop:
        """Choose the types in which it runs.

        Args:
            operands: For each input a dtype, or `int`, `float` or `complex` for a Python number.
            fp64: Whether the device has float64. If not, float32 takes its place.

        Returns:
            The dtypes of the inputs, and then that of the result.

        Raises:
            InvalidTypeError: The operands fit no signature.
            CompileError: It has no signatures, and cannot be compiled for these.
        """
        # A dtype is equal to the class that it is the default for.
        key = operands, tuple(map(type, operands)), fp64
        loop, is_current = self._loops.get(key, (None, None))
        if loop is None or not (is_current is None or is_current()):
            loop, _ = self._loops[key] = self._find_loop(operands, fp64)
        return loop

    def _find_loop(self, operands: tuple[Operand, ...], fp64: bool) -> tuple[Loop, Callable[[], bool] | None]:
        if len(operands) != self.nin:
            raise ufuncs.wrong_count(self.__name__, self.nin, 1, len(operands))
        given = [
            x if isinstance(x, type) and x in (int, float, complex) else _number(self, x) for x in operands
        ]
        real, result = table_dtype(np.dtype(float), fp64), None
        if self.declared:
            result, types = ufuncs.first_safe(self.__name__, self.declared, given, real)
        else:
            types = tuple(self._adapted(operand, given, real) for operand in given)
        inputs = tuple(table_dtype(cast(np.dtype, dtype), fp64) for dtype in types)
        if result is not None:
            return (*inputs, table_dtype(result, fp64)), None
        found = result_type(self, [ScalarArg(dtype, False) for dtype in inputs], fp64)
        assert found.dtype is not None  # the compiler refuses any other result
        return (*inputs, table_dtype(found.dtype, fp64)), found.is_current

    def _adapted(self, operand: Operand, operands: Sequence[Operand], real: np.dtype) -> np.dtype:
        """A Python number takes the others' width, but keeps its kind, so that an int can still count."""
        if not isinstance(operand, type):
            return operand
        kinds = "iu" if operand is int else "fc"
        alike = [x for x in operands if not isinstance(x, type) and x.kind in kinds]
        if not alike or self.is_numba:
            return ufuncs.default_dtype(operand, real)
        common = np.result_type(*alike)
        if operand is int:
            return common if common.kind in kinds else np.dtype(int)
        return python_dtype(np.dtype(operand).kind, np.finfo(common).dtype)

    def __call__(self, *args: object, out: object = None) -> Any:
        """Run the function on the device, for each element of the inputs.

        Args:
            args: Arrays, lists and numbers, which are broadcast together. The output may follow them.
            out: An array that takes the result. It may overlap the inputs.

        Returns:
            `out`, or else an array of the same library as the first input on a device. With no such input,
            it is a NumPy array or scalar.

        Raises:
            InvalidTypeError: The inputs fit no signature, or `out` cannot hold the result's kind of number.
            InvalidValueError: The shapes do not fit, or `out` is read-only.
            CompileError: The function has something that a device cannot do.
        """
        return host_calls.call(self.__name__, self._applied, *_split(self, args, out))

    def _applied(self, trace: Trace, inputs: Sequence[object], out: object) -> Value:
        return applied(trace, self, inputs, out)

    def reduce(self, array: object, axis: reductions.Axes = 0, *, keepdims: bool = False) -> Any:
        """Combine the elements along an axis, as NumPy's `ufunc.reduce` does.

        With an `identity`, the function must be associative, and they are combined in parallel. Otherwise
        one work-item makes each result, in order.

        Args:
            array: Any array or list.
            axis: An axis. With an `identity` it may be a tuple of them, or None for all.
            keepdims: Whether those axes stay, with length 1.

        Returns:
            An array of the same library as `array`.

        Raises:
            InvalidTypeError: The function cannot take its own result.
            InvalidValueError: It has not two inputs, there is no such axis, or it needs an identity.
        """
        return host_calls.call(
            self.__name__, lambda trace, x, _: folds.reduce(trace, self, x[0], axis, keepdims), [array], None
        )

    def accumulate(self, array: object, axis: int = 0) -> Any:
        """Give each running result of `reduce`, as NumPy's `ufunc.accumulate` does.

        Args:
            array: Any array or list.
            axis: The axis along which it runs.

        Returns:
            An array of the same shape and library as `array`.

        Raises:
            InvalidTypeError: The function cannot take its own result.
            InvalidValueError: It has not two inputs, or there is no such axis.
        """
        return host_calls.call(
            self.__name__, lambda trace, x, _: folds.accumulate(trace, self, x[0], axis), [array], None
        )

    def __repr__(self) -> str:
        return f"<vectorized {self.__name__}>"


def _number(function: Vectorized, operand: Operand) -> np.dtype:
    dtype = np.dtype(operand).newbyteorder("=")
    if dtype not in NUMBERS:
        raise InvalidTypeError(f"{function.__name__}() takes numbers, got {dtype}")
    return dtype


def _split(function: Vectorized, args: Sequence[object], out: object) -> tuple[Sequence[object], object]:
    """The inputs and the output, which may come after them, or as `out`, alone or in a tuple."""
    nin = function.nin
    outs = [*args[nin:], *(() if out is None else out if isinstance(out, tuple) else (out,))]
    if len(args) < nin or len(outs) > 1:
        raise ufuncs.wrong_count(function.__name__, nin, 1, len(args[:nin]) + len(outs))
    return args[:nin], outs[0] if outs else None


def applied(trace: Trace, function: Vectorized, operands: Sequence[object], out: object = None) -> Value:
    """Record `function(*operands, out=out)`, which fuses with the rest of the trace."""
    inputs, out = _split(function, operands, out)
    ready = trace.ready(*inputs)
    dtypes = function.loop(tuple(map(elementwise.kind_of, ready)), trace.floats.fp64)
    return host_calls.into(trace, elementwise.call(trace, function, dtypes, *ready), out)


def vectorized(thing: object) -> Vectorized | None:
    """`thing` if it is ours, ours for one that `numba.vectorize` made, and otherwise None."""
    return Vectorized.of(thing, has_cores=False)


def _decorated(declared: list[signatures.Signature], settings: ufunc.Settings, thing: object) -> Vectorized:
    function = ufunc.checked_function(thing, "vectorize")
    name, nin = function.__name__, function.__code__.co_argcount
    for result, parameters in declared:
        if len(parameters) != nin:
            raise InvalidValueError(
                f"{name}() has {nin} parameters, and a signature of it has {len(parameters)}"
            )
        if any(each.ndim or each.dtype.names for each in filter(None, (result, *parameters))):
            raise InvalidValueError(
                f"a signature of {name}() must have only numbers: for arrays, use guvectorize"
            )
    loops = [(result and result.dtype, tuple(each.dtype for each in given)) for result, given in declared]
    return Vectorized(function, loops, Form(nin), settings)


def vectorize(
    ftylist_or_function: object = None,
    *,
    target: str = "cpu",
    nopython: bool = True,
    cache: bool = False,
    identity: Identity = None,
    fastmath: Fastmath = False,
    **ignored: object,
) -> Any:
    """Make a ufunc of a function of numbers, as `numba.vectorize` does.

    Args:
        ftylist_or_function: The function. Or a Numba signature, as an object or a string such as
            "f4(f4, i4)", or a list of them: the first that the inputs cast to safely is then used.
        target: "cpu", "parallel", "cuda" or "dpex". It has no effect, as the arrays choose the device.
        nopython: No effect. The function is always compiled.
        cache: No effect. Compiled code is always cached.
        identity: What a reduction of no elements gives: a number, None or "reorderable". Any but None
            says that the function is associative, so that `reduce` can work in parallel.
        fastmath: No effect. The function is part of a larger kernel, whose own setting holds.
        ignored: There are no other options, so any is refused.

    Returns:
        The ufunc, or with no function a decorator.

    Raises:
        InvalidTypeError: The first argument is none of those, or an option is unknown.
        InvalidValueError: A signature does not fit the function, or an option has a wrong value.

    Example:
        >>> @js.vectorize
        ... def relu(x):
        ...     return x if x > 0 else 0
        >>> relu(js.asarray([[-1, 3], [5, -2]])).tolist()
        [[0, 3], [5, 0]]
    """
    settings = ufunc.settings("vectorize", target, identity, fastmath, ignored)
    if python_function(ftylist_or_function) is not None:
        return _decorated([], settings, ftylist_or_function)
    return functools.partial(_decorated, signatures.parsed(ftylist_or_function, "vectorize"), settings)
