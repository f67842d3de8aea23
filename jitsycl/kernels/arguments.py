"""Sorts a launch's arguments into their types, their words and their arrays."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from jitsycl.abi import classes
from jitsycl.abi.resources import GlobalSpec, PipeSpec
from jitsycl.abi.signature import NARROW_SPAN, Arg, ArrayArg, ConstArg, LocalArg, ScalarArg, TupleArg
from jitsycl.errors import Error, InvalidTypeError, InvalidValueError, LaunchTypeError, LaunchValueError
from jitsycl.lang import dtypes
from jitsycl.lang.memory import LocalAccessor
from jitsycl.runtime import interop, transfer
from jitsycl.runtime.array import Array

BOOL, INT, FLOAT, COMPLEX = (ScalarArg(np.dtype(kind), True) for kind in (bool, int, float, complex))


class Arguments:
    """Arrays are listed with the number of their first word, and a name for messages."""

    __slots__ = ("arrays", "host_arrays", "kernel", "locals", "types", "words")

    def __init__(
        self, kernel: str, names: tuple[str, ...], constants: frozenset[str], values: tuple[Any, ...]
    ) -> None:
        self.kernel = kernel
        self.words: list[Any] = []
        self.arrays: list[tuple[int, str, Array]] = []
        self.host_arrays: list[tuple[int, str, np.ndarray[Any, Any]]] = []
        self.locals: list[tuple[str, LocalAccessor]] = []
        self.types = tuple(
            [
                self._constant(name, value) if name in constants else self._add(name, value)
                for name, value in zip(names, values, strict=True)
            ]
        )

    @property
    def are_narrow(self) -> bool:
        """Whether 32-bit offsets reach all of every array. A host array is packed until it is staged."""
        return all(array._layout.is_narrow for _, _, array in self.arrays) and all(
            host.nbytes < NARROW_SPAN for _, _, host in self.host_arrays
        )

    def problem(self, name: str, error: Exception) -> Error:
        kind = LaunchTypeError if isinstance(error, TypeError) else LaunchValueError
        return kind(f"kernel '{self.kernel}', argument '{name}': {error}")

    def _constant(self, name: str, value: Any) -> Arg:
        if (hasattr(value, "ndim") and not isinstance(value, np.generic | np.dtype | type)) or isinstance(
            value, list | dict | set
        ):
            raise self.problem(
                name,
                TypeError(
                    f"expected a number, string, tuple or function for js.Const, got {type(value).__name__}"
                ),
            )
        return ConstArg(value)

    def _add(self, name: str, value: Any) -> Arg:
        kind, words = type(value), self.words
        if kind is float:
            words.append(value)
            return FLOAT
        if kind is int and -(2**63) <= value < 2**63:
            words.append(value)
            return INT
        try:
            if kind is Array:
                self.arrays.append((len(words), name, value))
                described, own = value._argument
                words += own
                return described
            return self._add_other(name, value)
        except (LaunchTypeError, LaunchValueError):
            raise
        except (InvalidTypeError, InvalidValueError) as error:
            raise self.problem(name, error) from None

    def _add_other(self, name: str, value: Any) -> Arg:
        words = self.words
        if isinstance(value, np.void) and value.dtype.names:
            return self._add_tuple(name, [value[field] for field in value.dtype.names], value.dtype.names)
        is_number = isinstance(value, int | float | complex | np.number)
        if isinstance(value, enum.Flag) or (is_number and classes.has_own_operators(type(value))):
            return ConstArg(value)  # so that its operators can be called
        if isinstance(value, np.generic):
            dtype = dtypes.as_dtype(value.dtype)
            words += [float(value.real), float(value.imag)] if dtype.kind == "c" else [value.item()]
            return ScalarArg(dtype, False)
        if isinstance(value, bool | float):
            words.append(value)
            return BOOL if isinstance(value, bool) else FLOAT
        if isinstance(value, int):
            if not -(2**63) <= value < 2**64:
                raise InvalidValueError(f"expected an integer that fits 64 bits, got {value}")
            return self._add(name, int(value) if value < 2**63 else np.uint64(value))
        if isinstance(value, complex):
            words += [value.real, value.imag]
            return COMPLEX
        if isinstance(value, tuple | np.ndarray) and (problem := classes.lost_in_a_kernel(value)):
            raise InvalidTypeError(problem)
        if isinstance(value, tuple):
            items = list(tuple.__iter__(value))
            return self._add_tuple(name, items, getattr(value, "_fields", None), classes.tuple_class(value))
        if isinstance(value, LocalAccessor):
            self.locals.append((name, value))
            words += [value.nbytes, *value.shape]
            return LocalArg(value.dtype, len(value.shape), value.shape)
        if (
            value is None
            or isinstance(value, GlobalSpec | PipeSpec | np.dtype | enum.Enum)
            or callable(value)
        ):
            return ConstArg(value)
        array = None if isinstance(value, np.ndarray) else interop.device_array(value)
        return self._add_host_array(name, value) if array is None else self._add(name, array)

    def _add_tuple(
        self, name: str, items: Any, fields: tuple[str, ...] | None, cls: type | None = None
    ) -> Arg:
        return TupleArg(tuple(map(self._add, TupleArg(items, fields).labels(name), items)), fields, cls)

    def _add_host_array(self, name: str, value: Any) -> Arg:
        if not hasattr(value, "__array__") and not hasattr(value, "__dlpack__"):
            advice = ": convert it with np.array(), or to a tuple" if isinstance(value, list) else ""
            raise InvalidTypeError(
                f"expected an array, a number, a tuple or a LocalAccessor, got {type(value).__name__}{advice}"
            )
        value = transfer.unwrapped(value)
        host = transfer.host_array(value)
        if not isinstance(value, np.ndarray) and (host.base is None and host is not np.asarray(value)):
            host.flags.writeable = False  # a copy, so what the kernel wrote would be lost
        self.host_arrays.append((len(self.words), name, host))
        self.words += [0] * (1 + 2 * host.ndim)
        return ArrayArg(host.dtype.newbyteorder("="), host.ndim, "C", False)
