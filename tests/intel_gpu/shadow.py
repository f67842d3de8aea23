"""Gives the rig's GPU results, by repeating on the CPU each command that its driver has accepted.

It wraps dpctl's C interface, so it sees what SYCL sees: the same SPIR-V, arguments and work-group
shape. A command is over when its submission returns. That order satisfies every dependency, as a
command can only wait for earlier ones. It also means that nothing overlaps.
"""

import copy
import ctypes
import functools
import os
import threading
import time

import dpctl
import numpy as np

from jitsycl.drivers.sycl import capi
from jitsycl.drivers.sycl.device import SyclDevice
from jitsycl.drivers.sycl.program import SyclProgram

P = ctypes.c_void_p
_device_of = capi._function("Queue_GetDevice", P, P)
_is_gpu = capi._function("Device_IsGPU", ctypes.c_bool, P)
_delete_device = capi._function("Device_Delete", None, P)
_backend_of = capi._function("Event_GetBackend", ctypes.c_int, P)
_profiles = capi._function("Queue_HasEnableProfiling", ctypes.c_bool, P)
_LEVEL_ZERO = 1 << 17
#: From Xe2 on, SYCL reads the state of an event from memory that only the GPU would write.
_BLIND = os.environ["RIG_FAMILY"] in ("lnl", "bmg", "ptl")

_submit = capi.submit_nd_range
_images = {}  # by kernel reference
_programs = {}  # the CPU's, by image
_times = {}  # by event reference; the driver's own are all zero
_lock = threading.RLock()


def _address(reference):
    return getattr(reference, "value", reference)


def _on_gpu(queue):
    device = _device_of(queue)
    try:
        return _is_gpu(device)
    finally:
        _delete_device(device)


@functools.cache
def _cpu():
    return dpctl.SyclQueue(dpctl.SyclDevice("opencl:cpu"), property="in_order")


def _cpu_program(kernel):
    image = _images[_address(kernel)]
    with _lock:
        if image.digest not in _programs:
            device = SyclDevice(None, _cpu().sycl_device)
            _programs[image.digest] = SyclProgram(_cpu().sycl_context, device, copy.copy(image), None)
        return _programs[image.digest]


def _launch(kernel, queue, *arguments_and_sizes):
    program = _cpu_program(kernel)

    def repeat():
        with _lock:
            event = _submit(program.kernel, _cpu().addressof_ref(), *arguments_and_sizes[:-2], None, 0)
        assert event, f"the CPU refused to repeat a launch of {program.image.name}"
        capi.wait(event)
        capi.delete_event(event)

    return repeat


def _copy(queue, destination, source, nbytes, *dependencies):
    return functools.partial(ctypes.memmove, destination, source, nbytes)


def _fill(width, queue, address, value, count):
    memory = (ctypes.c_char * (width * count)).from_address(address)
    return functools.partial(np.frombuffer(memory, f"u{width}").fill, value)


def _nothing(*args):
    return lambda: None


def _settle(event, queue, effect, args):
    """`effect` makes the repeat of a command. Only the repeat is timed, and not a build for it."""
    _times.pop(_address(event), None)
    if event and _on_gpu(queue):
        # The driver ends a command only when it is waited for, and may then copy from a staging buffer.
        capi.wait(event)
        repeat, start = effect(*args), time.monotonic_ns()
        repeat()
        if _profiles(queue):
            _times[_address(event)] = start, time.monotonic_ns()
    return event


def _without_timed_dependencies(submit):
    """SYCL asks for the state of each, and the driver then waits five seconds for its timestamps."""

    def submit_untimed(*args):
        *args, events, count = args
        untimed = [event for event in (events[:count] if count else ()) if event not in _times]
        return submit(*args, (P * len(untimed))(*untimed) if untimed else None, len(untimed))

    return submit_untimed


def _shadowed(submit, effect, queue_at=0):
    return lambda *args: _settle(submit(*args), args[queue_at], effect, args)


def _shadowed_preparation(prepare):
    def prepared_call(name, result, *args):
        assert name == "Queue_SubmitNDRange", f"the shadow cannot repeat {name}"
        submit = prepare(name, result, *args)
        return lambda: _settle(submit(), args[1], _launch, args)

    return prepared_call


def _timed(query, which):
    return lambda event: _times[_address(event)][which] if _address(event) in _times else query(event)


def _waiting(status):
    def status_after_waiting(event):
        if _backend_of(event) != _LEVEL_ZERO:
            return status(event)
        capi.wait(event)
        return capi.COMPLETE

    return status_after_waiting


def _note_kernel(program, name, value):
    if name == "kernel":
        _images[_address(value)] = program.image
    object.__setattr__(program, name, value)


def install():
    SyclProgram.__setattr__ = _note_kernel
    capi.submit_nd_range = _shadowed(_submit, _launch, queue_at=1)
    capi.prepared_call = _shadowed_preparation(capi.prepared_call)
    capi.memcpy = _shadowed(capi.memcpy, _copy)
    capi.fill = {n: _shadowed(fill, functools.partial(_fill, n)) for n, fill in capi.fill.items()}
    for name in ("barrier", "prefetch", "advise"):
        setattr(capi, name, _shadowed(getattr(capi, name), _nothing))
    capi.event_start, capi.event_end = _timed(capi.event_start, 0), _timed(capi.event_end, 1)
    if _BLIND:
        capi.event_status = _waiting(capi.event_status)
        for name in ("submit_nd_range", "memcpy", "barrier"):
            setattr(capi, name, _without_timed_dependencies(getattr(capi, name)))
