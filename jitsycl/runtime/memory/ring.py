"""A pipe's buffer in one context, and the host's moves on it. `PipeSpec` has the layout.

Each end has one party at a time, so the host needs no atomic updates. It relies on x86's
ordering: stores are seen in the order made, so a value is there before its turn says so, and
loads are not reordered, so a value is read after the turn that announced it.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import weakref
from typing import NamedTuple

import numpy as np

from jitsycl.abi.resources import PipeSpec
from jitsycl.runtime import process
from jitsycl.runtime.memory.allocator import Allocation, Loan
from jitsycl.runtime.memory.host import bytes_at
from jitsycl.runtime.scheduling.scheduler import Scheduler
from jitsycl.runtime.scheduling.task import Task, deadline_after

#: Values of the CLOSED word. A kernel stops on either. BROKEN lasts until the end whose kernel
#: failed gets a new one. On `PipeSpec.ABANDONED` a kernel stops only if it would wait.
OPEN, CLOSED, BROKEN = 0, 1, 2
_ENDING_SECONDS, _CANCELLED_SECONDS = 0.5, 10.0


class Signal:
    """Wakes the one thread that waits on it, now or at its next wait. A finalizer may set it."""

    def __init__(self) -> None:
        self._tokens: queue.SimpleQueue[None] = queue.SimpleQueue()

    def set(self) -> None:
        if self._tokens.empty():
            self._tokens.put(None)

    def wait(self, seconds: float | None) -> None:
        with contextlib.suppress(queue.Empty):
            self._tokens.get(timeout=seconds)


class End(NamedTuple):
    """One that a kernel holds."""

    ring: Ring
    reading: bool
    index: int  # type: ignore[assignment]  # among the kernel's captured resources


class Ring:
    def __init__(self, spec: PipeSpec, memory: Allocation, scheduler: Scheduler) -> None:
        self.memory, self.scheduler, self.capacity = memory, scheduler, spec.capacity
        self.dtype = spec.dtype
        # The loan lets a thread that is in a pipe call finish it while the context closes.
        self._loan = Loan(memory)
        self._bytes = raw = bytes_at(memory.address, spec.nbytes)
        self.words = raw[: spec.slots_offset].view(np.int64).data
        self._turns = raw[: spec.slots_offset].view(np.int64)[spec.TURNS :][: self.capacity]
        self._slots = raw[spec.slots_offset :].view(spec.dtype)
        self._slots_address = memory.address + spec.slots_offset
        #: Indexed by `reading`: the last kernel on each end, and the lock that the host holds there.
        self.kernels: list[Task | None] = [None, None]
        self.host_locks = threading.Lock(), threading.Lock()
        #: And there, how to wake the thread that stands in for a suspended kernel, and a host call.
        self.stand_ins: list[Signal | None] = [None, None]
        self.host_signals = Signal(), Signal()
        #: Whether its `Pipe` has been collected, as when a notebook's cell is run again.
        self.orphaned = False
        self.broken_end: bool | None = None
        #: Values taken by a read that then timed out. The next read starts with them.
        self.held: np.ndarray = self._slots[:0].copy()
        self.reset()
        weakref.finalize(spec, _abandon, weakref.ref(self)).atexit = False

    def reset(self) -> None:
        self._bytes.fill(0)
        self.kernels, self.broken_end, self.held = [None, None], None, self.held[:0]

    @property
    def state(self) -> int:
        return self.words[PipeSpec.CLOSED]

    @state.setter
    def state(self, value: int) -> None:
        self.words[PipeSpec.CLOSED] = value
        self.signal(False)
        self.signal(True)

    def signal(self, reading: bool) -> None:
        """Tell the other end that this one has done something."""
        if (stand_in := self.stand_ins[not reading]) is not None:
            stand_in.set()
        elif self.stand_ins[reading] is not None:
            self.host_signals[not reading].set()

    @property
    def count(self) -> int:
        """How many values are waiting to be read."""
        return self.words[PipeSpec.WRITE_POSITION] - self.words[PipeSpec.READ_POSITION] + len(self.held)

    def abandon(self) -> None:
        """With the `Pipe` gone, nobody can take a free end. A kernel that waits for that must stop."""
        self.orphaned = True
        # The state is read last, as a kernel may close the pipe just before it ends.
        if not process.forked and not (self.running(False) and self.running(True)) and self.state == OPEN:
            self.state = PipeSpec.ABANDONED

    def running(self, reading: bool) -> bool:
        kernel = self.kernels[reading]
        return kernel is not None and not kernel.finished and not kernel.poll()

    def is_held(self, reading: bool) -> bool:
        """`running`, once a kernel that is about to end has had time to. Call it without the lock.

        Its last value arrives, and `cancel` returns, a little before its event is done.
        """
        kernel = self.kernels[reading]
        if kernel is not None and self.running(reading):
            kernel.join(deadline_after(_CANCELLED_SECONDS if kernel.cancelled else _ENDING_SECONDS))
        return self.running(reading)

    def ready(self, reading: bool, count: int = 1) -> bool:
        """Whether the next `count` slots can all be read, or written, at once."""
        position = self.words[PipeSpec.READ_POSITION if reading else PipeSpec.WRITE_POSITION]
        if count == 1:
            lap, slot = divmod(position, self.capacity)
            return self.words[PipeSpec.TURNS + slot] == 2 * lap + reading
        laps, slots = np.divmod(np.arange(position, position + min(count, self.capacity)), self.capacity)
        return count <= self.capacity and bool((self._turns[slots] == 2 * laps + reading).all())

    def ready_run(self, reading: bool, skipped: int = 0) -> int:
        """How many slots in a row, up to the ring's last, are ready after the next `skipped`."""
        position = self.words[PipeSpec.READ_POSITION if reading else PipeSpec.WRITE_POSITION] + skipped
        lap, slot = divmod(position, self.capacity)
        if self.words[PipeSpec.TURNS + slot] != 2 * lap + reading:
            return 0
        others = self.words[PipeSpec.WRITE_POSITION if reading else PipeSpec.READ_POSITION]
        count = min(self.capacity - slot, max(1, others + self.capacity * (not reading) - position))
        return (
            count
            if count == 1
            else int((self._turns[slot : slot + count] != 2 * lap + reading).argmax()) or count
        )

    def address_of(self, skipped: int) -> int:
        """Of the value that will be read after the next `skipped`."""
        slot = (self.words[PipeSpec.READ_POSITION] + skipped) % self.capacity
        return self._slots_address + slot * self.dtype.itemsize

    def discard(self, count: int) -> None:
        """Free the slots of the next `count` values, which have been read in place."""
        while count:
            lap, slot = divmod(self.words[PipeSpec.READ_POSITION], self.capacity)
            run = min(count, self.capacity - slot)
            self._turns[slot : slot + run] = 2 * lap + 2
            self.words[PipeSpec.READ_POSITION] += run
            count -= run

    def write_one(self, value: np.generic) -> bool:
        """`move` for a single value, without the cost of slicing."""
        words = self.words
        lap, slot = divmod(words[PipeSpec.WRITE_POSITION], self.capacity)
        if words[PipeSpec.TURNS + slot] != 2 * lap or words[PipeSpec.CLOSED] == CLOSED:
            return False
        self._slots[slot] = value
        words[PipeSpec.TURNS + slot] = 2 * lap + 1
        words[PipeSpec.WRITE_POSITION] += 1
        self.signal(False)
        return True

    def read_one(self, tries: int) -> np.generic | None:
        """The next number, or None if it has not come after so many looks. Not for structured values."""
        words = self.words
        lap, slot = divmod(words[PipeSpec.READ_POSITION], self.capacity)
        place, turn = PipeSpec.TURNS + slot, 2 * lap + 1
        for _ in range(tries):
            if words[place] == turn:
                value = self._slots[slot]
                words[place] = turn + 1
                words[PipeSpec.READ_POSITION] += 1
                self.signal(True)
                return value
        return None

    def move(self, reading: bool, values: np.ndarray) -> int:
        """Read into or write from the start of `values`, as far as is possible now. Returns how many."""
        cursor, words = PipeSpec.READ_POSITION if reading else PipeSpec.WRITE_POSITION, self.words
        lap, slot = divmod(words[cursor], self.capacity)
        turn, count = 2 * lap + reading, min(len(values), self.capacity - slot)
        if not count or words[PipeSpec.TURNS + slot] != turn:
            return 0
        if count > 1:
            waiting = self._turns[slot : slot + count] != turn
            count = int(waiting.argmax()) or count
        if reading:
            values[:count] = self._slots[slot : slot + count]
        else:
            self._slots[slot : slot + count] = values[:count]
        if count > 1:
            self._turns[slot : slot + count] = turn + 1
        else:
            words[PipeSpec.TURNS + slot] = turn + 1
        words[cursor] += count
        return count


def _abandon(ring: weakref.ref[Ring]) -> None:
    if (alive := ring()) is not None:
        alive.abandon()
