"""A loaded PTX module, and how a launch of it is laid out."""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import operator
import struct
import threading
from collections.abc import Sequence

from cuda.bindings import driver as cu

from jitsycl.abi import driver as abi
from jitsycl.abi.image import INTERLEAVED_ITEMS, Geometry, KernelImage, xyz
from jitsycl.abi.signature import Values
from jitsycl.drivers import shapes
from jitsycl.drivers.cuda.calls import Owner, checked, failure, pointer
from jitsycl.lang.dtypes import Shape

_TALLEST_GRID, _WARP, _LARGE_LAUNCH = 65535, 32, 1024 * 1024


@functools.lru_cache(maxsize=1024)
def pieces(size: Shape, local: Shape | None, interleaves: bool) -> list[tuple[Shape, Shape]]:
    """(grid and block, the `Geometry` values) for each of the launches that cover a range."""
    extent, block = xyz(size), xyz(local or shapes.for_gpu(size))
    x, y, z = (-(-count // step) for count, step in zip(extent, block, strict=True))
    is_large = x >= INTERLEAVED_ITEMS and block[0] % _WARP == 0 and math.prod(size) >= _LARGE_LAUNCH
    rounds = INTERLEAVED_ITEMS if interleaves and is_large else 1
    x = -(-x // rounds)
    return [
        (
            (x, min(_TALLEST_GRID, y - top), min(_TALLEST_GRID, z - front), *block),
            (*extent, top, front, rounds),
        )
        for top, front in itertools.product(range(0, y, _TALLEST_GRID), range(0, z, _TALLEST_GRID))
    ]


class ArgumentBuffer:
    """A launch's values, and at `address` the array of pointers to them that CUDA takes."""

    def __init__(self, count: int) -> None:
        self.values = (ctypes.c_uint64 * (count + 2))()
        self._pointers = (ctypes.c_uint64 * (count + 1))(
            *(ctypes.addressof(self.values) + 8 * n for n in range(count))
        )
        self.address = pointer(ctypes.addressof(self._pointers))


class CudaProgram(abi.Program):
    def __init__(self, device: Owner, image: KernelImage) -> None:
        self.image = image
        log = bytearray(8192)
        options = [
            cu.CUjit_option.CU_JIT_ERROR_LOG_BUFFER,
            cu.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ]
        status, module = cu.cuModuleLoadDataEx(image.code + b"\0", 2, options, [log, len(log)])
        if status and not log[0]:
            raise failure(status)
        if status:
            raise abi.build_error(device.info, image, log.rstrip(b"\0").decode())
        self._unload = functools.partial(device.release_later, cu.cuModuleUnload, module)
        self.function = checked(cu.cuModuleGetFunction(module, image.entry.encode()))
        self.handle, attribute = pointer(int(self.function)), cu.CUfunction_attribute
        self.max_work_group_size = checked(
            cu.cuFuncGetAttribute(attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, self.function)
        )
        self.lock = threading.Lock()
        if image.local_sizes:
            limit = attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(cu.cuFuncSetAttribute(self.function, limit, device.info.local_mem_size))

        # The geometry's values are appended to a launch's, and so are counted from the end.
        geometry = {
            image.first_hidden + n: value - len(Geometry)
            for n, (kind, value) in enumerate(image.hidden)
            if kind == "geometry"
        }
        self.interleaves = any(
            geometry.get(position) == Geometry.ROUNDS - len(Geometry) for position, _ in image.parameters
        )
        self._parameters = image.parameters
        codes = [{"P": "Q", "L": "I"}.get(code, code) for _, code in image.parameters]
        self._buffer = ArgumentBuffer(len(codes))
        self._pack = struct.Struct(
            "=" + "".join(f"{code}{8 - struct.calcsize(code)}x" for code in codes) + "2q"
        ).pack_into
        self._select = operator.itemgetter(
            *(geometry.get(position, position) for position, _ in image.parameters), -1, -1
        )
        self.arguments = self._buffer.address

    def is_brief(self, size: Shape) -> bool:
        """Whether a launch is sure to take only microseconds. A kernel that `interleaves` has no loop."""
        return self.interleaves and math.prod(size) <= _LARGE_LAUNCH

    def pack(self, values: Values, geometry: Sequence[int]) -> None:
        """Fill `arguments`. The caller holds `lock`."""
        try:
            self._pack(self._buffer.values, 0, *self._select([*values, *geometry]))
        except OverflowError:
            self.pack(self.image.narrowed(values), geometry)

    def packed(self, values: Values, geometry: Sequence[int]) -> ArgumentBuffer:
        """A buffer of its own that holds `values`."""
        buffer = ArgumentBuffer(len(self._parameters))
        with self.lock:
            self.pack(values, geometry)
            ctypes.memmove(buffer.values, self._buffer.values, ctypes.sizeof(buffer.values))
        return buffer

    def __del__(self) -> None:
        if hasattr(self, "_unload"):
            self._unload()
