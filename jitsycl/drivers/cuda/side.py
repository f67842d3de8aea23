"""Runs a kernel that may wait on a pipe in a CUDA context of its own.

Loading a module waits until every kernel of its context has ended. In the primary context, a
waiting kernel would therefore deadlock the first launch of any other, ours or CuPy's. The price
is that the GPU shares its time among contexts, in slices of about a millisecond.

Kernels wait only beside another library, such as CuPy. Its stream must follow a kernel's end, and the end of
one that suspends has no event until its last launch. A stream that waited for the host to say so would
block the hardware queues and driver calls that those launches need.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable

from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.abi.signature import Values
from jitsycl.drivers.cuda.calls import Owner, checked
from jitsycl.drivers.cuda.program import CudaProgram
from jitsycl.drivers.cuda.queue import CudaQueue
from jitsycl.lang.dtypes import Shape

_lock = threading.Lock()


class SideContext:
    """Stands in for the device, to a queue and a program. It runs one kernel at a time, and is reused."""

    def __init__(self, device: Owner, handle: int) -> None:
        self.info, self.location = device.info, device.location
        self._handle = checked(cu.cuCtxCreate(None, 0, handle))
        self.spare_events: tuple[list[cu.CUevent], list[cu.CUevent]] = [], []
        self.queues = CudaQueue(self), CudaQueue(self, profiling=True)
        self.program: CudaProgram | None = None
        self.last: abi.Event | None = None

    def enter(self) -> None:
        cu.cuCtxSetCurrent(self._handle)

    def release_later(self, release: Callable[..., object], handle: object) -> None:
        """Its program is only dropped while it is idle, so later can be now."""
        if not sys.is_finalizing():
            release(handle)

    @property
    def busy(self) -> bool:
        return self.last is not None and not self.last.done()


class SideQueue(CudaQueue):
    def __init__(self, device: Owner, profiling: bool, sides: list[SideContext], handle: int) -> None:
        super().__init__(device, profiling)
        self._sides, self._handle = sides, handle

    def launch(
        self, program: CudaProgram, size: Shape, local_size: Shape | None, values: Values, after: abi.Events
    ) -> abi.Event:
        for event in after:
            event.wait()
        with _lock:
            side = next((side for side in self._sides if not side.busy), None)
            if side is None:
                self._sides.append(side := SideContext(self._device, self._handle))
            side.enter()
            if side.program is None or side.program.image is not program.image:
                side.program = CudaProgram(side, program.image)
            side.last = side.queues[self._profiling].launch(side.program, size, local_size, values, ())
            return side.last
