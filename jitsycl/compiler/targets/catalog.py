"""The targets by name. Importing this loads neither Numba nor LLVM."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING

from jitsycl import config
from jitsycl.abi.signature import Traits
from jitsycl.errors import UnsupportedError

if TYPE_CHECKING:
    from jitsycl.compiler.targets.base import Target

#: The simulator takes SPIR-V's rules, so that it refuses exactly the kernels that a device does.
_TARGETS = {"spirv": "spirv.target:Spirv", "ptx": "ptx.target:Ptx", "sim": "spirv.target:Spirv"}


def by_name(name: str) -> Target:
    if name not in _TARGETS:
        raise UnsupportedError(f"there is no target {name!r}: expected one of {sorted(_TARGETS)}")
    return pkgutil.resolve_name(f"{__package__}.{_TARGETS[name]}")()


def checking_traits(fp64: bool) -> Traits:
    """For a compile that only types the kernel, and makes no code."""
    return Traits("sim", fp64, interpreted=True)


def usual_traits(target: str) -> Traits:
    """For a compile with no device at hand."""
    if target == "sim":
        return checking_traits(fp64=True)
    return Traits(target, True, suspends=target == "ptx" or config.forces_suspension())
