"""Binds a kernel to its range, arguments and queue: checks them, finds the code, and prepares the launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jitsycl.abi import driver
from jitsycl.abi.signature import Traits
from jitsycl.kernels import checks
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.variants import Variant
from jitsycl.lang.dtypes import Shape
from jitsycl.runtime import process
from jitsycl.runtime.contexts.command_queue import CommandQueue
from jitsycl.runtime.contexts.recording import Operation, current_recording
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.launch.prepared import PreparedLaunch, prepare
from jitsycl.runtime.scheduling.event import Event, event_for
from jitsycl.runtime.scheduling.task import Task


def traits_for(arguments: Arguments, device: driver.Device) -> Traits:
    narrow = device.prefers_narrow_indices and arguments.are_narrow
    return device.traits(narrow, shares_memory=any(memory.foreign for memory in arguments.memories))


def variant_for(arguments: Arguments, size: Shape, local: Shape | None, device: driver.Device) -> Variant:
    checks.check_groups(arguments, local, device.info)
    find, traits = arguments.definition.variants.find, traits_for(arguments, device)
    launch = len(size), local, arguments.takes_item, arguments.types()
    variant = find(*launch, traits, arguments.values)
    if variant.apart and not arguments.hosts and variant.overlaps(arguments.views):
        return find(*launch, traits._replace(overlapping=True), arguments.values)
    return variant


class Binding(NamedTuple):
    """It is never changed, so that another thread cannot see half of one."""

    queue: CommandQueue
    variant: Variant
    #: None for an empty range, which builds nothing.
    prepared: PreparedLaunch | None
    arguments: Arguments

    def submit(self, queue: CommandQueue, after: Sequence[Task]) -> Task:
        if self.prepared is None:
            return queue.marker(after)
        return self.prepared.submit(queue, self.arguments.memories, after)


def bind_again(arguments: Arguments, size: Shape, local: Shape | None, chosen: Queue | None) -> Binding:
    """For a `BoundLaunch`, whose helpers may have come to read other attributes."""
    if (arguments := arguments.completed()).hosts:
        raise arguments.refusal(
            arguments.hosts[0].number, TypeError("it is now read, so bind the launch again")
        )
    return bind(arguments, size, local, chosen)


def bind(arguments: Arguments, size: Shape, local: Shape | None, chosen: Queue | None) -> Binding:
    """`arguments` has no host arrays."""
    queue = commands_of(checks.checked_queue(arguments, chosen))
    variant, values = variant_for(arguments, size, local, queue.device), arguments.values
    checks.warn(variant, values, size, local)
    checks.check_accesses(arguments, variant, queue.device)
    if 0 in size:
        return Binding(queue, variant, None, arguments)
    prepared = prepare(queue, variant.image, variant.source, size, local, values, variant.written)
    return Binding(queue, variant, prepared, arguments)


class BoundLaunch(process.Local):
    """For many launches. It is bound again if a helper or a constant changes, or its queue closes."""

    def __init__(self, rebind: Callable[[], Binding], after: Sequence[Task] = ()) -> None:
        self._rebind, self._after = rebind, after
        self._binding = self._packed()

    def _packed(self) -> Binding:
        binding = self._rebind()
        if binding.prepared is not None and not self._after:
            binding.prepared.pack(binding.queue)
        return binding

    def is_current(self) -> bool:
        return self._binding.variant.is_current()

    def operation(self) -> Operation | None:
        if not self.is_current():
            self._binding = self._packed()
        _, _, prepared, arguments = self._binding
        return prepared.operation(arguments.memories) if prepared else None

    def submit(self, queue: CommandQueue, after: Sequence[Task]) -> Task:
        return self._binding.submit(queue, [*self._after, *after])

    def submit_or_record(self, after: Sequence[Task]) -> Task:
        recording, queue = current_recording.get(), self._binding.queue
        return self.submit(queue, after) if recording is None else recording.add(queue, self, after)

    def launch(self) -> Event:
        """Make the launch that was bound.

        Returns:
            Its event.
        """
        queue, variant, prepared, arguments = self._binding
        if queue.closed or not variant.is_current():
            queue, _, prepared, _ = self._binding = self._packed()
        task = None if self._after or prepared is None else prepared.try_submit(queue, arguments.memories)
        return event_for(task or self.submit_or_record(()))
