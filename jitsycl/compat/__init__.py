"""Runs programs that were written for numba-dpex, with only the import changed.

    import jitsycl.compat as dpex

    @dpex.kernel
    def double(a):
        a[dpex.get_global_id(0)] *= 2

    double[len(a), dpex.DEFAULT_LOCAL_SIZE](a)

It has both the kernel API of numba-dpex 0.23 and the one before it. Integers widen as they do under Numba.
"""

from jitsycl.compat import atomic, core, experimental, kernel_api, local, private
from jitsycl.compat.barriers import (
    CLK_GLOBAL_MEM_FENCE,
    CLK_LOCAL_MEM_FENCE,
    GLOBAL_MEM_FENCE,
    LOCAL_MEM_FENCE,
    barrier,
    mem_fence,
    sub_group_barrier,
)
from jitsycl.compat.calls import call_kernel, call_kernel_async
from jitsycl.compat.decorators import device_func, func, kernel
from jitsycl.compat.ids import (
    get_global_id,
    get_global_size,
    get_group_id,
    get_local_id,
    get_local_size,
    get_num_groups,
    get_work_dim,
)
from jitsycl.compat.offload import offload_to_sycl_device
from jitsycl.compat.ranges import DEFAULT_LOCAL_SIZE
from jitsycl.frontends.dpjit.function import dpjit
from jitsycl.lang.ranges import NdRange, Range, prange

#: The release whose API this is, for programs that print or compare it.
__version__ = "0.23.0+jitsycl"

#: These are Numba's objects. A program that uses none, and whose kernels are cached, never imports it.
_TYPE_NAMES = """
    DpnpNdArray ItemType LocalAccessorType NdItemType USMNdArray usm_ndarray none void
    b1 bool_ boolean double f4 f8 float32 float64 float_ i4 i8 int32 int64 u4 u8 uint32 uint64
""".split()
_NUMBA_EXTENSIONS = """
    DpctlSyclEvent DpctlSyclQueue IntEnumLiteral KernelDispatcherType NdRangeType RangeType config
""".split()

__all__ = [
    "CLK_GLOBAL_MEM_FENCE",
    "CLK_LOCAL_MEM_FENCE",
    "DEFAULT_LOCAL_SIZE",
    "GLOBAL_MEM_FENCE",
    "LOCAL_MEM_FENCE",
    "NdRange",
    "Range",
    "atomic",
    "barrier",
    "call_kernel",
    "call_kernel_async",
    "core",
    "device_func",
    "dpjit",
    "experimental",
    "func",
    "get_global_id",
    "get_global_size",
    "get_group_id",
    "get_local_id",
    "get_local_size",
    "get_num_groups",
    "get_work_dim",
    "kernel",
    "kernel_api",
    "local",
    "mem_fence",
    "offload_to_sycl_device",
    "prange",
    "private",
    "sub_group_barrier",
]
__all__ += _TYPE_NAMES


def __getattr__(name: str) -> object:
    if name != "types" and name not in _TYPE_NAMES:
        reason = ". It belongs to numba-dpex's own compiler, which jitsycl does not expose."
        raise AttributeError(
            f"module {__name__!r} has no attribute {name!r}" + reason * (name in _NUMBA_EXTENSIONS)
        )
    types = core.types
    globals().update({each: getattr(types, each) for each in _TYPE_NAMES}, types=types)
    return globals()[name]
