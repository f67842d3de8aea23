"""Runs notebooks. `python -m tests.support.notebooks [PATH ...]` also stores their new outputs."""

import os
import sys
import tempfile

import nbformat
from nbclient import NotebookClient

from tests.support.children import ROOT, python_path

PATHS = sorted(ROOT.glob("notebooks/*.ipynb"))


def client(notebook):
    # Merging a stream's pieces leaves only the last state of a progress bar.
    return NotebookClient(
        notebook,
        timeout=200,
        coalesce_streams=True,
        record_timing=False,
        extra_arguments=["--log-level=ERROR"],
    )


def environment():
    return {**os.environ, "PYTHONPATH": python_path()}


def executed(path):
    return client(nbformat.read(path, 4)).execute(env=environment())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["JITSYCL_CACHE_DIR"]:  # as a new user would see them
        for path in sys.argv[1:] or PATHS:
            print(path, flush=True)
            nbformat.write(executed(path), path)
