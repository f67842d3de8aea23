"""A kernel that is ready to run. Plain, bound, recorded, staged and pipe launches all end here."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial

from jitsycl.abi import driver
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Value, Values
from jitsycl.abi.source import Source
from jitsycl.errors import LaunchValueError, UnsupportedError
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime import process
from jitsycl.runtime.contexts.command_queue import CommandQueue
from jitsycl.runtime.contexts.recording import Operation, current_recording
from jitsycl.runtime.launch import resources, with_pipes
from jitsycl.runtime.launch.reports import LaunchReport, Reporter
from jitsycl.runtime.scheduling import hazards
from jitsycl.runtime.scheduling.hazards import Memories, TrackedMemory
from jitsycl.runtime.scheduling.task import Task

#: Each has a megabyte of log until it is over.
_MAX_PRINTING_IN_FLIGHT = 32

_ADVICE = {"fp64": "Use float32 arrays and scalars, and no np.float64().", "fp16": "Use float32 arrays."}


@dataclasses.dataclass(slots=True, eq=False)
class PreparedLaunch:
    """It holds addresses and no arrays, so a cache can keep it. Each submission is given their memories."""

    program: driver.Program
    size: Shape
    local_size: Shape | None
    #: Those of the arguments, and then the hidden ones.
    values: list[Value]
    #: Which of the memories the kernel writes.
    written: Sequence[int]
    #: If it can fail or print.
    reporter: Reporter | None
    #: If it uses device globals, tables or pipes, whose addresses are found at each submission.
    source: Source | None = None
    packed: driver.Command | None = None

    def with_values(self, values: Values) -> PreparedLaunch:
        """For other arguments of the same kinds. It has no source."""
        known = [*values, *self.values[len(values) :]]
        return PreparedLaunch(self.program, self.size, self.local_size, known, self.written, self.reporter)

    def pack(self, queue: CommandQueue) -> None:
        """Have the driver lay out its values for good. That is slow, and pays if it runs several times."""
        if self.reporter is None and self.source is None:
            self.packed = queue.streams[0].native.prepare(
                self.program, self.size, self.local_size, self.values
            )

    def issue(
        self, native: driver.Queue, after: driver.Events, report: LaunchReport | None = None
    ) -> driver.Event:
        values = self.values if report is None else report.attach(native, self.values[:])
        return native.launch(self.program, self.size, self.local_size, values, after)

    def _report(self, queue: CommandQueue, reporter: Reporter) -> LaunchReport:
        if reporter.prints and not queue.closed:
            queue.pick_stream().make_room(_MAX_PRINTING_IN_FLIGHT)
        return LaunchReport(reporter)

    def _uses(self, memories: Memories) -> tuple[list[TrackedMemory], list[TrackedMemory]]:
        reads = [memory for n, memory in enumerate(memories) if n not in self.written]
        return reads, [memories[n] for n in self.written]

    def operation(self, memories: Memories) -> Operation | None:
        """For a graph, if it is packed."""
        return self.packed and Operation(self.packed, *self._uses(memories), self.program)

    def try_submit(self, queue: CommandQueue, memories: Memories, owners: object = None) -> Task | None:
        """The common case of `submit`, or None. Success shows that the memories are usable on `queue`.

        `owners` are kept alive until it is over.
        """
        if (
            self.source
            or not queue.in_order
            or queue.closed
            or process.no_short_cuts
            or current_recording.get()
        ):
            return None
        command, conclude = self.packed or self.issue, None
        if self.reporter is not None:
            report = self._report(queue, self.reporter)
            command, conclude = partial(self.issue, report=report), report.conclude
        keep = (self.program, owners) if owners else self.program
        return hazards.try_submit(queue.streams[0], command, memories, self.written, keep, conclude)

    def submit(self, queue: CommandQueue, memories: Memories, after: Sequence[Task]) -> Task:
        launch, (reads, writes) = self, self._uses(memories)
        if self.source is not None:
            launch = self.with_values(())  # a kernel in flight must not keep its pipes from being collected
            if ends := resources.resolve(
                queue, self.program.image, self.source, launch.values, reads, writes
            ):
                return with_pipes.submit(queue, launch, ends, after, reads, writes)
        if self.reporter is None:
            return queue.submit(launch.packed or launch.issue, after, reads, writes, self.program)
        report = self._report(queue, self.reporter)
        command = partial(launch.issue, report=report)
        return queue.submit(command, after, reads, writes, self.program, conclude=report.conclude)


def require_aspects(image: KernelImage, name: str, has: Callable[[str], bool | None], device: str) -> None:
    for aspect in image.aspects:
        if not has(aspect):
            raise UnsupportedError(
                f"kernel '{name}' needs {aspect}, which {device} lacks. {_ADVICE.get(aspect, '')}".strip()
            )


def _check_memory_fits(device: driver.Device, image: KernelImage, name: str, values: Values) -> None:
    info, limit = device.info, device.max_private_bytes
    if image.private_bytes > limit:
        raise LaunchValueError(
            f"kernel '{name}': expected at most {limit} bytes of private arrays on {info.name}, got "
            f"{image.private_bytes}. Those of a helper count once for each place that calls it."
        )
    needed = image.local_bytes(values)
    if needed > info.local_mem_size:
        raise LaunchValueError(
            f"kernel '{name}': expected at most {info.name}'s {info.local_mem_size} "
            f"bytes of local memory, got {needed}"
        )


def prepare(
    queue: CommandQueue,
    image: KernelImage,
    source: Source,
    size: Shape,
    local_size: Shape | None,
    values: Values,
    written: Sequence[int],
) -> PreparedLaunch:
    """Check that the queue's device can run this launch, and build its program."""
    name, device, values = source.function.__name__, queue.device, image.with_hidden(values, size)
    require_aspects(image, name, device.has, device.info.name)
    _check_memory_fits(device, image, name, values)  # first: a driver fails on these with no reason given
    program = queue.context.programs.get(image, device)
    if local_size is not None and math.prod(local_size) > program.max_work_group_size:
        raise LaunchValueError(
            f"kernel '{name}': expected a local size of at most {program.max_work_group_size} items, which "
            f"is all that {device.info.name} can run of this kernel, got {tuple(local_size)}"
        )
    reporter = Reporter(queue.context.reports(device), image, source, len(size)) if image.can_report else None
    has_resources = any(kind == "resource" for kind, _ in image.hidden)
    return PreparedLaunch(
        program, size, local_size, values, written, reporter, source if has_resources else None
    )
