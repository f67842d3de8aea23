"""Finds the memory of what a kernel uses by name: device globals, captured arrays and pipes."""

import math
import weakref

import numpy as np

from jitsycl.abi.image import KernelImage
from jitsycl.abi.resources import DeviceArray, GlobalSpec, PipeSpec, table_dtype
from jitsycl.abi.signature import Value
from jitsycl.abi.source import Source
from jitsycl.errors import LaunchValueError
from jitsycl.runtime.contexts.command_queue import CommandQueue
from jitsycl.runtime.contexts.recording import not_recording
from jitsycl.runtime.contexts.state import GlobalStorage
from jitsycl.runtime.devices.queue import commands_of
from jitsycl.runtime.memory.allocator import Allocation
from jitsycl.runtime.memory.host import address_of
from jitsycl.runtime.memory.ring import End, Ring
from jitsycl.runtime.scheduling.hazards import TrackedMemory
from jitsycl.runtime.view import View, views_among

#: The ring in which a kernel or the host last used each pipe.
last_rings = weakref.WeakKeyDictionary[PipeSpec, weakref.ref[Ring]]()


def _filled(queue: CommandQueue, kind: str, nbytes: int, contents: bytes | None) -> Allocation:
    """Every access follows this write, as it would follow any other. With no `contents`, it is zeros."""
    memory = queue.allocate(nbytes, kind)
    with not_recording():
        if nbytes and contents is None:
            queue.fill(memory.address, b"\0", nbytes, (), memory)
        elif contents:
            queue.copy(
                memory.address, address_of(np.frombuffer(contents, "u1")), nbytes, (), (), [memory], contents
            )
    return memory


def _table(queue: CommandQueue, table: np.ndarray) -> Allocation:
    """The device's copy of a captured array, made again whenever the array has been changed."""
    contents = np.ascontiguousarray(table, table_dtype(table.dtype, bool(queue.device.has("fp64")))).tobytes()
    key, tables = (id(table), queue.device.key), queue.context.tables
    known = tables.get(key)
    if known is not None and known[1] == contents:
        return known[2]
    memory = _filled(queue, "device", len(contents), contents)
    tables[key] = weakref.ref(table, lambda _: tables.pop(key, None)), contents, memory
    return memory


def global_memory(queue: CommandQueue, variable: GlobalSpec, user: KernelImage | None = None) -> Allocation:
    queue.check_open()
    storages = queue.context.globals.setdefault(variable, {})
    storage = storages.get(queue.device.key) or storages.setdefault(queue.device.key, GlobalStorage())
    with storage.lock:
        if storage.memory is None:
            kind = "shared" if variable.region == "shared" else "device"
            nbytes = math.prod(variable.shape) * variable.dtype.itemsize
            storage.memory = _filled(queue, kind, nbytes, variable.initial_bytes)
        if variable.image_scope and user is not None:
            storage.program = storage.program or user.digest
            if storage.program != user.digest:
                raise LaunchValueError(
                    f"kernel '{user.name}': {variable} has image_scope=True, "
                    "and another program already uses it"
                )
        return storage.memory


def ring_of(queue: CommandQueue, pipe: PipeSpec) -> Ring:
    queue.check_open()
    ring = queue.context.rings.get(pipe)
    if ring is None:
        memory = queue.context.allocator(queue.device).allocate(pipe.nbytes, "host")
        ring = queue.context.rings.setdefault(pipe, Ring(pipe, memory, queue.scheduler))
    last_rings[pipe] = weakref.ref(ring)
    return ring


def _captured(queue: CommandQueue, image: KernelImage, array: DeviceArray) -> View:
    (view,) = views_among([array])
    view.check_usable()
    if not (
        commands_of(view.queue).context is queue.context
        and (view.memory.kind != "device" or commands_of(view.queue).device is queue.device)
    ):
        raise LaunchValueError(
            f"kernel '{image.name}' captures an array of another context or device ({view.device.name}) "
            f"than the launch's ({queue.device.info.name}). Launch with .on(array.queue)."
        )
    return view


def resolve(
    queue: CommandQueue,
    image: KernelImage,
    source: Source,
    values: list[Value],
    reads: list[TrackedMemory],
    writes: list[TrackedMemory],
) -> list[End]:
    """Put their addresses in `values`, and their memory in `reads` or `writes`. Gives the pipes' ends."""
    ends = []
    for position, (kind, index) in enumerate(image.hidden, image.first_hidden):
        resource = source.resources[index] if kind == "resource" else None
        if isinstance(resource, PipeSpec):
            ends.append(End(ring_of(queue, resource), index in image.pipes_read, index))
            values[position] = ends[-1].ring.memory.address
        elif isinstance(resource, DeviceArray):
            view = _captured(queue, image, resource)
            (writes if index in image.resources_written else reads).append(view.memory)
            values[position] = view.address
        elif resource is not None:
            memory = (
                _table(queue, resource)
                if isinstance(resource, np.ndarray)
                else global_memory(queue, resource, image)
            )
            (writes if index in image.resources_written else reads).append(memory)
            values[position] = memory.address
    return ends
