"""One allocation, and the work that is using it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from jitsycl.abi import driver
from jitsycl.errors import InvalidStateError

if TYPE_CHECKING:
    from jitsycl.runtime.event import Event
    from jitsycl.runtime.lane import Lane
    from jitsycl.runtime.pool import Block, Pool

KINDS = ("device", "shared", "host")


class Memory:
    """Goes back to its pool when it is freed or collected, along with the events still using it."""

    __slots__ = (
        "__weakref__",
        "address",
        "block",
        "co_writers",
        "device",
        "foreign",
        "freed",
        "kind",
        "lane",
        "loans",
        "pool",
        "readers",
        "writer",
    )

    def __init__(
        self,
        address: int,
        kind: str,
        device: driver.Device,
        pool: Pool | None = None,
        block: Block | None = None,
        foreign: driver.Order | None = None,
    ) -> None:
        self.pool, self.block, self.foreign = pool, block, foreign
        self.address, self.kind, self.device = address, kind, device
        self.freed, self.loans = False, 0
        self.writer: Event | None = None
        self.co_writers: tuple[Event, ...] = ()
        #: The last read on each lane since then.
        self.readers: dict[Lane, Event] = {}
        #: Set while all pending uses are on this one lane, which spares a launch the look-ups.
        self.lane: Lane | None = None

    def hazards(self, writing: bool) -> list[Event]:
        """The unfinished work that a read or a write must follow."""
        if self.freed:
            raise InvalidStateError("this array's memory has been freed")
        return self._pending(writing)

    def _pending(self, writing: bool) -> list[Event]:
        events: list[Any] = [self.writer, *self.co_writers, *(self.readers.values() if writing else ())]
        return [event for event in events if event is not None and not event._finished]

    def note_read(self, event: Event) -> None:
        lane = event._lane
        if self.lane is not lane:
            self.readers = {other: read for other, read in self.readers.items() if not read._finished}
            alone = self.foreign is None and all(e._lane is lane for e in self.hazards(True))
            self.lane = lane if alone else None
        self.readers[lane] = event

    def note_write(self, event: Event) -> None:
        self.writer = event
        self.co_writers = ()
        self.readers.clear()
        self.lane = event._lane if self.foreign is None else None

    def note_concurrent(self, event: Event, writing: bool) -> None:
        """A use by a kernel with pipes, which may overlap earlier ones and so does not replace them."""
        if writing:
            self.co_writers = (*(earlier for earlier in self.co_writers if not earlier._finished), event)
        else:
            self.readers[event._lane] = event
        self.lane = None

    def lend(self) -> object:
        """An object to be held by whoever is given the bare address. The block outlives it."""
        return Loan(self)

    def release(self) -> None:
        self.freed, self.lane = True, None
        if not self.loans and self.pool is not None and self.block is not None:
            block, self.block = self.block, None
            self.pool.give_back(block, self._pending(True), self.foreign)

    __del__ = release


class Loan:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        memory.loans += 1
        if memory.pool is not None and memory.block is not None:
            memory.pool.lent.add(memory.block)

    def __del__(self) -> None:
        memory = self._memory
        memory.loans -= 1
        if not memory.loans and memory.pool is not None and memory.block is not None:
            memory.pool.lent.discard(memory.block)
            if memory.freed:
                memory.release()
