"""Runs a compiled image on a queue, supplying what its arguments do not."""

from __future__ import annotations

import math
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
from jitsycl.runtime.array import Array, address_of
from jitsycl.runtime.device import Device
from jitsycl.runtime.event import Event
from jitsycl.runtime.memory import Memory
from jitsycl.runtime.queue import Queue
from jitsycl.runtime.reports import LaunchReport, Reporter, can_report
from jitsycl.runtime.ring import End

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
            f"kernel '{name}': expected at most {limit} bytes of private arrays on {info.name}, got "
            f"{image.private_bytes}. Those of a helper count once for each place that calls it."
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
) -> tuple[Program, Any, Any, list[Any]]:
    """What a driver's `launch` takes, for an image that uses no resources."""
    words = image.with_plain_hidden(words, global_size)
    return _program(queue, image, source, local_size, words), global_size, local_size, words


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
    words = image.with_plain_hidden(words, global_size)
    program = _program(queue, image, source, local_size, words)
    reads, writes, ends = list(reads), list(writes), []
    for word, (kind, index) in enumerate(image.hidden, image.first_hidden):
        resource = source.resources[index] if kind == "resource" else None
        if isinstance(resource, PipeSpec):
            ends.append(End(resource._ring(queue), index in image.pipes_read, index))  # type: ignore[attr-defined]
            words[word] = ends[-1].ring.memory.address
        elif resource is not None:
            memory = (
                _table(queue, resource)
                if isinstance(resource, np.ndarray)
                else resource._for_kernel(queue, image)
            )
            (writes if index in image.resources_written else reads).append(memory)
            words[word] = memory.address
    reporter = reporter_for(queue, image, source, len(global_size))
    report = LaunchReport(reporter) if reporter else None
    if ends:
        launch = pipe_launch.Launch(source.function.__name__, program, global_size, local_size, words)
        return pipe_launch.submit(queue, launch, ends, report, after, reads, writes)

    def command(native: Any, natives: Any) -> Any:
        return native.launch(
            program, global_size, local_size, report.attach(native, words) if report else words, natives
        )

    if reporter is None or report is None:
        return queue._submit(command, after, reads, writes, program)
    if reporter.prints:
        queue._pick_lane().make_room(_MAX_PRINTING_IN_FLIGHT)
    return queue._submit(
        command, after, reads, writes, program, describe=lambda event: event._ends_with(report.conclude)
    )


def reporter_for(queue: Queue, image: KernelImage, source: Source, ndim: int) -> Reporter | None:
    if not can_report(image):
        return None
    return Reporter(queue._state.reports(queue.device._native), image, source, ndim)


def run_quickly(
    queue: Queue,
    reporter: Reporter,
    launch: tuple[Program, Any, Any, list[Any]],
    arrays: Sequence[Array],
    written: Sequence[int],
) -> Event | None:
    """`Queue._submit_quickly`, for a program, its sizes and its words, if it can fail or print."""
    (program, size, local_size, words), report = launch, LaunchReport(reporter)
    if reporter.prints and queue.in_order:
        queue._lanes[0].make_room(_MAX_PRINTING_IN_FLIGHT)
    return queue._submit_quickly(
        lambda native, after: native.launch(
            program, size, local_size, report.attach(native, words[:]), after
        ),
        arrays,
        written,
        program,
        report.conclude,
    )
