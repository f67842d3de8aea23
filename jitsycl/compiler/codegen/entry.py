"""Builds a kernel's entry point around its Python function."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from llvmlite import binding, ir

from jitsycl.abi import signature as abi
from jitsycl.abi.classes import record_class
from jitsycl.abi.image import Hidden
from jitsycl.abi.resources import PipeSpec, span
from jitsycl.abi.source import Helper, item_first, signature_of
from jitsycl.abi.suspension import Control, Window, window_word
from jitsycl.compiler.codegen import resumption, speculation
from jitsycl.compiler.codegen.compilation import Compilation
from jitsycl.compiler.codegen.contexts import TABLE
from jitsycl.compiler.core import extents
from jitsycl.compiler.core.diagnostics import Refusal
from jitsycl.compiler.core.slots import Slot
from jitsycl.compiler.core.types import BIT, I32, I64, INT, NEVER, Array, Constant, Scalar, memory_type
from jitsycl.compiler.core.values import Frame, Value, builder, bundle, frame, wrap
from jitsycl.compiler.rules import arrays, conversion, objects, work_items
from jitsycl.compiler.rules.conversion import as_int
from jitsycl.compiler.targets import suspension
from jitsycl.compiler.targets.base import call_external
from jitsycl.lang.dtypes import python_dtype
from jitsycl.lang.memory import AddressSpace, MemoryScope

_HUGE_LIMIT = 2**48


def _branch(arg: abi.TupleArg, items: Sequence[Value]) -> Value:
    if arg.cls and arg.is_object:
        return objects.make(arg.cls, dict(zip(arg.fields or (), items, strict=True)), is_argument=True)
    return bundle("tuple", items, arg.cls or (arg.fields and record_class(arg.fields)))


class Entry:
    """The entry has a parameter for every value. The back end then drops those that turn out unused."""

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        self.module = compilation.context.create_module("entry")
        self.name = "jitsycl_" + re.sub(r"\W", "_", compilation.source.function.__name__, flags=re.A)
        #: The `struct` code and LLVM type of each parameter.
        self.parameters: list[tuple[str, ir.Type]] = []
        self.hidden: list[Hidden] = []
        #: The size in bytes of each local array, by its position, if it is known.
        self.local_sizes: dict[int, int | None] = {}
        for _, leaf, position in abi.leaves(compilation.signature.args):
            if isinstance(leaf, abi.LocalArg):
                self.local_sizes[position] = (
                    math.prod(leaf.shape) * leaf.dtype.itemsize if leaf.shape else None
                )
            self.parameters += self._parameters_of(leaf)

    def _scalar_dtype(self, arg: abi.ScalarArg) -> np.dtype:
        if arg.python and arg.dtype.kind in "fc":
            return python_dtype(arg.dtype.kind, self.compilation.real)
        return arg.dtype

    def _parameters_of(self, leaf: abi.Arg) -> list[tuple[str, ir.Type]]:
        if isinstance(leaf, abi.ArrayArg | abi.LocalArg):
            is_local = isinstance(leaf, abi.LocalArg)
            space = AddressSpace.LOCAL if is_local else AddressSpace.GLOBAL
            pointer = memory_type(leaf.dtype).as_pointer(int(space))
            return [("L" if is_local else "P", pointer)] + [("q", I64)] * (abi.value_count(leaf) - 1)
        if not isinstance(leaf, abi.ScalarArg):
            return []
        dtype = self._scalar_dtype(leaf)
        code = {"?": "B", "e": "f", "F": "f", "D": "d", "l": "q", "L": "Q"}.get(dtype.char, dtype.char)
        return [(code, memory_type(np.dtype(code)))] * abi.value_count(leaf)

    def _leaf(self, parameters: Sequence[ir.Value], leaf: abi.Leaf) -> Value:
        """What the Python function gets for it."""
        name, arg, position = leaf
        if isinstance(arg, abi.ConstArg):
            return wrap(arg.value)
        own = parameters[position : position + abi.value_count(arg)]
        if isinstance(arg, abi.ScalarArg):
            given = [Value(Scalar(self.parameters[position][0]), part) for part in own]
            value = conversion.make_complex(*given) if len(given) == 2 else given[0]
            return conversion.convert(value, Scalar(self._scalar_dtype(arg), arg.python))
        assert isinstance(arg, abi.ArrayArg | abi.LocalArg)
        origins = frozenset([arrays.Origin("argument", position, name)])
        is_local = isinstance(arg, abi.LocalArg)
        limit = _HUGE_LIMIT if getattr(arg, "huge", False) else abi.INDEX_LIMIT
        shape = [conversion.bounded(size, 0, limit) for size in own[1 : 1 + arg.ndim]]
        lengths: tuple[extents.Extent, ...] = tuple(
            extents.of_argument(position + 1 + n) for n in range(arg.ndim)
        )
        self.compilation.inner_axes.update(range(position + 2, position + 1 + arg.ndim))
        if isinstance(arg, abi.LocalArg) and arg.shape:
            shape, lengths = list(map(wrap, arg.shape)), arg.shape
        strides = None
        if isinstance(arg, abi.ArrayArg) and arg.layout != "C":
            strides = [Value(INT, stride) for stride in own[1 + arg.ndim :]]
            if arg.layout == "R":
                strides[-1] = wrap(1)
        space = AddressSpace.LOCAL if is_local else AddressSpace.GLOBAL
        type_ = Array(arg.dtype, arg.ndim, space, origins, extents=lengths, packed=strides is None)
        return arrays.make_array(type_, own[0], shape, strides)

    def _build_body(self) -> ir.Function:
        """A function of the table and the arguments' values that calls the user's function."""
        compilation = self.compilation
        signature, function = compilation.signature, compilation.objects.function(compilation.source.function)
        types = [TABLE, *(type_ for _, type_ in self.parameters)]
        body = ir.Function(self.module, ir.FunctionType(I32, types), "body")
        body.attributes.add("alwaysinline")
        body.calling_convention = "spir_func"
        with Frame(compilation, ir.IRBuilder(body.append_basic_block()), body.args[0]).entered():
            compilation.target.begin_body()
            values = [work_items.launch_item()] if signature.takes_item else []
            names = item_first(function, list(signature_of(function).parameters))[len(values) :]
            values += abi.rebuild(
                signature.args, functools.partial(self._leaf, body.args[1:]), _branch, names
            )
            numba = Helper(function, (), True, {}) if compilation.options.numba_integers else None
            result = compilation.call(function, item_first(function, values), numba)
            if result.type not in (Constant(None), NEVER):
                raise Refusal(
                    f"a kernel cannot return a value, and this one returns {result.describe()}",
                    "Write the result into an array argument.",
                ).at(function.__code__, len(function.__code__.co_code) - 2)
            builder().ret(I32(0))
        return body

    def _provide(self, slot: Slot, parameters: Iterator[ir.Value]) -> ir.Value:
        if slot.kind == "copy":
            return I64(0)
        if slot.kind != "private":
            return next(parameters)
        storage = builder().alloca(ir.ArrayType(slot.pointer.pointee, slot.value * slot.copies))
        storage.align = 8
        return builder().bitcast(storage, slot.pointer)

    def _add_hidden(self, hidden: Hidden, code: str, type_: ir.Type) -> None:
        self.hidden.append(hidden)
        self.parameters.append((code, type_))

    def _function(self, name: str, result: ir.Type, leading: dict[str, ir.Type]) -> ir.Function:
        """One that takes all the parameters, after the `leading` ones."""
        local_parameter = self.compilation.target.local_parameter
        parameters = {
            f"param.{n}": local_parameter(t) if code == "L" else t
            for n, (code, t) in enumerate(self.parameters)
        }
        function = ir.Function(self.module, ir.FunctionType(result, [*(leading | parameters).values()]), name)
        for parameter, own_name in zip(function.args, leading | parameters, strict=True):
            parameter.name = own_name
        return function

    @contextlib.contextmanager
    def _defining(self, function: ir.Function) -> Iterator[None]:
        emit = ir.IRBuilder(function.append_basic_block())
        table = emit.bitcast(emit.alloca(ir.ArrayType(I64, len(self.compilation.slots) + 1)), TABLE)
        with Frame(self.compilation, emit, table).entered():
            yield

    def _kernel(self) -> ir.Function:
        kernel = self._function(self.name, ir.VoidType(), {})
        kernel.calling_convention = self.compilation.target.kernel_convention
        self.compilation.target.decorate(kernel, self.compilation)
        return kernel

    def _caller(
        self, body: ir.Function, parameters: list[ir.Value], starts: list[ir.Value]
    ) -> Callable[[], ir.Value]:
        """Fill the table, and give what calls `body`. `starts` are the addresses of the local arrays."""
        compilation, count = self.compilation, len(body.args) - 1
        replaced = {position: I64(count) for position, count in compilation.extents.items()}
        replaced |= dict(zip(self.local_sizes, starts, strict=True))
        parameters = [replaced.get(position, given) for position, given in enumerate(parameters)]
        hidden = iter(parameters[count:])
        for index, slot in enumerate(compilation.slots):
            if slot.kind != "target":
                builder().store(self._provide(slot, hidden), compilation.table_entry(index))
        return lambda: builder().call(body, [frame().table, *parameters[:count]])

    def _build_kernel(self, body: ir.Function) -> None:
        target, kernel, local = self.compilation.target, self._kernel(), self.local_sizes
        speculation.annotate(kernel, self.compilation)
        with self._defining(kernel):
            starts = target.local_arrays(
                [kernel.args[n] for n in local], list(local.values()), [self.parameters[n][1] for n in local]
            )
            status = target.run_items(self._caller(body, list(kernel.args), starts))
            if self.compilation.signature.grouped:
                call_external("jitsycl.leave", ir.VoidType(), [status], ["nounwind"])
            builder().ret_void()

    def _local_offsets(self, parameters: Sequence[ir.Value]) -> list[Value]:
        """In int64s, where each local array starts in the one block, and where that ends."""
        sizes = (as_int(size or Value(INT, parameters[n])) for n, size in self.local_sizes.items())
        return list(itertools.accumulate(((size + 15) // 16 * 2 for size in sizes), initial=as_int(0)))

    def _build_suspending_kernel(self, body: ir.Function) -> None:
        """Its local arrays lie in one block, which can be saved. Their parameters are only their sizes."""
        compilation, local = self.compilation, {n: self.parameters[n][1] for n in self.local_sizes}
        for number in local:
            self.parameters[number] = "q", I64
        pipes = [
            n for n, resource in enumerate(compilation.source.resources) if isinstance(resource, PipeSpec)
        ]
        controls = [*range(Control.WINDOWS), *(window_word(n, field) for n in pipes for field in Window)]
        for word in controls:
            self._add_hidden(Hidden("control", int(word)), "q", I64)
        self._add_hidden(Hidden("slots", 0), "P", I64.as_pointer(int(AddressSpace.GLOBAL)))
        if local:
            self._add_hidden(Hidden("local block", 0), "L", resumption.LOCAL_WORDS)

        step = self._function("jitsycl.step.late", I64, resumption.LEADING)
        with self._defining(step):
            emit, (_, _, block, control, *parameters) = builder(), step.args
            offsets = zip(self._local_offsets(parameters), local.values(), strict=False)
            call = self._caller(
                body, parameters, [emit.bitcast(emit.gep(block, [at.ir]), t) for at, t in offsets]
            )
            emit.store(control, compilation.table_entry(compilation.slots.index(suspension.CONTROL)))
            failed = emit.icmp_unsigned("!=", call(), I32(0))
            emit.ret(emit.select(failed, I64(resumption.FAILED), I64(resumption.DONE)))
        resumption.define_accessors(self.module)

        kernel = self._kernel()
        with self._defining(kernel):
            hidden = dict(zip(reversed(self.hidden), reversed(kernel.args), strict=False))
            block = resumption.LOCAL_WORDS(None)
            if local:
                (block,) = compilation.target.local_arrays(kernel.args[-1:], [None], [block.type])
            resumption.Resumption(
                {word: hidden[Hidden("control", word)] for word in controls},
                hidden[Hidden("progress", 0)],
                hidden[Hidden("slots", 0)],
                (block, self._local_offsets(kernel.args)[-1]),
            ).emit(kernel.args)
            builder().ret_void()

    def build(self) -> None:
        body = self._build_body()
        for slot in self.compilation.slots:
            if slot.kind == "local":
                self.local_sizes[len(self.parameters)] = slot.value * slot.itemsize
            if slot.kind not in ("private", "copy", "target"):
                code = {"local": "L", "geometry": "q"}.get(slot.kind, "P")
                self._add_hidden(Hidden(slot.kind, slot.value * (slot.itemsize or 1)), code, slot.pointer)
        if self.compilation.traits.suspends:
            self._build_suspending_kernel(body)
        else:
            self._build_kernel(body)
            self._define_vote()

    def _define_vote(self) -> None:
        """For `llvm.early_exits`, which cannot ask the target: `any` over the work-group."""
        bit = BIT
        vote = ir.Function(self.module, ir.FunctionType(bit, [bit]), "jitsycl.any")
        vote.attributes.add("alwaysinline")
        with Frame(self.compilation, ir.IRBuilder(vote.append_basic_block()), TABLE(None)).entered():
            builder().ret(self.compilation.target.any(MemoryScope.WORK_GROUP, vote.args[0]))

    def range_sizes(self) -> list[str]:
        """The parameters that have a plain range's sizes, from its fastest axis, if it takes them all."""
        signature, first = self.compilation.signature, len(self.parameters) - len(self.hidden)
        wanted = [Hidden("geometry", axis) for axis in range(signature.ndim)]
        if signature.grouped or not set(wanted) <= set(self.hidden):
            return []
        return [f"%param.{first + self.hidden.index(size)}" for size in wanted]

    def narrowing(self) -> tuple[list[str], int, int] | None:
        """For `llvm.narrowing`: the parameters that are sizes, which it makes int32s.

        None if 32 bits may not reach all memory.
        """
        compilation = self.compilation
        captured = [r for r in compilation.source.resources if hasattr(r, "shape")]
        if not compilation.traits.narrow or any(span(resource) >= abi.NARROW_SPAN for resource in captured):
            return None
        arguments, sizes = compilation.signature.args, list[int]()
        for _, leaf, position in abi.leaves(arguments):
            if isinstance(leaf, abi.ArrayArg | abi.LocalArg):
                sizes += range(position + 1, position + 1 + leaf.ndim)
        first_hidden = len(self.parameters) - len(self.hidden)
        sizes += [n for n, hidden in enumerate(self.hidden, first_hidden) if hidden.kind == "geometry"]
        for number in sizes:
            self.parameters[number] = "i", I32
        names = [f"%param.{number}" for number in sizes]
        return names, abi.NARROW_MARGIN, arrays.LOWEST_INDEX

    def linked(self) -> str:
        module = binding.parse_assembly(str(self.module))
        for library in self.compilation.libraries:
            module.link_in(library.final_module, preserve=True)
        for function in module.functions:
            if not function.is_declaration and not function.name.startswith((self.name, "jitsycl.")):
                function.linkage = "internal"
                if self.compilation.traits.suspends:  # only one function can be cut at its stops
                    function.add_function_attribute("alwaysinline")
        return str(module)
