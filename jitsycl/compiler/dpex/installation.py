"""Where numba-dpex is, and how to get it. Run as a module, this installs it if it is missing."""

import importlib.util
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from jitsycl.errors import CompileError


def install_command() -> list[str]:
    """It has no wheel past Python 3.11, but the part that we use is pure Python."""
    options = "--no-deps --only-binary=:all: --python-version 3.11 --target".split()
    target = sysconfig.get_path("purelib")
    return [sys.executable, "-m", "pip", "install", *options, target, "numba-dpex==0.23.0"]


def numba_dpex_directory() -> Path:
    importlib.invalidate_caches()  # a notebook's user may have just run the command
    spec = importlib.util.find_spec("numba_dpex")
    if spec is None or spec.origin is None:
        raise CompileError(
            "compiling a kernel needs numba-dpex, which pip installs by itself only on Python 3.11. Run:\n"
            f"  {shlex.join(install_command())}"
        )
    return Path(spec.origin).parent


if __name__ == "__main__" and importlib.util.find_spec("numba_dpex") is None:
    sys.exit(subprocess.call([*install_command(), "--quiet"]))
