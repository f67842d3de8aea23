"""The system's Level Zero loader. With an old one, SYCL crashes as soon as it lists a GPU."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from typing import NamedTuple

NAME = "libze_loader.so.1"
#: The oldest that has been seen to work.
TRUSTED = 1, 20
#: SYCL leaves Level Zero alone if the loader has one of the versions in this variable.
_SKIP_LIST = "SYCL_UR_L0_LOADER_SKIPLIST"
#: As the loaders name themselves. The first is Debian 12's.
_KNOWN_TO_CRASH = "1.8.0", "1.9.0"
_PATIENCE_SECONDS = 60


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


def installed() -> Loader | None:
    """The one that SYCL will open. Asking it for its version would start it, so its name must tell."""
    try:
        entry = ctypes.cast(ctypes.CDLL(NAME).zeInit, ctypes.c_void_p)
    except (OSError, AttributeError):
        return None
    place = (ctypes.c_char_p * 4)()  # a Dl_info, which starts with the file's name
    ctypes.CDLL("libdl.so.2").dladdr(entry, place)
    path = os.path.realpath(os.fsdecode(place[0] or NAME))
    version = "".join(re.findall(r"\.so\.(\d+\.\d+\.\d+)$", path))
    return Loader(path, version, version in _skipped())


def _crashes() -> bool:
    import subprocess

    command = [sys.executable, "-P", "-c", "import dpctl; dpctl.get_devices()"]
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        trial = subprocess.run(
            command, env=settings, capture_output=True, timeout=_PATIENCE_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return True
    except OSError:  # an embedded Python has no interpreter to start
        return False
    return trial.returncode < 0


def skip_if_it_crashes() -> None:
    """Try any other old loader in a child process. Call this before dpctl lists the devices."""
    loader = installed()
    if loader and loader.version and not loader.skipped:
        if tuple(map(int, loader.version.split("."))) < TRUSTED and _crashes():
            skip(loader.version)
