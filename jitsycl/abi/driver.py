"""The seam between the runtime and a back end.

A driver is thin and trusting: the runtime checks every call first, keeps memory alive, and
orders work. A driver's queues are always in order. What it cannot tell, it answers with None. It is only
ever given its own devices, programs and events, so its methods may narrow their parameters to those.
"""

from __future__ import annotations

import abc
import copy
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from jitsycl import config
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Traits, Values
from jitsycl.errors import CompileError, Error, UnsupportedError
from jitsycl.lang.dtypes import Shape

if TYPE_CHECKING:
    import dpctl

#: A size, and the strides of a copy's destination and source.
Axis = tuple[int, int, int]
DpctlObject: TypeAlias = "dpctl.SyclDevice | dpctl.SyclContext | dpctl.SyclQueue | dpctl.SyclEvent"

_IS_X86 = os.uname().machine == "x86_64"
DLPACK_CPU = 1, 0
#: Stands for the stream of the device's own array library, when it is we who call that.
OWN_LIBRARY = "own library"
MEMORY_ORDERS = ("relaxed", "acquire", "release", "acq_rel", "seq_cst")
MEMORY_SCOPES = ("work_item", "sub_group", "work_group", "device", "system")


class Platform(NamedTuple):
    """The driver that lists a device, as `device.platform` gives it.

    Attributes:
        name: The driver's own.
        vendor: Its maker.
        version: As it describes itself.
        backend: "opencl", "level_zero", "cuda" or "sim".
    """

    name: str
    vendor: str
    version: str
    backend: str


def parse_version(text: str) -> tuple[int, int] | None:
    """(major, minor) from "OpenCL 3.0 (Build 0)", "12.55.8" or "gfx1030", which has no minor."""
    found = re.search(r"(\d+)(?:\.(\d+))?", text)
    return (int(found[1]), int(found[2] or 0)) if found else None


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """What a device says of itself, as `device.info` gives it. `jitsycl devices --json` prints every field.

    The fields have SYCL's names. Sizes are in bytes, and what a driver cannot tell is None.

    Attributes:
        kind: "cpu", "gpu" or "accelerator".
        max_compute_units: Its cores, or a GPU's counterparts of them.
        max_work_group_size: The most work-items that a group may have.
        global_mem_size: All of its memory.
        local_mem_size: What one work-group's `LocalAccessor`s may take together.
        max_mem_alloc_size: The largest array.
        sub_group_sizes: What `@js.kernel(sub_group_size=...)` may ask for.
    """

    name: str
    vendor: str
    kind: str
    platform: Platform
    driver_version: str
    max_compute_units: int
    max_work_group_size: int
    max_work_item_sizes: tuple[int, ...]  # for a 3-D launch; fewer dimensions take the last ones
    global_mem_size: int
    local_mem_size: int
    max_mem_alloc_size: int
    sub_group_sizes: tuple[int, ...] = ()
    version: str | None = None
    architecture: str | None = None
    extensions: tuple[str, ...] | None = None
    uuid: str | None = None
    device_id: int | None = None
    integrated: bool | None = None
    host_unified_memory: bool | None = None
    max_clock_frequency: int | None = None  # MHz
    memory_clock_rate: int | None = None  # kHz
    memory_bus_width: int | None = None  # bits
    mem_base_addr_align: int | None = None  # bits
    global_mem_cache_size: int | None = None
    max_work_items_per_compute_unit: int | None = None
    max_register_size_per_work_group: int | None = None
    max_nd_range_size: tuple[int, ...] | None = None
    image1d_max: int | None = None
    image2d_max: tuple[int, int] | None = None
    image3d_max: tuple[int, int, int] | None = None
    atomic_orders: tuple[str, ...] | None = None
    atomic_scopes: tuple[str, ...] | None = None
    fence_orders: tuple[str, ...] | None = None
    fence_scopes: tuple[str, ...] | None = None
    partition_max_sub_devices: int = 0
    partition_kinds: tuple[str, ...] | None = None
    affinity_domains: tuple[str, ...] | None = None
    languages: tuple[str, ...] = ()

    @property
    def backend(self) -> str:
        """That of its platform."""
        return self.platform.backend

    @property
    def major_version(self) -> int | None:
        """The first number in `version`."""
        return (parse_version(self.version or "") or (None,))[0]

    @property
    def minor_version(self) -> int | None:
        """The second number in `version`."""
        return (parse_version(self.version or "") or (None, None))[1]

    @property
    def max_sub_group_size(self) -> int | None:
        """The largest of `sub_group_sizes`."""
        return max(self.sub_group_sizes, default=None)


def build_error(info: DeviceInfo, image: KernelImage, log: str) -> CompileError:
    error = CompileError(f"{info.name} could not build '{image.entry}':\n{log[-600:]}")
    error.log = log
    return error


class Handle:
    """Something that may have a counterpart in the back end's own libraries."""

    def native_handle(self) -> int:
        raise UnsupportedError("this back end gives no native handles")

    def to_dpctl(self) -> DpctlObject:
        raise UnsupportedError("this back end does not run on dpctl")


class Event(Handle, abc.ABC):
    #: A failure that the driver knows of by the time the command is done.
    error: Error | None = None

    @abc.abstractmethod
    def done(self) -> bool: ...

    @abc.abstractmethod
    def wait(self) -> None:
        """Block, without the GIL. Raises if the command failed on the device."""

    @abc.abstractmethod
    def duration(self) -> float:
        """Seconds on the device, for a finished command of a profiling queue."""

    @abc.abstractmethod
    def started_after(self, other: Event) -> float:
        """Seconds from the start of another such command of the device to the start of this one."""


Events = Sequence[Event]
#: Given a queue and the events to follow, it submits something there.
Command = Callable[["Queue", Events], Event]


class Program(abc.ABC):
    """An image, built for one device of one context."""

    image: KernelImage
    max_work_group_size: int

    def binary(self) -> bytes | None:
        """What `Context.build` can load again more quickly."""
        return None


class Queue(Handle, abc.ABC):
    @abc.abstractmethod
    def launch(
        self, program: Program, size: Shape, local_size: Shape | None, values: Values, after: Events
    ) -> Event: ...

    def prepare(self, program: Program, size: Shape, local_size: Shape | None, values: Values) -> Command:
        """A launch that will be made many times with these same values."""
        return lambda queue, after: queue.launch(program, size, local_size, values, after)

    def sequence(self, commands: Sequence[Command]) -> Command:
        """Commands that will be issued together many times."""

        def issue(queue: Queue, after: Events) -> Event:
            failure = None
            for command in commands:
                event, after = command(queue, after), ()
                failure = failure or event.error
            if failure is not None:
                event.error = failure
            return event

        return issue

    @abc.abstractmethod
    def copy(self, destination: int, source: int, nbytes: int, after: Events) -> Event:
        """Either address may be ordinary host memory."""

    def copy_box(self, destination: int, source: int, axes: Sequence[Axis], after: Events) -> Event:
        """Copy bytes along axes of (size, destination stride, source stride). Needs `copies_boxes`."""
        raise NotImplementedError

    @abc.abstractmethod
    def fill(self, address: int, pattern: bytes, count: int, after: Events) -> Event:
        """`pattern` has one of the device's `fill_widths`, and `address` is a multiple of that."""

    def clear(self, address: int, nbytes: int) -> None:
        """Zero some of the runtime's own memory, ahead of the next command."""
        self.fill(address, b"\0", nbytes, ())

    @abc.abstractmethod
    def marker(self, after: Events) -> Event: ...

    def prefetch(self, address: int, nbytes: int, after: Events) -> Event:
        return self.marker(after)

    def advise(self, address: int, nbytes: int, advice: int, after: Events) -> Event:
        return self.marker(after)


class Order(abc.ABC):
    """Another library's order of work on memory that we share with it."""

    #: Equal for two objects that stand for the same queue or stream.
    key: Hashable

    @abc.abstractmethod
    def pending(self) -> Sequence[Event]:
        """Its work that ours must follow."""

    @abc.abstractmethod
    def follow(self, event: Event) -> None:
        """Make its later work follow `event`."""

    def between(self, command: Command, queue: Queue, after: Events) -> Event:
        """Issue a command of ours behind its earlier work, and ahead of its later work."""
        event = command(queue, [*after, *self.pending()])
        self.follow(event)
        return event


class Foreign(Order):
    """Memory that another library owns."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes
    dtype: np.dtype
    read_only: bool
    kind: str
    device: Device
    context: Context
    #: Keeps the memory alive.
    owner: object
    #: If there is a quick way to tell that another array of the owner's class is described just as this one
    #: is: a function of such an array, with equal results if so.
    identify: Callable[[Any], Hashable] | None = None

    def order_of_its_like(self) -> Order:
        """That of the arrays which `identify` as this one. It does not keep the owner."""
        order = copy.copy(self)
        order.owner = None
        return order


class Context(Handle, abc.ABC):
    #: Equal for two objects that stand for the same context.
    key: Hashable
    devices: Sequence[Device]
    #: The attributes by which other libraries take its arrays.
    protocols: tuple[str, ...] = ()

    @abc.abstractmethod
    def queue(self, device: Device, profiling: bool = False, dedicated: bool = False) -> Queue:
        """A dedicated queue's kernel must be able to wait without holding up any other work.

        Its `launch` may block, and is called on a thread of its own.
        """

    @abc.abstractmethod
    def allocate(self, device: Device, kind: str, nbytes: int) -> int | None:
        """An address in "device", "shared" or "host" memory, aligned to at least 64 bytes."""

    @abc.abstractmethod
    def free(self, address: int, kind: str) -> None: ...

    def expect_build(self, target: str) -> None:
        """An image for `target` is about to be compiled. What a build needs can start meanwhile."""

    @abc.abstractmethod
    def build(self, device: Device, image: KernelImage, binary: bytes | None) -> Program: ...

    def describe(self, device: Device, layout: np.ndarray, read_only: bool) -> object:
        """An object with the `protocols`. `layout` is a NumPy array at the addresses, and must be kept."""
        raise NotImplementedError

    def dlpack_device(self, device: Device, kind: str) -> tuple[int, int]:
        return DLPACK_CPU

    def order(self, device: Device, stream: object) -> Order | None:
        """That of a library which is given our memory, and may have named its `stream` as DLPack does."""
        return None

    def close(self) -> None:
        """Called once all its work is done and its memory is freed."""


class Device(Handle, abc.ABC):
    #: Equal for two objects that stand for the same device.
    key: Hashable
    driver: Driver
    info: DeviceInfo
    #: The kind of code that it runs.
    target: str
    #: Whether it runs a kernel's Python function itself.
    interprets = False
    #: Whether its code is better for 32-bit index arithmetic. On a CPU and on NVIDIA's it measured no better.
    prefers_narrow_indices = False
    #: Whether a kernel with pipes had better suspend, even though it could wait.
    prefers_suspension = False
    #: Whatever else decides the native binary that it builds from an image.
    build_settings = ""
    #: Whether one work-item should take a long run of elements, as on a CPU, and not interleave with others.
    prefers_long_runs = False
    #: What the scopes that promise more than the least promise to the threads directly within them.
    progress_guarantees: Mapping[str, str] = {}
    #: The work-group size for the algorithms.
    usual_group_size = 256
    #: Whether its kernels can use ordinary host memory, as quickly as any other.
    uses_host_memory = False
    #: Without this, the runtime copies strided views with a kernel of its own.
    copies_boxes = False
    fill_widths: tuple[int, ...] = (1, 2, 4, 8)
    #: The most that one work-item's private arrays may take. More would overrun a CPU thread's stack.
    max_private_bytes = 128 * 1024

    @abc.abstractmethod
    def has(self, aspect: str) -> bool | None:
        """None for a name that this back end does not know."""

    @abc.abstractmethod
    def default_context(self) -> Context: ...

    @functools.cached_property
    def poll_seconds(self) -> float:
        """How long a wait polls before it sleeps, which costs about 30 µs. A CPU needs the waiter's core."""
        return {"cpu": 60e-6, "gpu": 5e-3}.get(self.info.kind, 0)

    def build_options(self, image: KernelImage) -> str:
        """All that its compiler is told when it builds `image`."""
        return image.build_options

    def sees_host_memory_live(self) -> bool:
        """Whether a running kernel and the host see each other's ordered loads and stores in host memory.

        Such a kernel must also be free to wait for as long as it likes, on a dedicated queue.
        """
        return bool(self.has("usm_atomic_host_allocations"))

    def suspends(self, shares_memory: bool = False) -> bool:
        """Whether a kernel with pipes suspends. Waiting relies on the order of an x86's loads and stores.

        If it `shares_memory` with another library, suspending would block the launch until the kernel's end.
        """
        can_wait = _IS_X86 and self.sees_host_memory_live()
        return config.forces_suspension() or not can_wait or (self.prefers_suspension and not shares_memory)

    @functools.cached_property
    def _has_fp64(self) -> bool:
        return bool(self.has("fp64"))

    def traits(self, narrow: bool, shares_memory: bool) -> Traits:
        return Traits(
            self.target, self._has_fp64, narrow, self.suspends(shares_memory), interpreted=self.interprets
        )

    def has_atomics_in(self, kind: str) -> bool:
        """Whether its work-items may use atomics on "device", "shared" or "host" memory."""
        return True

    def free_memory(self) -> int | None:
        return None

    def time(self) -> int | None:
        """The device's clock, in nanoseconds."""
        return None

    def partition(self, kind: str, value: object) -> Sequence[Device]:
        raise UnsupportedError(f"{self.info.name} cannot be partitioned")

    def parent(self) -> Device | None:
        return None

    def composite(self) -> Device | None:
        return None

    def components(self) -> Sequence[Device]:
        return ()

    def __repr__(self) -> str:
        return f"<Device {self.info.backend}:{self.info.kind} {self.info.name}>"


class Driver(abc.ABC):
    @abc.abstractmethod
    def devices(self) -> Sequence[Device]:
        """Raises a `DeviceError` that says what to install, if there is none."""

    @abc.abstractmethod
    def create_context(self, devices: Sequence[Device]) -> Context: ...

    def foreign_array(self, array: object) -> Foreign | None:
        """Another library's device array, if it is of a kind that this back end can use."""
        return None

    def dlpack_array(
        self, device: tuple[int, int], layout: Callable[[], tuple[np.ndarray, bool]], owner: object
    ) -> Foreign | None:
        """The same for `owner`, on a DLPack device. `layout` gives what `Context.describe` takes."""
        return None

    def adopt(self, thing: object) -> Device | Context | Queue | Event | None:
        """The counterpart of an object of the back end's own library, if it is one."""
        return None

    def from_native(self, kind: str, handle: int) -> DpctlObject:
        """What `adopt` takes, for the native handle of a "device" or a "context"."""
        raise UnsupportedError("this back end takes no native handles")
