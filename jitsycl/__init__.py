"""Kernels as decorated Python functions, compiled to SPIR-V and run on SYCL devices."""

from numpy import bool_, float32, float64, int32, int64, uint32, uint64

from jitsycl import algorithms, kernel_api, notebook, random
from jitsycl.abi.driver import DeviceInfo, Platform
from jitsycl.abi.image import KernelImage
from jitsycl.errors import (
    CompileError,
    DeviceError,
    Error,
    HostTaskError,
    InvalidIndexError,
    InvalidStateError,
    InvalidTypeError,
    InvalidValueError,
    KernelError,
    LaunchError,
    OutOfMemoryError,
    PipeClosed,
    PipeTimeout,
    UnsupportedError,
    WaitTimeout,
)
from jitsycl.kernel_api import (
    AddressSpace,
    AtomicRef,
    Group,
    Item,
    LocalAccessor,
    MemoryOrder,
    MemoryScope,
    NdItem,
    NdRange,
    PrivateArray,
    Range,
    atomic_fence,
    call_kernel,
    group_barrier,
)
from jitsycl.kernels import updates as _updates
from jitsycl.kernels.autotune import autotune
from jitsycl.kernels.call import call_kernel_async
from jitsycl.kernels.kernel import Kernel, device_func, kernel
from jitsycl.lang.groups import (
    all_of_group,
    any_of_group,
    exclusive_scan_over_group,
    group_broadcast,
    inclusive_scan_over_group,
    none_of_group,
    permute_group_by_xor,
    reduce_over_group,
    select_from_group,
    shift_group_left,
    shift_group_right,
)
from jitsycl.lang.items import SubGroup
from jitsycl.lang.memory import Const
from jitsycl.notebook import load_ipython_extension
from jitsycl.runtime.allocation import (
    arange,
    asarray,
    empty,
    free,
    free_async,
    from_dlpack,
    full,
    malloc,
    malloc_host,
    malloc_pitched,
    malloc_shared,
    ones,
    pointer_attributes,
    zeros,
)
from jitsycl.runtime.array import Array
from jitsycl.runtime.context import Context
from jitsycl.runtime.device import Device
from jitsycl.runtime.device_global import DeviceGlobal
from jitsycl.runtime.event import Event
from jitsycl.runtime.graph import Graph
from jitsycl.runtime.pipe import Pipe
from jitsycl.runtime.pool import Pool
from jitsycl.runtime.profiling import Profile, profile
from jitsycl.runtime.program_cache import cache_info
from jitsycl.runtime.queue import Queue
from jitsycl.runtime.registry import (
    cards,
    cpu_device,
    current_device,
    current_queue,
    device_count,
    devices,
    filter_devices,
    select_device,
    wait,
)
from jitsycl.runtime.transfer import (
    advise,
    fill,
    fill_async,
    memcpy,
    memcpy_async,
    memset,
    memset_async,
    prefetch,
)

__version__ = "0.1.0"

_updates.attach()
notebook.attach_displays()

__all__ = [
    "AddressSpace",
    "Array",
    "AtomicRef",
    "CompileError",
    "Const",
    "Context",
    "Device",
    "DeviceError",
    "DeviceGlobal",
    "DeviceInfo",
    "Error",
    "Event",
    "Graph",
    "Group",
    "HostTaskError",
    "InvalidIndexError",
    "InvalidStateError",
    "InvalidTypeError",
    "InvalidValueError",
    "Item",
    "Kernel",
    "KernelError",
    "KernelImage",
    "LaunchError",
    "LocalAccessor",
    "MemoryOrder",
    "MemoryScope",
    "NdItem",
    "NdRange",
    "OutOfMemoryError",
    "Pipe",
    "PipeClosed",
    "PipeTimeout",
    "Platform",
    "Pool",
    "PrivateArray",
    "Profile",
    "Queue",
    "Range",
    "SubGroup",
    "UnsupportedError",
    "WaitTimeout",
    "advise",
    "algorithms",
    "all_of_group",
    "any_of_group",
    "arange",
    "asarray",
    "atomic_fence",
    "autotune",
    "bool_",
    "cache_info",
    "call_kernel",
    "call_kernel_async",
    "cards",
    "cpu_device",
    "current_device",
    "current_queue",
    "device_count",
    "device_func",
    "devices",
    "empty",
    "exclusive_scan_over_group",
    "fill",
    "fill_async",
    "filter_devices",
    "float32",
    "float64",
    "free",
    "free_async",
    "from_dlpack",
    "full",
    "group_barrier",
    "group_broadcast",
    "inclusive_scan_over_group",
    "int32",
    "int64",
    "kernel",
    "kernel_api",
    "load_ipython_extension",
    "malloc",
    "malloc_host",
    "malloc_pitched",
    "malloc_shared",
    "memcpy",
    "memcpy_async",
    "memset",
    "memset_async",
    "none_of_group",
    "ones",
    "permute_group_by_xor",
    "pointer_attributes",
    "prefetch",
    "profile",
    "random",
    "reduce_over_group",
    "select_device",
    "select_from_group",
    "shift_group_left",
    "shift_group_right",
    "uint32",
    "uint64",
    "wait",
    "zeros",
]
