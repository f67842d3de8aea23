"""Programs that tests need. Khronos's validator and the vendors' compilers check our code without a GPU."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest

_PACKAGES = {"spirv-val": "spirv-tools", "ocloc": "intel-opencl-icd", "mpiexec": "openmpi-bin"}


def available(tool):
    if shutil.which(tool):
        return True
    assert not os.environ.get("CI"), f"{tool} must be installed in CI"
    return False


def require(tool):
    if not available(tool):
        pytest.skip(f"needs {tool}, from Debian's {_PACKAGES[tool]}")


def validate(code):
    checked = subprocess.run(["spirv-val", "-"], input=code, capture_output=True, check=False)
    assert checked.returncode == 0, checked.stderr.decode()


def build_for_gpu(code, device):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "k.spv").write_bytes(code)
        command = ["ocloc", "compile", "-file", "k.spv", "-spirv_input", "-device", device]
        built = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert built.returncode == 0, f"{device}: {built.stdout[-1500:]}{built.stderr[-1500:]}"


def assemble(ptx):
    (ptxas,) = Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/ptxas")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "k.ptx").write_bytes(ptx)
        built = subprocess.run(
            [ptxas, "-arch=sm_90", "k.ptx"], cwd=directory, capture_output=True, text=True, check=False
        )
    assert built.returncode == 0, built.stderr
