"""Intel's runtime as pip installs it: its files, its settings, and the loader that has to find it."""

import contextlib
import ctypes
import os
import re
import site
import sys
from collections.abc import Iterator
from pathlib import Path

#: In the partial vector at the end of a work-group, the runtime (2026.2) can give every item the
#: longest of their loop counts, in OpenCL C too. This runs those few items one by one.
_GUARD = "-vplan-enable-masked-vectorized-remainder=false"
#: It would copy a loop for each side of a branch, whose paths then join where `joins` has not seen it.
_NO_UNSWITCHING = "-disable-simple-loop-unswitch"
#: In an item that runs by itself it vectorizes loops, and loses updates as plain as `a[k % 2] += k`.
_NO_LOOP_VECTORIZER = "-disable-auto-vec-dir-insert"


def cpu_settings(vectorize_loops: bool = False) -> dict[str, str]:
    """The environment in which Intel's CPU runtime builds our kernels."""
    chosen = {name: value for name, value in os.environ.items() if name.startswith("CL_CONFIG_")}
    options = chosen.get("CL_CONFIG_LLVM_OPTIONS", "").split()
    options += [_GUARD, _NO_UNSWITCHING] + [_NO_LOOP_VECTORIZER] * (not vectorize_loops)
    return chosen | {"CL_CONFIG_LLVM_OPTIONS": " ".join(dict.fromkeys(options))}


def installed_file(relative: str) -> Path | None:
    """A file that Intel's wheels put beside `site-packages`, in the environment's prefix."""
    packages = [Path(entry) for entry in sys.path if str(entry).endswith("-packages")]
    prefixes = [sys.prefix, *(p.parents[2] for p in packages if len(p.parents) > 2), site.USER_BASE]
    candidates = (Path(prefix, relative) for prefix in prefixes if prefix)
    return next((path for path in candidates if path.exists()), None)


def mapped_files() -> str:
    try:
        return Path("/proc/self/maps").read_text(errors="replace")
    except OSError:
        return ""


def foreign_loader() -> str | None:
    """The OpenCL loader that SYCL will use, if other code has opened one that is not pip's."""
    ours = installed_file("lib/libOpenCL.so.1")
    opened = re.findall(r"/.*/libOpenCL\.so.*", mapped_files())
    return next((path for path in opened if ours and Path(path).parent != ours.resolve().parent), None)


def _open_loader() -> None:
    """SYCL takes the first to be opened, and the system's ignores OCL_ICD_FILENAMES. MPI opens that one."""
    if "/libOpenCL.so" not in mapped_files():
        # It cannot find the others by itself.
        for name in ("libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so", "libOpenCL.so.1"):
            if (path := installed_file(f"lib/{name}")) is not None:
                with contextlib.suppress(OSError):
                    ctypes.CDLL(str(path))


def prepare_cpu_device() -> None:
    """Tell the OpenCL loader about the CPU runtime that pip installed.

    It reads its settings once, when anyone first lists devices, so this is done on import.
    OCL_ICD_FILENAMES adds to the system's drivers, where OCL_ICD_VENDORS would hide them.
    """
    library = installed_file("lib/libintelocl.so")
    listed = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(":") if name]
    if library and not any(name.endswith("/libintelocl.so") and os.path.exists(name) for name in listed):
        os.environ["OCL_ICD_FILENAMES"] = ":".join([*listed, str(library)])
    if library:
        _open_loader()


@contextlib.contextmanager
def working_directory() -> Iterator[None]:
    """Lends the process one if its own has been deleted: Intel's CPU runtime cannot start without."""
    with contextlib.ExitStack() as stack:
        try:
            os.getcwd()
        except FileNotFoundError:
            deleted = os.open(".", os.O_PATH)
            stack.callback(os.close, deleted)
            stack.callback(os.fchdir, deleted)
            os.chdir("/")
        yield
