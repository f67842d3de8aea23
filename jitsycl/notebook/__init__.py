"""Displays and magics for Jupyter. Their code is loaded when a notebook first asks for it."""

from __future__ import annotations

from typing import Any

from jitsycl.errors import CompileError, KernelError, LaunchError
from jitsycl.kernels.autotune import TunedKernel
from jitsycl.kernels.kernel import Kernel
from jitsycl.runtime.array import Array
from jitsycl.runtime.context import Context
from jitsycl.runtime.device import Device
from jitsycl.runtime.device_global import DeviceGlobal
from jitsycl.runtime.pipe import Pipe
from jitsycl.runtime.profiling import Profile
from jitsycl.runtime.program_cache import CacheInfo
from jitsycl.runtime.registry import DeviceList

_SHOWN = Array, CacheInfo, Context, Device, DeviceGlobal, DeviceList, Kernel, Pipe, Profile, TunedKernel


def _repr_html_(thing: Any) -> str:
    from jitsycl.notebook import displays

    return displays.html(thing)


def _render_traceback_(error: BaseException) -> list[str]:
    from jitsycl.notebook import tracebacks

    return tracebacks.render(error)


def attach_displays() -> None:
    """From here, so that the runtime need not know of notebooks."""
    for kind in _SHOWN:
        kind._repr_html_ = _repr_html_  # type: ignore[union-attr]
    for mistake in (CompileError, KernelError, LaunchError):
        mistake._render_traceback_ = _render_traceback_  # type: ignore[union-attr]


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext jitsycl`."""
    from jitsycl.notebook.magics import KernelMagics

    shell.register_magics(KernelMagics)
