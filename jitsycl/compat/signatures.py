"""Reads numba-dpex's signatures, and holds a kernel's launches to them. It loads only if one is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import errors, types

from jitsycl.abi.source import Declared, closest_signature
from jitsycl.compat.core.exceptions import InvalidKernelSpecializationError, MissingSpecializationError
from jitsycl.compat.core.types import ItemType, LocalAccessorType, NdItemType
from jitsycl.errors import InvalidTypeError
from jitsycl.kernels import declarations
from jitsycl.kernels.definition import Definition
from jitsycl.lang.dtypes import Shape, as_dtype, fits
from jitsycl.lang.memory import LocalAccessor
from jitsycl.runtime.interop.importing import view_of

#: A type for each parameter.
Types = tuple[Any, ...]
_NUMBERS, _ITEMS = (types.Number, types.Boolean), (ItemType, NdItemType)
#: A number may become one of a later kind, and never of an earlier one.
_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


class TextSignatureError(InvalidKernelSpecializationError, NotImplementedError):
    """numba-dpex raises the second."""


class NoMatchError(MissingSpecializationError, errors.TypingError):
    """numba-dpex raised the first, and in 0.23 the second."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.msg, self.loc = message, None


def _listed(given: object) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _parts(signature: Any) -> tuple[Any, Types] | None:  # noqa: ANN401 - it finds out what it has been given
    """Its result's type, and its arguments'."""
    result, args = getattr(signature, "return_type", None), getattr(signature, "args", signature)
    return (result, args) if type(args) is tuple and all(isinstance(a, types.Type) for a in args) else None


def _dtype(type_: object) -> np.dtype | None:
    return as_dtype(type_) if isinstance(type_, _NUMBERS) else None


def of_helper(given: object) -> list[Declared]:
    declared = []
    for signature in _listed(given):
        if isinstance(signature, str):
            declared.append(declarations.declared(signature))
        elif parts := _parts(signature):
            declared.append((_dtype(parts[0]), tuple(map(_dtype, parts[1]))))
        else:
            raise InvalidTypeError(
                f"expected a function, or a signature such as float32(float32, int64), got {signature!r}"
            )
    return declared


def of_kernel(given: object) -> list[Types]:
    listed = []
    for signature in _listed(given):
        if isinstance(signature, str):
            raise TextSignatureError(f"a kernel's signature cannot be text: {signature!r}")
        if (parts := _parts(signature)) is None:
            raise InvalidKernelSpecializationError(
                "expected a function, or a signature such as (usm_ndarray(1, 'C', int64), float32), "
                f"got {signature!r}. For a single argument, write void(type)."
            )
        if parts[0] not in (None, types.none):
            raise InvalidKernelSpecializationError(f"a kernel's result must be void, got {parts[0]}")
        listed.append(parts[1])
    return listed


def _is_packed(shape: Sequence[int], strides: Sequence[int], step: int) -> bool:
    """With the first axis fastest."""
    for count, stride in zip(shape, strides, strict=True):
        if count > 1 and stride != step:
            return 0 in shape
        step *= count
    return True


def _array(arg: object) -> tuple[np.dtype, int, str] | None:
    """Its dtype, its number of axes, and all the layouts that it has."""
    array = arg if isinstance(arg, np.ndarray) else view_of(arg)
    if array is None:
        return None
    shape, strides, step = array.shape, array.strides, array.dtype.itemsize
    layouts = "C" * _is_packed(shape[::-1], strides[::-1], step) + "F" * _is_packed(shape, strides, step)
    return array.dtype, len(shape), f"{layouts}A"


def _number(arg: object) -> np.dtype | None:
    if isinstance(arg, np.number | np.bool_):
        return arg.dtype
    return next((np.dtype(cls) for cls in (bool, int, float, complex) if isinstance(arg, cls)), None)


def _accepts(type_: Any, arg: Any) -> bool:  # noqa: ANN401 - Numba has no annotations
    if (wanted := _dtype(type_)) is not None:
        if (given := _number(arg)) is None or _KINDS[given.kind] > _KINDS[wanted.kind]:
            return False
        return wanted.kind not in "iu" or fits(int(arg), wanted)
    if isinstance(type_, types.BaseTuple):
        return isinstance(arg, tuple) and len(arg) == len(type_) and all(map(_accepts, type_, arg))
    if isinstance(type_, LocalAccessorType):
        wanted_array = as_dtype(type_.dtype), type_.ndim
        return isinstance(arg, LocalAccessor) and (arg.dtype, len(arg.shape)) == wanted_array
    array = _array(arg)
    return array is not None and array[:2] == (as_dtype(type_.dtype), type_.ndim) and type_.layout in array[2]


def _converted(type_: Any, arg: Any) -> object:  # noqa: ANN401 - the same
    if isinstance(type_, types.BaseTuple):
        return getattr(arg, "_make", tuple)(map(_converted, type_, arg))
    return arg if (dtype := _dtype(type_)) is None else dtype.type(arg)


def _is_passable(type_: object) -> bool:
    if isinstance(type_, types.BaseTuple):
        return all(map(_is_passable, type_))
    return isinstance(type_.dtype if isinstance(type_, types.Array) else type_, _NUMBERS)


def _described(arg: object) -> str:
    if (array := _array(arg)) is not None:
        return f"usm_ndarray({array[1]}, '{array[2][0]}', {array[0]})"
    return repr(arg) if _number(arg) is not None or isinstance(arg, LocalAccessor) else type(arg).__name__


class Signatures:
    """Those of one kernel."""

    def __init__(self, definition: Definition, listed: list[Types]) -> None:
        self._name, self._listed, names = definition.name, listed, definition.parameters
        self.take_item = any(isinstance(type_, _ITEMS) for type_ in listed[0][:1])
        for signature in listed:
            if len(signature) != len(names):
                raise InvalidKernelSpecializationError(
                    f"kernel '{self._name}': expected a type for each of ({', '.join(names)}), "
                    f"got {len(signature)}"
                )
            for n, (name, type_) in enumerate(zip(names, signature, strict=True)):
                is_item = n == 0 and (self.take_item or definition.names_an_item)
                if not (isinstance(type_, _ITEMS) if is_item else _is_passable(type_)):
                    wanted = "ItemType or NdItemType" if is_item else "a number, array or tuple type"
                    raise InvalidKernelSpecializationError(
                        f"kernel '{self._name}', parameter '{name}': expected {wanted}, got {type_}"
                    )

    def converted(self, size: Shape, local: Shape | None, args: Sequence[object]) -> list[object]:
        """`args` under the signature that fits best."""
        item = [(ItemType if local is None else NdItemType)(len(size))] * self.take_item
        matching: dict[Declared, Types] = {}
        for signature in self._listed:
            rest = signature[len(item) :]
            if (
                [*signature[: len(item)]] == item
                and len(rest) == len(args)
                and all(map(_accepts, rest, args))
            ):
                matching.setdefault((None, tuple(map(_dtype, rest))), rest)
        best = closest_signature(list(matching), list(map(_number, args)))
        if best is None:
            given = ", ".join([*map(str, item), *map(_described, args)])
            known = "".join(f"\n  ({', '.join(map(str, signature))})" for signature in self._listed)
            raise NoMatchError(f"kernel '{self._name}' has no signature for ({given}). It has:{known}")
        return list(map(_converted, matching[best], args))
