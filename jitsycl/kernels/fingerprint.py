"""Records everything that decides a kernel's code, without needing its source file.

The result is a digest for the caches, and guards that tell cheaply at each launch whether anything has
changed since. A first walk finds what the kernel plainly reaches. The compiler sees Python's objects only
through this record, which grows by whatever else it asks. An image lists those further reads, so that a
later process can repeat them, and compare digests, without the compiler.
"""

import base64
import dis
import enum
import functools
import hashlib
import inspect
import io
import math
import pickle
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from jitsycl.abi.classes import MISSING, lost_in_a_kernel, module_of, package_of, tuple_class
from jitsycl.abi.resources import DeviceArray, GlobalSpec, PipeSpec, array_spec
from jitsycl.abi.signature import Values, constant_key, is_value
from jitsycl.abi.source import (
    Helper,
    Reader,
    Source,
    Unrecordable,
    dispatcher_of,
    helper_of,
    is_host_library_class,
    is_of_host_library,
    location,
    numpy_twin,
    ufunc_library,
)
from jitsycl.errors import CompileError
from jitsycl.kernels import specialization
from jitsycl.kernels.guards import Guards, outcome
from jitsycl.kernels.specialization import Specialization

#: Their functions and classes are named and not examined. Their versions are in the cache's key.
_LIBRARIES = frozenset("builtins math cmath operator _operator numpy dpnp numba jitsycl".split())
#: Of the first walk. An object whose attributes keep giving new objects has no end to examine.
_MAX_DEPTH, _MAX_OBJECTS = 8, 500
#: Far more than a kernel can use. Tuples that hold one another twice over would take for ever.
_MAX_VALUES = 500_000


@functools.lru_cache(maxsize=4096)
def _facts_of(code: CodeType) -> tuple[tuple[str, ...], frozenset[str], tuple[Any, ...]]:
    """The globals that it loads, every name that it could use as an attribute, and its token."""
    instructions = list(dis.get_instructions(code))
    # Names that are no identifiers come from pytest's rewriting of asserts.
    loaded = [i.argval for i in instructions if i.opname == "LOAD_GLOBAL" and i.argval.isidentifier()]
    attributes = [i.argval for i in instructions if i.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    attributes += ["__match_args__" for i in instructions if i.opname == "MATCH_CLASS" and i.arg]
    # Not where instructions come from, but which come from the same place: those are copies.
    places: dict[Any, int] = {}
    token = (
        code.co_name, code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, code.co_freevars,
        code.co_cellvars, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount,
        code.co_flags & ~inspect.CO_NESTED,
        [places.setdefault(i.positions, len(places)) for i in instructions],
    )  # fmt: skip
    return tuple(dict.fromkeys(loaded)), frozenset(attributes), token


def _library_name(thing: Any) -> str | None:
    if isinstance(thing, ModuleType):
        module, name = thing.__name__, ""
    elif isinstance(thing, FunctionType):
        # Not `__module__`, which a decorator may have copied from the function that it wraps.
        module, name = thing.__globals__.get("__name__", ""), thing.__qualname__
        if module.startswith("jitsycl.") and not module.startswith("jitsycl.lang"):
            return None  # the algorithms' helpers are not part of the toolchain's digest
    elif isinstance(thing, BuiltinFunctionType) and not isinstance(thing.__self__, ModuleType | type | None):
        return None
    elif isinstance(thing, BuiltinFunctionType):
        module, name = thing.__module__ or "builtins", thing.__qualname__
    elif isinstance(thing, type):
        module, name = module_of(thing), thing.__name__
    elif isinstance(thing, np.ufunc):  # SciPy's too
        # Anyone can make one with the name of NumPy's or SciPy's, as Numba does, and no kernel can call it.
        return f"{ufunc_library(thing)}.{thing.__name__}"
    elif callable(thing) and package_of(type(thing)) == "numpy":
        module, name = getattr(thing, "__module__", None) or "numpy", getattr(thing, "__name__", "")
    else:
        return None
    return f"{module}.{name}" if module.split(".")[0] in _LIBRARIES else None


def _is_standard(thing: Any) -> bool:
    """Whether it is a class of the standard library, which another process finds by its name."""
    is_listed = isinstance(thing, type) and package_of(thing) in sys.stdlib_module_names
    return is_listed and getattr(sys.modules.get(thing.__module__), thing.__name__, None) is thing


def _number_token(value: Any) -> Any:
    """By the built-in class's own methods. `repr` hides a nan's sign, and refuses a very long integer."""
    if isinstance(value, np.generic):
        return value.dtype.descr, np.generic.tobytes(value)
    if isinstance(value, int):
        return int.__format__(value, "x")
    if isinstance(value, float):
        return float.hex(value), math.copysign(1, value)
    return complex.__repr__(value) if isinstance(value, complex) else str.__repr__(value)


# These two are not local classes, as a class is in a cycle, which would keep a dropped pipe alive.
class _Pickler(pickle.Pickler):
    """Writes an object of the record as its number."""

    numbers: dict[int, int]

    def persistent_id(self, thing: Any) -> int | None:
        return self.numbers.get(id(thing))


class _Unpickler(pickle.Unpickler):
    objects: list[Any]

    def persistent_load(self, number: int) -> Any:
        return self.objects[number] if number < len(self.objects) else None


class Fingerprint(Reader):
    def __init__(
        self,
        function: FunctionType,
        constants: Iterable[Any] = (),
        values: Values = (),
        variants: int = 0,
    ) -> None:
        """`values` and `variants` are for its `Specialization`."""
        self._kernel, self._hash = function, hashlib.sha256()
        self.specialization = Specialization(values, variants)
        self._tokens: list[Any] = []
        #: Every object that has an identity, in the order in which it was reached.
        self.objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._codes: list[CodeType] = []
        self._resources: list[Any] = []
        #: The `js.Array`s that are no object's attributes, and so are plainly meant for the kernel.
        self.named_arrays: list[DeviceArray] = []
        self.attribute_names: set[str] = set()
        self.global_names: set[str] = set()
        #: Modules, classes and other objects, with the attributes examined so far and their depth.
        self._namespaces: list[tuple[Any, set[str], int]] = []
        self._unexamined: list[tuple[FunctionType, int]] = []
        self._frozen: dict[int, FunctionType] = {}
        self._helpers: dict[int, Helper] = {}
        self._answers: dict[Hashable, Any] = {}
        self._guards = Guards()
        self.reads: list[str] = []

        for constant in (function, *constants):
            self._value(constant, 0)
        self._examine_namespaces()
        self.first_resources = tuple(self._resources)

    @property
    def digest(self) -> str:
        self._hash.update("".join(map(repr, self._tokens)).encode())
        self._tokens.clear()
        return self._hash.hexdigest()

    def source(self, compiling: bool = False) -> Source:
        """The compiler's grows with the record."""
        if compiling:
            return Source(self._kernel, self._codes, self._resources, self)
        return Source(self._kernel, tuple(self._codes), tuple(self._resources))

    def guard(self) -> Callable[[], bool]:
        return self._guards.compiled()

    def frozen(self, function: FunctionType) -> FunctionType | None:
        return self._frozen.get(id(function))

    def helper(self, callee: Any) -> Helper | None:
        return self._helpers.get(id(callee))

    def read(self, function: Callable[..., Any], *operands: Any) -> Any:
        key = function, *map(constant_key, operands)
        if key not in self._answers:
            self.reads.append(self._encoded(function, operands))
            self._record(self.reads[-1], function, operands)
        return self._answers[key]

    def _specialize(self, read: str) -> None:
        if read not in self.reads:
            self.reads.append(read)
            self._tokens.append(self.specialization.record(read))

    def extent(self, position: int) -> int:
        if position not in self.specialization.extents:
            self._specialize(f"{specialization.EXTENT}{position}")
        return self.specialization.extents[position]

    def short_extent(self, position: int, is_trip_count: bool) -> int | None:
        self._specialize(f"{specialization.TRIP_COUNT if is_trip_count else specialization.VECTOR}{position}")
        return self.specialization.extents.get(position)

    def are_aligned(self, positions: Sequence[int]) -> bool:
        self._specialize(specialization.ALIGNED + " ".join(map(str, positions)))
        return bool(self.specialization.aligned)

    def repeat(self, reads: Iterable[str]) -> None:
        """Make an image's reads. Once an answer differs from the image's, later ones may make no sense."""
        for read in reads:
            if read[0] in specialization.KINDS:
                self._tokens.append(self.specialization.record(read))
            else:  # a pickle, in base 64
                unpickler = _Unpickler(io.BytesIO(base64.b64decode(read)))
                unpickler.objects = self.objects
                self._record(read, *unpickler.load())

    def _record(self, read: str, function: Callable[..., Any], operands: tuple[Any, ...]) -> None:
        self._tokens.append(read)
        self._value(self._ask(function, *operands), _MAX_DEPTH)
        self._examine_functions()

    def _encoded(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> str:
        numbers = self._numbers
        for operand in operands:
            has_name = _library_name(operand) or _is_standard(operand)
            if not (id(operand) in numbers or is_value(operand) or has_name):
                raise Unrecordable(type(operand).__name__)

        pickler = _Pickler(stream := io.BytesIO())
        pickler.numbers = numbers
        pickler.dump((function, operands))
        return base64.b64encode(stream.getvalue()).decode()

    def _ask(self, function: Callable[..., Any], *operands: Any) -> Any:
        answer = self._answers[function, *map(constant_key, operands)] = outcome(function, *operands)
        self._guards.answer(function, operands, answer)
        return answer

    def _examine_namespaces(self) -> None:
        """Any attribute name that the code mentions may be applied to any object that it reaches.

        So the kernel's pipes and device globals, which decide how it is compiled, are known beforehand.
        """
        progressed = True
        while progressed:
            progressed = False
            self._examine_functions()
            for number, (owner, examined, depth) in enumerate(list(self._namespaces)):
                for name in sorted(self.attribute_names - examined):
                    progressed = True
                    examined.add(name)
                    value = outcome(getattr, owner, name)
                    if not (value is MISSING or inspect.ismethod(value) or _is_bound(value, owner)):
                        self._tokens.append((number, name))
                        self._answers[getattr, constant_key(owner), constant_key(name)] = value
                        self._guards.answer(getattr, (owner, name), value)
                        self._value(value, depth + 1)

    def _examine_functions(self) -> None:
        """One after another, since a chain of helpers may be longer than Python's stack."""
        while self._unexamined:
            function, depth = self._unexamined.pop()
            code, defaults, keywords = (
                self._ask(getattr, function, name) for name in ("__code__", "__defaults__", "__kwdefaults__")
            )
            contents = [self._ask(getattr, cell, "cell_contents") for cell in function.__closure__ or ()]
            keywords = keywords and self._ask(_items, keywords)
            scope = {"__name__": function.__globals__.get("__name__", ""), "__builtins__": {}}
            self._tokens.append(is_of_host_library(function))
            _refuse_unknown(code)
            self._code(code, function, scope)
            self._value((defaults, keywords, *contents), depth)
            cells = tuple(CellType() if content is MISSING else CellType(content) for content in contents)
            frozen = self._frozen[id(function)] = FunctionType(
                code, scope, function.__name__, defaults, cells
            )
            frozen.__kwdefaults__ = dict(keywords or ())
            self._frozen[id(frozen)] = frozen

    def _code(self, code: CodeType, function: FunctionType, scope: dict[str, Any]) -> None:
        self._codes.append(code)
        loaded, attributes, token = _facts_of(code)
        self.attribute_names |= attributes
        self.global_names.update(loaded, code.co_freevars)
        self._tokens.append(token)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._code(constant, function, scope)
            else:
                self._value(constant, 0)
        for name in loaded:
            value = self._guards.binding(function.__globals__, name)
            if value is MISSING:
                builtins = getattr(function, "__builtins__")  # noqa: B009 - mypy's cache loses the attribute
                value = self._guards.binding(builtins, name)
            if value is not MISSING:
                scope[name] = value
            self._value(value, 0)

    def _value(self, value: Any, depth: int) -> None:
        tokens = self._tokens
        if value is MISSING:
            tokens.append("missing")
        elif isinstance(value, int | float | complex | str | np.number | np.bool_):
            tokens.append((type(value).__name__, _number_token(value)))
            if not is_value(value):  # of a class of its own, and maybe with attributes
                self._object(value, depth)
            elif isinstance(value, str) and value.isidentifier():
                self.attribute_names.add(value)  # it may be given to getattr
        elif isinstance(value, tuple):
            tokens.append(tuple.__len__(value))
            if len(tokens) > _MAX_VALUES:
                raise OverflowError(f"its tuples hold more than {_MAX_VALUES:,} values")
            if hasattr(value, "__dict__"):
                tokens.append(self._ask(lost_in_a_kernel, value))
            for item in (*tuple.__iter__(value), tuple_class(value)):
                self._value(item, depth)
        elif isinstance(value, frozenset):
            tokens.append("frozenset")
            self._value((*sorted(value, key=repr),), depth)
        elif is_value(value):
            tokens.append(repr(value))
            if isinstance(value, np.dtype) and value.names:  # which can be assigned
                self._guards.answer(getattr, (value, "names"), value.names)
        elif isinstance(value, slice):
            tokens.append("slice")
            self._value((value.start, value.stop, value.step), depth)
        elif isinstance(value, MethodType):
            tokens.append("method")
            self._value((value.__func__, value.__self__), depth)
        else:
            self._object(value, depth)

    def _object(self, value: Any, depth: int) -> None:
        tokens = self._tokens
        if id(value) in self._numbers:
            tokens.append(("again", self._numbers[id(value)]))
            return
        self._numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        tokens.append(type(value).__qualname__)
        if isinstance(value, np.ndarray | GlobalSpec | PipeSpec):
            self._resources.append(value)
            tokens.append(
                [repr(getattr(value, name, None)) for name in ("dtype", "shape", "region", "capacity")]
            )
            if isinstance(value, np.ndarray):
                self._value((lost_in_a_kernel(value), value.dtype), depth)
                self._guards.table(value)
        elif isinstance(value, DeviceArray):
            self._resources.append(value)
            tokens.append(repr(array_spec(value)))
            self.named_arrays += [value] * (depth == 0)
        elif value is not self._kernel and (name := _library_name(numpy_twin(value))) is not None:
            tokens.append(name)
        elif isinstance(value, FunctionType):
            self._unexamined.append((value, depth))
        elif (helper := helper_of(value)) is not None:
            self._helpers[id(value)] = helper
            tokens.append(helper[1:])
            if (dispatcher := dispatcher_of(value)) is not None:
                self._ask(getattr, dispatcher, "py_func")
                self._ask(getattr, value, "_frozen")
            else:
                is_dispatcher = package_of(type(value)) == "numba"
                for name in ("py_func", "_can_compile" if is_dispatcher else "declared"):
                    self._ask(getattr, value, name)
            self._value(helper.function, depth)
        elif module_of(type(value)).startswith("numba.core.types") or isinstance(value, np.finfo | np.iinfo):
            tokens.append(repr(value))
        elif isinstance(value, property | staticmethod | classmethod):
            self._value(value.fget if isinstance(value, property) else value.__func__, depth)
        elif not isinstance(value, list | dict | set) and not _is_of_a_library(type(value)):
            if isinstance(value, type):
                tokens.append([(module_of(base), base.__qualname__) for base in value.__mro__])
            is_library = isinstance(value, type) and is_host_library_class(value)
            if not is_library and depth < _MAX_DEPTH and len(self._namespaces) < _MAX_OBJECTS:
                self._namespaces.append((value, set(), depth))
            if isinstance(value, enum.Enum):
                tokens.append(value._name_)


def examined(
    function: FunctionType, constants: Iterable[Any], values: Values = (), variants: int = 0
) -> Fingerprint:
    try:
        return Fingerprint(function, constants, values, variants)
    except Exception as error:  # any object's own code may have run
        code = function.__code__
        raise CompileError(
            f"cannot compile kernel '{function.__name__}': examining an object that it reaches raised "
            f"{type(error).__name__}: {error}\n  {location(code.co_filename, code.co_firstlineno)}"
        ) from error


def _refuse_unknown(constant: Any) -> None:
    """The compiler takes a code constant as it is, so one that is not recorded whole could hide a change."""
    if type(constant) is CodeType:
        _refuse_unknown(constant.co_consts)
    elif type(constant) is slice:
        _refuse_unknown((constant.start, constant.stop, constant.step))
    elif type(constant) in (tuple, frozenset):
        for part in constant:
            _refuse_unknown(part)
    elif not is_value(constant):
        raise TypeError(
            f"its code has a constant of a kind that jitsycl does not know: {type(constant).__name__}"
        )


def _is_of_a_library(cls: type) -> bool:
    return package_of(cls) in _LIBRARIES - {"builtins"}


def _is_bound(value: Any, owner: Any) -> bool:
    return isinstance(value, BuiltinFunctionType) and value.__self__ is owner and not inspect.ismodule(owner)


def _items(mapping: dict[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple(mapping.items())
