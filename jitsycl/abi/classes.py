"""What the compiler may ask about a Python class. A fingerprint records these questions and their answers."""

import collections
import dataclasses
import functools
import operator
from types import FunctionType
from typing import Any

import numpy as np

MISSING: Any = object()
COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne
_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()
CONSTRUCTORS = "__init__", "__post_init__"
FORMATTING = frozenset(["__repr__", "__str__", "__format__"])
#: Through these, Python or NumPy would not take a tuple or a number for its plain contents.
CONTENTS = frozenset(["__iter__", "__array__", "__array_ufunc__", "__array_function__"])
SPECIAL_METHODS = FORMATTING.union(
    CONTENTS,
    (f"__{prefix}{name}__" for name in _ARITHMETIC for prefix in ("", "r", "i")),
    (
        f"__{name}__"
        for name in "lt le gt ge eq ne neg pos invert abs bool len int float complex index round floor ceil "
        "trunc getitem setitem contains reversed call getattr getattribute setattr".split()
    ),
)
#: What kernels know the special methods of.
_BUILTIN = frozenset([object, type, tuple, list, bool, int, float, complex, str])
LOST_MASK = "a masked array would lose its mask: pass .filled() or .data"
_IS_HEAP_TYPE = 1 << 9
#: The class of a named tuple's fields.
FIELD = type(collections.namedtuple("Any", "field").field)  # type: ignore[attr-defined]


def module_of(cls: type) -> str:
    """Cython's classes have a descriptor in its place."""
    return cls.__module__ if isinstance(cls.__module__, str) else ""


def package_of(cls: type) -> str:
    return module_of(cls).split(".")[0]


def is_written_in_python(cls: type) -> bool:
    return bool(cls.__flags__ & _IS_HEAP_TYPE)


def is_from_namedtuple(member: Any) -> bool:
    """Whether `collections.namedtuple` wrote this method."""
    function = getattr(member, "__func__", member)
    module = function.__globals__.get("__name__", "") if isinstance(function, FunctionType) else ""
    return bool(module == "collections" or module.startswith("namedtuple_"))


def member(cls: type, name: str, after: type | None = None) -> Any:
    """As it stands in the class or a base, unbound. With `after`, as `super` finds it."""
    for base in cls.__mro__[cls.__mro__.index(after) + 1 if after else 0 :]:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def field_number(cls: type, name: str) -> int:
    """Which item a named tuple's field is, under that name or another."""
    return int(member(cls, name).__reduce__()[1][0])


def overridden(cls: type) -> frozenset[str]:
    """The special methods that differ from those of the built-in class that it derives from."""
    found: set[str] = set()
    for base in cls.__mro__:
        if base not in _BUILTIN and (is_written_in_python(base) or not issubclass(base, np.generic)):
            found.update(SPECIAL_METHODS.intersection(base.__dict__))
    if "__repr__" in found and is_from_namedtuple(member(cls, "__repr__")):
        found.remove("__repr__")
    return frozenset(found)


def has_own_operators(cls: type) -> bool:
    """Of a class of numbers. Those of an `IntFlag` give an int's number, in the bits that have names."""
    return is_written_in_python(cls) and any(
        getattr(method := member(cls, name), "__module__", None) != "enum"
        and method is not vars(int).get(name)
        for name in overridden(cls) - FORMATTING
    )


def plain_number(number: Any) -> Any:
    """As its built-in class, with none of its own class's conversions called."""
    for cls in (int, float, complex) if is_written_in_python(type(number)) else ():
        if isinstance(number, cls):
            return getattr(cls, f"__{cls.__name__}__")(number)
    return number


def lost_in_a_kernel(value: Any) -> str:
    """What a tuple or a NumPy array has beyond its class and contents, which is all that kernels see."""
    cls = type(value)
    if isinstance(value, tuple):
        for name in getattr(value, "__dict__", ()):
            hidden = member(cls, name)
            if hidden is not MISSING and not isinstance(hidden, functools.cached_property | property):
                return f"kernels cannot see this {cls.__name__}'s own '{name}', only that of its class"
        return ""
    for base in cls.__mro__:
        if module_of(base).startswith("numpy.ma"):
            return LOST_MASK
        for name in ("__getitem__", "__setitem__") if package_of(base) != "numpy" else ():
            if name in vars(base):
                return f"kernels cannot call the {name} of {cls.__name__}: use np.asarray() of it"
    return ""


def tuple_class(value: tuple[Any, ...]) -> type | None:
    """None for what is no more than a tuple to a kernel, such as a `Range` or a tensor's shape."""
    cls = type(value)
    if hasattr(cls, "_fields") or (is_written_in_python(cls) and package_of(cls) != "jitsycl"):
        return cls
    return None


class Unusable(str):
    """Stands for an object's attribute that no kernel can take, and says why. Reading it is refused."""

    __slots__ = ()


def dataclass_fields(cls: type) -> tuple[str, ...]:
    """Those that its `__init__` takes."""
    return tuple(field.name for field in dataclasses.fields(cls) if field.init)


def is_data(member: Any) -> bool:
    """Whether a member of a class is the same to its instances, as a method or a property is not."""
    return member is not MISSING and not hasattr(type(member), "__get__")


def has_default(cls: type, name: str) -> bool:
    return is_data(member(cls, name)) and not name.startswith("__")


class Record(tuple[Any, ...]):
    """A NumPy record, by value."""

    __slots__ = ()
    _names: tuple[str, ...]


@functools.cache
def record_class(names: tuple[str, ...]) -> type:
    named: Any = collections.namedtuple
    return type("Record", (named("Record", names, rename=True), Record), {"_names": names, "__slots__": ()})
