"""What the rules need from a target."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from jitsycl.abi.image import xyz
from jitsycl.abi.resources import has_pipes
from jitsycl.abi.signature import Options
from jitsycl.compiler.core.slots import Slot
from jitsycl.compiler.core.types import I32, I64
from jitsycl.compiler.core.values import Value, builder, compilation
from jitsycl.compiler.llvm.job import Extents, Job
from jitsycl.lang.memory import AddressSpace, MemoryOrder, MemoryScope

if TYPE_CHECKING:
    from jitsycl.compiler.codegen.compilation import Compilation

PURE = ("nounwind", "readnone", "willreturn")
CONVERGENT = ("nounwind", "convergent")


def full_unrolling(compilation: Compilation) -> list[str]:
    """LLVM's options. Only in a loop that is unrolled in full does a GPU keep a private array in registers.

    Copies of an inner loop, or of a wait on a pipe, gain little and are very slow to compile.
    """
    is_costly = compilation.would_copy_a_loop or has_pipes(compilation.source.resources)
    return [] if is_costly else ["-unroll-threshold=2500"]


class _Attributes(ir.values.FunctionAttributes):
    _known = ir.values.FunctionAttributes._known | {"willreturn"}  # noqa: SLF001


def call_external(
    name: str, result: ir.Type, args: Sequence[ir.Value], attributes: Sequence[str], convention: str = ""
) -> ir.Value:
    type_ = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder().module, type_, name)
    function.calling_convention = convention
    function.attributes = _Attributes(attributes)
    return builder().call(function, args)


def geometry(which: int) -> ir.Value:
    """One of the launch's `Geometry` values."""
    return compilation().provided(Slot("geometry", which, I64))


class Atomic(NamedTuple):
    #: load, store, exchange, add, min, max, and, or, xor, or compare_exchange(expected, new).
    name: str
    pointer: ir.Value
    dtype: np.dtype
    operands: Sequence[ir.Value]
    order: MemoryOrder = MemoryOrder.RELAXED
    scope: MemoryScope = MemoryScope.DEVICE


class Target(abc.ABC):
    kernel_convention: str
    #: Bounds over all of the target's devices.
    largest_group: int
    smallest_sub_group: int
    largest_sub_group: int
    #: Whether its code generator makes one load of several that are neighbours and aligned.
    joins_loads = False
    #: Where a module's own tables lie.
    constant_space = AddressSpace.GLOBAL

    def decorate(self, kernel: ir.Function, compilation: Compilation) -> None:  # noqa: B027 - optional
        """Tell the device's compiler what is known of the launch."""

    def may_run_items_singly(self, compilation: Compilation) -> bool:
        """Whether a sub-group may have only one item."""
        return False

    def sub_group_bound(self, compilation: Compilation) -> int:
        """The most items that a sub-group of this kernel may have."""
        return self.largest_sub_group

    def local_parameter(self, pointer: ir.PointerType) -> ir.Type:
        """The type of the entry's parameter for a local array."""
        return pointer

    def local_arrays(
        self, parameters: Sequence[ir.Value], sizes: Sequence[int | None], types: Sequence[ir.Type]
    ) -> list[ir.Value]:
        """The addresses of all the local arrays, from their parameters and any sizes that are known."""
        return list(parameters)

    @abc.abstractmethod
    def begin_body(self) -> None:
        """Ask for what `run_items` will need, while the entry's parameters are still open."""

    @abc.abstractmethod
    def run_items(self, call_body: Callable[[], ir.Value]) -> ir.Value | None:
        """In the entry, run the items that one of the device's threads stands for.

        In an `NdRange` that is exactly one, and this gives its status. A plain range is rounded up to
        whole groups, so there a thread may have none.
        """

    @abc.abstractmethod
    def index(self, query: str, axis: int) -> ir.Value:
        """OpenCL's `get_<query>(axis)` as an i64. Axis 0 moves fastest."""

    @abc.abstractmethod
    def sub_group_index(self, query: str) -> ir.Value:
        """OpenCL's `get_<query>()` as an i64."""

    @abc.abstractmethod
    def shuffle(self, bits: ir.Value, source: ir.Value) -> ir.Value:
        """The i32 or i64 that another item of the sub-group has."""

    @abc.abstractmethod
    def any(self, among: MemoryScope, predicate: ir.Value) -> ir.Value:
        """Whether an i1 is set in any item of the work-group or sub-group."""

    def ballot(self, predicate: ir.Value) -> ir.Value | None:
        """An i64 with the i1 of each item of the sub-group, if there is an instruction for it."""
        return None

    def takes_part(self, lane: ir.Value) -> ir.Value:
        """Whether the item of the sub-group with this i32 id has not returned. One that has brings 0."""
        return builder().icmp_unsigned("!=", self.shuffle(I32(1), lane), I32(0))

    @abc.abstractmethod
    def is_whole(self, among: MemoryScope, size: ir.Value) -> ir.Value:
        """Whether it is certain that none of a group of this i32 size has returned."""

    def collective(self, name: str, among: MemoryScope, x: Value) -> ir.Value | None:
        """OpenCL's `work_group_<name>` or `sub_group_<name>`, if there is an instruction for it."""
        return None

    @abc.abstractmethod
    def math(self, name: str, result: ir.Type, args: Sequence[ir.Value]) -> ir.Value:
        """One of OpenCL's math functions, on float or double."""

    @abc.abstractmethod
    def barrier(self, among: MemoryScope, fence: MemoryScope) -> None: ...

    @abc.abstractmethod
    def fence(self, order: MemoryOrder, scope: MemoryScope) -> None: ...

    @abc.abstractmethod
    def atomic(self, operation: Atomic) -> ir.Value:
        """All but a store give the value that was there before."""

    @abc.abstractmethod
    def job(self, compilation: Compilation, llvm: str, entry: str) -> Job:
        """The instructions for LLVM's process."""

    def group_extents(self, compilation: Compilation) -> tuple[Extents, Extents]:
        """Those of a work-group and of a sub-group."""
        signature = compilation.signature
        sizes = xyz(signature.local_size or [None] * signature.ndim)
        lanes = compilation.options.sub_group_size
        if self.smallest_sub_group == self.largest_sub_group:
            lanes = self.largest_sub_group
        tiles_rows = lanes and sizes[0] and sizes[0] % lanes == 0
        return sizes, [lanes, 1, 1] if tiles_rows else sizes

    def build_options(self, options: Options) -> str:
        return ""
