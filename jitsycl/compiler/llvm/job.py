"""What passes between the compiler and LLVM's process."""

from collections.abc import Sequence
from typing import NamedTuple

#: For each axis, how many consecutive ids a group covers, from a multiple of that number, if it is known.
Extents = Sequence[int | None]


class Job(NamedTuple):
    llvm: str
    entry: str
    #: The target's `Backend`, as "module:class".
    backend: str
    work_group_extents: Extents
    sub_group_extents: Extents
    llvm_options: Sequence[str]
    #: Whether to unroll loops, so that private arrays can become registers.
    unroll: bool
    #: The path of some bitcode to link in.
    library: str | None = None
    may_be_cpu: bool = False
    #: Fast-math flags that must not reach the driver.
    hidden_flags: Sequence[str] = ()
    #: The arguments of `narrowing.narrowed`, if indices are to have 32 bits.
    narrowing: tuple[list[str], int, int] | None = None
    #: For a kernel that suspends, where its fuel is among the control words.
    fuel_word: int | None = None
    #: The parameters that have a plain range's sizes, from its fastest axis.
    range_sizes: Sequence[str] = ()


class Emitted(NamedTuple):
    code: bytes
    llvm: str
    parameters: list[int]  # the positions of those that the entry still takes
    frame_words: int | None = None  # of a kernel that suspends
    has_edge_groups: bool = False
