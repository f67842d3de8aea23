"""Keeps freed memory for reuse, since allocating and first touching it is slow."""

from __future__ import annotations

import collections
import gc
import itertools
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

from jitsycl.abi import driver
from jitsycl.errors import InvalidValueError, OutOfMemoryError
from jitsycl.runtime import process
from jitsycl.runtime.event import Event
from jitsycl.runtime.memory import Memory

if TYPE_CHECKING:
    from jitsycl.runtime.lane import Lane
    from jitsycl.runtime.schedule import Schedule

_SMALLEST = 256
_CANDIDATES = 8  # how many cached blocks of the right size are examined before making a new one


class Block(NamedTuple):
    address: int
    nbytes: int
    kind: str


def _rounded_up(nbytes: int, step: int = _SMALLEST) -> int:
    return max(1, -(-nbytes // step)) * step


def _size_class(nbytes: int) -> int:
    """Sixteen classes to each power of two, so that reusing a block wastes at most a sixteenth."""
    return _rounded_up(nbytes, max(_SMALLEST, 1 << max(0, nbytes.bit_length() - 5)))


class _OthersWork:
    """Stands in for an `Event`, for what another library may still be doing with a block."""

    _lane, _release = object(), None

    def __init__(self, order: driver.Order) -> None:
        self._natives = order.pending()

    def _poll(self) -> bool:
        return all(native.done() for native in self._natives)

    def _join(self, deadline: None, poll: bool) -> bool:
        for native in self._natives:
            native.wait()
        return True


def _byte_count(value: int, what: str) -> int:
    if operator.index(value) < 0:
        raise InvalidValueError(f"{what} must not be negative, got {value}")
    return int(value)


class Pool(process.Local):
    """The memory of one device in one context. Get it from `context.pool(device)` or `device.pool`.

    A block is reused at once on the queue that last used it, and elsewhere once it is idle.
    """

    def __init__(self, context: driver.Context, device: driver.Device, schedule: Schedule) -> None:
        self._context, self._device, self._schedule = context, device, schedule
        self._blocks: set[Block] = set()
        #: Blocks that NumPy or another library points into. They outlast even the context.
        self.lent: set[Block] = set()
        self._closed = False
        #: Blocks that no array holds, oldest first, with the work that may still be using them.
        self._cached: dict[Block, list[Any]] = {}
        self._by_size: dict[tuple[int, str], dict[Block, None]] = collections.defaultdict(dict)
        self._first_sizes: dict[int, int] = {}
        # Filled without the lock, because garbage collection can strike anywhere.
        self._returned: collections.deque[tuple[Block, list[Any], driver.Order | None]] = collections.deque()
        self._reserved = self._cached_bytes = 0
        self._limit: int | None = None
        self._threshold = device.info.global_mem_size // 4

    @property
    def used_bytes(self) -> int:
        """Held by live arrays."""
        with self._schedule.lock:
            self._collect()
            return self._reserved - self._cached_bytes

    @property
    def reserved_bytes(self) -> int:
        """Taken from the driver: what is used, and what is cached."""
        self.tidy()
        return self._reserved

    @property
    def limit(self) -> int | None:
        """The most that may be reserved, or None."""
        return self._limit

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        self._limit = None if nbytes is None else _byte_count(nbytes, "a pool's limit")

    @property
    def release_threshold(self) -> int:
        """Cached bytes beyond this go back to the driver. It starts at a quarter of the device."""
        return self._threshold

    @release_threshold.setter
    def release_threshold(self, nbytes: int) -> None:
        self._threshold = _byte_count(nbytes, "a release threshold")
        self.tidy()

    def trim(self, keep: int = 0) -> int:
        """Give idle cached memory back to the driver until `keep` bytes are cached. Returns how much."""
        self._schedule.check_open()
        return self._shrink(_byte_count(keep, "the bytes to keep"))

    def give_back(self, block: Block, pending: list[Event], shared_with: driver.Order | None) -> None:
        if not self._closed:
            self._returned.append((block, pending, shared_with))
        elif block in self._blocks and not process.forked:
            self._free(block)

    def tidy(self) -> None:
        if self._returned or self._cached_bytes > self._threshold:
            self._shrink(self._threshold)

    def _collect(self) -> None:
        while self._returned:
            block, pending, shared_with = self._returned.popleft()
            self._cached[block] = pending if shared_with is None else [*pending, _OthersWork(shared_with)]
            self._by_size[block[1:]][block] = None
            self._cached_bytes += block.nbytes

    def _uncache(self, block: Block) -> list[Event]:
        del self._by_size[block[1:]][block]
        self._cached_bytes -= block.nbytes
        return self._cached.pop(block)

    def _shrink(self, keep: int) -> int:
        with self._schedule.lock:
            self._collect()
            before = self._reserved
            for block in list(self._cached) if self._cached_bytes > keep else ():
                if self._cached_bytes > keep and all(event._poll() for event in self._cached[block]):
                    self._uncache(block)
                    self._free(block)
            return before - self._reserved

    def _free(self, block: Block) -> None:
        self._blocks.remove(block)
        self._reserved -= block.nbytes
        self._context.free(block.address, block.kind)

    def _reuse(self, size: int, kind: str, lane: Lane | None) -> Memory | None:
        for block in itertools.islice(self._by_size.get((size, kind), ()), _CANDIDATES):
            if all(event._lane is lane or event._poll() for event in self._cached[block]):
                memory = Memory(block.address, block.kind, self._device, self, block)
                busy = [event for event in self._uncache(block) if not event._poll()]
                # Whatever touches it next, on any queue or on the host, follows its last user.
                # All are on one lane, and a read comes after the write.
                memory.writer = busy[-1] if busy else None
                return memory
        return None

    def _try(self, nbytes: int, kind: str, lane: Lane | None) -> Memory | None:
        with self._schedule.lock:
            self._schedule.check_open()
            self._collect()
            # Most programs repeat their sizes, so the first of a class is not padded. Any other that does
            # not fit that is padded to serve the whole class.
            largest = _size_class(nbytes)
            first = self._first_sizes.setdefault(largest, _rounded_up(nbytes))
            size = first if nbytes <= first else largest
            memory = self._reuse(size, kind, lane) or (
                self._reuse(largest, kind, lane) if size < largest else None
            )
            self.tidy()
            if memory is not None:
                return memory
            room = self._device.info.max_mem_alloc_size
            if kind == "device":  # the CPU device would promise more than there is, and fail on use
                room = min(room, self._device.info.global_mem_size - self._reserved)
            if self._limit is not None:
                room = min(room, self._limit - self._reserved)
            size = min(size, room)
            address = self._context.allocate(self._device, kind, size) if size >= max(1, nbytes) else None
            if not address:
                return None
            block = Block(address, size, kind)
            self._blocks.add(block)
            self._reserved += size
            return Memory(address, kind, self._device, self, block)

    def allocate(self, nbytes: int, kind: str, lane: Lane | None = None) -> Memory:
        """Memory for use on `lane`. With no lane, it is idle."""
        memory = self._try(nbytes, kind, lane)
        for collect_garbage in (False, True):
            if memory is None and nbytes <= self._device.info.max_mem_alloc_size:
                if collect_garbage:
                    gc.collect()
                with self._schedule.lock:
                    self._collect()
                    # A kernel that waits on a pipe may never end.
                    pending = [e for events in self._cached.values() for e in events if e._release is None]
                self._schedule.join(pending)
                self._shrink(0)
                memory = self._try(nbytes, kind, lane)
        if memory is None:
            info, limit = self._device.info, "" if self._limit is None else f", of a limit of {self._limit}"
            raise OutOfMemoryError(
                f"cannot allocate {nbytes} bytes of {kind} memory on {info.name}: "
                f"{self.used_bytes} bytes are in "
                f"use{limit}. The device has {info.global_mem_size}, and "
                f"{info.max_mem_alloc_size} at most in one piece."
            )
        memory.lane = lane  # all that may still be using it is there
        return memory

    def close(self) -> None:
        """Free everything, in use or not. All work must be over."""
        with self._schedule.lock:
            self._closed = True
            for block in self._blocks - self.lent:
                self._free(block)
            self._cached.clear()
            self._by_size.clear()
            self._returned.clear()
            self._cached_bytes = 0

    def __repr__(self) -> str:
        sizes = f"{self.used_bytes} bytes used, {self.reserved_bytes} reserved"
        return f"<Pool of {self._device.info.name}: {sizes}>"
