"""CUDA's events."""

from __future__ import annotations

import threading

from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.drivers.cuda.calls import Owner, checked, failure
from jitsycl.errors import DeviceError

_NOT_READY = cu.CUresult.CUDA_ERROR_NOT_READY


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
            device.enter()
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

    def hold_up(self, stream: cu.CUstream) -> None:
        """Make its later work follow this."""
        checked(cu.cuStreamWaitEvent(stream, self.handle, 0))

    def duration(self) -> float:
        return float(checked(cu.cuEventElapsedTime((self.start or self).handle, self.handle))) * 1e-3

    def started_after(self, other: CudaEvent) -> float:
        starts = ((event.start or event).handle for event in (other, self))
        return float(checked(cu.cuEventElapsedTime(*starts))) * 1e-3


class SharedEvent(CudaEvent):
    """One for a row of brief launches, as an event of its own would add a quarter to each.

    It is recorded once somebody asks for it, or before any other command, which might take long.
    Until then each launch that joins it puts off the end of the earlier ones, by microseconds.
    """

    def __init__(self, device: Owner, stream: cu.CUstream) -> None:
        self._device, self._stream, self._lock = device, stream, threading.RLock()
        #: Whether a launch that has been made is sure to come before it.
        self.is_open = True
        self._is_over = False

    def close(self) -> None:
        with self._lock:
            self.is_open = False
            if self.handle is not None or self._is_over:
                return
            try:
                self._device.enter()
                super().__init__(self._device, self._stream)
            except DeviceError as error:  # a kernel has faulted
                self.error, self._is_over = error, True

    def done(self) -> bool:
        if self.is_open:
            with self._lock:
                # An event recorded now would be pending for a moment, however long ago the work ended.
                was_open, self.is_open = self.is_open, False
                self._is_over |= was_open and not cu.cuStreamQuery(self._stream)[0]
        self.close()
        return self._is_over or super().done()

    def wait(self) -> None:
        if not self.done():
            super().wait()
        elif self.error is not None:
            raise self.error

    def hold_up(self, stream: cu.CUstream) -> None:
        self.close()
        if not self._is_over:
            super().hold_up(stream)
