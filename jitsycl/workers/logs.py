"""A place for a child's output that needs no writable directory."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def memory_file() -> int:
    """Its descriptor. The Pythons of conda and uv are built without `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"log", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
