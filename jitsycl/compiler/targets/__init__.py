"""The few operations that differ between kinds of device code."""

from __future__ import annotations

from jitsycl.compiler.targets.base import Target
from jitsycl.compiler.targets.ptx import Ptx
from jitsycl.compiler.targets.spirv import Spirv
from jitsycl.errors import UnsupportedError


class _Simulated(Spirv):
    """So that the simulator refuses exactly the kernels that a device does."""

    interpreted = True


_TARGETS: dict[str, type[Target]] = {"spirv": Spirv, "ptx": Ptx, "sim": _Simulated}


def by_name(name: str) -> Target:
    if name not in _TARGETS:
        raise UnsupportedError(f"there is no target {name!r}: expected one of {sorted(_TARGETS)}")
    return _TARGETS[name]()
