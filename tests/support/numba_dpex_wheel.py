"""numba-dpex's whole wheel, unpacked in a cache. jitsycl itself carries only a part of it."""

import tempfile
import tomllib
import zipfile
from pathlib import Path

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
