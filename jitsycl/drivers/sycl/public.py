"""What dpctl's public interface can do in place of `opencl` and `level_zero`, on an untested libsycl."""

import functools
import re
import warnings
from pathlib import Path

import dpctl

from jitsycl.drivers.sycl import capi
from jitsycl.drivers.sycl.environment import (
    TESTED,
    adopt_cpu_settings,
    cpu_settings,
    has_cpu_settings,
    mapped_files,
    unknown_options,
)
from jitsycl.errors import CompileError, UnsupportedError


def describe(device: dpctl.SyclDevice) -> dict[str, object]:
    return {"languages": ("spirv",)}


@functools.cache
def _has_our_settings(library: str) -> bool:
    """Decided once, since the runtime ignores later changes to the environment."""
    adopt_cpu_settings(Path(library))
    return has_cpu_settings()


def intel_cpu_runtime(device: dpctl.SyclDevice) -> str | None:
    """The path of that library, if this is its device. It gets our settings, unless it has started."""
    found = re.search(r"/.*/libintelocl\.so.*", mapped_files())
    if not (found and device.is_cpu and device.sycl_platform.name == "Intel(R) OpenCL"):
        return None
    _has_our_settings(found[0])
    return found[0]


def require_cpu_settings(library: str) -> None:
    """Without them, Intel's CPU runtime gives some kernels wrong results."""
    if not _has_our_settings(library):
        raise UnsupportedError(
            "with an untested SYCL runtime, kernels for the CPU are built in this process, which has lacked "
            "their settings since another library used the CPU. Call js.devices() first, or start with "
            f"CL_CONFIG_LLVM_OPTIONS='{cpu_settings()['CL_CONFIG_LLVM_OPTIONS']}'"
        )
    if unknown_options:
        warnings.warn(
            f"This release of Intel's CPU runtime lacks {' '.join(sorted(unknown_options))}, "
            "with which jitsycl avoids wrong results. Check yours, or run: pip install "
            f"intel-sycl-rt=={TESTED[-1]} intel-opencl-rt=={TESTED[-1]}",
            RuntimeWarning,
            stacklevel=1,
        )


class DpctlProgram:
    """It gives no log and no binary, and dpctl never destroys the module."""

    def __init__(self, context: dpctl.SyclContext, device: dpctl.SyclDevice) -> None:
        self._queue = dpctl.get_device_cached_queue((context, device))

    def build(self, code: bytes, is_binary: bool, options: str) -> None:
        from dpctl import program

        try:
            self._program = program.create_program_from_spirv(self._queue, code, options)
        except program.SyclProgramCompilationError:
            raise CompileError("dpctl gives no log. Set DPCTL_VERBOSITY=error to see its reason.") from None

    def kernel(self, name: bytes) -> tuple[int, int]:
        """A new dpctl kernel and the size of its largest work-group."""
        if not self._program.has_sycl_kernel(name.decode()):
            raise CompileError("the driver has left the kernel out of its module")
        kernel = self._program.get_sycl_kernel(name.decode())
        return capi.copy_kernel(kernel.addressof_ref()), kernel.work_group_size

    def binary(self) -> None:
        return None
