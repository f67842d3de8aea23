"""Atomic operations, fences and barriers."""

import operator
from collections.abc import Callable
from typing import Any

from jitsycl.errors import InvalidStateError, InvalidTypeError
from jitsycl.lang.items import Group, SubGroup
from jitsycl.lang.memory import AddressSpace, MemoryOrder, MemoryScope


class AtomicRef:
    """One element of an array, which many work-items can update at once without losing an update.

    On the host these methods do the same arithmetic, without being atomic.

    Args:
        ref: An array of 32-bit or 64-bit integers or floats.
        index: The element's, as an integer or a tuple.
        memory_order: Which other accesses each operation keeps in order. By default, none.
        memory_scope: Among which work-items it is atomic. By default, all of the device's.
        address_space: For numba-dpex's programs. The array's own is known.

    Raises:
        CompileError: In a kernel, the array's dtype has no atomics.

    Example:
        >>> @js.kernel
        ... def count_odd(item, a, total):
        ...     js.AtomicRef(total, 0).fetch_add(a[item.get_id(0)] % 2)
        >>> event = count_odd[7](np.arange(7), total := np.zeros(1, int))
        >>> total
        array([3])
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
        """The element's value, as `load` gives it."""
        return self.load()

    def load(self) -> Any:
        """Read the element.

        Returns:
            Its value.
        """
        # Indexing a dpnp array gives a view, which the next store would change.
        return self._array[self._index].copy()

    def store(self, val: Any) -> None:
        """Write the element.

        Args:
            val: Its new value.
        """
        self._array[self._index] = val

    def exchange(self, val: Any) -> Any:
        """Replace the element.

        Args:
            val: Its new value.

        Returns:
            The element's value before.
        """
        return self._update(lambda _, new: new, val)

    def compare_exchange(self, expected_ref: Any, desired: Any, expected_idx: Any = 0) -> bool:
        """Replace the element if it has the value that is expected.

        Args:
            expected_ref: An array that holds the expected value, such as a `PrivateArray`.
            desired: The new value.
            expected_idx: Where in `expected_ref` the expected value is.

        Returns:
            Whether it was replaced. If not, what it had is put in `expected_ref[expected_idx]`.
        """
        found = self.load()
        if found == expected_ref[expected_idx]:
            self.store(desired)
            return True
        expected_ref[expected_idx] = found
        return False

    def fetch_add(self, val: Any) -> Any:
        """Add to the element.

        Args:
            val: What to add.

        Returns:
            The element's value before.
        """
        return self._update(operator.add, val)

    def fetch_sub(self, val: Any) -> Any:
        """Subtract from the element.

        Args:
            val: What to subtract.

        Returns:
            The element's value before.
        """
        return self._update(operator.sub, val)

    def fetch_min(self, val: Any) -> Any:
        """Lower the element to `val`, if it is larger.

        Args:
            val: The bound.

        Returns:
            The element's value before.
        """
        return self._update(min, val)

    def fetch_max(self, val: Any) -> Any:
        """Raise the element to `val`, if it is smaller.

        Args:
            val: The bound.

        Returns:
            The element's value before.
        """
        return self._update(max, val)

    def fetch_and(self, val: Any) -> Any:
        """Clear the bits of an integer element that `val` lacks.

        Args:
            val: The bits to keep.

        Returns:
            The element's value before.
        """
        return self._update(operator.and_, val)

    def fetch_or(self, val: Any) -> Any:
        """Set some bits of an integer element.

        Args:
            val: Those bits.

        Returns:
            The element's value before.
        """
        return self._update(operator.or_, val)

    def fetch_xor(self, val: Any) -> Any:
        """Flip some bits of an integer element.

        Args:
            val: Those bits.

        Returns:
            The element's value before.
        """
        return self._update(operator.xor, val)


def atomic_fence(memory_order: MemoryOrder, memory_scope: MemoryScope) -> None:
    """Keep this item's memory accesses before here and after here in order. On the host it does nothing.

    Args:
        memory_order: Which of them: `ACQUIRE`, `RELEASE`, `ACQ_REL` or `SEQ_CST`.
        memory_scope: Among which work-items that order is seen.
    """


def group_barrier(group: Group | SubGroup, fence_scope: MemoryScope = MemoryScope.WORK_GROUP) -> None:
    """Wait until every item of the group is here, and make their writes visible to each other.

    All of its items that have not returned must reach the same call. `LocalAccessor` has an example.

    Args:
        group: `item.get_group()` or `item.get_sub_group()`.
        fence_scope: Among which work-items the writes become visible.

    Raises:
        InvalidStateError: It is called on the host.
    """
    raise InvalidStateError("group_barrier can only be called inside a kernel")
