"""CUDA streams and graphs."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence

from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.abi.signature import Values
from jitsycl.drivers.cuda.calls import LAUNCH_CONFIG, LaunchCall, Owner, checked, failure, launch_function
from jitsycl.drivers.cuda.events import CudaEvent, SharedEvent
from jitsycl.drivers.cuda.program import CudaProgram, pieces
from jitsycl.errors import DeviceError
from jitsycl.lang.dtypes import Shape

_MEMSETS = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}


class CudaQueue(abi.Queue):
    """Its commands run in order, though not all on its own stream: see `issue_on`."""

    #: That of its latest commands, if they are brief launches.
    _shared: SharedEvent | None = None
    #: Stands for it on another library's stream. While that has its latest command, `_away` is the event.
    _guest: _Guest | None = None
    _away: CudaEvent | None = None

    def __init__(self, device: Owner, profiling: bool = False) -> None:
        self._device, self._profiling, self._launch = device, profiling, launch_function()
        #: Whether nobody times its commands, or puts others on its stream.
        self._is_private = not profiling
        device.enter()
        self._stream = checked(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self.handle = int(self._stream)
        weakref.finalize(self, device.release_later, cu.cuStreamDestroy, self._stream).atexit = False

    def _begin(self, after: abi.Events) -> CudaEvent | None:
        self._device.enter()
        if self._shared is not None:
            self._shared.close()
            self._shared = None
        if self._away is not None:
            self._away.hold_up(self._stream)
            self._away = None
        for event in after:
            event.hold_up(self._stream)  # type: ignore[attr-defined]
        return CudaEvent(self._device, self._stream, True) if self._profiling else None

    def issue_on(
        self, device: Owner, stream: int, command: abi.Command, after: abi.Events
    ) -> abi.Event | None:
        """Issue its next command on another library's stream, which orders it with their work for nothing.

        The queue stays there until it has a command of another kind, so a row of these needs no waits.
        None if it cannot go there.
        """
        if not self._is_private or device is not self._device:
            return None
        guest = self._guest
        # Any handle but the default stream's may have come to mean another stream.
        if guest is None or self._away is None or stream or guest.handle:
            if guest is None or guest.handle != stream:
                guest = self._guest = _Guest(device, stream)
            device.enter()
            (self._away or self._end(self._begin(()))).hold_up(stream)
        event = command(guest, after)
        self._away = event  # type: ignore[assignment]
        return event

    def _end(self, start: CudaEvent | None) -> CudaEvent:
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
        shared, shapes = program.image.local_bytes(values), pieces(size, local_size, program.interleaves)
        is_brief = self._is_private and not after and len(shapes) == 1 and program.is_brief(size)
        start = None if is_brief and self._shared is not None else self._begin(after)
        with program.lock:
            for shape, geometry in shapes:
                program.pack(values, geometry)
                call = (
                    LAUNCH_CONFIG.pack(*shape, shared, self.handle),
                    program.handle,
                    program.arguments,
                    None,
                )
                if self._launch(*call):
                    self._launch_again(call)
        return self._shared_event() if is_brief else self._end(start)

    def _launch_again(self, call: LaunchCall) -> None:
        """A quick launch does not make its context current, and is refused if another is."""
        self._device.enter()
        if status := self._launch(*call):
            raise failure(cu.CUresult(status))

    def _shared_event(self) -> SharedEvent:
        """For a brief launch that has just been made."""
        shared = self._shared
        if shared is None or not shared.is_open:
            if shared is not None:
                shared.close()  # another thread may be in the middle of that
            shared = self._shared = SharedEvent(self._device, self._stream)
        return shared

    def prepare(
        self, program: CudaProgram, size: Shape, local_size: Shape | None, values: Values
    ) -> abi.Command:
        (shape, geometry), *others = pieces(size, local_size, program.interleaves)
        if others or self._profiling:
            return super().prepare(program, size, local_size, values)
        packed, is_brief, launch = program.packed(values, geometry), program.is_brief(size), self._launch
        shape = *shape, program.image.local_bytes(values)

        @functools.lru_cache(maxsize=4)
        def call_on(stream: int) -> LaunchCall:
            return LAUNCH_CONFIG.pack(*shape, stream), program.handle, packed.address, None

        at_home = call_on(self.handle)

        def command(queue: abi.Queue, after: abi.Events) -> abi.Event:
            if queue is self and not after:
                if (shared := self._shared) is None or not is_brief:
                    if shared is not None or self._away is not None:
                        self._begin(())
                    if not (is_brief and self._is_private):
                        return self.launch_alone(at_home)
                if launch(*at_home):
                    self._launch_again(at_home)
                return shared if shared is not None and shared.is_open else self._shared_event()
            if queue is self._guest and not after:
                return queue.launch_alone(call_on(queue.handle))
            return queue.launch(program, size, local_size, values, after)

        return command

    def launch_alone(self, call: LaunchCall) -> CudaEvent:
        """With an event of its own."""
        if self._launch(*call):
            self._launch_again(call)
        return CudaEvent(self._device, self._stream)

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
        self._is_private = False
        self._begin(())
        return self.handle


class _Guest(CudaQueue):
    def __init__(self, device: Owner, handle: int) -> None:
        self._device, self._profiling, self._is_private = device, False, False
        self._launch = launch_function()
        self.handle, self._stream = handle, cu.CUstream(handle)


class _Graph:
    def __init__(self, device: Owner, handle: cu.CUgraphExec) -> None:
        self.handle = handle
        weakref.finalize(self, device.release_later, cu.cuGraphExecDestroy, handle).atexit = False


class _Capture(CudaQueue):
    def __init__(self, device: Owner) -> None:
        super().__init__(device)
        self._is_private = False

    def _end(self, start: CudaEvent | None) -> CudaEvent:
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
