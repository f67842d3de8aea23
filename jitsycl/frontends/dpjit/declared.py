"""What the decorator records of a function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from jitsycl.abi.source import closest_signature, signature_of
from jitsycl.errors import InvalidTypeError
from jitsycl.frontends.dpjit.settings import Settings
from jitsycl.frontends.dpjit.syntax import source
from jitsycl.frontends.signatures import Parameter, Signature
from jitsycl.kernels import pickling


def _fits(wanted: Parameter, given: Any) -> bool:
    if not wanted.ndim:
        return not getattr(given, "shape", ()) and (hasattr(given, "dtype") or np.isscalar(given))
    return (getattr(given, "dtype", None), getattr(given, "ndim", None)) == wanted


def _shown(thing: Any) -> str:
    ndim, dtype = getattr(thing, "ndim", 0), getattr(thing, "dtype", type(thing).__name__)
    return f"{dtype}[{', '.join(':' * ndim)}]" if ndim else str(dtype)


class Declared:
    __name__: str
    __qualname__: str

    def __init__(
        self,
        function: FunctionType,
        settings: Settings,
        signatures: Sequence[Signature],
        excerpt: source.Excerpt | None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self.py_func, self.settings, self.signatures, self._excerpt = function, settings, signatures, excerpt
        #: What runs in its place, and the code that this was made from, which a notebook may reload.
        self.translation: Callable[..., Any] | None = None
        self.translated_code: object = None
        #: The lines that have been warned of.
        self.warned: set[tuple[str, int]] = set()
        if excerpt is not None:
            source.keep(function, excerpt)

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.reduced(self, self.py_func, self.settings, self.signatures, self._excerpt)

    def matched(
        self, args: Sequence[object], keywords: dict[str, object], callee: Callable[[Any], Any]
    ) -> tuple[Signature, Sequence[object]]:
        """The signature that fits, and the arguments with their numbers converted to it."""
        bound = signature_of(self.py_func).bind(*args, **keywords)
        bound.apply_defaults()
        fitting = {
            (None, tuple(each.dtype for each in signature.parameters)): signature
            for signature in reversed(self.signatures)
            if len(signature.parameters) == len(bound.args)
            and all(map(_fits, signature.parameters, bound.args))
        }
        if not fitting:
            taken = " or ".join(f"({', '.join(map(_shown, each.parameters))})" for each in self.signatures)
            raise InvalidTypeError(
                f"{self.__name__}() takes {taken}, got ({', '.join(map(_shown, bound.args))})"
            )
        given = [np.dtype(getattr(arg, "dtype", type(arg))) for arg in bound.args]
        signature = fitting[closest_signature(list(fitting), given)]  # type: ignore[index]
        pairs = zip(signature.parameters, bound.args, strict=True)
        return signature, [arg if wanted.ndim else callee(wanted.dtype.type)(arg) for wanted, arg in pairs]
