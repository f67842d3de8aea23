"""Looks for missing packages, and for versions that clash."""

import os
import platform
import shlex
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from jitsycl.compiler.dpex.location import numba_dpex_directory
from jitsycl.doctor.finding import Finding
from jitsycl.drivers.sycl.environment import TESTED, installed_file, sycl_release
from jitsycl.errors import CompileError

#: Numba and dpctl each work only with certain versions of these.
_PINNED_BY_OTHERS = {"numba": ("llvmlite", "numpy"), "dpctl": ("intel-sycl-rt",), "dpnp": ("dpctl",)}


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _needs(package: str) -> list[Requirement]:
    listed = map(Requirement, (metadata.requires(package) or ()) if _version(package) else ())
    return [need for need in listed if need.marker is None or need.marker.evaluate({"extra": ""})]


def packages() -> Iterator[Finding]:
    needs = [("jitsycl", need) for need in _needs("jitsycl")]
    needs += [(by, n) for by, names in _PINNED_BY_OTHERS.items() for n in _needs(by) if n.name in names]
    versions = [f"{name} {_version(name)}" for name in ("numba", "numpy", "dpctl") if _version(name)]
    yield Finding("ok", ", ".join([f"Python {platform.python_version()}", *versions]))
    if _version("jitsycl") is None:
        yield Finding(
            "note", "jitsycl was not installed with pip, so the versions that it needs are unknown."
        )
    for by, need in needs:
        found = _version(need.name)
        if found is None or not need.specifier.contains(found, prereleases=True):
            wanted = f"{need.name}{need.specifier}"
            state = "it is missing" if found is None else f"{found} is installed: a version clash"
            command = shlex.join([sys.executable, "-m", "pip", "install", wanted])
            yield Finding("problem", f"{by} needs {wanted}, but {state}. Run:\n  {command}")


def compiler() -> Finding | None:
    """Why no kernel can be compiled, if so."""
    try:
        numba_dpex_directory()
    except CompileError as error:
        return Finding("problem", str(error))
    return None


def libraries(loaded: Iterable[str]) -> Iterator[Finding]:
    """`loaded` are the files of Intel's runtime that a process had open after it had listed the devices."""
    for path in map(Path, loaded):
        if path.name.startswith("libsycl.") and (release := sycl_release(path)) not in TESTED:
            yield Finding(
                "note",
                f"{path} is of release {release or 'unknown'}, with which jitsycl has not been tested.\n"
                "It is used through dpctl's public interface alone, so builds are slower, pipes suspend, "
                "and there are no native handles.",
            )
        ours = installed_file(f"lib/{path.name.partition('.so')[0]}.so")
        if ours is not None and path.parent.resolve() != ours.parent.resolve():
            settings = [name for name in ("LD_LIBRARY_PATH", "LD_PRELOAD") if os.environ.get(name)]
            yield Finding(
                "problem",
                f"{path} was loaded in place of the one in {ours.parent}, and their versions may clash.\n"
                f"Unset {' and '.join(settings) or 'LD_LIBRARY_PATH'}, "
                "or use a shell without oneAPI's setvars.sh.",
            )
