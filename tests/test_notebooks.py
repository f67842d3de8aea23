"""The notebooks check their own science, so running them is the test."""

import nbformat
import pytest

from tests.support import notebooks


def kinds(notebook):
    return [
        {kind for output in cell.get("outputs", ()) for kind in output.get("data", ())}
        for cell in notebook.cells
    ]


@pytest.mark.parametrize("path", notebooks.PATHS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_it_runs_and_its_stored_outputs_are_whole_and_small(path):
    assert kinds(notebooks.executed(path)) == kinds(nbformat.read(path, 4))
    assert path.stat().st_size < 150_000 and "/tmp/" not in path.read_text()
