"""What a kernel with a loop takes for granted about its arrays, only for speed.

Each launch tests it, and takes a general variant if it does not hold. Neither changes a result.
"""

from llvmlite import ir

from jitsycl.abi import signature as abi
from jitsycl.compiler.codegen.compilation import Compilation


def _may_keep_apart(compilation: Compilation) -> bool:
    """LLVM would then move accesses past barriers, atomics and fences. A captured array may be any other.

    Where an assignment already needs two arrays `apart`, the variant for those that overlap may be refused.
    """
    if compilation.signature.grouped or compilation.atomic or compilation.has_fence:
        return False
    return not (compilation.source.resources or compilation.apart or compilation.traits.overlapping)


def annotate(kernel: ir.Function, compilation: Compilation) -> None:
    """Once the body has been lowered."""
    reader, arguments = compilation.source.reader, compilation.signature.args
    if reader is None or not (compilation.has_loop and compilation.speculates):
        return
    arrays = [leaf.position for leaf in abi.leaves(arguments) if isinstance(leaf.type, abi.ArrayArg)]
    if compilation.target.joins_loads and arrays and reader.are_aligned(arrays):
        for position in arrays:
            kernel.args[position].attributes.align = abi.VECTOR_ALIGNMENT
    # Then an element that a loop updates can stay in a register, and what it only reads is read once.
    if compilation.stores_in_a_loop and len(arrays) > 1 and _may_keep_apart(compilation):
        written = [origin.index for origin in compilation.written if origin.kind == "argument"]
        compilation.apart |= {(min(a, b), max(a, b)) for a in written for b in arrays if a != b}
        for position in arrays:
            kernel.args[position].add_attribute("noalias")
