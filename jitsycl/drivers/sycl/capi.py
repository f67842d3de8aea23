"""dpctl's C interface. Unlike its Python one, it takes plain addresses and releases the GIL."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from types import ModuleType
from typing import Any

import dpctl
from dpctl import _sycl_event

from jitsycl.abi import driver as abi

PATH = str(Path(dpctl.__file__).with_name("libDPCTLSyclInterface.so"))
_releasing, _holding = ctypes.CDLL(PATH), ctypes.PyDLL(PATH)
P, N = c_void_p, c_size_t


def declare(library: Any, name: str, result: Any, *args: Any) -> Any:
    function = library[name]
    function.restype, function.argtypes = result, args
    return function


@functools.cache
def optional(library: str, name: str, result: Any, *args: Any) -> Any:
    """A function of another library, or None if either is missing."""
    try:
        return declare(ctypes.CDLL(library), name, result, *args)
    except (OSError, AttributeError):
        return None


@functools.cache
def _function(name: str, result: Any, *args: Any) -> Any:
    return declare(_releasing, f"DPCTL{name}", result, *args)


def prepared_call(name: str, result: Any, *args: Any) -> Callable[[], Any]:
    """A call whose integers and ctypes arrays are converted once, and kept alive."""
    function = _releasing[f"DPCTL{name}"]
    function.restype = result
    converted = [P.from_param(arg) if isinstance(arg, int) else ctypes.byref(arg) for arg in args]
    return functools.partial(function, *converted)


submit_nd_range = _function("Queue_SubmitNDRange", P, P, P, P, P, N, P, P, N, P, N)
memcpy = _function("Queue_MemcpyWithEvents", P, P, P, P, N, P, N)
barrier = _function("Queue_SubmitBarrierForEvents", P, P, P, N)
prefetch = _function("Queue_Prefetch", P, P, P, N)
advise = _function("Queue_MemAdvise", P, P, P, N, c_int)
fill = {n: _function(f"Queue_Fill{8 * n}", P, P, P, c_uint64, N) for n in (1, 2, 4, 8)}

wait = _function("Event_Wait", None, P)
# These two return at once, and handing the GIL over would cost more than they do.
event_status = declare(_holding, "DPCTLEvent_GetCommandExecutionStatus", c_int, P)
delete_event = declare(_holding, "DPCTLEvent_Delete", None, P)
copy_event = _function("Event_Copy", P, P)
event_start = _function("Event_GetProfilingInfoStart", c_uint64, P)
event_end = _function("Event_GetProfilingInfoEnd", c_uint64, P)
COMPLETE = 3

allocate = {kind: _function(f"aligned_alloc_{kind}", P, N, N, P) for kind in ("device", "shared", "host")}
free = _function("free_with_context", None, P, P)
_pointer_type = _function("USM_GetPointerType", c_int, P, P)
pointer_device = _function("USM_GetPointerDevice", P, P, P)

delete_bundle = _function("KernelBundle_Delete", None, P)
delete_kernel = _function("Kernel_Delete", None, P)
device_platform = _function("Device_GetPlatform", P, P)
delete_platform = _function("Platform_Delete", None, P)
copy_kernel = _function("Kernel_Copy", P, P)
copy_queue = _function("Queue_Copy", P, P)

_device_vector = _function("DeviceVector_CreateFromArray", P, N, P)
_delete_device_vector = _function("DeviceVector_Delete", None, P)
_create_context = _function("Context_CreateFromDevices", P, P, P, c_int)

#: DPCTLKernelArgType, by `Parameter.code`.
ARGUMENT_TYPES = {code: number for number, code in enumerate("bBhHiIqQfdPL")}


@functools.cache
def _wrapper(module: ModuleType, name: str) -> Any:
    """One of the functions that dpctl exports to make its Python objects from references."""
    capsule = module.__pyx_capi__[name]
    label = declare(ctypes.pythonapi, "PyCapsule_GetName", c_char_p, ctypes.py_object)(capsule)
    address = declare(ctypes.pythonapi, "PyCapsule_GetPointer", P, ctypes.py_object, c_char_p)(capsule, label)
    return ctypes.PYFUNCTYPE(ctypes.py_object, P)(address)


as_method = declare(ctypes.pythonapi, "PyInstanceMethod_New", ctypes.py_object, ctypes.py_object)
wrap_event = _wrapper(_sycl_event, "SyclEvent_Make")


def pointer_kind(address: int, context: int) -> str | None:
    """None if it is not memory of that context."""
    kind: int = _pointer_type(address, context)
    return (None, "device", "shared", "host")[kind]


class Owned:
    """A dpctl reference that is deleted with this object."""

    def __init__(self, reference: int, delete: Any) -> None:
        self.reference, self._delete = reference, delete

    def addressof_ref(self) -> int:
        """As dpctl's own objects have it."""
        return self.reference

    def __del__(self) -> None:
        self._delete(self.reference)


def take(kind: str, reference: int) -> abi.DpctlObject:
    """dpctl's object for a "Context", "Device" or "Queue" reference, which this consumes."""
    made = _wrapper(getattr(dpctl, f"_sycl_{kind.lower()}"), f"Sycl{kind}_Make")(reference)
    _function(f"{kind}_Delete", None, P)(reference)
    return made


def new_context(devices: list[dpctl.SyclDevice]) -> dpctl.SyclContext | None:
    """A context of its own. `dpctl.SyclContext` may hand out a cached one."""
    vector = _device_vector(len(devices), (P * len(devices))(*(d.addressof_ref() for d in devices)))
    reference = _create_context(vector, None, 0)
    _delete_device_vector(vector)
    return take("Context", reference) if reference else None
