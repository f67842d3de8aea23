"""Child processes for native code that may crash, hang, or need settings of its own."""

import os
import sys

from jitsycl.shadows import standard_directories


def python_path() -> str:
    """A `PYTHONPATH` with which a child finds our packages, and no user's file hides a standard module."""
    entries = [entry for entry in sys.path if entry and isinstance(entry, str)]  # as `import` skips others
    return os.pathsep.join(dict.fromkeys([*standard_directories(), *entries]))
