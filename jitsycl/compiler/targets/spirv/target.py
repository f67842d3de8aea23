"""What the rules emit for SPIR-V: calls of OpenCL's built-in functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from llvmlite import ir

from jitsycl.abi.image import xyz
from jitsycl.abi.signature import Options
from jitsycl.compiler.core.types import I32, I64, memory_type
from jitsycl.compiler.core.values import Value, builder, compilation
from jitsycl.compiler.dpex import parts as dpex
from jitsycl.compiler.llvm.job import Job
from jitsycl.compiler.targets.base import (
    CONVERGENT,
    PURE,
    Atomic,
    Target,
    call_external,
    full_unrolling,
    geometry,
)
from jitsycl.lang.memory import AddressSpace, MemoryOrder, MemoryScope

if TYPE_CHECKING:
    from jitsycl.compiler.codegen.compilation import Compilation

#: In items, on any GPU and on Intel's CPU runtime.
_WIDEST_VECTOR = 64
_MANGLED = {"float": "f", "double": "d", "i32": "i", "i64": "l"}
_ATOMICS = {  # for signed, unsigned and float elements
    "add": ("IAdd", "IAdd", "FAddEXT"),
    "min": ("SMin", "UMin", "FMinEXT"),
    "max": ("SMax", "UMax", "FMaxEXT"),
}
_LLVM_OPTIONS = (
    "--spirv-ext=+SPV_EXT_shader_atomic_float_add,+SPV_EXT_shader_atomic_float_min_max",
    "-replexitval=never",  # closed forms of summed loops use i65
    "-disable-lftr",  # `llvm.intervals` finds a counter's bound in `i < n`, and could not in `i != n`
    "-bonus-inst-threshold=4",  # a few instructions cost less than a branch on which items diverge
)


def _mangle(type_: ir.Type) -> str:
    if isinstance(type_, ir.PointerType):
        space = f"U3AS{type_.addrspace}" if type_.addrspace else ""
        return f"P{space}{_mangle(type_.pointee)}"
    return _MANGLED[str(type_)]


def _builtin(
    name: str, result: ir.Type, args: Sequence[ir.Value], attributes: Sequence[str], mangled: str = ""
) -> ir.Value:
    mangled = mangled or "".join(_mangle(arg.type) for arg in args) or "v"
    return call_external(f"_Z{len(name)}{name}{mangled}", result, args, attributes, "spir_func")


def _scope(scope: MemoryScope) -> ir.Value:
    return I32(dpex.spirv_scope(scope))


def _semantics(order: MemoryOrder) -> ir.Value:
    return I32(dpex.spirv_semantics(order))


class Spirv(Target):
    kernel_convention = "spir_kernel"
    largest_group, smallest_sub_group = 8192, 4
    largest_sub_group = largest_group  # on PoCL, a whole row
    constant_space = AddressSpace.CONSTANT

    def decorate(self, kernel: ir.Function, compilation: Compilation) -> None:
        local_size, sub_group_size = compilation.signature.local_size, compilation.options.sub_group_size
        required = {
            "reqd_work_group_size": local_size and xyz(local_size),
            "intel_reqd_sub_group_size": sub_group_size and [sub_group_size],
        }
        # As text, because llvmlite would put a comma between two of them.
        listed = " ".join(
            f"!{name} !{{{', '.join(f'i32 {size}' for size in sizes)}}}"
            for name, sizes in required.items()
            if sizes
        )
        kernel._stringify_metadata = lambda **_: f" {listed}"  # noqa: SLF001
        kernel.metadata = {"required": listed}

    def may_run_items_singly(self, compilation: Compilation) -> bool:
        """Intel's CPU runtime does if its vectorizer gives up. Only GPUs are narrow."""
        return not compilation.traits.narrow

    def sub_group_bound(self, compilation: Compilation) -> int:
        """Only on another CPU runtime than Intel's is it a whole row."""
        traits, local_size = compilation.traits, compilation.signature.local_size
        if traits.narrow or not traits.skips_cpu_workarounds:
            return _WIDEST_VECTOR
        return compilation.options.sub_group_size or (local_size or [self.largest_group])[-1]

    def begin_body(self) -> None:
        signature = compilation().signature
        for axis in range(0 if signature.grouped else signature.ndim):
            geometry(axis)

    def run_items(self, call_body: Callable[[], ir.Value]) -> ir.Value | None:
        """Intel's CPU runtime turns this test, at the very start, into bounds for its loops over a group.

        So it needs no masks, and a second launch for the remainder would gain nothing.
        """
        signature, emit = compilation().signature, builder()
        if signature.grouped:
            return call_body()
        tests = [
            emit.icmp_signed("<", self.index("global_id", n), geometry(n)) for n in range(signature.ndim)
        ]
        with emit.if_then(functools.reduce(emit.and_, tests)):
            call_body()
        return None

    def index(self, query: str, axis: int) -> ir.Value:
        if query == "global_size" and not compilation().signature.grouped:
            return geometry(axis)
        # Loading the built-in <3 x i64> variables instead lets LLVM make an illegal <6 x i32>.
        return _builtin(f"get_{query}", I64, [I32(axis)], PURE, "j")

    def sub_group_index(self, query: str) -> ir.Value:
        return builder().zext(_builtin(f"get_{query}", I32, [], PURE), I64)

    def shuffle(self, bits: ir.Value, source: ir.Value) -> ir.Value:
        return _builtin("sub_group_shuffle", bits.type, [bits, source], CONVERGENT, f"{_mangle(bits.type)}j")

    def any(self, among: MemoryScope, predicate: ir.Value) -> ir.Value:
        found = _builtin(f"{among.name.lower()}_any", I32, [builder().zext(predicate, I32)], CONVERGENT)
        return builder().icmp_unsigned("!=", found, I32(0))

    def ballot(self, predicate: ir.Value) -> ir.Value | None:
        """A CPU sums a vector as quickly."""
        if not compilation().traits.narrow:
            return None
        emit, four = builder(), ir.VectorType(I32, 4)
        words = _builtin("sub_group_ballot", four, [emit.zext(predicate, I32)], CONVERGENT)
        low, high = (emit.zext(emit.extract_element(words, I32(n)), I64) for n in range(2))
        return emit.or_(low, emit.shl(high, I64(32)))

    def is_whole(self, among: MemoryScope, size: ir.Value) -> ir.Value:
        """`llvm.barrier_loop` has an item that has returned bring 0 to a sum."""
        count = _builtin(f"{among.name.lower()}_reduce_add", I32, [I32(1)], CONVERGENT)
        return builder().icmp_unsigned("==", count, size)

    def collective(self, name: str, among: MemoryScope, x: Value) -> ir.Value | None:
        mangled = {"I": "j", "L": "m"}.get(x.dtype.char, "")
        return _builtin(f"{among.name.lower()}_{name}", x.ir.type, [x.ir], CONVERGENT, mangled)

    def math(self, name: str, result: ir.Type, args: Sequence[ir.Value]) -> ir.Value:
        return _builtin(name, result, args, PURE)

    def barrier(self, among: MemoryScope, fence: MemoryScope) -> None:
        args = [_scope(among), _scope(fence), _semantics(MemoryOrder.SEQ_CST)]
        _builtin("__spirv_ControlBarrier", ir.VoidType(), args, CONVERGENT)

    def fence(self, order: MemoryOrder, scope: MemoryScope) -> None:
        _builtin("__spirv_MemoryBarrier", ir.VoidType(), [_scope(scope), _semantics(order)], CONVERGENT)

    def atomic(self, operation: Atomic) -> ir.Value:
        """Intel's CPU runtime fences a load or a store on the wrong side, so moves plain accesses past it."""
        name, order = operation.name, operation.order
        if name not in ("load", "store") or order == MemoryOrder.RELAXED or compilation().traits.narrow:
            return self._atomic(operation)
        if name == "store":
            self.fence(MemoryOrder.RELEASE, operation.scope)
        old = self._atomic(
            operation if order == MemoryOrder.SEQ_CST else operation._replace(order=MemoryOrder.RELAXED)
        )
        if name == "load":
            self.fence(MemoryOrder.ACQUIRE, operation.scope)
        return old

    def _atomic(self, operation: Atomic) -> ir.Value:
        name, pointer, dtype, operands, order, scope = operation
        if name == "compare_exchange":
            acquires = order not in (MemoryOrder.RELAXED, MemoryOrder.RELEASE)
            on_failure = MemoryOrder.ACQUIRE if acquires else MemoryOrder.RELAXED
            operands = [_semantics(on_failure), *reversed(operands)]
        instruction = name.title().replace("_", "")
        if name in _ATOMICS:
            instruction = _ATOMICS[name]["iuf".index(dtype.kind)]
        result = ir.VoidType() if name == "store" else memory_type(dtype)
        args = [pointer, _scope(scope), _semantics(order), *operands]
        return _builtin(f"__spirv_Atomic{instruction}", result, args, CONVERGENT)

    def job(self, compilation: Compilation, llvm: str, entry: str) -> Job:
        if compilation.options.allows("contract"):
            llvm += "\n!opencl.enable.FP_CONTRACT = !{}\n"  # or the kernel gets ContractionOff
        return Job(
            llvm,
            entry,
            f"{__package__}.backend:SpirvBackend",
            *self.group_extents(compilation),
            llvm_options=[*_LLVM_OPTIONS, *full_unrolling(compilation) * compilation.traits.narrow],
            unroll=compilation.has_private_arrays,  # the driver does the other loops better
            may_be_cpu=not (compilation.traits.narrow or compilation.traits.skips_cpu_workarounds),
            # The back end gives this one to the driver as Fast, which implies all the others.
            hidden_flags=["reassoc"] * ("reassoc" in compilation.options.fastmath_flags),
        )

    def build_options(self, options: Options) -> str:
        return "-cl-fast-relaxed-math" if options.fastmath else ""
