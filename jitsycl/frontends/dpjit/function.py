"""The decorator. The rest of the package is loaded at the first call."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Collection
from types import MethodType
from typing import TYPE_CHECKING, Any

from jitsycl.abi.source import python_function
from jitsycl.errors import InvalidTypeError
from jitsycl.frontends import signatures
from jitsycl.frontends.dpjit.declared import Declared
from jitsycl.frontends.dpjit.explanation import Explanation
from jitsycl.frontends.dpjit.settings import Settings
from jitsycl.frontends.dpjit.syntax import source
from jitsycl.kernels import declarations
from jitsycl.kernels.fastmath import parse as parse_fastmath

if TYPE_CHECKING:
    from jitsycl.frontends.dpjit.runtime import Runtime

#: Numba's and numba-dpex's. They are about compiling for the host.
_IGNORED_OPTIONS = frozenset(
    """
    cache debug error_model forceinline forceobj inline locals looplift no_cfunc_wrapper no_cpython_wrapper
    no_rewrites nogil nopython parallel pipeline_class target target_backend use_mlir
    """.split()
)
_SUSPENDING = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@functools.cache
def _runtime() -> type[Runtime]:
    from jitsycl.frontends.dpjit.runtime import Runtime

    return Runtime


class DpjitFunction(Declared):
    """A function whose array statements and `prange` loops run on a device. Make one with `@js.dpjit`.

    Attributes:
        py_func: The Python function.
    """

    def _call(self, kind: type[Runtime], args: Any, keywords: dict[str, Any]) -> tuple[Any, Runtime]:
        runtime = kind(self, (*args, *keywords.values()) if keywords else args)
        try:
            return runtime.release(runtime.run(self, *args, **keywords), True), runtime
        finally:
            runtime.close()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """Run it. With arrays that are on a device already, this waits only if Python needs a value.

        Args:
            args: The function's own.
            keywords: The same, by name.

        Returns:
            What the function returns. Its arrays are of the kind that was passed, and its numbers are NumPy's
            or Python's.

        Raises:
            CompileError: A `prange` loop carries a variable from one iteration to the next.
            UnsupportedError: It needs dpnp or CuPy, or the device lacks float64.
            KernelError: An index was out of bounds, or a loop's kernel raised.
        """
        return self._call(_runtime(), args, keywords)[0]

    def explain(self, /, *args: Any, **keywords: Any) -> Explanation:
        """Run it on copies of the arguments, and find out which lines became which kernels.

        Args:
            args: As for a call. They are left as they are, but a global that it changes is changed.
            keywords: The same, by name.

        Returns:
            An `Explanation`. Print it, or let a notebook show it.

        Raises:
            Error: Whatever the call would raise.
        """
        from jitsycl.frontends.dpjit.explaining import Explaining

        runtime: Any = self._call(Explaining, *copy.deepcopy((args, keywords)))[1]
        return Explanation(self.__name__, runtime.steps())

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<dpjit function {self.__name__}>"


def dpjit(
    signature_or_function: object = None,
    *,
    fastmath: bool | Collection[str] = False,
    boundscheck: bool | None = False,
    **ignored: object,
) -> Any:
    """Run a NumPy function on a device. It computes what it would in Python, with `prange` as `range`.

    Its array statements become fused kernels, and each `prange` loop becomes one. The rest runs as Python.

    Args:
        signature_or_function: The function. Or a Numba signature, as an object or a string such as
            "f8(f8[:], i4)", or a list of them: arrays must then match one, and numbers are converted to it.
        fastmath: As for `js.kernel`, in the kernels that loops become.
        boundscheck: Test every index in `prange` loops. Elsewhere they are always tested.
        ignored: Numba's other options, such as `parallel` and `cache`, which have no effect.

    Returns:
        The function for the device, or without a function a decorator.

    Raises:
        InvalidTypeError: It is not a plain Python function, or an option is unknown.
        InvalidValueError: A signature or a flag of `fastmath` cannot be used.

    Example:
        >>> @js.dpjit
        ... def relax(u, steps):
        ...     for _ in range(steps):
        ...         u[1:-1] = 0.5 * (u[:-2] + u[2:])
        ...     return u.sum()
        >>> float(relax(np.float32([0, 0, 0, 8]), steps=2))
        14.0
    """
    for name in ignored.keys() - _IGNORED_OPTIONS:
        raise InvalidTypeError(f"@js.dpjit has no option {name!r}")
    everything, flags = parse_fastmath(fastmath)
    settings, given = Settings(flags or everything, bool(boundscheck)), signature_or_function
    is_signature = given is None or isinstance(given, list | tuple) or declarations.is_signature(given)
    declared = signatures.parsed(given, "dpjit") if is_signature else []

    def decorate(thing: object) -> DpjitFunction:
        if (function := python_function(thing)) is None:
            raise InvalidTypeError(f"@js.dpjit takes a Python function, got {type(thing).__name__}")
        if function.__code__.co_flags & _SUSPENDING:
            raise InvalidTypeError(f"@js.dpjit takes no generator or coroutine, got '{function.__name__}'")
        return DpjitFunction(function, settings, declared, source.excerpt_of(function.__code__))

    return decorate if is_signature else decorate(given)
