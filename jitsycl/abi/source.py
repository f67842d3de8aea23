"""A kernel's Python side: the function, and what it reaches by name."""

from __future__ import annotations

import abc
import inspect
import itertools
import linecache
import sys
import warnings
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jitsycl.abi.classes import module_of, package_of
from jitsycl.abi.resources import DeviceArray, GlobalSpec, PipeSpec
from jitsycl.abi.ufuncs import Declared, Form, generalized_form
from jitsycl.errors import KernelError
from jitsycl.lang.ranges import prange

_HOST_LIBRARIES = frozenset("numpy scipy dpnp random numba cupy torch".split())
T = TypeVar("T")
#: What a kernel reaches by name, and a launch finds the memory of.
Resource = GlobalSpec | PipeSpec | DeviceArray | np.ndarray


class Helper(NamedTuple):
    """What a `@device_func`, an `@njit` or a ufunc's decorator adds to its function."""

    function: FunctionType
    signatures: Sequence[Declared]
    is_numba: bool
    local_types: dict[str, str]
    #: Only a ufunc has one. A generalized one's signatures have its arrays' elements, and no result.
    form: Form | None = None


class Unrecordable(Exception):
    """A read of an object that did not come from the record, and that another process could not find."""


class Reader(abc.ABC):
    """The compiler's only way to Python's objects. All that it gives is in `digest`, and is guarded."""

    #: What the compiler has asked that was not yet recorded.
    reads: list[str]
    #: The resources that were known before that.
    first_resources: tuple[Resource, ...]

    @property
    @abc.abstractmethod
    def digest(self) -> str: ...

    @abc.abstractmethod
    def read(self, function: Callable[..., Any], *operands: Any) -> Any:
        """`function(*operands)`, or `classes.MISSING` if that fails. `function` must pickle by name."""

    @abc.abstractmethod
    def extent(self, position: int) -> int:
        """An array argument's length along an axis, by its position among the launch's values."""

    @abc.abstractmethod
    def short_extent(self, position: int, is_trip_count: bool) -> int | None:
        """The same if it is short enough to be worth a variant. The image otherwise serves all long ones."""

    @abc.abstractmethod
    def are_aligned(self, positions: Sequence[int]) -> bool:
        """Whether the image may take these addresses to be multiples of `VECTOR_ALIGNMENT`."""

    @abc.abstractmethod
    def frozen(self, function: FunctionType) -> FunctionType | None:
        """A copy whose globals, defaults and closure are as recorded. None for a library's function."""

    @abc.abstractmethod
    def helper(self, callee: Any) -> Helper | None: ...


class Source(NamedTuple):
    """Images refer to `codes` and `resources` by index, in an order that is the same in every process."""

    function: FunctionType
    codes: Sequence[CodeType]
    resources: Sequence[Resource]
    #: While compiling, unless the function is one of our own.
    reader: Reader | None = None


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Its own, whatever it wraps. From Python 3.14, an annotation may name what is not defined."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, follow_wrapped=False, annotation_format=Format.FORWARDREF)
    return inspect.signature(function, follow_wrapped=False)


def is_method(function: Any) -> bool:
    code = function.__code__
    return code.co_argcount > 0 and code.co_varnames[0] == "self"


def is_given_self(function: Any, count: int) -> bool:
    """Whether a call of a `@device_func` method passes all of its parameters, as in `body.energy(body)`."""
    code = function.__code__
    return bool(count == code.co_argcount and not code.co_flags & inspect.CO_VARARGS)


def item_first(function: Any, per_parameter: Sequence[T]) -> list[T]:
    """A kernel that is a method has `self` ahead of the work-item. Applied again, this undoes itself."""
    listed = list(per_parameter)
    if is_method(function) and function.__code__.co_argcount > 1:
        listed[:2] = listed[1::-1]
    return listed


def position(code: CodeType, offset: int) -> tuple[int, int | None, int | None]:
    """The line of the instruction at `offset`, and its columns as far as they are known."""
    nothing = (None, None, None, None)
    line, last_line, start, end = next(itertools.islice(code.co_positions(), offset // 2, None), nothing)
    return line or code.co_firstlineno, start, end if last_line == line else None


def location(filename: str, line: int) -> str:
    """As a traceback has it. A notebook's cell has only a made-up file."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and shell.compile.format_code_name(filename)
    return f"{' '.join(cell)}, line {line}" if cell else f'File "{filename}", line {line}'


def kernel_error(
    kernel: str, kind: str, message: str, filename: str, line: int, item: tuple[int, ...]
) -> KernelError:
    text = linecache.getline(filename, line).strip()
    return KernelError(
        f"{kind}{': ' * bool(message)}{message}\n  in kernel '{kernel}', work-item {item}\n"
        f"  {location(filename, line)}" + f"\n    {text}" * bool(text),
        kind=kind,
        filename=filename,
        line=line,
        item=item,
    )


def warn_once(
    warned: set[tuple[str, str, int]], kernel: str, message: str, filename: str, line: int
) -> Warning | None:
    """Gives the warning if a filter has made it an error, which belongs to whoever waits for the launch."""
    if (message, filename, line) not in warned:
        warned.add((message, filename, line))
        try:
            text = f"kernel '{kernel}', {location(filename, line)}: {message}"
            warnings.warn_explicit(text, RuntimeWarning, filename, line)
        except RuntimeWarning as error:
            return error
    return None


def closest_signature(declared: Sequence[Declared], given: Sequence[np.dtype | None]) -> Declared | None:
    """Of a helper's signatures, the one that `given` converts to best, if any."""

    def cost(signature: Declared) -> int:
        return sum(
            16 * ((a is None) != (b is None))
            if a is None or b is None
            else (a != b) + 4 * (not np.can_cast(a, b))
            for a, b in zip(given, signature[1], strict=True)
        )

    return min((s for s in declared if len(s[1]) == len(given)), key=cost, default=None)


def dispatcher_of(callee: object) -> Any:
    """What holds the function of one of Numba's ufuncs, or None.

    With `target="parallel"`, Numba gives a plain `np.ufunc`, which has only machine code.
    """
    is_ufunc = module_of(type(callee)).startswith("numba.np.ufunc.")
    return getattr(callee, "_dispatcher", None) if is_ufunc else None


def python_function(callee: object) -> FunctionType | None:
    """The function behind a plain function, a `@device_func`, an `@njit` dispatcher or a ufunc."""
    if module_of(type(callee)).startswith(("jitsycl.", "numba.")):
        callee = getattr(dispatcher_of(callee) or callee, "py_func", None)
    return callee if isinstance(callee, FunctionType) else None


def _number_dtype(numba_type: Any) -> np.dtype | None:
    is_number = isinstance(numba_type, sys.modules["numba"].types.Number | sys.modules["numba"].types.Boolean)
    return np.dtype(str(numba_type)) if is_number else None


def _numba_ufunc(callee: Any, function: FunctionType) -> Helper:
    """Until it is frozen, as signatures make it, it only lists what the host has called it with."""
    is_frozen, builder = getattr(callee, "_frozen", False), getattr(callee, "gufunc_builder", None)
    signatures: list[Declared] = []
    for loop in callee.ufunc.types if is_frozen else ():
        # By their texts, since a long and a long long are one type to a kernel.
        dtypes = tuple(np.dtype(np.dtype(code).str) for code in loop.replace("->", ""))
        signatures.append((None, dtypes) if builder else (dtypes[-1], dtypes[:-1]))
    if builder is None:
        return Helper(function, signatures, True, {}, Form(function.__code__.co_argcount))
    first = getattr(builder, "_sigs")[0].args if signatures else ()  # noqa: B009 - it has no public name
    as_arrays = [n for n, type_ in enumerate(first) if hasattr(type_, "ndim")]
    form = generalized_form(builder.signature, as_arrays, builder.writable_args)
    return Helper(function, signatures, True, {}, form)


def helper_of(callee: Any) -> Helper | None:
    function = python_function(callee)
    if function is None or function is callee:
        return None
    if not module_of(type(callee)).startswith("numba."):
        declared, is_numba = getattr(callee, "declared", ()), getattr(callee, "is_numba", False)
        return Helper(function, declared, is_numba, {}, getattr(callee, "form", None))
    if dispatcher_of(callee) is not None:
        return _numba_ufunc(callee, function)
    # Until it is given signatures, a dispatcher only lists what the host has called it with.
    fixed = [] if getattr(callee, "_can_compile", True) else callee.nopython_signatures
    signatures = [(_number_dtype(s.return_type), tuple(map(_number_dtype, s.args))) for s in fixed]
    local_types = {name: _number_dtype(type_) for name, type_ in getattr(callee, "locals", {}).items()}
    return Helper(
        function, signatures, True, {name: d.str for name, d in local_types.items() if d is not None}
    )


def is_of_host_library(function: Any) -> bool:
    return function.__globals__.get("__name__", "").split(".")[0] in _HOST_LIBRARIES


def is_host_library_class(cls: type) -> bool:
    return package_of(cls) in _HOST_LIBRARIES


def is_prange(thing: object) -> bool:
    """Ours or Numba's."""
    return thing is prange or (
        type(thing) is type and package_of(thing) == "numba" and thing.__name__ == "prange"
    )


def numpy_twin(callee: Any) -> Any:
    """The NumPy function that means what a dpnp function means on scalars, or else `callee`.

    Within one work-item, `prange` is `range`.
    """
    if is_prange(callee):
        return range
    module = getattr(callee, "__module__", None) if callable(callee) else None
    if isinstance(module, str) and module.split(".")[0] == "dpnp" and "dpnp" in sys.modules:
        for name, member in vars(sys.modules["dpnp"]).items():
            if member is callee and name in vars(np):
                return vars(np)[name]
    return callee


def special_function(callee: Any) -> Callable[..., Any] | None:
    """Ours for one of `scipy.special`, if it is one that kernels have."""
    scipy = sys.modules.get("scipy.special")
    if scipy is None or not isinstance(callee, np.ufunc):
        return None
    from jitsycl.lang.special import FUNCTIONS

    return next((ours for name, ours in FUNCTIONS.items() if getattr(scipy, name, None) is callee), None)


def ufunc_library(ufunc: np.ufunc) -> str | None:
    """The module that has it, if that is NumPy or `scipy.special`."""
    for name in "numpy", "scipy.special":
        if getattr(sys.modules.get(name), ufunc.__name__, None) is ufunc:
            return name
    return None
