"""The state of compiling one kernel. Nothing outlives it, so nothing can go stale."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from jitsycl.abi.image import Site
from jitsycl.abi.signature import Options, Signature, Traits
from jitsycl.abi.source import Source
from jitsycl.compiler import pipeline
from jitsycl.compiler.contexts import TABLE, target_context
from jitsycl.compiler.diagnostics import Refusal, is_ours
from jitsycl.compiler.inference import Inferred, infer
from jitsycl.compiler.slots import Slot
from jitsycl.compiler.targets.base import Target
from jitsycl.compiler.types import Constant, Scalar, Type
from jitsycl.compiler.values import Frame, Value, builder, frame

_MAX_DEPTH = 48  # of helpers; deeper, Python's own stack would run out


def _is_function(type_: Type) -> bool:
    return callable(type_.value) if isinstance(type_, Constant) else Value(type_).kind == "function"


class Compilation:
    def __init__(
        self, source: Source, signature: Signature, options: Options, target: Target, traits: Traits
    ) -> None:
        self.source, self.signature, self.options = source, signature, options
        self.target, self.traits, self.fp64 = target, traits, traits.fp64
        self.context = target_context()
        #: The type of Python floats.
        self.real: np.dtype[Any] = np.dtype(options.real)

        self.libraries: list[Any] = []
        self.slots: list[Slot] = []
        self.sites: list[Site] = []
        self.written: set[Any] = set()
        self.atomic: set[Any] = set()
        self.pipes_read: set[int] = set()
        self.aspects: set[str] = set()
        self.has_loop = False
        self.closures: dict[Hashable, FunctionType] = {}

        #: Answers that are asked for very often.
        self.common_types: dict[Hashable, Scalar] = {}
        self.result_types: dict[Hashable, Type] = {}
        self._read: dict[FunctionType, Any] = {}
        self._inferred: dict[Hashable, Inferred] = {}
        self._lowered: dict[Hashable, Any] = {}
        self._being_typed: list[Hashable] = []

    @contextlib.contextmanager
    def scratch_frame(self, code: CodeType | None = None, offset: int = 0) -> Iterator[None]:
        function = ir.Function(ir.Module(), ir.FunctionType(ir.IntType(32), [TABLE]), "scratch")
        scratch = ir.IRBuilder(function.append_basic_block())
        with Frame(self, scratch, function.args[0], True, code, offset).entered():
            yield

    def resource_index(self, resource: Any) -> int:
        for index, known in enumerate(self.source.resources):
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
        index = len(self.slots) - 1 - self.slots[::-1].index(slot)
        return builder().load(self.table_entry(index))

    def table_entry(self, index: int) -> ir.Value:
        address = builder().gep(frame().table, [ir.IntType(64)(index)])
        return builder().bitcast(address, self.slots[index].pointer.as_pointer())

    def call(self, function: Any, args: list[Value]) -> Value:
        """Emit a call of a Python function, with one value for each of its parameters."""
        types = tuple(arg.type for arg in args)
        inferred = self._infer(function, types)
        if frame().scratch:
            return Value(inferred.result)
        descriptor = self._lower(function, types, inferred)
        emit, context = builder(), self.context
        callee = context.declare_function(emit.module, descriptor)
        result = cgutils.alloca_once(emit, callee.args[0].type.pointee)
        packed = context.get_arg_packer(types).as_arguments(emit, [arg.ir for arg in args])
        status = emit.call(callee, [result, frame().table, *packed])
        with emit.if_then(emit.icmp_signed("!=", status, status.type(0))):
            emit.ret(status)
        return Value(inferred.result, context.get_returned_value(emit, inferred.result, emit.load(result)))

    def _infer(self, function: FunctionType, types: tuple[Type, ...]) -> Inferred:
        key = function, types
        if key not in self._inferred:
            # A helper may be entered again on behalf of another function that it was given.
            role = function, tuple(filter(_is_function, types))
            if (role in self._being_typed and not is_ours(function.__code__)) or len(
                self._being_typed
            ) > _MAX_DEPTH:
                raise Refusal(
                    f"'{function.__name__}' calls itself, and kernels cannot use recursion",
                    "Write a loop, with a js.PrivateArray if it needs a stack.",
                )
            if function not in self._read:
                self._read[function] = pipeline.read(function)
            self._being_typed.append(role)
            try:
                self._inferred[key] = infer(self._read[function], types)
            finally:
                self._being_typed.pop()
        return self._inferred[key]

    def _lower(self, function: FunctionType, types: tuple[Type, ...], inferred: Inferred) -> Any:
        key = function, types
        if key in self._lowered:
            return self._lowered[key]
        before = len(self.slots), len(self.sites)
        result = pipeline.lower(self._read[function], types, inferred)
        self.libraries.append(result.library)
        self.has_loop |= inferred.has_loop
        # One that owns memory or a message is lowered again for each call, to get its own.
        if before == (len(self.slots), len(self.sites)):
            self._lowered[key] = result.fndesc
        return result.fndesc
