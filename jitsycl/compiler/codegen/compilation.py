"""The state of compiling one kernel. Nothing outlives it, so nothing can go stale.

A helper is read once, typed once for each list of argument types, and lowered only if the final
types call it.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from jitsycl.abi.classes import SPECIAL_METHODS
from jitsycl.abi.image import Site
from jitsycl.abi.resources import PipeSpec
from jitsycl.abi.signature import Options, Signature, Traits
from jitsycl.abi.source import Helper, Source
from jitsycl.compiler.codegen import pipeline
from jitsycl.compiler.codegen.contexts import TABLE, target_context
from jitsycl.compiler.codegen.objects import Objects
from jitsycl.compiler.core import extents
from jitsycl.compiler.core.diagnostics import Refusal, is_ours
from jitsycl.compiler.core.slots import Slot
from jitsycl.compiler.core.types import I32, I64, Constant, Scalar, Type
from jitsycl.compiler.core.values import Frame, Value, builder, frame
from jitsycl.compiler.frontend.reading import readings
from jitsycl.compiler.inference.propagation import Inferred, infer
from jitsycl.compiler.library import routines
from jitsycl.compiler.rules.arrays import Origin
from jitsycl.compiler.targets.base import Target

#: Of helpers that call each other, and of the forms of all helpers that one kernel needs.
MAX_DEPTH, MAX_FUNCTIONS = 128, 2048


def _within_limit(functions: int) -> None:
    if functions >= MAX_FUNCTIONS:
        raise Refusal(
            f"a kernel can use {MAX_FUNCTIONS:,} helpers, and this one needs more",
            "A helper counts once for each list of argument types and constants, and once for each call "
            "if it makes a private or local array.",
        )


def _is_function(type_: Type) -> bool:
    return callable(type_.value) if isinstance(type_, Constant) else Value(type_).kind == "function"


class Compilation:
    def __init__(
        self, source: Source, signature: Signature, options: Options, target: Target, traits: Traits
    ) -> None:
        self.source, self.signature, self.options = source, signature, options
        self.target, self.traits, self.fp64 = target, traits, traits.fp64
        self.context, self.objects = target_context(), Objects(source.reader)
        #: The type of Python floats.
        self.real: np.dtype = np.dtype(options.real)

        self.libraries: list[Any] = []
        self.slots: list[Slot] = []
        self.sites: list[Site] = []
        self.written: set[Origin] = set()
        self.atomic: set[Origin] = set()
        self.apart: set[tuple[int, int]] = set()
        self.pipes_read: set[int] = set()
        self.aspects: set[str] = set()
        self.has_loop = self.has_fence = self.would_copy_a_loop = False
        #: The axes of the range along which an item asks where it is.
        self.axes_read: set[int] = set()
        self.stores = 0  # to memory that other items can see, other than by atomics
        self.stores_in_a_loop = False
        self.warnings: list[Site] = []
        #: The arguments' extents that are compiled in, by their positions among the launch's values.
        self.extents: dict[int, int] = {}
        #: The positions of those that are not an array's first.
        self.inner_axes: set[int] = set()
        #: What the statement that is being typed may write, and what any has that was tried.
        self.effects: set[Origin] = set()
        self.ever_written: set[Origin] = set()

        #: Answers that are asked for very often.
        self.common_types: dict[Hashable, Scalar] = {}
        self.result_types: dict[Hashable, tuple[Type, frozenset[Origin]]] = {}
        self._readings: dict[FunctionType, list[Callable[[], Any]]] = {}
        self._inferred: dict[Hashable, Inferred | Refusal] = {}
        self._lowered: dict[int, Any] = {}
        self._being_typed: list[Hashable] = []

    @contextlib.contextmanager
    def scratch_frame(
        self, code: CodeType | None = None, offset: int = 0, numba: Helper | None = None
    ) -> Iterator[None]:
        function = ir.Function(ir.Module(), ir.FunctionType(I32, [TABLE]), "scratch")
        scratch = ir.IRBuilder(function.append_basic_block())
        with Frame(self, scratch, function.args[0], True, code, offset, numba).entered():
            yield

    def scratch_here(self) -> contextlib.AbstractContextManager[None]:
        """For a rule that must learn a type before it emits anything."""
        here = frame()
        return self.scratch_frame(here.code, here.offset, here.numba)

    @property
    def has_private_arrays(self) -> bool:
        return any(slot.kind == "private" for slot in self.slots)

    def resolve(self, extent: extents.Extent) -> int:
        """Work it out, which compiles in the arguments' extents that it follows from."""
        assert self.source.reader is not None
        for position in sorted(extents.positions(extent) - self.extents.keys()):
            self.extents[position] = self.source.reader.extent(position)
        return int(extents.evaluate(extent, self.extents.__getitem__))

    @property
    def speculates(self) -> bool:
        """Whether it may have variants only for speed. Our own kernels are written to need none."""
        return self.options.speculates and not is_ours(self.source.function.__code__)

    def compile_in_if_short(self, extent: extents.Extent, is_trip_count: bool = False) -> None:
        """Loops over rows of a few elements are worth a variant. No type depends on this."""
        if is_trip_count and not self.speculates:
            return
        positions = extents.positions(extent) - self.extents.keys()
        if (
            not frame().scratch
            and self.source.reader
            and extents.is_exact(extent)
            and positions <= self.inner_axes
        ):
            for position in sorted(positions):
                if (count := self.source.reader.short_extent(position, is_trip_count)) is not None:
                    self.extents[position] = count

    def compiled_in(self, extent: extents.Extent) -> int | None:
        """Its value, if that costs no further variant."""
        if extents.is_exact(extent) and extents.positions(extent) <= self.extents.keys():
            with contextlib.suppress(Refusal):
                return int(extents.evaluate(extent, self.extents.__getitem__))
        return None

    def known(self, extent: extents.Extent) -> int | None:
        """The same, but while typing only if it is fixed: no type may depend on what is compiled in."""
        return extent if type(extent) is int else None if frame().scratch else self.compiled_in(extent)

    def resource_index(self, resource: object) -> int:
        # Whether it has pipes was needed to choose how it is compiled.
        reader = self.source.reader if isinstance(resource, PipeSpec) else None
        for index, known in enumerate(reader.first_resources if reader else self.source.resources):
            if known is resource:
                return index
        raise Refusal(
            f"the kernel reaches this {type(resource).__name__} in a way that cannot be tracked",
            "Bind it to a global or a closure variable, and use it by that name.",
        )

    def provided(self, slot: Slot) -> ir.Value:
        """A pointer that the entry provides. Each request for local or private memory gets its own."""
        if frame().scratch:
            return slot.pointer(None)
        if slot.kind in ("local", "private") or slot not in self.slots:
            self.slots.append(slot)
            return builder().load(self.table_entry(len(self.slots) - 1))
        return builder().load(self.table_entry(self.slots.index(slot)))

    def table_entry(self, index: int) -> ir.Value:
        address = builder().gep(frame().table, [I64(index)])
        return builder().bitcast(address, self.slots[index].pointer.as_pointer())

    def call(self, function: Any, args: list[Value], helper: Helper | None = None) -> Value:
        """Emit a call of a Python function, with one value for each of its parameters."""
        function = self.objects.function(function)
        if helper is None and (not is_ours(function.__code__) or function is routines.reduce):
            helper = frame().numba
        inferred = self._infer(function, tuple(arg.type for arg in args), helper)
        self.effects |= inferred.writes
        if frame().scratch:
            return Value(inferred.result)
        descriptor = self._lower(inferred)
        emit, context = builder(), self.context
        callee = context.declare_function(emit.module, descriptor)
        callee.attributes.add("convergent")
        result = cgutils.alloca_once(emit, callee.args[0].type.pointee)
        leaves = [leaf.ir for arg in args for leaf in arg.leaves]
        packed = context.get_arg_packer(descriptor.argtypes).as_arguments(emit, leaves)
        status = emit.call(callee, [result, frame().table, *packed])
        with emit.if_then(emit.icmp_signed("!=", status, status.type(0))):
            emit.ret(status)
        return Value(inferred.result, context.get_returned_value(emit, inferred.result, emit.load(result)))

    def _infer(self, function: FunctionType, types: tuple[Type, ...], numba: Helper | None) -> Inferred:
        key = function, types, id(numba)
        if key not in self._inferred:
            # A helper may be entered again on behalf of another function that it was given, and an operator
            # on behalf of its operand's parts.
            role = (
                function,
                types if function.__name__ in SPECIAL_METHODS else tuple(filter(_is_function, types)),
            )
            if role in self._being_typed and not is_ours(function.__code__):
                raise Refusal(
                    f"'{function.__name__}' calls itself, and kernels cannot use recursion",
                    "Write a loop, with a js.PrivateArray if it needs a stack.",
                )
            if len(self._being_typed) > MAX_DEPTH:
                raise Refusal(
                    f"helpers can call each other {MAX_DEPTH} deep in a kernel, and these go deeper"
                )
            _within_limit(len(self._inferred))
            self._being_typed.append(role)
            try:
                self._inferred[key] = self._first_typed(function, types, numba)
            finally:
                self._being_typed.pop()
        found = self._inferred[key]
        if isinstance(found, Refusal):
            raise found.with_traceback(None)
        return found

    def _first_typed(
        self, function: FunctionType, types: tuple[Type, ...], numba: Helper | None
    ) -> Inferred | Refusal:
        if function not in self._readings:
            self._readings[function] = readings(function)
        for read in self._readings[function]:
            try:
                return infer(read(), types, numba)
            except Refusal as refusal:
                last = refusal
        return last

    def _lower(self, inferred: Inferred) -> Any:
        if id(inferred) in self._lowered:
            return self._lowered[id(inferred)]
        _within_limit(len(self.libraries))
        slots, sites = len(self.slots), len(self.sites)
        self.has_loop |= inferred.has_loop
        result = pipeline.lower(inferred)
        self.libraries.append(result.library)
        # Each call gets its own memory. And one of our functions reports at the line that calls it.
        owns_memory = any(slot.kind in ("local", "private") for slot in self.slots[slots:])
        if not owns_memory and not (is_ours(inferred.function.code) and len(self.sites) > sites):
            self._lowered[id(inferred)] = result.fndesc
        return result.fndesc
