"""Gives a result as the kind of array that the caller passed: ours, NumPy's, dpnp's, CuPy's or PyTorch's."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from jitsycl.abi.classes import package_of
from jitsycl.arrays.array import Array
from jitsycl.runtime.interop.importing import view_of
from jitsycl.runtime.transfers import copies
from jitsycl.runtime.view import View

_LIBRARIES = "dpnp", "cupy", "torch"


def _library(thing: object) -> str | None:
    """A subclass counts as its library's."""
    return next((name for base in type(thing).__mro__ if (name := package_of(base)) in _LIBRARIES), None)


def device_view(thing: object) -> View | None:
    """`view_of`, which is spared asking the drivers about what is plainly on the host."""
    is_plain = thing is None or isinstance(thing, int | float | complex | np.generic | np.ndarray)
    return None if is_plain else view_of(thing)


def model_of(things: Iterable[object]) -> object:
    """The one that results take after: the first on a device, or else a host tensor, or None for NumPy."""
    listed = list(things)
    found = next((thing for thing in listed if device_view(thing) is not None), None)
    return next(filter(_library, listed), None) if found is None else found


def is_ours(model: object) -> bool:
    """Whether its results are `Array`s. Only those can be given without waiting, or in a graph."""
    return model is not None and _library(model) is None


def like(model: Any, result: View) -> Any:
    """`result`, with no copy unless `model` is on the host. With no axes, NumPy's is a scalar."""
    if model is None:
        host = copies.to_host(result)
        return host if host.ndim else host[()]
    match _library(model):
        case "dpnp":  # it refuses to combine arrays of different queues
            return sys.modules["dpnp"].asarray(Array(result)).to_device(model.sycl_queue)
        case "torch" if model.device.type == "cpu":
            return sys.modules["torch"].from_numpy(copies.to_host(result))
        case str(name):
            return sys.modules[name].from_dlpack(Array(result))
    return Array(result)
