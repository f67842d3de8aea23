"""A compiled kernel, with all that a launch needs to know about it."""

from __future__ import annotations

import ctypes
import dataclasses
import enum
import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from jitsycl.abi.signature import Options, Signature, Value, Values
from jitsycl.abi.source import Source


class Parameter(NamedTuple):
    """One parameter of the kernel's entry, and which value of the launch fills it.

    The values are those of the arguments, followed by one for each of `KernelImage.hidden`.
    """

    position: int
    code: str  # a `struct` format character, "P" for a device address or "L" for local bytes


class Geometry(enum.IntEnum):
    """Hidden values for what the hardware does not know of a launch. A driver fills those after the sizes."""

    SIZE_X = 0
    SIZE_Y = 1
    SIZE_Z = 2
    FIRST_GROUP_Y = 3
    FIRST_GROUP_Z = 4
    ROUNDS = 5  # how many items a thread runs: 1, or `INTERLEAVED_ITEMS` if the kernel takes this value


INTERLEAVED_ITEMS = 4


def xyz(sizes: Sequence[Any]) -> list[Any]:
    """A range's sizes as a device has them: three, with our last dimension first."""
    return [*reversed(sizes), 1, 1][:3]


class Hidden(NamedTuple):
    """A value that no argument supplies."""

    #: "resource", "local", "geometry" or "report". A kernel that suspends has no geometry, and has
    #: "control", "progress", "slots", and a "local block" in which all its local arrays lie.
    kind: str
    #: Which captured resource, `Geometry` or `Control` value, or how many bytes of local memory.
    #: For a report, 0 is its buffer and 1 its flag.
    value: int


class Field(NamedTuple):
    """A number within a message."""

    dtype: str  # or "wide", for an integer of two words
    python: bool
    conversion: str  # "", "r", "s" or "a", as after the "!" of an f-string
    spec: str


class Site(NamedTuple):
    """A place that can fail or print.

    It is found by bytecode offset and not by line, so a function that moves within its file
    keeps its cached image.
    """

    kind: str  # the exception's class name, "print" or "warning"
    function: int  # index among the captured code objects
    offset: int
    parts: tuple[str | Field, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class KernelImage:
    """A compiled kernel, as `kernel[range].compile(...)` gives it.

    Attributes:
        code: The device's code, as bytes: SPIR-V or PTX.
        llvm: The optimized LLVM IR that it was made from.
        target: "spirv" or "ptx".
        aspects: What a device needs in order to run it, such as "fp64".
        compile_seconds: How long it took to compile.
    """

    target: str
    entry: str
    code: bytes = dataclasses.field(repr=False)
    llvm: str = dataclasses.field(repr=False)
    parameters: tuple[Parameter, ...] = ()
    hidden: tuple[Hidden, ...] = ()
    value_count: int = 0
    #: The positions of the values that are sizes of local arrays.
    local_sizes: tuple[int, ...] = ()
    #: The array arguments, by the position of their first value, that the kernel may write.
    written: tuple[int, ...] = ()
    #: And of those that it uses atomics on.
    atomic: tuple[int, ...] = ()
    #: Indices of captured resources: globals and pipes that it writes, and pipes that it reads.
    resources_written: tuple[int, ...] = ()
    pipes_read: tuple[int, ...] = ()
    aspects: tuple[str, ...] = ()
    sites: tuple[Site, ...] = ()
    #: Bytes of private arrays in one work-item.
    private_bytes: int = 0
    #: For a kernel that suspends, the int64s in which an item keeps its values and private arrays.
    frame_words: int | None = None
    #: Whether it is faster with two more work-groups along each row of a plain range, to run the row's ends.
    has_edge_groups: bool = False
    build_options: str = ""
    #: The function's own name, and how long it took to compile, in whichever process did that.
    name: str = ""
    compile_seconds: float = 0.0
    #: Pairs of array arguments, by those positions, that must not overlap: one is copied to the other.
    apart: tuple[tuple[int, int], ...] = ()
    #: The axes of the range along which no item asks where it is, if the kernel writes.
    unread_axes: tuple[int, ...] = ()
    #: Whether all of its source is jitsycl's own.
    is_built_in: bool = False
    #: What the compiler read of Python's objects beyond its key's fingerprint, and the digest after that.
    reads: tuple[str, ...] = ()
    reads_digest: str = ""
    #: For a driver that runs the Python function itself. It is never stored.
    python: tuple[Source, Signature, Options] | None = dataclasses.field(default=None, repr=False)

    def __setstate__(self, state: dict[str, object]) -> None:
        """Released pickles have other names for two fields."""
        renamed = {"word_count": "value_count", "local_words": "local_sizes"}
        vars(self).update({renamed.get(name, name): value for name, value in state.items()})

    @functools.cached_property
    def warned(self) -> set[tuple[str, str, int]]:
        """The warnings that this process has given for it."""
        return set()

    @property
    def first_hidden(self) -> int:
        """The position of the first hidden value. They follow those of the arguments."""
        return self.value_count - len(self.hidden)

    @functools.cached_property
    def can_report(self) -> bool:
        """Whether it can fail or print. False also if LLVM has shown that none of its failures can happen."""
        kinds = dict(enumerate((kind for kind, _ in self.hidden), self.first_hidden))
        return any(kinds.get(position) == "report" for position, _ in self.parameters)

    def with_hidden(self, values: Values, size: Sequence[int]) -> list[Value]:
        """All the values of a launch over `size`, but for the addresses of any resources and of a report."""
        hidden = [
            size[~value] if kind == "geometry" and value < len(size) else value for kind, value in self.hidden
        ]
        return [*values, *hidden]

    def local_bytes(self, values: Values) -> int:
        """What its local arrays take in a launch, with each aligned to 16 bytes."""
        return sum([-(-int(values[position]) // 16) * 16 for position in self.local_sizes])

    def narrowed(self, values: Values) -> list[Value]:
        """For when `struct` refuses a value: a Python float beyond float32's range becomes infinite."""
        return [
            ctypes.c_float(value).value if (n, "f") in self.parameters else value
            for n, value in enumerate(values)
        ]

    @functools.cached_property
    def digest(self) -> str:
        """Equal for images that build into the same program."""
        layout = self.parameters, self.hidden, self.local_sizes, self.value_count
        described = self.name, self.entry, *layout, self.build_options, self.python and id(self.python)
        return hashlib.sha256(repr(described).encode() + self.code).hexdigest()

    def to_bytes(self) -> bytes:
        """As the disk cache stores it. Only the same version of jitsycl can read that."""
        described = {
            f.name: getattr(self, f.name)
            for f in dataclasses.fields(self)
            if f.name not in ("code", "python")
        }
        return json.dumps(described).encode() + b"\0" + self.code

    @classmethod
    def from_bytes(cls, data: bytes) -> KernelImage:
        """The inverse of `to_bytes`."""
        text, _, code = data.partition(b"\0")
        described: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in json.loads(text).items()
        }
        described["parameters"] = tuple(Parameter(*row) for row in described["parameters"])
        described["hidden"] = tuple(Hidden(*row) for row in described["hidden"])
        described["sites"] = tuple(
            Site(kind, function, offset, tuple(p if type(p) is str else Field(*p) for p in parts))
            for kind, function, offset, parts in described["sites"]
        )
        return cls(code=code, **described)
