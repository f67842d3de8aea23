"""Atomic operations, fences and barriers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from jitsycl.errors import InvalidStateError, InvalidTypeError
from jitsycl.lang.memory import AddressSpace, MemoryOrder, MemoryScope


class AtomicRef:
    """One element of an array, updated atomically.

    On the host these methods do the same arithmetic, without being atomic.
    """

    def __init__(
        self,
        ref: Any,
        index: Any,
        memory_order: MemoryOrder = MemoryOrder.RELAXED,
        memory_scope: MemoryScope = MemoryScope.DEVICE,
        address_space: AddressSpace | None = None,
    ) -> None:
        if not hasattr(ref, "__setitem__"):
            raise InvalidTypeError(f"AtomicRef needs an array, got {type(ref).__name__}")
        self._array, self._index = ref, index
        self.memory_order = memory_order
        self.memory_scope = memory_scope
        self.address_space = address_space

    def _update(self, combine: Callable[[Any, Any], Any], value: Any) -> Any:
        before = self.load()
        self.store(combine(before, value))
        return before

    @property
    def ref(self) -> Any:
        return self.load()

    def load(self) -> Any:
        # Indexing a dpnp array gives a view, which the next store would change.
        return self._array[self._index].copy()

    def store(self, val: Any) -> None:
        self._array[self._index] = val

    def exchange(self, val: Any) -> Any:
        return self._update(lambda _, new: new, val)

    def compare_exchange(self, expected_ref: Any, desired: Any, expected_idx: Any = 0) -> bool:
        """Store `desired` if the element equals `expected_ref[expected_idx]`, else update that."""
        found = self.load()
        if found == expected_ref[expected_idx]:
            self.store(desired)
            return True
        expected_ref[expected_idx] = found
        return False

    def fetch_add(self, val: Any) -> Any:
        return self._update(operator.add, val)

    def fetch_sub(self, val: Any) -> Any:
        return self._update(operator.sub, val)

    def fetch_min(self, val: Any) -> Any:
        return self._update(min, val)

    def fetch_max(self, val: Any) -> Any:
        return self._update(max, val)

    def fetch_and(self, val: Any) -> Any:
        return self._update(operator.and_, val)

    def fetch_or(self, val: Any) -> Any:
        return self._update(operator.or_, val)

    def fetch_xor(self, val: Any) -> Any:
        return self._update(operator.xor, val)


def atomic_fence(memory_order: MemoryOrder, memory_scope: MemoryScope) -> None:
    """Order this item's memory accesses as seen within `memory_scope`. A no-op on the host."""


def group_barrier(group: Any, fence_scope: MemoryScope = MemoryScope.WORK_GROUP) -> None:
    """Wait until every item of the group is here, and make their writes visible to each other."""
    raise InvalidStateError("group_barrier can only be called inside a kernel")
