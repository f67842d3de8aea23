"""Runs code on Intel's real GPU driver, on a machine that has no GPU.

The driver is told which GPU to be, and to drop its command buffers where it would submit them. It
lists the device, compiles, allocates and checks every call, but no kernel runs: see `shadow.py`.
"""

import functools
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.intel_gpu import driver
from tests.support import children


class Family(NamedTuple):
    product: str
    shape: str  # slices x sub-slices x execution units
    device_id: str


FAMILIES = {
    "tgllp": Family("tgllp", "1x6x16", "9a49"),
    "dg2": Family("dg2", "8x4x16", "56a0"),
    "pvc": Family("pvc", "4x16x8", "0bd5"),
    "mtl": Family("mtl", "2x4x16", "7d55"),
    "lnl": Family("lnl-m", "2x4x8", "64a0"),
    "bmg": Family("bmg", "5x4x8", "e20b"),
    "ptl": Family("ptl-h", "2x6x8", "b080"),
}
BACKENDS = "level_zero", "opencl"
wanted = True


@functools.cache
def python():
    """The interpreter to start with `environment`. A test skips if there can be none, except in CI."""
    if not wanted:
        pytest.skip("--no-rig was given")
    try:
        return str(driver.interpreter())
    except driver.Unavailable as error:
        assert not os.environ.get("CI"), f"Intel's GPU driver must be available in CI: {error}"
        pytest.skip(f"Intel's GPU driver is not available: {error}")


def _before(name, *paths):
    return os.pathsep.join([*map(str, paths), *filter(None, [os.environ.get(name)])])


def environment(family, backend="level_zero", shadow=True):
    """All the variables of a process whose default device is that GPU. The CPU is listed too."""
    gpu = FAMILIES[family]
    return {
        **os.environ,
        "NEOReadDebugKeys": "1",
        "ProductFamilyOverride": gpu.product,
        "HardwareInfoOverride": gpu.shape,
        "ForceDeviceId": gpu.device_id,
        "SetCommandStreamReceiver": "1",  # record commands,
        "UseAubStream": "0",  # with no simulator to send them to
        "UseBindlessMode": "0",
        "UseExternalAllocatorForSshAndDsh": "0",
        # The shadow must reach device memory, so that is taken from the host's. -1 is the default.
        "EnableLocalMemory": "0" if shadow else "-1",
        "NEO_CACHE_DIR": str(driver.CACHE),
        "LD_LIBRARY_PATH": _before("LD_LIBRARY_PATH", driver.LIBRARIES),
        "OCL_ICD_VENDORS": str(driver.VENDORS),
        "UMF_ZE_LOADER_LIB_NAME": str(driver.RESIDENCY),
        "PYTHONPATH": _before("PYTHONPATH", Path(__file__).with_name("site"), children.ROOT),
        "JITSYCL_DEVICE": f"{backend}:gpu",  # so that a driver that fails to load cannot pass on the CPU
        "RIG_FAMILY": family,
        "RIG_BACKEND": backend,
        "RIG_SHADOW": "1" if shadow else "",
    }


def run(family, script, backend="level_zero", shadow=True, prelude=children.PRELUDE, status=0, **settings):
    """`children.run`, on that GPU."""
    variables = {**environment(family, backend, shadow), **settings}
    return children.finish(children.start(script, prelude, python(), **variables), status)
