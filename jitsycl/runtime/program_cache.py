"""Compiled images, for the whole process, and built programs, for each context."""

from __future__ import annotations

import collections
import copy
import functools
import hashlib
import importlib.util
import sys
import threading
import weakref
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitsycl.abi import driver
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Options, Signature, Traits
from jitsycl.abi.source import Source
from jitsycl.compiler import compile_kernel
from jitsycl.errors import CompileError
from jitsycl.runtime import disk_cache, timeline
from jitsycl.runtime.once import OnceCache

_MAX_PROGRAMS = 512
#: Programs whose kernels are gone. Running a cell again may want one back, but each takes 2 MB on a CPU.
_MAX_ORPHANS = 32
_counts: collections.Counter[str] = collections.Counter()
_counts_lock = threading.Lock()
_caches: weakref.WeakValueDictionary[int, ProgramCache] = weakref.WeakValueDictionary()


class CacheInfo(NamedTuple):
    """What this process has had to do."""

    compiles: int  # Python to device code
    disk_hits: int  # compiles that the disk cache saved
    builds: int  # device code to a program of some context
    binary_hits: int  # builds that loaded a native binary from disk


class ProgramStatistics(NamedTuple):
    size: int
    capacity: int
    hits: int
    misses: int
    evictions: int


def cache_info() -> CacheInfo:
    return CacheInfo(*(_counts[name] for name in CacheInfo._fields))


def _count(name: str) -> None:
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
        repr(
            (sys.version, np.__version__, *map(_installed_version, ("numba", "llvmlite", "numba_dpex")))
        ).encode()
    )
    package = Path(__file__).parent.parent
    for part in ("abi", "compiler", "lang"):
        for path in sorted((package / part).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def load_or_compile(
    fingerprint: str | None, source: Source, signature: Signature, options: Options, traits: Traits
) -> KernelImage:
    """`fingerprint` covers the source and the signature. With None, the disk is left out."""

    def compile_now() -> KernelImage:
        for reference in _caches.valuerefs():  # a copy, as another thread may make a context
            if (cache := reference()) is not None:
                cache._context.expect_build(traits.target)
        with timeline.host_work("compile", source.function.__name__):
            image = compile_kernel(source, signature, options, traits)
        _count("compiles")
        return image

    if fingerprint is None:
        return compile_now()
    key = _key("image", toolchain(), fingerprint, options, traits)
    stored = disk_cache.read(key)
    if stored is None:
        with disk_cache.exclusive(key):
            stored = disk_cache.read(key)
            if stored is None:
                image = compile_now()
                disk_cache.write(key, image.to_bytes())
                return image
    _count("disk_hits")
    return KernelImage.from_bytes(stored)


class ProgramCache:
    def __init__(self, context: driver.Context) -> None:
        self._context = context
        self._programs: OnceCache[driver.Program] = OnceCache(_MAX_PROGRAMS)
        self._users: weakref.WeakValueDictionary[Hashable, KernelImage] = weakref.WeakValueDictionary()
        _caches[id(self)] = self

    def get(self, image: KernelImage, device: driver.Device) -> driver.Program:
        key = image.digest, device
        self._users[key] = image
        return self._programs.peek(key) or self._programs.get(key, lambda: self._add(image, device))

    def _add(self, image: KernelImage, device: driver.Device) -> driver.Program:
        self._programs.evict(lambda key: key not in self._users, keep=_MAX_ORPHANS)
        with timeline.host_work("build", image.name):
            return self._build(copy.copy(image), device)  # a program keeps its image, and is no user

    def finder(self, image: KernelImage, device: driver.Device) -> Callable[[], driver.Program | None]:
        """A quick `get` that builds nothing."""
        return functools.partial(self._programs.peek, (image.digest, device))

    def _build(self, image: KernelImage, device: driver.Device) -> driver.Program:
        info = device.info
        key = _key(
            "binary",
            toolchain(),  # another release may have built the same code with a fault
            image.digest,
            info.name,
            info.device_id,
            info.architecture,
            info.platform,
            info.driver_version,
            device.build_settings,
            device.build_options(image),
        )
        binary = disk_cache.read(key)
        program = None
        if binary is not None:
            try:
                program = self._context.build(device, image, binary)
                _count("binary_hits")
            except CompileError:
                pass  # the driver will not have it back, so build from the image
        if program is None:
            program = self._context.build(device, image, None)
            if (binary := program.binary()) is not None:
                disk_cache.write(key, binary)
        _count("builds")
        return program

    def statistics(self) -> ProgramStatistics:
        programs = self._programs
        return ProgramStatistics(
            len(programs), programs.capacity, programs.hits, programs.misses, programs.evictions
        )

    def clear(self) -> None:
        self._programs.clear()
