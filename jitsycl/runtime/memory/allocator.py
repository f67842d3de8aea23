"""Keeps freed memory for reuse, since allocating and first touching it is slow."""

from __future__ import annotations

import collections
import gc
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from jitsycl.abi import driver
from jitsycl.errors import OutOfMemoryError
from jitsycl.runtime import process
from jitsycl.runtime.scheduling.hazards import LastUses, TrackedMemory
from jitsycl.runtime.scheduling.scheduler import Scheduler
from jitsycl.runtime.scheduling.stream import Stream
from jitsycl.runtime.scheduling.task import Task

KINDS = ("device", "shared", "host")
_SMALLEST, _MAX_SIZES = 256, 1024
_CANDIDATES = 8  # how many cached blocks of the right size are examined before making a new one


class Block(NamedTuple):
    """What the driver allocated."""

    address: int
    nbytes: int
    kind: str


class Allocation(TrackedMemory):
    """One use of a block, which goes back to its allocator when this is freed or collected.

    Another library's memory has no allocator.
    """

    __slots__ = ("address", "allocator", "block", "kind", "loans")

    def __init__(
        self, block: Block, allocator: Allocator | None, stream: Stream | None, last_use: Task | None = None
    ) -> None:
        super().__init__(stream, last_use)
        self.block, self.allocator, self.loans = block, allocator, 0
        self.address, self.kind = block.address, block.kind

    def release(self) -> None:
        self.mark_freed()
        if not self.loans and self.allocator is not None:
            allocator, self.allocator = self.allocator, None
            allocator.give_back(self.block, self.pending(True), self.foreign.values())

    __del__ = release


class Loan:
    """To be held by whoever is given the bare address. The block outlives it, even if it is freed."""

    def __init__(self, memory: Allocation) -> None:
        self._memory = memory
        memory.loans += 1
        if memory.allocator is not None:
            memory.allocator.lent.add(memory.block)

    def __del__(self) -> None:
        memory = self._memory
        memory.loans -= 1
        if not memory.loans and memory.allocator is not None:
            memory.allocator.lent.discard(memory.block)
            if memory.freed:
                memory.release()


def _rounded_up(nbytes: int, step: int = _SMALLEST) -> int:
    return max(1, -(-nbytes // step)) * step


def _size_class(nbytes: int) -> int:
    """Sixteen classes to each power of two, so that reusing a block wastes at most a sixteenth."""
    return _rounded_up(nbytes, max(_SMALLEST, 1 << max(0, nbytes.bit_length() - 5)))


class Allocator:
    """The memory of one device in one context.

    A block is reused at once on the stream that last used it, and elsewhere once it is idle.
    """

    def __init__(self, context: driver.Context, device: driver.Device, scheduler: Scheduler) -> None:
        self._context, self.device, self.scheduler = context, device, scheduler
        self._blocks: set[Block] = set()
        #: Blocks that NumPy or another library points into. They outlast even the context.
        self.lent: set[Block] = set()
        self._closed = False
        #: Blocks that no array holds, oldest first.
        self._cached: dict[Block, LastUses] = {}
        self._by_size: dict[tuple[int, str], dict[Block, None]] = collections.defaultdict(dict)
        self._first_sizes: dict[int, int] = {}
        #: The size of block that each recent request was given.
        self._block_sizes: dict[int, int] = {}
        # Filled without the lock, because garbage collection can strike anywhere.
        self._returned = collections.deque[tuple[Block, list[Task], Iterable[driver.Order]]]()
        self.reserved_bytes = self._cached_bytes = 0
        self.limit: int | None = None
        self.threshold = device.info.global_mem_size // 4

    def used_bytes(self) -> int:
        with self.scheduler.lock:
            self._collect()
            return self.reserved_bytes - self._cached_bytes

    def give_back(self, block: Block, pending: list[Task], foreign: Iterable[driver.Order]) -> None:
        if not self._closed:
            self._returned.append((block, pending, foreign))
        elif block in self._blocks and not process.forked:
            self._free(block)

    def tidy(self) -> None:
        if self._returned or self._cached_bytes > self.threshold:
            self.shrink(self.threshold)

    def _collect(self) -> None:
        while self._returned:
            block, pending, foreign = self._returned.popleft()
            self._cached[block] = LastUses(pending, [event for order in foreign for event in order.pending()])
            self._by_size[block[1:]][block] = None
            self._cached_bytes += block.nbytes

    def _uncache(self, block: Block) -> LastUses:
        del self._by_size[block[1:]][block]
        self._cached_bytes -= block.nbytes
        return self._cached.pop(block)

    def shrink(self, keep: int) -> int:
        with self.scheduler.lock:
            self._collect()
            before = self.reserved_bytes
            for block in list(self._cached) if self._cached_bytes > keep else ():
                if self._cached_bytes > keep and self._cached[block].are_over():
                    self._uncache(block)
                    self._free(block)
            return before - self.reserved_bytes

    def _free(self, block: Block) -> None:
        self._blocks.remove(block)
        self.reserved_bytes -= block.nbytes
        self._context.free(block.address, block.kind)

    def _reuse(self, size: int, kind: str, stream: Stream | None) -> Allocation | None:
        for block in itertools.islice(self._by_size.get((size, kind), ()), _CANDIDATES):
            if self._cached[block].are_over(but_on=stream):
                busy = [task for task in self._uncache(block).tasks if not task.poll()]
                # Whatever touches it next, on any queue or on the host, follows its last user.
                # All are on one stream, and a read comes after the write.
                return Allocation(block, self, stream, busy[-1] if busy else None)
        return None

    def _just_returned(self, nbytes: int, kind: str, stream: Stream | None) -> Allocation | None:
        """A loop's temporaries come and go in the same sizes, and need never reach the cache."""
        size, returned = self._block_sizes.get(nbytes), self._returned
        for _ in range(min(len(returned), _CANDIDATES)):
            block, pending, foreign = entry = returned.popleft()
            if block.nbytes == size and block.kind == kind and not foreign:
                if not pending or not [task for task in pending if task.stream is not stream]:
                    return Allocation(block, self, stream, pending[-1] if pending else None)
            returned.append(entry)
        return None

    def _try(self, nbytes: int, kind: str, stream: Stream | None) -> Allocation | None:
        with self.scheduler.lock:
            self.scheduler.check_open()
            if self._returned and (memory := self._just_returned(nbytes, kind, stream)) is not None:
                return memory
            self._collect()
            # Most programs repeat their sizes, so the first of a class is not padded. Any other that does
            # not fit that is padded to serve the whole class.
            largest = _size_class(nbytes)
            first = self._first_sizes.setdefault(largest, _rounded_up(nbytes))
            if len(self._block_sizes) >= _MAX_SIZES:
                self._block_sizes.clear()
            size = self._block_sizes[nbytes] = first if nbytes <= first else largest
            memory = self._reuse(size, kind, stream) or (
                self._reuse(largest, kind, stream) if size < largest else None
            )
            self.tidy()
            if memory is not None:
                return memory
            room = self.device.info.max_mem_alloc_size
            if kind == "device":  # the CPU device would promise more than there is, and fail on use
                room = min(room, self.device.info.global_mem_size - self.reserved_bytes)
            if self.limit is not None:
                room = min(room, self.limit - self.reserved_bytes)
            size = min(size, room)
            address = self._context.allocate(self.device, kind, size) if size >= max(1, nbytes) else None
            if not address:
                return None
            self._blocks.add(block := Block(address, size, kind))
            self.reserved_bytes += size
            return Allocation(block, self, stream)

    def allocate(self, nbytes: int, kind: str, stream: Stream | None = None) -> Allocation:
        """Memory for use on `stream`. With no stream, it is idle."""
        if (memory := self._try(nbytes, kind, stream)) is not None:
            return memory
        for collect_garbage in (False, True):
            if memory is None and nbytes <= self.device.info.max_mem_alloc_size:
                if collect_garbage:
                    gc.collect()
                with self.scheduler.lock:
                    self._collect()
                    pending = list(self._cached.values())
                for uses in pending:
                    uses.wait(self.scheduler)
                self.shrink(0)
                memory = self._try(nbytes, kind, stream)
        if memory is None:
            info, limit = self.device.info, "" if self.limit is None else f", of a limit of {self.limit}"
            raise OutOfMemoryError(
                f"cannot allocate {nbytes} bytes of {kind} memory on {info.name}: "
                f"{self.used_bytes()} bytes are in use{limit}. The device has {info.global_mem_size}, and "
                f"{info.max_mem_alloc_size} at most in one piece."
            )
        return memory

    def close(self) -> None:
        """Free everything, in use or not. All work must be over."""
        with self.scheduler.lock:
            self._closed = True
            for block in self._blocks - self.lent:
                self._free(block)
            self._cached.clear()
            self._by_size.clear()
            self._returned.clear()
            self._cached_bytes = 0
