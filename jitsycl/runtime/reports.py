"""Reads what a kernel printed, and why it failed."""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from jitsycl.abi.image import Field, KernelImage, Site
from jitsycl.abi.resources import Report
from jitsycl.abi.source import Source, kernel_error, position
from jitsycl.errors import KernelError
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.pool import Pool

_CONVERSIONS: dict[str, Any] = {"": lambda value: value, "s": str, "r": repr, "a": ascii}


def words_at(address: int, count: int) -> np.ndarray[Any, Any]:
    return np.frombuffer(memoryview((ctypes.c_int64 * count).from_address(address)), np.int64)


def _number(field: Field, words: Iterator[int]) -> Any:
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


class LaunchReport:
    """The buffer of one launch. The host touches it only before and after, but to cancel."""

    def __init__(self, pool: Pool, image: KernelImage, source: Source, ndim: int, usm: str) -> None:
        # Not the source itself, which would keep its pipes from being collected.
        self._image, self._codes, self._name, self._ndim = image, source.codes, source.function.__name__, ndim
        self.prints = any(site.kind == "print" for site in image.sites)
        count = Report.LOG + Report.LOG_WORDS * self.prints
        self.memory: Memory = pool.allocate(8 * count, usm)
        self._words: Any = words_at(self.memory.address, count)
        self._words.fill(0)

    def cancel(self) -> None:
        if (words := self._words) is not None:
            words[Report.CANCELLED] = 1

    @property
    def failed(self) -> bool:
        return bool(self._words[Report.FAILED])

    def conclude(self) -> KernelError | None:
        words, self._words = self._words, None
        try:
            self._print(words)
            return self._failure(words) if words[Report.FAILED] else None
        finally:
            self.memory.release()

    def _print(self, words: np.ndarray[Any, Any]) -> None:
        used = int(words[Report.LOG_USED])
        if used:
            log = iter(words[Report.LOG : Report.LOG + used].tolist())
            sys.stdout.write(
                "".join([render(self._image.sites[site - 1], log) for site in itertools.takewhile(bool, log)])
            )
            if used > Report.LOG_WORDS:
                print(
                    f"jitsycl: kernel '{self._name}' printed too much, and the rest is cut",
                    file=sys.stderr,
                )

    def _failure(self, words: np.ndarray[Any, Any]) -> KernelError | None:
        site = self._image.sites[words[Report.SITE]]
        if site.kind == "Cancelled" and words[Report.CANCELLED]:
            return None
        code = self._codes[site.function]
        message = render(site, iter(words[Report.VALUES : Report.LOG].tolist()))
        item = tuple(words[Report.ITEM : Report.ITEM + self._ndim].tolist())
        return kernel_error(
            self._name,
            site.kind,
            message,
            code.co_filename,
            position(code, site.offset)[0],
            item,
        )
