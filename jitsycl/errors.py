"""Every exception that jitsycl raises."""

from __future__ import annotations

import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of all of jitsycl's errors.

    Attributes:
        others: Further errors of asynchronous work that were waiting when this one was raised.
    """

    others: tuple[Error, ...] = ()


class CompileError(Error):
    """A kernel could not be compiled or built. `log` has the tool's own output, if any."""

    log: str = ""


class LaunchError(Error):
    """A launch was refused before anything ran."""


class KernelError(Error):
    """A work-item failed an `assert`, raised, or was caught by a check. The next wait raises this.

    Attributes:
        kind: The name of the exception in the kernel, such as "IndexError".
        filename: The file of the statement that failed.
        line: Its line.
        item: The work-item's index, as a tuple.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: str | None = None,
        filename: str | None = None,
        line: int | None = None,
        item: tuple[int, ...] | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.filename = filename
        self.line = line
        self.item = item


class DeviceError(Error, RuntimeError):
    """There is no such device, or its driver failed."""


class HostTaskError(Error, RuntimeError):
    """A host task raised. Its exception is the `__cause__`."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed even after cached memory was released."""


class UnsupportedError(Error, RuntimeError):
    """The device or its back end lacks what was asked for."""


class InvalidValueError(Error, ValueError):
    """An argument has the right type and a wrong value."""


class InvalidTypeError(Error, TypeError):
    """An argument has the wrong type."""


class InvalidIndexError(Error, IndexError, ValueError):
    """An index or an offset is out of range."""


class InvalidStateError(Error, RuntimeError, ValueError):
    """An object was used after it was freed or closed, or in a forked child."""


class LaunchTypeError(LaunchError, InvalidTypeError):
    """A launch had the wrong number or kind of arguments."""


class LaunchValueError(LaunchError, InvalidValueError):
    """A launch had a range or an argument that cannot be run."""


class LaunchStateError(LaunchError, InvalidStateError):
    """An argument of a launch has been freed, or its context closed."""


class WaitTimeout(Error, TimeoutError):
    """A wait ran out of time. The work goes on."""


class PipeTimeout(WaitTimeout):
    """A pipe call ran out of time after it had moved `moved` values."""

    def __init__(self, message: str, moved: int = 0) -> None:
        super().__init__(message)
        self.moved = moved


class PipeClosed(Error, EOFError):
    """A pipe was closed, or the kernel at its other end is gone, after `moved` values."""

    def __init__(self, message: str, moved: int = 0) -> None:
        super().__init__(message)
        self.moved = moved


def warn_caller(message: str) -> None:
    """At the user's line. The routes to a launch differ in depth, and one passes through contextlib."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("jitsycl", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
