"""CUDA streams, events and graphs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.abi.signature import Values
from jitsycl.drivers.cuda.calls import Owner, checked, failure
from jitsycl.drivers.cuda.program import CudaProgram, pieces
from jitsycl.errors import DeviceError
from jitsycl.lang.dtypes import Shape

_NOT_READY = cu.CUresult.CUDA_ERROR_NOT_READY
_MEMSETS = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}


class CudaEvent(abi.Event):
    """A mark in a stream. Making one is slow, so they go back to the device's spares."""

    handle: cu.CUevent = None
    #: Where the command began, if it is timed.
    start: CudaEvent | None = None

    def __init__(self, device: Owner, stream: cu.CUstream, timed: bool = False) -> None:
        self._spares = spares = device.spare_events[timed]
        try:
            self.handle = spares.pop()
        except IndexError:
            self.handle = checked(cu.cuEventCreate(0 if timed else cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
        (status,) = cu.cuEventRecord(self.handle, stream)
        if status:
            raise failure(status)

    def __del__(self) -> None:
        if self.handle is not None:
            self._spares.append(self.handle)

    def done(self) -> bool:
        (status,) = cu.cuEventQuery(self.handle)
        if status and status != _NOT_READY:
            self.error = failure(status)
        return bool(status != _NOT_READY)

    def wait(self) -> None:
        checked(cu.cuEventSynchronize(self.handle))

    def duration(self) -> float:
        return float(checked(cu.cuEventElapsedTime((self.start or self).handle, self.handle))) * 1e-3

    def started_after(self, other: CudaEvent) -> float:
        starts = ((event.start or event).handle for event in (other, self))
        return float(checked(cu.cuEventElapsedTime(*starts))) * 1e-3


class CudaQueue(abi.Queue):
    def __init__(self, device: Owner, profiling: bool = False) -> None:
        self._device, self._profiling = device, profiling
        device.enter()
        self._stream = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def __del__(self) -> None:
        if hasattr(self, "_stream"):
            self._device.release_later(cu.cuStreamDestroy, self._stream)

    def _begin(self, after: abi.Events) -> CudaEvent | None:
        self._device.enter()
        for event in after:
            checked(cu.cuStreamWaitEvent(self._stream, event.handle, 0))  # type: ignore[attr-defined]
        return CudaEvent(self._device, self._stream, True) if self._profiling else None

    def _end(self, start: CudaEvent | None) -> abi.Event:
        event = CudaEvent(self._device, self._stream, self._profiling)
        if start is not None:
            event.start = start
        return event

    def _issue(self, after: abi.Events, call: Callable[..., tuple[cu.CUresult]], *args: object) -> abi.Event:
        start = self._begin(after)
        checked(call(*args, self._stream))
        return self._end(start)

    def launch(
        self, program: CudaProgram, size: Shape, local_size: Shape | None, values: Values, after: abi.Events
    ) -> abi.Event:
        start = self._begin(after)
        shared = program.image.local_bytes(values)
        with program.lock:
            for shape, geometry in pieces(size, local_size, program.interleaves):
                program.pack(values, geometry)
                (status,) = cu.cuLaunchKernel(
                    program.function, *shape, shared, self._stream, program.arguments, 0
                )
                if status:
                    raise failure(status)
        return self._end(start)

    def prepare(
        self, program: CudaProgram, size: Shape, local_size: Shape | None, values: Values
    ) -> abi.Command:
        (shape, geometry), *others = pieces(size, local_size, program.interleaves)
        if others:
            return super().prepare(program, size, local_size, values)
        packed, device, stream = program.packed(values, geometry), self._device, self._stream
        shared = program.image.local_bytes(values)
        launch = functools.partial(
            cu.cuLaunchKernel, program.function, *shape, shared, stream, packed.address, 0
        )

        def command(queue: abi.Queue, after: abi.Events, _alive: object = packed) -> abi.Event:
            if queue is not self or after or self._profiling:
                return queue.launch(program, size, local_size, values, after)
            device.enter()
            (status,) = launch()
            if status:
                raise failure(status)
            return CudaEvent(device, stream)

        return command

    def copy(self, destination: int, source: int, nbytes: int, after: abi.Events) -> abi.Event:
        return self._issue(after, cu.cuMemcpyAsync, destination, source, nbytes)

    def fill(self, address: int, pattern: bytes, count: int, after: abi.Events) -> abi.Event:
        return self._issue(after, _MEMSETS[len(pattern)], address, int.from_bytes(pattern, "little"), count)

    def marker(self, after: abi.Events) -> abi.Event:
        return self._end(self._begin(after))

    def prefetch(self, address: int, nbytes: int, after: abi.Events) -> abi.Event:
        return self._issue(after, cu.cuMemPrefetchAsync, address, nbytes, self._device.location, 0)

    def advise(self, address: int, nbytes: int, advice: int, after: abi.Events) -> abi.Event:
        self._device.enter()
        for code in [advice] if advice else (2, 4, 6):  # the CUmem_advise that unset each kind
            checked(cu.cuMemAdvise(address, nbytes, cu.CUmem_advise(code), self._device.location))
        return self.marker(after)

    def sequence(self, commands: Sequence[abi.Command]) -> abi.Command:
        one_by_one = super().sequence(commands)
        try:
            graph = _Capture(self._device).graph_of(commands)
        except DeviceError:  # CUDA cannot capture everything
            return one_by_one
        return lambda queue, after: (
            self._issue(after, cu.cuGraphLaunch, graph.handle) if queue is self else one_by_one(queue, after)
        )

    def native_handle(self) -> int:
        return int(self._stream)


class _Graph:
    def __init__(self, device: Owner, handle: cu.CUgraphExec) -> None:
        self._device, self.handle = device, handle

    def __del__(self) -> None:
        self._device.release_later(cu.cuGraphExecDestroy, self.handle)


class _Capture(CudaQueue):
    def _end(self, start: CudaEvent | None) -> abi.Event:
        return None  # type: ignore[return-value]  # nobody waits for a captured command

    def graph_of(self, commands: Sequence[abi.Command]) -> _Graph:
        checked(cu.cuStreamBeginCapture(self._stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        try:
            for command in commands:
                command(self, ())
        finally:
            recorded = checked(cu.cuStreamEndCapture(self._stream))
        try:
            return _Graph(self._device, checked(cu.cuGraphInstantiate(recorded, 0)))
        finally:
            cu.cuGraphDestroy(recorded)
