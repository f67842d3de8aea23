"""Turns CUDA's status codes into errors that say what can still be done."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable
from typing import Any, Protocol

from cuda.bindings import driver as cu

from jitsycl.abi.driver import DeviceInfo
from jitsycl.errors import DeviceError

#: After one of these, CUDA refuses every further call of the process on that GPU.
_FATAL = frozenset(
    f"CUDA_ERROR_{name}"
    for name in "ILLEGAL_ADDRESS LAUNCH_TIMEOUT ASSERT HARDWARE_STACK_ERROR ILLEGAL_INSTRUCTION "
    "MISALIGNED_ADDRESS INVALID_ADDRESS_SPACE INVALID_PC LAUNCH_FAILED ECC_UNCORRECTABLE".split()
)


#: A `CUlaunchConfig`: the grid, the block, the bytes of shared memory, the stream, and no attributes.
LAUNCH_CONFIG = struct.Struct("7IP16x")


#: An address in the form that ctypes passes on most quickly.
pointer = ctypes.c_void_p.from_param
#: The configuration, and pointers to the function and to its arguments.
LaunchCall = tuple[bytes, object, object, None]


@functools.cache
def launch_function() -> Callable[[bytes, object, object, None], int]:
    """The driver's own `cuLaunchKernelEx`. Through cuda-bindings, a launch takes a third longer."""
    return ctypes.CDLL("libcuda.so.1").cuLaunchKernelEx


class Owner(Protocol):
    """The CUDA context that a stream, an event or a module belongs to: a GPU's primary one, or a side one."""

    location: cu.CUmemLocation
    #: Untimed and timed.
    spare_events: tuple[list[cu.CUevent], list[cu.CUevent]]

    @property
    def info(self) -> DeviceInfo: ...

    def enter(self) -> object:
        """Make it current."""

    def release_later(self, release: Callable[..., object], handle: object) -> None: ...


def failure(status: cu.CUresult) -> DeviceError:
    text = (cu.cuGetErrorString(status)[1] or b"").decode()
    if status.name in _FATAL:
        return DeviceError(
            f"a kernel faulted on the GPU: {text} ({status.name}). The context "
            "is no longer usable, nor is any "
            "other on this GPU: restart Python. To find a bad index, run with JITSYCL_CHECK=1."
        )
    return DeviceError(f"CUDA refused a call: {text} ({status.name}). The context is still usable.")


def checked(answer: tuple[Any, ...]) -> Any:
    """What a call of cuda-bindings gave beside its status."""
    if answer[0]:
        raise failure(answer[0])
    return answer[1] if len(answer) == 2 else answer[1:]
