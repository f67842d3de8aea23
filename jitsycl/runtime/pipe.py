"""Pipes: bounded FIFOs between a running kernel and the host, or another kernel."""

import operator
import threading
import time
from collections.abc import Iterator

import numpy as np

from jitsycl.abi.resources import PipeSpec
from jitsycl.errors import InvalidStateError, InvalidTypeError, InvalidValueError, PipeClosed, PipeTimeout
from jitsycl.lang import dtypes
from jitsycl.lang.dtypes import ArrayLike, DTypeLike
from jitsycl.runtime import process
from jitsycl.runtime.devices.device import entered_queues
from jitsycl.runtime.devices.queue import Queue, as_queue, commands_of
from jitsycl.runtime.launch.resources import last_rings, ring_of
from jitsycl.runtime.memory.host import host_array
from jitsycl.runtime.memory.ring import CLOSED, Ring
from jitsycl.runtime.scheduling.task import deadline_after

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


def ring_in_use(pipe: PipeSpec) -> Ring | None:
    last = last_rings.get(pipe)
    ring = last() if last else None
    return None if ring is None or ring.scheduler.closed else ring


class Pipe(PipeSpec):
    """A bounded first-in, first-out channel between a running kernel and the host, or another kernel.

    A kernel uses it by name, with `read`, `write`, `try_read`, `try_write`, `close` and `for`. Each end
    takes one kernel, or the host, at a time. Each context has its own buffer for it.

    Args:
        dtype: That of its values.
        capacity: How many it holds before a write has to wait.

    Attributes:
        dtype: As given.
        capacity: As given.

    Raises:
        InvalidValueError: `capacity` is below 1, or is 2**31 or more.

    Example:
        >>> squares = js.Pipe("int64", capacity=2)
        >>> @js.kernel
        ... def produce(item, n):
        ...     for k in range(n):
        ...         squares.write(k * k)
        >>> event = produce[1](5)
        >>> squares.read(5).tolist()
        [0, 1, 4, 9, 16]
    """

    def __init__(self, dtype: DTypeLike, capacity: int = 1024) -> None:
        if not hasattr(capacity, "__index__"):
            raise InvalidTypeError(f"a pipe's capacity must be an integer, got {capacity!r}")
        self.dtype, self.capacity = dtypes.as_dtype(dtype), operator.index(capacity)
        if not 1 <= self.capacity < 2**31:
            raise InvalidValueError(f"a pipe's capacity must be at least 1 and below 2**31, got {capacity}")

    def _hosts_ring(self, queue: Queue | None) -> Ring:
        process.refuse_after_fork()
        ring = ring_in_use(self)
        if ring is None or queue is not None or entered_queues.get():
            return ring_of(commands_of(as_queue(queue)), self)
        return ring

    def _stalled(self, ring: Ring, reading: bool, deadline: float | None) -> str | None:
        """Why waiting is pointless, if it is."""
        other = ring.kernels[not reading]
        if ring.scheduler.closed:
            return "the pipe's context is closed"
        if ring.state == CLOSED:
            return "the pipe is closed"
        if other is not None and not ring.running(not reading):
            return f"the kernel that {'wrote to' if reading else 'read from'} the pipe has ended"
        if other is None and deadline is None and not ring.scheduler.active and _alone():
            return "no kernel is at the pipe's other end"
        return None

    def _transfer(
        self, ring: Ring, reading: bool, values: np.ndarray, moved: int, timeout: float | None
    ) -> None:
        """Move `values[moved:]`. The caller holds the end."""
        deadline, wanted, idle_since = deadline_after(timeout), len(values), None
        try:
            while moved < wanted:
                count = ring.move(reading, values[moved:]) if reading or ring.state != CLOSED else 0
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
                    if ring.ready(reading) and ring.state != CLOSED
                    else self._stalled(ring, reading, deadline)
                )
                # Look again after asking: the other end may have moved a last value and ended.
                if ring.ready(reading) and (reading or ring.state != CLOSED):
                    continue
                now = time.monotonic()
                progress = f"{moved} of {wanted} values " + (
                    "had come, and the next read starts with them" if reading else "were written"
                )
                if reason is not None:
                    if (other := ring.kernels[not reading]) is not None and not ring.running(not reading):
                        ring.scheduler.wait([other])  # its own error says more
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
                ring.scheduler.cancel_pipe_kernels()
            raise

    @staticmethod
    def _take_end(ring: Ring, reading: bool, timeout: float | None) -> threading.Lock:
        lock = ring.host_locks[reading]
        if not lock.acquire(timeout=-1 if timeout is None else max(0, timeout)):
            raise PipeTimeout(f"timed out after {timeout} s behind another thread: 0 values were moved")
        if ring.kernels[reading] is not None and ring.is_held(reading):
            lock.release()
            raise InvalidStateError(
                f"a kernel is {'reading from' if reading else 'writing to'} this pipe, so the host cannot"
            )
        return lock

    def _values(self, values: ArrayLike) -> np.ndarray:
        if type(values) is int or (type(values) is float and self.dtype.kind in "fc"):
            try:
                return np.array((values,), self.dtype)
            except OverflowError as error:
                raise InvalidValueError(str(error)) from None
        if not self.dtype.names:
            size, given = (host := host_array(values)).size, host.dtype
            if size and given.kind in "fc" and not np.can_cast(given, self.dtype, "same_kind"):
                raise InvalidValueError(f"a pipe of {self.dtype} cannot take {given} values without loss")
        return host_array(values, self.dtype).reshape(-1)

    def write(self, values: ArrayLike, timeout: float | None = None, *, queue: Queue | None = None) -> None:
        """Send values, and wait for room if need be.

        Args:
            values: One value, or an array of them.
            timeout: The most seconds to wait, or None for no limit.
            queue: Chooses the context. By default it is the one that last ran a kernel with this pipe.

        Raises:
            PipeTimeout: Time ran out. Its `moved` says how many values went.
            PipeClosed: The pipe is closed, or the kernel that read from it has ended.
            InvalidValueError: Its dtype cannot hold the values.
        """
        ring, flat = self._hosts_ring(queue), self._values(values)
        lock = self._take_end(ring, False, timeout)
        try:
            if len(flat) != 1 or not ring.write_one(flat[0]):
                self._transfer(ring, False, flat, 0, timeout)
        finally:
            lock.release()

    def read(
        self, count: int | None = None, timeout: float | None = None, *, queue: Queue | None = None
    ) -> np.generic | np.ndarray:
        """Take values, and wait for them if need be. What a failed read had taken is kept for the next.

        Args:
            count: How many. By default, a single one.
            timeout: The most seconds to wait, or None for no limit.
            queue: Chooses the context. By default it is the one that last ran a kernel with this pipe.

        Returns:
            A NumPy scalar, or with `count` an array.

        Raises:
            PipeTimeout: Time ran out.
            PipeClosed: It is empty, and is closed or the kernel that wrote to it has ended.
        """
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

    def try_write(self, values: ArrayLike, *, queue: Queue | None = None) -> bool:
        """Send all of some values if there is room now, and otherwise none.

        Args:
            values: One value, or an array of them.
            queue: Chooses the context. By default it is the one that last ran a kernel with this pipe.

        Returns:
            Whether they were sent.

        Raises:
            PipeClosed: The pipe is closed.
        """
        ring, flat = self._hosts_ring(queue), self._values(values)
        try:
            lock = self._take_end(ring, False, 0)
        except PipeTimeout:
            return False
        try:
            fits = ring.ready(False, len(flat)) or ring.state == CLOSED  # which then raises
            if fits:
                self._transfer(ring, False, flat, 0, 0)
            return fits
        finally:
            lock.release()

    def try_read(
        self, count: int | None = None, *, queue: Queue | None = None
    ) -> tuple[bool, np.generic | np.ndarray | None]:
        """Take values only if they are all there now.

        Args:
            count: How many. By default, a single one.
            queue: Chooses the context. By default it is the one that last ran a kernel with this pipe.

        Returns:
            `(True, what read gives)`, or `(False, None)`.

        Raises:
            KernelError: The kernel that wrote to it has failed.
        """
        ring = self._hosts_ring(queue)
        missing = (1 if count is None else count) - len(ring.held)
        if missing > 0 and not ring.ready(True, missing):
            if (writer := ring.kernels[False]) is not None and not ring.running(False):
                ring.scheduler.wait([writer])  # a loop of tries must learn of a failure too
            return False, None
        try:
            return True, self.read(count, 0, queue=queue)
        except PipeTimeout:  # another thread was quicker
            return False, None

    def __iter__(self) -> Iterator[np.generic | np.ndarray]:
        """Values, until the pipe is drained and is closed or its writer has ended."""
        while True:
            try:
                yield self.read()
            except PipeClosed:
                return

    def close(self, *, queue: Queue | None = None) -> None:
        """Take no more values. Readers get what is in it, and then a `for` loop over it ends.

        Args:
            queue: Chooses the context. By default it is the one that last ran a kernel with this pipe.
        """
        self._hosts_ring(queue).state = CLOSED

    @property
    def closed(self) -> bool:
        """Whether the host or a kernel has closed it."""
        return self._hosts_ring(None).state == CLOSED

    def reset(self, *, queue: Queue | None = None) -> None:
        """Make it empty and open again.

        Args:
            queue: Chooses the context. By default it is the one that last ran a kernel with this pipe.

        Raises:
            InvalidStateError: A kernel or another thread is using it.
        """
        ring = self._hosts_ring(queue)
        if ring.is_held(False) or ring.is_held(True) or any(lock.locked() for lock in ring.host_locks):
            raise InvalidStateError("a pipe cannot be reset while it is in use")
        ring.reset()

    def __reduce__(self) -> tuple[object, ...]:
        """It arrives as a new pipe, with no link to this one."""
        ring = ring_in_use(self)
        if ring and (ring.count or ring.state == CLOSED or ring.is_held(False) or ring.is_held(True)):
            raise InvalidStateError(
                "a pipe cannot be pickled or copied while it has values, is closed or has a running kernel"
            )
        return Pipe, (self.dtype, self.capacity)

    def __repr__(self) -> str:
        return f"Pipe({self.dtype}, capacity={self.capacity})"
