"""Runs a compiled image on a queue, supplying what its arguments do not."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jitsycl.abi.driver import Program
from jitsycl.abi.image import KernelImage
from jitsycl.abi.resources import PipeSpec, table_dtype
from jitsycl.abi.source import Source
from jitsycl.errors import LaunchValueError, UnsupportedError
from jitsycl.runtime import pipe_launch
from jitsycl.runtime.array import address_of
from jitsycl.runtime.device import Device
from jitsycl.runtime.event import Event
from jitsycl.runtime.lane import Command
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import Queue
from jitsycl.runtime.reports import LaunchReport

#: Each has a megabyte of log until it is over.
_MAX_PRINTING_IN_FLIGHT = 32
_ADVICE = {"fp64": "Use float32 arrays and scalars, and no np.float64().", "fp16": "Use float32 arrays."}


def _table(queue: Queue, table: np.ndarray[Any, Any]) -> Memory:
    """The device's copy of a captured array, made again whenever the array has been changed."""
    state, device = queue._state, queue.device
    contents = np.ascontiguousarray(table, table_dtype(table.dtype, device.has("fp64"))).tobytes()
    key, tables = (id(table), device._native.key), state.tables
    known = tables.get(key)
    if known is not None and known[1] == contents:
        return known[2]
    memory = state.pool(device._native).allocate(len(contents), "device")
    if contents:
        host = np.frombuffer(contents, np.uint8)
        to, origin = memory.address, address_of(host)
        queue._submit(
            lambda native, natives: native.copy(to, origin, host.size, natives), writes=[memory], keep=host
        )
    tables[key] = weakref.ref(table, lambda _: tables.pop(key, None)), contents, memory
    return memory


def _check_memory_fits(device: Device, image: KernelImage, name: str, words: list[Any]) -> None:
    info, limit = device.info, device._native.max_private_bytes
    if image.private_bytes > limit:
        raise LaunchValueError(
            f"kernel '{name}': expected at most {info.name}'s {limit} bytes of private "
            f"arrays, got {image.private_bytes}"
        )
    needed = image.local_bytes(words)
    if needed > info.local_mem_size:
        raise LaunchValueError(
            f"kernel '{name}': expected at most {info.name}'s {info.local_mem_size} "
            f"bytes of local memory, got {needed}"
        )


def require_aspects(image: KernelImage, name: str, has: Callable[[str], bool], device: str) -> None:
    for aspect in image.aspects:
        if not has(aspect):
            raise UnsupportedError(
                f"kernel '{name}' needs {aspect}, which {device} lacks. {_ADVICE.get(aspect, '')}".strip()
            )


def _program(queue: Queue, image: KernelImage, source: Source, local_size: Any, words: list[Any]) -> Program:
    """The built image, once it is known that this launch of it can run."""
    name, device = source.function.__name__, queue.device
    require_aspects(image, name, device.has, device.name)
    _check_memory_fits(device, image, name, words)  # first: a driver fails on these with no reason given
    program = queue._state.programs.get(image, device._native)
    if local_size is not None and math.prod(local_size) > program.max_work_group_size:
        raise LaunchValueError(
            f"kernel '{name}': expected a local size of at most {program.max_work_group_size} items, which "
            f"is all that {device.name} can run of this kernel, got {tuple(local_size)}"
        )
    return program


def prepare(
    queue: Queue,
    image: KernelImage,
    source: Source,
    global_size: tuple[int, ...],
    local_size: tuple[int, ...] | None,
    words: list[Any],
) -> Command:
    """`run`'s command, for an image whose hidden words are all plain numbers."""
    words = image.with_plain_hidden(words, global_size)
    program = _program(queue, image, source, local_size, words)
    return queue._lanes[0].native.prepare(program, global_size, local_size, words)


def run(
    queue: Queue,
    image: KernelImage,
    source: Source,
    global_size: tuple[int, ...],
    local_size: tuple[int, ...] | None,
    words: list[Any],
    reads: list[Memory],
    writes: list[Memory],
    after: Sequence[Event],
) -> Event:
    first_hidden, words = len(words), image.with_plain_hidden(words, global_size)
    device, program = queue.device, _program(queue, image, source, local_size, words)

    def command(native: Any, natives: Any) -> Any:
        return native.launch(program, global_size, local_size, words, natives)

    if not image.hidden:
        return queue._submit(command, after, reads, writes, program)

    reads, writes = list(reads), list(writes)
    ends: list[pipe_launch.End] = []
    report_word = None
    for word, (kind, value) in enumerate(image.hidden, first_hidden):
        resource = source.resources[value] if kind == "resource" else None
        if isinstance(resource, PipeSpec):
            ends.append(pipe_launch.End(resource._ring(queue), value in image.pipes_read))  # type: ignore[attr-defined]
            words[word] = ends[-1].ring.memory.address
        elif resource is not None:
            memory = (
                _table(queue, resource)
                if isinstance(resource, np.ndarray)
                else resource._for_kernel(queue, image)
            )
            (writes if value in image.resources_written else reads).append(memory)
            words[word] = memory.address
        elif kind == "report" and any(p.word == word for p in image.parameters):
            report_word = word
    if report_word is None and not ends:
        return queue._submit(command, after, reads, writes, program)

    report = LaunchReport(
        queue._state.pool(device._native),
        image,
        source,
        len(global_size),
        "host" if device._native.sees_host_memory_live() else "shared",
    )
    if report_word is not None:
        words[report_word] = report.memory.address
    if ends:
        return pipe_launch.submit(
            queue, source.function.__name__, command, ends, report, after, reads, writes, program
        )
    if report.prints:
        queue._pick_lane().make_room(_MAX_PRINTING_IN_FLIGHT)

    def describe(event: Event) -> None:
        event._conclude, event._thread = report.conclude, threading.current_thread()

    return queue._submit(command, after, reads, writes, program, describe=describe)
