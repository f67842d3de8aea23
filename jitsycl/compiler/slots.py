"""What a kernel's entry provides to every function, through `contexts.TABLE`."""

from __future__ import annotations

from typing import NamedTuple

from llvmlite import ir


class Slot(NamedTuple):
    kind: str  # that of a `Hidden` word, "private", or "target" for one that the entry fills itself
    value: int  # which resource, or how many elements
    pointer: ir.PointerType
    itemsize: int = 0
