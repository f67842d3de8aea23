"""The decorators."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Collection
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Options
from jitsycl.abi.source import is_given_self, is_method, python_function
from jitsycl.errors import InvalidTypeError, InvalidValueError, LaunchTypeError
from jitsycl.kernels import declarations, pickling
from jitsycl.kernels.checks import checked_range
from jitsycl.kernels.definition import Definition
from jitsycl.kernels.fastmath import parse as parse_fastmath
from jitsycl.kernels.launch import Launcher
from jitsycl.lang.dtypes import DTypeLike, as_dtype
from jitsycl.lang.ranges import NdRange, Range, Space

#: numba-dpex's options for its host side, which programs written for it may still pass.
_IGNORED_OPTIONS = frozenset(
    "cache debug inline_threshold no_cfunc_wrapper no_compile no_cpython_wrapper release_gil".split()
)
_MAX_RANGES = 64
_EXACT_RANGES = frozenset([int, Range, NdRange])


def _function_of(thing: object, decorator: str) -> FunctionType:
    function = python_function(thing)
    if function is None:
        raise InvalidTypeError(
            f"@js.{decorator} takes a Python function, got {type(thing).__name__}. "
            "Kernels need no signature: each launch compiles for its own arguments."
        )
    return function


def _refuse_unknown(options: dict[str, object], decorator: str) -> None:
    for name in options.keys() - _IGNORED_OPTIONS:
        raise InvalidTypeError(f"@js.{decorator} has no option {name!r}")


class Compiled(NamedTuple):
    signature: str
    image: KernelImage


class Kernel:
    """A function that runs on a device, once for each work-item of a range. Make one with `@js.kernel`.

    `kernel[range](*arguments)` launches it. It is compiled at the first launch with each list of types.
    In a class, `def push(self, item)` is a method, and is launched as `fluid.push[range]()`.

    Attributes:
        py_func: The Python function.
    """

    __name__: str
    __qualname__: str

    def __init__(self, function: FunctionType, options: Options) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self.options = function, options
        alive = weakref.ref(self)
        self._definition = Definition(function, options, lambda: alive() or Kernel(function, options))
        self._launchers: dict[object, Launcher] = {}

    def __getitem__(self, space: Space) -> Launcher:
        """Choose the range of a launch.

        Args:
            space: The number of work-items, a tuple of up to three numbers, or an `NdRange` for work-groups.

        Returns:
            A `Launcher`. Call it with the arguments, or use its `on`, `bind` or `compile`.

        Raises:
            LaunchError: The range is negative or too large, or its work-groups do not divide it.
        """
        if type(space) is int and (launcher := self._launchers.get(space)) is not None:
            return launcher
        # Not just anything that is equal: 2.0 and True must not find the range 2 or 1.
        if type(space) not in _EXACT_RANGES and (type(space) is not tuple or set(map(type, space)) != {int}):
            return Launcher(self._definition, *checked_range(self.__name__, space))
        key = (space.global_range, space.local_range) if type(space) is NdRange else space
        launcher = self._launchers.get(key)
        if launcher is None:
            if len(self._launchers) >= _MAX_RANGES:
                self._launchers.clear()
            launcher = self._launchers[key] = Launcher(self._definition, *checked_range(self.__name__, space))
        return launcher

    def __get__(self, instance: object, owner: type | None = None) -> Kernel | KernelMethod:
        return self if instance is None or not self._definition.is_method else KernelMethod(self, instance)

    def __call__(self, *args: object, **keywords: object) -> None:
        raise LaunchTypeError(f"kernel '{self.__name__}' needs a range: write {self.__name__}[n](...)")

    __iter__ = None  # or Python would iterate through __getitem__ for ever

    @property
    def compiled(self) -> list[Compiled]:
        """Pairs of a signature and its image, for all that this process has compiled or loaded."""
        latest = self._definition.variants.latest.copy()
        return [Compiled(signature, image) for (signature, _), image in latest.items()]

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.reduced(self, self.py_func, self.options)

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(self._definition.parameters)})>"


class KernelMethod:
    """A kernel whose first parameter is `self`, as an object gives it: `fluid.push[n](dt)`."""

    __slots__ = "__func__", "__self__"
    __iter__ = None

    def __init__(self, function: Kernel, instance: object) -> None:
        self.__func__, self.__self__ = function, instance

    def __getitem__(self, space: Space) -> Launcher:
        return self.__func__[space]._of(self.__self__)  # noqa: SLF001

    def __call__(self, *args: object, **keywords: object) -> None:
        self.__func__()

    def __getattr__(self, name: str) -> object:
        return getattr(self.__func__, name)

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self.__self__, self.__func__.__name__)

    def __repr__(self) -> str:
        return f"<kernel {self.__func__.__qualname__} of a {type(self.__self__).__name__}>"


def definition_of(kernel: Kernel) -> Definition:
    return kernel._definition  # noqa: SLF001


def kernel(
    function: Callable[..., object] | None = None,
    *,
    check: bool = False,
    fastmath: bool | Collection[str] = False,
    wraparound: bool = True,
    real: DTypeLike | None = None,
    sub_group_size: int | None = None,
    **ignored: object,
) -> Any:  # noqa: ANN401 - a kernel or a decorator, which only overloads of every option could tell apart
    """Make a kernel of a function whose first parameter is the work-item.

    Args:
        function: The function. Without it, this gives a decorator with the options.
        check: Test every index, and raise a `KernelError` for one that is out of bounds.
        fastmath: Let the compiler reorder arithmetic, and assume that there is no nan or inf. A set of
            LLVM's flags, such as {"contract"}, allows only those.
        wraparound: Whether negative indices count from the end.
        real: The type of Python floats, "float32" or "float64". By default the arguments decide.
        sub_group_size: One of `device.info.sub_group_sizes`, which the kernel then requires.
        ignored: numba-dpex's options for its host side, such as `cache`, which have no effect.

    Returns:
        A `Kernel`. Launch it with `kernel[range](*arguments)`.

    Raises:
        InvalidTypeError: `function` is not a Python function, or an option is unknown.
        InvalidValueError: An option has a wrong value.

    Example:
        >>> @js.kernel
        ... def saxpy(item, a, x, y):
        ...     i = item.get_id(0)
        ...     y[i] += a * x[i]
        >>> x, y = js.arange(4, dtype="float32"), js.ones(4, "float32")
        >>> event = saxpy[4](2.0, x, y)
        >>> y.tolist()
        [1.0, 3.0, 5.0, 7.0]
    """
    _refuse_unknown(ignored, "kernel")
    real_name = None if real is None else as_dtype(real).name
    if real_name not in (None, "float32", "float64"):
        raise InvalidValueError(f"real must be float32 or float64, got {real_name}")
    if sub_group_size is not None and (type(sub_group_size) is not int or sub_group_size < 1):
        raise InvalidValueError(f"sub_group_size must be a positive integer, got {sub_group_size!r}")
    all_flags, flags = parse_fastmath(fastmath)
    options = Options(bool(check), all_flags, bool(wraparound), real_name, sub_group_size, flags)

    def decorate(function: object) -> Kernel:
        return Kernel(_function_of(function, "kernel"), options)

    return decorate if function is None else decorate(function)


def for_any_size(made: Kernel) -> Kernel:
    """The same kernel, with no variants for short rows, or for arrays that are aligned or apart."""
    return Kernel(made.py_func, made.options._replace(speculates=False))


class DeviceFunction:
    """A helper for kernels. Called on the host, it is the Python function."""

    __name__: str
    __qualname__: str

    def __init__(self, function: FunctionType, declared: list[declarations.Declared]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self.declared = function, declared

    def __reduce__(self) -> str | tuple[object, ...]:
        return pickling.reduced(self, self.py_func, self.declared)

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None or not is_method(self.py_func) else MethodType(self, instance)

    def __call__(self, *args: object, **keywords: object) -> object:
        is_repeated = is_method(self.py_func) and is_given_self(self.py_func, len(args) - 1)
        return self.py_func(*args[is_repeated:], **keywords)

    def __repr__(self) -> str:
        return f"<device_func {self.__name__}>"


def device_func(func_or_sig: object = None, **ignored: object) -> Callable[..., object]:
    """Mark a function as a helper for kernels. This is optional, since kernels can call plain functions too.

    Args:
        func_or_sig: The function. Or a Numba signature of numbers, as an object or a string such as
            "f8(f8, i4)", or a list of them: the closest one then converts the arguments and the result.
        ignored: numba-dpex's options for its host side, which have no effect.

    Returns:
        The helper, or with a signature a decorator. On the host, the helper is the Python function.

    Raises:
        InvalidTypeError: `func_or_sig` is none of those.
        InvalidValueError: A signature has something other than numbers.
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
