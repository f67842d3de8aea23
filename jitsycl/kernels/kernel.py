"""The decorators."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any, NamedTuple

from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Options
from jitsycl.abi.source import python_function
from jitsycl.errors import InvalidTypeError, InvalidValueError, LaunchTypeError
from jitsycl.kernels import declarations, pickling
from jitsycl.kernels.fastmath import parse as parse_fastmath
from jitsycl.kernels.launch import Launcher, checked_range
from jitsycl.kernels.variants import Variants
from jitsycl.lang.dtypes import as_dtype
from jitsycl.lang.memory import Const
from jitsycl.lang.ranges import NdRange, Range

#: numba-dpex's options for its host side, which programs written for it may still pass.
_IGNORED_OPTIONS = frozenset(
    "cache debug inline_threshold no_cfunc_wrapper no_compile no_cpython_wrapper release_gil".split()
)
_MAX_RANGES = 64
_EXACT_RANGES = frozenset([int, Range, NdRange])


def _is_const(annotation: Any) -> bool:
    """It is a string under `from __future__ import annotations`."""
    return annotation is Const or (isinstance(annotation, str) and annotation.rpartition(".")[2] == "Const")


def _function_of(thing: Any, decorator: str) -> FunctionType:
    function = python_function(thing)
    if function is None:
        raise InvalidTypeError(
            f"@js.{decorator} takes a Python function, got {type(thing).__name__}. "
            "Kernels need no signature: each launch compiles for its own arguments."
        )
    return function


def _refuse_unknown(options: dict[str, Any], decorator: str) -> None:
    for name in options.keys() - _IGNORED_OPTIONS:
        raise InvalidTypeError(f"@js.{decorator} has no option {name!r}")


class Compiled(NamedTuple):
    signature: str
    image: KernelImage


class Kernel:
    """Launch it with `kernel[range](*arguments)`."""

    __name__: str

    def __init__(self, function: FunctionType, options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self.options = function, options
        parameters = list(inspect.signature(function, follow_wrapped=False).parameters.values())
        if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
            raise InvalidTypeError(f"kernel '{self.__name__}' cannot take **keywords")
        self._all_names = tuple(parameter.name for parameter in parameters)
        self._names = self._all_names[1:]
        self._constants = frozenset(p.name for p in parameters if _is_const(p.annotation))
        positional = all(parameter.kind < parameter.VAR_POSITIONAL for parameter in parameters)
        #: With this many positional arguments, there is nothing to bind.
        self._arity = len(self._names) if positional and parameters else -1
        self._variants = Variants(function, options, self._all_names)
        self._ranges: dict[Any, Any] = {}

    def _bind(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        signature = inspect.signature(self.py_func, follow_wrapped=False)
        try:
            bound = signature.bind(None, *args, **keywords)
        except TypeError as error:
            raise LaunchTypeError(
                f"kernel '{self.__name__}': expected the {len(self._names)} "
                f"argument{'s' * (len(self._names) != 1)} ({', '.join(self._names)}) "
                f"after its first parameter, which is the work-item, got {len(args) + len(keywords)}: {error}"
            ) from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())[1:]

    def __getitem__(self, space: Any) -> Launcher:
        # Not just anything that is equal: 2.0 and True must not find the range 2 or 1.
        kind = type(space)
        if kind not in _EXACT_RANGES and (kind is not tuple or set(map(type, space)) != {int}):
            return Launcher(self, *checked_range(self.__name__, space))
        key = (space.global_range, space.local_range) if kind is NdRange else space
        checked = self._ranges.get(key)
        if checked is None:
            if len(self._ranges) >= _MAX_RANGES:
                self._ranges.clear()
            checked = self._ranges[key] = checked_range(self.__name__, space)
        return Launcher(self, *checked)

    def __call__(self, *args: Any, **keywords: Any) -> None:
        raise LaunchTypeError(f"kernel '{self.__name__}' needs a range: write {self.__name__}[n](...)")

    __iter__ = None  # or Python would iterate through __getitem__ for ever

    @property
    def compiled(self) -> list[Compiled]:
        """What this process has compiled it for, or loaded from the cache."""
        return [Compiled(signature, image) for (signature, _), image in self._variants.latest.copy().items()]

    def __reduce__(self) -> Any:
        return pickling.reduced(self, self.py_func, self.options)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(self._all_names)})>"


def kernel(
    function: Callable[..., Any] | None = None,
    *,
    check: bool = False,
    fastmath: bool | Collection[str] = False,
    wraparound: bool = True,
    real: Any = None,
    sub_group_size: int | None = None,
    **ignored: Any,
) -> Any:
    """Make a kernel of a function whose first parameter is the work-item.

    check: test every index, and raise `KernelError` for one that is out of bounds.
    fastmath: let the compiler reorder arithmetic, and assume that there is no nan or inf. A set of
        LLVM's flags, such as {"contract"}, allows only those.
    wraparound: whether negative indices count from the end.
    real: the type of Python floats, "float32" or "float64". By default the arguments decide.
    sub_group_size: one of `device.info.sub_group_sizes`, which the kernel then requires.
    """
    _refuse_unknown(ignored, "kernel")
    if real is not None:
        real = as_dtype(real).name
        if real not in ("float32", "float64"):
            raise InvalidValueError(f"real must be float32 or float64, got {real}")
    if sub_group_size is not None and (type(sub_group_size) is not int or sub_group_size < 1):
        raise InvalidValueError(f"sub_group_size must be a positive integer, got {sub_group_size!r}")
    all_flags, flags = parse_fastmath(fastmath)
    options = Options(bool(check), all_flags, bool(wraparound), real, sub_group_size, flags)

    def decorate(function: Any) -> Kernel:
        return Kernel(_function_of(function, "kernel"), options)

    return decorate if function is None else decorate(function)


class DeviceFunction:
    """A helper for kernels. Called on the host, it is the Python function."""

    __name__: str

    def __init__(self, function: FunctionType, declared: list[declarations.Declared]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self.declared = function, declared

    def __reduce__(self) -> Any:
        return pickling.reduced(self, self.py_func, self.declared)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.py_func(*args, **keywords)

    def __repr__(self) -> str:
        return f"<device_func {self.__name__}>"


def device_func(func_or_sig: Any = None, **ignored: Any) -> Any:
    """Mark a helper. Plain functions work too.

    It also takes a Numba signature of numbers, as an object or a string such as "f8(f8, i4)", or a list
    of them. The closest one converts the arguments and the result.
    """
    _refuse_unknown(ignored, "device_func")
    if func_or_sig is None or isinstance(func_or_sig, list):
        signatures = func_or_sig or []
    elif declarations.is_signature(func_or_sig):
        signatures = [func_or_sig]
    else:
        return DeviceFunction(_function_of(func_or_sig, "device_func"), [])
    declared = [declarations.declared(signature) for signature in signatures]
    return lambda function: DeviceFunction(_function_of(function, "device_func"), declared)
