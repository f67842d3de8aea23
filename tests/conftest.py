import os

import pytest

from jitsycl.abi.image import KernelImage
from jitsycl.runtime.cache import disk
from tests.intel_gpu import rig
from tests.support import aspects, tools


def pytest_addoption(parser):
    parser.addoption("--no-simulator", action="store_true", help="run conformance tests on one device only")
    parser.addoption("--no-rig", action="store_true", help="skip what would fetch Intel's GPU driver")


def pytest_configure(config):
    rig.wanted = not config.getoption("--no-rig")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        chosen = item.callspec.params if hasattr(item, "callspec") else {}
        # The simulator has one scheme for pipes.
        left_out = config.getoption("--no-simulator") or chosen.get("scheme") == "suspending"
        return not (chosen.get("device") == "sim" and left_out)

    items[:] = filter(is_wanted, items)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    """After the fixtures, one of which may choose the device."""
    for marker in item.iter_markers("needs"):
        aspects.require(*marker.args)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the user's cache out of the tests, and validates what child processes compiled."""
    for setting in ("JITSYCL_CHECK", "JITSYCL_CACHE_MB"):
        os.environ.pop(setting, None)
    directory = tmp_path_factory.mktemp("cache")
    os.environ["JITSYCL_CACHE_DIR"] = str(directory)
    validated = set()
    yield validated
    for path in directory.rglob("*.entry") if tools.available("spirv-val") else ():
        stored = disk.read(path.stem)
        if (
            stored.startswith(b'{"target": "spirv"')
            and (code := KernelImage.from_bytes(stored).code) not in validated
        ):
            tools.validate(code)


@pytest.fixture(scope="session", autouse=True)
def every_module_is_validated(private_cache):
    """Before a driver sees it: the CPU device accepts invalid modules that a GPU would not."""
    from jitsycl.compiler.llvm import client

    emit = client.emit

    def emit_and_validate(kernel, job):
        emitted = emit(kernel, job)
        if "spirv" in job.backend and tools.available("spirv-val"):
            tools.validate(emitted.code)
            private_cache.add(emitted.code)
        return emitted

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "emit", emit_and_validate)
        yield


@pytest.fixture
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JITSYCL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
