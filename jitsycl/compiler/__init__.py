"""A function and its argument types in, a `KernelImage` out. Loaded only on a cache miss."""

from __future__ import annotations

from jitsycl.abi.image import KernelImage
from jitsycl.abi.signature import Options, Signature
from jitsycl.abi.source import Source


def compile_kernel(
    source: Source, signature: Signature, options: Options, target: str, fp64: bool
) -> KernelImage:
    from jitsycl.compiler import backend

    if target != "sim":
        backend.start()  # It loads LLVM on another core while we import Numba.
    from jitsycl.compiler import entry

    return entry.compile_kernel(source, signature, options, target, fp64)
