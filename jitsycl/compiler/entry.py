"""Builds a kernel's entry point around its Python function, and the image from both."""

from __future__ import annotations

import collections
import inspect
import itertools
import math
import re
import time
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock

from jitsycl.abi import signature as abi
from jitsycl.abi.image import Hidden, KernelImage, Parameter
from jitsycl.abi.source import Source
from jitsycl.compiler import backend, dpex, rules, targets
from jitsycl.compiler.compilation import Compilation
from jitsycl.compiler.contexts import TABLE
from jitsycl.compiler.diagnostics import Refusal, explain
from jitsycl.compiler.rules import arrays, conversion
from jitsycl.compiler.slots import Slot
from jitsycl.compiler.targets.base import call_external
from jitsycl.compiler.types import INT, NEVER, Array, Constant, Scalar, memory_type
from jitsycl.compiler.values import Frame, Value, builder, bundle, wrap
from jitsycl.lang.dtypes import python_dtype
from jitsycl.lang.memory import AddressSpace, MemoryScope

rules.load()
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_HUGE_LIMIT = 2**48


class _Entry:
    """The entry takes every word. The back end then drops those that turn out unused."""

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        self.module = compilation.context.create_module("entry")
        self.name = "jitsycl_" + re.sub(r"\W", "_", compilation.source.function.__name__, flags=re.A)
        #: The `struct` code and LLVM type of each word.
        self.words: list[tuple[str, ir.Type]] = []
        self.hidden: list[Hidden] = []
        #: The size in bytes of each local array, by its word, if it is known.
        self.local_sizes: dict[int, int | None] = {}
        for leaf in abi.leaves(compilation.signature.args):
            if isinstance(leaf, abi.LocalArg):
                self.local_sizes[len(self.words)] = (
                    leaf.shape and math.prod(leaf.shape) * leaf.dtype.itemsize
                ) or None
            self.words += self._words_of(leaf)

    def _scalar_dtype(self, arg: abi.ScalarArg) -> np.dtype[Any]:
        if arg.python and arg.dtype.kind in "fc":
            return python_dtype(arg.dtype.kind, self.compilation.real)
        return arg.dtype

    def _words_of(self, leaf: abi.Arg) -> list[tuple[str, ir.Type]]:
        if isinstance(leaf, abi.ArrayArg | abi.LocalArg):
            is_local = isinstance(leaf, abi.LocalArg)
            space = AddressSpace.LOCAL if is_local else AddressSpace.GLOBAL
            pointer = memory_type(leaf.dtype).as_pointer(int(space))
            return [("L" if is_local else "P", pointer)] + [("q", _I64)] * (abi.word_count(leaf) - 1)
        if not isinstance(leaf, abi.ScalarArg):
            return []
        dtype = self._scalar_dtype(leaf)
        code = {"?": "B", "e": "f", "F": "f", "D": "d", "l": "q", "L": "Q"}.get(dtype.char, dtype.char)
        return [(code, memory_type(np.dtype(code)))] * abi.word_count(leaf)

    def _argument(self, arg: abi.Arg, name: str, words: Any) -> Value:
        """The Python-level value of an argument, from the next few of the numbered `words`."""
        if isinstance(arg, abi.ConstArg):
            return wrap(arg.value)
        if isinstance(arg, abi.TupleArg):
            items = [self._argument(*pair, words) for pair in zip(arg.items, arg.labels(name), strict=True)]
            named: Any = collections.namedtuple
            return bundle("tuple", items, arg.fields and named("Fields", arg.fields, rename=True))
        numbers, own = zip(*itertools.islice(words, abi.word_count(arg)), strict=True)
        if isinstance(arg, abi.ScalarArg):
            given = [Value(Scalar(self.words[n][0]), word) for n, word in zip(numbers, own, strict=True)]
            value = conversion.make_complex(*given) if len(given) == 2 else given[0]
            return conversion.convert(value, Scalar(self._scalar_dtype(arg), arg.python))
        origins = frozenset([arrays.Origin("argument", numbers[0], name)])
        is_local = isinstance(arg, abi.LocalArg)
        limit = _HUGE_LIMIT if getattr(arg, "huge", False) else abi.INDEX_LIMIT
        shape = [conversion.bounded(size, 0, limit) for size in own[1 : 1 + arg.ndim]]
        if isinstance(arg, abi.LocalArg) and arg.shape:
            shape = list(map(wrap, arg.shape))
        strides = None
        if isinstance(arg, abi.ArrayArg) and arg.layout != "C":
            strides = [Value(INT, stride) for stride in own[1 + arg.ndim :]]
            if arg.layout == "R":
                strides[-1] = wrap(1)
        space = AddressSpace.LOCAL if is_local else AddressSpace.GLOBAL
        return arrays.make_array(Array(arg.dtype, arg.ndim, space, origins), own[0], shape, strides)

    def _build_body(self) -> ir.Function:
        """A function of the table and the arguments' words that calls the user's function."""
        compilation = self.compilation
        signature, function = compilation.signature, compilation.source.function
        types = [TABLE, *(type_ for _, type_ in self.words)]
        body = ir.Function(self.module, ir.FunctionType(_I32, types), "body")
        body.attributes.add("alwaysinline")
        body.calling_convention = "spir_func"
        with Frame(compilation, ir.IRBuilder(body.append_basic_block()), body.args[0]).entered():
            compilation.target.begin_body()
            item_type = dpex.NdItemType if signature.grouped else dpex.ItemType
            values = [Value(item_type(signature.ndim))] if signature.takes_item else []
            names = list(inspect.signature(function, follow_wrapped=False).parameters)[len(values) :]
            words = enumerate(body.args[1:])
            values += [self._argument(*pair, words) for pair in zip(signature.args, names, strict=True)]
            result = compilation.call(function, values)
            if result.type not in (Constant(None), NEVER):
                raise Refusal(
                    f"a kernel cannot return a value, and this one returns {result.describe()}",
                    "Write the result into an array argument.",
                ).at(function.__code__, len(function.__code__.co_code) - 2)
            builder().ret(_I32(0))
        return body

    def _provide(self, slot: Slot, words: Any) -> ir.Value:
        if slot.kind != "private":
            return next(words)
        storage = builder().alloca(ir.ArrayType(slot.pointer.pointee, slot.value))
        storage.align = 8
        return builder().bitcast(storage, slot.pointer)

    def build(self) -> None:
        compilation = self.compilation
        body = self._build_body()
        argument_words = len(self.words)
        for slot in compilation.slots:
            if slot.kind == "local":
                self.local_sizes[len(self.words)] = slot.value * slot.itemsize
            if slot.kind not in ("private", "target"):
                self.hidden.append(Hidden(slot.kind, slot.value * (slot.itemsize or 1)))
                self.words.append(({"local": "L", "geometry": "q"}.get(slot.kind, "P"), slot.pointer))
        target = compilation.target
        types = [target.local_word(type_) if code == "L" else type_ for code, type_ in self.words]
        kernel = ir.Function(self.module, ir.FunctionType(ir.VoidType(), types), self.name)
        kernel.calling_convention = compilation.target.kernel_convention
        compilation.target.decorate(kernel, compilation)
        for number, word in enumerate(kernel.args):
            word.name = f"word.{number}"
        emit = ir.IRBuilder(kernel.append_basic_block())
        table = emit.bitcast(emit.alloca(ir.ArrayType(_I64, len(compilation.slots) + 1)), TABLE)
        with Frame(compilation, emit, table).entered():
            words, local = list(kernel.args), self.local_sizes
            starts = target.local_arrays(
                [words[n] for n in local], list(local.values()), [self.words[n][1] for n in local]
            )
            for number, start in zip(local, starts, strict=True):
                words[number] = start
            hidden_words = iter(words[argument_words:])
            for index, slot in enumerate(compilation.slots):
                if slot.kind != "target":
                    emit.store(self._provide(slot, hidden_words), compilation.table_entry(index))
            status = target.run_items(lambda: emit.call(body, [table, *words[:argument_words]]))
            if compilation.signature.grouped:
                call_external("jitsycl.leave", ir.VoidType(), [status], ["nounwind"])
            emit.ret_void()
        self._define_vote()

    def _define_vote(self) -> None:
        """For `child.meetings`, which cannot ask the target: `any` over the work-group."""
        bit = ir.IntType(1)
        vote = ir.Function(self.module, ir.FunctionType(bit, [bit]), "jitsycl.any")
        vote.attributes.add("alwaysinline")
        with Frame(self.compilation, ir.IRBuilder(vote.append_basic_block()), TABLE(None)).entered():
            builder().ret(self.compilation.target.any(MemoryScope.WORK_GROUP, vote.args[0]))

    def narrowing(self) -> dict[str, Any] | None:
        """For `child.narrowing`: the words that are sizes, which it makes int32s.

        None if 32 bits may not reach all memory.
        """
        compilation = self.compilation
        captured = [r for r in compilation.source.resources if hasattr(r, "shape")]
        if not compilation.traits.narrow or any(
            math.prod(resource.shape) * resource.dtype.itemsize >= abi.NARROW_SPAN for resource in captured
        ):
            return None
        sizes, word = [], 0
        for leaf in abi.leaves(compilation.signature.args):
            if isinstance(leaf, abi.ArrayArg | abi.LocalArg):
                sizes += range(word + 1, word + 1 + leaf.ndim)
            word += abi.word_count(leaf)
        sizes += [number for number, hidden in enumerate(self.hidden, word) if hidden.kind == "geometry"]
        for number in sizes:
            self.words[number] = "i", _I32
        names = [f"%word.{number}" for number in sizes]
        return {"sizes": names, "margin": abi.NARROW_MARGIN, "lowest_index": arrays.LOWEST_INDEX}

    def linked(self) -> str:
        module = binding.parse_assembly(str(self.module))
        for library in self.compilation.libraries:
            module.link_in(library.final_module, preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in (self.name, "jitsycl.any"):
                function.linkage = "internal"
        return str(module)


def _aspects_in(llvm: str) -> set[str]:
    code = llvm.partition("define ")[2]
    return {
        aspect
        for aspect, name in (("fp64", "double"), ("fp16", "half"))
        if re.search(rf"[ (<]{name}\b", code)
    }


@global_compiler_lock
def compile_kernel(
    source: Source, signature: abi.Signature, options: abi.Options, traits: abi.Traits
) -> KernelImage:
    name, start = source.function.__name__, time.perf_counter()
    target = targets.by_name(traits.target)
    compilation = Compilation(source, signature, options, target, traits)
    entry = _Entry(compilation)
    try:
        entry.build()
    except Refusal as refusal:
        error = explain(name, refusal)
        raise error from error.__cause__
    finally:
        # It is meant to be weak, but its models hold their types, and those the user's constants.
        compilation.context.data_model_manager._cache.clear()
    if target.interpreted:
        emitted = backend.Emitted(b"", "", list(range(len(entry.words))))
    else:
        job = target.job(compilation, entry.linked(), entry.name)
        emitted = backend.emit(name, {**job, "narrowing": entry.narrowing()})
    written = {
        kind: sorted(o.index for o in compilation.written if o.kind == kind)
        for kind in ("argument", "resource")
    }
    return KernelImage(
        target=traits.target,
        entry=entry.name,
        code=emitted.code,
        llvm=emitted.llvm,
        parameters=tuple(Parameter(word, entry.words[word][0]) for word in emitted.words),
        hidden=tuple(entry.hidden),
        word_count=len(entry.words),
        local_words=tuple(entry.local_sizes),
        written=tuple(written["argument"]),
        atomic=tuple(sorted(o.index for o in compilation.atomic if o.kind == "argument")),
        resources_written=tuple(written["resource"]),
        pipes_read=tuple(sorted(compilation.pipes_read)),
        aspects=tuple(sorted(compilation.aspects | _aspects_in(emitted.llvm))),
        sites=tuple(compilation.sites),
        private_bytes=sum(s.value * s.itemsize for s in compilation.slots if s.kind == "private"),
        build_options=target.build_options(options),
        name=name,
        compile_seconds=time.perf_counter() - start,
    )
