"""Compiled code on disk, shared by all of a user's processes.

An entry is one file: a header, a SHA-256 of its key and contents, and the contents. A driver may
crash on damaged code, so nothing is used unless that checksum holds. No failure here is an
error: it only means compiling again.
"""

import contextlib
import fcntl
import hashlib
import os
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

from jitsycl import config

_FORMAT = 1
_HEADER = b"jitsycl cache %d\n" % _FORMAT
_SUFFIX = ".entry"
_ABANDONED_SECONDS = 3600


def _directory() -> Path | None:
    root = config.cache_dir()
    if root is None:
        return None
    path = root / f"v{_FORMAT}"
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
        status = path.stat()
    except OSError:
        return None
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        # Whoever can write here can choose the code that we run.
        warnings.warn(
            f"jitsycl is not using the cache in {path}, because others can write to it", stacklevel=1
        )
        return None
    return path


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _checksum(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def read(key: str) -> bytes | None:
    directory = _directory()
    if directory is None:
        return None
    path = directory / (key + _SUFFIX)
    try:
        data = path.read_bytes()
    except OSError:
        return None
    contents = data[len(_HEADER) + 32 :]
    if not data.startswith(_HEADER + _checksum(key, contents)):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction goes by last use
    return contents


def write(key: str, contents: bytes) -> None:
    directory = _directory()
    if directory is None:
        return
    partial = directory / f"{key}.{os.getpid()}.{threading.get_ident()}.partial"
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_HEADER + _checksum(key, contents) + contents)
        partial.replace(directory / (key + _SUFFIX))
    except OSError:
        _remove(partial)
    _evict(directory)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def _files(directory: Path | None, suffix: str) -> list[tuple[float, int, Path]]:
    """(last use, size, path), oldest first."""
    found = []
    for path in directory.glob("*" + suffix) if directory else ():
        with contextlib.suppress(OSError):  # another process may be evicting too
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path))
    return sorted(found)


def _evict(directory: Path) -> None:
    entries = _files(directory, _SUFFIX)
    excess = sum(size for _, size, _ in entries) - config.cache_limit_bytes()
    for _, size, path in entries:
        if excess > 0:
            _remove(path)
            excess -= size
    for written, _, path in _files(directory, ".partial"):
        if time.time() - written > _ABANDONED_SECONDS:
            _remove(path)


@contextlib.contextmanager
def exclusive(key: str) -> Iterator[None]:
    """Let one process at a time produce `key`. The system releases the lock of one that is killed."""
    directory = _directory()
    with contextlib.ExitStack() as stack:
        if directory is not None:
            with contextlib.suppress(OSError):
                # Keys share 256 lock files, which therefore never need to be removed.
                descriptor = os.open(directory / f"{key[:2]}.lock", os.O_CREAT | os.O_WRONLY, 0o600)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child shares it
        yield


def is_writable() -> bool:
    directory = _directory()
    return directory is not None and os.access(directory, os.W_OK)


def usage() -> tuple[int, int]:
    """How many entries there are, and their size in bytes."""
    entries = _files(_directory(), _SUFFIX)
    return len(entries), sum(size for _, size, _ in entries)


def clear() -> int:
    """Remove every entry, and say how many there were."""
    entries = _files(_directory(), _SUFFIX)
    for _, _, path in entries:
        _remove(path)
    return len(entries)
