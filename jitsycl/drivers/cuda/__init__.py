"""The CUDA back end, on NVIDIA's cuda-bindings. Without a GPU, nothing of it is loaded."""

from __future__ import annotations

import functools
import os

from jitsycl.abi.driver import Driver


@functools.cache
def load() -> Driver | None:
    """None where there is no NVIDIA driver, or the `cuda` extra is not installed."""
    if not any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg"))):
        return None
    try:
        from jitsycl.drivers.cuda.driver import CudaDriver
    except ImportError:
        return None
    return CudaDriver()
