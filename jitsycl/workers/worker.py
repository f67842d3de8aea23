"""The parent's end of a worker: one JSON job a line out, one answer a line back.

A worker takes as little as it can from the user's process: not its standard streams, its working
directory, its module path or its start-up hooks. It ends when its socket closes, so it cannot
outlive a parent that was killed.
"""

import atexit
import contextlib
import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jitsycl.workers.logs import memory_file

#: Python's other variables would choose the worker's modules, or make errors of its warnings.
_PYTHON_SETTINGS = "PYTHONHOME", "PYTHONPLATLIBDIR", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"
_LOG_BYTES = 1 << 16


class WorkerError(Exception):
    """There is no answer. The message's first line says why, and the rest is what the worker printed."""


def _above_standard_streams(descriptor: int) -> int:
    """Where the user has closed one of those, a new file takes its number, and would get what is printed."""
    try:
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)
    finally:
        os.close(descriptor)


class Worker:
    """Runs `module.answer(job)` in a process that is started when needed, and again after a failure."""

    def __init__(self, module: str) -> None:
        self._module, self._lock = module, threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._files = contextlib.ExitStack()
        self._setup: object = None
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self._disown)

    def start(self, *args: str, settings: Mapping[str, str] = {}) -> subprocess.Popen[bytes]:
        """Returns at once. The worker calls `module.prepare(*args)`, with `settings` in its environment."""
        with self._lock:
            if self._process is None or self._process.poll() is not None or self._setup != (args, settings):
                self.stop()
                try:
                    self._process = self._spawn(args, settings)
                except OSError as error:
                    self.stop()
                    raise WorkerError(f"its process could not be started: {error}") from error
                self._setup = args, settings
            return self._process

    def start_early(self, *args: str, settings: Mapping[str, str] = {}) -> None:
        """A `start` that waits for no other thread's job, and leaves any failure for `ask` to report."""
        if self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(WorkerError):
                    self.start(*args, settings=settings)
            finally:
                self._lock.release()

    def _spawn(self, args: tuple[str, ...], settings: Mapping[str, str]) -> subprocess.Popen[bytes]:
        ours, theirs = (_above_standard_streams(end.detach()) for end in socket.socketpair())
        try:
            self._socket = self._files.enter_context(socket.socket(fileno=ours))
            self._log = _above_standard_streams(memory_file())
            self._files.callback(os.close, self._log)
            inherited = {
                name: value
                for name, value in os.environ.items()
                if not name.startswith("PYTHON") or name in _PYTHON_SETTINGS
            }
            main = str(Path(__file__).with_name("main.py"))
            return subprocess.Popen(
                [sys.executable or "", "-S", "-P", main, str(theirs), self._module, *args],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs],
                cwd="/",  # the user's may be deleted
                env={**inherited, **settings},
                start_new_session=True,  # Ctrl-C at the terminal is for the user's process
            )
        finally:
            os.close(theirs)

    def ask(
        self, job: dict[str, Any], *args: str, settings: Mapping[str, str] = {}, seconds: float | None = None
    ) -> dict[str, Any]:
        with self._lock:
            self.start(*args, settings=settings)
            line = bytearray()
            try:
                self._socket.settimeout(seconds)
                with contextlib.suppress(ConnectionError):
                    self._socket.sendall(json.dumps(job).encode() + b"\n", socket.MSG_NOSIGNAL)
                    while not line.endswith(b"\n") and (received := self._socket.recv(1 << 20)):
                        line += received
                if not line.endswith(b"\n"):
                    raise WorkerError(f"its process ended\n{self._printed()}")
            except TimeoutError as error:
                if seconds is None or error.args != ("timed out",):  # one from the user's signal handler
                    raise
                raise WorkerError(f"it had not answered after {seconds:.0f} s\n{self._printed()}") from None
            finally:
                if not line.endswith(b"\n"):  # A late answer must not be taken for the next job's.
                    self.stop()
        answer: dict[str, Any] = json.loads(line)
        return answer

    def _printed(self) -> str:
        start = max(0, os.fstat(self._log).st_size - _LOG_BYTES)
        return os.pread(self._log, _LOG_BYTES, start).decode(errors="replace")

    def stop(self) -> None:
        process, self._process = self._process, None
        self._files.close()
        if process is not None and process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever it has forked
            process.wait()

    def _disown(self) -> None:
        """After a fork. A copy of the socket would keep the worker alive when its own parent has gone."""
        if self._process is not None:
            self._process.returncode = 0
        self._lock = threading.RLock()
        self.stop()
