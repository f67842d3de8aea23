"""The few operations that differ between kinds of device code."""

from __future__ import annotations

from jitsycl.compiler.targets.base import Target
from jitsycl.compiler.targets.spirv import Spirv
from jitsycl.errors import UnsupportedError

_TARGETS: dict[str, type[Target]] = {"spirv": Spirv}


def by_name(name: str) -> Target:
    if name not in _TARGETS:
        raise UnsupportedError(f"there is no target {name!r}: expected one of {sorted(_TARGETS)}")
    return _TARGETS[name]()
