"""The parts of `numba_dpex.core` that programs import, under the same paths."""

import importlib

from jitsycl.compat.core import exceptions

__all__ = ["exceptions"]


def __getattr__(name: str) -> object:
    if name != "types":  # which waits until it is asked for, as it imports Numba
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.types")
