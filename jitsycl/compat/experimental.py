"""Where numba-dpex 0.22 had the kernel API that became the only one in 0.23."""

from jitsycl.compat.calls import call_kernel, call_kernel_async
from jitsycl.compat.decorators import device_func, kernel

__all__ = ["call_kernel", "call_kernel_async", "device_func", "kernel"]
