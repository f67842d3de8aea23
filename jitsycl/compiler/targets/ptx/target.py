"""What the rules emit for PTX: special registers, inline assembly and calls of libdevice."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from llvmlite import ir
from numba.core import cgutils

from jitsycl.abi.image import INTERLEAVED_ITEMS, Geometry, xyz
from jitsycl.compiler.core.control import Identity, hint_loop
from jitsycl.compiler.core.slots import Slot
from jitsycl.compiler.core.types import BIT, I32, I64, memory_type
from jitsycl.compiler.core.values import builder, compilation
from jitsycl.compiler.llvm.job import Job
from jitsycl.compiler.targets.base import PURE, Atomic, Target, call_external, full_unrolling, geometry
from jitsycl.errors import CompileError, UnsupportedError
from jitsycl.lang.memory import AddressSpace, MemoryOrder, MemoryScope

if TYPE_CHECKING:
    from jitsycl.compiler.codegen.compilation import Compilation

_WARP = 32
_REGISTERS = {"i1": "b", "i32": "r", "i64": "l", "float": "f", "double": "d"}
#: libdevice's own square root is approximate, and LLVM can see through these.
_INTRINSICS = {
    "mad": "fma",
    **{name: name for name in "sqrt fma fabs floor ceil trunc rint copysign".split()},
}
_SCOPES = ("cta", "cta", "cta", "gpu", "sys")  # by MemoryScope

#: LLVM leaves most unrolling to ptxas, which then keeps few loads in flight in a loop with 64-bit counters.
_UNROLLING = "-unroll-runtime", "-unroll-partial-threshold=400"
#: In a plain range, the running item's id along x.
_COLUMN = Slot("target", 0, I64)


def _libdevice() -> str:
    roots = [f"{entry}/nvidia/*" for entry in sys.path]
    roots += [*filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))), sys.prefix, "/usr/local/cuda"]
    for root in roots:
        for path in glob.glob(f"{root}/nvvm/libdevice/libdevice.10.bc"):
            return path
    raise CompileError("math functions in PTX need NVIDIA's libdevice. Run: pip install nvidia-nvvm")


def _assembly(text: str, result: ir.Type, *args: ir.Value) -> ir.Value:
    """An instruction that LLVM must neither move memory accesses across nor make conditional."""
    outputs = [] if result == ir.VoidType() else ["=" + _REGISTERS[str(result)]]
    constraints = ",".join([*outputs, *(_REGISTERS.get(str(arg.type), "l") for arg in args), "~{memory}"])
    call = builder().asm(ir.FunctionType(result, [arg.type for arg in args]), text, constraints, args, True)
    call.attributes.add("convergent")
    return call


def _ballot(predicate: ir.Value) -> ir.Value:
    return _assembly("vote.sync.ballot.b32 $0, $1, -1;", I32, predicate)


def _register(name: str) -> ir.Value:
    return call_external(f"llvm.nvvm.read.ptx.sreg.{name}", I32, [], PURE)


def _geometry(which: int) -> ir.Value:
    return builder().trunc(geometry(which), I32)


def _block(axis: int) -> ir.Value:
    fixed = compilation().signature.local_size
    return I32(xyz(fixed)[axis]) if fixed else _register(f"ntid.{'xyz'[axis]}")


class Ptx(Target):
    kernel_convention = "ptx_kernel"
    largest_group, smallest_sub_group, largest_sub_group = 1024, _WARP, _WARP
    joins_loads = True

    def decorate(self, kernel: ir.Function, compilation: Compilation) -> None:
        if compilation.options.sub_group_size not in (None, _WARP):
            raise UnsupportedError(f"NVIDIA GPUs have sub-groups of {_WARP} only")

    def local_parameter(self, pointer: ir.PointerType) -> ir.Type:
        return I32

    def local_arrays(
        self, parameters: Sequence[ir.Value], sizes: Sequence[int | None], types: Sequence[ir.Type]
    ) -> list[ir.Value]:
        """They lie end to end in the one block of shared memory, and their parameters are their sizes."""
        emit, offset, starts = builder(), I32(0), []
        block = ir.GlobalVariable(
            emit.module, ir.ArrayType(ir.IntType(8), 0), "shared_block", int(AddressSpace.LOCAL)
        )
        block.linkage, block.align = "external", 16
        for given, size, type_ in zip(parameters, sizes, types, strict=True):
            starts.append(emit.bitcast(emit.gep(block, [I32(0), offset]), type_))
            offset = emit.add(
                offset, emit.and_(emit.add(given if size is None else I32(size), I32(15)), I32(-16))
            )
        return starts

    def begin_body(self) -> None:
        signature = compilation().signature
        if not signature.grouped:
            compilation().provided(_COLUMN)
            for which in (*range(signature.ndim), Geometry.ROUNDS):
                _geometry(which)
            for axis in range(1, signature.ndim):
                self._index("group_id", axis)

    def run_items(self, call_body: Callable[[], ir.Value]) -> ir.Value | None:
        state, emit = compilation(), builder()
        if state.signature.grouped:
            return call_body()

        def run(column: ir.Value) -> ir.Value:
            emit.store(column, state.table_entry(state.slots.index(_COLUMN)))
            return call_body()

        inside = BIT(1)
        for axis in range(1, state.signature.ndim):
            inside = emit.and_(inside, emit.icmp_unsigned("<", self._position(axis), _geometry(axis)))
        with emit.if_then(inside):
            if state.has_loop or state.has_private_arrays:
                with emit.if_then(emit.icmp_unsigned("<", self._position(0), _geometry(0))):
                    run(emit.zext(self._position(0), I64))
            else:
                self._interleave(run)
        return None

    def _interleave(self, run: Callable[[ir.Value], ir.Value]) -> None:
        """One item's loads are too few to keep the memory busy, so a thread of a short kernel runs several.

        They lie a warp apart. As items are independent, LLVM may mingle their instructions.
        """
        emit, rounds, thread = builder(), _geometry(Geometry.ROUNDS), self._position(0)
        first = emit.add(emit.mul(emit.and_(thread, I32(-_WARP)), rounds), emit.and_(thread, I32(_WARP - 1)))
        start, size = emit.zext(first, I64), emit.zext(_geometry(0), I64)
        count = emit.trunc(emit.ashr(emit.add(emit.sub(size, start), I64(_WARP - 1)), I64(5)), I32)
        for most in rounds, I32(INTERLEAVED_ITEMS):
            count = emit.select(emit.icmp_signed("<", count, most), count, most)
        accesses = Identity(emit.module)
        with cgutils.for_range(emit, emit.sext(count, I64)) as loop:
            column = emit.add(start, emit.mul(loop.index, I64(_WARP)))
            run(column).set_metadata("llvm.access.group", accesses)
            latch = emit.block
        hint_loop(
            latch,
            ["llvm.loop.parallel_accesses", accesses],
            ["llvm.loop.vectorize.enable", BIT(1)],
            ["llvm.loop.vectorize.width", I32(1)],
            ["llvm.loop.interleave.count", I32(INTERLEAVED_ITEMS)],
            ["llvm.loop.unroll.disable"],
        )

    def _position(self, axis: int) -> ir.Value:
        """Of this thread in the whole grid."""
        emit = builder()
        return emit.add(emit.mul(self._index("group_id", axis), _block(axis)), self._index("local_id", axis))

    def _index(self, query: str, axis: int) -> ir.Value:
        emit = builder()
        match query:
            case "local_id":
                return _register(f"tid.{'xyz'[axis]}")
            case "local_size":
                return _block(axis)
            case "global_size":
                return _geometry(axis)
            case "num_groups":
                return emit.udiv(_geometry(axis), _block(axis))
            case "group_id":  # a grid is short along y and z, so a tall one is launched in pieces
                own = _register(f"ctaid.{'xyz'[axis]}")
                return emit.add(own, _geometry(Geometry.FIRST_GROUP_Y + axis - 1)) if axis else own
        return self._position(axis)

    def index(self, query: str, axis: int) -> ir.Value:
        if (query, axis) == ("global_id", 0) and not compilation().signature.grouped:
            return compilation().provided(_COLUMN)
        return builder().zext(self._index(query, axis), I64)

    def sub_group_index(self, query: str) -> ir.Value:
        emit, position, total = builder(), I32(0), I32(1)
        for axis in reversed(range(compilation().signature.ndim)):
            position = emit.add(emit.mul(position, _block(axis)), self._index("local_id", axis))
            total = emit.mul(total, _block(axis))
        warp, rest = emit.lshr(position, I32(5)), emit.and_(total, I32(_WARP - 1))
        is_partial = emit.and_(
            emit.icmp_unsigned("!=", rest, I32(0)), emit.icmp_unsigned("==", warp, emit.lshr(total, I32(5)))
        )
        answers = {
            "sub_group_local_id": emit.and_(position, I32(_WARP - 1)),
            "sub_group_size": emit.select(is_partial, rest, I32(_WARP)),
            "max_sub_group_size": I32(_WARP),
            "sub_group_id": warp,
            "num_sub_groups": emit.lshr(emit.add(total, I32(_WARP - 1)), I32(5)),
        }
        return emit.zext(answers[query], I64)

    def shuffle(self, bits: ir.Value, source: ir.Value) -> ir.Value:
        emit = builder()
        if bits.type == I32:
            return _assembly("shfl.sync.idx.b32 $0, $1, $2, 31, -1;", I32, bits, source)
        low, high = (
            emit.zext(self.shuffle(emit.trunc(half, I32), source), I64)
            for half in (bits, emit.lshr(bits, I64(32)))
        )
        return emit.or_(low, emit.shl(high, I64(32)))

    def any(self, among: MemoryScope, predicate: ir.Value) -> ir.Value:
        whole = among == MemoryScope.WORK_GROUP
        return _assembly(
            "barrier.red.or.pred $0, 0, $1;" if whole else "vote.sync.any.pred $0, $1, -1;", BIT, predicate
        )

    def ballot(self, predicate: ir.Value) -> ir.Value:
        return builder().zext(_ballot(predicate), I64)

    def _remaining_lanes(self) -> ir.Value:
        """A bit for each. Threads that have exited count in no vote or barrier."""
        return _ballot(BIT(1))

    def takes_part(self, lane: ir.Value) -> ir.Value:
        return builder().trunc(builder().lshr(self._remaining_lanes(), lane), BIT)

    def is_whole(self, among: MemoryScope, size: ir.Value) -> ir.Value:
        if among == MemoryScope.WORK_GROUP:
            count = _assembly("barrier.red.popc.u32 $0, 0, $1;", I32, BIT(1))
        else:
            count = builder().ctpop(self._remaining_lanes())
        return builder().icmp_unsigned("==", count, size)

    def math(self, name: str, result: ir.Type, args: Sequence[ir.Value]) -> ir.Value:
        single = args[0].type == ir.FloatType()
        if name in _INTRINSICS:
            return call_external(f"llvm.{_INTRINSICS[name]}.f{32 if single else 64}", result, args, PURE)
        return call_external(f"__nv_{name}{'f' * single}", result, args, PURE)

    def barrier(self, among: MemoryScope, fence: MemoryScope) -> None:
        if fence > MemoryScope.WORK_GROUP:
            self.fence(MemoryOrder.SEQ_CST, fence)
        _assembly("bar.sync 0;" if among == MemoryScope.WORK_GROUP else "bar.warp.sync -1;", ir.VoidType())
        if fence > MemoryScope.WORK_GROUP:
            self.fence(MemoryOrder.SEQ_CST, fence)

    def fence(self, order: MemoryOrder, scope: MemoryScope) -> None:
        _assembly(
            f"fence.{'sc' if order == MemoryOrder.SEQ_CST else 'acq_rel'}.{_SCOPES[scope]};", ir.VoidType()
        )

    def atomic(self, operation: Atomic) -> ir.Value:
        name, pointer, dtype, operands, order, scope = operation
        if order == MemoryOrder.SEQ_CST:
            self.fence(order, scope)
            order = {"load": MemoryOrder.ACQUIRE, "store": MemoryOrder.RELEASE}.get(name, MemoryOrder.ACQ_REL)
        is_local = pointer.type.addrspace == AddressSpace.LOCAL
        where = f"{order.name.lower()}.{'cta.shared' if is_local else _SCOPES[scope] + '.global'}"
        bits = 8 * dtype.itemsize
        if name == "load":
            return _assembly(f"ld.{where}.b{bits} $0, [$1];", memory_type(dtype), pointer)
        if name == "store":
            return _assembly(f"st.{where}.b{bits} [$0], $1;", ir.VoidType(), pointer, *operands)
        if dtype.kind == "f" and name != "add":
            return self._float_extreme(name, f"atom.{where}", pointer, operands[0], bits)
        kind = (
            {"i": "u" if name == "add" else "s"}.get(dtype.kind, dtype.kind)
            if name in ("add", "min", "max")
            else "b"
        )
        opcode = {"exchange": "exch", "compare_exchange": "cas"}.get(name, name)
        listed = ", ".join(f"${n + 2}" for n in range(len(operands)))
        return _assembly(
            f"atom.{where}.{opcode}.{kind}{bits} $0, [$1], {listed};",
            memory_type(dtype),
            pointer,
            *operands,
        )

    @staticmethod
    def _float_extreme(name: str, atom: str, pointer: ir.Value, value: ir.Value, bits: int) -> ir.Value:
        """PTX lacks it, but positive floats order as their bits do, and negative ones in reverse."""
        word, opposite = builder().bitcast(value, ir.IntType(bits)), "max" if name == "min" else "min"
        text = (
            f"{{ .reg .pred p; .reg .b{bits} old; setp.lt.s{bits} p, $2, 0; "
            f"@p {atom}.{opposite}.u{bits} old, [$1], $2; "
            f"@!p {atom}.{name}.s{bits} old, [$1], $2; mov.b{bits} $0, old; }}"
        )
        return builder().bitcast(_assembly(text, word.type, pointer, word), value.type)

    def job(self, compilation: Compilation, llvm: str, entry: str) -> Job:
        return Job(
            llvm,
            entry,
            f"{__package__}.backend:PtxBackend",
            *self.group_extents(compilation),
            llvm_options=[
                *_UNROLLING,
                *full_unrolling(compilation),
                *([] if compilation.options.allows("contract") else ["-nvptx-fma-level=0"]),
            ],
            unroll=True,
            library=_libdevice() if "@__nv_" in llvm else None,
        )
