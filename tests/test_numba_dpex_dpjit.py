"""numba-dpex's own tests of `dpjit`, read from its wheel, with the imports pointed at `jitsycl.compat`."""

import pytest

from tests.support.numba_dpex_wheel import Loader, dpnp_compares_with_numpy  # noqa: F401

LOADER = Loader("jitsycl.compat")
#: It extends Numba's target for the host, which we do not have.
NOT_LOADED = "test_dpex_target_overload_isolation.py"
FILES = sorted(
    path for path in (LOADER.root / "tests/dpjit_tests").rglob("test_*.py") if path.name != NOT_LOADED
)
MARKS = {}
pytestmark = pytest.mark.slow

globals().update(
    {f"Test_{path.stem[5:]}": LOADER.test_class(path.relative_to(LOADER.root), MARKS) for path in FILES}
)
