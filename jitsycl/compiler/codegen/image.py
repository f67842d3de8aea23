"""Compiles a kernel from end to end, and describes the result."""

import contextlib
import gc
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from jitsycl.abi import signature as abi
from jitsycl.abi.image import KernelImage, Parameter
from jitsycl.abi.resources import has_pipes
from jitsycl.abi.source import Source
from jitsycl.abi.suspension import Control
from jitsycl.compiler import rules
from jitsycl.compiler.codegen.compilation import MAX_DEPTH, Compilation
from jitsycl.compiler.codegen.entry import Entry
from jitsycl.compiler.core.diagnostics import Refusal, explain, is_ours, refusing
from jitsycl.compiler.llvm import client
from jitsycl.compiler.llvm.job import Emitted
from jitsycl.compiler.targets import catalog
from jitsycl.compiler.targets.suspending import Suspending

rules.load()
_FRAMES_FOR_A_HELPER = 40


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
    shares_out = (compilation.atomic or has_pipes(compilation.source.resources)) and not compilation.axes_read
    if shares_out or not (compilation.stores or compilation.atomic):
        return ()
    return tuple(axis for axis in range(compilation.signature.ndim) if axis not in compilation.axes_read)


@global_compiler_lock
def compile_kernel(
    source: Source, signature: abi.Signature, options: abi.Options, traits: abi.Traits
) -> KernelImage:
    name, start = source.function.__name__, time.perf_counter()
    if traits.suspends:  # which `llvm.narrowing` cannot see through
        traits = traits._replace(narrow=False)
    target = catalog.by_name(traits.target)
    seen: Any = Suspending(target) if traits.suspends else target
    compilation = Compilation(source, signature, options, seen, traits)
    entry = Entry(compilation)
    try:
        with _room_to_compile(), refusing():
            entry.build()
            llvm = "" if traits.interpreted else entry.linked()
    except Refusal as refusal:
        error = explain(name, refusal if refusal.trail else refusal.at(source.function.__code__, 0))
        raise error from error.__cause__
    finally:
        # It is meant to be weak, but its models hold their types, and those the user's constants.
        compilation.context.data_model_manager._cache.clear()  # noqa: SLF001
    used = (source.resources[slot.value] for slot in compilation.slots if slot.kind == "resource")
    if traits.suspends and not has_pipes(used):
        # It names a pipe and never calls it, as under `if DEBUG:`, so it gets an ordinary launch.
        return compile_kernel(source, signature, options, traits._replace(suspends=False))
    if traits.interpreted:
        emitted = Emitted(b"", "", list(range(len(entry.parameters))))
    else:
        fuel = int(Control.FUEL) if traits.suspends else None
        job = target.job(compilation, llvm, entry.name)
        job = job._replace(narrowing=entry.narrowing(), fuel_word=fuel, range_sizes=entry.range_sizes())
        emitted = client.emit(name, job)
    written = {
        kind: sorted(o.index for o in compilation.written if o.kind == kind)
        for kind in ("argument", "resource")
    }
    return KernelImage(
        target=traits.target,
        entry=entry.name,
        code=emitted.code,
        llvm=emitted.llvm,
        parameters=tuple(Parameter(n, entry.parameters[n][0]) for n in emitted.parameters),
        hidden=tuple(entry.hidden),
        value_count=len(entry.parameters),
        local_sizes=tuple(entry.local_sizes),
        written=tuple(written["argument"]),
        atomic=tuple(sorted(o.index for o in compilation.atomic if o.kind == "argument")),
        resources_written=tuple(written["resource"]),
        pipes_read=tuple(sorted(compilation.pipes_read)),
        aspects=tuple(sorted(compilation.aspects | _aspects_in(emitted.llvm))),
        sites=tuple(compilation.sites),
        private_bytes=sum(s.value * s.itemsize * s.copies for s in compilation.slots if s.kind == "private"),
        frame_words=emitted.frame_words,
        has_edge_groups=emitted.has_edge_groups,
        build_options=target.build_options(options),
        apart=tuple(sorted(compilation.apart)),
        unread_axes=_unread_axes(compilation),
        is_built_in=all(map(is_ours, source.codes)),
        reads=tuple(source.reader.reads if source.reader else ()),
        reads_digest=source.reader.digest if source.reader else "",
        name=name,
        compile_seconds=time.perf_counter() - start,
    )
