"""Lowers a typed function to LLVM IR by running its rules."""

import operator
from typing import Any

from numba.core import cgutils, ir
from numba.core.lowering import BaseLower

from jitsycl.compiler.codegen import unrolling
from jitsycl.compiler.core.control import hint_loop
from jitsycl.compiler.core.diagnostics import Refusal, is_ours, refusing
from jitsycl.compiler.core.types import NEVER, Scalar, Type, leaf_types
from jitsycl.compiler.core.values import Frame, Value, assembled, compilation, llvm_type, wrap
from jitsycl.compiler.frontend.ssa import Place, is_phi
from jitsycl.compiler.inference import deferral
from jitsycl.compiler.inference.propagation import Inferred, captured_argument, meaning
from jitsycl.compiler.inference.sharing import Sharing
from jitsycl.compiler.rules import floats, messages, storage
from jitsycl.compiler.rules.conversion import convert
from jitsycl.compiler.rules.ndarrays import assignment, by_value


class Lower(BaseLower):
    def init(self) -> None:
        self.inferred: Inferred = self.metadata["inferred"]
        self.blocks = {label: self.func_ir.blocks[label] for label in self.inferred.order}
        #: SSA values dominate their uses and need no storage. Phis get a cell for each number or array.
        self.values: dict[str, Value] = {}
        self.cells: dict[str, list[Any]] = {}
        self.latches: dict[int, Any] = {}
        self.sharing = Sharing(self.inferred.function, self.inferred.types, self.inferred.lifetimes)
        #: Where every `return` puts its small arrays, if they can share a place.
        self.result: Value | None = None

    def emit_environment_object(self) -> None:
        """Device code has no Python environment."""

    def lower_function_body(self) -> Any:
        entry, inferred, given = self.builder.basic_block, self.inferred, iter(self.fnargs)
        self.function.attributes.add("convergent")  # LLVM drops it from those that have no group operation
        if unrolling.passes_small_arrays(inferred):
            self.function.attributes.add("alwaysinline")  # or they would have to lie in memory
        self.blkmap = {label: self.function.append_basic_block() for label in self.blocks}
        self.arguments = [assembled(type_, given) for type_ in inferred.args]
        code, table = inferred.function.code, self.function.args[1]
        with Frame(compilation(), self.builder, table, code=code, numba=inferred.numba).entered() as here:
            unrolled: dict[int, tuple[Any, Any]] = {}
            compilation().would_copy_a_loop |= not is_ours(code) and unrolling.would_copy_a_loop(inferred)
            ends = (block.terminator for block in self.blocks.values())
            returned = [end.value.name for end in ends if isinstance(end, ir.Return)]
            if self.sharing.may_copy_result(inferred.result, returned):
                self.result = by_value.with_storage(inferred.result)
            for label, block in self.blocks.items():
                self.builder.position_at_end(self.blkmap[label])
                if label in inferred.function.loops and (iterator := unrolling.iterator_of(inferred, label)):
                    counter = self.values[iterator].part(0).ir
                    unrolled[label] = counter, self.builder.load(counter)
                stores = compilation().stores
                for index, statement in enumerate(block.body):
                    here.offset = statement.loc.col or 0
                    try:
                        with refusing():
                            self._statement((label, index), statement)
                    except Refusal as refusal:
                        raise refusal.at(code, here.offset) from refusal.__cause__
                    if self.builder.block.is_terminated:
                        break
                if compilation().stores > stores and self._is_in_a_loop(label):
                    compilation().stores_in_a_loop = True
        for header, latch in self.latches.items():
            self.builder.position_at_end(latch)
            if header in unrolled:  # LLVM would merge an empty latch into an inner loop, and lose the hint
                counter, position = unrolled[header]
                self.builder.store(
                    self.builder.add(position, position.type(1), flags=["nuw", "nsw"]), counter
                )
            self.builder.branch(self.blkmap[header])
            if header in unrolled:
                hint_loop(latch, ["llvm.loop.unroll.full"])
        return entry

    def _is_in_a_loop(self, label: int) -> bool:
        return any(header <= label <= last for header, last in self.inferred.function.loops.items())

    def _statement(self, place: Place, statement: Any) -> None:
        builder, label = self.builder, place[0]
        if label in self.inferred.plain_asserts:
            messages.raise_(wrap(AssertionError))
            builder.unreachable()
        elif isinstance(statement, ir.Assign):
            self._assign(place, statement)
        elif isinstance(statement, ir.Return):
            result = convert(self.values[statement.value.name], self.inferred.result)
            if self.result is not None:
                result = by_value.rebuilt(self.result, by_value.flattened(result))
            self.call_conv.return_value(
                builder, self.context.get_return_value(builder, result.type, result.ir)
            )
        elif isinstance(statement, ir.Raise):
            messages.raise_(self.values[statement.exception.name])
            builder.unreachable()
        elif isinstance(statement, ir.Jump):
            self._jump(label, statement.target)
        elif isinstance(statement, ir.Branch):
            condition = self.values[statement.cond.name]
            if condition.is_constant:
                self._jump(label, statement.truebr if condition.type.value else statement.falsebr)
                return
            with builder.if_then(condition.ir):
                self._jump(label, statement.truebr)
            self._jump(label, statement.falsebr)

    def _assign(self, place: Place, statement: ir.Assign) -> None:
        name, node, inferred = statement.target.name, statement.value, self.inferred
        type_ = inferred.types.get(name)
        argument = captured_argument(node, inferred.function.ir.arg_count)
        if is_phi(statement):
            if name in self.sharing.copied:
                loaded = list(map(self.builder.load, self._cells(name)))
                self.values[name] = by_value.rebuilt(by_value.with_storage(type_), loaded)
            elif type_ is not None:
                self.values[name] = assembled(type_, map(self.builder.load, self._cells(name)))
        elif argument is not None:
            self.values[name] = self.arguments[argument]
        elif (fused := self._accumulation(node, type_)) is not None:
            self.values[name] = fused
        else:
            emit, operands, _ = meaning(statement, inferred.function, inferred.numba, inferred.types)
            with storage.avoiding(lambda: self._earlier_results(place, name)):
                value = emit(*(self.values[operand.name] for operand in operands))
                self.values[name] = deferral.settled(value, inferred.function, statement.target)
            if type_ is NEVER:
                self.builder.unreachable()

    def _earlier_results(self, place: Place, name: str) -> list[Value]:
        """What may still hold an array that this statement made in an earlier round of a loop."""
        inferred, (label, index) = self.inferred, place
        if not self._is_in_a_loop(label):
            return []
        origins = storage.made_origins(inferred.types[name])
        names = inferred.lifetimes.derived(
            name, lambda type_: bool(storage.made_origins(type_) & origins), self.sharing.copied
        )
        return [
            leaf
            for other in names
            if other in self.values and inferred.lifetimes.is_live_after(other, (label, index - 1))
            for leaf in self.values[other].leaves
            if storage.made_origins(leaf.type) & origins
        ]

    def _accumulation(self, node: Any, type_: Type) -> Value | None:
        """`total += a * b` on a variable carried round a loop, as one fused operation.

        That is where fusing measures faster. Every other formula keeps NumPy's roundings, on
        which tricks such as compensated sums depend.
        """
        if not (isinstance(node, ir.Expr) and node.op == "inplace_binop" and node.rhs.is_temp):
            return None
        if node.lhs.name not in self.inferred.carried or node.fn not in (operator.iadd, operator.isub):
            return None
        total, product = self.values[node.lhs.name], self.values[node.rhs.name]
        if total.kind == "array" and total.is_array and product.kind == "expression":
            return assignment.update(node.immutable_fn, total, product, fuses=True)
        if not all(isinstance(kind, Scalar) for kind in (type_, total.type, product.type)):
            return None
        fused = floats.accumulate(total, product, node.fn is operator.isub)
        return None if fused is None else Value(type_, fused.ir)

    def _cells(self, name: str) -> list[Any]:
        if name not in self.cells:
            # alloca_once zeroes the cell at the entry, so an unassigned variable reads as zero.
            with self.builder.goto_entry_block():
                leaves = (by_value.flat_types if name in self.sharing.copied else leaf_types)(
                    self.inferred.types[name]
                )
                self.cells[name] = [cgutils.alloca_once(self.builder, llvm_type(leaf)) for leaf in leaves]
        return self.cells[name]

    def _jump(self, start: int, end: int) -> None:
        for statement in self.blocks[end].body:
            if not is_phi(statement):
                break
            phi, name = statement.value, statement.target.name
            incoming = dict(zip(phi.incoming_blocks, phi.incoming_values, strict=True)).get(start)
            if incoming is not None and incoming.name in self.values:
                value = convert(self.values[incoming.name], self.inferred.types[name])
                is_copied = name in self.sharing.copied
                leaves = by_value.flattened(value) if is_copied else [leaf.ir for leaf in value.leaves]
                for leaf, cell in zip(leaves, self._cells(name), strict=True):
                    self.builder.store(leaf, cell)
        if end <= start and end not in self.latches:  # items that `continue` wait there for the others
            self.latches[end] = self.function.append_basic_block()
        self.builder.branch(self.latches[end] if end <= start else self.blkmap[end])
