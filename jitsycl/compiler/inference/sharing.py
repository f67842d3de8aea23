"""Finds where a small array can pass from one block to the next by value.

A phi of pointers keeps its arrays in memory, and a phi of their elements lets them live in registers. But
it makes a copy, which must be one that the kernel cannot tell from the original.
"""

from typing import Any

from jitsycl.compiler.core.types import Array, Type, leaf_types
from jitsycl.compiler.core.values import compilation
from jitsycl.compiler.frontend.ssa import Function, is_phi, operands
from jitsycl.compiler.inference.lifetimes import Lifetimes
from jitsycl.lang.memory import AddressSpace

#: In place of a variable's name: storage that the caller may refer to, and no storage at all.
_CALLERS, _UNSET = "caller's", "unset"


def private_arrays(type_: Type) -> list[Array]:
    return [x for x in leaf_types(type_) if isinstance(x, Array) and x.addrspace == AddressSpace.PRIVATE]


def _origins(type_: Type) -> frozenset[Any]:
    return frozenset().union(*(array.origins for array in private_arrays(type_)))


def _is_small(type_: Type) -> bool:
    arrays = private_arrays(type_)
    return bool(arrays) and all(array.is_small and array.packed for array in arrays)


def _never_changes(type_: Type) -> bool:
    return _origins(type_).isdisjoint(compilation().ever_written)


class Sharing:
    """Ask only once the whole kernel is typed, when all that it writes is known."""

    def __init__(self, function: Function, types: dict[str, Type], lifetimes: Lifetimes) -> None:
        self._function, self._lifetimes = function, lifetimes
        self._types = {name: type_ for name, type_ in types.items() if private_arrays(type_)}
        self._statements = {name: function[function.definitions[name]] for name in self._types}
        self._all_types = types
        #: The phis that get storage of their own.
        self.copied = {name for name, s in self._statements.items() if is_phi(s) and _is_small(types[name])}
        while True:
            #: For each variable, the statements whose storage it may point into.
            self._storage = self._follow()
            if not (unfit := {name for name in self.copied if not self._may_copy(name)}):
                break
            self.copied -= unfit

    def _incoming(self, name: str) -> dict[int, str]:
        phi, label = self._statements[name].value, self._function.definitions[name][0]
        pairs = zip(phi.incoming_blocks, phi.incoming_values, strict=True)
        return {
            n: v.name for n, v in pairs if (n, label) in self._lifetimes.edges and v.name in self._all_types
        }

    def _sources(self, name: str) -> tuple[set[str], list[str]]:
        """The storage that a variable may have of its own, and the variables whose storage it may share."""
        statement, origins = self._statements[name], _origins(self._types[name])
        if is_phi(statement) and name not in self.copied:
            label, incoming = self._function.definitions[name][0], self._incoming(name)
            is_set = len(incoming) == sum(end == label for _, end in self._lifetimes.edges)
            return set() if is_set else {_UNSET}, list(incoming.values())
        here = id(self._function.code), statement.loc.col or 0
        if name in self.copied or all(origin.index == here for origin in origins):
            return {name}, []
        shared = [x for x in operands(statement) if x in self._types and _origins(self._types[x]) & origins]
        return {name} if operands(statement) else {_CALLERS}, shared

    def _follow(self) -> dict[str, set[str]]:
        sources = {name: self._sources(name) for name in self._types}
        storage, changed = {name: own for name, (own, _) in sources.items()}, True
        while changed:
            changed = False
            for name, (_, shared) in sources.items():
                if more := set().union(*(storage.get(other, ()) for other in shared)) - storage[name]:
                    storage[name], changed = storage[name] | more, True
        return storage

    def _may_copy(self, name: str) -> bool:
        label, storage = self._function.definitions[name][0], self._storage
        phis = [s.target.name for s in self._function.blocks[label].body if is_phi(s)]
        others = [other for other in self._types if other not in self.copied.intersection(phis)]
        live = [other for other in others if self._lifetimes.is_live_after(other, (label, len(phis) - 1))]
        incoming = {start: storage.get(given, set()) for start, given in self._incoming(name).items()}
        # Each entry to the block overwrites its storage.
        if any(name in storage[other] for other in live) or any(
            _UNSET in given for given in incoming.values()
        ):
            return False
        if _never_changes(self._types[name]):
            return True
        for start, given in incoming.items():
            beside = [
                self._incoming(phi).get(start, "") for phi in phis if phi != name and phi in self._types
            ]
            competing = [other for other in live if other not in phis] + beside
            if _CALLERS in given or any(given & storage.get(other, set()) for other in competing):
                return False
        return len(private_arrays(self._types[name])) == 1

    def may_copy_result(self, result: Type, returned: list[str]) -> bool:
        """Whether a function with several `return`s can put all their arrays in one place."""
        given = set().union(*(self._storage.get(name, ()) for name in returned))
        is_alone = _CALLERS not in given and len(private_arrays(result)) == 1
        return (
            len(returned) > 1
            and _is_small(result)
            and _UNSET not in given
            and (is_alone or _never_changes(result))
        )
