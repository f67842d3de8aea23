"""A function and its argument types in, a `KernelImage` out. Loaded only on a cache miss."""

import contextlib
import gc

from jitsycl.abi.image import KernelImage
from jitsycl.abi.resources import has_pipes
from jitsycl.abi.signature import Options, Signature, Traits
from jitsycl.abi.source import Source
from jitsycl.shadows import standard_modules

#: Numba goes on importing modules throughout its first compile.
_has_compiled = False


def compile_kernel(source: Source, signature: Signature, options: Options, traits: Traits) -> KernelImage:
    global _has_compiled
    with contextlib.nullcontext() if _has_compiled else standard_modules():
        from jitsycl.compiler.llvm import client

        if not traits.interpreted:
            client.start()  # It loads LLVM on another core while we import Numba.
        from jitsycl.compiler.codegen import image

        compiled = image.compile_kernel(source, signature, options, traits)
    _has_compiled = True
    if has_pipes(source.resources):
        gc.collect()  # Numba's cycles would keep a dropped pipe alive, and a kernel waiting on it
    return compiled
