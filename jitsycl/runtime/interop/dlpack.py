"""DLPack capsules for device memory.

NumPy makes and reads the capsules, with their layouts, versions and deleters. It believes the memory
to be its own and never touches it, so all that is left to do is to change the device's label.
"""

import ctypes

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jitsycl.abi.driver import DLPACK_CPU

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
#: Where the DLTensor is, by the capsule's name.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim_dtype_shape_strides", ctypes.c_uint64 * 3),
        ("byte_offset", ctypes.c_uint64),
    )


def _tensor_in(capsule: object) -> _Tensor:
    name = _name(capsule)
    return _Tensor.from_address(_pointer(capsule, name) + _TENSOR_OFFSETS[name])


def capsule_of(layout: np.ndarray, device: tuple[int, int], max_version: tuple[int, int] | None) -> object:
    capsule = layout.__dlpack__(max_version=max_version)
    tensor = _tensor_in(capsule)
    tensor.device[:] = device
    # With negative strides, dpnp needs `data` to be the lowest address.
    first, lowest = tensor.data + tensor.byte_offset, byte_bounds(layout)[0]
    tensor.data, tensor.byte_offset = lowest, first - lowest
    return capsule


class _AsIfOnHost:
    def __init__(self, producer: object) -> None:
        self._export = producer.__dlpack__  # type: ignore[attr-defined]

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: object) -> object:
        try:
            capsule = self._export(max_version=max_version)
        except TypeError:  # it is older than DLPack 1.0
            capsule = self._export()
        self.is_versioned = _name(capsule) != b"dltensor"
        _tensor_in(capsule).device[:] = DLPACK_CPU
        return capsule


def imported(producer: object) -> tuple[np.ndarray, bool]:
    """An array that keeps the producer's memory alive and must not be read, and whether that is read-only."""
    source = _AsIfOnHost(producer)
    layout = np.from_dlpack(source)  # type: ignore[arg-type]
    return layout, source.is_versioned and not layout.flags.writeable  # older capsules cannot say
