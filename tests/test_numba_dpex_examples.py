"""numba-dpex's own examples, read from its wheel, with the imports pointed at `jitsycl.compat`."""

import sys

import pytest

from tests.support import numba_dpex_wheel

LOADER = numba_dpex_wheel.Loader("jitsycl.compat")
#: How many programs each folder has.
FOLDERS = {"kernel": 14, "dpjit": 3}
EXAMPLES = [
    str(path.relative_to(LOADER.root))
    for folder in FOLDERS
    for path in sorted((LOADER.root / "examples" / folder).glob("*.py"))
]
SMALL = "--n 256 --n_itr 3 --reps 1".split()
ARGUMENTS = {"examples/kernel/pipelining.py": [SMALL, [*SMALL, "--algo", "serial"]]}
pytestmark = pytest.mark.slow


def test_all_are_found():
    assert len(EXAMPLES) == sum(FOLDERS.values())


@pytest.mark.parametrize("file", EXAMPLES)
def test_the_example_runs(file, monkeypatch, capsys):
    """Many check their own results, and each prints once it has them."""
    for arguments in ARGUMENTS.get(file, [[]]):
        monkeypatch.setattr(sys, "argv", [file, *arguments])
        LOADER.load(file, name="__main__")
        assert capsys.readouterr().out
