"""Passes the small arrays in a value as their elements. `inference/sharing.py` says where that is safe."""

import math
from collections.abc import Iterable
from typing import Any

from jitsycl.compiler.core.types import NOTHING, Array, Scalar, Type, leaf_types
from jitsycl.compiler.core.values import Value, assembled, rule
from jitsycl.compiler.rules import arrays, storage
from jitsycl.compiler.rules.ndarrays import elements
from jitsycl.lang.memory import AddressSpace


def _is_copied(type_: Type) -> bool:
    return isinstance(type_, Array) and type_.is_small and type_.packed


def _storage(type_: Array) -> Value:
    """It counts as one of the arrays that it stands for, so that `storage.avoiding` keeps it apart too."""
    origin = min(type_.origins, key=lambda origin: origin.index[1])
    shape: Any = type_.extents
    return Value(type_, storage.allocate(AddressSpace.PRIVATE, shape, type_.element, origin).ir)


def with_storage(type_: Type) -> Value:
    """One whose small arrays have places of their own, and whose other parts are zero."""
    leaves = (_storage(leaf) if _is_copied(leaf) else Value(leaf) for leaf in leaf_types(type_))
    return assembled(type_, (leaf.ir for leaf in leaves))


def flat_types(type_: Type) -> list[Type]:
    return [
        part
        for leaf in leaf_types(type_)
        for part in ([Scalar(leaf.element)] * math.prod(leaf.extents) if _is_copied(leaf) else [leaf])
    ]


def flattened(value: Value) -> list[Any]:
    return [
        part.ir
        for leaf in value.leaves
        for part in (
            map(elements.read(leaf).at, elements.indices(leaf.type.extents))
            if _is_copied(leaf.type)
            else [leaf]
        )
    ]


def rebuilt(room: Value, flat: Iterable[Any]) -> Value:
    """The inverse of `flattened`, in what `with_storage` gave."""
    given, leaves = iter(flat), []
    for leaf in room.leaves:
        if _is_copied(leaf.type):
            place = elements.places(leaf)
            for index in elements.indices(leaf.type.extents):
                arrays.initialize(place(index), Value(Scalar(leaf.dtype), next(given)))
        leaves.append(leaf.ir if _is_copied(leaf.type) else next(given))
    return assembled(room.type, iter(leaves))


@rule(NOTHING)
def _zero(type_: Type) -> Value:
    return rebuilt(with_storage(type_), (Value(part).ir for part in flat_types(type_)))
