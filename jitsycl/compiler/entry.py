"""Builds a kernel's entry point around its Python function, and the image from both."""

from __future__ import annotations

import contextlib
import gc
import inspect
import itertools
import math
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock

from jitsycl.abi import signature as abi
from jitsycl.abi.classes import record_class
from jitsycl.abi.image import Hidden, KernelImage, Parameter
from jitsycl.abi.resources import PipeSpec
from jitsycl.abi.source import Source
from jitsycl.abi.suspension import Control, Window, window_word
from jitsycl.compiler import backend, dpex, resumption, rules, suspension, targets
from jitsycl.compiler.compilation import MAX_DEPTH, Compilation
from jitsycl.compiler.contexts import TABLE
from jitsycl.compiler.diagnostics import Refusal, explain, is_ours, refusing
from jitsycl.compiler.rules import arrays, conversion
from jitsycl.compiler.rules.conversion import as_int
from jitsycl.compiler.slots import Slot
from jitsycl.compiler.targets.base import call_external
from jitsycl.compiler.targets.suspending import Suspending
from jitsycl.compiler.types import INT, NEVER, Array, Constant, Scalar, memory_type
from jitsycl.compiler.values import Frame, Value, builder, bundle, frame, wrap
from jitsycl.lang.dtypes import python_dtype
from jitsycl.lang.memory import AddressSpace, MemoryScope

rules.load()
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_HUGE_LIMIT = 2**48
_FRAMES_FOR_A_HELPER = 40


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
            return bundle("tuple", items, arg.cls or (arg.fields and record_class(arg.fields)))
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
        signature, function = compilation.signature, compilation.objects.function(compilation.source.function)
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
        if slot.kind == "copy":
            return _I64(0)
        if slot.kind != "private":
            return next(words)
        storage = builder().alloca(ir.ArrayType(slot.pointer.pointee, slot.value * slot.copies))
        storage.align = 8
        return builder().bitcast(storage, slot.pointer)

    def _add_hidden(self, hidden: Hidden, code: str, type_: ir.Type) -> None:
        self.hidden.append(hidden)
        self.words.append((code, type_))

    def _function(self, name: str, result: ir.Type, leading: dict[str, ir.Type]) -> ir.Function:
        """One that takes every word, after the `leading` parameters."""
        local_word = self.compilation.target.local_word
        words = {f"word.{n}": local_word(t) if code == "L" else t for n, (code, t) in enumerate(self.words)}
        function = ir.Function(self.module, ir.FunctionType(result, [*(leading | words).values()]), name)
        for parameter, own_name in zip(function.args, leading | words, strict=True):
            parameter.name = own_name
        return function

    @contextlib.contextmanager
    def _defining(self, function: ir.Function) -> Iterator[None]:
        emit = ir.IRBuilder(function.append_basic_block())
        table = emit.bitcast(emit.alloca(ir.ArrayType(_I64, len(self.compilation.slots) + 1)), TABLE)
        with Frame(self.compilation, emit, table).entered():
            yield

    def _kernel(self) -> ir.Function:
        kernel = self._function(self.name, ir.VoidType(), {})
        kernel.calling_convention = self.compilation.target.kernel_convention
        self.compilation.target.decorate(kernel, self.compilation)
        return kernel

    def _caller(
        self, body: ir.Function, words: list[ir.Value], starts: list[ir.Value]
    ) -> Callable[[], ir.Value]:
        """Fill the table, and give what calls `body`. `starts` are the addresses of the local arrays."""
        compilation, count = self.compilation, len(body.args) - 1
        words = list((dict(enumerate(words)) | dict(zip(self.local_sizes, starts, strict=True))).values())
        hidden_words = iter(words[count:])
        for index, slot in enumerate(compilation.slots):
            if slot.kind != "target":
                builder().store(self._provide(slot, hidden_words), compilation.table_entry(index))
        return lambda: builder().call(body, [frame().table, *words[:count]])

    def _build_kernel(self, body: ir.Function) -> None:
        target, kernel, local = self.compilation.target, self._kernel(), self.local_sizes
        with self._defining(kernel):
            starts = target.local_arrays(
                [kernel.args[n] for n in local], list(local.values()), [self.words[n][1] for n in local]
            )
            status = target.run_items(self._caller(body, list(kernel.args), starts))
            if self.compilation.signature.grouped:
                call_external("jitsycl.leave", ir.VoidType(), [status], ["nounwind"])
            builder().ret_void()

    def _local_offsets(self, words: Sequence[ir.Value]) -> list[Value]:
        """In int64s, where each local array starts in the one block, and where that ends."""
        sizes = (as_int(size or Value(INT, words[n])) for n, size in self.local_sizes.items())
        return list(itertools.accumulate(((size + 15) // 16 * 2 for size in sizes), initial=as_int(0)))

    def _build_suspending_kernel(self, body: ir.Function) -> None:
        """Its local arrays lie in one block, which can be saved, and their words are only their sizes."""
        compilation, local = self.compilation, {n: self.words[n][1] for n in self.local_sizes}
        for number in local:
            self.words[number] = "q", _I64
        pipes = [
            n for n, resource in enumerate(compilation.source.resources) if isinstance(resource, PipeSpec)
        ]
        controls = [*range(Control.WINDOWS), *(window_word(n, field) for n in pipes for field in Window)]
        for word in controls:
            self._add_hidden(Hidden("control", int(word)), "q", _I64)
        self._add_hidden(Hidden("slots", 0), "P", _I64.as_pointer(int(AddressSpace.GLOBAL)))
        if local:
            self._add_hidden(Hidden("local block", 0), "L", resumption.LOCAL_WORDS)

        step = self._function("jitsycl.step.late", _I64, resumption.LEADING)
        with self._defining(step):
            emit, (_, _, block, control, *words) = builder(), step.args
            offsets = zip(self._local_offsets(words), local.values(), strict=False)
            call = self._caller(body, words, [emit.bitcast(emit.gep(block, [at.ir]), t) for at, t in offsets])
            emit.store(control, compilation.table_entry(compilation.slots.index(suspension.CONTROL)))
            failed = emit.icmp_unsigned("!=", call(), _I32(0))
            emit.ret(emit.select(failed, _I64(resumption.FAILED), _I64(resumption.DONE)))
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
                self.local_sizes[len(self.words)] = slot.value * slot.itemsize
            if slot.kind not in ("private", "copy", "target"):
                code = {"local": "L", "geometry": "q"}.get(slot.kind, "P")
                self._add_hidden(Hidden(slot.kind, slot.value * (slot.itemsize or 1)), code, slot.pointer)
        if self.compilation.traits.suspends:
            self._build_suspending_kernel(body)
        else:
            self._build_kernel(body)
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
        sizes, word = list[int](), 0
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
            if not function.is_declaration and not function.name.startswith((self.name, "jitsycl.")):
                function.linkage = "internal"
                if self.compilation.traits.suspends:  # only one function can be cut at its stops
                    function.add_function_attribute("alwaysinline")
        return str(module)


def _aspects_in(llvm: str) -> set[str]:
    code = llvm.partition("define ")[2]
    return {
        aspect
        for aspect, name in (("fp64", "double"), ("fp16", "half"))
        if re.search(rf"[ (<]{name}\b", code)
    }


@contextlib.contextmanager
def _room_to_compile() -> Iterator[None]:
    """A helper is compiled from within the statement that calls it.

    Nearly all that is made lives until the end, and collecting would go through it again and again.
    """
    limit, collects = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(limit + MAX_DEPTH * _FRAMES_FOR_A_HELPER)
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collects:
            gc.enable()


def _unread_axes(compilation: Compilation) -> tuple[int, ...]:
    """A kernel that reads no id at all may share out its work through atomics or a pipe."""
    has_pipe = any(isinstance(resource, PipeSpec) for resource in compilation.source.resources)
    shares_out = (compilation.atomic or has_pipe) and not compilation.axes_read
    if shares_out or not (compilation.stores or compilation.atomic):
        return ()
    return tuple(axis for axis in range(compilation.signature.ndim) if axis not in compilation.axes_read)


@global_compiler_lock
def compile_kernel(
    source: Source, signature: abi.Signature, options: abi.Options, traits: abi.Traits
) -> KernelImage:
    name, start = source.function.__name__, time.perf_counter()
    target = targets.by_name(traits.target)
    seen: Any = Suspending(target) if traits.suspends else target
    compilation = Compilation(source, signature, options, seen, traits)
    entry = _Entry(compilation)
    try:
        with _room_to_compile(), refusing():
            entry.build()
            llvm = "" if target.interpreted else entry.linked()
    except Refusal as refusal:
        error = explain(name, refusal if refusal.trail else refusal.at(source.function.__code__, 0))
        raise error from error.__cause__
    finally:
        # It is meant to be weak, but its models hold their types, and those the user's constants.
        compilation.context.data_model_manager._cache.clear()
    used = (source.resources[slot.value] for slot in compilation.slots if slot.kind == "resource")
    if traits.suspends and not any(isinstance(resource, PipeSpec) for resource in used):
        # It names a pipe and never calls it, as under `if DEBUG:`, so it gets an ordinary launch.
        return compile_kernel(source, signature, options, traits._replace(suspends=False))
    if target.interpreted:
        emitted = backend.Emitted(b"", "", list(range(len(entry.words))))
    else:
        fuel = int(Control.FUEL) if traits.suspends else None
        job = target.job(compilation, llvm, entry.name)
        emitted = backend.emit(name, {**job, "narrowing": entry.narrowing(), "fuel_word": fuel})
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
        private_bytes=sum(s.value * s.itemsize * s.copies for s in compilation.slots if s.kind == "private"),
        frame_words=emitted.frame_words,
        build_options=target.build_options(options),
        apart=tuple(sorted(compilation.apart)),
        unread_axes=_unread_axes(compilation),
        is_built_in=all(map(is_ours, source.codes)),
        reads=tuple(source.reader.reads if source.reader else ()),
        reads_digest=source.reader.digest if source.reader else "",
        name=name,
        compile_seconds=time.perf_counter() - start,
    )
