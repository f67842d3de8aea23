"""Displays and magics for Jupyter. Their code is loaded when a notebook first asks for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jitsycl.arrays.array import Array
from jitsycl.errors import CompileError, KernelError, LaunchError
from jitsycl.frontends.dpjit.explanation import Explanation
from jitsycl.kernels.autotune import TunedKernel
from jitsycl.kernels.kernel import Kernel
from jitsycl.runtime.cache.images import CacheInfo
from jitsycl.runtime.device_global import DeviceGlobal
from jitsycl.runtime.devices.context import Context
from jitsycl.runtime.devices.device import Device
from jitsycl.runtime.devices.selection import DeviceList
from jitsycl.runtime.pipe import Pipe
from jitsycl.runtime.profiling import Profile

if TYPE_CHECKING:
    from IPython import InteractiveShell

_SHOWN = (
    Array,
    CacheInfo,
    Context,
    Device,
    DeviceGlobal,
    DeviceList,
    Explanation,
    Kernel,
    Pipe,
    Profile,
    TunedKernel,
)


def _repr_html_(thing: object) -> str:
    from jitsycl.notebook import displays

    return displays.html(thing)


def _render_traceback_(error: BaseException) -> list[str]:
    from jitsycl.notebook import tracebacks

    return tracebacks.render(error)


def attach_displays() -> None:
    """From here, so that the runtime need not know of notebooks."""
    for kind in _SHOWN:
        setattr(kind, _repr_html_.__name__, _repr_html_)
    for mistake in (CompileError, KernelError, LaunchError):
        setattr(mistake, _render_traceback_.__name__, _render_traceback_)


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Add the magics `%kernel_time`, `%%kernel_profile` and `%kernel_check`. `%load_ext jitsycl` calls this.

    Args:
        shell: IPython's.
    """
    from jitsycl.notebook.magics import KernelMagics

    shell.register_magics(KernelMagics)
