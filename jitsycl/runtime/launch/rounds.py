"""Runs a kernel that suspends: launches it again and again, and moves its pipes' values in between.

Each end that the kernel holds has a ring in device memory. Towards the host's ring, the runtime stands in
for the kernel: a value leaves that only once the kernel has taken it, and the kernel is given only the room
that it has. So capacities, timeouts and tries mean what they do for a kernel that waits while it runs.
"""

import math
import time
from collections.abc import Sequence

import numpy as np

from jitsycl.abi import driver, suspension
from jitsycl.abi.image import Hidden
from jitsycl.abi.resources import PipeSpec
from jitsycl.abi.signature import Value
from jitsycl.abi.suspension import TRY_CYCLE, Control, Progress, Window, cursor_word, ring_size, slot_words
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime.memory import ring as rings
from jitsycl.runtime.memory.allocator import Allocator
from jitsycl.runtime.memory.host import bytes_at

#: Bounds on the items that are under way at a time. More start as these end.
_MOST_ITEMS, _MOST_SLOT_BYTES = 2**14, 2**28
_PLAIN_GROUP = 64
#: Up to this many bytes of rings come back in the same copy as the progress. More wait for their counts.
_SMALL_COPY = 2**19
_RECHECK_SECONDS = 0.001


class _Pace:
    """Chooses fuel for rounds of a few milliseconds, as values and cancellations pass only between them."""

    _SHORT, _LONG, _MOST_FUEL = 0.002, 0.02, 2**20

    def __init__(self) -> None:
        self.fuel, self._shortest = 256, math.inf

    def adjust(self, seconds: float, ran_out: bool) -> None:
        # What a round takes whatever its fuel, such as restoring many items, must not count against it.
        self._shortest = min(self._shortest, seconds)
        if seconds > max(self._LONG, 8 * self._shortest):
            self.fuel = max(1, int(self.fuel * max(self._LONG / 2, 4 * self._shortest) / seconds))
        elif ran_out and seconds < max(self._SHORT, 1.5 * self._shortest):
            self.fuel = min(self._MOST_FUEL, 4 * self.fuel)


class _End:
    def __init__(self, end: rings.End, offset: int) -> None:
        """`offset` is that of its ring, in bytes after the progress words' start."""
        self.ring, self.reading, self.index = end
        self.offset, self.size, self.itemsize = (
            offset,
            ring_size(self.ring.capacity),
            self.ring.dtype.itemsize,
        )
        #: As in `Window`. A reader's `count` values are on the device.
        self.start = self.count = self.first = self.state = 0
        self.is_exhausted = self.is_closed = False

    @property
    def nbytes(self) -> int:
        return -(-self.size * self.itemsize // 64) * 64

    @property
    def is_silent(self) -> bool:
        """Whether the other end is a kernel that waits while it runs, and so gives no signals."""
        return self.ring.stand_ins[not self.reading] is None and self.ring.running(not self.reading)

    def has_news(self) -> bool:
        """Whether a call that failed in the last round could end otherwise now."""
        return self.ring.state != self.state or (self.is_exhausted and self.ring.ready(self.reading))

    def open(self, queue: driver.Queue, base: int) -> None:
        """Set the next round's window, and send a reader's new values."""
        self.state = self.ring.state  # first, so that closed and empty means drained
        self.count *= self.reading
        while self.count < self.size and (run := self.ring.ready_run(self.reading, self.count)):
            place = (self.first + self.count) % self.size
            run = min(run, self.size - self.count, self.size - place)
            if self.reading:
                to = base + self.offset + place * self.itemsize
                queue.copy(to, self.ring.address_of(self.count), run * self.itemsize, ())
            self.count += run

    @property
    def window(self) -> tuple[int, int, int, int]:
        """The device's ring may hold only some of the host's, and then its end is not the pipe's."""
        is_partial = self.count == self.size and self.ring.ready_run(self.reading, self.count)
        hides = is_partial and (self.reading or self.state == PipeSpec.ABANDONED)
        return self.start, self.count, self.first, rings.OPEN if hides else self.state

    def moved(self, progress: memoryview) -> int:
        return min(self.count, (progress[cursor_word(self.index)] - self.start) % 2**32)

    def settle(self, progress: memoryview, landed: np.ndarray) -> None:
        """Do on the host's ring what the kernel did on the device's."""
        moved, ring = self.moved(progress), self.ring
        self.start, self.is_exhausted = progress[cursor_word(self.index)], moved == self.count
        if self.reading:
            ring.discard(moved)
            self.first, self.count = (self.first + moved) % self.size, self.count - moved
            return
        values = landed[self.offset : self.offset + moved * self.itemsize].view(ring.dtype)
        while len(values):
            values = values[ring.move(False, values) :]
        if progress[cursor_word(self.index) + 1] and not self.is_closed:
            ring.state, self.is_closed = rings.CLOSED, True


class Rounds:
    def __init__(
        self,
        allocator: Allocator,
        program: driver.Program,
        size: Shape,
        local_size: Shape | None,
        values: list[Value],
        ends: Sequence[rings.End],
    ) -> None:
        self._program, self._values, image = program, values, program.image
        self._numbers = {hidden: n for n, hidden in enumerate(image.hidden, image.first_hidden)}
        self._cancelled, self._signal = False, rings.Signal()
        #: Seconds on the device, if the queue is timed.
        self.seconds = 0.0

        # What comes back is first, so that one copy fetches it.
        self._header = offset = -(-4 * cursor_word(max(end.index for end in ends) + 1) // 64) * 64
        self._ends: list[_End] = []
        for held in sorted(ends, key=lambda end: end.reading):
            self._ends.append(_End(held, offset))
            offset += self._ends[-1].nbytes
        self._returned = min([offset, *(end.offset for end in self._ends if end.reading)])
        slot_bytes = self._lay_out_slots(size, local_size)
        self._device, self._host = (
            allocator.allocate(offset + slot_bytes, "device"),
            allocator.allocate(self._returned, "host"),
        )
        self._set(Hidden("progress", 0), self._device.address)
        self._set(Hidden("slots", 0), self._device.address + offset)
        for end in self._ends:
            self._set(Hidden("resource", end.index), self._device.address + end.offset)

    def _set(self, hidden: tuple[str, int], value: int) -> None:
        self._values[self._numbers[hidden]] = value  # type: ignore[index]

    def _lay_out_slots(self, size: Shape, local_size: Shape | None) -> int:
        """Choose the range that each round has, and give the bytes that its slots take."""
        image = self._program.image
        counts = [whole // part for whole, part in zip(size, local_size or [1] * len(size), strict=True)]
        for axis, count in enumerate([*reversed(counts), 1, 1][:3]):
            self._set(("control", Control.UNITS + axis), count)
        self._set(("control", Control.ALONE), int(math.prod(size) == 1))
        items, local_bytes = math.prod(local_size or ()), image.local_bytes(self._values)
        if local_bytes:
            self._set(("local block", 0), local_bytes)
        each = 8 * slot_words(items, image.frame_words or 0, local_bytes)
        self._units = math.prod(counts)
        self._slots = min(self._units, max(1, min(_MOST_ITEMS // items, _MOST_SLOT_BYTES // each)))
        if local_size is None:
            group = min(self._slots, _PLAIN_GROUP, self._program.max_work_group_size)
            self._slots = -(-self._slots // group) * group
            self._range: tuple[Shape, Shape] = (self._slots,), (group,)
        else:
            self._range = (*local_size[:-1], local_size[-1] * self._slots), local_size
        return self._slots * each

    def cancel(self) -> None:
        self._cancelled = True
        self._signal.set()

    def run(
        self, queue: driver.Queue, after: driver.Events, timed: bool
    ) -> tuple[driver.Event, driver.Event]:
        """Block until the kernel has ended. Gives its first launch and the last command."""
        for end in self._ends:
            end.ring.stand_ins[end.reading] = self._signal
        try:
            queue.fill(self._device.address, b"\0", self._header, after)
            return self._run(queue, timed)
        finally:
            for end in self._ends:
                end.ring.stand_ins[end.reading] = None
            self._ends.clear()  # a ring keeps its last kernel's task, which keeps this
            queue.marker(()).wait()  # after an error, a copy may still be using the memory
            self._device.release()
            self._host.release()

    def _run(self, queue: driver.Queue, timed: bool) -> tuple[driver.Event, driver.Event]:
        landed = bytes_at(self._host.address, self._returned)
        progress = landed[: self._header].data.cast("I")
        number, pace, first = 0, _Pace(), None
        while True:
            number, cancelled, started = number + 1, self._cancelled, time.perf_counter()
            launch, last = self._round(queue, number, pace.fuel, cancelled, progress)
            first, self.seconds = first or launch, self.seconds + (launch.duration() if timed else 0)
            paused = progress[Progress.RUNNABLE] == number % 2**32
            pace.adjust(time.perf_counter() - started, paused)
            for end in reversed(self._ends):  # room for more comes before the results that it led to
                end.settle(progress, landed)
                end.ring.signal(end.reading)
            drawn, ended = min(progress[Progress.STARTED], self._units), progress[Progress.ENDED]
            if ended == self._units:
                return first, last
            if not paused and (drawn == self._units or drawn - ended == self._slots):
                self._wait_for_news(cancelled)

    def _wait_for_news(self, cancelled: bool) -> None:
        while True:
            must_poll = any(end.is_silent for end in self._ends)  # first: it may end just after a last move
            if self._cancelled != cancelled or any(end.has_news() for end in self._ends):
                return
            self._signal.wait(_RECHECK_SECONDS if must_poll else None)

    def _round(
        self, queue: driver.Queue, number: int, fuel: int, cancelled: bool, progress: memoryview
    ) -> tuple[driver.Event, driver.Event]:
        device, host = self._device.address, self._host.address
        self._set(("control", Control.ROUND), number)
        self._set(("control", Control.FUEL), fuel)
        self._set(("control", Control.TRIES), TRY_CYCLE * max(1, fuel // suspension.CYCLE_FUEL))
        self._set(("control", Control.CANCELLED), int(cancelled))
        for end in self._ends:
            end.open(queue, device)
            for field, value in zip(Window, end.window, strict=True):
                self._set(("control", suspension.window_word(end.index, field)), value)
        launch = queue.launch(self._program, *self._range, self._values, ())
        at_once = self._returned <= _SMALL_COPY
        last = queue.copy(host, device, self._returned if at_once else self._header, ())
        last.wait()
        if not at_once:
            for end in self._ends:
                if not end.reading and (moved := end.moved(progress)):
                    last = queue.copy(host + end.offset, device + end.offset, moved * end.itemsize, ())
            last.wait()
        return launch, last
