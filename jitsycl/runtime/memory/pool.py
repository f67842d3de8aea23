"""The user's handle of an allocator."""

import operator

from jitsycl.errors import InvalidValueError
from jitsycl.runtime import process
from jitsycl.runtime.memory.allocator import Allocator


def _byte_count(value: int, what: str) -> int:
    if operator.index(value) < 0:
        raise InvalidValueError(f"{what} must not be negative, got {value}")
    return int(value)


class Pool(process.Local):
    """The memory of one device in one context. Get it from `device.pool` or `context.pool(device)`.

    The memory of an array that is freed or collected stays in the pool, for the next array of its size.

    Example:
        >>> pool = js.current_device().pool
        >>> pool.used_bytes <= pool.reserved_bytes
        True
    """

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator

    @property
    def used_bytes(self) -> int:
        """The bytes that live arrays hold."""
        return self._allocator.used_bytes()

    @property
    def reserved_bytes(self) -> int:
        """The bytes taken from the driver: those that are used, and those that are cached."""
        self._allocator.tidy()
        return self._allocator.reserved_bytes

    @property
    def limit(self) -> int | None:
        """The most bytes that may be reserved, or None. Set it to get an `OutOfMemoryError` beyond that."""
        return self._allocator.limit

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        self._allocator.limit = None if nbytes is None else _byte_count(nbytes, "a pool's limit")

    @property
    def release_threshold(self) -> int:
        """Cached bytes beyond this go back to the driver. It starts at a quarter of the device."""
        return self._allocator.threshold

    @release_threshold.setter
    def release_threshold(self, nbytes: int) -> None:
        self._allocator.threshold = _byte_count(nbytes, "a release threshold")
        self._allocator.tidy()

    def trim(self, keep: int = 0) -> int:
        """Give idle cached memory back to the driver.

        Args:
            keep: How many bytes may stay cached.

        Returns:
            The bytes that were given back.

        Raises:
            InvalidValueError: `keep` is negative.
            InvalidStateError: The context is closed.
        """
        self._allocator.scheduler.check_open()
        return self._allocator.shrink(_byte_count(keep, "the bytes to keep"))

    def __repr__(self) -> str:
        sizes = f"{self.used_bytes} bytes used, {self.reserved_bytes} reserved"
        return f"<Pool of {self._allocator.device.info.name}: {sizes}>"
