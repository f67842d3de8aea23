"""Intel's runtime as pip installs it: its files, its settings, and the loader that has to find it.

The wheel has a copy of this file for `build_support/_jitsycl_startup.py`, so it imports nothing
of jitsycl.
"""

import contextlib
import ctypes
import functools
import mmap
import os
import platform
import re
import site
import sys
from collections.abc import Iterator
from pathlib import Path

#: The releases of libsycl whose C++ symbols have been tried. pip's 2026.1.2 has that of 2026.1.1.
TESTED = "2026.0.0", "2026.1.0", "2026.1.1", "2026.2.0", "2026.2.1"
#: In the partial vector at the end of a work-group, the runtime (2026.2) can give every item the
#: longest of their loop counts, in OpenCL C too. This runs those few items one by one.
_GUARD = "-vplan-enable-masked-vectorized-remainder=false"
#: It would copy a loop for each side of a branch, whose paths then join where `joins` has not seen it.
_NO_UNSWITCHING = "-disable-simple-loop-unswitch"
#: In an item that runs by itself it vectorizes loops, and loses updates as plain as `a[k % 2] += k`.
_NO_LOOP_VECTORIZER = "-disable-auto-vec-dir-insert"
#: Those of the three that an untested release lacks. It would end its process or hang on one.
unknown_options: set[str] = set()


def cpu_settings(vectorize_loops: bool = False) -> dict[str, str]:
    """The environment in which Intel's CPU runtime builds our kernels."""
    chosen = {name: value for name, value in os.environ.items() if name.startswith("CL_CONFIG_")}
    options = chosen.get("CL_CONFIG_LLVM_OPTIONS", "").split()
    ours = [_GUARD, _NO_UNSWITCHING] + [_NO_LOOP_VECTORIZER] * (not vectorize_loops)
    options += [option for option in ours if option not in unknown_options]
    return chosen | {"CL_CONFIG_LLVM_OPTIONS": " ".join(dict.fromkeys(options))}


def _mapped(path: Path) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@functools.cache
def sycl_release(library: Path) -> str | None:
    """Of a libsycl. It has no query for that, but is built by the compiler of its own release."""
    with _mapped(library) as contents:
        start = contents.rfind(b"oneAPI DPC++/C++ Compiler ")
        return None if start < 0 else contents[start : start + 64].split()[3].decode()


def has_cpu_settings() -> bool:
    """Whether this process, and not only a worker, has them."""
    return cpu_settings().items() <= os.environ.items()


def adopt_cpu_settings(library: Path) -> None:
    """For builds in this process. The runtime reads them as it makes its first context."""
    with _mapped(library) as contents:
        for option in (_GUARD, _NO_UNSWITCHING, _NO_LOOP_VECTORIZER):
            if contents.find(option[1:].partition("=")[0].encode()) < 0:
                unknown_options.add(option)
    if "/clbltfn" not in mapped_files():
        os.environ.update(cpu_settings())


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


def why_no_cpu() -> str:
    """For when SYCL has not listed it."""
    for name in ("ONEAPI_DEVICE_SELECTOR", "SYCL_DEVICE_ALLOWLIST"):
        if name in os.environ:
            return f"{name}={os.environ[name]} may be hiding it. Unset that."
    if platform.machine() != "x86_64":
        return f"Intel's CPU runtime does not exist for {platform.machine()}."
    if (library := installed_file("lib/libintelocl.so")) is None:
        return "the CPU runtime is missing. Run: pip install intel-opencl-rt"
    for loader in re.findall(r"/.*/libOpenCL\.so.*", mapped_files()):
        if Path(loader).parent != library.resolve().parent:
            return (
                f"another library has opened {loader}, which does not know of the CPU runtime. "
                "Import jitsycl before any other library that uses OpenCL."
            )
    return (
        "the CPU runtime is installed but did not load. Import jitsycl before any other library that uses "
        "OpenCL. If you did, run: pip install --force-reinstall intel-opencl-rt"
    )


def announce_cpu_runtime() -> None:
    """Tell the OpenCL loader about the CPU runtime that pip installed.

    It reads its settings once, when anyone first lists devices. OCL_ICD_FILENAMES adds to the system's
    drivers, where OCL_ICD_VENDORS would hide them.
    """
    library, sycl = installed_file("lib/libintelocl.so"), installed_file("lib/libsycl.so")
    listed = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(":") if name]
    if library and not any(name.endswith("/libintelocl.so") and os.path.exists(name) for name in listed):
        os.environ["OCL_ICD_FILENAMES"] = ":".join([*listed, str(library)])
    if library and sycl and sycl_release(sycl.resolve()) not in TESTED:
        adopt_cpu_settings(library)


def open_loader() -> None:
    """SYCL takes the first to be opened, and the system's ignores OCL_ICD_FILENAMES. MPI opens that one."""
    if installed_file("lib/libintelocl.so") and "/libOpenCL.so" not in mapped_files():
        # It cannot find the others by itself.
        for name in ("libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so", "libOpenCL.so.1"):
            if (path := installed_file(f"lib/{name}")) is not None:
                with contextlib.suppress(OSError):
                    ctypes.CDLL(str(path))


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
