"""The part of numba-dpex that the wheel carries. `.ci/installed` tries the ways to install it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from build_support import hook
from jitsycl.compiler.dpex import location, parts
from tests.support import children, numba_dpex_wheel
from tests.support.numba_dpex_wheel import PIN

WITHOUT_OUR_COPY = """
import importlib.util
find = importlib.util.find_spec
importlib.util.find_spec = lambda name, *more: None if name == "_jitsycl_dpex" else find(name, *more)
"""
LAUNCH = "add_one[1](a := np.zeros(1, 'f4'))\nassert a[0] == 1 and js.cache_info().compiles == 1\n"


def another_version(directory):
    (directory / "numba_dpex").mkdir()
    (directory / "numba_dpex/__init__.py").write_text("__version__ = '0.21.4'")
    (directory / "numba_dpex-0.21.4.dist-info").mkdir()
    return f"sys.path.insert(0, {str(directory)!r})\n"


def test_it_is_what_we_load_and_its_licence_all_unchanged():
    ours, theirs = location.numba_dpex_directory(), numba_dpex_wheel.unpacked()
    assert ours.parent.name == "_jitsycl_dpex" and PIN["requirement"] == f"numba-dpex=={location.VERSION}"
    modules = parts._load.__self__._modules.values()
    loaded = {Path(module.__file__) for module in modules if "__builtins__" in vars(module)}
    assert loaded == set(ours.rglob("*.py"))
    for path in loaded:
        assert path.read_bytes() == (theirs / path.relative_to(ours.parent)).read_bytes()
    assert "Apache License" in (ours.parent / "LICENSE").read_text()


def test_a_users_own_is_neither_used_nor_hidden(tmp_path, fresh_cache):
    theirs = "import numba_dpex\nassert numba_dpex.__version__ == '0.21.4'\n"
    unused = "assert 'numba_dpex' not in sys.modules\n"
    first = another_version(tmp_path)
    children.run(first + LAUNCH + unused + theirs)
    children.run(first + theirs + LAUNCH, JITSYCL_CACHE_DIR="off")


def test_an_environment_with_only_a_separate_install_still_compiles(fresh_cache):
    children.run(f"sys.path.append({str(numba_dpex_wheel.unpacked())!r})" + WITHOUT_OUR_COPY + LAUNCH)


def test_with_neither_the_error_says_what_to_do_and_no_restart_is_needed(tmp_path, fresh_cache):
    refused = (
        "print(raises(js.CompileError, add_one[1], np.zeros(1, 'f4')))\nimportlib.util.find_spec = find\n"
    )
    assert (
        "pip install ."
        in children.run(another_version(tmp_path) + WITHOUT_OUR_COPY + refused + LAUNCH).stdout
    )


@pytest.fixture
def offline(tmp_path, monkeypatch):
    (links := tmp_path / "links").mkdir()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(links))
    return links


def test_a_build_without_a_network_says_what_to_do(offline, tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    result = subprocess.run(command, cwd=children.ROOT, capture_output=True, text=True, check=False)
    assert result.returncode and "Traceback" not in result.stderr and not list(tmp_path.glob("*.whl"))
    assert "needs numba-dpex==0.23.0" in result.stderr and "--find-links wheels" in result.stderr


def test_a_wheel_with_other_contents_is_refused(offline, tmp_path):
    (offline / "numba_dpex-0.23.0-5-cp311-cp311-manylinux_2_28_x86_64.whl").write_bytes(b"something else")
    with pytest.raises(SystemExit, match="DO NOT MATCH THE HASHES"):
        hook.fetch(PIN["requirement"], PIN["sha256"], tmp_path)
