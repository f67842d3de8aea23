"""`AtomicRef` and fences."""

import functools
from enum import IntEnum
from typing import Any, TypeVar

from jitsycl.compiler.core.control import when
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.types import Scalar, memory_type
from jitsycl.compiler.core.values import RULES, Value, builder, bundle, compilation, frame, method, rule, wrap
from jitsycl.compiler.rules import arrays, surprises
from jitsycl.compiler.rules.conversion import convert, reinterpret, require_numbers
from jitsycl.compiler.targets import suspension
from jitsycl.compiler.targets.base import Atomic
from jitsycl.lang.atomics import AtomicRef, atomic_fence
from jitsycl.lang.memory import AddressSpace, MemoryOrder, MemoryScope

Member = TypeVar("Member", bound=IntEnum)
#: A load cannot release and a store cannot acquire, so each takes its half of the order.
_HALF_ORDERS = {
    ("load", MemoryOrder.ACQ_REL): MemoryOrder.ACQUIRE,
    ("load", MemoryOrder.RELEASE): MemoryOrder.RELAXED,
    ("store", MemoryOrder.ACQ_REL): MemoryOrder.RELEASE,
    ("store", MemoryOrder.ACQUIRE): MemoryOrder.RELAXED,
}


def member(enumeration: type[Member], value: Value) -> Member:
    known = value.constant(f"a {enumeration.__name__}")
    if (isinstance(known, IntEnum) and type(known) is not enumeration) or known not in list(enumeration):
        raise Refusal(f"expected a {enumeration.__name__}, got {known!r}")
    if known is MemoryOrder.CONSUME_UNSUPPORTED:
        raise Refusal("no device has the consume order", "Use MemoryOrder.ACQUIRE.")
    return enumeration(known)


@rule(atomic_fence)
def _fence(memory_order: Value, memory_scope: Value) -> None:
    order, scope = member(MemoryOrder, memory_order), member(MemoryScope, memory_scope)
    if order != MemoryOrder.RELAXED:
        compilation().has_fence = True
        compilation().target.fence(order, scope)


@rule(AtomicRef)
def _atomic_ref(
    ref: Value,
    index: Value,
    memory_order: Any = MemoryOrder.RELAXED,
    memory_scope: Any = MemoryScope.DEVICE,
    address_space: Any = None,
) -> Value:
    if ref.kind != "array":
        raise Refusal(f"AtomicRef needs an array, got {ref.describe()}", "Write AtomicRef(array, index).")
    element = arrays.select(ref, index)
    dtype, space = element.type.element, AddressSpace(element.type.addrspace)
    if dtype.kind not in "iuf" or dtype.itemsize < 4 or element.type.align < dtype.itemsize:
        raise Refusal(f"there are no atomics on {dtype}", "Use an aligned integer or float of 32 or 64 bits.")
    if space == AddressSpace.PRIVATE:
        raise Refusal("a private array needs no atomics", "Update it directly.")
    if not wrap(address_space).is_none and member(AddressSpace, address_space) not in (
        space,
        AddressSpace.GENERIC,
    ):
        raise Refusal(
            f"this array is in {space.name} memory, not in the address space given",
            "Leave address_space out.",
        )
    ordering = member(MemoryOrder, wrap(memory_order)), member(MemoryScope, wrap(memory_scope))
    return bundle("AtomicRef", [element], ordering)


def operate(name: str, element: Value, order: MemoryOrder, scope: MemoryScope, *operands: Value) -> Value:
    dtype = element.type.element
    if name != "load":
        arrays.mark_written(element)
    suspension.note_effect()  # even a load, since it may see another value next time
    if not frame().scratch:
        compilation().atomic |= element.type.origins
        compilation().aspects.update(["atomic64"] * (dtype.itemsize == 8))
    operands = tuple(convert(operand, Scalar(dtype)) for operand in operands)
    pointer, stored = arrays.address(element), dtype
    if dtype.kind == "f" and name not in ("add", "min", "max"):  # these only move bits
        stored = Scalar(f"i{dtype.itemsize}").dtype
        pointer = builder().bitcast(pointer, memory_type(stored).as_pointer(element.type.addrspace))
        operands = tuple(reinterpret(operand, stored) for operand in operands)
    order = _HALF_ORDERS.get((name, order), order)
    old = compilation().target.atomic(Atomic(name, pointer, stored, [x.ir for x in operands], order, scope))
    return wrap(None) if name == "store" else reinterpret(Value(Scalar(stored), old), dtype)


def _operand(name: str, ref: Value, value: Value) -> Value:
    dtype = ref.type.parts[0].element
    if dtype.kind == "f" and name in ("and", "or", "xor"):
        raise Refusal(f"fetch_{name}() needs an integer array, got {dtype}")
    require_numbers(f"an atomic update of {dtype}", [value], "biuf" if dtype.kind == "f" else "biu")
    if not value.is_constant:  # adding -1 to an unsigned counter is meant
        surprises.check_store(value, dtype)
    return convert(value, Scalar(dtype))


def _update(name: str, ref: Value, val: Value) -> Value:
    if ref.type.parts[0].ndim:
        return RULES[Atomic](functools.partial(_update, name), ref, val)
    operand = _operand(name, ref, val)
    if name == "sub":
        name, operand = "add", -operand
    return operate(name, ref.parts[0], *ref.type.detail, operand)


for _name in ("add", "sub", "min", "max", "and", "or", "xor"):
    method("AtomicRef", f"fetch_{_name}")(functools.partial(_update, _name))
for _name in ("store", "exchange"):
    method("AtomicRef", _name)(functools.partial(_update, _name))


@method("AtomicRef", "load")
def _load(ref: Value) -> Value:
    if ref.type.parts[0].ndim:
        return RULES[Atomic](_load, ref)
    return operate("load", ref.parts[0], *ref.type.detail)


@method("AtomicRef", "compare_exchange")
def _compare_exchange(ref: Value, expected_ref: Value, desired: Value, expected_idx: Any = 0) -> Value:
    element = ref.parts[0]
    dtype = element.type.element
    if element.type.ndim:
        raise Refusal(
            "compare_exchange() needs an AtomicRef to one element", "Give it an index for each axis."
        )
    if expected_ref.kind != "array" or expected_ref.type.element != dtype:
        raise Refusal(
            f"compare_exchange() needs the expected value in an array of {dtype}, "
            f"got {expected_ref.describe()}",
            "Keep it in a js.PrivateArray(1, dtype).",
        )
    cell = arrays.select(expected_ref, wrap(expected_idx))
    expected = arrays.load(cell)
    found = operate("compare_exchange", element, *ref.type.detail, expected, _operand("store", ref, desired))
    bits = f"i{dtype.itemsize}"
    swapped = reinterpret(found, bits).equals(reinterpret(expected, bits))
    with when(~swapped):
        arrays.store(cell, found)
    return swapped
