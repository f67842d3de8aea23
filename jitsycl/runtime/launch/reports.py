"""Reads what a kernel printed, and why it failed."""

import ctypes
import itertools
import sys
from collections.abc import Callable, Iterator

import numpy as np

from jitsycl.abi import driver
from jitsycl.abi.image import Field, Hidden, KernelImage, Site
from jitsycl.abi.resources import Report
from jitsycl.abi.signature import Value
from jitsycl.abi.source import Source, kernel_error, position, warn_once
from jitsycl.errors import DeviceError, Error, KernelError
from jitsycl.runtime.memory.report_buffers import Buffer, ReportBuffers

_CONVERSIONS: dict[str, Callable[[object], object]] = {
    "": lambda value: value,
    "s": str,
    "r": repr,
    "a": ascii,
}


def _number(field: Field, words: Iterator[int]) -> object:
    if field.dtype == "wide":
        return next(words) % 2**64 + (next(words) << 64)
    dtype = np.dtype(field.dtype)
    count = 2 if dtype.kind == "c" else 1
    raw = np.array(list(itertools.islice(words, count)), np.int64).astype(f"u{dtype.itemsize // count}")
    value = raw.view(dtype)[0]
    if not field.python:
        return value
    # Through its shortest decimal, so that a float32 0.1 does not show as 0.10000000149011612.
    return type(value.item())(str(value)) if dtype.kind in "fc" else value.item()


def render(site: Site, words: Iterator[int]) -> str:
    return "".join(
        part
        if isinstance(part, str)
        else format(_CONVERSIONS[part.conversion](_number(part, words)), part.spec)
        for part in site.parts
    )


class Reporter:
    """What the reports of one image's launches have in common."""

    def __init__(self, buffers: ReportBuffers, image: KernelImage, source: Source, ndim: int) -> None:
        # Not the source itself, which would keep its pipes from being collected.
        self.buffers, self.sites, self.codes = buffers, image.sites, source.codes
        self.name, self.ndim = source.function.__name__, ndim
        self.warned = image.warned
        self.prints = any(site.kind == "print" for site in image.sites)
        self.buffer_position, self.flag_position = (
            image.first_hidden + image.hidden.index(Hidden("report", n)) for n in (0, 1)
        )


class LaunchReport:
    """That of one launch, which has a buffer from when it reaches the driver until it is concluded."""

    __slots__ = ("_buffer", "_cancelled", "_reporter")

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._cancelled = reporter, False
        self._buffer: Buffer | None = None

    def attach(self, queue: driver.Queue, values: list[Value]) -> list[Value]:
        """Fill in its `values`, for a launch that is the next command on `queue`."""
        reporter = self._reporter
        buffer = self._buffer = reporter.buffers.take(reporter.prints, queue)
        values[reporter.buffer_position], values[reporter.flag_position] = buffer.address, buffer.flag_address
        if self._cancelled:
            self.cancel()
        return values

    def cancel(self) -> None:
        """It must not overlap `conclude`, after which the buffer is another launch's."""
        self._cancelled = True
        if self._buffer is not None and self._reporter.buffers.on_host:
            self._buffer.dirty = 8 * Report.LOG
            ctypes.c_int64.from_address(self._buffer.address + 8 * Report.CANCELLED).value = 1

    @property
    def failed(self) -> bool:
        buffer, read = self._buffer, self._reporter.buffers.read
        return buffer is not None and bool(buffer.flag.value and read(buffer, Report.FAILED, 1)[0])

    def conclude(self) -> Error | None:
        buffer, self._buffer, reporter = self._buffer, None, self._reporter
        if buffer is None:
            return None
        try:
            if not buffer.flag.value:
                return None
            buffer.dirty = 8 * (Report.LOG + Report.LOG_WORDS * reporter.prints)
            header = reporter.buffers.read(buffer, 0, Report.LOG)
            used = int(header[Report.LOG_USED])
            buffer.dirty = min(buffer.dirty, 8 * (Report.LOG + used))
            if used:
                self._print(reporter.buffers.read(buffer, Report.LOG, min(used, Report.LOG_WORDS)), used)
            raised = self._warn(header)
            return self._failure(header) if header[Report.FAILED] else raised  # type: ignore[return-value]
        except DeviceError as error:
            return error
        finally:
            reporter.buffers.idle[reporter.prints].append(buffer)

    def _warn(self, header: np.ndarray) -> Warning | None:
        reporter, raised = self._reporter, None
        bits = int.from_bytes(header[Report.WARNED : Report.LOG].tobytes(), "little")
        for number, site in enumerate(site for site in reporter.sites if site.kind == "warning"):
            if bits >> number & 1:
                code = reporter.codes[site.function]
                place = code.co_filename, position(code, site.offset)[0]
                raised = warn_once(reporter.warned, reporter.name, render(site, iter(())), *place) or raised
        return raised

    def _print(self, words: np.ndarray, used: int) -> None:
        log, sites = iter(words.tolist()), self._reporter.sites
        sys.stdout.write("".join([render(sites[site - 1], log) for site in itertools.takewhile(bool, log)]))
        if used > Report.LOG_WORDS:
            print(
                f"jitsycl: kernel '{self._reporter.name}' printed too much, and the rest is cut",
                file=sys.stderr,
            )

    def _failure(self, words: np.ndarray) -> KernelError | None:
        reporter = self._reporter
        site = reporter.sites[words[Report.SITE]]
        if site.kind == "Cancelled" and self._cancelled:
            return None
        code = reporter.codes[site.function]
        message = render(site, iter(words[Report.VALUES : Report.WARNED].tolist()))
        item = tuple(words[Report.ITEM : Report.ITEM + reporter.ndim].tolist())
        line = position(code, site.offset)[0]
        return kernel_error(reporter.name, site.kind, message, code.co_filename, line, item)
