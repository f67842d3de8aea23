"""SYCL queues and events."""

from __future__ import annotations

import ctypes
import functools
import math
from typing import Any

import dpctl

from jitsycl.abi import driver as abi
from jitsycl.abi.signature import INDEX_LIMIT, Values
from jitsycl.drivers import shapes
from jitsycl.drivers.sycl import capi, native
from jitsycl.drivers.sycl.program import SyclProgram
from jitsycl.drivers.sycl.spares import Spares
from jitsycl.errors import DeviceError
from jitsycl.lang.dtypes import Shape

_FILLED_START = 128 * 1024
#: SYCL passes advice on as a ze_memory_advice_t, where 0 means read-mostly. These clear read-mostly,
#: the preferred location and non-atomic-mostly, bias towards caching, and clear a preference for the host.
_LEVEL_ZERO_DEFAULTS = 1, 3, 5, 6, 9


@abi.Event.register
class SyclEvent(ctypes.c_void_p):
    """A dpctl reference that ctypes itself makes and deletes: Python code for that would slow each launch."""

    error = None
    __del__ = capi.as_method(capi.delete_event)

    def done(self) -> bool:
        return bool(capi.event_status(self) == capi.COMPLETE)

    def wait(self) -> None:
        capi.wait(self)
        if not self.done():  # dpctl swallows the exception
            raise DeviceError("a command failed on the device. Set DPCTL_VERBOSITY=error to see why.")

    def duration(self) -> float:
        return float(capi.event_end(self) - capi.event_start(self)) * 1e-9

    def started_after(self, other: SyclEvent) -> float:
        return float(capi.event_start(self) - capi.event_start(other)) * 1e-9

    def to_dpctl(self) -> dpctl.SyclEvent:
        return capi.wrap_event(self)


def checked(reference: int | None, what: str) -> abi.Event:
    if not reference:
        raise DeviceError(f"SYCL refused {what}. Set DPCTL_VERBOSITY=error to see its reason.")
    return SyclEvent(reference)  # type: ignore[return-value]  # it is registered as one


def adopted_event(event: dpctl.SyclEvent) -> abi.Event:
    return checked(capi.copy_event(event.addressof_ref()), "to share an event")


def _listed(events: abi.Events) -> tuple[Any, int]:
    if not events:
        return None, 0
    return (ctypes.c_void_p * len(events))(*events), len(events)  # type: ignore[misc]


@functools.lru_cache(maxsize=1024)
def _nd_range(size: Shape, group: Shape | None, limit: int, cores: int, edges: bool) -> tuple[Any, Any]:
    """The global and local sizes as SYCL takes them. `cores` is 0 for a GPU."""
    while group is None:
        best = shapes.for_cpu(size, limit, cores) if cores else shapes.for_gpu(size, limit)
        fits = math.prod(shapes.rounded_up(size, best)) < INDEX_LIMIT  # or SYCL would refuse it
        group, limit = (best, limit) if fits else (None, math.prod(best) // 2)
    if edges:
        size, group = shapes.with_edge_groups(size, group, limit, cores or 1)
    return (ctypes.c_size_t * 3)(*shapes.rounded_up(size, group)), (ctypes.c_size_t * 3)(*group)


class SyclQueue(abi.Queue):
    def __init__(
        self, queue: dpctl.SyclQueue, kept: Spares | None = None, idle: list[dpctl.SyclQueue] | None = None
    ) -> None:
        self.dpctl, self._spares, self._idle = queue, kept, idle
        self._reference, device = queue.addressof_ref(), queue.sycl_device
        self._cores = device.max_compute_units if device.is_cpu else 0

    def __del__(self) -> None:
        if self._idle is not None:
            self._idle.append(self.dpctl)

    def launch(
        self, program: SyclProgram, size: Shape, local_size: Shape | None, values: Values, after: abi.Events
    ) -> abi.Event:
        events, count = _listed(after) if after else (None, 0)
        sizes = _nd_range(
            size, local_size, program.max_work_group_size, self._cores, program.image.has_edge_groups
        )
        with program.lock:
            program.pack(values)
            event = capi.submit_nd_range(
                program.kernel, self._reference, program.arguments_address, program.types, program.count,
                *sizes, len(size), events, count,
            )  # fmt: skip
        return checked(event, "a launch")

    def prepare(
        self, program: SyclProgram, size: Shape, local_size: Shape | None, values: Values
    ) -> abi.Command:
        packed = program.packed(values)
        sizes = _nd_range(
            size, local_size, program.max_work_group_size, self._cores, program.image.has_edge_groups
        )
        submit = capi.prepared_call(
            "Queue_SubmitNDRange",
            SyclEvent,
            *(packed.kernel, self._reference, packed.arguments, packed.types, packed.count),
            *(*sizes, len(size), 0, 0),
        )

        def command(queue: abi.Queue, after: abi.Events) -> abi.Event:
            if after or queue is not self:
                return queue.launch(packed, size, local_size, values, after)
            return submit() or checked(None, "a launch")

        return command

    def copy(self, destination: int, source: int, nbytes: int, after: abi.Events) -> abi.Event:
        return checked(capi.memcpy(self._reference, destination, source, nbytes, *_listed(after)), "a copy")

    def marker(self, after: abi.Events) -> abi.Event:
        return checked(capi.barrier(self._reference, *_listed(after)), "a barrier")

    def _behind(self, after: abi.Events, command: Any, what: str, *args: int) -> abi.Event:
        """For the commands to which dpctl cannot attach dependencies."""
        if after:
            self.marker(after)
        return checked(command(self._reference, *args), what)

    def fill(self, address: int, pattern: bytes, count: int, after: abi.Events) -> abi.Event:
        width, total = len(pattern), count * len(pattern)
        # The CPU device copies much faster than it repeats a pattern, so fill the start and double it.
        done = _FILLED_START if self._fills_by_copying and width > 1 and total > 8 * _FILLED_START else total
        value = int.from_bytes(pattern, "little")
        event = self._behind(after, capi.fill[width], "a fill", address, value, done // width)
        while done < total:
            event = self.copy(address + done, address, min(done, total - done), ())
            done *= 2
        return event

    @functools.cached_property
    def _fills_by_copying(self) -> bool:
        """Not with profiling, where one event must time the whole fill."""
        queue = self.dpctl
        return bool(queue.sycl_device.is_cpu and queue.is_in_order and not queue.has_enable_profiling)

    def prefetch(self, address: int, nbytes: int, after: abi.Events) -> abi.Event:
        return self._behind(after, capi.prefetch, "a prefetch", address, nbytes)

    def advise(self, address: int, nbytes: int, advice: int, after: abi.Events) -> abi.Event:
        undoes = not advice and self.dpctl.sycl_device.backend.name == "level_zero"
        for code in _LEVEL_ZERO_DEFAULTS if undoes else [advice]:
            event, after = self._behind(after, capi.advise, "memory advice", address, nbytes, code), ()
        return event

    def native_handle(self) -> int:
        return native.handle(self.to_dpctl(), "queue")

    def to_dpctl(self) -> dpctl.SyclQueue:
        self._idle = None
        if self._spares is not None:
            self._spares.exported = True  # a queue gives away its context
        return self.dpctl


class CallingThreadQueue(SyclQueue):
    """Runs a kernel on the submitting thread.

    On the CPU device a waiting kernel would hold one of the few workers, and a wait on any other
    queue could pick it up and block.
    """

    def launch(
        self, program: SyclProgram, size: Shape, local_size: Shape | None, values: Values, after: abi.Events
    ) -> abi.Event:
        return super().launch(program.twin(), size, local_size, values, after)
