"""Compiled images, which all contexts share, and all processes through the disk."""

from __future__ import annotations

import collections
import functools
import hashlib
import importlib.util
import sys
import threading
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitsycl.abi import driver
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Options, Signature, Traits
from jitsycl.abi.source import Source
from jitsycl.compiler import compile_kernel
from jitsycl.runtime.cache import disk
from jitsycl.runtime.scheduling import timeline

_counts: collections.Counter[str] = collections.Counter()
_counts_lock = threading.Lock()
#: Those that may have to build an image once it is compiled, by their ids.
contexts = weakref.WeakValueDictionary[int, driver.Context]()


class CacheInfo(NamedTuple):
    """What this process has had to do."""

    compiles: int  # Python to device code
    disk_hits: int  # compiles that the disk cache saved
    builds: int  # device code to a program of some context
    binary_hits: int  # builds that loaded a native binary from disk


def cache_info() -> CacheInfo:
    """Count what this process has had to compile and build, to see whether the caches are working.

    Returns:
        A named tuple. `compiles` counts Python functions turned into device code, and `disk_hits` those that
        were loaded instead. `builds` counts programs built for a device, and `binary_hits` those of them
        that came from a stored binary.
    """
    return CacheInfo(*(_counts[name] for name in CacheInfo._fields))


def count(name: str) -> None:
    with _counts_lock:
        _counts[name] += 1


def _installed_version(package: str) -> str:
    """Found without importing the package, or `importlib.metadata`, which is slow to load."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return "missing"
    init = Path(spec.origin)
    return str(
        sorted(p.name for p in init.parent.parent.glob(f"{package}-*-info")) or init.stat().st_mtime_ns
    )


@functools.cache
def toolchain() -> str:
    """Changes with anything, apart from the kernel itself, that decides what code comes out."""
    digest = hashlib.sha256(
        repr((sys.version, np.__version__, *map(_installed_version, ("numba", "llvmlite")))).encode()
    )
    package = Path(__file__).parents[2]
    for part in ("abi", "compiler", "lang"):
        for path in sorted((package / part).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def load_or_compile(
    fingerprint: str | None, source: Source, signature: Signature, options: Options, traits: Traits
) -> KernelImage:
    """`fingerprint` covers the source and the signature. With None, the disk is left out."""

    def compile_now() -> KernelImage:
        for reference in contexts.valuerefs():  # a copy, as another thread may make a context
            if (context := reference()) is not None:
                context.expect_build(traits.target)
        with timeline.host_work("compile", source.function.__name__):
            image = compile_kernel(source, signature, options, traits)
        count("compiles")
        return image

    if fingerprint is None:
        return compile_now()
    key = disk.key_of("image", toolchain(), fingerprint, options, traits)
    stored = disk.read(key)
    if stored is None:
        with disk.exclusive(key):
            stored = disk.read(key)
            if stored is None:
                image = compile_now()
                disk.write(key, image.to_bytes())
                return image
    count("disk_hits")
    return KernelImage.from_bytes(stored)
