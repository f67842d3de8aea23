"""Write a kernel as a Python function, and run it on an Intel GPU, an NVIDIA GPU or the CPU.

    import jitsycl as js

    @js.kernel
    def double(item, a):
        a[item.get_id(0)] *= 2

    a = js.arange(4)
    double[4](a)  # runs it for the indices 0 to 3

Start with `help(js.kernel)`, `help(js.Array)` and `help(js.algorithms)`.
"""

import typing as _typing

from numpy import bool_, float32, float64, int32, int64, uint32, uint64

from jitsycl import algorithms, kernel_api, notebook, random
from jitsycl import old_names as _old_names
from jitsycl import released as _released
from jitsycl.abi.driver import DeviceInfo, Platform
from jitsycl.abi.image import KernelImage
from jitsycl.arrays.array import Array
from jitsycl.arrays.creation import (
    arange,
    asarray,
    empty,
    from_dlpack,
    full,
    linspace,
    malloc,
    malloc_host,
    malloc_pitched,
    malloc_shared,
    ones,
    zeros,
)
from jitsycl.arrays.like import empty_like, full_like, ones_like, zeros_like
from jitsycl.arrays.pointers import free, free_async, pointer_attributes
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
from jitsycl.frontends.dpjit.function import dpjit
from jitsycl.frontends.guvectorize import guvectorize
from jitsycl.frontends.vectorize import vectorize
from jitsycl.kernel_api import *  # noqa: F403
from jitsycl.kernels.autotune import autotune
from jitsycl.kernels.call import call_kernel_async
from jitsycl.kernels.kernel import Kernel, device_func, kernel
from jitsycl.lang.groups import (
    all_of_group,
    any_of_group,
    exclusive_scan_over_group,
    group_ballot,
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
from jitsycl.lang.ranges import prange
from jitsycl.notebook import load_ipython_extension
from jitsycl.runtime.cache.images import cache_info
from jitsycl.runtime.device_global import DeviceGlobal
from jitsycl.runtime.devices.context import Context
from jitsycl.runtime.devices.device import Device, current_device
from jitsycl.runtime.devices.queue import Queue, current_queue
from jitsycl.runtime.devices.selection import (
    cards,
    cpu_device,
    device_count,
    devices,
    filter_devices,
    select_device,
    wait,
)
from jitsycl.runtime.graph import Graph
from jitsycl.runtime.memory.pool import Pool
from jitsycl.runtime.pipe import Pipe
from jitsycl.runtime.profiling import Profile, profile
from jitsycl.runtime.scheduling.event import Event
from jitsycl.runtime.transfers.copies import memcpy, memcpy_async
from jitsycl.runtime.transfers.fills import fill, fill_async, memset, memset_async
from jitsycl.runtime.transfers.hints import advise, prefetch

__version__ = "0.1.0"

_released.register()
notebook.attach_displays()
if not _typing.TYPE_CHECKING:  # or a type checker would accept any name
    __getattr__ = _old_names.refuse

__all__ = [
    "Array",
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
    "HostTaskError",
    "InvalidIndexError",
    "InvalidStateError",
    "InvalidTypeError",
    "InvalidValueError",
    "Kernel",
    "KernelError",
    "KernelImage",
    "LaunchError",
    "OutOfMemoryError",
    "Pipe",
    "PipeClosed",
    "PipeTimeout",
    "Platform",
    "Pool",
    "Profile",
    "Queue",
    "SubGroup",
    "UnsupportedError",
    "WaitTimeout",
    "advise",
    "algorithms",
    "all_of_group",
    "any_of_group",
    "arange",
    "asarray",
    "autotune",
    "bool_",
    "cache_info",
    "call_kernel_async",
    "cards",
    "cpu_device",
    "current_device",
    "current_queue",
    "device_count",
    "device_func",
    "devices",
    "dpjit",
    "empty",
    "empty_like",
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
    "full_like",
    "group_ballot",
    "group_broadcast",
    "guvectorize",
    "inclusive_scan_over_group",
    "int32",
    "int64",
    "kernel",
    "kernel_api",
    "linspace",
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
    "ones_like",
    "permute_group_by_xor",
    "pointer_attributes",
    "prange",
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
    "vectorize",
    "wait",
    "zeros",
    "zeros_like",
]
__all__ += kernel_api.__all__
