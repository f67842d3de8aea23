"""CUDA streams, events and graphs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.drivers.cuda.calls import checked, failure
from jitsycl.drivers.cuda.program import CudaProgram, pieces
from jitsycl.errors import DeviceError

_NOT_READY = cu.CUresult.CUDA_ERROR_NOT_READY
_MEMSETS = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}


class CudaEvent(abi.Event):
    """A mark in a stream. Making one is slow, so they go back to the device's spares."""

    handle: Any = None
    _start: CudaEvent | None = None

    def __init__(self, device: Any, stream: Any, timed: bool = False) -> None:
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
        return float(checked(cu.cuEventElapsedTime((self._start or self).handle, self.handle))) * 1e-3

    def started_after(self, other: CudaEvent) -> float:
        starts = ((event._start or event).handle for event in (other, self))
        return float(checked(cu.cuEventElapsedTime(*starts))) * 1e-3


class CudaQueue(abi.Queue):
    def __init__(self, device: Any, profiling: bool = False) -> None:
        self._device, self._profiling = device, profiling
        device.enter()
        self._stream = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))

    def __del__(self) -> None:
        if hasattr(self, "_stream"):
            self._device.release_later(cu.cuStreamDestroy, self._stream)

    def _begin(self, after: Sequence[CudaEvent]) -> CudaEvent | None:
        self._device.enter()
        for event in after:
            checked(cu.cuStreamWaitEvent(self._stream, event.handle, 0))
        return CudaEvent(self._device, self._stream, True) if self._profiling else None

    def _end(self, start: CudaEvent | None) -> Any:
        event = CudaEvent(self._device, self._stream, self._profiling)
        if start is not None:
            event._start = start
        return event

    def _issue(self, after: Sequence[CudaEvent], call: Any, *args: Any) -> abi.Event:
        start = self._begin(after)
        checked(call(*args, self._stream))
        return self._end(start)

    def launch(
        self,
        program: CudaProgram,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        words: Sequence[Any],
        after: Sequence[CudaEvent],
    ) -> abi.Event:
        start = self._begin(after)
        shared = program.image.local_bytes(words)
        with program.lock:
            for shape, geometry in pieces(global_size, local_size, program.interleaves):
                program.pack(words, geometry)
                (status,) = cu.cuLaunchKernel(
                    program.function, *shape, shared, self._stream, program.arguments, 0
                )
                if status:
                    raise failure(status)
        return self._end(start)

    def prepare(
        self,
        program: CudaProgram,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        words: Sequence[Any],
    ) -> abi.Command:
        (shape, geometry), *others = pieces(global_size, local_size, program.interleaves)
        if others:
            return super().prepare(program, global_size, local_size, words)
        packed, device, stream = program.packed(words, geometry), self._device, self._stream
        shared = program.image.local_bytes(words)
        launch = functools.partial(
            cu.cuLaunchKernel, program.function, *shape, shared, stream, packed.address, 0
        )

        def command(queue: CudaQueue, after: Sequence[CudaEvent], _alive: Any = packed) -> abi.Event:
            if queue is not self or after or self._profiling:
                return queue.launch(program, global_size, local_size, words, after)
            device.enter()
            (status,) = launch()
            if status:
                raise failure(status)
            return CudaEvent(device, stream)

        return command

    def copy(self, destination: int, source: int, nbytes: int, after: Sequence[CudaEvent]) -> abi.Event:
        return self._issue(after, cu.cuMemcpyAsync, destination, source, nbytes)

    def fill(self, address: int, pattern: bytes, count: int, after: Sequence[CudaEvent]) -> abi.Event:
        return self._issue(after, _MEMSETS[len(pattern)], address, int.from_bytes(pattern, "little"), count)

    def marker(self, after: Sequence[CudaEvent]) -> abi.Event:
        return self._end(self._begin(after))

    def prefetch(self, address: int, nbytes: int, after: Sequence[CudaEvent]) -> abi.Event:
        return self._issue(after, cu.cuMemPrefetchAsync, address, nbytes, self._device.location, 0)

    def advise(self, address: int, nbytes: int, advice: int, after: Sequence[CudaEvent]) -> abi.Event:
        self._device.enter()
        for code in [advice] if advice else (2, 4, 6):  # the CUmem_advise that unset each kind
            checked(cu.cuMemAdvise(address, nbytes, cu.CUmem_advise(code), self._device.location))
        return self.marker(after)

    def sequence(self, commands: Sequence[Any]) -> abi.Command:
        one_by_one = super().sequence(commands)
        try:
            graph = _Capture(self._device).graph_of(commands)
        except DeviceError:  # CUDA cannot capture everything
            return one_by_one
        return lambda queue, after: (
            queue._issue(after, cu.cuGraphLaunch, graph.handle) if queue is self else one_by_one(queue, after)
        )

    def native_handle(self) -> int:
        return int(self._stream)


class _Graph:
    def __init__(self, device: Any, handle: Any) -> None:
        self._device, self.handle = device, handle

    def __del__(self) -> None:
        self._device.release_later(cu.cuGraphExecDestroy, self.handle)


class _Capture(CudaQueue):
    def _end(self, start: CudaEvent | None) -> Any:
        return None

    def graph_of(self, commands: Sequence[Any]) -> _Graph:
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
