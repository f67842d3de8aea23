"""A bounded cache in which one thread makes each value while the others wait for it."""

import collections
import copy
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from jitsycl.errors import Error

T = TypeVar("T")


class _Making(Generic[T]):
    """A future. The standard library's would load `logging` at every start."""

    value: T
    failure: BaseException | None = None

    def __init__(self) -> None:
        self.over = threading.Event()


class OnceCache(Generic[T]):
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.hits = self.misses = self.evictions = 0
        self._values: collections.OrderedDict[Hashable, T] = collections.OrderedDict()
        self._making: dict[Hashable, _Making[T]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._values)

    def peek(self, key: Hashable) -> T | None:
        try:
            self._values.move_to_end(key)
            value = self._values[key]
        except KeyError:
            return None
        self.hits += 1
        return value

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Those who wait share the maker's error too. It is not kept, so a later call tries again."""
        while True:
            with self._lock:
                value = self.peek(key)
                if value is not None:
                    return value
                theirs = self._making.get(key)
                if theirs is None:
                    ours = self._making[key] = _Making()
                    self.misses += 1
                    break
            theirs.over.wait()
            failure = theirs.failure
            if failure is None:
                self.hits += 1
                return theirs.value
            if isinstance(failure, Error):  # anything else, such as Ctrl-C, was the maker's own affair
                raise copy.copy(failure) from failure.__cause__
        try:
            value = make()
        except BaseException as error:
            with self._lock:
                del self._making[key]
            ours.failure = error
            ours.over.set()
            del ours
            raise
        with self._lock:
            self._values[key] = value
            del self._making[key]
            while len(self._values) > self.capacity:
                self._values.popitem(last=False)
                self.evictions += 1
        ours.value = value
        ours.over.set()
        return value

    def evict(self, unwanted: Callable[[Hashable], bool], keep: int) -> None:
        """Drop the `unwanted` keys, but for the `keep` most recently used."""
        with self._lock:
            keys = list(filter(unwanted, list(self._values)))
            for key in keys[: max(0, len(keys) - keep)]:
                del self._values[key]
                self.evictions += 1

    def clear(self) -> None:
        with self._lock:
            self._values.clear()
