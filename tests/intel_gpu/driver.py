"""Unpacks Debian sid's build of Intel's GPU driver into a cache, with a Python that can load it.

Nothing is installed, and no root is needed. Delete the cache to get the newest driver.
"""

import contextlib
import fcntl
import hashlib
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import suite

CACHE = suite.CACHE / "intel-gpu"
#: Only the driver's own libraries: the system's programs could not run with sid's others.
LIBRARIES = CACHE / "libraries"
VENDORS = CACHE / "vendors"
RESIDENCY = LIBRARIES / "libresidency.so"
VERSIONS = CACHE / "versions"

_TREE = CACHE / "tree"
_SID_LIBRARIES = _TREE / "usr/lib/x86_64-linux-gnu"
_PACKAGES = "libze1", "libze-intel-gpu1", "intel-opencl-icd", "intel-ocloc"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
#: Loaded at the start, so that sid's copies are the ones in the process when the driver asks for them.
_RUNTIME = "libstdc++.so.6 libgcc_s.so.1 libm.so.6 libdl.so.2 libpthread.so.0 librt.so.1 libutil.so.1".split()


class Unavailable(Exception):
    """This machine cannot fetch or run the driver."""


def _call(*command, **keywords):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **keywords)
    if done.returncode:
        raise Unavailable(f"{command[0]} failed: {(done.stderr or done.stdout).strip()[-800:]}")
    return done.stdout


@contextlib.contextmanager
def _alone():
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _mirror():
    """Where this machine gets Debian's main archive."""
    targets = _call("apt-get", "indextargets", "--format", "$(LABEL)|$(REPO_URI)")
    for label, _, address in (line.partition("|") for line in targets.splitlines()):
        if label == "Debian":
            return address
    raise Unavailable("apt knows no Debian mirror. On Debian, run: apt-get update")


def _download(scratch):
    """The packages and all that they need, by an apt that believes that nothing is installed."""
    for directory in ("lists/partial", "archives/partial"):
        (scratch / directory).mkdir(parents=True)
    (scratch / "status").touch()
    (scratch / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} sid main\n")
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": scratch / "lists",
        "Dir::State::Status": scratch / "status",
        "Dir::Cache": scratch,
        "Acquire::Retries": 3,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    _call(*apt, "update", "--error-on=any")
    plan = _call(*apt, "install", "--simulate", "--no-install-recommends", *_PACKAGES)
    _call(*apt, "download", *re.findall(r"^Inst (\S+)", plan, re.MULTILINE), cwd=scratch)
    _call("apt-get", "-qq", "download", "patchelf", cwd=scratch)  # the system's own, which runs here
    return sorted(scratch.glob("*.deb"))


def _unpack():
    if platform.machine() != "x86_64" or not _KEYRING.exists() or not shutil.which("cc"):
        raise Unavailable("it needs Debian on x86-64, and a C compiler")
    print(f"Fetching Intel's GPU driver (80 MB) into {CACHE}", file=sys.stderr, flush=True)
    for directory in (_TREE, LIBRARIES, VENDORS):
        shutil.rmtree(directory, ignore_errors=True)  # what an interrupted attempt left
        directory.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        archives = _download(Path(scratch))
        for archive in archives:
            _call("dpkg-deb", "--extract", archive, _TREE)
    for library in _SID_LIBRARIES.iterdir():
        if library.name.startswith(("libze", "libig", "libopencl-clang")):
            (LIBRARIES / library.name).symlink_to(library)
    (VENDORS / "intel.icd").write_text(f"{_SID_LIBRARIES}/intel-opencl/libigdrcl.so\n")
    # From Xe2 on, SYCL makes each allocation resident, which fails with no hardware. Its allocator is
    # given this library as the loader: it answers that one call, and links to the loader for the rest.
    _call(
        *("cc", "-shared", "-fPIC", "-o", RESIDENCY, "-Wl,--no-as-needed", LIBRARIES / "libze_loader.so.1"),
        *("-x", "c", "-"),
        input="int zeContextMakeMemoryResident(void) { return 0; }",
    )
    VERSIONS.write_text("".join(" ".join(archive.name.split("_")[:2]) + "\n" for archive in archives))


def _copy_interpreter(prefix, packages):
    """The driver needs sid's C library, which only a program that starts with it can have."""
    shutil.rmtree(prefix, ignore_errors=True)
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(packages / "pyvenv.cfg", prefix)
    for shared in ("lib", "lib64", "include", "share", "etc"):
        (prefix / shared).symlink_to(packages / shared)
    program = shutil.copy(Path(sys.executable).resolve(), prefix / "bin/unfinished")
    for edit in (
        ("--set-interpreter", _SID_LIBRARIES / "ld-linux-x86-64.so.2"),
        ("--force-rpath", "--set-rpath", f"{_SID_LIBRARIES}:{sys.base_prefix}/lib"),
        *(("--add-needed", name) for name in _RUNTIME),
    ):
        _call(_TREE / "usr/bin/patchelf", *edit, program)
    _call(program, "-c", "")
    Path(program).rename(prefix / "bin/python")


def interpreter():
    """A Python with this environment's packages that can load the driver. Both are made if missing."""
    packages = Path(sys.prefix, "lib").resolve().parent
    if not (packages / "pyvenv.cfg").exists():
        raise Unavailable("it needs a virtual environment")
    name = hashlib.sha256(f"{packages} {sys.version}".encode()).hexdigest()[:12]
    python = CACHE / f"python-{name}" / "bin/python"
    with _alone():
        if not VERSIONS.exists():
            _unpack()
        if not python.exists():
            _copy_interpreter(python.parents[1], packages)
    return python
