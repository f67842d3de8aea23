"""Takes NumPy arguments to the device, and brings back what the kernel wrote, unless it is the host."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitsycl.abi.resources import GlobalSpec
from jitsycl.errors import CompileError
from jitsycl.kernels import repeats
from jitsycl.kernels.arguments import Arguments
from jitsycl.kernels.binding import Binding, bind
from jitsycl.lang.dtypes import Shape, is_native
from jitsycl.runtime.contexts.recording import current_recording
from jitsycl.runtime.device_global import storage_of
from jitsycl.runtime.devices.queue import Queue, commands_of
from jitsycl.runtime.memory.allocator import Allocation, Block
from jitsycl.runtime.memory.host import BYTE, address_of, bytes_at
from jitsycl.runtime.memory.layout import WIDEST_ALIGNMENT
from jitsycl.runtime.scheduling.event import event_for
from jitsycl.runtime.scheduling.task import Task
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View, allocate, views_among

#: A smaller array is copied even so. That costs little, and a stray index then misses Python's own objects.
_IN_PLACE_BYTES = 1 << 16


def _overlaps_itself(array: np.ndarray) -> bool:
    """True also for some interleavings that do not, which only costs a larger copy."""
    reach = array.itemsize
    for stride, size in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def _groups(arrays: list[np.ndarray]) -> list[list[int]]:
    """Indices of the arrays, gathered where they share memory."""
    groups: list[list[int]] = []
    for index, array in enumerate(arrays):
        touching = [
            group for group in groups if any(np.shares_memory(array, arrays[other]) for other in group)
        ]
        groups = [group for group in groups if group not in touching]
        groups.append([index, *(other for group in touching for other in group)])
    return groups


def _in_place(hosts: list[np.ndarray], queue: Queue) -> list[View]:
    """Views of the arrays' own memory, or none if a kernel cannot use that."""
    commands = commands_of(queue)
    if not commands.device.uses_host_memory:
        return []
    home = Allocation(Block(0, 0, "host"), None, commands.streams[0]), queue.context, queue.device, queue
    views = []
    for host in hosts:
        view = View(*home, address_of(host), host.dtype, host.shape, host.strides, not host.flags.writeable)
        if not (view.values and is_native(view.dtype)):
            return []
        views.append(view)
    return views


class _Staging:
    """Views that share memory on the host share it on the device too. Others are packed.

    `reached` are the arrays that the kernel uses where they are. A NumPy view of one of them is not
    copied, as copying it back would undo what the kernel wrote through the array. Nor is a large array, if
    the device can use it where it is. With `packs`, only a contiguous one is left there.
    """

    def __init__(self, queue: Queue, hosts: list[np.ndarray], reached: list[View], packs: bool) -> None:
        self._queue, self._hosts = queue, hosts
        #: Each array's twin on the device, and the copies that fill them.
        self._twins: dict[int, View] = {}
        self._uploads: list[tuple[View, np.ndarray]] = []
        self._in_place: set[int] = set()
        for group in _groups(hosts):
            first = hosts[group[0]]
            is_alone = len(group) == 1 and not (
                first.size and first.flags.writeable and _overlaps_itself(first)
            )
            if owners := [view for view in reached if any(view.holds(hosts[index]) for index in group)]:
                self._twins.update({index: owners[0].with_layout_of(hosts[index]) for index in group})
                self._in_place.update(group)
            elif not (packs and is_alone and not first.flags.c_contiguous) and (views := self._over(group)):
                self._twins.update(zip(group, views, strict=True))
                self._in_place.update(group)
            elif is_alone:
                self._twins[group[0]] = allocate(first.shape, first.dtype.newbyteorder("="), "device", queue)
                self._uploads.append((self._twins[group[0]], first))
            else:
                self._mirror(group)

    def _over(self, group: list[int]) -> list[View]:
        hosts = [self._hosts[index] for index in group]
        return _in_place(hosts, self._queue) if max(host.nbytes for host in hosts) >= _IN_PLACE_BYTES else []

    def _mirror(self, group: list[int]) -> None:
        bounds = [byte_bounds(self._hosts[index]) for index in group]
        low, high = min(start for start, _ in bounds), max(end for _, end in bounds)
        lead = low % WIDEST_ALIGNMENT  # so that each view is as aligned as it is on the host
        whole = allocate((lead + high - low,), BYTE, "device", self._queue)
        span = whole.at(whole.address + lead, BYTE, (high - low,))
        self._uploads.append((span, bytes_at(low, high - low)))
        for index in group:
            host = self._hosts[index]
            self._twins[index] = span.at(
                span.address + address_of(host) - low, host.dtype, host.shape, host.strides
            )

    @property
    def uses_some_in_place(self) -> bool:
        return bool(self._in_place)

    @property
    def leaves_gaps(self) -> bool:
        return not all(self._twins[index].layout.is_contiguous for index in self._in_place)

    def twins(self) -> list[View]:
        pairs = ((self._twins[index], host.flags.writeable) for index, host in enumerate(self._hosts))
        return [
            twin if writable else twin.with_layout_of(twin.as_numpy(), frozen=True)
            for twin, writable in pairs
        ]

    def upload(self) -> None:
        for view, host in self._uploads:
            is_idle = not commands_of(self._queue).scheduler.active
            task = copies.start_copy(
                view, np.asarray(host, view.dtype, order="C") if is_idle else host, None, self._queue
            )
            task.keep = task.keep, self._hosts  # a span does not own its memory

    def download(self, index: int) -> None:
        if index in self._in_place:
            return
        host, twin = self._hosts[index], self._twins[index]
        if _overlaps_itself(host):
            host[...] = copies.to_host(twin)
        else:
            copies.memcpy(host, twin, queue=self._queue)


def _bind(
    arguments: Arguments,
    size: Shape,
    local: Shape | None,
    queue: Queue,
    reached: list[View],
    packs: bool = False,
) -> tuple[_Staging, Binding]:
    staging = _Staging(queue, [host.array for host in arguments.hosts], reached, packs)
    try:
        return staging, bind(arguments.staged(staging.twins()), size, local, queue)
    except CompileError:
        if packs or not staging.leaves_gaps:
            raise
    return _bind(arguments, size, local, queue, reached, packs=True)  # it may write through a `reshape`


def _join(task: Task, hosts: list[np.ndarray], in_place: bool) -> None:
    task.keep = task.keep, hosts  # Ctrl-C ends the wait, and not the kernel
    try:
        task.stream.scheduler.join([task])
    except KeyboardInterrupt as interrupt:
        if in_place:
            interrupt.add_note("The kernel runs on in your NumPy arrays: call js.wait() before you use them.")
        raise


def launch(
    arguments: Arguments, size: Shape, local: Shape | None, queue: Queue, after: Sequence[Task]
) -> Task:
    """Launch with some host arrays, and wait."""
    if current_recording.get() is not None:
        raise arguments.refusal(
            arguments.hosts[0].number, TypeError("expected a device array in a js.Graph, got a NumPy array")
        )
    hosts = [host.array for host in arguments.hosts]
    # With nothing to copy, it can repeat an earlier launch, as one on device arrays does.
    may_repeat = repeats.applies(arguments, after) and commands_of(queue).in_order and not arguments.imported
    are_large = min(host.nbytes for host in hosts) >= _IN_PLACE_BYTES
    views = _in_place(hosts, queue) if may_repeat and are_large else []
    if views and (task := repeats.submit(arguments.staged(views), size, local, queue)) is not None:
        _join(task, hosts, in_place=True)
        event_for(task).wait()
        return task
    staging, bound = _bind(arguments, size, local, queue, arguments.views)
    # Only the variant tells what the kernel uses by name, and an argument may be a view of one.
    variables = (each for each in bound.variant.source.resources if isinstance(each, GlobalSpec))
    shared = [storage_of(variable, queue) for variable in variables if variable.region == "shared"]
    shared += views_among(bound.variant.source.resources)
    if viewed := [view for view in shared if any(map(view.holds, hosts))]:
        staging, bound = _bind(arguments, size, local, queue, arguments.views + viewed)
    staging.upload()
    task = bound.submit(bound.queue, after)
    if views:
        repeats.remember(bound)
    _join(task, hosts, staging.uses_some_in_place)
    try:
        event_for(task).wait()
    finally:  # what it wrote before it failed is the user's too
        for index, host in enumerate(arguments.hosts):
            if host.number in bound.variant.written:
                staging.download(index)
    return task
