"""What `vectorize` and `guvectorize` share: their options, and the base of their classes."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable, Collection, Sequence
from types import FunctionType
from typing import Any, NamedTuple, Self, cast

import numpy as np

from jitsycl.abi.source import helper_of, python_function, signature_of, ufunc_library
from jitsycl.abi.ufuncs import Declared, Form
from jitsycl.errors import InvalidTypeError, InvalidValueError
from jitsycl.kernels import fastmath, pickling

#: Numba's and numba-dpex's. Whichever is named, the arrays choose the device.
_TARGETS = "cpu", "parallel", "cuda", "dpex"
Identity = complex | str | None
Fastmath = bool | Collection[str]


class Settings(NamedTuple):
    identity: Identity
    fastmath: bool | tuple[str, ...]


def settings(
    decorator: str, target: str, identity: Identity, flags: Fastmath, unknown: Collection[str]
) -> Settings:
    for name in unknown:
        raise InvalidTypeError(f"@js.{decorator} has no option {name!r}")
    if target not in _TARGETS:
        raise InvalidValueError(f"@js.{decorator} expected a target of {', '.join(_TARGETS)}, got {target!r}")
    if not (identity is None or isinstance(identity, int | float | complex) or identity == "reorderable"):
        raise InvalidValueError(f'expected a number, None or "reorderable" as the identity, got {identity!r}')
    everything, named = fastmath.parse(flags)
    return Settings(identity, named or everything)


def checked_function(thing: object, decorator: str) -> FunctionType:
    function = python_function(thing)
    if function is None:
        raise InvalidTypeError(f"@js.{decorator} takes a Python function, got {type(thing).__name__}")
    parameters = signature_of(function).parameters.values()
    if not parameters or any(each.kind > each.POSITIONAL_OR_KEYWORD for each in parameters):
        raise InvalidTypeError(
            f"@js.{decorator} needs a function with one positional parameter for each array, "
            f"got {function.__name__}{signature_of(function)}"
        )
    return function


class Ufunc:
    """`abi.source.helper_of` reads `py_func`, `declared`, `form` and `is_numba`."""

    __name__: str
    __qualname__: str

    def __init__(
        self,
        function: FunctionType,
        declared: Sequence[Declared],
        form: Form,
        settings: Settings,
        original: Callable[..., object] | None = None,
    ) -> None:
        """`original` is the object of Numba's that this stands for."""
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self.__module__ = function.__module__ or "__main__"  # `exec` may leave it None
        self.py_func, self.declared, self.form = function, tuple(declared), form
        self._settings, self._original = settings, original
        self.is_numba, self.nin, self.nout = original is not None, form.nin, len(form.cores[form.nin :])
        self.identity = None if isinstance(settings.identity, str) else settings.identity
        self.reorderable, self.fastmath = settings.identity is not None, settings.fastmath

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.reduced(self, self.py_func, self.declared, self.form, self._settings, self._original)

    @classmethod
    def of(cls, thing: object, has_cores: bool) -> Self | None:
        """`thing` if it is one, or one that stands for such an object of Numba's."""
        if isinstance(thing, Ufunc):
            return thing if isinstance(thing, cls) else None
        if isinstance(thing, np.ufunc):
            thing = _owner(thing)
        helper = helper_of(thing)
        if helper is None or helper.form is None or bool(helper.form.cores) != has_cores:
            return None
        return _standing_for(cast(Any, cls), thing, helper.function, tuple(helper.signatures), helper.form)


@functools.lru_cache(maxsize=256)
def _owner(built: np.ufunc) -> object:
    """Numba's object whose `.ufunc` this is, or None.

    `__array_ufunc__` may be given only the built one. That has no reference back, so this searches the heap.
    """
    if "numba" not in sys.modules or ufunc_library(built) is not None:
        return None
    names = ("dufunc", "DUFunc"), ("gufunc", "GUFunc")
    classes = {getattr(sys.modules.get(f"numba.np.ufunc.{module}"), name, None) for module, name in names}
    return next(
        (x for x in gc.get_objects() if type(x) in classes and getattr(x, "ufunc", None) is built), None
    )


@functools.lru_cache(maxsize=256)
def _standing_for(cls: Any, thing: Any, function: FunctionType, declared: Any, form: Form) -> Any:
    """The key has all that can change, as the signatures do when Numba's is frozen."""
    options = getattr(thing, "gufunc_builder", thing).targetoptions
    everything, named = fastmath.parse(options.get("fastmath", False))
    identity = thing.identity
    if identity is None and getattr(thing, "reorderable", False):
        identity = "reorderable"
    return cls(function, declared, form, Settings(identity, named or everything), thing)
