"""Compares the GPUs that Linux knows of with those that jitsycl lists."""

import contextlib
import getpass
import grp
import importlib.util
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jitsycl import config
from jitsycl.doctor.finding import Finding
from jitsycl.drivers.sycl import ze_loader
from jitsycl.runtime.cache import disk
from jitsycl.units import format_bytes

_INTEL, _NVIDIA, _DISPLAY_CLASS = "0x8086", "0x10de", "0x03"
_LIBRARIES = "usr/lib", "usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/local/lib"
_DRIVERS = "intel-opencl/libigdrcl.so", "libze_intel_gpu.so*"
_SELECTORS = "ONEAPI_DEVICE_SELECTOR", "SYCL_DEVICE_ALLOWLIST", "OCL_ICD_VENDORS"


def _cards(root: Path, vendor: str) -> list[Path]:
    found = []
    for card in sorted(root.glob("sys/bus/pci/devices/*")):
        with contextlib.suppress(OSError):
            if (card / "class").read_text().startswith(_DISPLAY_CLASS):
                found += [card] * ((card / "vendor").read_text().strip() == vendor)
    return found


def _why_denied(node: Path) -> str:
    number = node.stat().st_gid
    try:
        group, user = grp.getgrgid(number), getpass.getuser()
    except (KeyError, OSError):
        return f"it belongs to group {number}. Start the container with --group-add {number}."
    if number in (os.getegid(), *os.getgroups()):
        return f"its group '{group.gr_name}' may not use it. It should belong to 'render', with mode 660."
    if user in group.gr_mem:
        return f"you joined the group '{group.gr_name}' after this session began. Log out and in again."
    return (
        f"you are not in the group '{group.gr_name}', which owns this render node. Log in again after:\n"
        f"  sudo usermod -aG {group.gr_name} {user}"
    )


def _why_no_intel_gpu(root: Path, card: Path) -> str:
    nodes = [root / "dev/dri" / entry.name for entry in card.glob("drm/renderD*")]
    if not nodes:
        return (
            "Linux has no driver loaded for it. It needs i915 or xe, and a recent GPU needs a recent kernel."
        )
    if not nodes[0].exists():
        return f"{nodes[0]} is missing. Start the container with --device /dev/dri."
    if not os.access(nodes[0], os.R_OK | os.W_OK):
        return f"{nodes[0]} cannot be opened: {_why_denied(nodes[0])}"
    for name in filter(os.environ.get, _SELECTORS):
        return f"{name}={os.environ[name]} may be hiding it. Unset that."
    drivers = [path for place in _LIBRARIES for name in _DRIVERS for path in root.glob(f"{place}/{name}")]
    if drivers:
        return (
            f"the compute driver {drivers[0]} did not take it. A recent GPU needs a newer intel-opencl-icd."
        )
    return "its compute driver is missing. On Debian and Ubuntu, run:\n  sudo apt install intel-opencl-icd"


def _why_no_nvidia_gpu(root: Path) -> Finding:
    start = "There is an NVIDIA GPU, but it is not listed: "
    if importlib.util.find_spec("cuda") is None:
        return Finding("note", start + 'to use it, run pip install ".[cuda]" in jitsycl\'s directory.')
    if not (root / "dev/nvidiactl").exists():
        return Finding("problem", start + "its driver is missing. Install one for CUDA 13.")
    return Finding(
        "problem", start + "it needs compute capability 7.5 and a driver for CUDA 13. See nvidia-smi."
    )


def gpus(listed: Sequence[str], root: Path = Path("/")) -> Iterator[Finding]:
    """`listed` has "backend:kind" for each device."""
    intel, nvidia = _cards(root, _INTEL), _cards(root, _NVIDIA)
    if not {"opencl:gpu", "level_zero:gpu"} & set(listed):
        for card in intel:
            cause = _why_no_intel_gpu(root, card)
            yield Finding("problem", f"There is an Intel GPU at {card.name}, but it is not listed: {cause}")
    if nvidia and "cuda:gpu" not in listed:
        yield _why_no_nvidia_gpu(root)
    if not (intel or nvidia or any(kind.endswith(":gpu") for kind in listed)):
        yield Finding("note", "Linux shows no Intel or NVIDIA GPU here.")


def level_zero(
    listed: Sequence[str], loader: ze_loader.Loader | None, root: Path = Path("/")
) -> Iterator[Finding]:
    """Why an Intel GPU is not listed through Level Zero, if the loader is the reason."""
    if "level_zero:gpu" in listed or not ("opencl:gpu" in listed or _cards(root, _INTEL)):
        return
    wanted = "libze1 {}.{} or later".format(*ze_loader.TRUSTED)
    if loader is None:
        cause = f"its loader, {ze_loader.NAME}, is missing or cannot be opened.\nInstall {wanted}."
    elif loader.skipped:
        cause = (
            f"its loader {loader.path} is too old, and would crash SYCL.\n"
            f"Install {wanted}, from Debian 13 or from Intel's repository."
        )
    else:
        return
    if "opencl:gpu" in listed:
        yield Finding("note", f"The GPU runs through OpenCL alone. Level Zero is off, as {cause}")
    else:
        yield Finding("problem", f"Level Zero is off, as {cause}")


def cache() -> Finding:
    directory = config.cache_dir()
    if directory is None:
        return Finding("note", "The disk cache is off, so each process compiles its kernels again.")
    if not disk.is_writable():
        cause = "It must be writable, and by you alone. JITSYCL_CACHE_DIR chooses another."
        return Finding("note", f"Kernels cannot be kept in {directory}. {cause}")
    entries, nbytes = disk.usage()
    return Finding("ok", f"The cache in {directory} has {entries} entries, {format_bytes(nbytes)}.")
