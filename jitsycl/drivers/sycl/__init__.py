"""The SYCL back end, on dpctl. Importing this package loads nothing heavy."""

from __future__ import annotations

import os
import site
import sys
from pathlib import Path

from jitsycl.abi.driver import Driver
from jitsycl.errors import DeviceError


def installed_file(relative: str) -> Path | None:
    """A file that Intel's wheels put beside `site-packages`, in the environment's prefix."""
    packages = [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    prefixes = [sys.prefix, *(p.parents[2] for p in packages if len(p.parents) > 2), site.USER_BASE]
    candidates = (Path(prefix, relative) for prefix in prefixes if prefix)
    return next((path for path in candidates if path.exists()), None)


def register_cpu_device() -> None:
    """Tell the OpenCL loader about the CPU runtime that pip installed.

    The loader reads this once, when anyone first lists devices, so it is set on import.
    OCL_ICD_FILENAMES adds to the system's drivers, where OCL_ICD_VENDORS would hide them.
    """
    library = installed_file("lib/libintelocl.so")
    listed = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(":") if name]
    if library and not any(name.endswith("/libintelocl.so") and os.path.exists(name) for name in listed):
        os.environ["OCL_ICD_FILENAMES"] = ":".join([*listed, str(library)])


def load() -> Driver:
    try:
        from jitsycl.drivers.sycl.driver import SyclDriver
    except ImportError as error:
        raise DeviceError(f"dpctl cannot be loaded ({error}). Run: pip install 'dpctl==0.22.*'") from error
    return SyclDriver()
