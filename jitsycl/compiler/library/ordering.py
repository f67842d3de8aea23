"""Sorts a 1-D array in place, in the kernel language. `order`, if there is one, is permuted with it."""

from typing import Any

#: Up to this length, every comparison is at fixed places, so that a small array can stay in registers.
_NETWORK = 16


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | ((a == a) & (b != b))


def _exchange_if(condition: Any, items: Any, i: int, j: int) -> None:
    if items is not None:
        a, b = items[i], items[j]
        items[i], items[j] = b if condition else a, a if condition else b


def _goes_first(keys: Any, order: Any, i: int, j: int) -> Any:
    if order is None:
        return _precedes(keys[i], keys[j])
    return _precedes(keys[i], keys[j]) | (~_precedes(keys[j], keys[i]) & (order[i] < order[j]))


def _sift_down(keys: Any, order: Any, parent: int, end: int) -> None:
    while (child := 2 * parent + 1) < end:
        if child + 1 < end and _goes_first(keys, order, child, child + 1):
            child += 1
        if not _goes_first(keys, order, parent, child):
            break
        _exchange_if(True, keys, parent, child)
        _exchange_if(True, order, parent, child)
        parent = child


def sort(keys: Any, order: Any) -> None:
    count = len(keys)
    if count <= _NETWORK:  # odd-even transposition
        for step in range(count):
            for i in range(count - 1):
                if (i + step) % 2 == 0:
                    is_behind = _precedes(keys[i + 1], keys[i])
                    _exchange_if(is_behind, keys, i, i + 1)
                    _exchange_if(is_behind, order, i, i + 1)
    else:  # heapsort: the first rounds build the heap
        for step in range(count + count // 2 - 1, 0, -1):
            if step < count:
                _exchange_if(True, keys, 0, step)
                _exchange_if(True, order, 0, step)
            _sift_down(keys, order, max(step - count, 0), min(step, count))
