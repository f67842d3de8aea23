"""The runtime's dealings with the process: helper threads, Ctrl-C, `fork` and exit."""

from __future__ import annotations

import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from jitsycl.errors import InvalidStateError, InvalidTypeError

#: True once a driver is loaded. After that, a forked child has a copy without its threads.
driver_loaded = False
forked = False
#: In a forked child, and while a profile is open. One flag is all that a repeated launch can afford to read.
no_short_cuts = False


class Local:
    """An object that means nothing in another process."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError(
            f"a {type(self).__name__} belongs to its process, and cannot be pickled or copied: "
            "send kernels and arrays, and let each process choose its device"
        )


class HelperThread(threading.Thread):
    """One of ours. It must never wait for the work that it is there to advance."""

    def __init__(self, target: Callable[[], None]) -> None:
        super().__init__(target=target, name="jitsycl", daemon=True)
        self.start()


def refuse_after_fork() -> None:
    if forked:
        raise InvalidStateError(
            "jitsycl cannot be used in a process that was forked after it had opened a device: "
            'start workers with multiprocessing.get_context("spawn")'
        )


def _after_fork() -> None:
    global forked, no_short_cuts
    forked = driver_loaded
    no_short_cuts |= forked


os.register_at_fork(after_in_child=_after_fork)


class Blocker:
    """A thread that makes a blocking native call, so that the caller can be interrupted.

    Python cannot deliver Ctrl-C or a timeout to a thread that is inside the driver. Polling would
    not do either: the CPU device counts on a waiting thread to run its share of the kernel.
    """

    _idle: list[Blocker] = []  # noqa: RUF012 - shared on purpose

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], None], threading.Lock]] = queue.SimpleQueue()
        HelperThread(self._serve)

    @classmethod
    def start(cls, call: Callable[[], None]) -> threading.Lock:
        """Begin `call`, which must not raise. Gives a lock that is released when it has returned."""
        try:
            blocker = cls._idle.pop()
        except IndexError:
            blocker = cls()
        finished = threading.Lock()
        finished.acquire()
        blocker._calls.put((call, finished))
        return finished

    def _serve(self) -> None:
        while True:
            call, finished = self._calls.get()
            call()
            del call
            self._idle.append(self)
            finished.release()


def die_of_interrupt() -> None:
    """A running kernel cannot be stopped, and the driver's own clean-up would wait for it."""
    sys.stdout.flush()
    sys.stderr.flush()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)
