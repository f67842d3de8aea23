"""An in-order stream of commands, on one of the driver's queues.

Most commands go straight to the driver. A host task cannot, nor can anything that has to follow
one, so those wait in a backlog that a helper thread works through.
"""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jitsycl.abi import driver
from jitsycl.errors import DeviceError, Error, InvalidStateError
from jitsycl.runtime import process
from jitsycl.runtime.scheduling.task import Task

if TYPE_CHECKING:
    from jitsycl.runtime.scheduling.scheduler import Scheduler

#: The driver spends 4 KB on each waiting command, and takes quadratic time to drain very many.
MAX_IN_FLIGHT = 1024
_SWEEP_EVERY = 32

#: Like a driver's command, except that a host task gives no event.
Command = Callable[[driver.Queue, Sequence[driver.Event]], driver.Event | None]


class _Held(NamedTuple):
    task: Task
    command: Command
    after: list[Task]
    on_host: bool


class Stream:
    def __init__(
        self,
        scheduler: Scheduler,
        device: driver.Device,
        native: driver.Queue,
        profiling: bool,
        dedicated: bool,
        suspends: bool,
    ) -> None:
        self.scheduler, self.device, self.native, self.profiling = scheduler, device, native, profiling
        #: To a kernel that uses pipes, and to one that suspends.
        self.dedicated, self.suspends = dedicated, suspends
        #: Kernels with pipes that its work waits for, each with the last task here that does not.
        self.pipe_dependencies: dict[Task, Task | None] = {}
        #: Where its commands run while a profile is open.
        self.timed: driver.Queue | None = native if profiling else None
        self.in_flight: collections.deque[Task] = collections.deque()
        self.backlog: collections.deque[_Held] = collections.deque()
        self._worker: threading.Thread | None = None
        self.sweep_at = _SWEEP_EVERY

    def submit(
        self, command: Command, after: Sequence[Task], on_host: bool = False, hold: bool = False
    ) -> Task:
        """`hold` sends it through the backlog. The caller holds the scheduler's lock."""
        task = Task(self)
        natives: list[driver.Event] = []
        if after:
            after = list({t for t in after if not t.finished and t.stream is not self})
            natives = [t.native for t in after if t.stream.scheduler is self.scheduler and t.native]
            hold = hold or len(natives) < len(after)
            self._note_pipe_dependencies(after)
        if hold or on_host or self.backlog:
            task.issued, task.thread = threading.Event(), threading.current_thread()
            previous = [self.in_flight[-1]] if on_host and self.in_flight else []
            self.backlog.append(_Held(task, command, [*after, *previous], on_host))
            if self._worker is None:
                self._worker = process.HelperThread(self._work)
        else:
            task.native = command(self.native, natives)
        if not self.in_flight:
            self.scheduler.active.add(self)
        self.in_flight.append(task)
        return task

    def _note_pipe_dependencies(self, after: Sequence[Task]) -> None:
        kernels = [k for t in after for k in ([t] if t.stream.dedicated else t.stream.pipe_dependencies)]
        if kernels or self.pipe_dependencies:
            known = dict(self.pipe_dependencies)  # replaced, as other contexts read it unlocked
            for kernel in kernels:
                known.setdefault(kernel, self.in_flight[-1] if self.in_flight else None)
            self.pipe_dependencies = {kernel: last for kernel, last in known.items() if not kernel.finished}

    def make_room(self, limit: int = MAX_IN_FLIGHT) -> None:
        """Let go of finished work now and then, and hold back a caller who is far ahead."""
        if len(self.in_flight) < min(limit, self.sweep_at):
            return
        with self.scheduler.lock:
            self.sweep()
            halfway = self.in_flight[limit // 2] if len(self.in_flight) >= limit else None
        if halfway is not None and threading.current_thread() is not self._worker:
            self.scheduler.join([halfway], poll=False)  # the device has the other half to go on with
        self.sweep_at = min(MAX_IN_FLIGHT, len(self.in_flight) + _SWEEP_EVERY)

    def sweep(self) -> None:
        """Retire what has finished, with few questions to the driver."""
        with self.scheduler.lock:
            count = len(self.in_flight)
            while count and not self.in_flight[count - 1].poll():
                count //= 2
            if count:
                self.retire(self.in_flight[count - 1])

    def retire(self, last: Task) -> None:
        """Conclude `last`, which is over, and everything before it."""
        with self.scheduler.lock:
            in_flight = self.in_flight
            while not last.finished:
                task = in_flight[0]
                native = task.native
                if native is None or native.error or task.conclude or task.error:
                    self._conclude(task)
                task.finished = True
                in_flight.popleft()
                task.keep = None
            if not in_flight:
                self.scheduler.active.discard(self)

    def _conclude(self, task: Task) -> None:
        conclude, task.conclude = task.conclude, None
        if task.native is not None and task.native.error is not None:
            task.error, task.native.error = task.native.error, None
        if conclude is not None:
            task.error = conclude() or task.error
        if task.error is not None:
            self.scheduler.failed.append(task)

    def refuse_self_wait(self) -> None:
        if threading.current_thread() is self._worker:
            raise InvalidStateError(
                "a host task cannot wait for work on its own queue, which waits for the task"
            )

    def _work(self) -> None:
        with self.scheduler.lock:  # until the submitter has finished describing the task
            more = True
        while more:
            task = self._issue(*self.backlog[0])
            with self.scheduler.lock:
                held = self.backlog.popleft()
                more = bool(self.backlog)
                if not more:
                    self._worker = None
                assert task.issued is not None
                task.issued.set()
            del held
            if self.dedicated:  # its pipes' other ends must learn at once how it ended
                task.join()

    def _issue(self, task: Task, command: Command, after: list[Task], on_host: bool) -> Task:
        natives = []
        for earlier in after:
            if earlier.issued is not None:
                earlier.issued.wait()
            if on_host or earlier.native is None or earlier.stream.scheduler is not self.scheduler:
                earlier.join()
            else:
                natives.append(earlier.native)
        started = time.perf_counter()
        try:
            task.native = command(self.native, natives)
        except Error as error:
            task.error = error
        except Exception as error:  # nobody else would see it, and waiters would hang
            task.error = DeviceError(f"a command could not be submitted: {error!r}")
            task.error.__cause__ = error
        if on_host:
            task.host_seconds = time.perf_counter() - started
        elif task.native is None:
            task.native = self.native.marker(())  # keeps the stream's tasks in order
        return task
