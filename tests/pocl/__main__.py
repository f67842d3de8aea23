"""Runs the conformance suite on PoCL, a second implementation of OpenCL that executes our SPIR-V.

    python -m tests.pocl [pytest arguments]

PoCL comes from conda-forge, by micromamba, into a cache. POCL_PREFIX names one that is installed already.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import suite

#: The table of skips describes this release.
PACKAGE = "pocl-cpu=7.1"


def vendors():
    prefix = Path(os.environ.get("POCL_PREFIX") or suite.CACHE / "pocl")
    directory = prefix / "etc/OpenCL/vendors"
    if not (directory / "pocl.icd").exists():
        if os.environ.get("POCL_PREFIX") or not shutil.which("micromamba"):
            sys.exit(f"There is no {directory}/pocl.icd.\n\n{__doc__}")
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", PACKAGE], check=True
        )
    return directory


os.environ.pop("JITSYCL_DEVICE", None)
os.environ["OCL_ICD_VENDORS"] = str(vendors())
# With no other device, a PoCL that fails to load cannot pass on Intel's runtime.
os.environ["SYCL_DEVICE_ALLOWLIST"] = "PlatformName:{{Portable Computing Language}}"
# Its default way to run a work-group gives wrong results where items branch between barriers, as in
# argmax, and takes minutes to build a scan. The same modules are right with this one.
os.environ.setdefault("POCL_WORK_GROUP_METHOD", "cbs")
os.execv(sys.executable, [sys.executable, *suite.arguments("tests.pocl.skips", sys.argv[1:])])
