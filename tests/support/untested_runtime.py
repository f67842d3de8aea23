"""Runs code on a libsycl of a release that jitsycl does not know: a copy of pip's, with another number.

python -m tests.support.untested_runtime [pytest arguments]
"""

import os
import sys
import tempfile
from pathlib import Path

from jitsycl.drivers.sycl.environment import installed_file
from tests.support import suite


def settings(directory):
    """For the environment of a process that is to use it."""
    library = installed_file("lib/libsycl.so.9")
    copy = Path(directory, library.name)
    copy.write_bytes(library.read_bytes().replace(b"C++ Compiler 2026.", b"C++ Compiler 2099."))
    for needed in library.parent.glob("libur_*"):  # it looks for these beside itself
        Path(directory, needed.name).symlink_to(needed)
    paths = [str(library.parent), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    return {"LD_PRELOAD": str(copy), "LD_LIBRARY_PATH": os.pathsep.join(paths)}


if __name__ == "__main__":
    import subprocess

    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, *suite.arguments("tests.support.untested_runtime", sys.argv[1:])]
        sys.exit(subprocess.call(command, env=os.environ | settings(scratch)))
