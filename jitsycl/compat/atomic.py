"""Atomic updates of an element, in global or local memory. They order no other access."""

from typing import Any

from jitsycl.lang.atomics import AtomicRef


def add(ary: Any, idx: Any, val: Any) -> Any:
    """Add to an element, without losing another work-item's update.

    Args:
        ary: An array of 32-bit or 64-bit integers or floats.
        idx: The element's index, as an integer or a tuple.
        val: What to add.

    Returns:
        The element's value before.
    """
    return AtomicRef(ary, idx).fetch_add(val)


def sub(ary: Any, idx: Any, val: Any) -> Any:
    """Subtract from an element, without losing another work-item's update.

    Args:
        ary: An array of 32-bit or 64-bit integers or floats.
        idx: The element's index, as an integer or a tuple.
        val: What to subtract.

    Returns:
        The element's value before.
    """
    return AtomicRef(ary, idx).fetch_sub(val)
