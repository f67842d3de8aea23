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
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.drivers.cuda.calls import checked
from jitsycl.drivers.cuda.program import CudaProgram
from jitsycl.drivers.cuda.queue import CudaEvent, CudaQueue

_lock = threading.Lock()


class SideContext:
    """Stands in for the device, to a queue and a program. It runs one kernel at a time, and is reused."""

    def __init__(self, device: Any) -> None:
        self.info = device.info
        self._handle = checked(cu.cuCtxCreate(None, 0, device.native_handle()))
        self.spare_events: tuple[list[Any], list[Any]] = [], []
        self.queues = CudaQueue(self), CudaQueue(self, profiling=True)
        self.program: CudaProgram | None = None
        self.last: abi.Event | None = None

    def enter(self) -> None:
        cu.cuCtxSetCurrent(self._handle)

    def release_later(self, release: Any, handle: Any) -> None:
        """Its program is only dropped while it is idle, so later can be now."""
        if not sys.is_finalizing():
            release(handle)

    @property
    def busy(self) -> bool:
        return self.last is not None and not self.last.done()


class SideQueue(CudaQueue):
    def launch(
        self,
        program: CudaProgram,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        words: Sequence[Any],
        after: Sequence[CudaEvent],
    ) -> abi.Event:
        for event in after:
            event.wait()
        with _lock:
            sides = self._device.sides
            side = next((side for side in sides if not side.busy), None)
            if side is None:
                sides.append(side := SideContext(self._device))
            side.enter()
            if side.program is None or side.program.image is not program.image:
                side.program = CudaProgram(side, program.image)
            side.last = side.queues[self._profiling].launch(side.program, global_size, local_size, words, ())
            return side.last
