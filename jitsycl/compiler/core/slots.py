"""What a kernel's entry provides to every function, through `contexts.TABLE`."""

from typing import Any, NamedTuple

from llvmlite import ir


class Slot(NamedTuple):
    #: That of a `Hidden` value, "target" for one that the entry fills itself, or "private". That is followed
    #: by a "copy", which says where in its storage the next array is to lie.
    kind: str
    value: int  # which resource, or how many elements
    pointer: ir.PointerType
    itemsize: int = 0
    #: Of a private array: what made it, and for how many of its arrays at once there is room.
    origin: Any = None
    copies: int = 1
