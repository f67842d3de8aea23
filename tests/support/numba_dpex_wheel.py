"""numba-dpex's whole wheel, of which jitsycl carries only a part, and a way to run its files on us."""

import ast
import builtins
import functools
import sys
import tempfile
import tomllib
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest

from build_support import hook
from tests.support import children, suite

PROJECT = tomllib.loads((children.ROOT / "pyproject.toml").read_text())
PIN = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["hooks"]["custom"]


def unpacked():
    """A directory that is like a `site-packages` with it installed."""
    directory = suite.CACHE / f"numba-dpex-{PIN['sha256'][:12]}"
    if not directory.exists():
        suite.CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=suite.CACHE) as scratch:
            with zipfile.ZipFile(hook.fetch(PIN["requirement"], PIN["sha256"], Path(scratch))) as wheel:
                wheel.extractall(made := Path(scratch, "site"))
            try:
                made.rename(directory)
            except OSError:  # another worker was quicker
                assert directory.exists()
    return directory


@pytest.fixture(autouse=True)
def dpnp_compares_with_numpy(monkeypatch):
    """For modules that import it. Their tests compare NumPy's arrays with dpnp's, which it now forbids."""
    import dpnp

    equal = dpnp.ndarray.__eq__
    monkeypatch.setattr(
        dpnp.ndarray, "__eq__", lambda a, b: a.asnumpy() == b if isinstance(b, np.ndarray) else equal(a, b)
    )


def _helper_statement(statement):
    """The helper's other statements set up marks for the debugger, and read numba-dpex's settings."""
    if isinstance(statement, ast.FunctionDef):
        return statement.name != "override_config"
    return isinstance(statement, ast.Import)


def _lists_ufuncs(statement):
    return isinstance(statement, ast.Assign) and statement.targets[0].id.startswith("_")


class Loader:
    """Runs files of the wheel, with their imports of `numba_dpex` pointed at `package`."""

    def __init__(self, package):
        self.package, self.root = package, unpacked() / "numba_dpex"

    @functools.cached_property
    def helper(self):
        return self.load("tests/_helper.py", _helper_statement)

    @functools.cached_property
    def ufunc_names(self):
        """The lists that their tests of ufuncs go through, less the names that dpnp no longer has."""
        import dpnp

        module = self.load("core/typing/dpnpdecl.py", _lists_ufuncs)
        for names in vars(module).values():
            if isinstance(names, list):
                names[:] = [name for name in names if hasattr(dpnp, name)]
        return module

    def importing(self, name, scope=None, local_scope=None, names=(), level=0):
        """In place of `__import__`."""
        if name == "numba_dpex.tests._helper":
            return self.helper
        if name == "numba_dpex.core.typing.dpnpdecl":
            return self.ufunc_names
        if name == "dpctl.tensor":  # it has moved into dpnp
            name = "dpnp.tensor"
        if name.partition(".")[0] != "numba_dpex":
            return __import__(name, scope, local_scope, names, level)
        module = __import__(name.replace("numba_dpex", self.package, 1), scope, local_scope, names, level)
        return module if names else sys.modules[self.package]

    def load(self, file, wanted=lambda statement: True, name=None):
        """A module of the `wanted` top-level statements of a file, whose path starts inside `numba_dpex`."""
        path = self.root / file
        tree = ast.parse(path.read_text())
        tree.body = list(filter(wanted, tree.body))
        module = types.ModuleType(name or path.stem)
        module.__builtins__ = {**vars(builtins), "__import__": self.importing}
        exec(compile(tree, str(path), "exec"), vars(module))
        return module

    def test_class(self, file, marks, wanted=lambda statement: True):
        """A class for each file of tests, so that fixtures with one name in several files stay apart.

        `marks` has a mark for some of the tests, by name.
        """
        members = {}
        for key, member in vars(self.load(file, wanted)).items():
            if key.startswith("test_"):
                members[key] = staticmethod(marks[key](member) if key in marks else member)
            elif type(member).__module__ == "_pytest.fixtures":
                params = member._fixture_function_marker.params
                members[key] = pytest.fixture(params=params, name=key)(staticmethod(member.__wrapped__))
        return type(Path(file).stem.replace("test_", "Test_", 1), (), members)
