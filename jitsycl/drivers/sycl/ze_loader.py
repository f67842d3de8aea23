"""The system's Level Zero loader. With an old one, SYCL crashes as soon as it lists a GPU."""

import ctypes
import os
import re
import sys
from typing import NamedTuple

from jitsycl.workers import python_path

NAME = "libze_loader.so.1"
#: The oldest that has been seen to work.
TRUSTED = 1, 20
#: SYCL leaves Level Zero alone if the loader has one of the versions in this variable.
_SKIP_LIST = "SYCL_UR_L0_LOADER_SKIPLIST"
#: As the loaders name themselves. The first is Debian 12's.
_KNOWN_TO_CRASH = "1.8.0", "1.9.0"
_PATIENCE_SECONDS = 60
_SURVIVED = "jitsycl: the devices were listed"


class Loader(NamedTuple):
    path: str
    version: str  # empty if the file's name has none
    skipped: bool


def _skipped() -> list[str]:
    return [version for version in os.environ.get(_SKIP_LIST, "").split(",") if version]


def skip(*versions: str) -> None:
    os.environ[_SKIP_LIST] = ",".join(dict.fromkeys([*_skipped(), *versions]))


def skip_known_versions() -> None:
    """This opens nothing, so it can be done on import, and then it protects dpnp and dpctl too."""
    skip(*_KNOWN_TO_CRASH)


def library_at(address: int | None) -> str:
    """The path by which the library that holds `address` was opened, or nothing."""
    place = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL("libdl.so.2").dladdr(ctypes.c_void_p(address), place)
    return os.fsdecode(place[0] or b"")


def installed() -> Loader | None:
    """The one that SYCL will open. Asking it for its version would start it, so its name must tell."""
    try:
        entry = ctypes.cast(ctypes.CDLL(NAME).zeInit, ctypes.c_void_p)
    except (OSError, AttributeError):
        return None
    path = os.path.realpath(library_at(entry.value) or NAME)
    version = "".join(re.findall(r"\.so\.(\d+\.\d+\.\d+)$", path))
    return Loader(path, version, version in _skipped())


def _crashes() -> bool:
    import subprocess

    # It says when it has survived, as its exit status is lost where SIGCHLD is ignored.
    script = f"try:\n import dpctl; dpctl.get_devices()\nfinally:\n print({_SURVIVED!r}, flush=True)"
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-c", script], env=os.environ | {"PYTHONPATH": python_path()}, cwd="/",
            stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS, check=False,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return True
    except OSError:  # an embedded Python has no interpreter to start
        return False
    return trial.returncode < 0 or _SURVIVED.encode() not in trial.stdout


def skip_if_it_crashes() -> None:
    """Try any other old loader in a child process. Call this before dpctl lists the devices."""
    loader = installed()
    if loader and loader.version and not loader.skipped:
        if tuple(map(int, loader.version.split("."))) < TRUSTED and _crashes():
            skip(loader.version)
