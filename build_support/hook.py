"""Puts the modules of numba-dpex that jitsycl loads inside its wheel. `pyproject.toml` names them.

It adds the start-up hook too. numba-dpex cannot be a dependency: it has no wheel past Python 3.11,
and it needs dpnp and MKL.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

#: The one wheel that the hash is of. The modules that we take from it are the same for every Python.
_WHEEL = "--only-binary=:all: --python-version=3.11 --platform=manylinux_2_28_x86_64".split()


def fetch(requirement: str, sha256: str, directory: Path) -> Path:
    """With pip, so that the user's mirror, proxy and certificates apply."""
    pinned = directory / "requirements.txt"
    pinned.write_text(f"{requirement} --hash=sha256:{sha256}\n")
    options = "download --quiet --no-deps --require-hashes --retries=1 --disable-pip-version-check".split()
    command = [sys.executable, "-m", "pip", *options, *_WHEEL, f"--dest={directory}", "-r", str(pinned)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        sys.exit(
            f"{result.stderr}\nBuilding jitsycl needs {requirement}, and pip could not download it.\n"
            "Without a network, run `pip wheel . -w wheels` on a machine that has one and the same Python.\n"
            "Then copy that directory, and run: pip install --no-index --find-links wheels jitsycl"
        )
    return next(directory.glob("numba_dpex-*.whl"))


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        scratch = Path(self._scratch.name)
        bundle = scratch / "_jitsycl_dpex"
        with zipfile.ZipFile(fetch(self.config["requirement"], self.config["sha256"], scratch)) as wheel:
            wheel.extractall(bundle, [f"numba_dpex/{name}.py" for name in self.config["modules"]])
            for name in wheel.namelist():
                if ".dist-info/LICENSE" in name:
                    (bundle / Path(name).name).write_bytes(wheel.read(name))
        (bundle / "__init__.py").write_text(
            f'"""Unchanged modules of {self.config["requirement"]}, for jitsycl alone. See LICENSE."""\n'
        )
        here = Path(__file__).parent
        added = {
            str(path): path.name for path in (bundle, here / "_jitsycl_startup.py", here / "jitsycl.pth")
        }
        environment = Path(self.root, "jitsycl/drivers/sycl/environment.py")
        added[shutil.copy(environment, str(scratch))] = "_jitsycl_environment.py"
        build_data["force_include_editable" if version == "editable" else "force_include"].update(added)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
