"""What the runs of the suite on other drivers have in common."""

import fnmatch
import os
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jitsycl-tests"


def arguments(plugin, given):
    """Python's arguments for the conformance suite, unless `given` names other tests."""
    return ["-m", "pytest", "-q", "-p", plugin, "-o", "testpaths=tests/conformance", "--no-simulator", *given]


def skip(items, reasons):
    """`reasons` has a list of patterns for each: a test's file, `::`, and its name."""
    for item in items:
        for reason, patterns in reasons.items():
            if any(fnmatch.fnmatch(item.nodeid, f"*/{pattern}*") for pattern in patterns):
                item.add_marker(pytest.mark.skip(reason=reason))
