"""Releases of Intel's runtime: those that pip may install, and any other."""

import ctypes
import re
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from jitsycl.drivers.sycl import environment, libsycl
from tests.intel_gpu import rig
from tests.support import children, untested_runtime
from tests.support.numba_dpex_wheel import PROJECT

WITHOUT_PRIVATE_SYMBOLS = """
from jitsycl.drivers.sycl import capi, libsycl
asked, optional = set(), capi.optional
capi.optional = lambda library, name, *more: asked.add(name) or optional(library, name, *more)

device = js.current_device()
x = np.random.default_rng(0).integers(1, 100, 1000).astype("f4")
assert js.algorithms.sum(x) == x.sum()
assert device.info.name and device.info.uuid is None and device.free_memory is None and device.aspects
pipe = js.Pipe("i4", 2)
@js.kernel
def count(item):
    for n in range(5):
        pipe.write(n)
event = count[1]()
assert [pipe.read() for _ in range(5)] == [0, 1, 2, 3, 4]
event.wait()
assert "2099." in str(raises(js.UnsupportedError, lambda: device.native_handle()))
assert not libsycl.is_tested()
assert {name for name in asked if "sycl" in name} == {"_ZNK4sycl3_V16device6is_cpuEv"}
"""


@pytest.fixture(scope="module")
def untested(tmp_path_factory):
    return untested_runtime.settings(tmp_path_factory.mktemp("runtime"))


def test_the_pins_admit_the_tested_releases_and_no_later_one():
    needs = [need for need in map(Requirement, PROJECT["project"]["dependencies"]) if "intel" in need.name]
    year, update, patch = environment.TESTED[-1].split(".")
    assert len(needs) == 2
    for need in needs:
        assert all(release in need.specifier for release in environment.TESTED)
        assert f"{year}.{update}.{int(patch) + 1}" not in need.specifier and "2025.3.3" not in need.specifier


def test_the_installed_release_is_known_and_has_the_symbols_that_are_spelled_out():
    library = environment.installed_file("lib/libsycl.so")
    assert libsycl.is_tested()
    assert environment.sycl_release(library)[:6] == metadata.version("intel-sycl-rt")[:6]
    source = re.sub(r'"\s+"', "", Path(libsycl.__file__).read_text())
    symbols = re.findall(r'"(_ZNK4sycl\w+)"', source)
    symbols += ["_ZN4sycl3_V16detail" + name for name in re.findall(r'"(\d\d(?:make|get)_\w+)"', source)]
    assert len(symbols) == 9
    symbols += [f"_ZNK4sycl3_V1{len(kind)}{kind}9getNativeEv" for kind in ("platform", "device", "context")]
    assert all(libsycl._info_query(name, None) for name in ("version", "extensions", "partition_properties"))
    assert [symbol for symbol in symbols if not hasattr(ctypes.CDLL(library), symbol)] == []


@pytest.mark.slow
def test_an_option_that_another_release_lacks_is_left_out_with_a_warning(untested):
    script = """
        import warnings
        from jitsycl.drivers.sycl import environment
        environment._NO_UNSWITCHING = "-an-option-of-no-release"
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            add_one[1](a := np.zeros(1, "f4"))
        assert a[0] == 1 and "lacks -an-option-of-no-release" in str(caught[0].message)
    """
    children.run(script, JITSYCL_DEVICE="cpu", **untested)


def test_another_release_on_the_cpu(untested, fresh_cache):
    children.run("add_one[1](np.zeros(1, 'f4'))")  # leaves a native binary, which dpctl could not load
    again = "add_one[1](a := np.zeros(1, 'f4'))\nassert a[0] == 1 and js.cache_info().binary_hits == 0"
    children.run(WITHOUT_PRIVATE_SYMBOLS + again, JITSYCL_DEVICE="cpu", **untested)


@pytest.mark.slow
@pytest.mark.parametrize("backend", rig.BACKENDS)
def test_another_release_on_a_gpu(untested, backend):
    libraries = f"{rig.environment('dg2')['LD_LIBRARY_PATH']}:{untested['LD_LIBRARY_PATH']}"
    options = "assert 'correctly-rounded' in device._native.build_options(add_one[1].compile(x))"
    rig.run("dg2", WITHOUT_PRIVATE_SYMBOLS + options, backend, **untested | {"LD_LIBRARY_PATH": libraries})


@pytest.mark.slow
def test_a_cpu_that_has_started_without_our_settings_is_refused_with_a_cure_that_works(untested):
    started = "import dpctl; dpctl.SyclQueue('cpu')\n"
    launch = "add_one[1], a := np.zeros(1, 'f4')"
    told = children.run(started + f"print(raises(js.UnsupportedError, {launch}))", **untested).stdout
    cure = re.search("CL_CONFIG_LLVM_OPTIONS='(.*)'", told)[1]
    script = started + "add_one[1](a := np.zeros(1, 'f4'))\nassert a[0] == 1"
    children.run(script, CL_CONFIG_LLVM_OPTIONS=cure, **untested)


@pytest.mark.slow
def test_the_doctor_names_it(untested):
    told = children.run("from jitsycl.doctor import examine\nprint(*examine())", **untested).stdout
    assert "release 2099." in told and "compiled and ran a kernel" in told
