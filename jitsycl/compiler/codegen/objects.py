"""The compiler's view of Python's objects.

What can change is read through the kernel's fingerprint, which records it. So no image depends on anything
that its key and its guards do not cover. The rest is built in, or ours, and is in the toolchain's digest.
"""

import enum
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from jitsycl.abi import classes
from jitsycl.abi.resources import PipeSpec
from jitsycl.abi.signature import is_value
from jitsycl.abi.source import Helper, Reader, Unrecordable
from jitsycl.compiler.core.diagnostics import Refusal, is_ours
from jitsycl.compiler.core.types import Compound, Constant
from jitsycl.compiler.core.values import Value, frame

_NONE: frozenset[str] = frozenset()
#: Their operators go by identity.
_ORDINARY = frozenset([FunctionType, BuiltinFunctionType, ModuleType, type, np.ufunc, frozenset])


def _is_fixed(thing: Any) -> bool:
    if isinstance(thing, type):
        is_ours = classes.module_of(thing).startswith("jitsycl.") or issubclass(thing, classes.Record)
        return is_ours or not classes.is_written_in_python(thing)
    if isinstance(thing, enum.Enum):
        return _is_fixed(type(thing))
    return is_value(thing) or isinstance(thing, np.finfo | np.iinfo | np.ufunc)


class Objects:
    def __init__(self, reader: Reader | None) -> None:
        self._reader = reader
        #: Functions that a kernel defines, and the values that captured tuples have become.
        self.closures: dict[Hashable, FunctionType] = {}
        self.tuples: dict[int, tuple[Any, Value]] = {}
        self._overridden: dict[Any, frozenset[str]] = {}

    def read(self, function: Callable[..., Any], *operands: Any) -> Any:
        """`function(*operands)`, or MISSING if that fails."""
        code = frame().code
        in_our_module = isinstance(operands[0], ModuleType) and code is not None and is_ours(code)
        if in_our_module or all(map(_is_fixed, operands)):
            try:
                return function(*operands)
            except Exception:
                return classes.MISSING
        try:
            if self._reader is None:
                raise Unrecordable(type(operands[0]).__name__)
            return self._reader.read(function, *operands)
        except Unrecordable as error:
            raise Refusal(
                f"the kernel reaches this {error} in a way that cannot be tracked",
                "Work the value out beforehand, and bind it to a global or a closure variable.",
            ) from None

    @staticmethod
    def is_inert(thing: Any) -> bool:
        """Whether built-in functions see nothing of it that could change."""
        is_ordinary = type(thing) in _ORDINARY - {type} or isinstance(thing, PipeSpec)
        return is_ordinary or _is_fixed(thing)

    def function(self, function: Any) -> FunctionType:
        frozen = self._reader and self._reader.frozen(function)
        is_fixed = is_ours(function.__code__) or classes.is_from_namedtuple(function)
        if frozen is None and not is_fixed and function not in self.closures.values():
            raise Refusal(
                f"kernels cannot call {function.__name__}()",
                "jitsycl's docs/language.md lists what they can.",
            )
        return frozen or function

    def helper(self, callee: Any) -> Helper | None:
        return self._reader.helper(callee) if self._reader else None

    def class_of(self, constant: Any) -> Any:
        cls = type(constant)
        return (
            self.read(type, constant)
            if classes.is_written_in_python(cls) and not _is_fixed(constant)
            else cls
        )

    def member(self, cls: type, name: str) -> Any:
        return self.read(classes.member, cls, name)

    def overridden(self, value: Value) -> frozenset[str]:
        """The special methods in which its class differs from the built-in one that kernels take it for."""
        type_ = value.type
        if isinstance(type_, Constant):
            known = type_.value
            if is_value(known) or type(known) in _ORDINARY or isinstance(known, PipeSpec):
                return _NONE
            cls = self.class_of(known)
        elif isinstance(type_, Compound) and type_.kind == "tuple" and type_.detail is not None:
            cls = type_.detail
        elif isinstance(type_, Compound) and type_.kind == "object":
            cls = type_.detail.cls
        else:
            return _NONE
        if cls not in self._overridden:
            self._overridden[cls] = self.read(classes.overridden, cls)
        return self._overridden[cls]
