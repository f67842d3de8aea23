"""Broken machines, made of files in a directory."""

import grp
import os
import shutil
import types

import pytest

from jitsycl.doctor import software, system, trials
from jitsycl.drivers.sycl.environment import installed_file

CARD, NODE = "sys/bus/pci/devices/0000:00:02.0", "dev/dri/renderD128"
INTEL = {f"{CARD}/class": "0x030000\n", f"{CARD}/vendor": "0x8086\n"}
BOUND = {**INTEL, f"{CARD}/drm/renderD128": ""}


def findings(root, files, listed=("opencl:cpu",)):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return list(system.gpus(listed, root))


@pytest.mark.parametrize(
    ("files", "level", "advice"),
    [
        ({**INTEL, f"{CARD}/class": "0x020000\n"}, "note", "no Intel or NVIDIA GPU"),
        (INTEL, "problem", "i915 or xe"),
        (BOUND, "problem", "--device /dev/dri"),
        ({**BOUND, NODE: ""}, "problem", "sudo apt install intel-opencl-icd"),
        ({**BOUND, NODE: "", "usr/lib64/libze_intel_gpu.so.1": ""}, "problem", "newer intel-opencl-icd"),
    ],
)
def test_why_an_intel_gpu_is_not_listed(tmp_path, monkeypatch, files, level, advice):
    monkeypatch.delenv("OCL_ICD_VENDORS", raising=False)
    (finding,) = findings(tmp_path, files)
    assert finding.level == level and advice in finding.text
    assert findings(tmp_path, files, ["level_zero:gpu"]) == []


@pytest.mark.parametrize(
    ("members", "advice"), [([], "sudo usermod -aG render ada"), (["ada"], "Log out and in")]
)
def test_a_missing_render_group(tmp_path, monkeypatch, members, advice):
    monkeypatch.setattr(os, "access", lambda *_: False)  # the tests may run as root, whom nothing stops
    monkeypatch.setattr(os, "getegid", lambda: -1)
    monkeypatch.setattr(os, "getgroups", list)
    monkeypatch.setattr(grp, "getgrgid", lambda _: types.SimpleNamespace(gr_name="render", gr_mem=members))
    monkeypatch.setenv("LOGNAME", "ada")
    (finding,) = findings(tmp_path, {**BOUND, NODE: ""})
    assert finding.level == "problem" and advice in finding.text


@pytest.mark.parametrize(("extra", "advice"), [(None, '".[cuda]"'), ("installed", "driver is missing")])
def test_why_an_nvidia_gpu_is_not_listed(tmp_path, monkeypatch, extra, advice):
    monkeypatch.setattr(system.importlib.util, "find_spec", lambda _: extra)
    (finding,) = findings(tmp_path, {**INTEL, f"{CARD}/vendor": "0x10de\n"})
    assert advice in finding.text


def test_a_version_clash_between_packages(tmp_path, monkeypatch):
    assert [finding.level for finding in software.packages()] == ["ok"]
    for name, version in (("numba", "0.59.1"), ("dpctl", "0.17.0")):
        (tmp_path / f"{name}-{version}.dist-info").mkdir()
        text = f"Name: {name}\nVersion: {version}\n" + "Requires-Dist: numpy<1.27\n" * (name == "numba")
        (tmp_path / f"{name}-{version}.dist-info/METADATA").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    problems = "\n".join(finding.text for finding in software.packages() if finding.level == "problem")
    for expected in (
        "0.59.1 is installed",
        "0.17.0 is installed",
        "numba needs numpy<1.27",
        "pip install 'numba",
    ):
        assert expected in problems


def test_a_second_sycl_runtime_on_the_library_path(tmp_path, monkeypatch):
    assert list(software.libraries(trials.list_devices()[0].libraries)) == []
    other = shutil.copy(installed_file("lib/libsycl.so.9"), tmp_path)
    monkeypatch.setenv("LD_PRELOAD", other)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(installed_file("lib")))
    (finding,) = software.libraries(trials.list_devices()[0].libraries)
    assert finding.level == "problem" and other in finding.text and "LD_PRELOAD" in finding.text


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("import os; os.abort()", "crashed (Aborted)"),
        ("import time; time.sleep(60)", "not answered after 3 s"),
    ],
)
def test_a_driver_that_crashes_or_hangs_does_not_take_the_doctor_along(tmp_path, monkeypatch, fault, report):
    (tmp_path / "dpctl.py").write_text(fault)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(trials, "_PATIENCE_SECONDS", 3 if "sleep" in fault else 60)
    finding = trials.run_kernel(trials.Listed(0, "opencl:cpu", "a device"))
    assert finding.level == "problem" and report in finding.text
