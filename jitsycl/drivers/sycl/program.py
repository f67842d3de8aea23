"""A built kernel, and the buffers through which its arguments reach SYCL."""

from __future__ import annotations

import copy
import ctypes
import functools
import operator
import struct
import threading
from types import ModuleType

import dpctl

from jitsycl.abi import driver as abi
from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Values
from jitsycl.drivers.sycl import capi, level_zero, opencl, public
from jitsycl.drivers.sycl.device import SyclDevice
from jitsycl.errors import CompileError
from jitsycl.shadows import standard_modules

_UINT64 = capi.ARGUMENT_TYPES["Q"]


@functools.cache
def load_cpu_build() -> ModuleType:
    """A warm start has no use for it."""
    with standard_modules():
        from jitsycl.drivers.sycl import cpu_build
    return cpu_build


class SyclProgram(abi.Program):
    def __init__(
        self, context: dpctl.SyclContext, device: SyclDevice, image: KernelImage, binary: bytes | None
    ) -> None:
        self.image = image
        builder = opencl.OpenClProgram if device.opencl else level_zero.LevelZeroProgram
        self._built = (builder if device.has_handle else public.DpctlProgram)(context, device.dpctl)
        code, options = image.code, device.build_options(image)
        try:
            if (runtime := device.intel_cpu_runtime) and not device.has_handle:
                # dpctl loads no binary, so repeat the build that the worker has survived.
                public.require_cpu_settings(runtime)
                _, code, options = load_cpu_build().build(runtime, image, options, as_a_trial=True)
            elif runtime and binary is None:
                binary = load_cpu_build().build(runtime, image, options).binary
            self._built.build(binary or code, binary is not None, options)
            limit = self._open_kernel()
        except CompileError as error:
            raise abi.build_error(device.info, image, str(error)) from None
        self.max_work_group_size = min(filter(None, (limit, device.info.max_work_group_size)))

    def _open_kernel(self) -> int:
        """The size of its largest work-group, which is 0 if unknown."""
        self.kernel, limit = self._built.kernel(self.image.entry.encode())
        self._kernel = capi.Owned(self.kernel, capi.delete_kernel)
        self.lock = threading.Lock()
        self._lay_out()
        return limit

    def _lay_out(self) -> None:
        parameters = self.image.parameters
        self.count = len(parameters)
        self.types = (ctypes.c_int * self.count)(*(capi.ARGUMENT_TYPES[p.code] for p in parameters))
        # SYCL takes an array with an entry for each argument: a device address itself, or the
        # address of anything else. One buffer holds that array and then those other values, so
        # a single `pack_into` fills it.
        self.arguments = (ctypes.c_uint64 * (6 * self.count + 2))()
        constants: list[int] = []
        entries, values, layout = [], [], f"={self.count}Q"

        def constant(value: int) -> int:
            constants.insert(0, value)
            return -len(constants)

        for position, code in parameters:
            if code == "P":
                entries.append(position)
                continue
            entries.append(constant(ctypes.addressof(self.arguments) + struct.calcsize(layout)))
            if code == "L":  # an MDLocalAccessor of one dimension, in units that keep it aligned
                values += [constant(1), constant(_UINT64), position, constant(1), constant(1)]
                layout += "5Q"
            else:
                values.append(position)
                layout += f"{code}{8 - struct.calcsize(code)}x"
        self._constants = constants
        self._local_sizes = [position for position, code in parameters if code == "L"]
        self._pack = struct.Struct(layout + "2Q").pack_into
        spare = constant(0)  # with two, the getter always gives a tuple
        self._select = operator.itemgetter(*[*entries, *values, spare, spare])
        self.arguments_address = ctypes.addressof(self.arguments)

    def pack(self, values: Values) -> None:
        """Fill `arguments`. The caller holds `lock`."""
        known = [*values, *self._constants]
        for position in self._local_sizes:
            known[position] = -(-known[position] // 8)
        try:
            self._pack(self.arguments, 0, *self._select(known))
        except OverflowError:
            self.pack(self.image.narrowed(values))

    def packed(self, values: Values) -> SyclProgram:
        """The same kernel object, with a buffer of its own that holds `values`."""
        twin = copy.copy(self)
        twin._lay_out()  # noqa: SLF001
        twin.pack(values)
        return twin

    def twin(self) -> SyclProgram:
        """The same code as a separate kernel object, which a blocking launch may keep locked."""
        twin = copy.copy(self)
        twin._open_kernel()  # noqa: SLF001
        return twin

    def binary(self) -> bytes | None:
        return self._built.binary()
