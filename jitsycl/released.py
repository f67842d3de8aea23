"""Keeps the paths alive under which released pickles name our functions and classes."""

import sys
from types import ModuleType

from jitsycl import errors
from jitsycl.arrays import array, pointers
from jitsycl.kernels import launch
from jitsycl.runtime.cache import images, programs
from jitsycl.runtime.devices import discovery, selection
from jitsycl.runtime.scheduling import timeline

#: Modules of `jitsycl.runtime` that are gone. One stands in for them all, with our public names and these.
_GONE = "allocation array context device event pool program_cache queue registry timeline transfer".split()
_HEIRS = array, pointers, images, programs, discovery, selection, timeline


def register() -> None:
    stand_in = ModuleType("jitsycl.runtime")
    for heir in (*_HEIRS, sys.modules["jitsycl"]):
        vars(stand_in).update({key: value for key, value in vars(heir).items() if not key.startswith("__")})
    sys.modules.update({f"jitsycl.runtime.{name}": stand_in for name in _GONE})
    vars(launch)["_UnusableArgument"] = errors.LaunchStateError
