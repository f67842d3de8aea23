"""The types of values inside a kernel, and their LLVM representations."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models

from jitsycl.abi.signature import constant_key
from jitsycl.compiler.core.extents import Extent, count
from jitsycl.compiler.dpex import parts as dpex
from jitsycl.lang.dtypes import alignment
from jitsycl.lang.memory import AddressSpace

#: One of Numba's types, which mypy cannot see into.
Type = Any
BIT, I32, I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
#: The most elements of an array that is to live in registers.
REGISTERS = 64
_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}


class Scalar(types.Type):
    """A number. `python` tells Python's own from NumPy's, whose bools add differently.

    A `wide` integer has 128 bits and a sign, and `dtype` only says what Python or NumPy would take it for.
    """

    def __init__(self, dtype: Any, python: bool = False, wide: bool = False) -> None:
        # By way of its string, since longlong equals int64 but has another class and character.
        self.dtype: np.dtype = np.dtype(np.dtype(dtype).str)
        self.python, self.wide = python, wide
        self.kind = "i" if wide else self.dtype.kind
        self.bits = 128 if wide else self.dtype.itemsize * 8
        builtin = {"b": "bool", "i": "int", "f": "float", "c": "complex"}
        super().__init__(builtin[self.kind] if python else str(self.dtype))

    @property
    def key(self) -> Hashable:
        return self.dtype, self.python, self.wide


class Size(Scalar):
    """A Python int that is an array's extent, or follows from some, and so can be another's."""

    def __init__(self, extent: Extent) -> None:
        self.extent = extent
        super().__init__("i8", python=True)

    @property
    def key(self) -> Hashable:
        return self.extent


class Constant(types.Type):
    """Anything known while compiling: a literal, a module, a function, a dtype, a pipe."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._key = constant_key(value)
        super().__init__(f"constant {type(value).__name__}")

    @property
    def key(self) -> object:
        return self._key


class Instance(NamedTuple):
    """The `detail` of an object, whose parts are its attributes."""

    cls: type
    #: In alphabetical order.
    names: tuple[str, ...]
    #: An argument has only the attributes that the kernel mentions.
    is_argument: bool = False
    #: Its constructor is running, and may yet give it other attributes.
    is_unfinished: bool = False


class Compound(types.Type):
    """A fixed bundle of values: a tuple, a range, an iterator, a bound method, a message.

    `detail` is what is known of it while compiling, such as a named tuple's class.
    """

    def __init__(self, kind: str, parts: tuple[Type, ...], detail: Any = None) -> None:
        self.kind, self.parts, self.detail = kind, parts, detail
        inner = [part for part in parts if isinstance(part, Compound)]
        #: How many values it holds at any depth, and the kinds of bundle among them and itself.
        self.size: int = len(parts) + sum(part.size for part in inner)
        self.kinds: frozenset[str] = frozenset([kind]).union(*(part.kinds for part in inner))
        #: The parts that are not known while compiling, by their number, with their place in memory.
        self.stored = {n: at for at, n in enumerate(n for n, part in enumerate(parts) if has_data(part))}
        self._hash = hash(self.key)
        name = getattr(detail.cls if kind == "object" else detail, "__name__", kind)
        super().__init__(f"{name} of {len(parts)}" if kind == "tuple" else name if kind == "object" else kind)

    @property
    def key(self) -> Hashable:
        return self.kind, self.parts, self.detail

    def is_like(self, other: Compound) -> bool:
        """Whether they differ at most in the types of their parts."""
        return (self.kind, self.detail, len(self.parts)) == (other.kind, other.detail, len(other.parts))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Compound) and self.key == other.key)


def has_data(type_: Type) -> bool:
    return bool(type_.stored) if isinstance(type_, Compound) else not isinstance(type_, Constant)


def holds_unfinished(type_: Type) -> bool:
    if not isinstance(type_, Compound) or "object" not in type_.kinds:
        return False
    return (type_.kind == "object" and type_.detail.is_unfinished) or any(map(holds_unfinished, type_.parts))


def leaf_types(type_: Type) -> list[Type]:
    """Those of the numbers and arrays that a value is made of at run time."""
    if isinstance(type_, Compound):
        return [leaf for n in type_.stored for leaf in leaf_types(type_.parts[n])]
    return [type_] if has_data(type_) else []


class Array(dpex.USMNdArray):
    """A view of device memory, with strides in elements. A record is a 0-D structured view.

    `origins` names the arguments and resources that it may point into, so that a store can
    tell which of them the kernel writes. It is `packed` if it is known to be contiguous in C order.
    """

    def __init__(
        self,
        dtype: np.dtype,
        ndim: int,
        space: AddressSpace,
        origins: frozenset[Any] = frozenset(),
        align: int | None = None,
        extents: tuple[Extent, ...] | None = None,
        packed: bool = False,
    ) -> None:
        self.extents, self.packed = extents or (None,) * ndim, packed or not ndim
        self.element, self.addrspace, self.origins = dtype, int(space), origins
        self.align = align or alignment(dtype)
        # USMNdArray's own constructor would open a SYCL queue and keep it in the type.
        name = f"{ndim}-D {dtype} array" if ndim or not dtype.names else "record"
        types.Array.__init__(self, Scalar(dtype), ndim, "A", name=name)

    @property
    def key(self) -> Hashable:
        return self.element, self.ndim, self.addrspace, self.origins, self.align, self.extents, self.packed

    def view(
        self, extents: Iterable[Extent], dtype: Any = None, align: int | None = None, packed: bool = False
    ) -> Array:
        element, listed, space = (
            self.element if dtype is None else dtype,
            tuple(extents),
            AddressSpace(self.addrspace),
        )
        return Array(element, len(listed), space, self.origins, align or self.align, listed, packed)

    @property
    def is_small(self) -> bool:
        """Whether it is a private array of numbers that can live in registers."""
        is_private = self.addrspace == AddressSpace.PRIVATE
        return is_private and not self.element.names and count(self.extents) <= REGISTERS


BOOL, INT = Scalar("?", python=True), Scalar("i8", python=True)
#: A Python int that an int64 may not hold: `int()` of a uint64, or what comes of a constant beyond 64 bits.
WIDE = Scalar("i8", python=True, wide=True)
#: What is a uint64 on one path, and may be negative on another.
MIXED = Scalar("u8", wide=True)
WIDE_WORDS = ir.ArrayType(I64, 2)
#: The result of a call that always raises.
NEVER = Compound("never", ())
#: What a variable holds before it has a value. Where it meets another type, it is that type's zero.
NOTHING = Compound("nothing", ())


def memory_type(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "V":
        return ir.ArrayType(ir.IntType(8), dtype.itemsize)
    if dtype.kind == "c":
        return ir.ArrayType(_FLOATS[dtype.itemsize // 2], 2)
    return _FLOATS[dtype.itemsize] if dtype.kind == "f" else ir.IntType(dtype.itemsize * 8)


def register_type(dtype: np.dtype) -> ir.Type:
    return BIT if dtype.kind == "b" else memory_type(dtype)


class _ScalarModel(models.PrimitiveModel):
    def __init__(self, manager: Any, scalar: Scalar) -> None:
        super().__init__(manager, scalar, WIDE_WORDS if scalar.wide else register_type(scalar.dtype))

    def get_data_type(self) -> ir.Type:
        return WIDE_WORDS if self.fe_type.wide else memory_type(self.fe_type.dtype)

    def get_return_type(self) -> ir.Type:
        return self.be_type


class _CompoundModel(models.StructModel):
    def __init__(self, manager: Any, compound: Compound) -> None:
        super().__init__(manager, compound, [(f"p{n}", compound.parts[n]) for n in compound.stored])

    def get_return_type(self) -> ir.Type:
        return self.get_value_type()

    def as_return(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return value

    def from_return(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return value


def register_models(manager: Any) -> None:
    manager.register(Scalar, _ScalarModel)
    manager.register(Size, _ScalarModel)
    manager.register(Compound, _CompoundModel)
    manager.register(Constant, dpex.EmptyModel)
    manager.register(Array, dpex.ArrayModel)
