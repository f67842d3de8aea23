"""The real driver behind a Level Zero loader that is too old, or none."""

import os
import subprocess

import pytest

from tests.intel_gpu import driver, rig

#: The rig opens this library first, and its own choice would bring in the new loader.
UNLINKED = {"UMF_ZE_LOADER_LIB_NAME": "libm.so.6"}
LIST = "print(*(f'{d.backend}:{d.info.kind}' for d in js.devices()))\n"
DOCTOR = """
from jitsycl import doctor
doctor.software.has_compiler = lambda: False  # no trial kernels
print(*(finding.text for finding in doctor.examine()))
"""


@pytest.fixture(scope="module")
def no_loader(tmp_path_factory):
    """The settings for the driver without one."""
    rig.python()
    directory = tmp_path_factory.mktemp("driver")
    for library in driver.LIBRARIES.iterdir():
        if not library.name.startswith("libze_loader"):
            (directory / library.name).symlink_to(library)
    (directory / "libze_loader.so.1").touch()  # to hide any that the system has
    settings = {"LD_LIBRARY_PATH": directory, **UNLINKED}
    script = "import ctypes\ntry: print(ctypes.CDLL('libze_loader.so.1'))\nexcept OSError: pass"
    if rig.run("dg2", script, "opencl", prelude="", **settings).stdout:
        pytest.skip("this Python, as conda's does, looks in the rig's RPATH before LD_LIBRARY_PATH")
    return settings


@pytest.fixture(scope="module")
def old_loader(tmp_path_factory, no_loader):
    """The settings for Debian 12's loader."""
    directory = tmp_path_factory.mktemp("loader")
    subprocess.run(["apt-get", "-qq", "download", "libze1"], cwd=directory, capture_output=True, check=False)
    archives = list(directory.glob("libze1_1.8.*.deb"))
    if not archives:
        pytest.skip("apt does not offer Debian 12's libze1 here")
    subprocess.run(["dpkg-deb", "--extract", archives[0], directory], check=True)
    return {
        "LD_LIBRARY_PATH": f"{directory}/usr/lib/x86_64-linux-gnu{os.pathsep}{driver.LIBRARIES}",
        **UNLINKED,
    }


@pytest.mark.slow
def test_debian_12s_loader_is_left_alone_and_explained(old_loader):
    script = "import dpctl; dpctl.get_devices()\n" + LIST + DOCTOR
    listed, report = rig.run("dg2", script, "opencl", **old_loader).stdout.split("\n", 1)
    assert listed == "opencl:gpu opencl:cpu"
    assert "libze_loader.so.1.8.0 is too old" in report and "Install libze1 1.20 or later" in report


@pytest.mark.slow
def test_an_old_loader_that_is_not_known_is_tried_in_a_child(old_loader):
    script = "del os.environ['SYCL_UR_L0_LOADER_SKIPLIST']\n" + LIST
    assert rig.run("dg2", script, "opencl", **old_loader).stdout == "opencl:gpu opencl:cpu\n"


def test_a_loader_that_works_is_kept_and_a_trusted_one_costs_no_process():
    script = f"""
        from jitsycl.drivers.sycl import ze_loader
        crashes, ze_loader._crashes = ze_loader._crashes, None
        ze_loader.skip_if_it_crashes()
        ze_loader._crashes, ze_loader.TRUSTED = crashes, (99, 0)
        {LIST}"""
    assert rig.run("dg2", script).stdout == "level_zero:gpu opencl:gpu opencl:cpu\n"


@pytest.mark.slow
def test_a_missing_loader_is_explained(no_loader):
    report = rig.run("dg2", DOCTOR, "opencl", **no_loader).stdout
    assert "through OpenCL alone" in report and "libze_loader.so.1, is missing" in report
