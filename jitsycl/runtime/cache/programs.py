"""The programs that a context has built from images."""

import copy
import weakref
from collections.abc import Hashable
from typing import NamedTuple

from jitsycl.abi import driver
from jitsycl.abi.image import KernelImage
from jitsycl.errors import CompileError
from jitsycl.runtime.cache import disk, images
from jitsycl.runtime.cache.once import OnceCache
from jitsycl.runtime.scheduling import timeline

_MAX_PROGRAMS = 512
#: Programs whose kernels are gone. Running a cell again may want one back, but each takes 2 MB on a CPU.
_MAX_ORPHANS = 32


class ProgramStatistics(NamedTuple):
    size: int
    capacity: int
    hits: int
    misses: int
    evictions: int


class ProgramCache:
    def __init__(self, context: driver.Context) -> None:
        self._context = context
        self.built: OnceCache[driver.Program] = OnceCache(_MAX_PROGRAMS)
        self._users: weakref.WeakValueDictionary[Hashable, KernelImage] = weakref.WeakValueDictionary()
        #: Each queue's repeated launches, which hold programs.
        self.launches = weakref.WeakKeyDictionary[object, dict[Hashable, object]]()
        images.contexts[id(context)] = context

    def get(self, image: KernelImage, device: driver.Device) -> driver.Program:
        key = image.digest, device
        self._users[key] = image
        return self.built.peek(key) or self.built.get(key, lambda: self._add(image, device))

    def _add(self, image: KernelImage, device: driver.Device) -> driver.Program:
        self._forget_launches()
        self.built.evict(lambda key: key not in self._users, keep=_MAX_ORPHANS)
        with timeline.host_work("build", image.name):
            return self._build(copy.copy(image), device)  # a program keeps its image, and is no user

    def _build(self, image: KernelImage, device: driver.Device) -> driver.Program:
        info = device.info
        key = disk.key_of(
            "binary",
            images.toolchain(),  # another release may have built the same code with a fault
            image.digest,
            info.name,
            info.device_id,
            info.architecture,
            info.platform,
            info.driver_version,
            device.build_settings,
            device.build_options(image),
        )
        binary = disk.read(key)
        program = None
        if binary is not None:
            try:
                program = self._context.build(device, image, binary)
                images.count("binary_hits")
            except CompileError:
                pass  # the driver will not have it back, so build from the image
        if program is None:
            program = self._context.build(device, image, None)
            if (binary := program.binary()) is not None:
                disk.write(key, binary)
        images.count("builds")
        return program

    def statistics(self) -> ProgramStatistics:
        programs = self.built
        return ProgramStatistics(
            len(programs), programs.capacity, programs.hits, programs.misses, programs.evictions
        )

    def clear(self) -> None:
        self._forget_launches()
        self.built.clear()

    def _forget_launches(self) -> None:
        """So that a program can go. Those in use are then asked for again, which makes them recent."""
        for queue in self.launches.keyrefs():  # a copy, as another thread may make a queue
            self.launches.get(queue() or self, {}).clear()
