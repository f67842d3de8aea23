"""Turns CUDA's status codes into errors that say what can still be done."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver as cu

from jitsycl.errors import DeviceError

#: After one of these, CUDA refuses every further call of the process on that GPU.
_FATAL = frozenset(
    f"CUDA_ERROR_{name}"
    for name in "ILLEGAL_ADDRESS LAUNCH_TIMEOUT ASSERT HARDWARE_STACK_ERROR ILLEGAL_INSTRUCTION "
    "MISALIGNED_ADDRESS INVALID_ADDRESS_SPACE INVALID_PC LAUNCH_FAILED ECC_UNCORRECTABLE".split()
)


def failure(status: Any) -> DeviceError:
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
