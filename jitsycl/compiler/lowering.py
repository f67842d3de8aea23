"""Lowers a typed function to LLVM IR by running its rules."""

from __future__ import annotations

import operator
from typing import Any

from numba.core import cgutils, ir
from numba.core.lowering import BaseLower

from jitsycl.compiler.diagnostics import Refusal
from jitsycl.compiler.inference import Inferred, captured_argument, is_phi
from jitsycl.compiler.operations import operation
from jitsycl.compiler.rules import floats, messages
from jitsycl.compiler.rules.conversion import convert
from jitsycl.compiler.types import NEVER
from jitsycl.compiler.values import Frame, Value, compilation, llvm_type, wrap


class Lower(BaseLower):
    def init(self) -> None:
        self.inferred: Inferred = self.metadata["inferred"]
        self.blocks = {label: self.func_ir.blocks[label] for label in self.inferred.order}
        #: SSA values dominate their uses and need no storage. Phis get a cell each.
        self.values: dict[str, Value] = {}
        self.cells: dict[str, Any] = {}

    def emit_environment_object(self) -> None:
        """Device code has no Python environment."""

    def lower_function_body(self) -> Any:
        entry = self.builder.basic_block
        self.blkmap = {label: self.function.append_basic_block() for label in self.blocks}
        code = self.func_ir.func_id.code
        with Frame(compilation(), self.builder, self.function.args[1], code=code).entered() as here:
            for label, block in self.blocks.items():
                self.builder.position_at_end(self.blkmap[label])
                for statement in block.body:
                    here.offset = statement.loc.col or 0
                    try:
                        self._statement(label, statement)
                    except Refusal as refusal:
                        raise refusal.at(code, here.offset) from refusal.__cause__
                    if self.builder.block.is_terminated:
                        break
        return entry

    def _statement(self, label: int, statement: Any) -> None:
        builder = self.builder
        if label in self.inferred.plain_asserts:
            messages.raise_(wrap(AssertionError))
            builder.unreachable()
        elif isinstance(statement, ir.Assign):
            self._assign(statement)
        elif isinstance(statement, ir.Return):
            result = convert(self.values[statement.value.name], self.inferred.result)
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

    def _assign(self, statement: ir.Assign) -> None:
        name, node = statement.target.name, statement.value
        type_ = self.inferred.types.get(name)
        argument = captured_argument(node, self.func_ir.arg_count)
        if is_phi(statement):
            if type_ is not None:
                self.values[name] = Value(type_, self.builder.load(self._cell(name)))
        elif argument is not None:
            self.values[name] = Value(type_, self.fnargs[argument])
        elif (fused := self._accumulation(node)) is not None:
            self.values[name] = Value(type_, fused.ir)
        else:
            emit, operands, _ = operation(node, self.func_ir.func_id.func.__globals__)
            self.values[name] = emit(*(self.values[operand.name] for operand in operands))
            if type_ is NEVER:
                self.builder.unreachable()

    def _accumulation(self, node: Any) -> Value | None:
        """`total += a * b` on a variable carried round a loop, as one fused operation.

        That is where fusing measures faster. Every other formula keeps NumPy's roundings, on
        which tricks such as compensated sums depend.
        """
        if not (isinstance(node, ir.Expr) and node.op == "inplace_binop" and node.rhs.is_temp):
            return None
        if node.lhs.name not in self.inferred.carried or node.fn not in (operator.iadd, operator.isub):
            return None
        return floats.accumulate(
            self.values[node.lhs.name], self.values[node.rhs.name], node.fn is operator.isub
        )

    def _cell(self, name: str) -> Any:
        if name not in self.cells:
            # alloca_once zeroes the cell at the entry, so an unassigned variable reads as zero.
            with self.builder.goto_entry_block():
                self.cells[name] = cgutils.alloca_once(self.builder, llvm_type(self.inferred.types[name]))
        return self.cells[name]

    def _jump(self, start: int, end: int) -> None:
        for statement in filter(is_phi, self.blocks[end].body):
            phi, name = statement.value, statement.target.name
            incoming = phi.incoming_values[phi.incoming_blocks.index(start)]
            if getattr(incoming, "name", None) in self.values:
                value = convert(self.values[incoming.name], self.inferred.types[name])
                self.builder.store(value.ir, self._cell(name))
        self.builder.branch(self.blkmap[end])
