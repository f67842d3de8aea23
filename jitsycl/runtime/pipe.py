"""Pipes: bounded FIFOs between a running kernel and the host, or another kernel."""

from __future__ import annotations

import operator
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitsycl.abi.resources import PipeSpec
from jitsycl.errors import InvalidStateError, InvalidTypeError, InvalidValueError, PipeClosed, PipeTimeout
from jitsycl.lang import dtypes
from jitsycl.runtime import process, registry, transfer
from jitsycl.runtime import ring as rings
from jitsycl.runtime.event import deadline_after
from jitsycl.runtime.queue import Queue, as_queue
from jitsycl.runtime.ring import Ring

#: Looks at the ring between checks on the kernel and the clock: some tens of microseconds.
_SPINS = 200
_SPIN_SECONDS, _LONGEST_NAP = 0.001, 0.002


def _alone() -> bool:
    """Whether no other thread could come to the caller's aid."""
    return not any(
        thread is not threading.current_thread() and not isinstance(thread, process.HelperThread)
        for thread in threading.enumerate()
    )


def _spins(ring: Ring, reading: bool) -> int:
    """A thread that stands in for a suspended kernel needs the GIL, which spinning would keep from it."""
    return _SPINS if ring.stand_ins[not reading] is None else 1


def _abandon(ring: weakref.ref[Ring]) -> None:
    if (alive := ring()) is not None:
        alive.abandon()


class Pipe(PipeSpec):
    """Kernels use it by name. The host's calls go to the context that last ran such a kernel."""

    def __init__(self, dtype: Any, capacity: int = 1024) -> None:
        if not hasattr(capacity, "__index__"):
            raise InvalidTypeError(f"a pipe's capacity must be an integer, got {capacity!r}")
        self.dtype, self.capacity = dtypes.as_dtype(dtype), operator.index(capacity)
        if not 1 <= self.capacity < 2**31:
            raise InvalidValueError(f"a pipe's capacity must be at least 1 and below 2**31, got {capacity}")
        self._last: weakref.ref[Ring] | None = None
        self._lock = threading.Lock()

    def _ring(self, queue: Queue) -> Ring:
        queue._check_open()
        with self._lock:
            stored = queue._state.storage.setdefault(self, {})
            if not stored:
                memory = queue._state.pool(queue.device._native).allocate(Ring.nbytes(self), "host")
                stored["ring"] = Ring(self, memory, queue._schedule)
                weakref.finalize(self, _abandon, weakref.ref(stored["ring"])).atexit = False
            self._last = weakref.ref(stored["ring"])
            return stored["ring"]

    def _hosts_ring(self, queue: Queue | None) -> Ring:
        process.refuse_after_fork()
        ring = self._ring_in_use()
        if ring is None or queue is not None or registry.entered_queues.get():
            return self._ring(as_queue(queue))
        return ring

    def _stalled(self, ring: Ring, reading: bool, deadline: float | None) -> str | None:
        """Why waiting is pointless, if it is."""
        other = ring.kernels[not reading]
        if ring.schedule.closed:
            return "the pipe's context is closed"
        if ring.state == rings.CLOSED:
            return "the pipe is closed"
        if other is not None and not ring.running(not reading):
            return f"the kernel that {'wrote to' if reading else 'read from'} the pipe has ended"
        if other is None and deadline is None and not ring.schedule.active and _alone():
            return "no kernel is at the pipe's other end"
        return None

    def _transfer(
        self, ring: Ring, reading: bool, values: np.ndarray[Any, Any], moved: int, timeout: float | None
    ) -> None:
        """Move `values[moved:]`. The caller holds the end."""
        deadline, wanted, idle_since = deadline_after(timeout), len(values), None
        try:
            while moved < wanted:
                count = ring.move(reading, values[moved:]) if reading or ring.state != rings.CLOSED else 0
                moved += count
                if count:
                    ring.signal(reading)
                    idle_since = None
                    continue
                for _ in range(_spins(ring, reading)):
                    if ring.ready(reading):
                        break
                reason = (
                    None
                    if ring.ready(reading) and ring.state != rings.CLOSED
                    else self._stalled(ring, reading, deadline)
                )
                # Look again after asking: the other end may have moved a last value and ended.
                if ring.ready(reading) and (reading or ring.state != rings.CLOSED):
                    continue
                now = time.monotonic()
                progress = f"{moved} of {wanted} values " + (
                    "had come, and the next read starts with them" if reading else "were written"
                )
                if reason is not None:
                    if (other := ring.kernels[not reading]) is not None and not ring.running(not reading):
                        ring.schedule.wait([other])  # its own error says more
                    raise PipeClosed(f"{reason}: {progress}", moved)
                if deadline is not None and now >= deadline:
                    raise PipeTimeout(f"timed out after {timeout} s: {progress}", moved)
                idle_since = idle_since or now
                if ring.stand_ins[not reading] is not None:
                    ring.host_signals[reading].wait(_LONGEST_NAP)
                else:
                    idle = now - idle_since
                    time.sleep(0 if idle < _SPIN_SECONDS else min(idle / 10, _LONGEST_NAP))
        except BaseException as error:
            if reading:
                ring.held = values[:moved].copy()
            if isinstance(error, KeyboardInterrupt):
                ring.schedule.release_waiting_kernels()
            raise

    @staticmethod
    def _take_end(ring: Ring, reading: bool, timeout: float | None) -> Any:
        lock = ring.host_locks[reading]
        if not lock.acquire(timeout=-1 if timeout is None else max(0, timeout)):
            raise PipeTimeout(f"timed out after {timeout} s behind another thread: 0 values were moved")
        if ring.kernels[reading] is not None and ring.is_held(reading):
            lock.release()
            raise InvalidStateError(
                f"a kernel is {'reading from' if reading else 'writing to'} this pipe, so the host cannot"
            )
        return lock

    def _values(self, values: Any) -> np.ndarray[Any, Any]:
        if type(values) is int or (type(values) is float and self.dtype.kind in "fc"):
            try:
                return np.array((values,), self.dtype)
            except OverflowError as error:
                raise InvalidValueError(str(error)) from None
        if not self.dtype.names:
            given = transfer.host_array(values).dtype
            if np.size(values) and given.kind in "fc" and not np.can_cast(given, self.dtype, "same_kind"):
                raise InvalidValueError(f"a pipe of {self.dtype} cannot take {given} values without loss")
        return transfer.host_array(values, self.dtype).reshape(-1)

    def write(self, values: Any, timeout: float | None = None, *, queue: Queue | None = None) -> None:
        """Send one value or an array of them, waiting for room. `PipeTimeout.moved` says how many went."""
        ring, flat = self._hosts_ring(queue), self._values(values)
        lock = self._take_end(ring, False, timeout)
        try:
            if len(flat) != 1 or not ring.write_one(flat[0]):
                self._transfer(ring, False, flat, 0, timeout)
        finally:
            lock.release()

    def read(
        self, count: int | None = None, timeout: float | None = None, *, queue: Queue | None = None
    ) -> Any:
        """One value, or an array of `count`. What a failed read had taken is kept for the next."""
        wanted = 1 if count is None else operator.index(count)
        if wanted < 0:
            raise InvalidValueError(f"count must not be negative, got {count}")
        ring = self._hosts_ring(queue)
        lock = self._take_end(ring, True, timeout)
        try:
            kept = min(wanted, len(ring.held))
            if count is None and not kept and not self.dtype.names:
                if (value := ring.read_one(_spins(ring, True))) is not None:
                    return value
            values = np.empty(wanted, self.dtype)
            if kept:
                values[:kept], ring.held = ring.held[:kept], ring.held[kept:]
            if kept < wanted:
                self._transfer(ring, True, values, kept, timeout)
        finally:
            lock.release()
        return values[0] if count is None else values

    def try_write(self, values: Any, *, queue: Queue | None = None) -> bool:
        """Send all of `values` if there is room now, and otherwise none."""
        ring, flat = self._hosts_ring(queue), self._values(values)
        try:
            lock = self._take_end(ring, False, 0)
        except PipeTimeout:
            return False
        try:
            fits = ring.ready(False, len(flat)) or ring.state == rings.CLOSED  # which then raises
            if fits:
                self._transfer(ring, False, flat, 0, 0)
            return fits
        finally:
            lock.release()

    def try_read(self, count: int | None = None, *, queue: Queue | None = None) -> tuple[bool, Any]:
        """(True, what `read` gives) if it is all there now, and otherwise (False, None)."""
        ring = self._hosts_ring(queue)
        missing = (1 if count is None else count) - len(ring.held)
        if missing > 0 and not ring.ready(True, missing):
            if (writer := ring.kernels[False]) is not None and not ring.running(False):
                ring.schedule.wait([writer])  # a loop of tries must hear of a failure too
            return False, None
        try:
            return True, self.read(count, 0, queue=queue)
        except PipeTimeout:  # another thread was quicker
            return False, None

    def __iter__(self) -> Iterator[Any]:
        """Values, until the pipe is drained and is closed or its writer has ended."""
        while True:
            try:
                yield self.read()
            except PipeClosed:
                return

    def close(self, *, queue: Queue | None = None) -> None:
        """Take no more values. Readers get what is in it, and then a kernel's `for` loop ends."""
        self._hosts_ring(queue).state = rings.CLOSED

    @property
    def closed(self) -> bool:
        return self._hosts_ring(None).state == rings.CLOSED

    def reset(self, *, queue: Queue | None = None) -> None:
        """Make it empty and open again."""
        ring = self._hosts_ring(queue)
        if ring.is_held(False) or ring.is_held(True) or any(lock.locked() for lock in ring.host_locks):
            raise InvalidStateError("a pipe cannot be reset while it is in use")
        ring.reset()

    def _ring_in_use(self) -> Ring | None:
        ring = self._last() if self._last else None
        return None if ring is None or ring.schedule.closed else ring

    def __reduce__(self) -> tuple[Any, ...]:
        """It arrives as a new pipe, with no link to this one."""
        ring = self._ring_in_use()
        if ring and (ring.count or ring.state == rings.CLOSED or ring.is_held(False) or ring.is_held(True)):
            raise InvalidStateError(
                "a pipe cannot be pickled or copied while it has values, is closed or has a running kernel"
            )
        return Pipe, (self.dtype, self.capacity)

    def __repr__(self) -> str:
        return f"Pipe({self.dtype}, capacity={self.capacity})"
